/* A peer is killed at a random point. The survivor gets one event and every cookie, and goes on. */
#include "support.h"

#include <sys/param.h>

enum { ROUNDS = 40, LEAST_ROUNDS = 4 };

struct plan {
    bool victim_calls;
    bool after_connecting; /* When its time starts. Otherwise, just before the handshake. */
    double lifetime;
    double *death; /* Shared. */
};

static void start_dying(const struct plan *plan)
{
    double death = now() + plan->lifetime;
    __atomic_store(plan->death, &death, __ATOMIC_RELEASE);
    signal_self_at(SIGKILL, death);
}

static bool is_dead_for(const struct plan *plan, double seconds)
{
    double death;
    __atomic_load(plan->death, &death, __ATOMIC_ACQUIRE);
    return death > 0 && now() > death + seconds;
}

static void be_the_victim(struct peer survivor, void *argument)
{
    const struct plan *plan = argument;
    struct adapter *adapter = adapter_open(far_name);
    struct stream *stream = stream_new(adapter, common_features());
    struct contact contact = adapter_contact(adapter);
    TELL(survivor, contact);
    HEAR(survivor, contact);
    if (!plan->after_connecting)
        start_dying(plan);
    if (plan->victim_calls)
        stream_call(stream, contact);
    else
        OK(stream_accept(stream, next_request(adapter->listener.evd)));
    stream_receive(stream, 1);
    if (plan->after_connecting)
        start_dying(plan);
    stream_receive(stream, UINT32_MAX);
}

/* A victim that calls may die before its request has left. */
static bool answer_if_called(struct adapter *adapter, struct stream *stream, const struct plan *plan)
{
    DAT_EVENT event;
    bool called;
    AWAIT((called = try_event(adapter->listener.evd, &event)) || is_dead_for(plan, 0.05));
    if (called)
        OK(stream_accept(stream, event.event_data.cr_arrival_event_data.cr_handle));
    return called;
}

/* Gives the time from the death to the event, or 0 if the victim was never heard from. */
static double survive(struct adapter *adapter, struct plan plan)
{
    *plan.death = 0;
    struct peer victim = peer_start(be_the_victim, &plan);
    struct stream *stream = stream_new(adapter, common_features());
    /* A listener for each round, so that a late request cannot stray into the next. */
    struct contact ours = adapter_contact(adapter), theirs;
    HEAR(victim, theirs);
    TELL(victim, ours);
    double delay = 0;
    if (!plan.victim_calls)
        stream_call(stream, theirs);
    if (!plan.victim_calls || answer_if_called(adapter, stream, &plan)) {
        /* An adapter notices a dead peer only when a transfer to it fails. */
        stream->probes = !provided(SHM);
        STREAM_UNTIL(stream, stream->ending);
        CHECK(is_dead_for(&plan, 0));
        delay = now() - *plan.death;
        CHECK_EQUAL(endpoint_state(stream->endpoint), DAT_EP_STATE_DISCONNECTED);
        STREAM_UNTIL(stream, stream_is_over(stream));
    }
    peer_kill(victim);
    /* This frees the region that the victim was copying into. */
    stream_free(stream);
    OK(dat_psp_free(adapter->listener.psp));
    OK(dat_evd_free(adapter->listener.evd));
    adapter->listener.psp = DAT_HANDLE_NULL;
    return delay;
}

static void follow(struct peer parent, void *unused)
{
    (void)unused;
    stream_follow(stream_to_peer(adapter_open(far_name), parent));
}

static int compare_delays(const void *first, const void *second)
{
    return (*(const double *)first > *(const double *)second) - (*(const double *)first < *(const double *)second);
}

static void kill_repeatedly(bool after_connecting, uint64_t longest_life_us)
{
    if (!provided(SHM))
        shorten_timers();
    struct adapter *adapter = adapter_open(near_name);
    double *death = allocate_shared(sizeof *death), delays[ROUNDS];
    size_t rounds = MAX(scaled(ROUNDS), LEAST_ROUNDS);
    uint64_t random = longest_life_us;
    for (size_t round = 0; round < rounds; round += delays[round] > 0) {
        double lifetime = (double)draw(&random, longest_life_us) / 1e6 * (at_full_scale() ? 1 : 20);
        trying("round %zu, with a life of %.6f s", round, lifetime);
        delays[round] = survive(adapter, (struct plan){round % 2, after_connecting, lifetime, death});
    }

    /* No victim has taken a lock or a slot with it: a newcomer's traffic all goes through. */
    struct peer newcomer = peer_start(follow, NULL);
    struct stream *stream = stream_from_peer(adapter, newcomer);
    stream_receive(stream, 100);
    stream_close(stream);
    peer_finish(newcomer);

    qsort(delays, rounds, sizeof *delays, compare_delays);
    note("told after %.1f ms in the median, %.1f ms at most", delays[rounds / 2] * 1e3, delays[rounds - 1] * 1e3);
    /* The two slowest rounds may measure the machine's load. A death that only a timer found would take seconds. */
    CHECK(!provided(SHM) || delays[rounds - 1] < 1.5);
    CHECK(!provided(SHM) || !at_full_scale() || delays[rounds - 3] < 0.1);
}

CASE_THAT_IS(ALONE | NOISY, while_connecting)
{
    kill_repeatedly(false, 1500);
}

