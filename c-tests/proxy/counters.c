/* Known runs between two MFO clients of a daemon that has no others. */
#include "support/batch.h"
#include "support/daemon.h"

struct count {
    const char *name;
    uint64_t rise;
};

static void check_rises(struct batch *batch, const struct count counts[], size_t length)
{
    uint64_t before[length];
    for (size_t index = 0; index < length; index++)
        before[index] = daemon_figure(counts[index].name);
    batch_run(batch);
    AWAIT(daemon_figure("send_pool_bytes") == 0);
    for (size_t index = 0; index < length; index++) {
        trying("%s", counts[index].name);
        CHECK_EQUAL(daemon_figure(counts[index].name) - before[index], counts[index].rise);
    }
}

static struct batch *connected_batch(void)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    return batch_new(pair.near, pair.far, 8 * SEGMENT);
}

static void check_reads(struct batch *batch, size_t size, uint64_t reads, uint64_t segments)
{
    batch_add(batch, (struct item){WRITE, size, 1});
    /* The batch ends with an empty send, which is done without a read. */
    struct count counts[] = {{"MCM_QP_READ", reads}, {"MCM_QP_READ_DONE", segments + 1}};
    check_rises(batch, counts, COUNT(counts));
}

CASE(a_segment_is_read_from_96_bytes_on)
{
    struct batch *batch = connected_batch();
    check_reads(batch, 1, 0, 1);
    check_reads(batch, 95, 0, 1);
    check_reads(batch, 96, 1, 1);
    check_reads(batch, SEGMENT + 95, 1, 2);
    check_reads(batch, SEGMENT + 96, 2, 2);
    check_reads(batch, 8 * SEGMENT, 8, 8);
}

/* The suite runs this one with `proxy_inline 0`. */
CASE(with_no_inline_path_every_byte_is_read)
{
    check_reads(connected_batch(), 1, 1, 1);
}

CASE(a_known_run)
{
    static const struct item items[] = {{SEND, 10, 1},   {SEND, 256, 1},  {SEND, 257, 1},
                                        {WRITE, 256, 1}, {WRITE, 257, 1}, {WRITE, 3 * SEGMENT, 1}};
    static const struct count counts[] = {
        {"MCM_MX_SEND_INLINE", 3},  {"MCM_MX_SEND", 1},        {"MCM_MX_WRITE_INLINE", 1},
        {"MCM_MX_WRITE", 2},        {"MCM_MX_WRITE_SEG", 4},   {"MCM_QP_READ", 7},
        {"MCM_QP_READ_DONE", 9},    {"MCM_SCIF_READ_FROM", 5}, {"MCM_SCIF_READ_FROM_DONE", 5},
        {"MCM_SCIF_WRITE_TO", 8},   {"MCM_SCIF_WRITE_TO_DONE", 8}, {"MCM_MX_MR_STALL", 0},
        {"bytes_out", 1036 + 3 * SEGMENT}, {"bytes_in", 1036 + 3 * SEGMENT},
    };
    struct batch *batch = connected_batch();
    for (size_t index = 0; index < COUNT(items); index++)
        batch_add(batch, items[index]);
    check_rises(batch, counts, COUNT(counts));
}

static int stalled_requests(void)
{
    int count;
    FILE *sum = popen("build/bin/dapl-info proxy \"$PROXY_SOCKET\" --json |"
                      "jq '[.ports[].clients[].stalled_requests] | add'", "r");
    CHECK(sum && fscanf(sum, "%d", &count) == 1 && pclose(sum) == 0);
    return count;
}

CASE(sends_that_find_no_receive_are_stalled)
{
    struct pair pair = pair_connect(4);
    struct buffer *from = buffer_new(pair.near->adapter, 8), *to = buffer_new(pair.far->adapter, 8);
    for (int send = 0; send < 3; send++)
        OK(post_send(pair.near, whole(from), send));
    AWAIT(stalled_requests() == 3);
    for (int send = 0; send < 3; send++) {
        OK(post_receive(pair.far, whole(to), send));
        EXPECT_TRANSFER(pair.near->requests, send, 8);
    }
    CHECK_EQUAL(stalled_requests(), 0);
}
