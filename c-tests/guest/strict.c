/* Where adapters differ from Soft-RoCE. These run behind strict_adapter.so, on two IA names. */
#include "support.h"

#include <arpa/inet.h>
#include <sys/mman.h>

enum { PAGE = 4096 };

static DAT_SRQ_HANDLE srq_new(struct adapter *adapter, DAT_COUNT depth)
{
    DAT_SRQ_HANDLE srq;
    OK(dat_srq_create(adapter->ia, adapter->pz, &(DAT_SRQ_ATTR){depth, 3, DAT_SRQ_LW_DEFAULT}, &srq));
    return srq;
}

/* The far end receives from a new shared queue. */
static struct pair pair_on_srq(DAT_SRQ_HANDLE *srq)
{
    struct adapter *near = adapter_open(near_name), *far = adapter_open(far_name);
    *srq = srq_new(far, 4);
    struct pair pair = {endpoint_new(near, 4), endpoint_new_with(far, endpoint_attributes(far, 4), *srq)};
    connect_endpoints(pair.near, pair.far);
    return pair;
}

CASE(empty_segments_and_empty_lists_are_kept_from_the_driver)
{
    for (int shared = 0; shared < 2; shared++) {
        DAT_SRQ_HANDLE srq;
        struct pair pair = shared ? pair_on_srq(&srq) : pair_connect(4);
        struct buffer *source = buffer_new(pair.near->adapter, 8), *sink = buffer_new(pair.far->adapter, 64);
        DAT_LMR_TRIPLET pieces[] = {segment(sink, 0, 0), segment(sink, 16, 8), segment(sink, 32, 0)};
        fill_pattern(source->bytes, 8, 1);
        for (DAT_COUNT count = 0; count <= 3; count++) {
            trying("shared %d, %d segments", shared, count);
            OK(shared ? dat_srq_post_recv(srq, count, pieces, cookie(1))
                      : dat_ep_post_recv(pair.far->ep, count, pieces, cookie(1), 0));
            DAT_LMR_TRIPLET from = whole(source);
            OK(dat_ep_post_send(pair.near->ep, count > 1, &from, cookie(2), 0));
            EXPECT_TRANSFER(pair.far->receives, 1, count > 1 ? 8 : 0);
            EXPECT_TRANSFER(pair.near->requests, 2, count > 1 ? 8 : 0);
        }
        CHECK_FILLED(sink->bytes, 16, 0);
        CHECK_PATTERN(sink->bytes + 16, 8, 1);
    }
}

CASE_THAT_IS(ALONE, a_dequeue_leaves_the_memory_of_a_freed_lmr_alone)
{
    struct pair pair = pair_connect(4);
    struct adapter *far = pair.far->adapter;
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct buffer sink;
    OK(register_memory(far, far->pz, page, PAGE, ALL_RIGHTS, &sink));
    OK(post_receive(pair.far, whole(&sink), 1));
    OK(post_send(pair.near, whole(buffer_new(pair.near->adapter, 8)), 2));
    EXPECT_TRANSFER(pair.near->requests, 2, 8);
    OK(dat_lmr_free(sink.lmr));
    SYSTEM(mprotect(page, PAGE, PROT_NONE));
    EXPECT_TRANSFER(pair.far->receives, 1, 8);
}

CASE(requests_after_a_failed_connect_are_flushed)
{
    struct pair pair = pair_new(4);
    struct buffer *source = buffer_new(pair.near->adapter, 8);
    OK(start_connect(pair.near->ep, adapter_contact(pair.far->adapter), NULL, 0));
    OK(dat_cr_reject(next_request(pair.far->adapter->listener.evd), 0, NULL));
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_PEER_REJECTED);
    for (int round = 0; round < 3; round++) {
        for (uint64_t id = 0; id < 4; id++)
            OK(id % 2 ? post_send(pair.near, whole(source), id) : post_write(pair.near, whole(source), remote(source), id));
        for (uint64_t id = 0; id < 4; id++)
            CHECK_EQUAL(completion_of(EXPECT_STATUS(pair.near->requests, id, DAT_DTO_ERR_FLUSHED)).operation,
                        id % 2 ? DAT_DTO_SEND : DAT_DTO_RDMA_WRITE);
    }
    CHECK_EMPTY(pair.near->receives);
}

CASE(an_endpoint_can_have_all_the_limits_at_once)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, adapter->limits.max_dto_per_ep);
    attributes.max_request_iov = attributes.max_recv_iov = adapter->limits.max_iov_segments_per_dto;
    struct endpoint *largest = endpoint_new_with(adapter, attributes, DAT_HANDLE_NULL);
    struct endpoint *peer = endpoint_new(adapter, 4);
    connect_endpoints(largest, peer);
    CHECK_CARRIES(largest, peer);
    CHECK(attributes.max_request_dtos >= 512);
    note("%d deep, %d segments", attributes.max_request_dtos, attributes.max_request_iov);
}

