/* Unreliable datagram endpoints. */
#include "support.h"

enum { ROUTE_HEADER = 40, DEPTH = 16 };

static size_t mtu_of(const struct adapter *adapter)
{
    return strtoul(named_attribute(&adapter->provider, "DAT_IB_TRANSPORT_MTU"), NULL, 10);
}

static DAT_EP_ATTR datagram_attributes(const struct adapter *adapter)
{
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, DEPTH);
    attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
    attributes.max_message_size = (DAT_SEG_LENGTH)mtu_of(adapter);
    return attributes;
}

static struct endpoint *datagram_endpoint(struct adapter *adapter)
{
    return endpoint_new_with(adapter, datagram_attributes(adapter), DAT_HANDLE_NULL);
}

static struct pair datagram_pair(void)
{
    REQUIRE(DATAGRAMS);
    struct endpoint *near = datagram_endpoint(adapter_open(near_name));
    return (struct pair){near, datagram_endpoint(adapter_open(far_name))};
}

CASE_THAT_IS(NOISY, a_plain_send_is_refused_however_often_and_leaves_no_trace)
{
    enum { TURNS = 300 };
    struct endpoint *endpoint = datagram_pair().near;
    struct buffer *buffer = buffer_new(endpoint->adapter, 8);
    for (int turn = 0; turn < TURNS; turn++)
        REFUSED(post_send(endpoint, whole(buffer), 0), DAT_MODEL_NOT_SUPPORTED);
    DAT_UINT64 counts[DCNT_EP_ALL_COUNTERS];
    OK(dat_ib_query_counters(endpoint->ep, DCNT_EP_ALL_COUNTERS, counts, false));
    CHECK(counts[DCNT_EP_POST_SEND] == 0 && counts[DCNT_EP_POST_SEND_DATA] == 0);
    CHECK_EMPTY(endpoint->requests);
}

static DAT_CR_HANDLE call(struct pair pair)
{
    OK(start_connect(pair.near->ep, adapter_contact(pair.far->adapter), "question", 9));
    DAT_EVENT event = EXPECT_EVENT(pair.far->adapter->listener.evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
    CHECK_EQUAL(extension_of(event).type, DAT_IB_UD_CONNECT_REQUEST);
    return event.event_data.cr_arrival_event_data.cr_handle;
}

static DAT_IB_EXTENSION_EVENT_DATA expect_outcome(struct endpoint *endpoint, unsigned number,
                                                  DAT_IB_EXT_TYPE type, const char *private_data)
{
    DAT_EVENT event = EXPECT_EVENT(endpoint->connections, number);
    DAT_CONNECTION_EVENT_DATA data = event.event_data.connect_event_data;
    CHECK_EQUAL(data.ep_handle, endpoint->ep);
    CHECK_EQUAL(data.private_data_size, strlen(private_data) + 1);
    CHECK_TEXT(data.private_data, private_data);
    CHECK_EQUAL(extension_of(event).type, type);
    return extension_of(event);
}

/* What each end learnt of the other. */
struct exchange {
    DAT_IB_EXTENSION_EVENT_DATA at_near, at_far;
};

static struct exchange exchange(struct pair pair)
{
    OK(dat_cr_accept(call(pair), pair.far->ep, 4, "yes"));
    struct exchange exchange = {
        expect_outcome(pair.near, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, DAT_IB_UD_REMOTE_AH, "yes"),
        expect_outcome(pair.far, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, DAT_IB_UD_PASSIVE_REMOTE_AH, "question"),
    };
    CHECK(exchange.at_near.status == DAT_OP_SUCCESS && exchange.at_far.status == DAT_OP_SUCCESS);
    CHECK(exchange.at_near.remote_ah.ah && exchange.at_far.remote_ah.ah);
    return exchange;
}

static DAT_RETURN send_to(struct endpoint *endpoint, DAT_IB_ADDR_HANDLE way, DAT_LMR_TRIPLET from)
{
    return dat_ib_post_send_ud(endpoint->ep, 1, &from, &way, cookie(1), 0);
}

static void check_delivers(struct endpoint *from, DAT_IB_ADDR_HANDLE way, struct endpoint *to, size_t size)
{
    trying("%zu bytes", size);
    struct buffer *source = buffer_new(from->adapter, size + 1);
    struct buffer *sink = buffer_new(to->adapter, ROUTE_HEADER + size);
    fill_pattern(source->bytes, size, size);
    OK(post_receive(to, whole(sink), 2));
    OK(send_to(from, way, segment(source, 0, size)));
    DAT_EVENT sent = EXPECT_TRANSFER(from->requests, 1, size);
    DAT_EVENT received = EXPECT_TRANSFER(to->receives, 2, ROUTE_HEADER + size);
    CHECK(extension_of(sent).type == DAT_IB_UD_SEND && extension_of(received).type == DAT_IB_UD_RECV);
    CHECK_EQUAL(completion_of(sent).operation, DAT_IB_DTO_SEND_UD);
    CHECK_EQUAL(completion_of(received).operation, DAT_IB_DTO_RECV_UD);
    CHECK_EQUAL(received.event_number, DAT_IB_DTO_EVENT);
    CHECK_PATTERN(sink->bytes + ROUTE_HEADER, size, size);
    buffer_free(source);
    buffer_free(sink);
}

CASE(messages_up_to_the_mtu_go_both_ways)
{
    struct pair pair = datagram_pair();
    struct exchange ways = exchange(pair);
    const size_t sizes[] = {0, 1, 255, mtu_of(pair.near->adapter)};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        check_delivers(pair.near, ways.at_near.remote_ah, pair.far, sizes[index]);
        check_delivers(pair.far, ways.at_far.remote_ah, pair.near, sizes[index]);
    }
}

