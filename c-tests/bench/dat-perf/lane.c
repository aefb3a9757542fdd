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
    lane.whole_out = whole(lane.out);
    lane.whole_in = whole(lane.in);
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
