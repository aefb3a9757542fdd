/* Reads and atomics that pass through the daemon. c-tests/cases has what holds for them on every path. */
#include "support/daemon.h"

enum { MARK = 0xee };

CASE(long_reads_of_several_segments_cross_in_both_directions)
{
    enum { EACH = 3, SIZE = MIB + 4321, FIRST = 7, SECOND = 200000 };
    struct pair pair = pair_connect(EACH);
    struct endpoint *ends[] = {pair.near, pair.far};
    struct buffer *sinks[2], *sources[2];
    for (int end = 0; end < 2; end++) {
        sinks[end] = buffer_new(ends[end]->adapter, EACH * SIZE);
        sources[end] = buffer_new(ends[1 - end]->adapter, EACH * SIZE);
        fill_pattern(sources[end]->bytes, EACH * SIZE, end);
    }
    for (size_t id = 0; id < 2 * EACH; id++) {
        size_t end = id % 2, start = id / 2 * SIZE;
        DAT_LMR_TRIPLET into[] = {segment(sinks[end], start, FIRST), segment(sinks[end], start + FIRST, SECOND),
                                  segment(sinks[end], start + FIRST + SECOND, SIZE - FIRST - SECOND)};
        DAT_RMR_TRIPLET from = within(remote(sources[end]), start, SIZE);
        OK(dat_ep_post_rdma_read(ends[end]->ep, COUNT(into), into, cookie(id), &from, 0));
    }
    for (size_t id = 0; id < 2 * EACH; id++)
        EXPECT_TRANSFER(ends[id % 2]->requests, id, SIZE);
    for (int end = 0; end < 2; end++)
        CHECK_PATTERN(sinks[end]->bytes, EACH * SIZE, end);
    AWAIT(daemon_figure("send_pool_bytes") + daemon_figure("receive_pool_bytes") == 0);
}

CASE(a_fenced_send_carries_what_was_read)
{
    struct pair pair = pair_connect(4);
    struct buffer *relay = buffer_new(pair.near->adapter, MIB);
    struct buffer *source = buffer_new(pair.far->adapter, MIB), *sink = buffer_new(pair.far->adapter, MIB);
    for (size_t size = 1; size <= MIB; size *= 16) {
        trying("%zu bytes", size);
        DAT_LMR_TRIPLET part = segment(relay, 0, size);
        fill_pattern(source->bytes, size, size);
        OK(post_receive(pair.far, whole(sink), 3));
        OK(post_read(pair.near, part, remote(source), 1));
        OK(dat_ep_post_send(pair.near->ep, 1, &part, cookie(2), DAT_COMPLETION_BARRIER_FENCE_FLAG));
        EXPECT_TRANSFER(pair.near->requests, 1, size);
        EXPECT_TRANSFER(pair.near->requests, 2, size);
        EXPECT_TRANSFER(pair.far->receives, 3, size);
        CHECK_PATTERN(sink->bytes, size, size);
    }
}

/* It matters most with eager completion, which would otherwise let the writes pass. */
CASE(a_later_success_stands_for_a_suppressed_read)
{
    struct pair pair = pair_connect(8);
    struct buffer *local = buffer_new(pair.near->adapter, MIB + 8), *target = buffer_new(pair.far->adapter, MIB + 8);
    for (size_t size = 0; size <= MIB; size = size ? size * 32 : 1) {
        trying("%zu bytes", size);
        DAT_LMR_TRIPLET into = segment(local, 0, size), word = segment(local, MIB, 8);
        DAT_RMR_TRIPLET from = remote(target), to = within(from, MIB, 8);
        fill_pattern(target->bytes, size, size);
        OK(dat_ep_post_rdma_read(pair.near->ep, 1, &into, cookie(0), &from, DAT_COMPLETION_SUPPRESS_FLAG));
        OK(post_write(pair.near, word, to, 1));
        OK(post_read(pair.near, segment(local, 0, 0), from, 2));
        OK(post_write(pair.near, word, to, 3));
        CHECK_TRANSFER(POLL_EVENT(pair.near->requests), 1, 8);
        CHECK_PATTERN(local->bytes, size, size);
        EXPECT_TRANSFER(pair.near->requests, 2, 0);
        EXPECT_TRANSFER(pair.near->requests, 3, 8);
    }
}

CASE_THAT_IS(NOISY, a_read_that_has_ended_writes_no_more)
{
    enum { EACH = 4 };
    struct adapter *near = adapter_open(near_name), *far = adapter_open(far_name);
    struct buffer *sink = buffer_new(near, EACH * MIB), *source = buffer_new(far, MIB);
    fill_pattern(source->bytes, MIB, 1);
    for (size_t round = 0; round < 4 + scaled(20); round++) {
        struct pair pair = {endpoint_new(near, EACH), endpoint_new(far, EACH)};
        connect_endpoints(pair.near, pair.far);
        for (size_t id = 0; id < EACH; id++)
            OK(post_read(pair.near, segment(sink, id * MIB, MIB), remote(source), id));
        sleep_us(mix(round) % 2000);
        if (round % 2) {
            endpoint_free(pair.near);
        } else {
            OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_ABRUPT_FLAG));
            for (size_t id = 0; id < EACH; id++) {
                DAT_DTO_COMPLETION_EVENT_DATA completion = completion_of(POLL_EVENT(pair.near->requests));
                CHECK_EQUAL(completion.user_cookie.as_64, id);
                if (completion.status == DAT_DTO_SUCCESS)
                    CHECK_PATTERN(sink->bytes + id * MIB, MIB, 1);
            }
        }
        memset(sink->bytes, MARK, sink->size);
        WAIT_EVENT(pair.far->connections);
        CHECK_FILLED(sink->bytes, sink->size, MARK);
    }
}

CASE_THAT_IS(NOISY, no_result_lands_after_one_that_could_not)
{
    struct pair pair = pair_connect(4);
    struct adapter *near = pair.near->adapter;
    struct buffer *before = buffer_new(near, 64), *after = buffer_new(near, 64);
    struct buffer *locked = buffer_new_with(near, near->pz, 64, DAT_MEM_PRIV_LOCAL_READ_FLAG);
    struct buffer *source = buffer_new(pair.far->adapter, 64);
    fill_pattern(source->bytes, 64, 1);
    OK(post_read(pair.near, whole(before), remote(source), 1));
    OK(post_read(pair.near, whole(locked), remote(source), 2));
    OK(post_read(pair.near, whole(after), remote(source), 3));
    EXPECT_TRANSFER(pair.near->requests, 1, 64);
    EXPECT_STATUS(pair.near->requests, 2, DAT_DTO_ERR_LOCAL_PROTECTION);
    EXPECT_STATUS(pair.near->requests, 3, DAT_DTO_ERR_FLUSHED);
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_BROKEN);
    CHECK_PATTERN(before->bytes, 64, 1);
    CHECK_FILLED(locked->bytes, 64, 0);
    CHECK_FILLED(after->bytes, 64, 0);
}
