/* Sends, receives, writes and reads that succeed, and how they complete. */
#include "support.h"

#include <sys/param.h>

enum { SIZE = 4096 };

struct link {
    struct endpoint *near, *far;
    struct buffer *local, *target; /* The local one holds pattern 1. */
};

static struct link link_new(DAT_COUNT depth, size_t size)
{
    struct pair pair = pair_connect(depth);
    struct link link = {pair.near, pair.far, buffer_new(pair.near->adapter, size),
                        buffer_new(pair.far->adapter, size)};
    fill_pattern(link.local->bytes, size, 1);
    return link;
}

static void check_plain(DAT_EVENT event, struct endpoint *endpoint, DAT_DTOS operation)
{
    CHECK_EQUAL(event.event_number, DAT_DTO_COMPLETION_EVENT);
    CHECK_EQUAL(completion_of(event).ep_handle, endpoint->ep);
    CHECK_EQUAL(completion_of(event).operation, operation);
}

static void check_extended(DAT_EVENT event, DAT_IB_EXT_TYPE type, DAT_IB_DTOS operation)
{
    CHECK_EQUAL(event.event_number, DAT_IB_DTO_EVENT);
    CHECK_EQUAL(extension_of(event).type, type);
    CHECK_EQUAL(extension_of(event).status, DAT_OP_SUCCESS);
    CHECK_EQUAL(completion_of(event).operation, operation);
}

CASE(a_send_fills_only_its_length_of_the_receive)
{
    struct link link = link_new(4, SIZE);
    OK(post_receive(link.far, whole(link.target), UINT64_MAX));
    OK(post_send(link.near, segment(link.local, 0, 1001), 1ull << 63));
    check_plain(EXPECT_TRANSFER(link.near->requests, 1ull << 63, 1001), link.near, DAT_DTO_SEND);
    check_plain(EXPECT_TRANSFER(link.far->receives, UINT64_MAX, 1001), link.far, DAT_DTO_RECEIVE);
    CHECK_PATTERN(link.target->bytes, 1001, 1);
    CHECK_FILLED(link.target->bytes + 1001, SIZE - 1001, 0);
}

CASE(a_write_raises_nothing_at_the_target)
{
    struct link link = link_new(4, SIZE);
    OK(post_write(link.near, whole(link.local), remote(link.target), 1));
    check_plain(EXPECT_TRANSFER(link.near->requests, 1, SIZE), link.near, DAT_DTO_RDMA_WRITE);
    CHECK_CARRIES(link.near, link.far);
    CHECK_PATTERN(link.target->bytes, SIZE, 1);
    CHECK_EMPTY(link.far->receives);
    CHECK_EMPTY(link.far->requests);
}

CASE(a_read_raises_nothing_at_the_target)
{
    REQUIRE(READS);
    struct link link = link_new(4, SIZE);
    fill_pattern(link.target->bytes, SIZE, 2);
    OK(post_read(link.near, whole(link.local), remote(link.target), 1));
    check_plain(EXPECT_TRANSFER(link.near->requests, 1, SIZE), link.near, DAT_DTO_RDMA_READ);
    CHECK_PATTERN(link.local->bytes, SIZE, 2);
    CHECK_EMPTY(link.far->receives);
}

CASE(a_write_with_immediate_uses_up_a_receive_and_leaves_its_buffer)
{
    struct link link = link_new(4, SIZE);
    struct buffer *unused = buffer_new(link.far->adapter, 16);
    OK(post_receive(link.far, whole(unused), 2));
    OK(post_write_immediate(link.near, whole(link.local), remote(link.target), 0x81020304, 1));
    check_extended(EXPECT_TRANSFER(link.near->requests, 1, SIZE), DAT_IB_RDMA_WRITE_IMMED,
                   DAT_IB_DTO_RDMA_WRITE_IMMED);
    DAT_EVENT arrival = EXPECT_TRANSFER(link.far->receives, 2, SIZE);
    check_extended(arrival, DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED);
    CHECK_EQUAL(extension_of(arrival).val.immed.data, 0x81020304);
    CHECK_PATTERN(link.target->bytes, SIZE, 1);
    CHECK_FILLED(unused->bytes, 16, 0);
}

