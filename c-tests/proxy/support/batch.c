#include "batch.h"

enum { GAP = 3, MOST_PIECES = 4 };

struct batch *batch_new(struct endpoint *from, struct endpoint *to, size_t room)
{
    struct batch *batch = allocate(1, sizeof *batch);
    room += GAP * MOST_IN_A_BATCH;
    *batch = (struct batch){from, to, buffer_new(from->adapter, room), buffer_new(to->adapter, room), .seed = (uintptr_t)batch};
    return batch;
}

void batch_add(struct batch *batch, struct item item)
{
    CHECK(batch->count < MOST_IN_A_BATCH);
    batch->items[batch->count++] = item;
}

/* Cuts the item's range into pieces that grow, or with `shrinking` that shrink. */
static int split(DAT_LMR_TRIPLET pieces[], const struct buffer *buffer, size_t offset, struct item item, bool shrinking)
{
    size_t count = item.pieces ? (size_t)item.pieces : 1, start = 0;
    for (size_t index = 1; index <= count; index++) {
        size_t share = shrinking ? count * count - (count - index) * (count - index) : index * index;
        size_t end = item.size * share / (count * count);
        pieces[index - 1] = segment(buffer, offset + start, end - start);
        start = end;
    }
    return item.size ? (int)count : 0;
}

static void post(struct batch *batch, uint64_t index, size_t offset)
{
    struct item item = batch->items[index];
    DAT_LMR_TRIPLET pieces[MOST_PIECES];
    if (item.form != WRITE) {
        int count = item.form == SEND ? split(pieces, batch->target, offset, item, true) : 0;
        OK(dat_ep_post_recv(batch->to->ep, count, pieces, cookie(index), 0));
    }
    int count = split(pieces, batch->source, offset, item, false);
    DAT_RMR_TRIPLET to = within(remote(batch->target), offset, item.size);
    if (item.form == SEND)
        OK(dat_ep_post_send(batch->from->ep, count, pieces, cookie(index), 0));
    else if (item.form == WRITE)
        OK(dat_ep_post_rdma_write(batch->from->ep, count, pieces, cookie(index), &to, 0));
    else
        OK(dat_ib_post_rdma_write_immed(batch->from->ep, count, pieces, cookie(index), &to, (uint32_t)mix(index), 0));
}

#define FOR_EACH_ITEM(batch, index, offset) \
    for (size_t index = 0, offset = 0; index < (batch)->count; offset += (batch)->items[index++].size + GAP)

static void name_item(const struct batch *batch, size_t index)
{
    struct item item = batch->items[index];
    trying("item %zu: form %d, %zu bytes, %d pieces", index, item.form, item.size, item.pieces);
}

void batch_post(struct batch *batch)
{
    batch_add(batch, (struct item){.form = SEND});
    FOR_EACH_ITEM(batch, index, offset) {
        size_t size = batch->items[index].size;
        CHECK(offset + size + GAP <= batch->source->size);
        fill_pattern(batch->source->bytes + offset, size, batch->seed + index);
        memset(batch->target->bytes + offset, 0, size + GAP);
    }
    FOR_EACH_ITEM(batch, index, offset) {
        name_item(batch, index);
        post(batch, index, offset);
    }
}

void batch_verify(struct batch *batch)
{
    FOR_EACH_ITEM(batch, index, offset) {
        struct item item = batch->items[index];
        name_item(batch, index);
        EXPECT_TRANSFER(batch->from->requests, index, item.size);
        if (item.form == WRITE)
            continue;
        DAT_EVENT arrival = EXPECT_TRANSFER(batch->to->receives, index, item.size);
        if (item.form == WRITE_WITH_IMMEDIATE)
            CHECK_EQUAL(extension_of(arrival).val.immed.data, (uint32_t)mix(index));
        CHECK_PATTERN(batch->target->bytes + offset, item.size, batch->seed + index);
    }
    FOR_EACH_ITEM(batch, index, offset) {
        size_t size = batch->items[index].size;
        name_item(batch, index);
        CHECK_PATTERN(batch->target->bytes + offset, size, batch->seed + index);
        CHECK_FILLED(batch->target->bytes + offset + size, GAP, 0);
    }
    batch->seed += batch->count;
    batch->count = 0;
}

void batch_run(struct batch *batch)
{
    batch_post(batch);
    batch_verify(batch);
}
