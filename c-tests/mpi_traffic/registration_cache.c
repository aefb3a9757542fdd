/* Phase 8: unaligned regions that overlap. Each is used just after one that overlaps it is freed. */

enum { ARENA_SIZE = 4 * MIB, CACHE_SIZE = 64, MAX_RANGE = 64 * KIB };

struct range {
    size_t offset, size;
};

/* It starts inside the one before, until the arena ends. All ranks draw the same ranges. */
static struct range next_range(struct range before, uint32_t index)
{
    uint64_t random = hash(options.key, index);
    size_t size = index < 2 ? (index ? 1 : MAX_RANGE) : 1 + (random % MAX_RANGE >> index % 4 * 4);
    size_t offset = before.offset + (random >> 32) % before.size;
    return (struct range){offset + size > ARENA_SIZE ? 1 : offset, size};
}

/* Every rank moves one message to the next. */
static void pass_on(enum direction direction, struct region source, struct region target,
                    uint32_t sequence)
{
    bool writes = direction == WRITE;
    struct link *served = writes ? previous_link() : next_link();
    struct link *used = writes ? next_link() : previous_link();
    fill(source.bytes, source.size, next_link()->peer, sequence);
    set_guards(target.bytes, target.size);

    send_range(served, sequence, writes ? target : source);
    post_rdma(used, direction, writes ? source : target, receive(used, RANGE, sequence, 0),
              SIZE_MAX);
    drain(used);
    send_payload(used, DONE, sequence, 0);
    receive(served, DONE, sequence, 0);

    verify(target.bytes, target.size, previous_link()->peer, sequence);
    check_guards(target.bytes, target.size);
}

/* In turn the source and the target of a write and of a read. */
static void use_cached(struct region cached, struct region scratch, uint32_t index)
{
    struct region other = slice(scratch, 0, cached.size);
    enum direction direction = index % 5 >= 3 && adapter.offer.reads ? READ : WRITE;
    if (index % 3)
        pass_on(direction, other, cached, index);
    else
        pass_on(direction, cached, other, index);
}

static enum outcome registration_cache(void)
{
    uint32_t count = scaled(1000, CACHE_SIZE);
    uint8_t *arena = memory_new(ARENA_SIZE, 0);
    struct region cache[CACHE_SIZE], scratch = region_new(MAX_RANGE, 0);
    struct range range = {1, 1};

    for (uint32_t index = 0; index < count + CACHE_SIZE; index++) {
        struct region *entry = &cache[index % CACHE_SIZE];
        if (index >= CACHE_SIZE) {
            use_cached(*entry, scratch, index - CACHE_SIZE);
            OK(dat_lmr_free(entry->lmr));
        }
        if (index < count) {
            range = next_range(range, index);
            *entry = register_range(arena + range.offset, range.size);
        }
    }
    region_free(scratch);
    memory_free(arena, ARENA_SIZE);
    return outcome_for_reads();
}