CASE(requests_of_zero_bytes)
{
    struct link link = link_new(16, SIZE);
    DAT_EP_HANDLE ep = link.near->ep;
    for (uint64_t id = 0; id < 4; id++)
        OK(post_receive(link.far, segment(link.target, 0, id % 2 * SIZE), id));
    DAT_LMR_TRIPLET nothing = segment(link.local, 0, 0);
    OK(dat_ep_post_send(ep, 0, NULL, cookie(0), 0));
    OK(post_send(link.near, nothing, 1));
    OK(dat_ep_post_rdma_write(ep, 0, NULL, cookie(2), NULL, 0));
    OK(post_write(link.near, nothing, remote(link.target), 3));
    OK(dat_ib_post_rdma_write_immed(ep, 0, NULL, cookie(4), NULL, 44, 0));
    OK(post_write_immediate(link.near, nothing, remote(link.target), 55, 5));
    uint64_t posted = 6;
    if (provided(READS)) {
        OK(dat_ep_post_rdma_read(ep, 0, NULL, cookie(posted++), NULL, 0));
        OK(post_read(link.near, nothing, remote(link.target), posted++));
    }
    for (uint64_t id = 0; id < posted; id++)
        EXPECT_TRANSFER(link.near->requests, id, 0);
    EXPECT_TRANSFER(link.far->receives, 0, 0);
    EXPECT_TRANSFER(link.far->receives, 1, 0);
    CHECK_EQUAL(extension_of(EXPECT_TRANSFER(link.far->receives, 2, 0)).val.immed.data, 44);
    CHECK_EQUAL(extension_of(EXPECT_TRANSFER(link.far->receives, 3, 0)).val.immed.data, 55);
    CHECK_FILLED(link.target->bytes, SIZE, 0);
}

CASE(receives_posted_before_the_connection_are_used_in_order)
{
    struct pair pair = pair_new(8);
    struct buffer *sink = buffer_new(pair.far->adapter, 8), *source = buffer_new(pair.near->adapter, 8);
    fill_pattern(source->bytes, 8, 1);
    for (uint64_t id = 0; id < 8; id++) {
        DAT_LMR_TRIPLET into = segment(sink, id, 1);
        OK(dat_ep_post_recv(pair.far->ep, 1, &into, cookie(id), DAT_COMPLETION_SUPPRESS_FLAG));
    }
    connect_endpoints(pair.near, pair.far);
    for (uint64_t id = 0; id < 8; id++)
        OK(post_send(pair.near, segment(source, id, 1), id));
    for (uint64_t id = 0; id < 8; id++)
        EXPECT_TRANSFER(pair.far->receives, id, 1);
    CHECK_PATTERN(sink->bytes, 8, 1);
}

CASE(a_send_waits_for_its_receive_and_holds_up_no_other_endpoint)
{
    struct link link = link_new(4, 200 * KIB);
    struct pair other = {endpoint_new(link.near->adapter, 4), endpoint_new(link.far->adapter, 4)};
    connect_endpoints(other.near, other.far);
    const size_t sizes[] = {8, 20 * KIB, 200 * KIB};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        OK(post_send(link.near, segment(link.local, 0, sizes[index]), index));
        CHECK_CARRIES(other.near, other.far);
        EXPECT_QUIET(link.far->receives);
        OK(post_receive(link.far, whole(link.target), index));
        /* The sender makes no call until the message has arrived. */
        EXPECT_TRANSFER(link.far->receives, index, sizes[index]);
        CHECK_PATTERN(link.target->bytes, sizes[index], 1);
        EXPECT_TRANSFER(link.near->requests, index, sizes[index]);
    }
}

