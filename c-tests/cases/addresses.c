/* Whom a connect reaches: plain IPv6 addresses, shared qualifiers, and requests that are given up. */
#include "support.h"

#include <arpa/inet.h>
#include <sys/mman.h>

static DAT_EVD_HANDLE listen_at(struct adapter *adapter, DAT_CONN_QUAL qualifier)
{
    DAT_EVD_HANDLE evd = evd_new(adapter, 8, DAT_EVD_CR_FLAG);
    DAT_PSP_HANDLE psp;
    OK(dat_psp_create(adapter->ia, qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp));
    return evd;
}

static struct contact plain(const char *text, DAT_CONN_QUAL qualifier)
{
    struct contact contact = {{.sin6_family = AF_INET6, .sin6_port = htons(qualifier)}, qualifier};
    CHECK(inet_pton(AF_INET6, text, &contact.address.sin6_addr) == 1);
    return contact;
}

CASE(ipv6_loopback_and_mapped_addresses_reach_the_listener)
{
    const char *addresses[] = {"::1", "::ffff:127.0.0.1"};
    for (size_t index = 0; index < COUNT(addresses); index++) {
        struct pair pair = pair_new(4);
        DAT_EVD_HANDLE requests = listen_at(pair.far->adapter, 30200 + index);
        OK(start_connect(pair.near->ep, plain(addresses[index], 30200 + index), NULL, 0));
        OK(dat_cr_accept(next_request(requests), pair.far->ep, 0, NULL));
        await_established(pair.near);
        await_established(pair.far);
        CHECK_CARRIES(pair.near, pair.far);
    }
}

CASE_THAT_IS(NOISY, any_other_ipv6_address_is_refused_as_one)
{
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    const char *addresses[] = {"2001:db8::1", "fe80::1", "::2"};
    for (size_t index = 0; index < COUNT(addresses); index++) {
        REFUSED(start_connect(endpoint->ep, plain(addresses[index], 30202), NULL, 0), DAT_INVALID_ADDRESS);
        CHECK(strstr(take_output(), "plain IPv6 address"));
    }
}

/* At full scale only: valgrind objects to the system call that finds the bytes missing. */
CASE_THAT_IS(NOISY | FULL_SCALE, an_ipv6_address_that_is_cut_short_causes_no_fault)
{
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    size_t page = (size_t)getpagesize();
    uint8_t *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SYSTEM(mprotect(pages + page, page, PROT_NONE));
    struct contact whole = plain("::1", 30203);
    REFUSED(dat_ep_connect(endpoint->ep, memcpy(pages + page - 16, &whole.address, 16), whole.qualifier,
                           DAT_TIMEOUT_INFINITE, 0, NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
            DAT_INVALID_ADDRESS);
    SYSTEM(munmap(pages, 2 * page));
}

/* Greets its one caller with its process id. */
static void serve_at_30204(struct peer parent, void *unused)
{
    (void)unused;
    struct endpoint *endpoint = endpoint_new(adapter_open(far_name), 4);
    DAT_EVD_HANDLE requests = listen_at(endpoint->adapter, 30204);
    struct contact contact = contact_at(endpoint->adapter, 30204);
    TELL(parent, contact);
    pid_t self = getpid();
    OK(dat_cr_accept(next_request(requests), endpoint->ep, sizeof self, &self));
    await_established(endpoint);
    MEET(parent);
}

CASE_THAT_IS(ALONE, two_processes_listen_on_one_qualifier_and_each_is_reached)
{
    struct peer servers[2];
    struct contact contacts[2];
    for (size_t index = 0; index < COUNT(servers); index++) {
        servers[index] = peer_start(serve_at_30204, NULL);
        HEAR(servers[index], contacts[index]);
    }
    struct adapter *adapter = adapter_open(near_name);
    for (size_t index = 0; index < COUNT(servers); index++) {
        struct endpoint *endpoint = endpoint_new(adapter, 4);
        OK(start_connect(endpoint->ep, contacts[index], NULL, 0));
        DAT_CONNECTION_EVENT_DATA reply = EXPECT_CONNECTION(endpoint, DAT_CONNECTION_EVENT_ESTABLISHED);
        CHECK(memcmp(reply.private_data, &servers[index].pid, sizeof(pid_t)) == 0);
    }
    for (size_t index = 0; index < COUNT(servers); index++) {
        MEET(servers[index]);
        peer_finish(servers[index]);
    }
}

/* Connection messages keep their order, so the second request shows that the withdrawal has come. */
static void listen_late(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open(far_name);
    struct contact contact = adapter_contact(adapter);
    TELL(parent, contact);
    next_request(adapter->listener.evd);
    EXPECT_QUIET(listen_at(adapter, 30205));
}

CASE_THAT_IS(ALONE, a_request_that_was_given_up_reaches_no_later_listener)
{
    struct peer server = peer_start(listen_late, NULL);
    struct adapter *adapter = adapter_open(near_name);
    struct endpoint *first = endpoint_new(adapter, 4), *second = endpoint_new(adapter, 4);
    struct contact contact;
    HEAR(server, contact);
    OK(start_connect(first->ep, (struct contact){contact.address, 30205}, NULL, 0));
    OK(dat_ep_disconnect(first->ep, DAT_CLOSE_ABRUPT_FLAG));
    WAIT_EVENT(first->connections);
    OK(start_connect(second->ep, contact, NULL, 0));
    peer_finish(server);
}

CASE_THAT_IS(NOISY, a_look_up_names_a_listener_with_the_other_protocol)
{
    const char *other = !strcmp(near_name, "ofa-v2-shm") ? "ofa-v2-shm-u" : !strcmp(near_name, "mcm") ? "ucm" : NULL;
    if (!other)
        not_applicable("the IA has no twin with cm=ucm");
    listen_at(adapter_open(other), 30206);
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    OK(start_connect(endpoint->ep, plain("::1", 30206), NULL, 0));
    EXPECT_CONNECTION(endpoint, DAT_CONNECTION_EVENT_UNREACHABLE);
    CHECK(strstr(take_output(), "the same cm= option"));
}
