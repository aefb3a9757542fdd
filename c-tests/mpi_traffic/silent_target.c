/* Phase 4: writes land and reads are answered while the odd ranks make no DAT call. */

enum { BLOCK_SIZE = 64 * KIB, BLOCK_BATCH = 8, READ_SEQUENCES = 1 << 20 };

static struct region block_of(struct region region, size_t index)
{
    return slice(region, index * BLOCK_SIZE, BLOCK_SIZE);
}

static void be_silent(struct link *link, size_t count)
{
    struct region written = region_new(count * BLOCK_SIZE, 0);
    struct region read = region_new(count * BLOCK_SIZE, 0), flag = region_new(sizeof(uint64_t), 0);
    for (size_t index = 0; index < count; index++)
        fill(block_of(read, index).bytes, BLOCK_SIZE, link->peer, READ_SEQUENCES + index);
    send_range(link, 0, written);
    send_range(link, 1, read);
    send_range(link, 2, flag);
    drain(link);

    barrier();
    AWAIT(__atomic_load_n((uint64_t *)flag.bytes, __ATOMIC_ACQUIRE), "the flag, with no DAT call");
    for (size_t index = count; index-- > 0;)
        verify(block_of(written, index).bytes, BLOCK_SIZE, link->peer, index);
    barrier();

    region_free(written);
    region_free(read);
    region_free(flag);
}

static void work_on_silent(struct link *link, size_t count)
{
    DAT_RMR_TRIPLET written = receive(link, RANGE, 0, 0);
    DAT_RMR_TRIPLET read = receive(link, RANGE, 1, 0);
    DAT_RMR_TRIPLET flag = receive(link, RANGE, 2, 0);
    struct region out = region_new(BLOCK_BATCH * BLOCK_SIZE, 0), in = region_new(out.size, 0);

    barrier();
    for (size_t first = 0; first < count; first += BLOCK_BATCH) {
        size_t batch = MIN(BLOCK_BATCH, count - first), offset = first * BLOCK_SIZE;
        size_t size = batch * BLOCK_SIZE;
        for (size_t index = 0; index < batch; index++)
            fill(block_of(out, index).bytes, BLOCK_SIZE, link->peer, first + index);
        post_rdma(link, WRITE, slice(out, 0, size), remote_slice(written, offset, size), BLOCK_SIZE);
        if (adapter.offer.reads)
            post_rdma(link, READ, slice(in, 0, size), remote_slice(read, offset, size), BLOCK_SIZE);
        drain(link);
        for (size_t index = 0; adapter.offer.reads && index < batch; index++)
            verify(block_of(in, index).bytes, BLOCK_SIZE, link->peer,
                   READ_SEQUENCES + first + index);
    }
    /* This side falls silent too: a posted request must proceed by itself. */
    write_word(link, flag, 1);
    barrier();

    region_free(out);
    region_free(in);
}

static enum outcome outcome_for_reads(void)
{
    return adapter.offer.reads ? PASSED : PASSED_WITHOUT_READS;
}

static enum outcome silent_target(void)
{
    size_t count = scaled(200, BLOCK_BATCH);
    if (rank % 2) {
        be_silent(&links[rank - 1], count);
    } else if (rank + 1 < ranks) {
        work_on_silent(&links[rank + 1], count);
    } else {
        barrier();
        barrier();
    }
    return outcome_for_reads();
}
