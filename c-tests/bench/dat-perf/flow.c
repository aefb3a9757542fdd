#include "perf.h"

static void cut(const struct buffer *buffer, unsigned segments, DAT_LMR_TRIPLET parts[2])
{
    size_t first = buffer->size / segments;
    parts[0] = segment(buffer, 0, first);
    parts[1] = segment(buffer, first, buffer->size - first);
}

struct flow flow_open(struct party *party)
{
    return flow_open_on(party, adapter_open(party->ia_name));
}

struct flow flow_open_on(struct party *party, struct adapter *adapter)
{
    CHECK(party->amount > 0);
    struct habits habits = party->habits;
    struct flow flow = {
        .party = party,
        .out = buffer_new(adapter, party->amount),
        .in = buffer_new(adapter, party->amount),
        .segments = (DAT_COUNT)habits.segments,
        .signal_every = habits.signal_every,
        .most_unreaped = FLOW_DEPTH / habits.signal_every - 1,
    };
    DAT_SRQ_ATTR shared = {.max_recv_dtos = FLOW_DEPTH, .max_recv_iov = flow.segments};
    if (habits.uses_srq)
        OK(dat_srq_create(adapter->ia, adapter->pz, &shared, &flow.srq));
    flow.endpoint = endpoint_new_with(adapter, endpoint_attributes(adapter, FLOW_DEPTH), flow.srq);
    cut(flow.out, habits.segments, flow.whole_out);
    cut(flow.in, habits.segments, flow.whole_in);
    fill_pattern(flow.out->bytes, party->amount, party->leads);
    memset(flow.in->bytes, 0, party->amount);
    (party->leads ? connect_to_peer : accept_from_peer)(flow.endpoint, party->peer);
    flow.far_out = trade_buffers(party->peer, flow.out);
    flow.far_in = trade_buffers(party->peer, flow.in);
    return flow;
}

void flow_settle(struct flow *flow)
{
    flow_reap_down_to(flow, 0);
}

void flow_verify(struct flow *flow, size_t length)
{
    CHECK_PATTERN(flow->in->bytes, length, !flow->party->leads);
}

size_t calibrate(struct flow *flow, void (*loop)(struct flow *flow, size_t count))
{
    struct party *party = flow->party;
    for (size_t count = 4;; count *= 4) {
        MEET(party->peer);
        double start = now();
        loop(flow, count);
        double took = now() - start;
        if (party->leads)
            TELL(party->peer, took);
        else
            HEAR(party->peer, took);
        if (took > party->seconds / 8 && count > 4)
            return (size_t)((double)count * party->seconds / took) + 8;
    }
}