CASE_THAT_IS(NOISY, nothing_longer_than_the_mtu_is_taken)
{
    struct pair pair = datagram_pair();
    struct endpoint *near = pair.near;
    DAT_EP_ATTR attributes = datagram_attributes(near->adapter);
    attributes.max_message_size++;
    DAT_EP_HANDLE ep;
    REFUSED(dat_ep_create(near->adapter->ia, near->adapter->pz, near->receives, near->requests,
                          near->connections, &attributes, &ep),
            DAT_INVALID_PARAMETER);
    DAT_LMR_TRIPLET from = whole(buffer_new(near->adapter, attributes.max_message_size));
    if (send_to(near, exchange(pair).at_near.remote_ah, from) == DAT_SUCCESS)
        EXPECT_STATUS(near->requests, 1, DAT_DTO_ERR_LOCAL_LENGTH);
}

CASE(one_endpoint_talks_with_many)
{
    struct pair pair = datagram_pair();
    struct endpoint *peers[4];
    struct exchange ways[COUNT(peers)];
    for (size_t index = 0; index < COUNT(peers); index++) {
        peers[index] = datagram_endpoint(pair.far->adapter);
        ways[index] = exchange((struct pair){pair.near, peers[index]});
    }
    for (size_t index = 0; index < COUNT(peers); index++) {
        check_delivers(pair.near, ways[index].at_near.remote_ah, peers[index], 100);
        check_delivers(peers[index], ways[index].at_far.remote_ah, pair.near, 200);
    }
}

