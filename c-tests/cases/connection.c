/* The life of a reliable connection. */
#include "support.h"

#include <arpa/inet.h>
#include <sys/mman.h>

static DAT_CR_HANDLE call(struct pair pair, const void *private_data, size_t size)
{
    OK(start_connect(pair.near->ep, adapter_contact(pair.far->adapter), private_data, size));
    return next_request(pair.far->adapter->listener.evd);
}

static DAT_RETURN connect_with(struct pair pair, const void *address, DAT_TIMEOUT timeout, DAT_QOS qos,
                               DAT_CONNECT_FLAGS flags)
{
    struct contact contact = adapter_contact(pair.far->adapter);
    return dat_ep_connect(pair.near->ep, (DAT_IA_ADDRESS_PTR)(address ? address : &contact.address),
                          contact.qualifier, timeout, 0, NULL, qos, flags);
}

static void accept_and_use(struct pair pair)
{
    start_accept(pair.far);
    await_established(pair.near);
    await_established(pair.far);
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_CARRIES(pair.far, pair.near);
}

static void end_and_reset(struct pair pair)
{
    disconnect_endpoints(pair.near, pair.far);
    OK(dat_ep_reset(pair.near->ep));
    OK(dat_ep_reset(pair.far->ep));
}

CASE_THAT_IS(NOISY, states_follow_the_handshake_and_wrong_calls_name_them)
{
    struct pair pair = pair_new(4);
    DAT_EP_HANDLE ep = pair.near->ep;
    struct contact contact = adapter_contact(pair.far->adapter);
    OK(dat_ep_reset(ep));
    REFUSED_AS(dat_ep_disconnect(ep, 0), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_UNCONNECTED);

    DAT_CR_HANDLE cr = call(pair, NULL, 0);
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
    REFUSED_AS(start_connect(ep, contact, NULL, 0), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_ACTCONNPENDING);
    REFUSED_AS(dat_ep_reset(ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_ACTCONNPENDING);

    OK(dat_cr_accept(cr, pair.far->ep, 0, NULL));
    await_established(pair.near);
    await_established(pair.far);
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_CONNECTED);
    CHECK_EQUAL(endpoint_state(pair.far), DAT_EP_STATE_CONNECTED);
    REFUSED_AS(start_connect(ep, contact, NULL, 0), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED);
    REFUSED_AS(dat_ep_reset(ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED);

    disconnect_endpoints(pair.near, pair.far);
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_DISCONNECTED);
    CHECK_EQUAL(endpoint_state(pair.far), DAT_EP_STATE_DISCONNECTED);
    REFUSED_AS(start_connect(ep, contact, NULL, 0), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_DISCONNECTED);
    OK(dat_ep_disconnect(ep, DAT_CLOSE_ABRUPT_FLAG));
    EXPECT_QUIET(pair.near->connections);
    OK(dat_ep_reset(ep));
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_UNCONNECTED);
}

CASE_THAT_IS(NOISY, connect_checks_its_arguments)
{
    struct pair pair = pair_new(4);
    REFUSED_AS(connect_with(pair, NULL, 0, 0, 0), DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
    REFUSED(connect_with(pair, NULL, PATIENCE_US, DAT_QOS_PREMIUM, 0), DAT_MODEL_NOT_SUPPORTED);
    REFUSED(connect_with(pair, NULL, PATIENCE_US, 0, DAT_CONNECT_MULTIPATH_REQUIRED_FLAG),
            DAT_MODEL_NOT_SUPPORTED);
    REFUSED(connect_with(pair, &(struct sockaddr_in6){.sin6_family = AF_UNIX}, PATIENCE_US, 0, 0),
            DAT_INVALID_ADDRESS);
    OK(connect_with(pair, NULL, PATIENCE_US, 0, 0));
    accept_and_use(pair);
}

CASE(private_data_goes_both_ways)
{
    struct pair pair = pair_new(4);
    size_t most = (size_t)pair.near->adapter->provider.max_private_data_size;
    const size_t sizes[][2] = {{0, most}, {most, 0}, {4, 48}, {most, 1}};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        size_t asked = sizes[index][0], answered = sizes[index][1];
        trying("%zu bytes out and %zu back", asked, answered);
        uint8_t data[most];
        fill_pattern(data, most, 1);
        DAT_CR_HANDLE cr = call(pair, data, asked);
        DAT_CR_PARAM request;
        OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
        CHECK_EQUAL(request.private_data_size, asked);
        CHECK_PATTERN(request.private_data, asked, 1);

        /* The stock clients answer from the request's own copy. */
        void *answer = answered <= asked && asked ? request.private_data : data;
        fill_pattern(answer, answered, 2);
        OK(dat_cr_accept(cr, pair.far->ep, (DAT_COUNT)answered, answer));
        DAT_CONNECTION_EVENT_DATA reply = EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_ESTABLISHED);
        CHECK_EQUAL(EXPECT_CONNECTION(pair.far, DAT_CONNECTION_EVENT_ESTABLISHED).private_data_size, 0);
        CHECK_CARRIES(pair.near, pair.far);
        CHECK_EQUAL(reply.private_data_size, answered);
        CHECK_PATTERN(reply.private_data, answered, 2);
        end_and_reset(pair);
    }
}

