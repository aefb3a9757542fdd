/* What an IA with ofi= opens, and how its links begin. It needs the IA names of lib.sh. */
#include "support/hosts.h"

#include <sys/resource.h>

CASE_THAT_IS(ALONE, only_an_open_ia_has_a_port)
{
    require_two_hosts();
    DAT_PROVIDER_INFO names[100], *list[COUNT(names)];
    for (size_t index = 0; index < COUNT(names); index++)
        list[index] = &names[index];
    OK(dat_registry_list_providers(COUNT(names), &(DAT_COUNT){0}, list));
    DAT_HANDLE query;
    OK(dat_ib_open_query((char *)near_name, &query, DAT_IA_FIELD_ALL, &(DAT_IA_ATTR){0}, DAT_PROVIDER_FIELD_ALL,
                         &(DAT_PROVIDER_ATTR){0}));
    adapter_contact(adapter_open("ofa-v2-auto"));
    CHECK_EQUAL(count_sockets().listening, 0);
    OK(dat_ib_close_query(query));

    struct adapter *adapter = adapter_open(near_name);
    CHECK_EQUAL(count_sockets().listening, 1);
    adapter_close(adapter);
    CHECK_EQUAL(count_sockets().listening, 0);
}

CASE_THAT_IS(NOISY, shm_names_the_ia_that_reaches_another_host)
{
    require_two_hosts();
    struct endpoint *endpoint = endpoint_new(adapter_open("ofa-v2-shm"), 4);
    if (start_connect(endpoint->ep, far_host_at(7000), NULL, 0) == DAT_SUCCESS)
        EXPECT_CONNECTION(endpoint, DAT_CONNECTION_EVENT_UNREACHABLE);
    CHECK(strstr(take_output(), "ofa-v2-tcp"));
}

CASE_THAT_IS(NOISY, a_provider_with_no_ip_addresses_is_refused_with_the_reason)
{
    require_two_hosts();
    CHECK(dat_ia_open("no-addresses", 8, &(DAT_EVD_HANDLE){0}, &(DAT_IA_HANDLE){0}) != DAT_SUCCESS);
    CHECK(strstr(take_output(), "no provider \"shm\" with connections by IPv4 address"));
}

static void handle_nothing(int number)
{
    (void)number;
}

static struct sigaction handlers[NSIG];

static int first_changed_handler(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        if (action.sa_handler != handlers[number].sa_handler)
            return number;
    }
    return 0;
}

static ssize_t check_handlers_when_flushed(void *unused, const char *bytes, size_t size)
{
    (void)unused, (void)bytes, (void)size;
    int number = first_changed_handler();
    if (number)
        dprintf(STDERR_FILENO, "the handler of signal %d changed at exit\n", number);
    _exit(number);
}

static void open_with_handlers(struct peer parent, void *unused)
{
    (void)parent, (void)unused;
    const int handled[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
    for (size_t index = 0; index < COUNT(handled); index++)
        signal(handled[index], handle_nothing);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &handlers[number]);
    adapter_contact(adapter_open(far_name));
    CHECK_EQUAL(first_changed_handler(), 0);
    /* A stream is flushed after the destructors of all libraries have run. */
    fputc(0, fopencookie(NULL, "w", (cookie_io_functions_t){.write = check_handlers_when_flushed}));
}

CASE_THAT_IS(ALONE, signal_handlers_stay_as_they_were_up_to_the_exit)
{
    require_two_hosts();
    peer_finish(peer_start(open_with_handlers, NULL));
}

static void tell_keys(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open(far_name);
    DAT_RMR_CONTEXT keys[64];
    for (size_t index = 0; index < COUNT(keys); index++)
        keys[index] = buffer_new(adapter, 8)->remote_key;
    TELL(parent, keys);
}

CASE(remote_keys_follow_neither_each_other_nor_those_of_another_process)
{
    require_two_hosts();
    DAT_RMR_CONTEXT keys[2][64], ever_changed = 0;
    for (size_t index = 0; index < COUNT(keys); index++) {
        struct peer peer = peer_start(tell_keys, NULL);
        HEAR(peer, keys[index]);
        peer_finish(peer);
    }
    for (size_t index = 2; index < COUNT(keys[0]); index++) {
        const DAT_RMR_CONTEXT *key = &keys[0][index];
        CHECK(key[0] != keys[1][index]);
        CHECK(key[0] - key[-1] != key[-1] - key[-2]);
        ever_changed |= key[0] ^ key[-1];
    }
    CHECK_EQUAL(ever_changed, UINT32_MAX);
}

static void serve_within_the_range(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open("confined");
    struct stream *stream = stream_from_peer(adapter, parent);
    struct sockets sockets = count_sockets();
    CHECK(sockets.listening > 0 && sockets.lowest_port >= 5000 && sockets.highest_port <= 5015);
    follow_at_leisure(stream);
}

CASE(a_firewall_need_only_let_the_range_of_ports_through)
{
    require_two_hosts();
    drop_packets("tcp flags & (syn | ack) == syn tcp dport != 5000-5015");
    struct adapter *adapter = adapter_open("confined");
    struct peer peer = peer_start(serve_within_the_range, NULL);
    struct stream *stream = stream_new(adapter, READS | ATOMICS);
    struct contact contact;
    HEAR(peer, contact);
    stream_call(stream, far_host_at(contact.qualifier));
    stream_receive(stream, 20);
    stream_close(stream);
    peer_finish(peer);
}

