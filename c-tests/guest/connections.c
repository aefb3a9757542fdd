/* Idle connections on verbs, where only a probe tells of a peer's death. */
#include "support.h"

#include <signal.h>

enum { CONNECTIONS = 3, DEPTH = 4 };

static void accept_and_idle(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open(far_name);
    struct listener listener = listener_new(adapter, 8);
    struct contact contact = contact_at(adapter, listener.qualifier);
    TELL(parent, contact);
    for (int index = 0; index < CONNECTIONS; index++) {
        struct endpoint *endpoint = endpoint_new(adapter, DEPTH);
        OK(dat_cr_accept(next_request(listener.evd), endpoint->ep, 0, NULL));
        await_established(endpoint);
    }
    MEET(parent);
    pause();
}

static struct peer connect_all(struct endpoint **endpoints)
{
    struct peer server = peer_start(accept_and_idle, NULL);
    struct adapter *adapter = adapter_open(near_name);
    struct contact contact;
    HEAR(server, contact);
    for (int index = 0; index < CONNECTIONS; index++) {
        endpoints[index] = endpoint_new(adapter, DEPTH);
        OK(start_connect(endpoints[index]->ep, contact, NULL, 0));
        await_established(endpoints[index]);
    }
    MEET(server);
    return server;
}

static void expect_one_event_each(struct endpoint **endpoints)
{
    double start = now();
    for (int index = 0; index < CONNECTIONS; index++) {
        DAT_EVENT event;
        DAT_COUNT more;
        OK(dat_evd_wait(endpoints[index]->connections, 120 * 1000 * 1000, 1, &event, &more));
        CHECK_EQUAL(event.event_number, DAT_CONNECTION_EVENT_BROKEN);
    }
    note("%.1f s", now() - start);
    for (int index = 0; index < CONNECTIONS; index++) {
        EXPECT_QUIET(endpoints[index]->connections);
        CHECK_EMPTY(endpoints[index]->requests);
    }
}

/* With these timers a round takes 1 s, and so does a probe that fails. */
CASE_THAT_IS(ALONE | NOISY, a_stopped_peer_keeps_its_connections_and_a_killed_one_breaks_each_once)
{
    shorten_timers();
    struct endpoint *endpoints[CONNECTIONS];
    struct peer server = connect_all(endpoints);
    SYSTEM(kill(server.pid, SIGSTOP));
    sleep(3);
    for (int index = 0; index < CONNECTIONS; index++)
        CHECK_EQUAL(endpoint_state(endpoints[index]), DAT_EP_STATE_CONNECTED);
    peer_kill(server);
    expect_one_event_each(endpoints);
}

CASE_THAT_IS(ALONE | NOISY, with_the_default_timers_a_killed_peer_breaks_each_connection_once)
{
    struct endpoint *endpoints[CONNECTIONS];
    peer_kill(connect_all(endpoints));
    expect_one_event_each(endpoints);
}

/* The peer posts no receive, so the sends stay in the queue, and a probe behind them. */
CASE_THAT_IS(ALONE | NOISY, a_probe_takes_none_of_the_consumers_slots)
{
    shorten_timers();
    struct endpoint *endpoints[CONNECTIONS];
    struct peer server = connect_all(endpoints);
    for (int id = 0; id < DEPTH; id++) {
        for (int index = 0; index < CONNECTIONS; index++)
            OK(dat_ep_post_send(endpoints[index]->ep, 0, NULL, cookie(id), DAT_COMPLETION_DEFAULT_FLAG));
        if (id == 0)
            sleep(3);
    }
    peer_kill(server);
}

/* The original holds its request until it is accepted, whatever it is sent. */
CASE_THAT_IS(ALONE | NOISY, the_original_drops_a_withdrawal)
{
    struct pair pair = pair_new(DEPTH);
    struct endpoint *caller = endpoint_new(pair.near->adapter, DEPTH);
    struct contact contact = adapter_contact(pair.far->adapter);
    OK(start_connect(caller->ep, contact, NULL, 0));
    DAT_CR_HANDLE request = next_request(pair.far->adapter->listener.evd);
    OK(dat_ep_disconnect(caller->ep, DAT_CLOSE_ABRUPT_FLAG));
    EXPECT_QUIET(pair.far->adapter->listener.evd);
    OK(dat_cr_accept(request, pair.far->ep, 0, NULL));
    EXPECT_EVENT(pair.far->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    EXPECT_EVENT(pair.far->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
}

/* The far end never accepts, or has another cm= option and never hears. */
CASE_THAT_IS(ALONE | NOISY, an_unanswered_connect_names_its_peer_once)
{
    struct pair pair = pair_new(DEPTH);
    OK(start_connect(pair.near->ep, adapter_contact(pair.far->adapter), NULL, 0));
    sleep(33);
    const char *warning = strstr(take_output(), "no answer for 30 s from ");
    CHECK(warning && strstr(warning, "cm=") && !strstr(warning + 1, "no answer for"));
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
}
