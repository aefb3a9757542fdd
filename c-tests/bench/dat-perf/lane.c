#include "perf.h"

static void cut(const struct buffer *buffer, unsigned segments, DAT_LMR_TRIPLET parts[2])
{
    size_t first = buffer->size / segments;
    parts[0] = segment(buffer, 0, first);
    parts[1] = segment(buffer, first, buffer->size - first);
}

struct lane lane_open(struct party *party)
{
    return lane_open_on(party, adapter_open(party->ia_name));
}

struct lane lane_open_on(struct party *party, struct adapter *adapter)
{
    CHECK(party->amount > 0);
    struct habits habits = party->habits;
    struct lane lane = {
        .party = party,
        .out = buffer_new(adapter, party->amount),
        .in = buffer_new(adapter, party->amount),
        .segments = (DAT_COUNT)habits.segments,
        .signal_every = habits.signal_every,
        .most_unreaped = LANE_DEPTH / habits.signal_every - 1,
    };
    DAT_SRQ_ATTR shared = {.max_recv_dtos = LANE_DEPTH, .max_recv_iov = lane.segments};
    if (habits.uses_srq)
        OK(dat_srq_create(adapter->ia, adapter->pz, &shared, &lane.srq));
    lane.endpoint = endpoint_new_with(adapter, endpoint_attributes(adapter, LANE_DEPTH), lane.srq);
    cut(lane.out, habits.segments, lane.whole_out);
    cut(lane.in, habits.segments, lane.whole_in);
    fill_pattern(lane.out->bytes, party->amount, party->leads);
    memset(lane.in->bytes, 0, party->amount);
    (party->leads ? connect_to_peer : accept_from_peer)(lane.endpoint, party->peer);
    lane.far_out = trade_buffers(party->peer, lane.out);
    lane.far_in = trade_buffers(party->peer, lane.in);
    return lane;
}

void lane_settle(struct lane *lane)
{
    lane_reap_down_to(lane, 0);
}

void lane_verify(struct lane *lane, size_t length)
{
    CHECK_PATTERN(lane->in->bytes, length, !lane->party->leads);
}

size_t calibrate(struct lane *lane, void (*loop)(struct lane *lane, size_t count))
{
    struct party *party = lane->party;
    for (size_t count = 4;; count *= 4) {
        MEET(party->peer);
        double start = now();
        loop(lane, count);
        double took = now() - start;
        if (party->leads)
            TELL(party->peer, took);
        else
            HEAR(party->peer, took);
        if (took > party->seconds / 8 && count > 4)
            return (size_t)((double)count * party->seconds / took) + 8;
    }
}
