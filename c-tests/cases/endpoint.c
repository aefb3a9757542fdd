/* Making, describing and changing an EP. */
#include "support.h"

#include <stddef.h>

static DAT_RETURN create_like(struct endpoint *model, const DAT_EP_ATTR *attributes, DAT_EP_HANDLE *ep)
{
    return dat_ep_create(model->adapter->ia, model->adapter->pz, model->receives, model->requests,
                         model->connections, attributes, ep);
}

static DAT_EP_PARAM query(DAT_EP_HANDLE ep)
{
    DAT_EP_PARAM parameters;
    OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &parameters));
    return parameters;
}

CASE(default_attributes)
{
    struct endpoint *model = endpoint_new(adapter_open(near_name), 16);
    DAT_EP_HANDLE ep;
    OK(create_like(model, NULL, &ep));
    DAT_EP_PARAM parameters = query(ep);
    CHECK_EQUAL(parameters.ep_state, DAT_EP_STATE_UNCONNECTED);
    CHECK_EQUAL(parameters.pz_handle, model->adapter->pz);
    CHECK_EQUAL(parameters.recv_evd_handle, model->receives);
    CHECK_EQUAL(parameters.request_evd_handle, model->requests);
    CHECK_EQUAL(parameters.connect_evd_handle, model->connections);
    CHECK_EQUAL(parameters.srq_handle, DAT_HANDLE_NULL);
    CHECK(parameters.local_ia_address_ptr && parameters.remote_ia_address_ptr);
    DAT_EP_ATTR attributes = parameters.ep_attr;
    CHECK_EQUAL(attributes.service_type, DAT_SERVICE_TYPE_RC);
    CHECK(attributes.max_recv_dtos == 16 && attributes.max_request_dtos == 16);
    CHECK(attributes.max_recv_iov == 4 && attributes.max_request_iov == 4);
    CHECK_EQUAL(attributes.max_message_size, model->adapter->limits.max_message_size);
    CHECK_EQUAL(attributes.max_rdma_size, model->adapter->limits.max_rdma_size);
    if (provided(READS))
        CHECK(attributes.max_rdma_read_in == 4 && attributes.max_rdma_read_out == 4);
    /* dapltest does this. */
    OK(create_like(model, &attributes, &ep));
}

