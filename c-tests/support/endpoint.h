/* An EP with EVDs of its own, the usual way to connect it, and requests of one segment. */
#pragma once

struct endpoint {
    struct adapter *adapter;
    DAT_EP_HANDLE ep;
    DAT_EVD_HANDLE receives, requests, connections;
    LIST_ENTRY(endpoint) link;
};

enum { USUAL_DEPTH = 64 };

/* Reliable, with `depth` requests and receives, and the adapter's limits for all else. */
DAT_EP_ATTR endpoint_attributes(const struct adapter *adapter, DAT_COUNT depth);
struct endpoint *endpoint_new(struct adapter *adapter, DAT_COUNT depth);
/* `srq` may be null. */
struct endpoint *endpoint_new_with(struct adapter *adapter, DAT_EP_ATTR attributes,
                                   DAT_SRQ_HANDLE srq);
/* Frees the EP, unless `ep` has been set to null, and the EVDs. */
void endpoint_free(struct endpoint *endpoint);
DAT_EP_STATE endpoint_state(const struct endpoint *endpoint);

/* dat_ep_connect with no timeout and default flags. */
DAT_RETURN start_connect(DAT_EP_HANDLE ep, struct contact contact, const void *private_data,
                         size_t size);
/* Takes the next request of a listener's EVD. */
DAT_CR_HANDLE next_request(DAT_EVD_HANDLE evd);
/* Accepts the next request at adapter_contact. */
void start_accept(struct endpoint *endpoint);
void await_established(struct endpoint *endpoint);
/* Connects two endpoints of this process. */
void connect_endpoints(struct endpoint *active, struct endpoint *passive);
/* Disconnects the first, and takes the event of each. */
void disconnect_endpoints(struct endpoint *first, struct endpoint *second);

static inline DAT_DTO_COOKIE cookie(uint64_t value)
{
    return (DAT_DTO_COOKIE){.as_64 = value};
}

/* These return the DAT code, and post with default flags. */
static inline DAT_RETURN post_receive(struct endpoint *endpoint, DAT_LMR_TRIPLET into, uint64_t id)
{
    return dat_ep_post_recv(endpoint->ep, 1, &into, cookie(id), DAT_COMPLETION_DEFAULT_FLAG);
}

static inline DAT_RETURN post_send(struct endpoint *endpoint, DAT_LMR_TRIPLET from, uint64_t id)
{
    return dat_ep_post_send(endpoint->ep, 1, &from, cookie(id), DAT_COMPLETION_DEFAULT_FLAG);
}

static inline DAT_RETURN post_write(struct endpoint *endpoint, DAT_LMR_TRIPLET from,
                                    DAT_RMR_TRIPLET to, uint64_t id)
{
    return dat_ep_post_rdma_write(endpoint->ep, 1, &from, cookie(id), &to,
                                  DAT_COMPLETION_DEFAULT_FLAG);
}

static inline DAT_RETURN post_write_immediate(struct endpoint *endpoint, DAT_LMR_TRIPLET from,
                                              DAT_RMR_TRIPLET to, uint32_t immediate, uint64_t id)
{
    return dat_ib_post_rdma_write_immed(endpoint->ep, 1, &from, cookie(id), &to, immediate,
                                        DAT_COMPLETION_DEFAULT_FLAG);
}

static inline DAT_RETURN post_read(struct endpoint *endpoint, DAT_LMR_TRIPLET into,
                                   DAT_RMR_TRIPLET from, uint64_t id)
{
    return dat_ep_post_rdma_read(endpoint->ep, 1, &into, cookie(id), &from,
                                 DAT_COMPLETION_DEFAULT_FLAG);
}

static inline DAT_RETURN post_fetch_add(struct endpoint *endpoint, DAT_LMR_TRIPLET old,
                                        DAT_RMR_TRIPLET word, uint64_t addend, uint64_t id)
{
    return dat_ib_post_fetch_and_add(endpoint->ep, addend, &old, cookie(id), &word,
                                     DAT_COMPLETION_DEFAULT_FLAG);
}

/* Sends one verified message between two connected endpoints of this process. */
#define CHECK_CARRIES(from, to) check_carries(HERE, from, to)
void check_carries(struct site site, struct endpoint *from, struct endpoint *to);