CASE_THAT_IS(NOISY, oversized_private_data_is_refused_and_spends_nothing)
{
    struct pair pair = pair_new(4);
    DAT_COUNT too_much = pair.near->adapter->provider.max_private_data_size + 1;
    static uint8_t data[4096];
    REFUSED(start_connect(pair.near->ep, adapter_contact(pair.far->adapter), data, (size_t)too_much),
            DAT_INVALID_PARAMETER);
    REFUSED(start_connect(pair.near->ep, adapter_contact(pair.far->adapter), data, (size_t)-1),
            DAT_INVALID_PARAMETER);
    DAT_CR_HANDLE cr = call(pair, NULL, 0);
    REFUSED_AS(dat_cr_accept(cr, pair.far->ep, too_much, data), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
    REFUSED(dat_cr_reject(cr, too_much, data), DAT_LENGTH_ERROR);
    OK(dat_cr_accept(cr, pair.far->ep, 0, NULL));
    await_established(pair.near);
}

CASE(a_rejection_carries_private_data_and_flushes)
{
    struct pair pair = pair_new(4);
    OK(dat_ep_post_recv(pair.near->ep, 0, NULL, cookie(1), 0));
    OK(dat_cr_reject(call(pair, "a longer question", 18), 3, "no"));
    DAT_CONNECTION_EVENT_DATA refusal = EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_PEER_REJECTED);
    CHECK_EQUAL(refusal.private_data_size, 3);
    CHECK_TEXT(refusal.private_data, "no");
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_DISCONNECTED);
    EXPECT_STATUS(pair.near->receives, 1, DAT_DTO_ERR_FLUSHED);
    OK(dat_ep_reset(pair.near->ep));
    OK(connect_with(pair, NULL, PATIENCE_US, 0, 0));
    accept_and_use(pair);
}

/* The caller has gone. It answers a late reply by confirming and then disconnecting. */
static void check_accept_comes_to_nothing(struct endpoint *far, DAT_CR_HANDLE cr)
{
    if (dat_cr_accept(cr, far->ep, 0, NULL) != DAT_SUCCESS)
        return;
    if (WAIT_EVENT(far->connections).event_number == DAT_CONNECTION_EVENT_ESTABLISHED)
        EXPECT_CONNECTION(far, DAT_CONNECTION_EVENT_DISCONNECTED);
    CHECK_EQUAL(endpoint_state(far), DAT_EP_STATE_DISCONNECTED);
}

CASE_THAT_IS(NOISY, an_unanswered_connect_times_out)
{
    struct pair pair = pair_new(4);
    double start = now();
    OK(connect_with(pair, NULL, 200000, 0, 0));
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_TIMED_OUT);
    CHECK(now() - start >= 0.2);
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_DISCONNECTED);
    check_accept_comes_to_nothing(pair.far, next_request(pair.far->adapter->listener.evd));
    CHECK_EMPTY(pair.near->connections);
}

CASE_THAT_IS(NOISY, a_cancelled_connect_is_told_to_the_peer)
{
    struct pair pair = pair_new(4);
    DAT_CR_HANDLE cr = call(pair, NULL, 0);
    OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_ABRUPT_FLAG));
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_DISCONNECTED);
    check_accept_comes_to_nothing(pair.far, cr);
    CHECK_EMPTY(pair.near->connections);
}

static void tell_contact(struct peer parent, void *unused)
{
    (void)unused;
    struct contact contact = adapter_contact(adapter_open(far_name));
    TELL(parent, contact);
}

