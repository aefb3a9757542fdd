#include "support.h"

#include <sys/param.h>

enum { USUAL_SEGMENTS = 4, USUAL_READS = 4, CONNECTION_EVENTS = 16 };

DAT_EP_ATTR endpoint_attributes(const struct adapter *adapter, DAT_COUNT depth)
{
    const DAT_IA_ATTR *limits = &adapter->limits;
    return (DAT_EP_ATTR){
        .service_type = DAT_SERVICE_TYPE_RC,
        .max_message_size = limits->max_message_size,
        .max_rdma_size = limits->max_rdma_size,
        .max_recv_dtos = depth,
        .max_request_dtos = depth,
        .max_recv_iov = USUAL_SEGMENTS,
        .max_request_iov = USUAL_SEGMENTS,
        .max_rdma_read_in = MIN(USUAL_READS, limits->max_rdma_read_per_ep_in),
        .max_rdma_read_out = MIN(USUAL_READS, limits->max_rdma_read_per_ep_out),
        .srq_soft_hw = DAT_HW_DEFAULT,
        .max_rdma_read_iov = MIN(USUAL_SEGMENTS, limits->max_iov_segments_per_rdma_read),
        .max_rdma_write_iov = USUAL_SEGMENTS,
    };
}

struct endpoint *endpoint_new_with(struct adapter *adapter, DAT_EP_ATTR attributes,
                                   DAT_SRQ_HANDLE srq)
{
    struct endpoint *endpoint = allocate(1, sizeof *endpoint);
    endpoint->adapter = adapter;
    endpoint->receives = evd_new(adapter, attributes.max_recv_dtos, DAT_EVD_DTO_FLAG);
    endpoint->requests =
        evd_new(adapter, attributes.max_request_dtos, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
    endpoint->connections = evd_new(adapter, CONNECTION_EVENTS, DAT_EVD_CONNECTION_FLAG);
    if (srq)
        OK(dat_ep_create_with_srq(adapter->ia, adapter->pz, endpoint->receives, endpoint->requests,
                                  endpoint->connections, srq, &attributes, &endpoint->ep));
    else
        OK(dat_ep_create(adapter->ia, adapter->pz, endpoint->receives, endpoint->requests,
                         endpoint->connections, &attributes, &endpoint->ep));
    LIST_INSERT_HEAD(&adapter->endpoints, endpoint, link);
    return endpoint;
}

struct endpoint *endpoint_new(struct adapter *adapter, DAT_COUNT depth)
{
    return endpoint_new_with(adapter, endpoint_attributes(adapter, depth), DAT_HANDLE_NULL);
}

void endpoint_free(struct endpoint *endpoint)
{
    if (endpoint->ep)
        OK(dat_ep_free(endpoint->ep));
    OK(dat_evd_free(endpoint->receives));
    OK(dat_evd_free(endpoint->requests));
    OK(dat_evd_free(endpoint->connections));
    LIST_REMOVE(endpoint, link);
    free(endpoint);
}

DAT_EP_STATE endpoint_state(const struct endpoint *endpoint)
{
    DAT_EP_PARAM parameters;
    OK(dat_ep_query(endpoint->ep, DAT_EP_FIELD_EP_STATE, &parameters));
    return parameters.ep_state;
}

DAT_RETURN start_connect(DAT_EP_HANDLE ep, struct contact contact, const void *private_data,
                         size_t size)
{
    return dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&contact.address, contact.qualifier,
                          DAT_TIMEOUT_INFINITE, (DAT_COUNT)size, (void *)private_data,
                          DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

DAT_CR_HANDLE next_request(DAT_EVD_HANDLE evd)
{
    DAT_EVENT event = EXPECT_EVENT(evd, DAT_CONNECTION_REQUEST_EVENT);
    return event.event_data.cr_arrival_event_data.cr_handle;
}

void start_accept(struct endpoint *endpoint)
{
    OK(dat_cr_accept(next_request(endpoint->adapter->listener.evd), endpoint->ep, 0, NULL));
}

void await_established(struct endpoint *endpoint)
{
    EXPECT_CONNECTION(endpoint, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void connect_endpoints(struct endpoint *active, struct endpoint *passive)
{
    OK(start_connect(active->ep, adapter_contact(passive->adapter), NULL, 0));
    start_accept(passive);
    await_established(active);
    await_established(passive);
}

void disconnect_endpoints(struct endpoint *first, struct endpoint *second)
{
    OK(dat_ep_disconnect(first->ep, DAT_CLOSE_GRACEFUL_FLAG));
    EXPECT_CONNECTION(first, DAT_CONNECTION_EVENT_DISCONNECTED);
    EXPECT_CONNECTION(second, DAT_CONNECTION_EVENT_DISCONNECTED);
}

void check_carries(struct site site, struct endpoint *from, struct endpoint *to)
{
    enum { SIZE = 300, ID = 0xca44 };
    struct buffer *source = buffer_new(from->adapter, SIZE), *sink = buffer_new(to->adapter, SIZE);
    fill_pattern(source->bytes, SIZE, ID);
    OK(post_receive(to, whole(sink), ID));
    OK(post_send(from, whole(source), ID));
    expect_transfer(site, to->receives, ID, SIZE);
    expect_transfer(site, from->requests, ID, SIZE);
    check_pattern(site, sink->bytes, SIZE, ID);
    buffer_free(source);
    buffer_free(sink);
}
