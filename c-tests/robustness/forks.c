/* A process forks, or exits, while its IAs are in use. */
#include "support.h"

#include <sys/param.h>

static void follow(struct peer parent, void *unused)
{
    (void)unused;
    stream_follow(stream_from_peer(adapter_open(far_name), parent));
}

static bool forks_are_done;

static void *run_stream(void *argument)
{
    struct stream *stream = argument;
    while (!__atomic_load_n(&forks_are_done, __ATOMIC_ACQUIRE))
        stream_receive(stream, 1);
    return NULL;
}

static void fork_during_traffic(void (*child)(struct peer, void *))
{
    struct peer far = peer_start(follow, NULL);
    struct stream *stream = stream_to_peer(adapter_open(near_name), far);
    stream_receive(stream, 1);
    forks_are_done = false;
    pthread_t traffic = thread_start(run_stream, stream);
    for (size_t round = 0; round < MAX(scaled(60), 3); round++)
        peer_finish(peer_start(child, NULL));
    __atomic_store_n(&forks_are_done, true, __ATOMIC_RELEASE);
    thread_finish(traffic);
    stream_receive(stream, 100);
    note("%" PRIu64 " messages", stream->received);
    stream_close(stream);
    peer_finish(far);
}

static void just_exit(struct peer parent, void *unused)
{
    (void)parent, (void)unused;
    exit(EXIT_SUCCESS);
}

CASE(the_child_exits)
{
    fork_during_traffic(just_exit);
}

static void run_true(struct peer parent, void *unused)
{
    (void)parent, (void)unused;
    SYSTEM(execlp("true", "true", NULL));
}

CASE(the_child_runs_another_program)
{
    fork_during_traffic(run_true);
}

static void open_afresh(struct peer parent, void *unused)
{
    (void)parent, (void)unused;
    struct pair pair = pair_connect(4);
    CHECK_CARRIES(pair.near, pair.far);
}

CASE(the_child_opens_the_same_ia)
{
    fork_during_traffic(open_afresh);
}

static void leave_an_orphan(struct side side)
{
    /* The orphan lives until the test closes the socket, and answers once to prove it. */
    if (SYSTEM(fork()) == 0) {
        MEET(side.peer);
        MEET(side.peer);
        _exit(EXIT_SUCCESS);
    }
    pause();
}

CASE_THAT_IS(ALONE | NOISY, a_living_child_does_not_hide_its_parents_death)
{
    if (!provided(SHM))
        shorten_timers();
    struct side side = side_start(leave_an_orphan, 4);
    struct peer orphan = {.socket = (int)SYSTEM(dup(side.peer.socket))};
    OK(dat_ep_post_recv(side.endpoint->ep, 0, NULL, cookie(1), 0));
    MEET(orphan);
    peer_kill(side.peer);
    if (!provided(SHM))
        OK(dat_ep_post_send(side.endpoint->ep, 0, NULL, cookie(2), 0));
    DAT_EVENT event;
    AWAIT((try_event(side.endpoint->requests, &event), try_event(side.endpoint->connections, &event)));
    CHECK(event.event_number == DAT_CONNECTION_EVENT_BROKEN ||
          event.event_number == DAT_CONNECTION_EVENT_DISCONNECTED);
    EXPECT_STATUS(side.endpoint->receives, 1, DAT_DTO_ERR_FLUSHED);
    MEET(orphan);
}

static void *wait_on_an_evd(void *evd)
{
    DAT_EVENT event;
    DAT_COUNT more;
    DAT_RETURN code = dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
    FAIL("a wait for nothing ended with %#x", code);
}

static void *wait_on_a_cno(void *cno)
{
    DAT_EVD_HANDLE evd;
    DAT_RETURN code = dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &evd);
    FAIL("a wait for nothing ended with %#x", code);
}

static void *connect_for_ever(void *argument)
{
    for (struct pair *pair = argument;;) {
        connect_endpoints(pair->near, pair->far);
        disconnect_endpoints(pair->near, pair->far);
        OK(dat_ep_reset(pair->near->ep));
        OK(dat_ep_reset(pair->far->ep));
    }
    return NULL;
}

static void exit_in_mid_call(struct peer parent, void *lifetime_us)
{
    struct adapter *adapter = adapter_open(far_name);
    struct stream *stream = stream_from_peer(adapter, parent);
    stream_receive(stream, 1);
    struct pair pair = {endpoint_new(adapter, 4), endpoint_new(adapter, 4)};
    DAT_CNO_HANDLE cno;
    OK(dat_cno_create(adapter->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    thread_start(wait_on_a_cno, cno);
    thread_start(wait_on_an_evd, evd_new(adapter, 4, DAT_EVD_DTO_FLAG));
    thread_start(wait_on_an_evd, evd_new(adapter, 4, DAT_EVD_CONNECTION_FLAG));
    thread_start(connect_for_ever, &pair);
    forks_are_done = false;
    thread_start(run_stream, stream);
    sleep_us(*(unsigned *)lifetime_us);
    exit(EXIT_SUCCESS);
}

CASE_THAT_IS(ALONE | NOISY, a_process_exits_with_ias_open_and_threads_in_calls)
{
    if (!provided(SHM))
        shorten_timers();
    struct adapter *adapter = adapter_open(near_name);
    uint64_t random = 1;
    for (size_t round = 0; round < MAX(scaled(30), 2); round++) {
        unsigned lifetime_us = (unsigned)draw(&random, at_full_scale() ? 5000 : 200000);
        struct peer child = peer_start(exit_in_mid_call, &lifetime_us);
        struct stream *stream = stream_to_peer(adapter, child);
        stream->probes = !provided(SHM);
        stream_follow(stream);
        peer_finish(child);
    }
}
