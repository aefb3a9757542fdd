/* Phases 5 and 6: large messages round the ring of ranks, by read and by write. */

enum { SIZE_CLASSES = 4, MESSAGES_PER_SIZE = 4 };

static struct link *next_link(void)
{
    return &links[(rank + 1) % ranks];
}

static struct link *previous_link(void)
{
    return &links[(rank + ranks - 1) % ranks];
}

static size_t large_unit(void)
{
    return scaled(MIB, 32 * KIB);
}

struct buffers {
    struct region source, target;
};

static struct buffers rendezvous_buffers(uint32_t sequence)
{
    const size_t sizes[SIZE_CLASSES] = {4097, 65536, large_unit() + 3, 4 * large_unit()};
    static const size_t offsets[] = {0, 1, 7};
    size_t size = sizes[sequence / MESSAGES_PER_SIZE];
    struct buffers buffers = {region_new(size, offsets[sequence % 3]),
                              region_new(size, offsets[sequence / 3 % 3])};
    fill(buffers.source.bytes, size, next_link()->peer, sequence);
    return buffers;
}

static void read_batch(uint32_t first)
{
    struct link *next = next_link(), *previous = previous_link();
    struct buffers buffers[MESSAGES_PER_SIZE];
    DAT_RMR_TRIPLET sources[MESSAGES_PER_SIZE];
    for (int index = 0; index < MESSAGES_PER_SIZE; index++) {
        buffers[index] = rendezvous_buffers(first + index);
        send_range(next, first + index, buffers[index].source);
    }
    for (int index = 0; index < MESSAGES_PER_SIZE; index++)
        sources[index] = receive(previous, RANGE, first + index, 0);

    /* In halves: eight reads at once, against a limit of four. */
    for (int index = 0; index < MESSAGES_PER_SIZE; index++)
        post_rdma(previous, READ, buffers[index].target, sources[index],
                  (buffers[index].target.size + 1) / 2);
    drain(previous);
    send_payload(previous, DONE, first, 0);

    receive(next, DONE, first, 0);
    for (int index = 0; index < MESSAGES_PER_SIZE; index++)
        memset(buffers[index].source.bytes, 0xff, buffers[index].source.size);
    barrier();
    for (int index = 0; index < MESSAGES_PER_SIZE; index++) {
        struct region target = buffers[index].target;
        verify(target.bytes, target.size, previous->peer, first + index);
        region_free(target);
        region_free(buffers[index].source);
    }
}

static enum outcome read_rendezvous(void)
{
    if (!adapter.offer.reads)
        return SKIPPED_FOR_READS;
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++)
        read_batch(size_class * MESSAGES_PER_SIZE);
    return PASSED;
}

static void write_and_finish(uint32_t sequence, struct region source)
{
    struct link *next = next_link();
    send_payload(next, REQUEST_TO_SEND, sequence, 0);
    post_rdma(next, WRITE, source, receive(next, RANGE, sequence, 0), large_unit());
    if (sequence % 2)
        word_ring_put(next, sequence, 0);
    else
        send_payload(next, DONE, sequence, 0);
    drain(next);
}

static void await_finish(uint32_t sequence, struct region target)
{
    struct link *previous = previous_link();
    receive(previous, REQUEST_TO_SEND, sequence, 0);
    send_range(previous, sequence, target);
    if (sequence % 2)
        AWAIT(word_ring_take(previous->peer, sequence, 0), "a finish in the ring");
    else
        receive(previous, DONE, sequence, 0);
    verify(target.bytes, target.size, previous->peer, sequence);
}

static enum outcome write_rendezvous(void)
{
    for (uint32_t sequence = 0; sequence < SIZE_CLASSES * MESSAGES_PER_SIZE; sequence++) {
        struct buffers buffers = rendezvous_buffers(sequence);
        /* Ranks take turns, so that a receiver is already polling when its finish lands. */
        if (rank % 2 == 0)
            write_and_finish(sequence, buffers.source);
        await_finish(sequence, buffers.target);
        if (rank % 2 == 1)
            write_and_finish(sequence, buffers.source);
        region_free(buffers.source);
        region_free(buffers.target);
    }
    return PASSED;
}
