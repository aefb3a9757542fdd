/* Opening and closing an IA. */
#include "support.h"

static DAT_IA_HANDLE open_bare(DAT_COUNT length, DAT_EVD_HANDLE *async)
{
    DAT_IA_HANDLE ia;
    OK(dat_ia_open((char *)near_name, length, async, &ia));
    return ia;
}

CASE(open_makes_the_async_evd)
{
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL, reported;
    DAT_IA_HANDLE ia = open_bare(8, &async);
    DAT_EVD_PARAM parameters = evd_parameters(async);
    CHECK(parameters.evd_qlen >= 8);
    CHECK(parameters.evd_flags & DAT_EVD_ASYNC_FLAG);
    CHECK(parameters.ia_handle == ia);
    OK(dat_ia_query(ia, &reported, 0, NULL, 0, NULL));
    CHECK(reported == async);
    CHECK_EMPTY(async);
    OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
}

CASE_THAT_IS(NOISY, open_needs_a_positive_queue_length)
{
    for (DAT_COUNT length = -1; length <= 0; length++) {
        DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
        DAT_IA_HANDLE ia;
        REFUSED_AS(dat_ia_open((char *)near_name, length, &async, &ia), DAT_INVALID_PARAMETER,
                   DAT_INVALID_ARG2);
    }
    adapter_open(near_name);
}

CASE_THAT_IS(NOISY, an_async_evd_can_be_shared)
{
    struct adapter *first = adapter_open(near_name);
    DAT_EVD_HANDLE async = first->async;
    DAT_IA_HANDLE second = open_bare(0, &async);
    OK(dat_ia_query(second, &async, 0, NULL, 0, NULL));
    CHECK(async == first->async);
    OK(dat_ia_close(second, DAT_CLOSE_GRACEFUL_FLAG));
    CHECK_EMPTY(first->async);

    DAT_EVD_HANDLE ordinary = evd_new(first, 8, DAT_EVD_CR_FLAG);
    REFUSED(dat_ia_open((char *)near_name, 8, &ordinary, &second), DAT_INVALID_HANDLE);
}

CASE(opens_of_one_name_share_an_address)
{
    struct adapter *first = adapter_open(near_name), *second = adapter_open(near_name);
    struct contact one = contact_at(first, 0), other = contact_at(second, 0);
    CHECK(first->ia != second->ia);
    CHECK(memcmp(&one, &other, sizeof one) == 0);
    adapter_close(first);
    other = contact_at(second, 0);
    CHECK(memcmp(&one, &other, sizeof one) == 0);
}

CASE_THAT_IS(NOISY, graceful_close_waits_for_the_children)
{
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL, evd;
    DAT_IA_HANDLE ia = open_bare(8, &async);
    DAT_PZ_HANDLE pz;
    OK(dat_pz_create(ia, &pz));
    REFUSED_AS(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE,
               DAT_INVALID_STATE_IA_IN_USE);
    OK(dat_pz_free(pz));

    OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &evd));
    REFUSED_AS(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE,
               DAT_INVALID_STATE_IA_IN_USE);
    OK(dat_evd_free(evd));

    DAT_EP_HANDLE ep;
    OK(dat_ep_create(ia, NULL, NULL, NULL, NULL, NULL, &ep));
    REFUSED_AS(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE,
               DAT_INVALID_STATE_IA_IN_USE);
    OK(dat_ep_free(ep));
    OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
}

CASE_THAT_IS(NOISY, abrupt_close_frees_the_children_and_tells_the_peers)
{
    struct pair pair = pair_connect(8);
    struct adapter *closing = pair.far->adapter;
    OK(post_receive(pair.far, whole(buffer_new(closing, 64)), 1));
    struct endpoint *unanswered = endpoint_new(pair.near->adapter, 4);
    OK(start_connect(unanswered->ep, adapter_contact(closing), NULL, 0));
    next_request(closing->listener.evd);
    DAT_EP_HANDLE ep = pair.far->ep;

    adapter_close(closing);
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_DISCONNECTED);
    EXPECT_CONNECTION(unanswered, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    if (strcmp(near_name, far_name) == 0)
        REFUSED(dat_ep_free(ep), DAT_INVALID_HANDLE);
}

/* The order in which MVAPICH2 ends a job. */
static void finalise(struct side side)
{
    struct endpoint *endpoint = side.endpoint;
    struct adapter *adapter = endpoint->adapter;
    struct buffer *buffer = buffer_new(adapter, 64);
    for (uint64_t id = 0; id < 16; id++)
        OK(post_receive(endpoint, whole(buffer), id));
    MEET(side.peer);
    buffer_deregister(buffer);
    OK(dat_ep_disconnect(endpoint->ep, DAT_CLOSE_GRACEFUL_FLAG));
    EXPECT_CONNECTION(endpoint, DAT_CONNECTION_EVENT_DISCONNECTED);
    EXPECT_QUIET(endpoint->connections);
    endpoint_free(endpoint);
    if (adapter->listener.psp) {
        OK(dat_psp_free(adapter->listener.psp));
        OK(dat_evd_free(adapter->listener.evd));
    }
    OK(dat_pz_free(adapter->pz));
}

CASE(objects_can_be_freed_with_flushed_receives_unread)
{
    run_sides(finalise, finalise, 16);
}