CASE(the_segment_array_may_be_reused_at_once)
{
    struct link link = link_new(4, SIZE);
    DAT_LMR_TRIPLET piece = whole(link.local);
    OK(dat_ep_post_send(link.near->ep, 1, &piece, cookie(1), 0));
    piece = whole(link.target);
    OK(dat_ep_post_recv(link.far->ep, 1, &piece, cookie(1), 0));
    explicit_bzero(&piece, sizeof piece);
    EXPECT_TRANSFER(link.far->receives, 1, SIZE);
    CHECK_PATTERN(link.target->bytes, SIZE, 1);
}

CASE(only_the_suppress_flag_omits_a_completion)
{
    const DAT_COMPLETION_FLAGS flags[] = {
        DAT_COMPLETION_SUPPRESS_FLAG, DAT_COMPLETION_SOLICITED_WAIT_FLAG, DAT_COMPLETION_SUPPRESS_FLAG,
        DAT_COMPLETION_UNSIGNALLED_FLAG, DAT_COMPLETION_BARRIER_FENCE_FLAG};
    struct link link = link_new(COUNT(flags), SIZE);
    DAT_LMR_TRIPLET from = whole(link.local);
    /* Each round needs the slots of the last one's suppressed requests. */
    for (int round = 0; round < 10; round++) {
        for (uint64_t id = 0; id < COUNT(flags); id++) {
            OK(post_receive(link.far, whole(link.target), id));
            OK(dat_ep_post_send(link.near->ep, 1, &from, cookie(id), flags[id]));
        }
        for (uint64_t id = 0; id < COUNT(flags); id++) {
            EXPECT_TRANSFER(link.far->receives, id, SIZE);
            if (flags[id] != DAT_COMPLETION_SUPPRESS_FLAG)
                EXPECT_TRANSFER(link.near->requests, id, SIZE);
        }
    }
    CHECK_EMPTY(link.near->requests);
}

CASE_THAT_IS(NOISY, a_slot_is_free_once_its_completion_is_reaped)
{
    enum { DEPTH = 5 };
    struct link link = link_new(DEPTH, SIZE);
    for (uint64_t id = 0; id < DEPTH; id++)
        OK(post_receive(link.far, whole(link.target), id));
    REFUSED(post_receive(link.far, whole(link.target), 99), DAT_INSUFFICIENT_RESOURCES);
    for (uint64_t id = 0; id < DEPTH; id++)
        OK(post_send(link.near, whole(link.local), id));
    REFUSED(post_send(link.near, whole(link.local), 99), DAT_INSUFFICIENT_RESOURCES);
    REFUSED(post_write_immediate(link.near, whole(link.local), remote(link.target), 0, 99),
            DAT_INSUFFICIENT_RESOURCES);
    for (uint64_t id = 0; id < 4 * DEPTH; id++) {
        EXPECT_TRANSFER(link.far->receives, id, SIZE);
        EXPECT_TRANSFER(link.near->requests, id, SIZE);
        OK(post_receive(link.far, whole(link.target), id + DEPTH));
        OK(post_send(link.near, whole(link.local), id + DEPTH));
    }
}

CASE_THAT_IS(NOISY, requests_need_a_connection)
{
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    struct buffer *buffer = buffer_new(endpoint->adapter, 8);
    REFUSED_AS(post_send(endpoint, whole(buffer), 1), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_UNCONNECTED);
    REFUSED(post_write(endpoint, whole(buffer), remote(buffer), 1), DAT_INVALID_STATE);
    REFUSED(post_write_immediate(endpoint, whole(buffer), remote(buffer), 0, 1), DAT_INVALID_STATE);
    if (provided(READS))
        REFUSED(post_read(endpoint, whole(buffer), remote(buffer), 1), DAT_INVALID_STATE);
    if (provided(ATOMICS))
        REFUSED(post_fetch_add(endpoint, whole(buffer), remote(buffer), 1, 1), DAT_INVALID_STATE);
    CHECK_EMPTY(endpoint->requests);
}

