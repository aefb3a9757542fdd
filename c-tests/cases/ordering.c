/*
 * The requests of one endpoint take effect in the order of their posting, whatever their kinds,
 * sizes and alignments, and whatever the target is doing.
 *
 * Both processes draw the same batches of requests, which overlap in one arena, and apply them to
 * a model of it. A request that overtakes another leaves the arena, or a read, unlike the model.
 */
#include "support.h"

enum { BATCH = 12, LARGEST = 300000, ARENA = LARGEST + 64, ROUNDS = 400 };

enum kind { WRITE, WRITE_IMMEDIATE, SEND, READ };
enum manner { POLLING, SLEEPING, SILENT };

struct request {
    enum kind kind;
    size_t size, source_offset, arena_offset;
};

static enum manner manner;
static bool with_reads, on_soft_roce;

/* Sizes gather where a provider may switch paths: at powers of two, and a header's length below. */
static size_t draw_size(uint64_t *random)
{
    size_t power = (size_t)1 << draw(random, 19);
    switch (draw(random, 4)) {
    case 0:
        return 1 + draw(random, 128);
    case 1:
        return power + draw(random, 3) - (power > 1);
    case 2:
        return power - draw(random, power < 128 ? power : 128);
    default:
        return 1 + draw(random, power);
    }
}

/* In some rounds the sends come before their receives. */
static bool receives_are_late(uint64_t round)
{
    return round % 4 == 0;
}

static void draw_batch(uint64_t round, struct request batch[BATCH])
{
    uint64_t random = round * 3 + manner;
    /* When Soft-RoCE repeats a fenced send, the fence waits for the reads behind it too, for ever. */
    bool reads = with_reads && !(on_soft_roce && receives_are_late(round));
    for (struct request *request = batch; request < batch + BATCH; request++) {
        request->kind = (enum kind)draw(&random, reads ? READ + 1 : READ);
        request->size = draw_size(&random);
        request->source_offset = draw(&random, ARENA - request->size);
        /* All touch the middle, at their start, at their end or within. */
        size_t middle = ARENA / 2, back = draw(&random, request->size);
        request->arena_offset = back > middle ? 0 : middle - back;
        if (request->arena_offset + request->size > ARENA)
            request->arena_offset = ARENA - request->size;
    }
}

static bool needs_receive(struct request request)
{
    return request.kind == SEND || request.kind == WRITE_IMMEDIATE;
}

static void check_like_model(const uint8_t *actual, const uint8_t *model, size_t size)
{
    if (memcmp(actual, model, size) == 0)
        return;
    for (size_t offset = 0; offset < size; offset++)
        if (actual[offset] != model[offset])
            FAIL("byte %zu of %zu differs from the model", offset, size);
    FAIL("data arrived while it was being checked");
}

static void post(struct endpoint *endpoint, struct request request, DAT_LMR_TRIPLET local,
                 DAT_RMR_TRIPLET arena, uint64_t id, DAT_COMPLETION_FLAGS flags)
{
    DAT_RMR_TRIPLET range = within(arena, request.arena_offset, request.size);
    switch (request.kind) {
    case WRITE:
        OK(dat_ep_post_rdma_write(endpoint->ep, 1, &local, cookie(id), &range, flags));
        break;
    case WRITE_IMMEDIATE:
        OK(dat_ib_post_rdma_write_immed(endpoint->ep, 1, &local, cookie(id), &range, id, flags));
        break;
    case SEND:
        OK(dat_ep_post_send(endpoint->ep, 1, &local, cookie(id), flags));
        break;
    case READ:
        OK(dat_ep_post_rdma_read(endpoint->ep, 1, &local, cookie(id), &range, flags));
    }
}

/* A batch ends with a write of the round's number behind the arena, with immediate for a sleeper. */
static struct request closing_request(void)
{
    return (struct request){manner == SLEEPING ? WRITE_IMMEDIATE : WRITE, sizeof(uint64_t), ARENA, ARENA};
}

