/* Many messages one way, of which a poll may bring several at once. */
#include "support.h"

enum { BURST = 24, ROUNDS = 100, ROOM = 9000 };

struct flow {
    struct pair pair;
    struct buffer *source, *sink;
    size_t lengths[BURST];
    uint64_t seed;
};

static struct flow flow_open(void)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct flow flow = {
        .pair = pair,
        .source = buffer_new(pair.near->adapter, ROOM),
        .sink = buffer_new(pair.far->adapter, BURST * ROOM),
    };
    fill_pattern(flow.source->bytes, ROOM, 1);
    return flow;
}

/* One message in eight is so long that shm sends it in parts. */
static void send_burst(struct flow *flow)
{
    for (size_t nth = 0; nth < BURST; nth++) {
        flow->lengths[nth] = draw(&flow->seed, 8) ? draw(&flow->seed, 200) : ROOM;
        memset(flow->sink->bytes + nth * ROOM, 0, flow->lengths[nth]);
        OK(post_receive(flow->pair.far, segment(flow->sink, nth * ROOM, ROOM), nth));
    }
    for (size_t nth = 0; nth < BURST; nth++)
        OK(post_send(flow->pair.near, segment(flow->source, 0, flow->lengths[nth]), nth));
}

static void check_message(struct flow *flow, DAT_EVENT event, size_t nth)
{
    CHECK_TRANSFER(event, nth, flow->lengths[nth]);
    CHECK_PATTERN(flow->sink->bytes + nth * ROOM, flow->lengths[nth], 1);
}

static void poll_messages(struct flow *flow, size_t first, size_t end)
{
    for (size_t nth = first; nth < end; nth++)
        check_message(flow, POLL_EVENT(flow->pair.far->receives), nth);
}

static void reap_burst(struct flow *flow)
{
    for (size_t nth = 0; nth < BURST; nth++)
        CHECK_TRANSFER(POLL_EVENT(flow->pair.near->requests), nth, flow->lengths[nth]);
}

CASE(dequeues_and_waits_may_take_turns)
{
    struct flow flow = flow_open();
    DAT_EVD_HANDLE receives = flow.pair.far->receives;
    for (size_t round = 0; round < scaled(ROUNDS); round++) {
        send_burst(&flow);
        for (size_t nth = 0; nth < BURST; nth++)
            check_message(&flow, draw(&flow.seed, 12) ? POLL_EVENT(receives) : WAIT_EVENT(receives), nth);
        CHECK_EMPTY(receives);
        reap_burst(&flow);
    }
}

CASE(what_dequeues_leave_behind_triggers_a_cno)
{
    struct flow flow = flow_open();
    DAT_EVD_HANDLE receives = flow.pair.far->receives, triggered;
    DAT_CNO_HANDLE cno;
    OK(dat_cno_create(flow.pair.far->adapter->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    OK(dat_evd_modify_cno(receives, cno));
    for (size_t round = 0; round < scaled(ROUNDS); round++) {
        dat_cno_wait(cno, 0, &triggered);
        send_burst(&flow);
        poll_messages(&flow, 0, BURST - 1);
        OK(dat_cno_wait(cno, PATIENCE_US, &triggered));
        CHECK_EQUAL(triggered, receives);
        poll_messages(&flow, BURST - 1, BURST);
        reap_burst(&flow);
    }
}

CASE(what_dequeues_leave_behind_outlives_the_endpoint)
{
    struct flow flow = flow_open();
    for (size_t round = 0; round < 3; round++) {
        send_burst(&flow);
        poll_messages(&flow, 0, round < 2 ? BURST : 3);
        reap_burst(&flow);
    }
    OK(dat_ep_free(flow.pair.far->ep));
    flow.pair.far->ep = NULL;
    poll_messages(&flow, 3, BURST);
    CHECK_EMPTY(flow.pair.far->receives);
}

CASE(sends_that_wait_get_the_receives_that_join_a_deep_queue)
{
    enum { EARLY = 100, ALL = 120 };
    struct pair pair = pair_connect(ALL);
    DAT_LMR_TRIPLET from = whole(buffer_new(pair.near->adapter, 8)), into = whole(buffer_new(pair.far->adapter, 8));
    for (size_t round = 0; round < scaled(10); round++) {
        for (size_t nth = 0; nth < EARLY; nth++)
            OK(post_receive(pair.far, into, nth));
        for (size_t nth = 0; nth < ALL; nth++)
            OK(post_send(pair.near, from, nth));
        for (size_t nth = EARLY; nth < ALL; nth++)
            OK(post_receive(pair.far, into, nth));
        for (size_t nth = 0; nth < ALL; nth++)
            CHECK_TRANSFER(POLL_EVENT(pair.far->receives), nth, 8);
        for (size_t nth = 0; nth < ALL; nth++)
            CHECK_TRANSFER(POLL_EVENT(pair.near->requests), nth, 8);
    }
}

CASE(a_stream_of_writes_lands_in_order_with_no_further_call)
{
    enum { WRITES = 40, SLOTS = 8 };
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct buffer *source = buffer_new(pair.near->adapter, WRITES), *sink = buffer_new(pair.far->adapter, SLOTS);
    volatile uint8_t *landed = sink->bytes;
    for (size_t nth = 0; nth < WRITES; nth++)
        source->bytes[nth] = (uint8_t)(nth + 1);
    for (size_t round = 0; round < scaled(20); round++) {
        memset(sink->bytes, 0, SLOTS);
        for (size_t nth = 0; nth < WRITES; nth++)
            OK(post_write(pair.near, segment(source, nth, 1), within(remote(sink), nth % SLOTS, 1), nth));
        AWAIT(landed[SLOTS - 1] == WRITES);
        for (size_t slot = 0; slot < SLOTS; slot++)
            CHECK_EQUAL(landed[slot], WRITES - SLOTS + slot + 1);
        for (size_t nth = 0; nth < WRITES; nth++)
            EXPECT_TRANSFER(pair.near->requests, nth, 1);
    }
}
