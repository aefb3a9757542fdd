/* A thread that keeps posting and dequeuing gets the bias of the locks, and every rule must still hold. */
#include "support.h"

/* More turns than that takes. */
enum { WARM_UP = 300, DEPTH = 8, SIZE = 8 };

struct busy {
    struct endpoint *near, *far;
    struct buffer *local, *target;
};

static void carry(const struct busy *busy, uint64_t id)
{
    fill_pattern(busy->local->bytes, SIZE, id);
    OK(post_receive(busy->far, whole(busy->target), id));
    OK(post_send(busy->near, whole(busy->local), ~id));
    DAT_DTO_COMPLETION_EVENT_DATA received = completion_of(CHECK_TRANSFER(POLL_EVENT(busy->far->receives), id, SIZE));
    CHECK(received.operation == DAT_DTO_RECEIVE && received.ep_handle == busy->far->ep);
    CHECK_PATTERN(busy->target->bytes, SIZE, id);
    CHECK_EQUAL(completion_of(CHECK_TRANSFER(POLL_EVENT(busy->near->requests), ~id, SIZE)).operation, DAT_DTO_SEND);
}

static void *warm_up(void *busy)
{
    for (uint64_t id = 0; id < WARM_UP; id++)
        carry(busy, id);
    return NULL;
}

static struct busy busy_pair(void)
{
    REQUIRE(DIRECT);
    struct pair pair = pair_connect(DEPTH);
    struct busy busy = {pair.near, pair.far, buffer_new(pair.near->adapter, SIZE), buffer_new(pair.far->adapter, SIZE)};
    warm_up(&busy);
    return busy;
}

