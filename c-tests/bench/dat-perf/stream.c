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

void read_stream(struct party *party)
{
    struct lane lane = lane_open(party);
    measure(&lane, reads);
    if (party->leads)
        lane_verify(&lane, party->amount);
}
