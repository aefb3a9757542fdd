/* What the measurements of dat-perf share. */
#pragma once

#include "support.h"

/* One of the two processes of a measurement. The leader starts, times and reports. */
struct party {
    bool leads;
    struct peer peer;
    const char *ia_name;
    /* A size in bytes or a count, as the work says. */
    size_t amount;
    /* How long a timed loop should last. */
    double seconds;
};

typedef void work_function(struct party *party);

work_function send_latency, sleeping_send_latency, polled_write_latency, silent_write_latency;
work_function send_stream, write_stream, read_stream;
work_function connection_burst, connection_growth, region_growth, peer_growth;
work_function idle_processor_use, empty_dequeues;

/* Prints one line of the result. */
void report(const char *figure, double value);

/* An endpoint that is connected to the other side, with one buffer for each direction. */
struct lane {
    struct party *party;
    struct endpoint *endpoint;
    struct buffer *out, *in;
    /* The other side's two buffers. */
    DAT_RMR_TRIPLET far_out, far_in;
    /* Posts that have had no completion asked for, and completions that are still to be taken. */
    unsigned unsignalled, unreaped;
};

/* Of all requests, one in SIGNAL_EVERY asks for a completion, as in MPI libraries. */
enum { LANE_DEPTH = 256, SIGNAL_EVERY = 32 };

struct lane lane_open(struct party *party);
/* Makes room for one more request, and returns its flags. */
DAT_COMPLETION_FLAGS lane_next_flags(struct lane *lane, bool must_signal);
/* Waits for every completion that was asked for. */
void lane_settle(struct lane *lane);
void lane_send(struct lane *lane, bool must_signal);
void lane_write(struct lane *lane, bool must_signal);
void lane_receive(struct lane *lane);
/* Fails unless the first `length` bytes that came in are the other side's. */
void lane_verify(struct lane *lane, size_t length);

/* Runs `loop` briefly on both sides, and returns the count that fills the side's time. */
size_t calibrate(struct lane *lane, void (*loop)(struct lane *lane, size_t count));

/* It never yields, as the peers' benchmarks do not. */
#define SPIN_UNTIL(condition) \
    while (!(condition)) \
    continue

/* Spins on dat_evd_dequeue for a transfer that succeeded. */
static inline void poll_transfer(DAT_EVD_HANDLE evd)
{
    DAT_EVENT event;
    SPIN_UNTIL(dat_evd_dequeue(evd, &event) == DAT_SUCCESS);
    if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
        FAIL("a transfer failed with status %d", completion_of(event).status);
}
