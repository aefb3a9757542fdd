/* A client, or the daemon, is killed in the middle of traffic. */
#include "support/daemon.h"

static void follow(struct peer parent, void *unused)
{
    (void)unused;
    stream_follow(stream_to_peer(adapter_open(far_name), parent));
}

CASE_THAT_IS(ALONE | NOISY, a_client)
{
    struct peer bystander = peer_start(follow, NULL);
    struct adapter *adapter = adapter_open(near_name);
    struct stream *lasting = stream_from_peer(adapter, bystander);
    stream_receive(lasting, 1);
    for (int round = 0; round < 5; round++) {
        struct peer victim = peer_start(follow, NULL);
        struct stream *doomed = stream_from_peer(adapter, victim);
        stream_receive(doomed, 10 + 7 * round);
        peer_kill(victim);
        stream_receive(lasting, 20);
        /* This checks that there is one event, and that each cookie completes once. */
        stream_follow(doomed);
    }
    stream_close(lasting);
    peer_finish(bystander);
}

static void *wait_in_vain(void *endpoint)
{
    CHECK(completion_of(WAIT_EVENT(((struct endpoint *)endpoint)->receives)).status != DAT_DTO_SUCCESS);
    return NULL;
}

CASE_THAT_IS(ALONE | NOISY, the_daemon)
{
    struct peer other = peer_start(follow, NULL);
    struct pair idle = pair_connect(USUAL_DEPTH);
    OK(post_receive(idle.near, whole(buffer_new(idle.near->adapter, 1)), 0));
    pthread_t sleeper = thread_start(wait_in_vain, idle.near);
    struct stream *stream = stream_from_peer(adapter_open(near_name), other);
    stream_receive(stream, 50);

    SYSTEM(kill(daemon_pid(), SIGKILL));
    stream_follow(stream);
    thread_finish(sleeper);
    peer_finish(other);
}

/* The near end is direct. */
CASE_THAT_IS(ALONE | NOISY, the_daemon_of_a_peer)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct buffer *source = buffer_new(pair.near->adapter, 1000);
    for (int id = 0; id < 2; id++)
        OK(post_send(pair.near, whole(source), id));
    EXPECT_QUIET(pair.near->requests);
    SYSTEM(kill(daemon_pid(), SIGKILL));
    EXPECT_STATUS(pair.near->requests, 0, DAT_DTO_ERR_TRANSPORT);
    EXPECT_STATUS(pair.near->requests, 1, DAT_DTO_ERR_FLUSHED);
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_BROKEN);
}
