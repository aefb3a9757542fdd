#include "perf.h"

struct lane lane_open(struct party *party)
{
    CHECK(party->amount > 0);
    struct adapter *adapter = adapter_open(party->ia_name);
    struct lane lane = {
        .party = party,
        .endpoint = endpoint_new(adapter, LANE_DEPTH),
        .out = buffer_new(adapter, party->amount),
        .in = buffer_new(adapter, party->amount),
    };
    fill_pattern(lane.out->bytes, party->amount, party->leads);
    memset(lane.in->bytes, 0, party->amount);
    (party->leads ? connect_to_peer : accept_from_peer)(lane.endpoint, party->peer);
    lane.far_out = trade_buffers(party->peer, lane.out);
    lane.far_in = trade_buffers(party->peer, lane.in);
    return lane;
}

static void reap_down_to(struct lane *lane, unsigned unreaped)
{
    for (; lane->unreaped > unreaped; lane->unreaped--)
        poll_transfer(lane->endpoint->requests);
}

DAT_COMPLETION_FLAGS lane_next_flags(struct lane *lane, bool must_signal)
{
    reap_down_to(lane, LANE_DEPTH / SIGNAL_EVERY - 1);
    if (++lane->unsignalled < SIGNAL_EVERY && !must_signal)
        return DAT_COMPLETION_SUPPRESS_FLAG;
    lane->unsignalled = 0;
    lane->unreaped++;
    return DAT_COMPLETION_DEFAULT_FLAG;
}

void lane_settle(struct lane *lane)
{
    reap_down_to(lane, 0);
}

void lane_send(struct lane *lane, bool must_signal)
{
    DAT_LMR_TRIPLET from = whole(lane->out);
    DAT_COMPLETION_FLAGS flags = lane_next_flags(lane, must_signal);
    OK(dat_ep_post_send(lane->endpoint->ep, 1, &from, cookie(0), flags));
}

void lane_write(struct lane *lane, bool must_signal)
{
    DAT_LMR_TRIPLET from = whole(lane->out);
    DAT_COMPLETION_FLAGS flags = lane_next_flags(lane, must_signal);
    OK(dat_ep_post_rdma_write(lane->endpoint->ep, 1, &from, cookie(0), &lane->far_in, flags));
}

void lane_receive(struct lane *lane)
{
    OK(post_receive(lane->endpoint, whole(lane->in), 0));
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
