/* Verified data between two roles. The near end sends, so each order of the names is one pair. */
#include "support/batch.h"

static struct batch *connected_batch(size_t room)
{
    struct pair pair = pair_connect(MOST_IN_A_BATCH + 1);
    return batch_new(pair.near, pair.far, room);
}

static void carry_in_each_form(struct batch *batch, size_t size, int pieces)
{
    for (enum form form = 0; form < FORMS; form++)
        batch_add(batch, (struct item){form, size, pieces});
    batch_run(batch);
}

CASE(sizes_around_each_limit)
{
    static const size_t sizes[] = {0, 1, 94, 95, 96, 97, 255, 256, 257, SEGMENT - 1, SEGMENT, SEGMENT + 1};
    struct batch *batch = connected_batch(FORMS * (SEGMENT + 1));
    struct batch *back = batch_new(batch->to, batch->from, FORMS * (SEGMENT + 1));
    for (size_t index = 0; index < COUNT(sizes); index++) {
        carry_in_each_form(batch, sizes[index], 1);
        carry_in_each_form(back, sizes[index], 1);
    }
}

CASE(eight_mebibytes)
{
    struct batch *batch = connected_batch(8 * MIB);
    for (enum form form = 0; form < FORMS; form++) {
        batch_add(batch, (struct item){form, 8 * MIB, 1});
        batch_run(batch);
    }
}

CASE(several_segments)
{
    static const size_t sizes[] = {3, 95, 200, 5000, 2 * SEGMENT + 50};
    struct batch *batch = connected_batch(FORMS * 3 * SEGMENT);
    for (size_t index = 0; index < COUNT(sizes); index++)
        for (int pieces = 2; pieces <= 4; pieces++)
            carry_in_each_form(batch, sizes[index], pieces);
}

/* More descriptors than the deepest ring has slots. */
CASE(inline_and_read_traffic_wraps_the_rings)
{
    struct batch *batch = connected_batch(MOST_IN_A_BATCH * 2000);
    uint64_t random = 1;
    for (int round = 0; round < (scaled(2) == 2 ? 4 : 2); round++) {
        while (batch->count < MOST_IN_A_BATCH - 1)
            batch_add(batch, (struct item){draw(&random, FORMS), draw(&random, draw(&random, 2) ? 96 : 2000), 1});
        batch_run(batch);
    }
}

CASE(an_inline_write_does_not_overtake_a_read_one)
{
    struct batch *batch = connected_batch(SEGMENT + 1);
    uint8_t *source = batch->source->bytes;
    memset(source, 1, SEGMENT);
    source[SEGMENT] = 2;
    DAT_RMR_TRIPLET target = remote(batch->target);
    OK(post_write(batch->from, segment(batch->source, 0, SEGMENT), within(target, 0, SEGMENT), 0));
    OK(post_write(batch->from, segment(batch->source, SEGMENT, 1), within(target, 100, 1), 1));
    EXPECT_TRANSFER(batch->from->requests, 0, SEGMENT);
    EXPECT_TRANSFER(batch->from->requests, 1, 1);
    CHECK_CARRIES(batch->from, batch->to);
    CHECK_FILLED(batch->target->bytes + 100, 1, 2);
    CHECK_FILLED(batch->target->bytes + 101, SEGMENT - 101, 1);
}
