/* Event dispatchers, from one thread. */
#include "support.h"

CASE_THAT_IS(NOISY, create_checks_length_and_flags)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_EVD_HANDLE evd;
    for (DAT_COUNT length = -1; length <= 0; length++)
        REFUSED_AS(dat_evd_create(adapter->ia, length, NULL, DAT_EVD_DTO_FLAG, &evd),
                   DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
    REFUSED(dat_evd_create(adapter->ia, adapter->limits.max_evd_qlen + 1, NULL, DAT_EVD_DTO_FLAG, &evd),
            DAT_INSUFFICIENT_RESOURCES);
    const DAT_EVD_FLAGS refused[] = {DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG, DAT_EVD_ASYNC_FLAG,
                                     DAT_EVD_ASYNC_FLAG | DAT_EVD_CR_FLAG};
    for (size_t index = 0; index < COUNT(refused); index++)
        REFUSED_AS(dat_evd_create(adapter->ia, 8, NULL, refused[index], &evd), DAT_INVALID_PARAMETER,
                   DAT_INVALID_ARG4);
}

CASE(query_shows_flags_and_state)
{
    DAT_EVD_FLAGS flags = DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_SOFTWARE_FLAG;
    DAT_EVD_HANDLE evd = evd_new(adapter_open(near_name), 5, flags);
    DAT_EVD_PARAM parameters = evd_parameters(evd);
    CHECK(parameters.evd_qlen >= 5);
    CHECK_EQUAL(parameters.evd_flags, flags);
    CHECK_EQUAL(parameters.cno_handle, DAT_HANDLE_NULL);
    CHECK_EQUAL(parameters.evd_state & 0xf, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
    OK(dat_evd_disable(evd));
    OK(dat_evd_set_unwaitable(evd));
    CHECK_EQUAL(evd_parameters(evd).evd_state & 0xf, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_UNWAITABLE);
}

CASE(the_longest_evd_can_be_made)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_COUNT longest = adapter->limits.max_evd_qlen;
    CHECK(evd_parameters(evd_new(adapter, longest, DAT_EVD_DTO_FLAG)).evd_qlen >= longest);
}

/* `dtest -p` compares with the bare code. */
CASE(an_empty_transfer_evd_says_so_without_the_error_class)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_EVENT event;
    RETURNS(dat_evd_dequeue(evd_new(adapter, 8, DAT_EVD_DTO_FLAG), &event), DAT_QUEUE_EMPTY);
    RETURNS(dat_evd_dequeue(evd_new(adapter, 8, DAT_EVD_RMR_BIND_FLAG), &event), DAT_QUEUE_EMPTY);
    REFUSED_AS(dat_evd_dequeue(evd_new(adapter, 8, DAT_EVD_CR_FLAG), &event), DAT_QUEUE_EMPTY, 0);
}

CASE_THAT_IS(NOISY, wait_honours_its_threshold)
{
    struct adapter *adapter = adapter_open(near_name);
    const DAT_EVD_FLAGS kinds[] = {DAT_EVD_SOFTWARE_FLAG, DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DTO_FLAG};
    for (size_t kind = 0; kind < COUNT(kinds); kind++) {
        DAT_EVD_HANDLE evd = evd_new(adapter, 8, kinds[kind]);
        DAT_EVENT event;
        DAT_COUNT more = -1;
        REFUSED_AS(dat_evd_wait(evd, 0, 0, &event, &more), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
        REFUSED_AS(dat_evd_wait(evd, 0, evd_parameters(evd).evd_qlen + 1, &event, &more),
                   DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
        OK(post_software_event(evd, 1));
        OK(post_software_event(evd, 2));
        double start = now();
        REFUSED(dat_evd_wait(evd, 20000, 3, &event, &more), DAT_TIMEOUT_EXPIRED);
        CHECK(now() - start >= 0.02);
        CHECK_EQUAL(more, 2);
        OK(post_software_event(evd, 3));
        OK(dat_evd_wait(evd, 0, 3, &event, &more));
        CHECK_EQUAL(event.event_data.software_event_data.pointer, 1);
        CHECK_EQUAL(more, 2);
        EXPECT_SOFTWARE_EVENT(evd, 2);
        EXPECT_SOFTWARE_EVENT(evd, 3);
    }
}

/* Leaves `count` receive completions queued at the far end, with cookies from 0. */
static void queue_completions(struct pair pair, DAT_COUNT count)
{
    for (DAT_COUNT id = 0; id < count; id++) {
        OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(id), 0));
        OK(dat_ep_post_send(pair.near->ep, 0, NULL, cookie(id), 0));
        EXPECT_TRANSFER(pair.near->requests, id, 0);
    }
    await_queued(pair.far->receives, count);
}

