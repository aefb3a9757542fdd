/* Transfers in one direction, timed until the last has arrived. */
#include "perf.h"

static void measure(struct lane *lane, void (*loop)(struct lane *lane, size_t count))
{
    size_t count = calibrate(lane, loop);
    memset(lane->in->bytes, 0, lane->in->size);
    MEET(lane->party->peer);
    double start = now();
    loop(lane, count);
    double rate = (double)count / (now() - start);
    if (lane->party->leads) {
        report("M/s", rate / 1e6);
        report("GB/s", rate * (double)lane->in->size / 1e9);
    }
}

static void sends(struct lane *lane, size_t count)
{
    if (lane->party->leads) {
        for (size_t left = count; left > 0; left--)
            lane_send(lane, left == 1);
        lane_settle(lane);
    } else {
        for (size_t left = count; left > 0; left--) {
            poll_transfer(lane->endpoint->receives);
            lane_receive(lane);
        }
    }
    MEET(lane->party->peer);
}

void send_stream(struct party *party)
{
    struct lane lane = lane_open(party);
    for (int posted = 0; posted < LANE_DEPTH; posted++)
        lane_receive(&lane);
    measure(&lane, sends);
    if (!party->leads)
        lane_verify(&lane, party->amount);
}

/* The lanes of a measurement of bursts. */
static size_t lane_count;

/* A window of sends, dealt out over the lanes, and then one reply. Each receive is posted again as it
   completes. */
static void bursts(struct lane *lanes, size_t count)
{
    bool leads = lanes->party->leads;
    struct lane *lane = lanes;
    for (size_t left = count; left > 0;) {
        for (size_t sends = lanes->party->habits.window; sends > 0 && left > 0; sends--, left--) {
            if (leads) {
                lane_send(lane, left <= lane_count);
            } else {
                poll_transfer(lane->endpoint->receives);
                lane_receive(lane);
            }
            if (++lane == lanes + lane_count)
                lane = lanes;
        }
        if (leads) {
            poll_transfer(lanes->endpoint->receives);
            lane_receive(lanes);
        } else {
            lane_send(lanes, left == 0);
        }
    }
    for (lane = lanes; lane < lanes + lane_count; lane++)
        lane_settle(lane);
}

/* Opens of one name share a port, so the others are NAME-2 and NAME-3. */
static struct adapter *open_apart(const struct party *party, size_t index)
{
    char name[DAT_NAME_MAX_LENGTH];
    snprintf(name, sizeof name, index ? "%s-%zu" : "%s", party->ia_name, index + 1);
    return adapter_open(name);
}

/* Each receiver has an IA of its own. They take turns on one core. */
static void measure_bursts(struct party *party, size_t receivers)
{
    struct lane *lanes = allocate(receivers, sizeof *lanes);
    for (lane_count = 0; lane_count < receivers; lane_count++) {
        bool is_open = party->leads && lane_count > 0;
        lanes[lane_count] = lane_open_on(party, is_open ? lanes->endpoint->adapter : open_apart(party, lane_count));
        for (int posted = 0; posted < LANE_DEPTH; posted++)
            lane_receive(&lanes[lane_count]);
    }
    measure(lanes, bursts);
    for (size_t index = 0; index < (party->leads ? 1 : receivers); index++)
        lane_verify(&lanes[index], party->amount);
    free(lanes);
}

void send_bursts(struct party *party)
{
    measure_bursts(party, 1);
}

void fan_out(struct party *party)
{
    measure_bursts(party, 3);
}

/* The target sleeps on its socket, and makes no call. */
static void one_sided(struct lane *lane, size_t count, void (*post)(struct lane *lane, bool is_last))
{
    if (lane->party->leads) {
        for (size_t left = count; left > 0; left--)
            post(lane, left == 1);
        lane_settle(lane);
    }
    MEET(lane->party->peer);
}

static void writes(struct lane *lane, size_t count)
{
    one_sided(lane, count, lane_write);
}

static void reads(struct lane *lane, size_t count)
{
    one_sided(lane, count, lane_read);
}

void write_stream(struct party *party)
{
    struct lane lane = lane_open(party);
    measure(&lane, writes);
    if (!party->leads)
        lane_verify(&lane, party->amount);
}

/* The target polls an EVD until a send tells it of the end. */
static void polled_writes(struct lane *lane, size_t count)
{
    if (lane->party->leads) {
        for (size_t left = count; left > 0; left--)
            lane_write(lane, false);
        POSTED(dat_ep_post_send(lane->endpoint->ep, 0, NULL, NO_COOKIE, lane_next_flags(lane, true)));
        lane_settle(lane);
    } else {
        lane_receive(lane);
        poll_transfer(lane->endpoint->receives);
    }
    MEET(lane->party->peer);
}

void polled_write_stream(struct party *party)
{
    struct lane lane = lane_open(party);
    measure(&lane, polled_writes);
    if (!party->leads)
        lane_verify(&lane, party->amount);
}

void read_stream(struct party *party)
{
    struct lane lane = lane_open(party);
    measure(&lane, reads);
    if (party->leads)
        lane_verify(&lane, party->amount);
}
