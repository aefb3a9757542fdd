/* Listening, and the requests that come of it. */
#include "support.h"

static DAT_RETURN listen_at(struct adapter *adapter, DAT_CONN_QUAL qualifier, DAT_PSP_FLAGS flags,
                            struct listener *listener)
{
    *listener = (struct listener){.evd = evd_new(adapter, 8, DAT_EVD_CR_FLAG), .qualifier = qualifier};
    return dat_psp_create(adapter->ia, qualifier, listener->evd, flags, &listener->psp);
}

static DAT_CR_ARRIVAL_EVENT_DATA call(struct pair pair, struct listener listener)
{
    OK(start_connect(pair.near->ep, contact_at(pair.far->adapter, listener.qualifier), NULL, 0));
    DAT_CR_ARRIVAL_EVENT_DATA arrival =
        EXPECT_EVENT(listener.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
    CHECK_EQUAL(arrival.conn_qual, listener.qualifier);
    return arrival;
}

static void accept_and_use(struct pair pair, DAT_CR_HANDLE cr, DAT_EP_HANDLE named)
{
    OK(dat_cr_accept(cr, named, 0, NULL));
    await_established(pair.near);
    await_established(pair.far);
    CHECK_CARRIES(pair.near, pair.far);
}

CASE_THAT_IS(NOISY, a_qualifier_has_one_listener)
{
    struct adapter *adapter = adapter_open(far_name);
    struct listener first, second;
    OK(listen_at(adapter, 30000, DAT_PSP_CONSUMER_FLAG, &first));
    DAT_PSP_PARAM parameters;
    OK(dat_psp_query(first.psp, DAT_PSP_FIELD_ALL, &parameters));
    CHECK(parameters.conn_qual == 30000 && parameters.evd_handle == first.evd);
    REFUSED(listen_at(adapter, 30000, DAT_PSP_CONSUMER_FLAG, &second), DAT_CONN_QUAL_IN_USE);
    REFUSED(listen_at(adapter_open(far_name), 30000, DAT_PSP_CONSUMER_FLAG, &second),
            DAT_CONN_QUAL_IN_USE);
    OK(dat_psp_free(first.psp));
    OK(listen_at(adapter, 30000, DAT_PSP_CONSUMER_FLAG, &second));
}

/* MVAPICH2 listens at 1024 plus its process id. */
CASE_THAT_IS(NOISY, a_qualifier_above_16_bits_works_and_does_not_alias)
{
    struct pair pair = pair_new(4);
    struct listener wide, narrow;
    OK(listen_at(pair.far->adapter, 0x312345, DAT_PSP_CONSUMER_FLAG, &wide));
    REFUSED(listen_at(pair.far->adapter, 0x2345, DAT_PSP_CONSUMER_FLAG, &narrow), DAT_CONN_QUAL_IN_USE);
    accept_and_use(pair, call(pair, wide).cr_handle, pair.far->ep);
}

static void listen_at_30000(struct peer parent, void *unused)
{
    (void)unused;
    struct endpoint *endpoint = endpoint_new(adapter_open(far_name), 4);
    OK(listen_at(endpoint->adapter, 30000, DAT_PSP_CONSUMER_FLAG, &endpoint->adapter->listener));
    accept_from_peer(endpoint, parent);
    MEET(parent);
}

CASE(two_processes_may_listen_at_one_qualifier)
{
    REQUIRE(DIRECT);
    struct peer servers[] = {peer_start(listen_at_30000, NULL), peer_start(listen_at_30000, NULL)};
    struct adapter *adapter = adapter_open(near_name);
    for (size_t index = 0; index < COUNT(servers); index++)
        connect_to_peer(endpoint_new(adapter, 4), servers[index]);
    for (size_t index = 0; index < COUNT(servers); index++) {
        MEET(servers[index]);
        peer_finish(servers[index]);
    }
}

CASE(create_any_finds_free_qualifiers)
{
    struct adapter *adapter = adapter_open(far_name);
    DAT_CONN_QUAL taken[20];
    for (size_t index = 0; index < COUNT(taken); index++) {
        taken[index] = listener_new(adapter, 1).qualifier;
        CHECK(taken[index] >= 1024 && taken[index] <= 0xffff);
        for (size_t earlier = 0; earlier < index; earlier++)
            CHECK(taken[earlier] != taken[index]);
    }
}

CASE_THAT_IS(NOISY, a_request_describes_its_caller)
{
    struct pair pair = pair_new(4);
    struct listener listener = listener_new(pair.far->adapter, 8);
    DAT_CR_ARRIVAL_EVENT_DATA arrival = call(pair, listener);
    CHECK_EQUAL(arrival.sp_handle.psp_handle, listener.psp);
    CHECK(memcmp(arrival.local_ia_address_ptr, pair.far->adapter->limits.ia_address_ptr, 8) == 0);
    DAT_CR_PARAM parameters;
    OK(dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, &parameters));
    CHECK_EQUAL(parameters.private_data_size, 0);
    CHECK_EQUAL(parameters.local_ep_handle, DAT_HANDLE_NULL);

    /* The caller's address is good for calling back. */
    struct endpoint *back = endpoint_new(pair.far->adapter, 4);
    OK(dat_ep_connect(back->ep, parameters.remote_ia_address_ptr,
                      adapter_contact(pair.near->adapter).qualifier, PATIENCE_US, 0, NULL, 0, 0));
    next_request(pair.near->adapter->listener.evd);

    accept_and_use(pair, arrival.cr_handle, pair.far->ep);
    REFUSED(dat_cr_reject(arrival.cr_handle, 0, NULL), DAT_INVALID_HANDLE);
}