CASE(the_address_in_an_event_can_be_called)
{
    struct pair pair = datagram_pair();
    struct contact back = {exchange(pair).at_far.remote_ah.ia_addr, adapter_contact(pair.near->adapter).qualifier};
    OK(start_connect(pair.far->ep, back, NULL, 0));
    EXPECT_EVENT(pair.near->adapter->listener.evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
}

CASE(a_message_with_no_receive_completes_at_its_sender)
{
    struct pair pair = datagram_pair();
    DAT_IB_ADDR_HANDLE way = exchange(pair).at_near.remote_ah;
    DAT_LMR_TRIPLET from = whole(buffer_new(pair.near->adapter, 100));
    for (size_t count = 0; count < scaled(2000); count++) {
        OK(send_to(pair.near, way, from));
        EXPECT_TRANSFER(pair.near->requests, 1, 100);
    }
}

CASE(a_rejection_leaves_the_endpoint_usable)
{
    struct pair pair = datagram_pair();
    OK(dat_cr_reject(call(pair), 3, "no"));
    expect_outcome(pair.near, DAT_IB_UD_CONNECTION_REJECT_EVENT, DAT_IB_UD_CONNECT_REJECT, "no");
    check_delivers(pair.near, exchange(pair).at_near.remote_ah, pair.far, 8);
}

CASE_THAT_IS(NOISY, service_types_do_not_mix)
{
    struct pair pair = datagram_pair();
    struct pair reliable = {endpoint_new(pair.near->adapter, 4), endpoint_new(pair.far->adapter, 4)};
    REFUSED(dat_cr_accept(call(pair), reliable.far->ep, 0, NULL), DAT_INVALID_HANDLE);
    OK(start_connect(reliable.near->ep, adapter_contact(pair.far->adapter), NULL, 0));
    DAT_CR_HANDLE cr = next_request(pair.far->adapter->listener.evd);
    CHECK(dat_cr_accept(cr, pair.far->ep, 0, NULL) & DAT_CLASS_ERROR);

    DAT_IB_ADDR_HANDLE way = exchange(pair).at_near.remote_ah;
    struct buffer *buffer = buffer_new(pair.near->adapter, 8);
    CHECK(post_write(pair.near, whole(buffer), remote(buffer), 1) & DAT_CLASS_ERROR);
    CHECK(post_send(pair.near, whole(buffer), 1) & DAT_CLASS_ERROR);
    CHECK(send_to(reliable.near, way, whole(buffer)) & DAT_CLASS_ERROR);
    way.ah = NULL;
    CHECK(send_to(pair.near, way, whole(buffer)) & DAT_CLASS_ERROR);
}

CASE(disconnect_and_freeing_records_leave_the_other_ways_open)
{
    struct pair pair = datagram_pair();
    struct exchange first = exchange(pair), second = exchange(pair);
    OK(dat_ib_ud_cm_free(pair.near->ep, first.at_near.context));
    OK(dat_ib_ud_cm_free(pair.far->ep, first.at_far.context));
    OK(dat_ib_ud_cm_free(pair.near->ep, second.at_near.context));
    OK(dat_ib_ud_ah_free(pair.near->ep, &first.at_near.remote_ah));
    OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_ABRUPT_FLAG));
    EXPECT_QUIET(pair.near->connections);
    check_delivers(pair.near, second.at_near.remote_ah, pair.far, 8);
}

CASE(a_datagram_endpoint_can_share_a_receive_queue)
{
    REQUIRE(SHARED_QUEUES);
    struct pair pair = datagram_pair();
    struct adapter *far = pair.far->adapter;
    DAT_SRQ_HANDLE srq;
    OK(dat_srq_create(far->ia, far->pz, &(DAT_SRQ_ATTR){4, 1, 0}, &srq));
    pair.far = endpoint_new_with(far, datagram_attributes(far), srq);
    DAT_LMR_TRIPLET into = whole(buffer_new(far, ROUTE_HEADER + 8));
    OK(dat_srq_post_recv(srq, 1, &into, cookie(5)));
    OK(send_to(pair.near, exchange(pair).at_near.remote_ah, whole(buffer_new(pair.near->adapter, 8))));
    CHECK_EQUAL(extension_of(EXPECT_TRANSFER(pair.far->receives, 5, ROUTE_HEADER + 8)).type, DAT_IB_UD_RECV);
}

CASE(thousands_of_exchanges_go_with_their_endpoint)
{
    struct pair pair = datagram_pair();
    /* The count stays whole on shm, where valgrind watches it. */
    for (size_t count = provided(SHM) ? 2048 : scaled(2048); count > 0; count--)
        exchange(pair);
    endpoint_free(pair.far);
    pair.far = datagram_endpoint(adapter_open(far_name));
    check_delivers(pair.near, exchange(pair).at_near.remote_ah, pair.far, 8);
}
