/* What becomes of pending requests when a connection ends in an orderly way. */
#include "support.h"

enum { DEPTH = 8, SIZE = 1000 };

static void post_receives(struct endpoint *endpoint, struct buffer *sink)
{
    for (uint64_t id = 0; id < DEPTH; id++)
        OK(post_receive(endpoint, whole(sink), id));
}

static void expect_flushed(DAT_EVD_HANDLE evd, uint64_t first, uint64_t end)
{
    for (uint64_t id = first; id < end; id++)
        EXPECT_STATUS(evd, id, DAT_DTO_ERR_FLUSHED);
    CHECK_EMPTY(evd);
}

CASE(receives_are_flushed_at_both_ends)
{
    struct pair pair = pair_connect(DEPTH);
    post_receives(pair.near, buffer_new(pair.near->adapter, SIZE));
    post_receives(pair.far, buffer_new(pair.far->adapter, SIZE));
    OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_GRACEFUL_FLAG));
    for (uint64_t id = 0; id < DEPTH; id++) {
        DAT_EVENT event;
        OK(dat_evd_dequeue(pair.near->receives, &event));
        check_completion(HERE, event, id, DAT_DTO_ERR_FLUSHED);
        CHECK_EQUAL(event.event_number, DAT_DTO_COMPLETION_EVENT);
        CHECK_EQUAL(completion_of(event).ep_handle, pair.near->ep);
        CHECK_EQUAL(completion_of(event).operation, DAT_DTO_RECEIVE);
    }
    expect_flushed(pair.far->receives, 0, DEPTH);
}

CASE(sends_that_wait_for_a_receive_are_flushed_whichever_end_disconnects)
{
    for (int closer = 0; closer < 2; closer++) {
        struct pair pair = pair_connect(DEPTH);
        DAT_LMR_TRIPLET from = whole(buffer_new(pair.near->adapter, SIZE));
        for (uint64_t id = 0; id < DEPTH; id++)
            OK(dat_ep_post_send(pair.near->ep, 1, &from, cookie(id),
                                id % 2 ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG));
        OK(dat_ep_disconnect((closer ? pair.far : pair.near)->ep, DAT_CLOSE_ABRUPT_FLAG));
        EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_DISCONNECTED);
        EXPECT_CONNECTION(pair.far, DAT_CONNECTION_EVENT_DISCONNECTED);
        expect_flushed(pair.near->requests, 0, DEPTH);
    }
}

static void post_silent_send(struct endpoint *endpoint, uint64_t id)
{
    OK(dat_ep_post_send(endpoint->ep, 0, NULL, cookie(id), DAT_COMPLETION_SUPPRESS_FLAG));
}

/* The first send arrives, and must stay silent. No other finds a receive. */
CASE(silent_sends_that_are_posted_while_the_connection_ends_are_flushed)
{
    enum { COUNT = 200 };
    for (int round = 0; round < 8; round++) {
        struct pair pair = pair_connect(COUNT);
        OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(0), 0));
        post_silent_send(pair.near, 0);
        EXPECT_STATUS(pair.far->receives, 0, DAT_DTO_SUCCESS);
        /* Its acknowledgement raises no event to wait for. */
        usleep(50000);
        /* Over SCIF, only a failure shows where the successes end. */
        uint64_t before_end = round / 2 % 2 || getenv("SCIF_NODE") ? 5 : 1;
        for (uint64_t id = 1; id < COUNT; id++) {
            if (id == before_end)
                OK(dat_ep_disconnect((round % 2 && before_end == 1 ? pair.far : pair.near)->ep, DAT_CLOSE_ABRUPT_FLAG));
            post_silent_send(pair.near, id);
        }
        /* A host asks a daemon to acknowledge only some of its silent sends. */
        bool is_acknowledged = !daemon_receives() || !(adapter_features(pair.near->adapter) & DIRECT);
        expect_flushed(pair.near->requests, is_acknowledged ? 1 : 0, COUNT);
    }
}

static void free_with_silent_sends(struct pair pair)
{
    for (uint64_t id = 0; id < DEPTH; id++)
        post_silent_send(pair.near, id);
    OK(dat_ep_free(pair.near->ep));
    pair.near->ep = DAT_HANDLE_NULL;
    expect_flushed(pair.near->requests, 0, DEPTH);
}

