/* Ping-pong. The clock is read, and a receive is replaced, while the message is on its way. */
#include "perf.h"

#include <pthread.h>

enum { POSTED_RECEIVES = 16 };

/* When the leader sent each message, once the timed loop has begun. */
static double *sent_at;

static inline void ping_pong(struct flow *flow, size_t count,
                             void (*send)(struct flow *flow, bool is_last),
                             void (*await)(struct flow *flow))
{
    bool leads = flow->party->leads;
    for (size_t turn = 0; turn < count; turn++) {
        if (!leads)
            await(flow);
        send(flow, turn + 1 == count);
        if (sent_at)
            sent_at[turn] = now();
        if (leads)
            await(flow);
    }
    flow_settle(flow);
}

static int ascending(const void *first, const void *second)
{
    double difference = *(const double *)first - *(const double *)second;
    return (difference > 0) - (difference < 0);
}

struct timed_loop {
    struct flow *flow;
    void (*loop)(struct flow *flow, size_t count);
    size_t count;
};

static void *run_timed_loop(void *argument)
{
    struct timed_loop *timed = argument;
    MEET(timed->flow->party->peer);
    timed->loop(timed->flow, timed->count);
    return NULL;
}

static void measure(struct flow *flow, void (*loop)(struct flow *flow, size_t count))
{
    size_t trips = calibrate(flow, loop);
    memset(flow->in->bytes, 0, flow->in->size);
    if (flow->party->leads)
        sent_at = memset(allocate(trips + 1, sizeof *sent_at), 1, (trips + 1) * sizeof *sent_at);
    struct timed_loop timed = {flow, loop, trips + 1};
    pthread_t second;
    if (flow->party->habits.changes_thread)
        CHECK(!pthread_create(&second, NULL, run_timed_loop, &timed) && !pthread_join(second, NULL));
    else
        run_timed_loop(&timed);
    if (!sent_at)
        return;

    double half_microseconds = 1e6 / 2;
    report("us", (sent_at[trips] - sent_at[0]) / (double)trips * half_microseconds);
    for (size_t trip = 0; trip < trips; trip++)
        sent_at[trip] = (sent_at[trip + 1] - sent_at[trip]) * half_microseconds;
    qsort(sent_at, trips, sizeof *sent_at, ascending);
    report("p50-us", sent_at[trips / 2]);
    report("p99-us", sent_at[trips * 99 / 100]);
    free(sent_at);
}

static void send_and_replace(struct flow *flow, bool is_last)
{
    flow_send(flow, is_last);
    flow_receive(flow);
}

static void poll_message(struct flow *flow)
{
    poll_transfer(flow->endpoint->receives);
}

static void sleep_for_message(struct flow *flow)
{
    DAT_EVENT event;
    DAT_COUNT more;
    OK(dat_evd_wait(flow->endpoint->receives, DAT_TIMEOUT_INFINITE, 1, &event, &more));
    CHECK_TRANSFER(event, 0, flow->in->size);
}

static void polled_sends(struct flow *flow, size_t count)
{
    ping_pong(flow, count, send_and_replace, poll_message);
}

static void awaited_sends(struct flow *flow, size_t count)
{
    ping_pong(flow, count, send_and_replace, sleep_for_message);
}

static void measure_sends(struct party *party, void (*loop)(struct flow *flow, size_t count))
{
    struct flow flow = flow_open(party);
    for (int posted = 0; posted < POSTED_RECEIVES; posted++)
        flow_receive(&flow);
    measure(&flow, loop);
    flow_verify(&flow, party->amount);
}

void send_latency(struct party *party)
{
    measure_sends(party, polled_sends);
}

void sleeping_send_latency(struct party *party)
{
    measure_sends(party, awaited_sends);
}

