/*
 * MPI's eager path: the target spins on the end of a write, and clears it at once. The end must
 * land last, whole, and only once.
 */
#include "support.h"

#include <sys/mman.h>

enum { SLOTS = 16, HUGE_WRITE = 256 * 1024, SLOT_SIZE = HUGE_WRITE + 8192, WRITES = 200000 };

static size_t flag_size;
static bool target_polls, on_soft_roce;
/* The count of slots given back. It is shared by the fork, so that credits make no DAT call. */
static uint64_t *released;

/* Slots end at every alignment that the flag allows. */
static size_t flag_offset(uint64_t number)
{
    return (number % SLOTS + 1) * SLOT_SIZE - (number % SLOTS + 1) * flag_size;
}

static size_t payload_size(uint64_t number)
{
    uint64_t random = mix(number);
    if (number % 512 == 511)
        return HUGE_WRITE + random % 8000;
    return random % (number % 512 == 0 ? 75000 : number % 32 == 0 ? 12000 : number % 4 == 0 ? 600 : 40);
}

/* No byte of it is zero, so that half of one shows. */
static uint64_t flag_of(uint64_t number)
{
    return (mix(~number) | 0x0101010101010101) >> 8 * (sizeof(uint64_t) - flag_size);
}

#define BY_FLAG_SIZE(call, place, ...) \
    (flag_size == 1   ? call((uint8_t *)(place), __VA_ARGS__) \
     : flag_size == 4 ? call((uint32_t *)(place), __VA_ARGS__) \
                      : call((uint64_t *)(place), __VA_ARGS__))

static uint64_t load_flag(const uint8_t *place)
{
    return BY_FLAG_SIZE(__atomic_load_n, place, __ATOMIC_ACQUIRE);
}

static void store_flag(uint8_t *place, uint64_t flag)
{
    BY_FLAG_SIZE(__atomic_store_n, place, flag, __ATOMIC_RELEASE);
}

static void write_messages(struct side side)
{
    struct buffer *ring = buffer_new(side.endpoint->adapter, SLOTS * SLOT_SIZE);
    DAT_RMR_TRIPLET target = trade_buffers(side.peer, ring);
    uint64_t count = scaled(WRITES);
    for (uint64_t number = 0; number < count + SLOTS; number++) {
        if (number >= SLOTS)
            check_completion(HERE, POLL_EVENT(side.endpoint->requests), number - SLOTS, DAT_DTO_SUCCESS);
        if (number >= count)
            continue;
        AWAIT(number < __atomic_load_n(released, __ATOMIC_ACQUIRE) + SLOTS);
        size_t size = payload_size(number), start = flag_offset(number) - size;
        fill_pattern(ring->bytes + start, size, number);
        store_flag(ring->bytes + start + size, flag_of(number));
        /* Some writes gather their flag from a segment of its own, as MPICH's do. */
        DAT_LMR_TRIPLET pieces[] = {segment(ring, start, size), segment(ring, start + size, flag_size)};
        DAT_RMR_TRIPLET to = within(target, start, size + flag_size);
        if (number % 3 == 0)
            OK(dat_ep_post_rdma_write(side.endpoint->ep, 2, pieces, cookie(number), &to, 0));
        else
            OK(post_write(side.endpoint, segment(ring, start, size + flag_size), to, number));
    }
    MEET(side.peer);
}

static uint64_t look(struct endpoint *endpoint, const uint8_t *place)
{
    if (target_polls)
        CHECK_EMPTY(endpoint->receives);
    /* Soft-RoCE's memcpy may store a word byte by byte. */
    if (on_soft_roce && !__atomic_load_n(place + flag_size - 1, __ATOMIC_ACQUIRE))
        return 0;
    return load_flag(place);
}

static void read_messages(struct side side)
{
    struct buffer *ring = buffer_new(side.endpoint->adapter, SLOTS * SLOT_SIZE);
    trade_buffers(side.peer, ring);
    for (uint64_t number = 0; number < scaled(WRITES); number++) {
        uint8_t *place = ring->bytes + flag_offset(number);
        size_t size = payload_size(number);
        uint64_t flag;
        AWAIT((flag = look(side.endpoint, place)));
        store_flag(place, 0);
        CHECK_EQUAL(flag, flag_of(number));
        CHECK_PATTERN(place - size, size, number);
        memset(place - size, 0, size);
        /* The slot before is given back only now, when a second store would have reached it. */
        if (number > 0) {
            size_t earlier = payload_size(number - 1);
            CHECK_FILLED(ring->bytes + flag_offset(number - 1) - earlier, earlier + flag_size, 0);
        }
        __atomic_store_n(released, number, __ATOMIC_RELEASE);
    }
    MEET(side.peer);
    CHECK_FILLED(ring->bytes, ring->size, 0);
}

static void run(size_t flag_bytes, bool polls)
{
    flag_size = flag_bytes;
    target_polls = polls;
    on_soft_roce = provided(SOFT_ROCE);
    released = allocate_shared(sizeof *released);
    run_sides(write_messages, read_messages, SLOTS);
    SYSTEM(munmap(released, sizeof *released));
}

CASE(last_byte_with_a_silent_target)
{
    run(1, false);
}

CASE(last_word_with_a_silent_target)
{
    run(4, false);
}

CASE(last_long_word_with_a_silent_target)
{
    run(8, false);
}

CASE_THAT_IS(ALONE | FULL_SCALE, last_byte_where_process_vm_writev_is_denied)
{
    REQUIRE_LACK(UCM);
    deny_copies_by_process();
    run(1, false);
}

CASE(last_byte_with_a_target_that_polls_its_evd)
{
    run(1, true);
}

CASE(last_word_with_a_target_that_polls_its_evd)
{
    run(4, true);
}