CASE(freeing_flushes_silent_sends)
{
    free_with_silent_sends(pair_connect(DEPTH));
}

struct errand {
    void (*body)(struct pair);
    struct pair pair;
    bool is_done;
};

static void run_errand(void *argument, DAT_EVD_HANDLE evd)
{
    (void)evd;
    struct errand *errand = argument;
    errand->body(errand->pair);
    __atomic_store_n(&errand->is_done, true, __ATOMIC_RELEASE);
}

/* The agent for a connection request runs on the near end's provider thread, which does nothing else meanwhile. */
static void run_in_agent(void (*body)(struct pair), struct pair pair)
{
    struct errand errand = {body, pair, false};
    struct adapter *adapter = pair.near->adapter;
    struct contact contact = adapter_contact(adapter);
    DAT_CNO_HANDLE cno;
    OK(dat_cno_create(adapter->ia, (DAT_OS_WAIT_PROXY_AGENT){&errand, run_errand}, &cno));
    OK(dat_evd_modify_cno(adapter->listener.evd, cno));
    OK(start_connect(endpoint_new(pair.far->adapter, 1)->ep, contact, NULL, 0));
    AWAIT(__atomic_load_n(&errand.is_done, __ATOMIC_ACQUIRE));
}

CASE(an_agent_that_frees_gets_its_silent_sends_flushed)
{
    run_in_agent(free_with_silent_sends, pair_connect(DEPTH));
}

/* On TCP the disconnect finds a buffer lent to libfabric. */
static void disconnect_after_a_long_write(struct pair pair)
{
    struct buffer *local = buffer_new(pair.near->adapter, 50 * KIB);
    OK(post_write(pair.near, whole(local), remote(buffer_new(pair.far->adapter, local->size)), 1));
    OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_ABRUPT_FLAG));
    CHECK_EQUAL(completion_of(POLL_EVENT(pair.near->requests)).user_cookie.as_64, 1);
}

CASE(an_agent_that_disconnects_in_mid_write_gets_its_completion)
{
    REQUIRE(DIRECT);
    struct pair pair = pair_connect(DEPTH);
    CHECK_CARRIES(pair.near, pair.far);
    run_in_agent(disconnect_after_a_long_write, pair);
}

CASE(requests_after_a_disconnect_are_flushed)
{
    struct pair pair = pair_connect(DEPTH);
    disconnect_endpoints(pair.near, pair.far);
    for (int turn = 0; turn < 2; turn++, pair = (struct pair){pair.far, pair.near}) {
        struct buffer *local = buffer_new(pair.near->adapter, SIZE), *target = buffer_new(pair.far->adapter, SIZE);
        fill_pattern(local->bytes, SIZE, 1);
        uint64_t posted = 0;
        OK(post_send(pair.near, whole(local), posted++));
        OK(post_write(pair.near, whole(local), remote(target), posted++));
        OK(post_write_immediate(pair.near, whole(local), remote(target), 0, posted++));
        if (provided(READS))
            OK(post_read(pair.near, whole(local), remote(target), posted++));
        expect_flushed(pair.near->requests, 0, posted);
        post_receives(pair.near, local);
        expect_flushed(pair.near->receives, 0, DEPTH);
        CHECK_FILLED(target->bytes, SIZE, 0);
    }
}

CASE(reset_keeps_flushed_completions_apart_from_new_ones)
{
    struct pair pair = pair_connect(DEPTH);
    for (uint64_t id = 0; id < 3; id++)
        OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(id), 0));
    disconnect_endpoints(pair.near, pair.far);
    OK(dat_ep_reset(pair.near->ep));
    OK(dat_ep_reset(pair.far->ep));
    OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(3), 0));
    connect_endpoints(pair.near, pair.far);
    OK(dat_ep_post_send(pair.near->ep, 0, NULL, cookie(3), 0));
    for (uint64_t id = 0; id < 3; id++)
        EXPECT_STATUS(pair.far->receives, id, DAT_DTO_ERR_FLUSHED);
    EXPECT_TRANSFER(pair.far->receives, 3, 0);
    CHECK_EQUAL(endpoint_state(pair.far), DAT_EP_STATE_CONNECTED);
}