CASE_THAT_IS(ALONE, a_freed_endpoint_gives_back_the_shared_receive_that_it_took)
{
    set_variable("STRICT_LAST_WQE", "1");
    DAT_SRQ_HANDLE srq;
    struct pair pair = pair_on_srq(&srq);
    DAT_LMR_TRIPLET into = whole(buffer_new(pair.far->adapter, 8));
    OK(dat_srq_post_recv(srq, 1, &into, cookie(1)));
    OK(post_send(pair.near, whole(buffer_new(pair.near->adapter, 8)), 2));
    EXPECT_TRANSFER(pair.near->requests, 2, 8);
    OK(dat_ep_free(pair.far->ep));
    pair.far->ep = DAT_HANDLE_NULL;
    DAT_EVENT event;
    CHECK(try_event(pair.far->receives, &event));
    CHECK_TRANSFER(event, 1, 8);
}

CASE_THAT_IS(ALONE, unequal_adapters_ask_for_no_more_reads_than_are_served)
{
    set_variable("STRICT_READS", "128");
    struct adapter *wide = adapter_open(near_name);
    set_variable("STRICT_READS", "16");
    struct adapter *narrow = adapter_open(far_name);
    CHECK_EQUAL(wide->limits.max_rdma_read_per_ep_out, 128);
    CHECK_EQUAL(narrow->limits.max_rdma_read_per_ep_in, 16);
    DAT_EP_ATTR attributes = endpoint_attributes(wide, 4);
    attributes.max_rdma_read_out = 128;
    for (int wide_calls = 0; wide_calls < 2; wide_calls++) {
        struct endpoint *reader = endpoint_new_with(wide, attributes, DAT_HANDLE_NULL), *target = endpoint_new(narrow, 4);
        connect_endpoints(wide_calls ? reader : target, wide_calls ? target : reader);
        OK(post_read(reader, whole(buffer_new(wide, 8)), remote(buffer_new(narrow, 8)), 1));
        EXPECT_TRANSFER(reader->requests, 1, 8);
    }
}

CASE(an_evd_whose_queue_cannot_grow_loses_no_completion)
{
    enum { ENDPOINTS = 6, DEPTH = 16 };
    struct adapter *near = adapter_open(near_name), *far = adapter_open(far_name);
    DAT_EVD_HANDLE common = evd_new(near, 4, DAT_EVD_DTO_FLAG);
    struct buffer *source = buffer_new(near, 8), *sink = buffer_new(far, 8);
    for (uint64_t index = 0; index < ENDPOINTS; index++) {
        struct endpoint *sender = endpoint_new(near, DEPTH), *receiver = endpoint_new(far, DEPTH);
        OK(dat_ep_modify(sender->ep, DAT_EP_FIELD_REQUEST_EVD_HANDLE, &(DAT_EP_PARAM){.request_evd_handle = common}));
        connect_endpoints(sender, receiver);
        for (uint64_t id = 0; id < DEPTH; id++) {
            OK(post_receive(receiver, whole(sink), id));
            OK(post_send(sender, whole(source), index * DEPTH + id));
            EXPECT_TRANSFER(receiver->receives, id, 8);
        }
    }
    uint64_t next[ENDPOINTS] = {0};
    for (int taken = 0; taken < ENDPOINTS * DEPTH; taken++) {
        DAT_DTO_COMPLETION_EVENT_DATA completion = completion_of(WAIT_EVENT(common));
        CHECK_EQUAL(completion.status, DAT_DTO_SUCCESS);
        CHECK_EQUAL(completion.user_cookie.as_64 % DEPTH, next[completion.user_cookie.as_64 / DEPTH]++);
    }
    CHECK_EMPTY(near->async);
}

CASE_THAT_IS(ALONE, a_look_up_outlasts_timeouts_of_arp)
{
    enum { QUALIFIER = 5152 };
    set_variable("STRICT_ARP_TIMEOUTS", "4");
    struct pair pair = pair_new(4);
    DAT_EVD_HANDLE requests = evd_new(pair.far->adapter, 4, DAT_EVD_CR_FLAG);
    DAT_PSP_HANDLE psp;
    OK(dat_psp_create(pair.far->adapter->ia, QUALIFIER, requests, DAT_PSP_CONSUMER_FLAG, &psp));
    struct sockaddr_in host = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr("192.0.2.1")};
    OK(dat_ep_connect(pair.near->ep, (DAT_IA_ADDRESS_PTR)&host, QUALIFIER, PATIENCE_US, 0, NULL, DAT_QOS_BEST_EFFORT,
                      DAT_CONNECT_DEFAULT_FLAG));
    OK(dat_cr_accept(next_request(requests), pair.far->ep, 0, NULL));
    await_established(pair.near);
    await_established(pair.far);
}