CASE_THAT_IS(ALONE | NOISY, in_mid_traffic)
{
    kill_repeatedly(true, 5000);
}

static void offer_a_buffer_and_stay(struct side side)
{
    trade_buffers(side.peer, buffer_new(side.endpoint->adapter, 8));
    pause();
}

CASE_THAT_IS(ALONE | NOISY, after_a_failure_that_the_survivor_has_not_looked_at)
{
    REQUIRE(SHM | DIRECT);
    struct side side = side_start(offer_a_buffer_and_stay, 4);
    struct buffer *source = buffer_new(side.endpoint->adapter, 8);
    OK(post_write(side.endpoint, whole(source), within(trade_buffers(side.peer, source), 1, 8), 1));
    peer_kill(side.peer);
    EXPECT_CONNECTION(side.endpoint, DAT_CONNECTION_EVENT_BROKEN);
    EXPECT_STATUS(side.endpoint->requests, 1, DAT_DTO_ERR_REMOTE_ACCESS);
    CHECK_EMPTY(side.endpoint->connections);
}

enum { SHARED_RECEIVES = 8, MESSAGE = 100000 };

static void send_until_killed(struct peer receiver, void *argument)
{
    struct endpoint *endpoint = endpoint_new(adapter_open(far_name), 4);
    struct buffer *source = buffer_new(endpoint->adapter, MESSAGE);
    fill_pattern(source->bytes, MESSAGE, 1);
    connect_to_peer(endpoint, receiver);
    MEET(receiver);
    signal_self_at(SIGKILL, now() + *(double *)argument);
    for (;;) {
        OK(post_send(endpoint, whole(source), 1));
        POLL_EVENT(endpoint->requests);
    }
}

static void post_shared(DAT_SRQ_HANDLE srq, struct buffer *sink, uint64_t index)
{
    DAT_LMR_TRIPLET into = segment(sink, index * MESSAGE, MESSAGE);
    memset(sink->bytes + index * MESSAGE, 0, MESSAGE);
    OK(dat_srq_post_recv(srq, 1, &into, cookie(index)));
}

/* Takes a completion if there is one, and posts its receive again. */
static bool recycle(struct endpoint *endpoint, DAT_SRQ_HANDLE srq, struct buffer *sink)
{
    DAT_EVENT event;
    if (!try_event(endpoint->receives, &event))
        return false;
    uint64_t index = completion_of(event).user_cookie.as_64;
    if (completion_of(event).status == DAT_DTO_SUCCESS)
        CHECK_PATTERN(sink->bytes + index * MESSAGE, MESSAGE, 1);
    post_shared(srq, sink, index);
    return true;
}

CASE_THAT_IS(ALONE | NOISY, while_it_holds_a_shared_receive)
{
    REQUIRE(SHARED_QUEUES);
    if (!provided(SHM))
        shorten_timers();
    struct adapter *adapter = adapter_open(near_name);
    DAT_SRQ_HANDLE srq;
    OK(dat_srq_create(adapter->ia, adapter->pz, &(DAT_SRQ_ATTR){SHARED_RECEIVES, 1, 0}, &srq));
    struct buffer *sink = buffer_new(adapter, SHARED_RECEIVES * MESSAGE);
    for (uint64_t index = 0; index < SHARED_RECEIVES; index++)
        post_shared(srq, sink, index);

    uint64_t random = 1;
    for (size_t round = 0; round < MAX(scaled(ROUNDS), 2); round++) {
        double lifetime = (double)draw(&random, 3000) / 1e6;
        struct endpoint *endpoint = endpoint_new_with(adapter, endpoint_attributes(adapter, SHARED_RECEIVES), srq);
        struct peer victim = peer_start(send_until_killed, &lifetime);
        accept_from_peer(endpoint, victim);
        MEET(victim);
        AWAIT(!recycle(endpoint, srq, sink) && peer_has_spoken(victim));
        peer_kill(victim);
        if (!provided(SHM)) {
            OK(dat_ep_post_send(endpoint->ep, 0, NULL, cookie(0), 0));
            CHECK(completion_of(WAIT_EVENT(endpoint->requests)).status != DAT_DTO_SUCCESS);
        }
        WAIT_EVENT(endpoint->connections);
        EXPECT_ASYNC(adapter, DAT_ASYNC_ERROR_EP_BROKEN, endpoint->ep);
        while (recycle(endpoint, srq, sink))
            continue;
        endpoint_free(endpoint);
    }

    /* All the receives are still there, each of them once. */
    struct endpoint *receiver = endpoint_new_with(adapter, endpoint_attributes(adapter, SHARED_RECEIVES), srq);
    struct endpoint *sender = endpoint_new(adapter_open(far_name), SHARED_RECEIVES);
    connect_endpoints(sender, receiver);
    unsigned seen = 0;
    for (int count = 0; count < SHARED_RECEIVES; count++) {
        trying("receive %d", count);
        OK(dat_ep_post_send(sender->ep, 0, NULL, cookie(0), 0));
        seen |= 1u << completion_of(WAIT_EVENT(receiver->receives)).user_cookie.as_64;
    }
    CHECK_EQUAL(seen, (1u << SHARED_RECEIVES) - 1);
}
