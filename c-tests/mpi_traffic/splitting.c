/* Phase 7: one huge message each way between ranks 0 and 1, with a registration for each segment. */

/* Rank 1 offers each segment, and rank 0 writes or reads it. */
static void move_in_segments(uint8_t *bytes, size_t size, enum direction direction, size_t step)
{
    struct link *link = &links[1 - rank];
    step = MIN(step, adapter.offer.rdma_size);
    for (uint32_t index = 0; index * step < size; index++) {
        size_t offset = index * step;
        struct region segment = register_range(bytes + offset, MIN(step, size - offset));
        if (rank == 0) {
            post_rdma(link, direction, segment, receive(link, RANGE, index, 0), step);
            drain(link);
            send_payload(link, DONE, index, 0);
        } else {
            send_range(link, index, segment);
            receive(link, DONE, index, 0);
        }
        OK(dat_lmr_free(segment.lmr));
    }
}

static void split_message(uint8_t *bytes, size_t size, enum direction direction, size_t step)
{
    bool is_source = rank == (direction == READ);
    if (is_source)
        fill(bytes, size, 1 - rank, direction);
    move_in_segments(bytes, size, direction, step);
    if (!is_source)
        verify(bytes, size, 1 - rank, direction);
}

static enum outcome splitting(void)
{
    if (rank < 2) {
        size_t size = 32 * large_unit() + 5;
        uint8_t *bytes = memory_new(size, 3 * rank);
        split_message(bytes, size, WRITE, large_unit());
        if (adapter.offer.reads)
            split_message(bytes, size, READ, 8 * large_unit());
        memory_free(bytes, size);
    }
    return outcome_for_reads();
}