CASE_THAT_IS(NOISY, attributes_are_held_to_the_limits)
{
    struct endpoint *model = endpoint_new(adapter_open(near_name), 16);
    const DAT_IA_ATTR *limits = &model->adapter->limits;
    const struct {
        size_t field;
        DAT_COUNT limit;
    } counts[] = {
        {offsetof(DAT_EP_ATTR, max_recv_dtos), limits->max_dto_per_ep},
        {offsetof(DAT_EP_ATTR, max_request_dtos), limits->max_dto_per_ep},
        {offsetof(DAT_EP_ATTR, max_recv_iov), limits->max_iov_segments_per_dto},
        {offsetof(DAT_EP_ATTR, max_request_iov), limits->max_iov_segments_per_dto},
        {offsetof(DAT_EP_ATTR, max_rdma_read_in), limits->max_rdma_read_per_ep_in},
        {offsetof(DAT_EP_ATTR, max_rdma_read_out), limits->max_rdma_read_per_ep_out},
    };
    for (size_t index = 0; index < COUNT(counts); index++) {
        trying("the attribute at offset %zu", counts[index].field);
        DAT_EP_ATTR attributes = endpoint_attributes(model->adapter, 16);
        DAT_COUNT *count = (DAT_COUNT *)((char *)&attributes + counts[index].field);
        DAT_EP_HANDLE ep;
        *count = counts[index].limit;
        OK(create_like(model, &attributes, &ep));
        OK(dat_ep_free(ep));
        ++*count;
        REFUSED_AS(create_like(model, &attributes, &ep), DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
        *count = -1;
        REFUSED_AS(create_like(model, &attributes, &ep), DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
    }
}

CASE_THAT_IS(NOISY, a_queue_and_its_evd_go_together)
{
    struct pair pair = pair_new(4);
    struct endpoint *near = pair.near, sender = *near;
    DAT_EP_ATTR attributes = endpoint_attributes(near->adapter, 4);
    sender.receives = DAT_HANDLE_NULL;
    REFUSED_AS(create_like(&sender, &attributes, &sender.ep), DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
    attributes.max_recv_dtos = 0;
    REFUSED_AS(create_like(near, &attributes, &sender.ep), DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
    OK(create_like(&sender, &attributes, &sender.ep));
    connect_endpoints(&sender, pair.far);
    CHECK_CARRIES(&sender, pair.far);
    CHECK(dat_ep_post_recv(sender.ep, 0, NULL, cookie(1), 0) & DAT_CLASS_ERROR);
}

CASE(mvapich_attributes_are_taken_loosely)
{
    struct pair pair = pair_new(64);
    DAT_EP_ATTR attributes = endpoint_attributes(pair.near->adapter, 64);
    attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = 0;
    attributes.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
    attributes.max_message_size = 0;
    attributes.max_rdma_size = 0;
    OK(create_like(pair.near, &attributes, &pair.near->ep));
    connect_endpoints(pair.near, pair.far);
    struct buffer *source = buffer_new(pair.near->adapter, 5000), *target = buffer_new(pair.far->adapter, 5000);
    fill_pattern(source->bytes, 5000, 1);
    OK(post_write(pair.near, whole(source), remote(target), 1));
    EXPECT_TRANSFER(pair.near->requests, 1, 5000);
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_PATTERN(target->bytes, 5000, 1);

    attributes.max_message_size = 1u << 31;
    OK(create_like(pair.near, &attributes, &pair.near->ep));
}

CASE_THAT_IS(NOISY, an_endpoint_can_be_completed_by_modify)
{
    struct pair pair = pair_new(32);
    struct endpoint *near = pair.near;
    DAT_EP_PARAM parameters = query(near->ep);
    OK(dat_ep_free(near->ep));
    OK(dat_ep_create(near->adapter->ia, NULL, NULL, NULL, NULL, NULL, &near->ep));
    CHECK(start_connect(near->ep, adapter_contact(pair.far->adapter), NULL, 0) & DAT_CLASS_ERROR);
    OK(dat_ep_modify(near->ep,
                     DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
                         DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                     &parameters));
    OK(dat_ep_modify(near->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &parameters));
    CHECK_EQUAL(query(near->ep).ep_attr.max_recv_dtos, 32);
    CHECK_EQUAL(query(near->ep).ep_attr.max_request_dtos, 16);
    REFUSED(dat_evd_free(near->receives), DAT_INVALID_STATE);

    connect_endpoints(near, pair.far);
    CHECK_CARRIES(near, pair.far);
    CHECK_CARRIES(pair.far, near);
    for (uint64_t id = 0; id < 32; id++)
        OK(dat_ep_post_recv(near->ep, 0, NULL, cookie(id), 0));
    REFUSED(dat_ep_modify(near->ep, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &parameters), DAT_INVALID_STATE);
}

CASE_THAT_IS(NOISY, modify_releases_the_old_evd_and_a_refusal_changes_nothing)
{
    struct pair pair = pair_new(8);
    struct endpoint *far = pair.far;
    DAT_EP_PARAM parameters = {.recv_evd_handle = evd_new(far->adapter, 8, DAT_EVD_DTO_FLAG),
                               .ep_attr.max_recv_dtos = far->adapter->limits.max_dto_per_ep + 1};
    REFUSED(dat_ep_modify(far->ep, DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
                          &parameters),
            DAT_INVALID_PARAMETER);
    CHECK_EQUAL(query(far->ep).recv_evd_handle, far->receives);
    OK(dat_ep_modify(far->ep, DAT_EP_FIELD_RECV_EVD_HANDLE, &parameters));
    OK(dat_evd_free(far->receives));
    far->receives = parameters.recv_evd_handle;
    connect_endpoints(pair.near, far);
    CHECK_CARRIES(pair.near, far);
}

static void check_idle(struct endpoint *endpoint, DAT_BOOLEAN receives, DAT_BOOLEAN requests)
{
    DAT_EP_STATE state;
    DAT_BOOLEAN receives_idle, requests_idle;
    OK(dat_ep_get_status(endpoint->ep, &state, &receives_idle, &requests_idle));
    CHECK_EQUAL(state, DAT_EP_STATE_CONNECTED);
    CHECK_EQUAL(receives_idle, receives);
    CHECK_EQUAL(requests_idle, requests);
}

CASE(status_says_idle_when_nothing_is_pending)
{
    struct pair pair = pair_connect(4);
    check_idle(pair.near, DAT_TRUE, DAT_TRUE);
    OK(dat_ep_post_send(pair.near->ep, 0, NULL, cookie(1), 0));
    check_idle(pair.near, DAT_TRUE, DAT_FALSE);
    for (uint64_t id = 1; id <= 3; id++)
        OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(id), 0));
    EXPECT_TRANSFER(pair.near->requests, 1, 0);
    EXPECT_TRANSFER(pair.far->receives, 1, 0);
    check_idle(pair.near, DAT_TRUE, DAT_TRUE);
    check_idle(pair.far, DAT_FALSE, DAT_TRUE);
    DAT_COUNT allocated, span;
    OK(dat_ep_recv_query(pair.far->ep, &allocated, &span));
    CHECK_EQUAL(allocated, 2);
}

CASE(query_names_both_ends_of_a_connection)
{
    struct pair pair = pair_connect(4);
    DAT_EP_PARAM near = query(pair.near->ep), far = query(pair.far->ep);
    CHECK(memcmp(near.local_ia_address_ptr, pair.near->adapter->limits.ia_address_ptr, 16) == 0);
    CHECK(memcmp(near.remote_ia_address_ptr, far.local_ia_address_ptr, 8) == 0);
    CHECK(memcmp(far.remote_ia_address_ptr, near.local_ia_address_ptr, 8) == 0);
    CHECK_EQUAL(near.remote_port_qual, pair.far->adapter->listener.qualifier);
}
