/* An open IA with a protection zone. It owns the buffers and endpoints that are made on it. */
#pragma once

struct listener {
    DAT_PSP_HANDLE psp;
    DAT_EVD_HANDLE evd;
    DAT_CONN_QUAL qualifier;
};

/* All that a peer needs to connect. */
struct contact {
    struct sockaddr_in6 address;
    DAT_CONN_QUAL qualifier;
};

struct adapter {
    DAT_IA_HANDLE ia;
    DAT_EVD_HANDLE async;
    DAT_PZ_HANDLE pz;
    DAT_IA_ATTR limits;
    DAT_PROVIDER_ATTR provider;
    struct listener listener; /* Made by adapter_contact. */

    LIST_HEAD(, buffer) buffers;
    LIST_HEAD(, endpoint) endpoints;
    LIST_ENTRY(adapter) link;
};

struct adapter *adapter_open(const char *name);
/* Closes abruptly, then checks the guards of the buffers and frees them. */
void adapter_close(struct adapter *adapter);
void adapter_close_all(void);
/* For the child of a fork, whose adapters are its parent's. */
void adapter_disown_all(void);

/* The value of a named provider attribute, or "" if there is none of that name. */
const char *named_attribute(const DAT_PROVIDER_ATTR *provider, const char *name);

DAT_EVD_HANDLE evd_new(struct adapter *adapter, DAT_COUNT length, DAT_EVD_FLAGS flags);
struct listener listener_new(struct adapter *adapter, DAT_COUNT evd_length);
struct contact contact_at(const struct adapter *adapter, DAT_CONN_QUAL qualifier);
/* The way to the adapter's own listener, which starts at the first call. */
struct contact adapter_contact(struct adapter *adapter);

enum feature {
    READS = 1 << 0,
    ATOMICS = 1 << 1,
    DATAGRAMS = 1 << 2,
    SHARED_QUEUES = 1 << 3,
    WINDOWS = 1 << 4,
    DIRECT = 1 << 5, /* Not through the proxy. */
    SHM = 1 << 6,
    UCM = 1 << 7,
    SOFT_ROCE = 1 << 8,
    OFI = 1 << 9,
    OFI_SOCKETS = 1 << 10, /* On the provider of libfabric that has that name. */
};
/* The features that the adapter's attributes claim. */
unsigned adapter_features(const struct adapter *adapter);

/* One counter of an IA, an EP or an EVD. */
uint64_t counter(DAT_HANDLE handle, int index);
