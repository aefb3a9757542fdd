/*
 * Phase 2: MPICH's eager ring. A message is one write of three pieces. The receiver sees its head
 * word, then spins on its tail byte. Credits go back through the ring.
 */

enum { TAIL_FLAG = 0x55, UNREPORTED_LIMIT = 6, ONE_WAY_MESSAGES = 2 * HEAD_SLOTS };
enum slot_type { DATA_SLOT = 1, CREDIT_SLOT };

struct ring_header {
    uint64_t head; /* The type in bits 63-61, the credit in 47-32, the length in 15-0. */
    uint64_t sequence;
};

struct head_ring {
    struct link *link;
    /* Sequence numbers, which wrap: of the slots there, and of those here. */
    uint16_t sent, credited, released, reported;
    uint32_t data_sent, data_received;
    bool saw_piggybacked_credit, saw_explicit_credit;
};

static size_t head_payload_size(uint32_t number)
{
    static const size_t sizes[] = {0, 1, 15, 16, 47, 48, 448, 1000, 4079};
    return sizes[number % COUNT(sizes)];
}

static size_t tail_offset(size_t payload_size)
{
    size_t offset = 15;
    while (offset < sizeof(struct ring_header) + payload_size)
        offset = 2 * offset + 1;
    return offset;
}

/* `padding` is zeros, then the tail flag. */
static void head_ring_put(struct head_ring *ring, enum slot_type type, struct region padding)
{
    struct link *link = ring->link;
    size_t size = type == DATA_SLOT ? head_payload_size(ring->data_sent) : 0;
    size_t total = tail_offset(size) + 1, rest = total - sizeof(struct ring_header) - size;
    struct region memory = next_request(link), payload = slice(memory, 67, size);

    *(struct ring_header *)memory.bytes = (struct ring_header){
        (uint64_t)type << 61 | (uint64_t)ring->released << 32 | size, ring->sent};
    fill(payload.bytes, size, link->peer, ring->data_sent);

    DAT_LMR_TRIPLET pieces[3] = {as_local(slice(memory, 0, sizeof(struct ring_header)))};
    int count = 1;
    if (size)
        pieces[count++] = as_local(payload);
    pieces[count++] = as_local(slice(padding, padding.size - rest, rest));
    DAT_RMR_TRIPLET slot = remote_slice(areas[link->peer][HEAD_RING].there,
                                        ring->sent % HEAD_SLOTS * HEAD_SLOT_SIZE, total);
    OK(dat_ep_post_rdma_write(link->ep, count, pieces, request_cookie(link), &slot,
                              DAT_COMPLETION_DEFAULT_FLAG));
    ring->sent++;
    ring->reported = ring->released;
    ring->data_sent += type == DATA_SLOT;
}

/* Makes no DAT call. */
static bool head_ring_take(struct head_ring *ring)
{
    int peer = ring->link->peer;
    uint8_t *slot = areas[peer][HEAD_RING].here.bytes + ring->released % HEAD_SLOTS * HEAD_SLOT_SIZE;
    struct ring_header *header = (void *)slot;
    uint64_t head = __atomic_load_n(&header->head, __ATOMIC_ACQUIRE);
    if (head == 0)
        return false;

    enum slot_type type = head >> 61 == CREDIT_SLOT ? CREDIT_SLOT : DATA_SLOT;
    size_t size = type == DATA_SLOT ? head_payload_size(ring->data_received) : 0;
    size_t tail = tail_offset(size);
    uint16_t credit = head >> 32, gained = credit - ring->credited;
    ENSURE(head == ((uint64_t)type << 61 | (uint64_t)credit << 32 | size) &&
               gained <= (uint16_t)(ring->sent - ring->credited),
           "bad head 0x%016" PRIx64 " from rank %d, sequence %u", head, peer, ring->released);
    AWAIT(__atomic_load_n(&slot[tail], __ATOMIC_ACQUIRE) == TAIL_FLAG, "a tail flag");

    for (size_t offset = sizeof *header + size; offset < tail; offset++)
        ENSURE(slot[offset] == 0, "bad padding from rank %d, sequence %u, offset %zu", peer,
               ring->released, offset);
    verify(slot + sizeof *header, size, peer, ring->data_received);
    ENSURE(header->sequence == ring->released, "rank %d sent sequence %" PRIu64 ", not %u", peer,
           header->sequence, ring->released);

    header->head = 0;
    for (size_t offset = 15; offset <= tail; offset = 2 * offset + 1)
        slot[offset] = 0;
    ring->released++;
    ring->credited = credit;
    ring->data_received += type == DATA_SLOT;
    ring->saw_explicit_credit |= type == CREDIT_SLOT;
    ring->saw_piggybacked_credit |= type == DATA_SLOT && gained;
    return true;
}

