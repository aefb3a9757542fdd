/* The network of c-tests/rig/two-hosts. A case runs on the near host, and its peers on the far one. */
#pragma once

#include "support.h"

/* Ends a case that has no such hosts, and takes the rules of an earlier case away. */
void require_two_hosts(void);
/* Both hosts drop the packets from the other that match this expression of nftables. "" is all. */
void drop_packets(const char *expression);
void mend_network(void);

/* The far host's plain IPv4 address. */
struct contact far_host_at(DAT_CONN_QUAL qualifier);
/* The IPv4 address and the TCP port that an IA's address stands for. */
struct sockaddr_in socket_of(struct contact contact);

/* The TCP sockets of this process. */
struct sockets {
    int listening, connected;
    unsigned lowest_port, highest_port; /* Of those that listen. */
};
struct sockets count_sockets(void);

void stop_peer(struct peer child);
/* Like stream_follow, but it sleeps when there is nothing to do, and waits for any time. */
void follow_at_leisure(struct stream *stream);
/* The body of a peer that accepts one stream and follows it so. */
void accept_and_follow(struct peer parent, void *unused);
