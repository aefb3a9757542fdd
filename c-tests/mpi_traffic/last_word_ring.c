/*
 * Phase 3: MVAPICH2's eager ring. A message ends against its slot's last word, the only thing that
 * the receiver polls. When the ring is full, messages go by send, and sequence numbers merge the two.
 */

/* Some receives stay free for the messages that end the phase. */
enum { SEND_CREDITS = RECEIVE_DEPTH - 4 };

struct trailer {
    uint32_t sequence; /* The message's last four bytes. */
    uint32_t length;   /* The flag. */
};

enum { MAX_RING_PAYLOAD = WORD_SLOT_SIZE - sizeof(struct trailer) };

static struct {
    uint32_t written, taken;
} word_rings[MAX_RANKS];

static size_t end_of_word_slot(uint32_t number)
{
    return (number % WORD_SLOTS + 1) * WORD_SLOT_SIZE;
}

static struct trailer *trailer_of(int peer, uint32_t number)
{
    return (struct trailer *)(areas[peer][WORD_RING].here.bytes + end_of_word_slot(number)) - 1;
}

static void word_ring_put(struct link *link, uint32_t sequence, size_t payload_size)
{
    struct trailer trailer = {sequence, payload_size + sizeof sequence};
    struct region message = slice(next_request(link), 0, payload_size + sizeof trailer);
    fill(message.bytes, payload_size, link->peer, sequence);
    memcpy(message.bytes + payload_size, &trailer, sizeof trailer);
    size_t offset = end_of_word_slot(word_rings[link->peer].written++) - message.size;
    post_rdma(link, WRITE, message,
              remote_slice(areas[link->peer][WORD_RING].there, offset, message.size), SIZE_MAX);
}

/* Takes the ring's next message if it has come and is this one. Makes no DAT call. */
static bool word_ring_take(int peer, uint32_t sequence, size_t payload_size)
{
    struct trailer *trailer = trailer_of(peer, word_rings[peer].taken);
    uint32_t length = __atomic_load_n(&trailer->length, __ATOMIC_ACQUIRE);
    if (length == 0 || trailer->sequence > sequence)
        return false;
    ENSURE(trailer->sequence == sequence && length == payload_size + sizeof sequence,
           "a stale or torn flag from rank %d: sequence %u, length %u; expected %u, %zu", peer,
           trailer->sequence, length, sequence, payload_size + sizeof sequence);
    verify((uint8_t *)trailer - payload_size, payload_size, peer, sequence);
    trailer->length = 0;
    word_rings[peer].taken++;
    return true;
}

/* One direction's messages, and how many of them went by send. */
struct flow {
    uint32_t messages, sends;
};

/* The smallest, the largest, and then all sizes, with the small ones favoured. */
static size_t eager_size(uint32_t sequence)
{
    if (sequence < 2)
        return sequence * MAX_RING_PAYLOAD;
    uint64_t random = hash(options.key, sequence);
    return random % (MAX_RING_PAYLOAD + 1) >> (random >> 32) % 4 * 3;
}

static bool send_eager(struct link *link, struct flow *out)
{
    /* The peer's counts of what it has consumed: ring slots, then sends. */
    uint64_t credits =
        __atomic_load_n((uint64_t *)areas[link->peer][CREDIT_WORD].here.bytes, __ATOMIC_ACQUIRE);
    uint32_t slots_used = word_rings[link->peer].written - (uint32_t)(credits >> 32);
    uint32_t sends_used = out->sends - (uint32_t)credits;
    ENSURE(slots_used <= WORD_SLOTS && sends_used <= SEND_CREDITS,
           "a torn credit word from rank %d: 0x%016" PRIx64, link->peer, credits);

    if (slots_used < WORD_SLOTS) {
        word_ring_put(link, out->messages, eager_size(out->messages));
    } else if (sends_used < SEND_CREDITS) {
        send_payload(link, EAGER, out->messages, eager_size(out->messages));
        out->sends++;
    } else {
        return false;
    }
    out->messages++;
    return true;
}

static bool receive_eager(struct link *link, struct flow *in)
{
    const struct message *sent = peek_message(link);
    size_t size = eager_size(in->messages);
    if (sent && sent->kind == EAGER && sent->sequence == in->messages) {
        receive(link, EAGER, in->messages, size);
        in->sends++;
    } else if (!word_ring_take(link->peer, in->messages, size)) {
        ENSURE(!sent, "a send from rank %d overtook the write of sequence %u", link->peer,
               in->messages);
        return false;
    }
    in->messages++;
    return true;
}

/* Returns whether it did anything. */
static bool word_ring_turn(struct link *link, struct flow *in, struct flow *out, uint32_t count)
{
    uint32_t received = in->messages, sent = out->messages;
    while (in->messages < count && receive_eager(link, in))
        ;
    if (in->messages != received)
        write_word(link, areas[link->peer][CREDIT_WORD].there,
                   (uint64_t)word_rings[link->peer].taken << 32 | in->sends);
    while (out->messages < count && send_eager(link, out))
        ;
    return in->messages != received || out->messages != sent;
}

static enum outcome last_word_ring(void)
{
    uint32_t count = scaled(500, 2 * WORD_SLOTS);
    struct flow in[MAX_RANKS] = {0}, out[MAX_RANKS] = {0};

    /* Nobody receives yet, so every ring fills and the sends take over. */
    FOR_EACH_PEER(peer)
        while (send_eager(&links[peer], &out[peer]))
            ;
    barrier();

    struct patience patience = {0};
    for (bool finished = false; !finished; idle(&patience, "the rings to move")) {
        finished = true;
        reap();
        FOR_EACH_PEER(peer) {
            if (word_ring_turn(&links[peer], &in[peer], &out[peer], count))
                patience.turns = 0;
            finished &= in[peer].messages == count && out[peer].messages == count;
        }
    }

    exchange_with_all(DONE, 0);
    FOR_EACH_PEER(peer) {
        ENSURE(in[peer].sends >= SEND_CREDITS, "rank %d never fell back on sends", peer);
        for (int slot = 0; slot < WORD_SLOTS; slot++)
            ENSURE(trailer_of(peer, slot)->length == 0,
                   "a cleared flag came back in slot %d from rank %d", slot, peer);
    }
    return PASSED;
}
