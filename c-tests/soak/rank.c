/* One rank: it keeps calling each of the others, and answers whoever calls. */
#include "soak.h"

enum { MOST_LINKS = 128, MOST_MESSAGES = 1000 };

struct link {
    struct stream *stream;
    bool outbound; /* Only the caller ends a connection. */
    struct rank_board *peer;
    unsigned peer_life;
    uint64_t messages_wanted;
    double last_moved;
};

static struct rank_board *self;
static struct adapter *adapters[MOST_NAMES];
static struct link links[MOST_LINKS];
static size_t link_count;
static bool calling[RANKS];
static uint64_t random_state;

static struct stream *add_link(size_t name, struct link link)
{
    CHECK(link_count < MOST_LINKS);
    link.stream = stream_new(adapters[name], common_features());
    link.stream->probes = !provided(SHM);
    link.last_moved = now();
    links[link_count++] = link;
    return link.stream;
}

/* Gives the life that the contact belongs to, or 0 if the rank is between lives. */
static unsigned read_contact(struct rank_board *rank, size_t name, struct contact *contact)
{
    unsigned life = rank->life;
    *contact = rank->contacts[name];
    atomic_thread_fence(memory_order_acquire);
    return life % 2 && rank->life == life ? life : 0;
}

static void call_the_others(void)
{
    for (size_t rank = 0; rank < RANKS; rank++) {
        if (calling[rank] || &board->ranks[rank] == self)
            continue;
        struct link link = {.outbound = true, .peer = &board->ranks[rank]};
        size_t name = draw(&random_state, board->name_count);
        struct contact contact;
        if (!(link.peer_life = read_contact(link.peer, name, &contact)))
            continue;
        /* Some are closed at once, in mid-handshake. */
        link.messages_wanted = draw(&random_state, 8) ? draw(&random_state, MOST_MESSAGES) : 0;
        calling[rank] = true;
        stream_call(add_link(name, link), contact);
    }
}

static void answer_a_call(size_t name)
{
    enum { TELLING_BYTES = 8 };
    DAT_EVENT event;
    if (!try_event(adapters[name]->listener.evd, &event))
        return;
    DAT_CR_HANDLE cr = event.event_data.cr_arrival_event_data.cr_handle;
    DAT_CR_PARAM request;
    OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
    struct link link = {0};
    for (size_t rank = 0; rank < RANKS && !link.peer; rank++) {
        struct contact contact;
        link.peer_life = read_contact(&board->ranks[rank], name, &contact);
        if (link.peer_life && memcmp(&contact.address, request.remote_ia_address_ptr, TELLING_BYTES) == 0)
            link.peer = &board->ranks[rank];
    }
    OK(stream_accept(add_link(name, link), cr));
}

static void retire(struct link *link)
{
    struct stream *stream = link->stream;
    bool peer_died = !link->peer || link->peer->life != link->peer_life;
    if (!peer_died && link->outbound && !stream->closing)
        FAIL("a connection to a living rank ended with event %#x", stream->ending);
    /* On an adapter, a transfer may meet the closed queue pair before the disconnect request comes. */
    if (!peer_died && provided(SHM))
        CHECK_EQUAL(stream->ending, DAT_CONNECTION_EVENT_DISCONNECTED);
    self->bytes += stream->bytes;
    self->messages += stream->received;
    self->connections += link->outbound && stream->established;
    if (link->outbound)
        calling[link->peer - board->ranks] = false;
    stream_free(stream);
    *link = links[--link_count];
}

static bool tend(struct link *link)
{
    enum { STEPS_IN_A_TURN = 32 };
    struct stream *stream = link->stream;
    if (link->outbound && !stream->closing && !stream->ending &&
        (stream->received >= link->messages_wanted || board->rest))
        stream_disconnect(stream);
    int steps = 0;
    while (steps < STEPS_IN_A_TURN && stream_step(stream))
        steps++;
    if (steps)
        link->last_moved = now();
    else if (now() - link->last_moved > 2 * PATIENCE_SECONDS)
        FAIL("a connection hangs: outbound %d, established %d, closing %d, ending %#x, %" PRIu64 " sent, %" PRIu64
             " received, peer alive %d",
             link->outbound, stream->established, stream->closing, stream->ending, stream->sent, stream->received,
             link->peer && link->peer->life == link->peer_life);
    if (stream_is_over(stream))
        retire(link);
    return steps > 0;
}

static void report_holdings(unsigned rest)
{
    self->holdings = (struct holdings){heap_bytes(), resident_bytes(), count_descriptors(), count_mappings(),
                                       count_threads()};
    self->rested = rest;
}

void run_rank(struct peer conductor, void *rank)
{
    (void)conductor;
    self = rank;
    random_state = (uint64_t)(self - board->ranks) << 32 | self->life;
    trying("rank %td", self - board->ranks);
    for (size_t name = 0; name < board->name_count; name++) {
        adapters[name] = adapter_open(board->names[name]);
        self->contacts[name] = adapter_contact(adapters[name]);
    }
    self->life++;
    while (!board->finished) {
        unsigned rest = board->rest;
        if (!rest)
            call_the_others();
        for (size_t name = 0; name < board->name_count; name++)
            answer_a_call(name);
        bool moved = false;
        for (size_t index = link_count; index-- > 0;)
            moved |= tend(&links[index]);
        if (rest && link_count == 0 && self->rested != rest)
            report_holdings(rest);
        if (!moved)
            sleep_us(200);
    }
}
