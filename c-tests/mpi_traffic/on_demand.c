/*
 * Phase 10: every pair connects from both ends at once, as MVAPICH2 settles it. The higher rank
 * rejects. The lower one fails to accept on its connecting EP, resets it, and accepts again.
 */

static struct service second_service;
static struct link *const on_demand_links = &links[ON_DEMAND_LINKS];

/* These hold the two threads in step, so that each collision really happens. */
static _Atomic enum { IDLE, CONNECTING, ACCEPT_REFUSED } collisions[MAX_RANKS];
static atomic_int requests_served;
static atomic_bool round_over;

static bool is_unconnected(DAT_EP_HANDLE ep)
{
    DAT_EP_PARAM parameters;
    OK(dat_ep_query(ep, DAT_EP_FIELD_EP_STATE, &parameters));
    return parameters.ep_state == DAT_EP_STATE_UNCONNECTED;
}

static void serve_request(const DAT_EVENT *event)
{
    DAT_CR_HANDLE request;
    int peer = caller_of(event, &request);
    requests_served++;
    if (peer < rank) {
        OK(dat_cr_reject(request, 0, NULL));
        return;
    }
    struct link *link = &on_demand_links[peer];
    AWAIT(collisions[peer] == CONNECTING, "this rank's own connect");
    DAT_RETURN code = dat_cr_accept(request, link->ep, sizeof rank, &rank);
    ENSURE(code != DAT_SUCCESS, "an accept on a connecting EP succeeded");
    collisions[peer] = ACCEPT_REFUSED;
    AWAIT(is_unconnected(link->ep), "the reset");
    accept_request(link, request);
}

static void *serve_requests(void *unused)
{
    while (options.cancel || !round_over) {
        DAT_EVENT event;
        DAT_COUNT more;
        DAT_RETURN code = dat_evd_wait(second_service.requests,
                                       options.cancel ? DAT_TIMEOUT_INFINITE : 5000, 1, &event, &more);
        if (DAT_GET_TYPE(code) == DAT_TIMEOUT_EXPIRED)
            continue;
        check_call("dat_evd_wait", code);
        serve_request(&event);
    }
    return unused;
}

static void collide(void)
{
    FOR_EACH_PEER(peer) {
        connect_to(on_demand_links[peer].ep, &second_service.contacts[peer]);
        collisions[peer] = CONNECTING;
    }

    bool rejected[MAX_RANKS] = {false};
    struct patience patience = {0};
    for (int pending = ranks - 1; pending > 0; idle(&patience, "connections")) {
        DAT_EVENT event;
        if (take_event(adapter.connections, &event)) {
            struct link *link = link_of(&event);
            if (event.event_number == DAT_CONNECTION_EVENT_PEER_REJECTED && link->peer > rank) {
                rejected[link->peer] = true;
            } else {
                note_established(&event, link->peer < rank);
                post_receives(link, 1);
                pending--;
            }
        }
        FOR_EACH_PEER(peer) {
            if (rejected[peer] && collisions[peer] == ACCEPT_REFUSED) {
                rejected[peer] = false;
                OK(dat_ep_reset(on_demand_links[peer].ep));
            }
        }
    }
}

static void stop_thread(pthread_t thread)
{
    void *result;
    round_over = true;
    if (options.cancel)
        pthread_cancel(thread);
    pthread_join(thread, &result);
    ENSURE(!options.cancel || result == PTHREAD_CANCELED, "the thread was not cancelled");
}

/* Each round has its own thread, so a round shows that the one before left the EVD usable. */
static void on_demand_round(uint32_t round)
{
    pthread_t thread;
    round_over = false;
    requests_served = 0;
    FOR_EACH_PEER(peer)
        collisions[peer] = IDLE;
    ENSURE(pthread_create(&thread, NULL, serve_requests, NULL) == 0, "no thread");
    barrier();
    collide();
    barrier();

    FOR_EACH_PEER(peer)
        send_payload(&on_demand_links[peer], EAGER, round, KIB);
    FOR_EACH_PEER(peer) {
        consume_message(&on_demand_links[peer], EAGER, round, KIB);
        drain(&on_demand_links[peer]);
    }
    barrier();

    stop_thread(thread);
    ENSURE(requests_served == ranks - 1, "%d requests came", (int)requests_served);
    disconnect_links(on_demand_links, ranks);
    FOR_EACH_PEER(peer)
        OK(dat_ep_reset(on_demand_links[peer].ep));
    expect_no_event(adapter.connections);
}

static enum outcome on_demand(void)
{
    service_open(&second_service);
    FOR_EACH_PEER(peer)
        link_open(&on_demand_links[peer], peer);
    for (uint32_t round = 0; round < scaled(10, 2); round++)
        on_demand_round(round);
    FOR_EACH_PEER(peer)
        link_close(&on_demand_links[peer]);
    service_close(&second_service);
    return PASSED;
}