CASE(completions_of_a_freed_endpoint_do_no_harm)
{
    struct pair pair = pair_connect(DEPTH);
    struct endpoint *far = pair.far;
    post_receives(far, buffer_new(far->adapter, SIZE));
    OK(dat_ep_post_send(pair.near->ep, 0, NULL, cookie(0), 0));
    await_queued(far->receives, 1);
    OK(dat_ep_free(far->ep));
    OK(dat_ep_create(far->adapter->ia, far->adapter->pz, far->receives, far->requests, far->connections,
                     NULL, &far->ep));
    for (DAT_EVENT event; try_event(far->receives, &event);)
        CHECK(completion_of(event).ep_handle != far->ep);
    struct endpoint *near = endpoint_new(pair.near->adapter, DEPTH);
    connect_endpoints(near, far);
    CHECK_CARRIES(near, far);
}

static void send_and_leave(struct side side)
{
    struct buffer *source = buffer_new(side.endpoint->adapter, SIZE);
    fill_pattern(source->bytes, SIZE, 1);
    MEET(side.peer);
    for (uint64_t id = 0; id < DEPTH / 2; id++)
        OK(post_send(side.endpoint, whole(source), id));
    for (uint64_t id = 0; id < DEPTH / 2; id++)
        EXPECT_TRANSFER(side.endpoint->requests, id, SIZE);
}

CASE(a_send_that_completed_arrives_though_its_sender_closes_at_once)
{
    for (size_t round = 0; round < scaled(20); round++) {
        struct side side = side_start(send_and_leave, DEPTH);
        struct buffer *sink = buffer_new(side.endpoint->adapter, SIZE);
        post_receives(side.endpoint, sink);
        MEET(side.peer);
        EXPECT_CONNECTION(side.endpoint, DAT_CONNECTION_EVENT_DISCONNECTED);
        for (uint64_t id = 0; id < DEPTH / 2; id++)
            EXPECT_TRANSFER(side.endpoint->receives, id, SIZE);
        expect_flushed(side.endpoint->receives, DEPTH / 2, DEPTH);
        CHECK_PATTERN(sink->bytes, SIZE, 1);
        peer_finish(side.peer);
    }
}

static void stream_until_flushed(struct side side)
{
    struct buffer *source = buffer_new(side.endpoint->adapter, 100 * KIB);
    uint64_t posted = 0, completed = 0, delivered = 0, random = (uint64_t)getpid();
    do {
        for (; delivered == completed && posted < completed + DEPTH; posted++)
            OK(post_send(side.endpoint, segment(source, 0, source->size >> draw(&random, 16)), posted));
        DAT_EVENT event = WAIT_EVENT(side.endpoint->requests);
        bool succeeds = delivered == completed && completion_of(event).status == DAT_DTO_SUCCESS;
        check_completion(HERE, event, completed++, succeeds ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
        delivered += succeeds;
    } while (completed < posted || delivered == completed);
    EXPECT_CONNECTION(side.endpoint, DAT_CONNECTION_EVENT_DISCONNECTED);
    TELL(side.peer, delivered);
}

static void disconnect_in_mid_stream(struct side side)
{
    struct buffer *sink = buffer_new(side.endpoint->adapter, 100 * KIB);
    post_receives(side.endpoint, sink);
    uint64_t received = 0, delivered;
    for (; received < 20; received++) {
        EXPECT_STATUS(side.endpoint->receives, received, DAT_DTO_SUCCESS);
        OK(post_receive(side.endpoint, whole(sink), received + DEPTH));
    }
    OK(dat_ep_disconnect(side.endpoint->ep, DAT_CLOSE_ABRUPT_FLAG));
    for (int left = 0; left < DEPTH; left++)
        received += completion_of(WAIT_EVENT(side.endpoint->receives)).status == DAT_DTO_SUCCESS;
    EXPECT_CONNECTION(side.endpoint, DAT_CONNECTION_EVENT_DISCONNECTED);
    HEAR(side.peer, delivered);
    CHECK(received >= delivered);
}

CASE(a_send_that_completed_arrives_though_its_receiver_disconnects)
{
    for (size_t round = 0; round < scaled(20); round++)
        run_sides(disconnect_in_mid_stream, stream_until_flushed, DEPTH);
}
