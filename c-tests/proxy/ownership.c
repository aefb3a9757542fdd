/* An MSS client may receive only on a queue pair of its own. The near name is a host's, and the far one a client's. */
#include "support/daemon.h"

#include <arpa/inet.h>

enum { OPEN = 2, CREATE_PAIR = 8, OPEN_SIZE = 118, PAIR_SIZE = 144, INVALID = 3 };

static struct sockaddr_in6 address_of(const char *name)
{
    struct sockaddr_in6 given = adapter_contact(adapter_open(name)).address;
    if (given.sin6_family != AF_INET)
        return given;
    /* On RoCE a consumer is given the IPv4 address and then the queue pair. The daemon takes the wire's form. */
    return (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_flowinfo = given.sin6_addr.s6_addr32[0],
                                 .sin6_addr.s6_addr32 = {0, 0, htonl(0xffff), given.sin6_flowinfo}};
}

/* The status of the daemon's reply, to a client that names the queue pair in this address. */
static uint8_t claim(struct sockaddr_in6 address)
{
    enum { NAME = 8, PORT = 72, MTU = 82, ADDRESS = 90, ROLE = 115, MSS = 2, RECEIVING_NUMBER = 64 };
    uint8_t open[OPEN_SIZE] = {5, OPEN, 1, [PORT] = 1, [MTU] = 4}, create[PAIR_SIZE] = {5, CREATE_PAIR, 1};
    snprintf((char *)open + NAME, PORT - NAME, "%s", getenv("PROXY_DEVICE") ?: "shm");
    memcpy(open + ADDRESS, &address, sizeof address);
    open[ROLE] = MSS;
    uint32_t number = ntohl(address.sin6_flowinfo);
    memcpy(create + RECEIVING_NUMBER, &number, sizeof number);

    struct raw raw = raw_connect();
    CHECK(raw_send(raw, open, sizeof open) && raw_receive(raw, open, sizeof open));
    CHECK_EQUAL(open[3], 0);
    CHECK(raw_send(raw, create, sizeof create) && raw_receive(raw, create, sizeof create));
    raw_close(raw);
    return create[3];
}

static void show_address(struct peer parent, void *unused)
{
    (void)unused;
    struct sockaddr_in6 address = address_of(near_name);
    TELL(parent, address);
    MEET(parent);
}

CASE_THAT_IS(ALONE, only_its_own_queue_pair_is_accepted)
{
    struct peer other = peer_start(show_address, NULL);
    struct sockaddr_in6 others;
    HEAR(other, others);
    CHECK_EQUAL(claim(address_of(near_name)), 0);
    CHECK_EQUAL(claim(others), INVALID);
    /* A client's address is the daemon's. */
    CHECK_EQUAL(claim(address_of(far_name)), INVALID);
    MEET(other);
    peer_finish(other);
}
