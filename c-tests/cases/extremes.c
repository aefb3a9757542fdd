/* The largest transfers and the deepest queues that an adapter advertises. */
#include "support.h"

#include <sys/param.h>

CASE_THAT_IS(ALONE, the_largest_transfer_arrives_whole)
{
    /* It takes seconds, and the data goes the same way under both protocols. */
    REQUIRE_LACK(UCM);
    if (!at_full_scale())
        set_variable("DAPL_MCM_MSG_MAX", provided(DIRECT) ? "1048576" : "9437184");
    struct pair pair = pair_connect(4);
    size_t size = MIN(pair.near->adapter->limits.max_rdma_size, pair.far->adapter->limits.max_rdma_size);
    struct buffer *local = buffer_new(pair.near->adapter, size), *target = buffer_new(pair.far->adapter, size);
    fill_pattern(local->bytes, size, 1);
    OK(post_receive(pair.far, whole(target), 1));
    OK(post_send(pair.near, whole(local), 1));
    EXPECT_TRANSFER(pair.near->requests, 1, size);
    EXPECT_TRANSFER(pair.far->receives, 1, size);
    CHECK_PATTERN(target->bytes, size, 1);

    fill_pattern(local->bytes, size, 2);
    OK(post_write(pair.near, whole(local), remote(target), 2));
    EXPECT_TRANSFER(pair.near->requests, 2, size);
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_PATTERN(target->bytes, size, 2);

    if (provided(READS)) {
        memset(local->bytes, 0, size);
        OK(post_read(pair.near, whole(local), remote(target), 3));
        EXPECT_TRANSFER(pair.near->requests, 3, size);
        CHECK_PATTERN(local->bytes, size, 2);
    }
    note("%zu MiB", size / MIB);
}

/* The length is judged before any key, so the segments need not lie in their region. */
static void check_refused(struct pair pair, DAT_RETURN posted)
{
    REFUSED(posted, DAT_LENGTH_ERROR);
    CHECK_EMPTY(pair.near->requests);
    CHECK_EMPTY(pair.far->receives);
}

CASE_THAT_IS(NOISY, one_byte_more_is_refused)
{
    for (int as_write = 0; as_write < 2; as_write++) {
        struct pair pair = pair_connect(4);
        size_t size = (size_t)pair.near->adapter->limits.max_rdma_size + 1;
        struct buffer *local = buffer_new(pair.near->adapter, 64), *target = buffer_new(pair.far->adapter, 64);
        DAT_LMR_TRIPLET all = segment(local, 0, size);
        local->bytes[0] = 1;
        OK(post_receive(pair.far, whole(target), 1));
        check_refused(pair, as_write ? post_write(pair.near, all, remote(target), 1) : post_send(pair.near, all, 1));
        CHECK_EQUAL(target->bytes[0], 0);
    }
}

/* Cut to 32 bits, their sum would be 8. */
CASE_THAT_IS(NOISY, segments_that_sum_past_32_bits_are_refused)
{
    for (int operation = 0; operation < (provided(READS) ? 3 : 2); operation++) {
        trying("operation %d", operation);
        struct pair pair = pair_connect(4);
        struct buffer *local = buffer_new(pair.near->adapter, 64), *target = buffer_new(pair.far->adapter, 64);
        local->bytes[0] = 1;
        DAT_LMR_TRIPLET piece = segment(local, 0, 1024 * MIB + 2), pieces[] = {piece, piece, piece, piece};
        DAT_RMR_TRIPLET range = remote(target);
        DAT_EP_HANDLE ep = pair.near->ep;
        OK(post_receive(pair.far, whole(target), 1));
        check_refused(pair, operation == 0   ? dat_ep_post_send(ep, 4, pieces, cookie(1), 0)
                            : operation == 1 ? dat_ep_post_rdma_write(ep, 4, pieces, cookie(1), &range, 0)
                                             : dat_ep_post_rdma_read(ep, 4, pieces, cookie(1), &range, 0));
        CHECK_EQUAL(target->bytes[0], 0);
        CHECK_EQUAL(local->bytes[0], 1);
    }
}

static DAT_COUNT deepest_queue(void)
{
    DAT_COUNT near = adapter_open(near_name)->limits.max_dto_per_ep;
    DAT_COUNT far = adapter_open(far_name)->limits.max_dto_per_ep;
    return MIN(MIN(near, far), (DAT_COUNT)scaled(4096));
}

CASE(thousands_of_requests_may_be_outstanding)
{
    enum { SIZE = 1000 };
    uint64_t depth = (uint64_t)deepest_queue();
    struct pair pair = pair_connect((DAT_COUNT)depth);
    struct buffer *source = buffer_new(pair.near->adapter, depth * SIZE);
    struct buffer *sink = buffer_new(pair.far->adapter, depth * SIZE);
    for (int sends_first = 0; sends_first < 2; sends_first++) {
        fill_pattern(source->bytes, source->size, sends_first);
        for (int turn = 0; turn < 2; turn++)
            for (uint64_t id = 0; id < depth; id++)
                OK(turn == sends_first ? post_receive(pair.far, segment(sink, id * SIZE, SIZE), id)
                                       : post_send(pair.near, segment(source, id * SIZE, SIZE), id));
        for (uint64_t id = 0; id < depth; id++)
            EXPECT_TRANSFER(pair.near->requests, id, SIZE);
        for (uint64_t id = 0; id < depth; id++)
            EXPECT_TRANSFER(pair.far->receives, id, SIZE);
        CHECK_PATTERN(sink->bytes, sink->size, sends_first);
    }
    note("%" PRIu64 " deep", depth);
}

CASE(more_reads_may_be_posted_than_may_be_in_flight)
{
    enum { SIZE = 3000, READS_POSTED = 64 };
    REQUIRE(READS);
    struct pair pair = pair_connect(READS_POSTED);
    struct buffer *sink = buffer_new(pair.near->adapter, READS_POSTED * SIZE);
    struct buffer *source = buffer_new(pair.far->adapter, READS_POSTED * SIZE);
    fill_pattern(source->bytes, source->size, 1);
    for (uint64_t id = 0; id < READS_POSTED; id++)
        OK(post_read(pair.near, segment(sink, id * SIZE, SIZE), within(remote(source), id * SIZE, SIZE), id));
    for (uint64_t id = 0; id < READS_POSTED; id++)
        EXPECT_TRANSFER(pair.near->requests, id, SIZE);
    CHECK_PATTERN(sink->bytes, sink->size, 1);
}
