/* What MPI libraries do that DAT does not allow, or does not mention. */
#include "support.h"

CASE(arguments_may_lie_at_odd_addresses)
{
    enum { SIZE = 100 };
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct buffer *source = buffer_new(pair.near->adapter, SIZE);
    struct buffer *sink = buffer_new(pair.far->adapter, 2 * SIZE);
    DAT_LMR_TRIPLET from = whole(source), into = segment(sink, 0, SIZE);
    DAT_RMR_TRIPLET target = within(remote(sink), SIZE, SIZE);
    DAT_EVENT event;
    uint8_t *block = allocate(3, sizeof event);
    void *odd = block + 1, *other = block + sizeof event + 3;
    fill_pattern(source->bytes, SIZE, 1);

    OK(dat_ep_post_recv(pair.far->ep, 1, memcpy(odd, &into, sizeof into), cookie(1), 0));
    memcpy(odd, &from, sizeof from);
    OK(dat_ep_post_rdma_write(pair.near->ep, 1, odd, cookie(2), memcpy(other, &target, sizeof target), 0));
    OK(dat_ep_post_send(pair.near->ep, 1, odd, cookie(3), 0));

    OK(dat_evd_wait(pair.far->receives, PATIENCE_US, 1, odd, other));
    memcpy(&event, odd, sizeof event);
    CHECK_TRANSFER(event, 1, SIZE);
    AWAIT(dat_evd_dequeue(pair.near->requests, odd) == DAT_SUCCESS);
    memcpy(&event, odd, sizeof event);
    CHECK_TRANSFER(event, 2, SIZE);
    CHECK_PATTERN(sink->bytes, SIZE, 1);
    CHECK_PATTERN(sink->bytes + SIZE, SIZE, 1);
    free(block);
}

/* On shm, a post leaves such writes to a target that it has seen polling. */
CASE(a_write_with_no_event_lands_though_its_target_has_stopped_polling)
{
    enum { POLLED = 96, SIGNAL_EVERY = 4 };
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct buffer *source = buffer_new(pair.near->adapter, POLLED + 1), *sink = buffer_new(pair.far->adapter, POLLED + 1);
    volatile uint8_t *landed = sink->bytes;
    DAT_EVENT event;
    memset(source->bytes, 1, source->size);
    for (size_t nth = 0; nth <= POLLED; nth++) {
        bool is_signalled = nth % SIGNAL_EVERY == SIGNAL_EVERY - 1;
        DAT_LMR_TRIPLET from = segment(source, nth, 1);
        DAT_RMR_TRIPLET to = within(remote(sink), nth, 1);
        CHECK(!try_event(pair.far->receives, &event));
        OK(dat_ep_post_rdma_write(pair.near->ep, 1, &from, cookie(nth), &to,
                                  is_signalled ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG));
        AWAIT(landed[nth] || (nth < POLLED && try_event(pair.far->receives, &event)));
        if (is_signalled)
            CHECK_TRANSFER(POLL_EVENT(pair.near->requests), nth, 1);
    }
    CHECK_FILLED(sink->bytes, sink->size, 1);
    CHECK_EMPTY(pair.near->requests);
}

CASE(infinibands_longest_message_means_the_longest_of_the_ia)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, USUAL_DEPTH);
    DAT_EP_PARAM parameters;
    attributes.max_message_size = 1u << 31;
    OK(dat_ep_query(endpoint_new_with(adapter, attributes, NULL)->ep, DAT_EP_FIELD_ALL, &parameters));
    CHECK_EQUAL(parameters.ep_attr.max_message_size, adapter->limits.max_message_size);
}

static void *wait_for_ever(void *evd)
{
    DAT_EVENT event;
    DAT_COUNT more;
    int type;
    for (;;) {
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
        dat_evd_wait(evd, 1, 1, &event, &more);
        pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
        CHECK_EQUAL(type, PTHREAD_CANCEL_ASYNCHRONOUS);
    }
    return NULL;
}

CASE(a_waiter_may_be_cancelled_asynchronously)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_EVD_HANDLE evds[] = {evd_new(adapter, 8, DAT_EVD_CR_FLAG), evd_new(adapter, 8, DAT_EVD_DTO_FLAG)};
    uint64_t random = 1;
    for (size_t round = 0; round < scaled(200); round++) {
        pthread_t thread = thread_start(wait_for_ever, evds[round % 2]);
        sleep_us((unsigned)draw(&random, 300));
        CHECK_EQUAL(pthread_cancel(thread), 0);
        CHECK(thread_finish(thread) == PTHREAD_CANCELED);
        CHECK_EMPTY(evds[round % 2]);
    }
}
