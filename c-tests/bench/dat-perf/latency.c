/* Ping-pong. The clock is read, and a receive is replaced, while the message is on its way. */
#include "perf.h"

#include <pthread.h>

enum { POSTED_RECEIVES = 16 };

/* When the leader sent each message, once the timed loop has begun. */
static double *sent_at;

static inline void ping_pong(struct lane *lane, size_t count,
                             void (*send)(struct lane *lane, bool is_last),
                             void (*await)(struct lane *lane))
{
    bool leads = lane->party->leads;
    for (size_t turn = 0; turn < count; turn++) {
        if (!leads)
            await(lane);
        send(lane, turn + 1 == count);
        if (sent_at)
            sent_at[turn] = now();
        if (leads)
            await(lane);
    }
    lane_settle(lane);
}

static int ascending(const void *first, const void *second)
{
    double difference = *(const double *)first - *(const double *)second;
    return (difference > 0) - (difference < 0);
}

struct timed_loop {
    struct lane *lane;
    void (*loop)(struct lane *lane, size_t count);
    size_t count;
};

static void *run_timed_loop(void *argument)
{
    struct timed_loop *timed = argument;
    MEET(timed->lane->party->peer);
    timed->loop(timed->lane, timed->count);
    return NULL;
}

static void measure(struct lane *lane, void (*loop)(struct lane *lane, size_t count))
{
    size_t trips = calibrate(lane, loop);
    memset(lane->in->bytes, 0, lane->in->size);
    if (lane->party->leads)
        sent_at = memset(allocate(trips + 1, sizeof *sent_at), 1, (trips + 1) * sizeof *sent_at);
    struct timed_loop timed = {lane, loop, trips + 1};
    pthread_t second;
    if (lane->party->habits.changes_thread)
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

static void send_and_replace(struct lane *lane, bool is_last)
{
    lane_send(lane, is_last);
    lane_receive(lane);
}

static void poll_message(struct lane *lane)
{
    poll_transfer(lane->endpoint->receives);
}

static void sleep_for_message(struct lane *lane)
{
    DAT_EVENT event;
    DAT_COUNT more;
    OK(dat_evd_wait(lane->endpoint->receives, DAT_TIMEOUT_INFINITE, 1, &event, &more));
    CHECK_TRANSFER(event, 0, lane->in->size);
}

static void polled_sends(struct lane *lane, size_t count)
{
    ping_pong(lane, count, send_and_replace, poll_message);
}

static void awaited_sends(struct lane *lane, size_t count)
{
    ping_pong(lane, count, send_and_replace, sleep_for_message);
}

static void measure_sends(struct party *party, void (*loop)(struct lane *lane, size_t count))
{
    struct lane lane = lane_open(party);
    for (int posted = 0; posted < POSTED_RECEIVES; posted++)
        lane_receive(&lane);
    measure(&lane, loop);
    lane_verify(&lane, party->amount);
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
    struct lane lane = lane_open(party);
    struct adapter *adapter = lane.endpoint->adapter;
    double *took = allocate(TRIPS, sizeof *took);
    for (int posted = 0; posted < POSTED_RECEIVES; posted++)
        lane_receive(&lane);
    MEET(party->peer);
    for (size_t trip = 0; trip < TRIPS && party->leads; trip++) {
        struct buffer region;
        if (registers) {
            OK(register_memory(adapter, adapter->pz, took, sizeof *took, ALL_RIGHTS, &region));
            OK(dat_lmr_free(region.lmr));
        }
        double start = now();
        send_and_replace(&lane, trip + 1 == TRIPS);
        poll_message(&lane);
        took[trip] = now() - start;
    }
    if (party->leads) {
        qsort(took, TRIPS, sizeof *took, ascending);
        report("p50-us", took[TRIPS / 2] * 1e6 / 2);
    } else {
        polled_sends(&lane, TRIPS);
    }
    lane_verify(&lane, party->amount);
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

static void watch_memory(struct lane *lane)
{
    SPIN_UNTIL(*flag_of(lane->in));
    *flag_of(lane->in) = 0;
}

static void watch_memory_and_poll(struct lane *lane)
{
    DAT_EVENT event;
    SPIN_UNTIL((dat_evd_dequeue(lane->endpoint->receives, &event), *flag_of(lane->in)));
    *flag_of(lane->in) = 0;
}

static void silent_writes(struct lane *lane, size_t count)
{
    ping_pong(lane, count, lane_write, watch_memory);
}

static void polled_writes(struct lane *lane, size_t count)
{
    ping_pong(lane, count, lane_write, watch_memory_and_poll);
}

static void measure_writes(struct party *party, void (*loop)(struct lane *lane, size_t count))
{
    struct lane lane = lane_open(party);
    *flag_of(lane.out) = 1;
    measure(&lane, loop);
    lane_verify(&lane, party->amount - 1);
}

void polled_write_latency(struct party *party)
{
    measure_writes(party, polled_writes);
}

void silent_write_latency(struct party *party)
{
    measure_writes(party, silent_writes);
}