/* Times each round trip by itself, so that what the leader does between two of them is left out. */
static void measure_spaced_sends(struct party *party, bool registers)
{
    enum { TRIPS = 20000 };
    struct flow flow = flow_open(party);
    struct adapter *adapter = flow.endpoint->adapter;
    double *took = allocate(TRIPS, sizeof *took);
    for (int posted = 0; posted < POSTED_RECEIVES; posted++)
        flow_receive(&flow);
    MEET(party->peer);
    for (size_t trip = 0; trip < TRIPS && party->leads; trip++) {
        struct buffer region;
        if (registers) {
            OK(register_memory(adapter, adapter->pz, took, sizeof *took, ALL_RIGHTS, &region));
            OK(dat_lmr_free(region.lmr));
        }
        double start = now();
        send_and_replace(&flow, trip + 1 == TRIPS);
        poll_message(&flow);
        took[trip] = now() - start;
    }
    if (party->leads) {
        qsort(took, TRIPS, sizeof *took, ascending);
        report("p50-us", took[TRIPS / 2] * 1e6 / 2);
    } else {
        polled_sends(&flow, TRIPS);
    }
    flow_verify(&flow, party->amount);
    free(took);
}

void spaced_send_latency(struct party *party)
{
    measure_spaced_sends(party, false);
}

void registering_send_latency(struct party *party)
{
    measure_spaced_sends(party, true);
}

/* A write's last byte is its flag, which the target clears. */
static volatile uint8_t *flag_of(struct buffer *buffer)
{
    return &buffer->bytes[buffer->size - 1];
}

static void watch_memory(struct flow *flow)
{
    SPIN_UNTIL(*flag_of(flow->in));
    *flag_of(flow->in) = 0;
}

static void watch_memory_and_poll(struct flow *flow)
{
    DAT_EVENT event;
    SPIN_UNTIL((dat_evd_dequeue(flow->endpoint->receives, &event), *flag_of(flow->in)));
    *flag_of(flow->in) = 0;
}

static void silent_writes(struct flow *flow, size_t count)
{
    ping_pong(flow, count, flow_write, watch_memory);
}

static void polled_writes(struct flow *flow, size_t count)
{
    ping_pong(flow, count, flow_write, watch_memory_and_poll);
}

static void measure_writes(struct party *party, void (*loop)(struct flow *flow, size_t count))
{
    struct flow flow = flow_open(party);
    *flag_of(flow.out) = 1;
    measure(&flow, loop);
    flow_verify(&flow, party->amount - 1);
}

void polled_write_latency(struct party *party)
{
    measure_writes(party, polled_writes);
}

void silent_write_latency(struct party *party)
{
    measure_writes(party, silent_writes);
}

/* Both sides write at once, and then watch memory. The buffers' halves take turns, so that no write can
   land before the last one's flag is cleared. */
static void crossing_writes(struct flow *flow, size_t count)
{
    size_t half = flow->in->size / 2;
    for (size_t turn = 0; turn < count; turn++) {
        size_t start = turn % 2 * half;
        DAT_LMR_TRIPLET from = segment(flow->out, start, half);
        DAT_RMR_TRIPLET to = within(flow->far_in, start, half);
        POSTED(dat_ep_post_rdma_write(flow->endpoint->ep, 1, &from, NO_COOKIE, &to,
                                      flow_next_flags(flow, turn + 1 == count)));
        volatile uint8_t *flag = &flow->in->bytes[start + half - 1];
        SPIN_UNTIL(*flag);
        *flag = 0;
    }
    flow_settle(flow);
}

void crossing_write_latency(struct party *party)
{
    party->amount *= 2;
    struct flow flow = flow_open(party);
    size_t last = party->amount / 2 - 1;
    flow.out->bytes[last] = *flag_of(flow.out) = 1;
    size_t count = calibrate(&flow, crossing_writes);
    MEET(party->peer);
    double start = now();
    crossing_writes(&flow, count);
    if (party->leads)
        report("us", (now() - start) * 1e6 / (double)count);
    flow_verify(&flow, last);
}