CASE_THAT_IS(NOISY, a_range_that_is_used_up_says_so)
{
    require_two_hosts();
    adapter_open("one-port");
    REFUSED(dat_ia_open("one-port-2", 8, &(DAT_EVD_HANDLE){0}, &(DAT_IA_HANDLE){0}), DAT_INSUFFICIENT_RESOURCES);
    CHECK(strstr(take_output(), "widen ports="));
}

/* If `argument` is set, this end stops the first packets of both calls, so that they surely cross. */
static void call_and_be_called(struct peer other, void *argument)
{
    for (int round = 0; round < 20; round++) {
        trying("round %d", round);
        struct adapter *adapter = adapter_open(near_name);
        struct endpoint *active = endpoint_new(adapter, 4), *passive = endpoint_new(adapter, 4);
        struct contact contact = adapter_contact(adapter);
        if (argument && round == 0)
            drop_packets("");
        TELL(other, contact);
        HEAR(other, contact);
        MEET(other);
        OK(start_connect(active->ep, contact, NULL, 0));
        if (argument && round == 0)
            mend_network();
        start_accept(passive);
        await_established(active);
        await_established(passive);
        AWAIT(count_sockets().connected == 1);
        MEET(other);
        adapter_close(adapter);
    }
}

CASE(calls_that_cross_end_in_one_socket)
{
    require_two_hosts();
    common_features();
    struct peer peer = peer_start(call_and_be_called, NULL);
    call_and_be_called(peer, &peer);
    peer_finish(peer);
}

enum { CONNECTIONS = 200 };

static void accept_many(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open(far_name);
    for (int count = 0; count < CONNECTIONS; count++)
        accept_from_peer(endpoint_new(adapter, 4), parent);
    CHECK_EQUAL(count_sockets().connected, 1);
    MEET(parent);
}

static long times_woken(void)
{
    struct rusage usage;
    SYSTEM(getrusage(RUSAGE_SELF, &usage));
    return usage.ru_nvcsw;
}

CASE(connections_share_a_socket_and_then_wake_no_thread)
{
    require_two_hosts();
    struct adapter *adapter = adapter_open(near_name);
    struct peer peer = peer_start(accept_many, NULL);
    connect_to_peer(endpoint_new(adapter, 4), peer);
    int descriptors = count_descriptors();
    for (int count = 1; count < CONNECTIONS; count++)
        connect_to_peer(endpoint_new(adapter, 4), peer);
    CHECK_EQUAL(count_descriptors(), descriptors);

    /* The last look for strangers and for silent hosts is over by then. */
    sleep(6);
    long woken = times_woken();
    double used = cpu_seconds();
    sleep(2);
    CHECK_EQUAL(times_woken() - woken, 1);
    CHECK(cpu_seconds() - used < 0.1);
    MEET(peer);
    peer_finish(peer);
}

static void send_from_afar(struct peer parent, void *unused)
{
    (void)unused;
    struct endpoint *endpoint = endpoint_new(adapter_open(far_name), 4);
    struct buffer *source = buffer_new(endpoint->adapter, 100);
    fill_pattern(source->bytes, 100, 1);
    connect_to_peer(endpoint, parent);
    OK(post_send(endpoint, whole(source), 1));
    EXPECT_TRANSFER(endpoint->requests, 1, 100);
    MEET(parent);
}

CASE(one_shared_queue_serves_a_neighbour_with_no_socket_and_a_peer_on_another_host)
{
    require_two_hosts();
    struct adapter *adapter = adapter_open(near_name);
    struct buffer *sink = buffer_new(adapter, 200);
    DAT_SRQ_HANDLE srq;
    OK(dat_srq_create(adapter->ia, adapter->pz, &(DAT_SRQ_ATTR){4, 1, 0}, &srq));
    for (uint64_t id = 0; id < 2; id++) {
        DAT_LMR_TRIPLET into = segment(sink, 100 * id, 100);
        OK(dat_srq_post_recv(srq, 1, &into, cookie(id)));
    }

    struct endpoint *receiver = endpoint_new_with(adapter, endpoint_attributes(adapter, 4), srq);
    struct endpoint *neighbour = endpoint_new(adapter_open(far_name), 4);
    connect_endpoints(neighbour, receiver);
    OK(dat_ep_post_send(neighbour->ep, 0, NULL, cookie(1), 0));
    EXPECT_TRANSFER(receiver->receives, 0, 0);
    CHECK_EQUAL(count_sockets().connected, 0);

    receiver = endpoint_new_with(adapter, endpoint_attributes(adapter, 4), srq);
    struct peer peer = peer_start(send_from_afar, NULL);
    accept_from_peer(receiver, peer);
    EXPECT_TRANSFER(receiver->receives, 1, 100);
    CHECK_PATTERN(sink->bytes + 100, 100, 1);
    CHECK_EQUAL(count_sockets().connected, 1);
    MEET(peer);
    peer_finish(peer);
}