CASE_THAT_IS(NOISY, freeing_a_listener_stops_only_new_requests)
{
    struct pair pair = pair_connect(4);
    struct adapter *far = pair.far->adapter;
    struct pair waiting = {endpoint_new(pair.near->adapter, 4), endpoint_new(far, 4)};
    DAT_CR_HANDLE cr = call(waiting, far->listener).cr_handle;
    OK(dat_psp_free(far->listener.psp));
    accept_and_use(waiting, cr, waiting.far->ep);
    CHECK_CARRIES(pair.far, pair.near);

    struct endpoint *late = endpoint_new(pair.near->adapter, 4);
    OK(start_connect(late->ep, contact_at(far, far->listener.qualifier), NULL, 0));
    EXPECT_CONNECTION(late, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    CHECK_EQUAL(endpoint_state(late), DAT_EP_STATE_DISCONNECTED);
}

/* dtest publishes its address before it listens. */
CASE(a_request_may_come_just_before_its_listener)
{
    struct pair pair = pair_new(4);
    struct listener listener = {.evd = evd_new(pair.far->adapter, 8, DAT_EVD_CR_FLAG)};
    OK(start_connect(pair.near->ep, contact_at(pair.far->adapter, 30001), NULL, 0));
    sleep_us(5000);
    OK(dat_psp_create(pair.far->adapter->ia, 30001, listener.evd, DAT_PSP_CONSUMER_FLAG, &listener.psp));
    accept_and_use(pair, next_request(listener.evd), pair.far->ep);
}

CASE_THAT_IS(NOISY, a_reserved_point_takes_one_request)
{
    struct pair pair = pair_new(4);
    struct adapter *far = pair.far->adapter;
    struct listener reserved = {.evd = evd_new(far, 8, DAT_EVD_CR_FLAG), .qualifier = 30002};
    DAT_RSP_HANDLE rsp, second;
    OK(dat_rsp_create(far->ia, 30002, pair.far->ep, reserved.evd, &rsp));
    CHECK_EQUAL(endpoint_state(pair.far), DAT_EP_STATE_RESERVED);
    REFUSED(dat_rsp_create(far->ia, 30003, pair.far->ep, reserved.evd, &second), DAT_INVALID_STATE);
    REFUSED_AS(dat_ep_free(pair.far->ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_RESERVED);

    DAT_CR_HANDLE cr = call(pair, reserved).cr_handle;
    CHECK_EQUAL(endpoint_state(pair.far), DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
    REFUSED_AS(dat_ep_free(pair.far->ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_PASSCONNPENDING);
    accept_and_use(pair, cr, DAT_HANDLE_NULL);

    struct endpoint *late = endpoint_new(pair.near->adapter, 4);
    OK(start_connect(late->ep, contact_at(far, 30002), NULL, 0));
    EXPECT_CONNECTION(late, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    OK(dat_rsp_free(rsp));
    CHECK_CARRIES(pair.far, pair.near);
}

CASE(a_reserved_endpoint_comes_back_when_unused)
{
    struct pair pair = pair_new(4);
    struct adapter *far = pair.far->adapter;
    struct listener reserved = {.evd = evd_new(far, 8, DAT_EVD_CR_FLAG), .qualifier = 30002};
    DAT_RSP_HANDLE rsp;
    OK(dat_rsp_create(far->ia, 30002, pair.far->ep, reserved.evd, &rsp));
    OK(dat_rsp_free(rsp));
    CHECK_EQUAL(endpoint_state(pair.far), DAT_EP_STATE_UNCONNECTED);
    OK(dat_rsp_create(far->ia, 30002, pair.far->ep, reserved.evd, &rsp));
    OK(dat_cr_reject(call(pair, reserved).cr_handle, 0, NULL));
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_PEER_REJECTED);
    CHECK_EQUAL(endpoint_state(pair.far), DAT_EP_STATE_UNCONNECTED);
}

CASE_THAT_IS(NOISY, the_provider_makes_the_endpoint_if_asked)
{
    struct pair pair = pair_new(4);
    struct endpoint *far = pair.far;
    CHECK_EQUAL(far->adapter->provider.ep_creator, DAT_PSP_CREATES_EP_IFASKED);
    struct listener listener;
    OK(listen_at(far->adapter, 30004, DAT_PSP_PROVIDER_FLAG, &listener));
    DAT_CR_HANDLE cr = call(pair, listener).cr_handle;
    DAT_CR_PARAM request;
    OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
    far->ep = request.local_ep_handle;
    CHECK_EQUAL(endpoint_state(far), DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
    REFUSED(dat_ep_free(far->ep), DAT_INVALID_STATE);

    DAT_EP_PARAM parameters = {.pz_handle = far->adapter->pz,
                               .recv_evd_handle = far->receives,
                               .request_evd_handle = far->requests,
                               .connect_evd_handle = far->connections};
    OK(dat_ep_modify(far->ep,
                     DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
                         DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                     &parameters));
    accept_and_use(pair, cr, DAT_HANDLE_NULL);
}

CASE_THAT_IS(NOISY, a_request_can_be_handed_to_another_listener)
{
    struct pair pair = pair_new(4);
    struct listener first = listener_new(pair.far->adapter, 8), second = listener_new(pair.far->adapter, 8);
    OK(start_connect(pair.near->ep, contact_at(pair.far->adapter, first.qualifier), "hello", 6));
    DAT_CR_HANDLE cr = next_request(first.evd);
    REFUSED(dat_cr_handoff(cr, 30005), DAT_INVALID_PARAMETER);
    OK(dat_cr_handoff(cr, second.qualifier));
    DAT_CR_ARRIVAL_EVENT_DATA arrival =
        EXPECT_EVENT(second.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
    CHECK(arrival.sp_handle.psp_handle == second.psp && arrival.conn_qual == second.qualifier);
    DAT_CR_PARAM parameters;
    OK(dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, &parameters));
    CHECK_TEXT(parameters.private_data, "hello");
    accept_and_use(pair, arrival.cr_handle, pair.far->ep);
}

CASE_THAT_IS(NOISY, a_flood_of_requests_overflows_once_and_every_caller_hears)
{
    enum { CALLERS = 64 };
    struct adapter *near = adapter_open(near_name), *far = adapter_open(far_name);
    far->listener = listener_new(far, 8);
    DAT_COUNT room = evd_parameters(far->listener.evd).evd_qlen;
    CHECK(room < CALLERS);
    DAT_EVD_HANDLE outcomes = evd_new(near, CALLERS, DAT_EVD_CONNECTION_FLAG);
    DAT_EVD_HANDLE transfers = evd_new(near, 8, DAT_EVD_DTO_FLAG);
    for (int caller = 0; caller < CALLERS; caller++) {
        DAT_EP_HANDLE ep;
        OK(dat_ep_create(near->ia, near->pz, transfers, transfers, outcomes, NULL, &ep));
        OK(start_connect(ep, adapter_contact(far), NULL, 0));
    }
    for (int caller = room; caller < CALLERS; caller++)
        EXPECT_EVENT(outcomes, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    CHECK_EQUAL(EXPECT_ASYNC(far, DAT_ASYNC_ERROR_EVD_OVERFLOW, far->listener.evd), DAT_EVD_OVERFLOW_ERROR);
    CHECK_EMPTY(far->async);
    for (int caller = 0; caller < room; caller++) {
        start_accept(endpoint_new(far, 4));
        EXPECT_EVENT(outcomes, DAT_CONNECTION_EVENT_ESTABLISHED);
    }
    connect_endpoints(endpoint_new(near, 4), endpoint_new(far, 4));
    CHECK_EMPTY(outcomes);
}