/* Cuts `total` bytes into `count` pieces of a buffer, last piece lowest, with gaps between them. */
static void cut(struct buffer *buffer, size_t total, int count, uint64_t seed, DAT_LMR_TRIPLET *pieces)
{
    size_t end = buffer->size;
    for (int index = 0; index < count; index++) {
        size_t length = index == count - 1 ? total : draw(&seed, MIN(total, 2 * total / (count - index)) + 1);
        total -= length;
        end -= length + 1 + draw(&seed, 8);
        pieces[index] = segment(buffer, end, length);
    }
}

static void spread(const uint8_t *bytes, const DAT_LMR_TRIPLET *pieces, int count)
{
    for (int index = 0; index < count; bytes += pieces[index++].segment_length)
        memcpy((void *)(uintptr_t)pieces[index].virtual_address, bytes, pieces[index].segment_length);
}

/* The pieces hold these bytes and the rest of the buffer is zero. Afterwards all of it is. */
static void check_spread(const uint8_t *bytes, const DAT_LMR_TRIPLET *pieces, int count, struct buffer *buffer)
{
    for (int index = 0; index < count; bytes += pieces[index++].segment_length) {
        void *piece = (void *)(uintptr_t)pieces[index].virtual_address;
        CHECK(memcmp(piece, bytes, pieces[index].segment_length) == 0);
        memset(piece, 0, pieces[index].segment_length);
    }
    CHECK_FILLED(buffer->bytes, buffer->size, 0);
}

static struct endpoint *endpoint_with_segments(const char *name, int *most)
{
    struct adapter *adapter = adapter_open(name);
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, 4);
    *most = MIN(*most, adapter->limits.max_iov_segments_per_dto);
    attributes.max_recv_iov = attributes.max_request_iov = attributes.max_rdma_write_iov = *most;
    attributes.max_rdma_read_iov = MIN(*most, adapter->limits.max_iov_segments_per_rdma_read);
    return endpoint_new_with(adapter, attributes, DAT_HANDLE_NULL);
}

CASE(gather_and_scatter)
{
    int most = 16;
    struct endpoint *near = endpoint_with_segments(near_name, &most);
    struct endpoint *far = endpoint_with_segments(far_name, &most);
    connect_endpoints(near, far);
    const size_t totals[] = {1, 16, 95, 300, 4096, 8200, 40000, 70000, 300000};
    for (uint64_t round = 0; round < COUNT(totals) * scaled(8); round++) {
        size_t total = totals[round % COUNT(totals)];
        int count = round < COUNT(totals) ? most : 1 + (int)(mix(round) % most);
        trying("%zu bytes in %d segments, round %" PRIu64, total, count, round);
        struct buffer *local = buffer_new(near->adapter, total + 256);
        struct buffer *sink = buffer_new(far->adapter, total + 256), *flat = buffer_new(far->adapter, total);
        DAT_RMR_TRIPLET target = remote(flat);
        DAT_LMR_TRIPLET from[16], into[16];
        cut(local, total, count, round, from);
        cut(sink, total, most, ~round, into);
        fill_pattern(flat->bytes, total, round);
        spread(flat->bytes, from, count);
        memset(flat->bytes, 0, total);

        OK(dat_ep_post_recv(far->ep, most, into, cookie(2), 0));
        OK(dat_ep_post_rdma_write(near->ep, count, from, cookie(1), &target, 0));
        OK(dat_ep_post_send(near->ep, count, from, cookie(2), 0));
        EXPECT_TRANSFER(near->requests, 1, total);
        EXPECT_TRANSFER(near->requests, 2, total);
        EXPECT_TRANSFER(far->receives, 2, total);
        CHECK_PATTERN(flat->bytes, total, round);
        check_spread(flat->bytes, into, most, sink);
        if (provided(READS)) {
            memset(local->bytes, 0, local->size);
            OK(dat_ep_post_rdma_read(near->ep, count, from, cookie(3), &target, 0));
            EXPECT_TRANSFER(near->requests, 3, total);
            check_spread(flat->bytes, from, count, local);
        }
        buffer_free(local);
        buffer_free(sink);
        buffer_free(flat);
    }
}
