/* Data that its receiver can recompute, and guard bytes. */

enum { GUARD_SIZE = 64, GUARD_BYTE = 0xa5 };

static uint64_t hash(uint64_t state, uint64_t value)
{
    state = (state ^ value) * 0x9e3779b97f4a7c15 + 0x2545f4914f6cdd1d;
    state = (state ^ state >> 31) * 0xd6e8feb86659fd93;
    return state ^ state >> 32;
}

static uint64_t message_seed(int source, int destination, uint32_t sequence)
{
    uint64_t route = (uint64_t)phase.number << 16 | source << 8 | destination;
    return hash(hash(options.key, route), sequence);
}

/* Whether this is the moment for --corrupt, which comes once, on rank 0. */
static bool time_to_corrupt(void)
{
    if (rank != 0 || options.corrupt_phase != phase.number)
        return false;
    options.corrupt_phase = 0;
    return true;
}

static void fill(uint8_t *bytes, size_t size, int destination, uint32_t sequence)
{
    uint64_t seed = message_seed(rank, destination, sequence);
    size_t words = size / 8;
    for (size_t index = 0; index < words; index++) {
        uint64_t word = hash(seed, index);
        memcpy(bytes + index * 8, &word, 8);
    }
    uint64_t rest = hash(seed, words);
    memcpy(bytes + words * 8, &rest, size % 8);
    if (size && time_to_corrupt())
        bytes[size / 2] ^= 0xff;
}

/* It goes backwards: if a flag came too early, the bytes next to it are the likeliest to be late. */
static void verify(const uint8_t *bytes, size_t size, int source, uint32_t sequence)
{
    uint64_t seed = message_seed(source, rank, sequence);
    for (size_t index = (size + 7) / 8; index-- > 0;) {
        uint64_t expected = hash(seed, index), actual = expected;
        size_t offset = index * 8;
        if (size - offset >= 8)
            memcpy(&actual, bytes + offset, 8);
        else
            memcpy(&actual, bytes + offset, size - offset);
        if (actual == expected)
            continue;

        const uint8_t *want = (const uint8_t *)&expected, *got = (const uint8_t *)&actual;
        while (*want == *got)
            want++, got++, offset++;
        fail("mismatch from rank %d to rank %d, sequence %u, offset %zu of %zu: "
             "expected 0x%02x, actual 0x%02x",
             source, rank, sequence, offset, size, *want, *got);
    }
}

static void set_guards(uint8_t *bytes, size_t size)
{
    memset(bytes - GUARD_SIZE, GUARD_BYTE, GUARD_SIZE);
    memset(bytes + size, GUARD_BYTE, GUARD_SIZE);
}

static void check_guards(const uint8_t *bytes, size_t size)
{
    for (int index = 0; index < GUARD_SIZE; index++) {
        ENSURE(bytes[-1 - index] == GUARD_BYTE, "byte %d before a %zu-byte target changed",
               index + 1, size);
        ENSURE(bytes[size + index] == GUARD_BYTE, "byte %d after a %zu-byte target changed",
               index + 1, size);
    }
}
