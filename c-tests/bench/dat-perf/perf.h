/* What the measurements of dat-perf share. */
#pragma once

#include "support.h"

/* How the consumer calls. */
struct habits {
    /* 1 or 2, for each send and receive. */
    unsigned segments;
    /* One request in so many asks for a completion. */
    unsigned signal_every;
    /* How many sends make a burst. */
    unsigned window;
    bool uses_srq;
    /* The measuring thread takes over from the one that set up and warmed up. */
    bool changes_thread;
};

/* One of the two processes of a measurement. The leader starts, times and reports. */
struct party {
    bool leads;
    struct peer peer;
    const char *ia_name;
    /* A size in bytes or a count, as the work says. */
    size_t amount;
    /* How long a timed loop should last. */
    double seconds;
    struct habits habits;
};

typedef void work_function(struct party *party);

work_function send_latency, sleeping_send_latency, polled_write_latency, silent_write_latency;
work_function crossing_write_latency, spaced_send_latency, registering_send_latency;
work_function send_stream, send_bursts, fan_out, write_stream, polled_write_stream, read_stream;
work_function connection_burst, connection_growth, region_growth, peer_growth;
work_function idle_processor_use, empty_dequeues;

/* Prints one line of the result. */
void report(const char *figure, double value);

/* An endpoint that is connected to the other side, with one buffer for each direction. */
struct flow {
    struct party *party;
    struct endpoint *endpoint;
    struct buffer *out, *in;
    /* Each buffer, cut into `segments`. */
    DAT_LMR_TRIPLET whole_out[2], whole_in[2];
    DAT_COUNT segments;
    /* Null unless the receives go there. */
    DAT_SRQ_HANDLE srq;
    /* The other side's two buffers. */
    DAT_RMR_TRIPLET far_out, far_in;
    /* Posts that have had no completion asked for, and completions that are still to be taken. */
    unsigned unsignalled, unreaped;
    unsigned signal_every, most_unreaped;
};

enum { FLOW_DEPTH = 256 };

struct flow flow_open(struct party *party);
struct flow flow_open_on(struct party *party, struct adapter *adapter);
/* Waits for every completion that was asked for. */
void flow_settle(struct flow *flow);
/* Fails unless the first `length` bytes that came in are the other side's. */
void flow_verify(struct flow *flow, size_t length);

/* Runs `loop` briefly on both sides, and returns the count that fills the side's time. */
size_t calibrate(struct flow *flow, void (*loop)(struct flow *flow, size_t count));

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

/* The timed loops make no call but the provider's, as the peers' benchmarks do not. */
#define POSTED(call) \
    do { \
        DAT_RETURN code = (call); \
        if (code != DAT_SUCCESS) \
            check_code(HERE, #call, code, DAT_SUCCESS, ~0u); \
    } while (0)

static inline void flow_reap_down_to(struct flow *flow, unsigned unreaped)
{
    for (; flow->unreaped > unreaped; flow->unreaped--)
        poll_transfer(flow->endpoint->requests);
}

/* Makes room for one more request, and returns its flags. */
static inline DAT_COMPLETION_FLAGS flow_next_flags(struct flow *flow, bool must_signal)
{
    flow_reap_down_to(flow, flow->most_unreaped);
    if (++flow->unsignalled < flow->signal_every && !must_signal)
        return DAT_COMPLETION_SUPPRESS_FLAG;
    flow->unsignalled = 0;
    flow->unreaped++;
    return DAT_COMPLETION_DEFAULT_FLAG;
}

#define NO_COOKIE ((DAT_DTO_COOKIE){.as_64 = 0})

static inline void flow_send(struct flow *flow, bool must_signal)
{
    DAT_COMPLETION_FLAGS flags = flow_next_flags(flow, must_signal);
    POSTED(dat_ep_post_send(flow->endpoint->ep, flow->segments, flow->whole_out, NO_COOKIE, flags));
}

static inline void flow_write(struct flow *flow, bool must_signal)
{
    DAT_COMPLETION_FLAGS flags = flow_next_flags(flow, must_signal);
    POSTED(dat_ep_post_rdma_write(flow->endpoint->ep, flow->segments, flow->whole_out, NO_COOKIE, &flow->far_in, flags));
}

static inline void flow_read(struct flow *flow, bool must_signal)
{
    DAT_COMPLETION_FLAGS flags = flow_next_flags(flow, must_signal);
    POSTED(dat_ep_post_rdma_read(flow->endpoint->ep, flow->segments, flow->whole_in, NO_COOKIE, &flow->far_out, flags));
}

static inline void flow_receive(struct flow *flow)
{
    if (flow->srq)
        POSTED(dat_srq_post_recv(flow->srq, flow->segments, flow->whole_in, NO_COOKIE));
    else
        POSTED(dat_ep_post_recv(flow->endpoint->ep, flow->segments, flow->whole_in, NO_COOKIE,
                                DAT_COMPLETION_DEFAULT_FLAG));
}
