/* Another process of the test, and a channel to it that does not involve the provider. */
#pragma once

struct peer {
    pid_t pid;
    int socket;
};

/*
 * Runs `body` in a child, which then closes its adapters and exits. The child dies with its
 * parent, and a check that fails in the child ends the parent too. Under two-hosts it runs on the
 * far host.
 */
struct peer peer_start(void (*body)(struct peer parent, void *argument), void *argument);
/* Waits for the child, which must succeed. */
void peer_finish(struct peer child);
/* Ends the child with SIGKILL, and waits for it. */
void peer_kill(struct peer child);
void peer_alert_parent(void);

#define TELL(peer, variable) peer_tell(peer, &(variable), sizeof(variable))
#define HEAR(peer, variable) peer_hear(HERE, peer, &(variable), sizeof(variable))
/* Returns once both have called it. */
#define MEET(peer) peer_meet(HERE, peer)
void peer_tell(struct peer peer, const void *data, size_t size);
void peer_hear(struct site site, struct peer peer, void *data, size_t size);
void peer_meet(struct site site, struct peer peer);
/* Whether HEAR would return at once. */
bool peer_has_spoken(struct peer peer);

/* The two halves of a connection between processes. Each returns once it is established. */
void connect_to_peer(struct endpoint *endpoint, struct peer peer);
void accept_from_peer(struct endpoint *endpoint, struct peer peer);
/* Both call it. Each gets the other's buffer. */
DAT_RMR_TRIPLET trade_buffers(struct peer peer, const struct buffer *mine);
