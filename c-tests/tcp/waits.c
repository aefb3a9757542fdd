/* A host that vanishes, and a peer that is stopped for long. These cases sleep nearly all the time. */
#include "support/hosts.h"

/* More than the sockets of both ends hold, so the window of a stopped peer closes. */
enum { BLOCK = 32 * MIB, RECEIVES = 4 };

static void offer_a_block(struct side side)
{
    struct buffer *sink = buffer_new(side.endpoint->adapter, BLOCK);
    trade_buffers(side.peer, sink);
    MEET(side.peer);
    CHECK_PATTERN(sink->bytes, BLOCK, 1);
    MEET(side.peer);
}

/* A connection with receives posted, and a write that is ready to be. */
struct writer {
    struct side side;
    struct buffer *source;
    DAT_RMR_TRIPLET to;
};

static struct writer writer_start(void)
{
    struct writer writer = {.side = side_start(offer_a_block, RECEIVES)};
    writer.source = buffer_new(writer.side.endpoint->adapter, BLOCK);
    fill_pattern(writer.source->bytes, BLOCK, 1);
    writer.to = trade_buffers(writer.side.peer, writer.source);
    for (uint64_t id = 0; id < RECEIVES; id++)
        OK(dat_ep_post_recv(writer.side.endpoint->ep, 0, NULL, cookie(id), 0));
    return writer;
}

static void start_write(struct writer writer)
{
    OK(post_write(writer.side.endpoint, whole(writer.source), writer.to, 1));
}

static void finish_write(struct writer writer)
{
    EXPECT_TRANSFER(writer.side.endpoint->requests, 1, BLOCK);
    CHECK_EMPTY(writer.side.endpoint->connections);
    MEET(writer.side.peer);
    MEET(writer.side.peer);
    peer_finish(writer.side.peer);
}

static double cut_the_network(void)
{
    drop_packets("");
    return now();
}

static void check_told_in_time(double cut_at)
{
    note("told after %.0f s", now() - cut_at);
    CHECK(now() - cut_at < 60);
}

static void expect_broken(struct writer writer, double cut_at, bool has_written)
{
    struct endpoint *endpoint = writer.side.endpoint;
    DAT_EVENT event;
    OK(dat_evd_wait(endpoint->connections, 90 * 1000000, 1, &event, &(DAT_COUNT){0}));
    check_told_in_time(cut_at);
    CHECK_EQUAL(event.event_number, DAT_CONNECTION_EVENT_BROKEN);
    for (uint64_t id = 0; id < RECEIVES; id++)
        EXPECT_STATUS(endpoint->receives, id, DAT_DTO_ERR_FLUSHED);
    if (has_written)
        EXPECT_STATUS(endpoint->requests, 1, DAT_DTO_ERR_TRANSPORT);
    EXPECT_QUIET(endpoint->connections);
    CHECK_EMPTY(endpoint->receives);
    CHECK_EMPTY(endpoint->requests);
    peer_kill(writer.side.peer);
}

CASE_THAT_IS(NOISY, a_host_vanishes_from_an_idle_connection)
{
    require_two_hosts();
    struct writer writer = writer_start();
    sleep(1);
    expect_broken(writer, cut_the_network(), false);
}

/* A write stops keep-alive, which was about to notice. */
CASE_THAT_IS(NOISY, a_host_vanishes_half_a_minute_before_a_write)
{
    require_two_hosts();
    struct writer writer = writer_start();
    sleep(1);
    double cut_at = cut_the_network();
    sleep(30);
    start_write(writer);
    expect_broken(writer, cut_at, true);
}

CASE_THAT_IS(NOISY, a_host_vanishes_behind_a_closed_window)
{
    require_two_hosts();
    struct writer writer = writer_start();
    stop_peer(writer.side.peer);
    start_write(writer);
    sleep(30);
    expect_broken(writer, cut_the_network(), true);
}

CASE_THAT_IS(NOISY, a_host_vanishes_in_mid_transfer)
{
    require_two_hosts();
    struct peer peer = peer_start(accept_and_follow, NULL);
    struct stream *stream = stream_to_peer(adapter_open(near_name), peer);
    stream_receive(stream, 100);
    double cut_at = cut_the_network();
    follow_at_leisure(stream);
    /* The other end has been told too. */
    peer_finish(peer);
    check_told_in_time(cut_at);
}

CASE(peers_that_are_stopped_for_two_minutes_keep_their_connections)
{
    require_two_hosts();
    struct writer idle = writer_start(), busy = writer_start();
    struct peer peer = peer_start(accept_and_follow, NULL);
    struct stream *stream = stream_to_peer(adapter_open(near_name), peer);
    stream_receive(stream, 100);

    const struct peer peers[] = {idle.side.peer, busy.side.peer, peer};
    for (size_t index = 0; index < COUNT(peers); index++)
        stop_peer(peers[index]);
    start_write(busy);
    while (stream_step(stream))
        continue;
    double used = cpu_seconds();
    sleep(120);
    note("%.0f ms of processor time meanwhile", (cpu_seconds() - used) * 1e3);
    CHECK_EMPTY(busy.side.endpoint->requests);
    for (size_t index = 0; index < COUNT(peers); index++)
        SYSTEM(kill(peers[index].pid, SIGCONT));

    stream_receive(stream, 100);
    stream_close(stream);
    peer_finish(peer);
    finish_write(busy);
    start_write(idle);
    finish_write(idle);
}
