/* Loss, a short partition, and peers that are killed or briefly stopped. */
#include "support/hosts.h"

#include <sys/param.h>

static struct stream *start_stream(struct peer *peer, void (*body)(struct peer, void *))
{
    require_two_hosts();
    struct adapter *adapter = adapter_open(near_name);
    *peer = peer_start(body, NULL);
    return stream_to_peer(adapter, *peer);
}

static void pass_time(struct stream *stream, double seconds)
{
    for (double end = now() + seconds; now() < end;)
        if (!stream_step(stream))
            sleep_us(1000);
}

/* The connection is made under loss too. */
CASE(nothing_is_lost_when_one_packet_in_twenty_is)
{
    require_two_hosts();
    drop_packets("numgen random mod 20 == 0 counter");
    struct adapter *adapter = adapter_open(near_name);
    struct peer peer = peer_start(accept_and_follow, NULL);
    struct stream *stream = stream_to_peer(adapter, peer);
    while (stream->received < 200 && !stream->ending)
        pass_time(stream, 0.01);
    note("%" PRIu64 " bytes verified", stream->bytes);
    stream_close(stream);
    peer_finish(peer);
    CHECK_EQUAL(system("nft list ruleset | grep -q 'packets [1-9]'"), 0);
}

CASE(a_partition_of_five_seconds_is_survived)
{
    struct peer peer;
    struct stream *stream = start_stream(&peer, accept_and_follow);
    stream_receive(stream, 50);
    drop_packets("");
    pass_time(stream, 1);
    uint64_t received = stream->received;
    pass_time(stream, 4);
    CHECK_EQUAL(stream->received, received);
    mend_network();
    while (stream->received < received + 100 && !stream->ending)
        pass_time(stream, 0.01);
    stream_close(stream);
    peer_finish(peer);
}

static void notice_the_kill(struct stream *stream, struct peer victim)
{
    double start = now();
    SYSTEM(kill(victim.pid, SIGKILL));
    STREAM_UNTIL(stream, stream->ending);
    double delay = now() - start;
    note("told after %.1f ms", delay * 1e3);
    CHECK(delay < 1);
    CHECK_EQUAL(stream->ending, DAT_CONNECTION_EVENT_BROKEN);
    stream_follow(stream);
    peer_kill(victim);
}

CASE_THAT_IS(NOISY, a_killed_peer_is_noticed_within_a_second)
{
    struct peer victim;
    struct stream *stream = start_stream(&victim, accept_and_follow);
    stream_receive(stream, 50);
    notice_the_kill(stream, victim);
}

/* Its child lives until the channel to the parent closes. */
static void fork_and_fall_silent(struct peer parent, void *unused)
{
    (void)unused;
    struct stream *stream = stream_from_peer(adapter_open(far_name), parent);
    stream_receive(stream, 50);
    if (SYSTEM(fork()) == 0) {
        MEET(parent);
        _exit(read(parent.socket, &(char){0}, 1) != 0);
    }
    pause();
}

CASE_THAT_IS(NOISY, so_is_one_whose_child_lives_on)
{
    struct peer victim;
    struct stream *stream = start_stream(&victim, fork_and_fall_silent);
    STREAM_UNTIL(stream, peer_has_spoken(victim));
    MEET(victim);
    pass_time(stream, 0.1);
    notice_the_kill(stream, victim);
}

enum { BLOCK = 4 * MIB, BLOCKS_UNDER_WAY = 4 };

static void post_block(struct endpoint *endpoint, struct buffer *source, DAT_RMR_TRIPLET to)
{
    OK(post_write(endpoint, whole(source), to, 1));
}

static void write_until_cut_off(struct peer parent, void *argument)
{
    struct adapter *adapter = adapter_open(far_name);
    struct buffer *source = buffer_new(adapter, BLOCK), *sink = buffer_new(adapter, BLOCK);
    memset(source->bytes, 1, BLOCK);
    for (size_t rounds = *(size_t *)argument; rounds > 0; rounds--) {
        struct endpoint *endpoint = endpoint_new(adapter, BLOCKS_UNDER_WAY);
        accept_from_peer(endpoint, parent);
        DAT_RMR_TRIPLET to = trade_buffers(parent, sink);
        for (int block = 1; block < BLOCKS_UNDER_WAY; block++)
            post_block(endpoint, source, to);
        do
            post_block(endpoint, source, to);
        while (completion_of(POLL_EVENT(endpoint->requests)).status == DAT_DTO_SUCCESS);
        endpoint_free(endpoint);
        MEET(parent);
    }
}

/* The peer stays stopped, so a call that waits for it does not return in time. */
CASE_THAT_IS(NOISY, a_peer_that_is_stopped_amid_long_writes_holds_up_no_free)
{
    require_two_hosts();
    struct adapter *adapter = adapter_open(near_name);
    size_t rounds = 100;
    struct peer peer = peer_start(write_until_cut_off, &rounds);
    uint64_t random = 1;
    for (size_t round = 0; round < rounds; round++) {
        trying("round %zu", round);
        struct buffer *source = buffer_new(adapter, BLOCK), *sink = buffer_new(adapter, BLOCK);
        struct endpoint *endpoint = endpoint_new(adapter, BLOCKS_UNDER_WAY);
        connect_to_peer(endpoint, peer);
        DAT_RMR_TRIPLET to = trade_buffers(peer, sink);
        for (int block = 0; round % 4 == 0 && block < BLOCKS_UNDER_WAY; block++)
            post_block(endpoint, source, to);
        AWAIT(__atomic_load_n(sink->bytes, __ATOMIC_RELAXED));
        sleep_us(draw(&random, 3000));
        stop_peer(peer);
        sleep_us(2000);

        unsigned limit = alarm(10);
        if (round % 3)
            buffer_deregister(sink);
        endpoint_free(endpoint);
        buffer_free(source);
        if (sink->lmr)
            buffer_deregister(sink);
        alarm(limit);

        memset(sink->bytes, 2, BLOCK);
        SYSTEM(kill(peer.pid, SIGCONT));
        MEET(peer);
        CHECK_FILLED(sink->bytes, BLOCK, 2);
        buffer_free(sink);
    }
    peer_finish(peer);
}