CASE(wait_counts_completions)
{
    struct pair pair = pair_connect(8);
    queue_completions(pair, 5);
    DAT_EVENT event;
    DAT_COUNT more;
    OK(dat_evd_wait(pair.far->receives, PATIENCE_US, 5, &event, &more));
    CHECK_TRANSFER(event, 0, 0);
    CHECK_EQUAL(more, 4);
    OK(dat_evd_wait(pair.far->receives, 0, 1, &event, &more));
    CHECK_EQUAL(more, 3);
}

CASE_THAT_IS(NOISY, resize_keeps_completions)
{
    struct pair pair = pair_connect(8);
    DAT_EVD_HANDLE evd = pair.far->receives;
    queue_completions(pair, 5);
    REFUSED(dat_evd_resize(evd, 2), DAT_INVALID_STATE);
    REFUSED_AS(dat_evd_resize(evd, pair.far->adapter->limits.max_evd_qlen + 1), DAT_INVALID_PARAMETER,
               DAT_INVALID_ARG2);
    REFUSED(dat_evd_resize(evd, 0), DAT_INVALID_PARAMETER);
    OK(dat_evd_resize(evd, 300));
    CHECK(evd_parameters(evd).evd_qlen >= 300);
    for (uint64_t id = 0; id < 5; id++)
        EXPECT_TRANSFER(evd, id, 0);
    CHECK_CARRIES(pair.near, pair.far);
}

CASE_THAT_IS(NOISY, software_events)
{
    struct adapter *adapter = adapter_open(near_name);
    REFUSED(post_software_event(evd_new(adapter, 8, DAT_EVD_CR_FLAG), 1), DAT_INVALID_PARAMETER);
    DAT_EVD_HANDLE evd = evd_new(adapter, 8, DAT_EVD_SOFTWARE_FLAG);
    REFUSED(dat_evd_post_se(evd, &(DAT_EVENT){.event_number = DAT_DTO_COMPLETION_EVENT}),
            DAT_INVALID_PARAMETER);

    uintptr_t length = (uintptr_t)evd_parameters(evd).evd_qlen;
    for (uintptr_t value = 0; value < length; value++)
        OK(post_software_event(evd, value));
    REFUSED(post_software_event(evd, 0), DAT_QUEUE_FULL);
    CHECK_EMPTY(adapter->async);
    OK(dat_evd_resize(evd, (DAT_COUNT)length + 1));
    OK(post_software_event(evd, length));
    for (uintptr_t value = 0; value <= length; value++)
        EXPECT_SOFTWARE_EVENT(evd, value);
}

CASE_THAT_IS(NOISY, an_unwaitable_evd_can_still_be_dequeued)
{
    DAT_EVD_HANDLE evd = evd_new(adapter_open(near_name), 8, DAT_EVD_SOFTWARE_FLAG);
    OK(post_software_event(evd, 1));
    OK(post_software_event(evd, 2));
    OK(dat_evd_set_unwaitable(evd));
    DAT_EVENT event;
    DAT_COUNT more;
    REFUSED_AS(dat_evd_wait(evd, 0, 1, &event, &more), DAT_INVALID_STATE,
               DAT_INVALID_STATE_EVD_UNWAITABLE);
    OK(dat_evd_dequeue(evd, &event));
    OK(dat_evd_clear_unwaitable(evd));
    OK(dat_evd_disable(evd));
    EXPECT_SOFTWARE_EVENT(evd, 2);
}

