/* A peer is stopped at a random point, then continued. Nothing is lost, and nobody else waits. */
#include "support.h"

#include <sys/param.h>
#include <sys/wait.h>

static void follow(struct peer parent, void *unused)
{
    (void)unused;
    stream_follow(stream_from_peer(adapter_open(far_name), parent));
}

/* It posts no atomics, which may wait for a lock that the stopped peer holds. */
static void stand_by(struct peer parent, void *unused)
{
    (void)unused;
    struct stream *stream = stream_to_peer(adapter_open(far_name), parent);
    stream->features &= ~(unsigned)ATOMICS;
    stream_follow(stream);
}

static void stop(struct peer child)
{
    SYSTEM(kill(child.pid, SIGSTOP));
    int status;
    SYSTEM(waitpid(child.pid, &status, WUNTRACED));
    CHECK(WIFSTOPPED(status));
}

static void pause_a_peer(size_t rounds, unsigned pause_us)
{
    struct peer sleeper = peer_start(follow, NULL);
    struct adapter *adapter = adapter_open(near_name);
    struct stream *paused = stream_to_peer(adapter, sleeper);
    uint64_t random = rounds;
    for (size_t round = 0; round < rounds; round++) {
        trying("round %zu", round);
        stream_receive(paused, 20 + draw(&random, 20));
        stop(sleeper);
        while (stream_step(paused))
            continue;

        struct peer bystander = peer_start(stand_by, NULL);
        struct stream *other = stream_from_peer(adapter, bystander);
        stream_receive(other, 30);
        stream_close(other);
        peer_finish(bystander);

        for (double end = now() + pause_us / 1e6; now() < end; sleep_us(10000))
            stream_step(paused);
        SYSTEM(kill(sleeper.pid, SIGCONT));
    }
    stream_receive(paused, 100);
    stream_close(paused);
    peer_finish(sleeper);
}

CASE(briefly_at_many_points)
{
    pause_a_peer(MAX(scaled(30), 2), 0);
}

CASE(for_five_seconds)
{
    pause_a_peer(1, 5000000);
}

CASE(before_it_answers_a_request)
{
    struct peer sleeper = peer_start(follow, NULL);
    struct stream *stream = stream_new(adapter_open(near_name), common_features());
    struct contact contact;
    HEAR(sleeper, contact);
    stop(sleeper);
    stream_call(stream, contact);
    /* Longer than UCM's first wait, so that the request is repeated. */
    sleep_us(1000000);
    SYSTEM(kill(sleeper.pid, SIGCONT));
    stream_receive(stream, 100);
    stream_close(stream);
    peer_finish(sleeper);
}
