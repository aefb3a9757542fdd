/* Phase 9: a lock and a ticket counter at rank 0. */

#define UNLOCKED UINT64_MAX

struct board {
    uint64_t lock, counter, next_ticket;
    uint64_t tickets[]; /* What each rank drew. */
};

#define FIELD(board, name) remote_slice(board, offsetof(struct board, name), sizeof(uint64_t))

static uint64_t compare_and_swap(struct link *link, DAT_RMR_TRIPLET word, uint64_t compare,
                                 uint64_t swap)
{
    struct region old = slice(next_request(link), 0, sizeof(uint64_t));
    DAT_LMR_TRIPLET local = as_local(old);
    OK(dat_ib_post_cmp_and_swap(link->ep, compare, swap, &local, request_cookie(link), &word,
                                DAT_COMPLETION_DEFAULT_FLAG));
    drain(link);
    return *(uint64_t *)old.bytes;
}

static void count_under_lock(struct link *link, DAT_RMR_TRIPLET board)
{
    for (unsigned pause = 1; compare_and_swap(link, FIELD(board, lock), UNLOCKED, rank) != UNLOCKED;
         pause = MIN(2 * pause, 2048)) {
        ENSURE(now() - phase.start < PHASE_SECONDS, "timed out waiting for the lock");
        usleep(pause);
    }

    struct region counter = slice(next_request(link), 0, sizeof(uint64_t));
    post_rdma(link, READ, counter, FIELD(board, counter), SIZE_MAX);
    drain(link);
    uint64_t value = *(uint64_t *)counter.bytes + 1;
    write_word(link, FIELD(board, counter), time_to_corrupt() ? value ^ 0xff0000 : value);

    uint64_t holder = compare_and_swap(link, FIELD(board, lock), rank, UNLOCKED);
    ENSURE(holder == (uint64_t)rank, "the lock that this rank took held 0x%" PRIx64, holder);
}

static void draw_tickets(struct link *link, DAT_RMR_TRIPLET board, size_t count)
{
    struct region tickets = region_new(count * sizeof(uint64_t), 0);
    DAT_RMR_TRIPLET word = FIELD(board, next_ticket);
    for (size_t offset = 0; offset < tickets.size; offset += sizeof(uint64_t)) {
        DAT_LMR_TRIPLET ticket = as_local(slice(tickets, offset, sizeof(uint64_t)));
        OK(dat_ib_post_fetch_and_add(link->ep, 1, &ticket, request_cookie(link), &word,
                                     DAT_COMPLETION_DEFAULT_FLAG));
    }
    drain(link);
    size_t offset = sizeof(struct board) + rank * tickets.size;
    post_rdma(link, WRITE, tickets, remote_slice(board, offset, tickets.size), SIZE_MAX);
    drain(link);
    region_free(tickets);
}

static void check_board(const struct board *board, uint64_t counts, uint64_t tickets)
{
    ENSURE(board->counter == counts && board->next_ticket == tickets && board->lock == UNLOCKED,
           "mismatch: counter %" PRIu64 " of %" PRIu64 ", tickets %" PRIu64 " of %" PRIu64
           ", lock 0x%" PRIx64,
           board->counter, counts, board->next_ticket, tickets, board->lock);
    uint8_t *drawn = memory_new(tickets, 0);
    for (size_t index = 0; index < tickets; index++) {
        uint64_t ticket = board->tickets[index];
        ENSURE(ticket < tickets && !drawn[ticket]++, "ticket %" PRIu64 " is not unique", ticket);
    }
    memory_free(drawn, tickets);
}

/* Rank 0 reaches its own memory through this: an adapter's atomics ignore the CPU's. */
static struct link *open_loop(void)
{
    struct link *active = &links[LOOP_LINKS], *passive = active + 1;
    link_open(active, rank);
    link_open(passive, rank);
    post_receives(passive, 1);
    connect_to(active->ep, &first_service.contacts[rank]);

    DAT_EVENT event;
    DAT_CR_HANDLE request;
    AWAIT(take_event(first_service.requests, &event), "a request from this rank");
    ENSURE(caller_of(&event, &request) == rank, "a request from another rank");
    accept_request(passive, request);
    while (!active->connected || !passive->connected) {
        AWAIT(take_event(adapter.connections, &event), "a connection to this rank");
        note_established(&event, link_of(&event) == active);
    }
    return active;
}

static void contend(struct link *link, DAT_RMR_TRIPLET board, size_t counts, size_t tickets)
{
    barrier();
    for (size_t turn = 0; turn < counts; turn++)
        count_under_lock(link, board);
    barrier();
    draw_tickets(link, board, tickets);
    send_payload(link, DONE, 0, 0);
    drain(link);
}

static enum outcome atomics(void)
{
    if (!adapter.offer.atomics)
        return SKIPPED_FOR_ATOMICS;
    if (!adapter.offer.reads)
        return SKIPPED_FOR_READS;
    size_t counts = scaled(100, 5), tickets = scaled(500, 25);
    if (rank != 0) {
        contend(&links[0], receive(&links[0], RANGE, 0, 0), counts, tickets);
        return PASSED;
    }

    struct region memory = region_new(sizeof(struct board) + ranks * tickets * sizeof(uint64_t), 0);
    struct board *board = (void *)memory.bytes;
    board->lock = UNLOCKED;
    FOR_EACH_PEER(peer)
        send_range(&links[peer], 0, memory);
    struct link *loop = open_loop();
    contend(loop, as_remote(memory), counts, tickets);
    consume_message(loop + 1, DONE, 0, 0);
    FOR_EACH_PEER(peer)
        receive(&links[peer], DONE, 0, 0);
    check_board(board, ranks * counts, ranks * tickets);

    disconnect_links(loop, 2);
    link_close(loop);
    link_close(loop + 1);
    region_free(memory);
    return PASSED;
}