CASE_THAT_IS(NOISY, an_evd_in_use_cannot_be_freed)
{
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    struct listener listener = listener_new(endpoint->adapter, 8);
    DAT_EVD_HANDLE used[] = {endpoint->receives, endpoint->requests, endpoint->connections,
                             listener.evd};
    for (size_t index = 0; index < COUNT(used); index++)
        REFUSED_AS(dat_evd_free(used[index]), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
    endpoint_free(endpoint);
    OK(dat_psp_free(listener.psp));
    OK(dat_evd_free(listener.evd));
}

CASE(one_evd_serves_many_endpoints_and_both_queues)
{
    enum { PAIRS = 4 };
    struct adapter *near = adapter_open(near_name), *far = adapter_open(far_name);
    DAT_EVD_HANDLE shared = evd_new(near, 64, DAT_EVD_DTO_FLAG);
    struct endpoint ours[PAIRS];
    for (int index = 0; index < PAIRS; index++) {
        struct endpoint *theirs = endpoint_new(far, 4), *mine = &ours[index];
        *mine = (struct endpoint){near, NULL, shared, shared, evd_new(near, 8, DAT_EVD_CONNECTION_FLAG), {0}};
        OK(dat_ep_create(near->ia, near->pz, shared, shared, mine->connections, NULL, &mine->ep));
        connect_endpoints(mine, theirs);
        OK(dat_ep_post_recv(mine->ep, 0, NULL, cookie(2 * index), 0));
        OK(dat_ep_post_recv(theirs->ep, 0, NULL, cookie(0), 0));
        OK(dat_ep_post_send(mine->ep, 0, NULL, cookie(2 * index + 1), 0));
        OK(dat_ep_post_send(theirs->ep, 0, NULL, cookie(0), 0));
    }
    unsigned seen = 0;
    for (int count = 0; count < 2 * PAIRS; count++) {
        DAT_DTO_COMPLETION_EVENT_DATA completion = completion_of(POLL_EVENT(shared));
        uint64_t id = completion.user_cookie.as_64;
        CHECK(id < 2 * PAIRS);
        CHECK_EQUAL(completion.ep_handle, ours[id / 2].ep);
        CHECK_EQUAL(completion.operation, id % 2 ? DAT_DTO_SEND : DAT_DTO_RECEIVE);
        seen |= 1u << id;
    }
    CHECK_EQUAL(seen, (1u << 2 * PAIRS) - 1);
}

CASE_THAT_IS(NOISY, a_full_evd_does_not_hang_a_disconnect)
{
    struct pair pair = pair_new(4);
    struct endpoint *near = pair.near;
    DAT_EP_ATTR attributes = endpoint_attributes(near->adapter, 200);
    OK(dat_ep_free(near->ep));
    OK(dat_ep_create(near->adapter->ia, near->adapter->pz, near->receives, near->requests,
                     near->connections, &attributes, &near->ep));
    connect_endpoints(near, pair.far);
    for (uint64_t id = 0; id < 200; id++)
        OK(dat_ep_post_recv(near->ep, 0, NULL, cookie(id), 0));
    disconnect_endpoints(near, pair.far);

    uint64_t flushed = 0;
    for (DAT_EVENT event; dat_evd_dequeue(near->receives, &event) == DAT_SUCCESS; flushed++)
        check_completion(HERE, event, flushed, DAT_DTO_ERR_FLUSHED);
    if (flushed < 200)
        CHECK_EQUAL(EXPECT_ASYNC(near->adapter, DAT_ASYNC_ERROR_EVD_OVERFLOW, near->receives),
                    DAT_EVD_OVERFLOW_ERROR);
    endpoint_free(near);
}