static void initiate(struct side side)
{
    struct endpoint *endpoint = side.endpoint;
    struct buffer *source = buffer_new(endpoint->adapter, ARENA + sizeof(uint64_t));
    struct buffer *fetched = buffer_new(endpoint->adapter, BATCH * LARGEST);
    uint8_t *model = allocate(1, ARENA);
    fill_pattern(source->bytes, ARENA, 1);
    DAT_RMR_TRIPLET arena = trade_buffers(side.peer, source);
    for (uint64_t round = 1; round <= scaled(ROUNDS); round++) {
        struct request batch[BATCH + 1];
        draw_batch(round, batch);
        batch[BATCH] = closing_request();
        memcpy(source->bytes + ARENA, &round, sizeof round);
        char go;
        HEAR(side.peer, go);
        for (uint64_t id = 0; id <= BATCH; id++) {
            struct request request = batch[id];
            /* Only a fence keeps a request behind a read. */
            bool fenced = id > 0 && batch[id - 1].kind == READ;
            post(endpoint, request,
                 request.kind == READ ? segment(fetched, id * LARGEST, request.size)
                                      : segment(source, request.source_offset, request.size),
                 arena, id, fenced ? DAT_COMPLETION_BARRIER_FENCE_FLAG : DAT_COMPLETION_DEFAULT_FLAG);
        }
        /* In some rounds the requests must get there with no further call by either side. */
        if (round % 3 == 0)
            MEET(side.peer);
        for (uint64_t id = 0; id <= BATCH; id++) {
            struct request request = batch[id];
            trying("round %" PRIu64 ", request %" PRIu64 ": kind %d, %zu bytes", round, id, request.kind, request.size);
            EXPECT_TRANSFER(endpoint->requests, id, request.size);
            if (request.kind == READ)
                check_like_model(fetched->bytes + id * LARGEST, model + request.arena_offset, request.size);
            else if (id < BATCH)
                memcpy(model + request.arena_offset, source->bytes + request.source_offset, request.size);
        }
    }
    free(model);
}

static void take_arrivals(struct endpoint *endpoint, const struct request batch[BATCH + 1])
{
    for (uint64_t id = 0; id <= BATCH; id++)
        if (needs_receive(batch[id]))
            CHECK_TRANSFER(manner == POLLING ? POLL_EVENT(endpoint->receives) : WAIT_EVENT(endpoint->receives),
                           id, batch[id].size);
}

static bool round_has_ended(struct endpoint *endpoint, const struct buffer *arena, uint64_t round)
{
    if (manner == POLLING)
        CHECK_EMPTY(endpoint->receives);
    return __atomic_load_n((uint64_t *)(arena->bytes + ARENA), __ATOMIC_ACQUIRE) == round;
}

static void be_target(struct side side)
{
    struct endpoint *endpoint = side.endpoint;
    struct buffer *arena = buffer_new(endpoint->adapter, ARENA + sizeof(uint64_t));
    uint8_t *model = allocate(1, ARENA), *source = allocate(1, ARENA);
    fill_pattern(source, ARENA, 1);
    trade_buffers(side.peer, arena);
    for (uint64_t round = 1; round <= scaled(ROUNDS); round++) {
        trying("round %" PRIu64, round);
        struct request batch[BATCH + 1];
        draw_batch(round, batch);
        batch[BATCH] = closing_request();
        for (struct request *request = batch; request < batch + BATCH; request++)
            if (request->kind != READ)
                memcpy(model + request->arena_offset, source + request->source_offset, request->size);

        char go = 'g';
        bool late = receives_are_late(round);
        if (late) {
            TELL(side.peer, go);
            sleep_us(200);
        }
        for (uint64_t id = 0; id <= BATCH; id++)
            if (needs_receive(batch[id]))
                OK(post_receive(endpoint, segment(arena, batch[id].arena_offset, batch[id].size), id));
        if (!late)
            TELL(side.peer, go);

        if (manner != SILENT)
            take_arrivals(endpoint, batch);
        AWAIT(round_has_ended(endpoint, arena, round));
        check_like_model(arena->bytes, model, ARENA);
        if (manner == SILENT)
            take_arrivals(endpoint, batch);
        if (round % 3 == 0)
            MEET(side.peer);
    }
    free(model);
    free(source);
}

static void run(enum manner chosen)
{
    manner = chosen;
    with_reads = provided(READS);
    on_soft_roce = provided(SOFT_ROCE);
    run_sides(initiate, be_target, BATCH + 1);
}

CASE(while_the_target_polls)
{
    run(POLLING);
}

CASE(while_the_target_sleeps)
{
    run(SLEEPING);
}

CASE(while_the_target_makes_no_call)
{
    run(SILENT);
}