CASE_THAT_IS(NOISY, a_bad_call_is_refused_and_not_counted)
{
    struct busy busy = busy_pair();
    DAT_EP_HANDLE ep = busy.near->ep;
    DAT_LMR_TRIPLET from = whole(busy.local), endless = segment(busy.local, 0, UINT32_MAX);
    DAT_EVENT event;
    REFUSED(dat_ep_post_send(ep, 1, NULL, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ep_post_send(ep, -1, &from, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ep_post_send(ep, 1, &endless, cookie(0), 0), DAT_LENGTH_ERROR);
    REFUSED(dat_ep_post_send(busy.near->requests, 1, &from, cookie(0), 0), DAT_INVALID_HANDLE);
    REFUSED(dat_ep_post_rdma_write(ep, 1, &from, cookie(0), NULL, 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ep_post_recv(busy.far->ep, 1, NULL, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_evd_dequeue(busy.far->receives, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_evd_dequeue(ep, &event), DAT_INVALID_HANDLE);
    carry(&busy, 0);
    CHECK_EQUAL(counter(ep, DCNT_EP_POST_SEND), WARM_UP + 1);
    CHECK_EQUAL(counter(ep, DCNT_EP_POST_SEND_DATA), (WARM_UP + 1) * SIZE);
    CHECK_EQUAL(counter(busy.far->ep, DCNT_EP_POST_RECV), WARM_UP + 1);
    CHECK_EQUAL(counter(busy.far->ep, DCNT_EP_RECV_DATA), (WARM_UP + 1) * SIZE);
    DAT_EVD_HANDLE evd = busy.far->receives;
    CHECK_EQUAL(counter(evd, DCNT_EVD_DEQUEUE_FOUND), WARM_UP + 1);
    CHECK_EQUAL(counter(evd, DCNT_EVD_DEQUEUE), WARM_UP + 1 + counter(evd, DCNT_EVD_DEQUEUE_NOT_FOUND));

    for (uint64_t id = 0; id < DEPTH; id++)
        OK(post_receive(busy.far, whole(busy.target), id));
    REFUSED(post_receive(busy.far, whole(busy.target), DEPTH), DAT_INSUFFICIENT_RESOURCES);
    disconnect_endpoints(busy.near, busy.far);
    for (uint64_t id = 0; id < DEPTH; id++)
        check_completion(HERE, POLL_EVENT(evd), id, DAT_DTO_ERR_FLUSHED);
    OK(post_receive(busy.far, whole(busy.target), 20));
    check_completion(HERE, POLL_EVENT(evd), 20, DAT_DTO_ERR_FLUSHED);
    OK(dat_ep_free(ep));
    busy.near->ep = DAT_HANDLE_NULL;
    REFUSED(dat_ep_post_send(ep, 1, &from, cookie(0), 0), DAT_INVALID_HANDLE);
}

CASE_THAT_IS(NOISY, rarer_requests_and_a_freed_region_keep_their_meaning)
{
    struct busy busy = busy_pair();
    DAT_LMR_TRIPLET from = whole(busy.local);
    DAT_RMR_TRIPLET to = remote(busy.target);
    OK(dat_ep_post_rdma_write(busy.near->ep, 1, &from, cookie(1), &to, DAT_COMPLETION_SUPPRESS_FLAG));
    OK(dat_ep_post_rdma_write(busy.near->ep, 1, &from, cookie(2), &to, DAT_COMPLETION_BARRIER_FENCE_FLAG));
    OK(post_write(busy.near, from, to, 3));
    for (uint64_t id = 2; id <= 3; id++) {
        DAT_EVENT written = CHECK_TRANSFER(POLL_EVENT(busy.near->requests), id, SIZE);
        CHECK_EQUAL(completion_of(written).operation, DAT_DTO_RDMA_WRITE);
    }
    OK(post_receive(busy.far, whole(busy.target), 4));
    OK(post_write_immediate(busy.near, from, to, 77, 5));
    CHECK_EQUAL(extension_of(POLL_EVENT(busy.far->receives)).val.immed.data, 77);
    CHECK_EQUAL(POLL_EVENT(busy.near->requests).event_number, DAT_IB_DTO_EVENT);
    carry(&busy, 6);

    buffer_deregister(busy.local);
    OK(post_receive(busy.far, whole(busy.target), 7));
    OK(post_send(busy.near, from, 8));
    /* Soft-RoCE calls only a bad range a fault of protection. */
    check_completion(HERE, POLL_EVENT(busy.near->requests), 8,
                     provided(SOFT_ROCE) ? DAT_DTO_ERR_LOCAL_EP : DAT_DTO_ERR_LOCAL_PROTECTION);
    EXPECT_CONNECTION(busy.near, DAT_CONNECTION_EVENT_BROKEN);
}

enum { BURST = 100 };

/* Leaves a burst of one-byte messages, all of which are sure to arrive. */
static void send_burst(const struct busy *busy, uint64_t seed)
{
    fill_pattern(busy->local->bytes, BURST, seed);
    for (uint64_t id = 0; id < BURST; id++)
        OK(post_receive(busy->far, segment(busy->target, id, 1), id));
    for (uint64_t id = 0; id < BURST; id++) {
        DAT_LMR_TRIPLET from = segment(busy->local, id, 1);
        OK(dat_ep_post_send(busy->near->ep, 1, &from, cookie(id), id + 1 < BURST ? DAT_COMPLETION_SUPPRESS_FLAG : 0));
    }
    /* On shm both ends share a port, and a look at any of its EVDs would empty the ring. */
    if (!provided(SHM))
        EXPECT_TRANSFER(busy->near->requests, BURST - 1, 1);
}

static void poll_messages(const struct busy *busy, uint64_t first, uint64_t end)
{
    for (uint64_t id = first; id < end; id++)
        CHECK_TRANSFER(POLL_EVENT(busy->far->receives), id, 1);
    if (end == BURST && provided(SHM))
        EXPECT_TRANSFER(busy->near->requests, BURST - 1, 1);
}

/* On shm a stream is taken in batches, so each of these may fall in the middle of one. */
CASE(a_stream_outlasts_a_wait_a_cno_and_its_endpoint)
{
    enum { WAIT, NOTIFY, FREE, MIDDLE = 70 };
    REQUIRE(DIRECT);
    struct pair pair = pair_connect(BURST);
    struct busy busy = {pair.near, pair.far, buffer_new(pair.near->adapter, BURST), buffer_new(pair.far->adapter, BURST)};
    DAT_EVD_HANDLE evd = pair.far->receives, notifier;
    DAT_CNO_HANDLE cno;
    OK(dat_cno_create(pair.far->adapter->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    for (uint64_t burst = 0; burst <= FREE; burst++) {
        /* Until the library's thread has seen the polling, and leaves the messages alone. */
        for (double start = now(); now() - start < 0.05;) {
            send_burst(&busy, FREE + 1);
            poll_messages(&busy, 0, BURST);
        }
        send_burst(&busy, burst);
        poll_messages(&busy, 0, MIDDLE);
        if (burst == NOTIFY) {
            OK(dat_evd_modify_cno(evd, cno));
            OK(dat_cno_wait(cno, PATIENCE_US, &notifier));
            CHECK_EQUAL(notifier, evd);
            OK(dat_evd_modify_cno(evd, DAT_HANDLE_NULL));
        } else if (burst == FREE) {
            OK(dat_ep_free(pair.far->ep));
            pair.far->ep = DAT_HANDLE_NULL;
        }
        CHECK_TRANSFER(burst == WAIT ? WAIT_EVENT(evd) : POLL_EVENT(evd), MIDDLE, 1);
        poll_messages(&busy, MIDDLE + 1, BURST);
        CHECK_PATTERN(busy.target->bytes, BURST, burst);
        CHECK_EMPTY(evd);
    }
}

static pthread_barrier_t turn;

static void *take_over(void *busy)
{
    carry(busy, 0);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    warm_up(busy);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    carry(busy, 0);
    return NULL;
}

/* The bias is revoked and earned again, each way. */
CASE(another_thread_takes_over_and_hands_back)
{
    struct busy busy = busy_pair();
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t other = thread_start(take_over, &busy);
    for (int round = 0; round < 2; round++) {
        pthread_barrier_wait(&turn);
        carry(&busy, 0);
        pthread_barrier_wait(&turn);
    }
    thread_finish(other);
    warm_up(&busy);
}