CASE_THAT_IS(ALONE | NOISY, a_port_that_has_gone_is_reported)
{
    REQUIRE(DIRECT);
    if (!provided(SHM))
        shorten_timers();
    struct peer server = peer_start(tell_contact, NULL);
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    struct contact contact;
    HEAR(server, contact);
    peer_finish(server);
    OK(start_connect(endpoint->ep, contact, NULL, 0));
    EXPECT_CONNECTION(endpoint, DAT_CONNECTION_EVENT_UNREACHABLE);
}

CASE(both_ends_may_disconnect_at_once)
{
    struct pair pair = pair_new(4);
    for (size_t round = 0; round < scaled(50); round++) {
        connect_endpoints(pair.near, pair.far);
        OK(dat_ep_disconnect(pair.far->ep, round % 2));
        end_and_reset(pair);
    }
    EXPECT_QUIET(pair.near->connections);
    CHECK_EMPTY(pair.far->connections);
}

CASE(reset_endpoints_connect_again_in_either_role)
{
    struct pair pair = pair_new(4);
    for (int round = 0; round < 4; round++) {
        OK(connect_with(pair, NULL, PATIENCE_US, 0, 0));
        accept_and_use(pair);
        end_and_reset(pair);
        pair = (struct pair){pair.far, pair.near};
    }
}

CASE(free_disconnects_and_leaves_no_event)
{
    struct pair pair = pair_connect(4);
    OK(dat_ep_free(pair.near->ep));
    EXPECT_CONNECTION(pair.far, DAT_CONNECTION_EVENT_DISCONNECTED);
    EXPECT_QUIET(pair.near->connections);
}

/* MVAPICH2 settles two crossed requests in this way. */
CASE_THAT_IS(NOISY, a_request_outlives_an_accept_on_a_busy_endpoint)
{
    struct pair pair = pair_new(4), reverse = {pair.far, pair.near};
    DAT_CR_HANDLE at_far = call(pair, NULL, 0), at_near = call(reverse, NULL, 0);
    REFUSED(dat_cr_accept(at_near, pair.near->ep, 0, NULL), DAT_INVALID_STATE);
    OK(dat_cr_reject(at_far, 0, NULL));
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_PEER_REJECTED);
    OK(dat_ep_reset(pair.near->ep));
    OK(dat_cr_accept(at_near, pair.near->ep, 0, NULL));
    await_established(pair.near);
    await_established(pair.far);
    CHECK_CARRIES(pair.near, pair.far);
}

CASE_THAT_IS(NOISY, dup_connect_reaches_the_same_listener)
{
    struct pair first = pair_new(4);
    struct pair second = {endpoint_new(first.near->adapter, 4), endpoint_new(first.far->adapter, 4)};
    REFUSED(dat_ep_dup_connect(second.near->ep, first.near->ep, PATIENCE_US, 0, NULL, 0), DAT_INVALID_STATE);
    connect_endpoints(first.near, first.far);
    OK(dat_ep_dup_connect(second.near->ep, first.near->ep, PATIENCE_US, 0, NULL, 0));
    accept_and_use(second);
    CHECK_CARRIES(first.near, first.far);
}

CASE(sixteen_bytes_of_an_address_are_enough)
{
    struct pair pair = pair_new(4);
    size_t page = (size_t)getpagesize();
    uint8_t *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SYSTEM(mprotect(pages + page, page, PROT_NONE));
    void *address = memcpy(pages + page - 16, pair.far->adapter->limits.ia_address_ptr, 16);
    OK(connect_with(pair, address, PATIENCE_US, 0, 0));
    SYSTEM(munmap(pages, 2 * page));
    accept_and_use(pair);
}

CASE(eight_bytes_of_an_address_are_enough)
{
    struct pair pair = pair_new(4);
    struct sockaddr_in6 address = {0};
    memcpy(&address, pair.far->adapter->limits.ia_address_ptr, 8);
    OK(connect_with(pair, &address, PATIENCE_US, 0, 0));
    accept_and_use(pair);
}

CASE(the_loopback_address_and_a_qualifier_find_a_listener)
{
    REQUIRE(SHM);
    struct pair pair = pair_new(4);
    struct listener *listener = &pair.far->adapter->listener;
    *listener = (struct listener){.evd = evd_new(pair.far->adapter, 8, DAT_EVD_CR_FLAG), .qualifier = 30100};
    OK(dat_psp_create(pair.far->adapter->ia, 30100, listener->evd, 0, &listener->psp));
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    OK(connect_with(pair, &loopback, PATIENCE_US, 0, 0));
    accept_and_use(pair);
}