static int free_slots(const struct head_ring *ring)
{
    return HEAD_SLOTS - (uint16_t)(ring->sent - ring->credited);
}

/* Returns whether it did anything. */
static bool head_ring_turn(struct head_ring *ring, uint32_t count, struct region padding)
{
    uint16_t sent = ring->sent, released = ring->released;
    while (head_ring_take(ring))
        ;
    /* The higher rank only listens at first, so that its credits have nothing to ride on. */
    if (rank < ring->link->peer || ring->data_received >= ONE_WAY_MESSAGES)
        /* The last slot is kept for credits: two full rings could never drain. */
        while (ring->data_sent < count && free_slots(ring) > 1)
            head_ring_put(ring, DATA_SLOT, padding);
    if ((uint16_t)(ring->released - ring->reported) > UNREPORTED_LIMIT && free_slots(ring) > 0)
        head_ring_put(ring, CREDIT_SLOT, padding);
    return ring->sent != sent || ring->released != released;
}

static void check_head_ring_at_rest(struct head_ring *ring, uint32_t count)
{
    int peer = ring->link->peer;
    while (head_ring_take(ring))
        ;
    ENSURE(ring->data_received == count, "rank %d sent %u messages", peer, ring->data_received);
    ENSURE(rank > peer || (ring->saw_explicit_credit && ring->saw_piggybacked_credit),
           "one kind of credit never came from rank %d", peer);
    for (int index = 0; index < HEAD_SLOTS; index++) {
        const uint8_t *slot = areas[peer][HEAD_RING].here.bytes + index * HEAD_SLOT_SIZE;
        uint64_t flags = ((const struct ring_header *)slot)->head;
        for (size_t offset = 15; offset < HEAD_SLOT_SIZE; offset = 2 * offset + 1)
            flags |= slot[offset];
        ENSURE(flags == 0, "a cleared flag came back in slot %d from rank %d", index, peer);
    }
}

static enum outcome head_tail_ring(void)
{
    uint32_t count = scaled(2000, 2 * ONE_WAY_MESSAGES);
    uint16_t first = MAX(65000, 65536 - (int)count / 2);
    struct region padding = region_new(HEAD_SLOT_SIZE, 0);
    padding.bytes[padding.size - 1] = TAIL_FLAG;
    struct head_ring rings[MAX_RANKS];
    FOR_EACH_PEER(peer)
        rings[peer] = (struct head_ring){.link = &links[peer], .sent = first, .credited = first,
                                         .released = first, .reported = first};

    struct patience patience = {0};
    for (bool finished = false; !finished; idle(&patience, "the rings to move")) {
        finished = true;
        reap();
        FOR_EACH_PEER(peer) {
            if (head_ring_turn(&rings[peer], count, padding))
                patience.turns = 0;
            finished &= rings[peer].data_sent == count && rings[peer].data_received >= count;
        }
    }

    exchange_with_all(DONE, 0);
    FOR_EACH_PEER(peer)
        check_head_ring_at_rest(&rings[peer], count);
    drain_all();
    region_free(padding);
    return PASSED;
}
