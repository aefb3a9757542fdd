/* The mpxyd that the suite has started, which PROXY_SOCKET and PROXY_PID name. */
#pragma once

#include "support.h"

/* A client that speaks MIX itself: over SCIF where SCIF_NODE is set, else on the Unix link. */
struct raw {
    int socket;
    struct raw_memory *memory; /* On the Unix link. */
    int events, windows;       /* On SCIF. */
};

/* A connection to the Unix socket on which nothing has been said. */
int daemon_socket(void);
/* The same on SCIF. */
int daemon_scif_endpoint(void);
ssize_t send_with_file(int socket, const void *bytes, size_t size, int file);

struct raw raw_connect(void);
void raw_close(struct raw raw);
/* Both give false if the daemon has hung up. */
bool raw_send(struct raw raw, const void *bytes, size_t size);
bool raw_receive(struct raw raw, void *bytes, size_t size);
bool raw_is_cut(struct raw raw);
/* Fills all that a client of the Unix link shares with the daemon, bar the pools, and rings. */
void raw_scribble(struct raw raw, uint64_t seed);

struct header {
    uint8_t version, op, flags, status;
    uint32_t id;
};
#define REQUEST(op) ((struct header){5, op, 1, 0, 0})

/* The sum of a figure of the daemon's report, or of a counter, over all ports and clients. */
uint64_t daemon_figure(const char *name);
pid_t daemon_pid(void);
