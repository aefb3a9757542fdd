#include "support.h"

#include <sys/mman.h>

enum { GUARD_VALUE = 0xa5, GUARD_SIZE = 256 };

static size_t mapped_size(size_t size)
{
    return (size_t)getpagesize() + size + GUARD_SIZE;
}

DAT_RETURN register_memory(struct adapter *adapter, DAT_PZ_HANDLE pz, void *bytes, size_t size,
                           DAT_MEM_PRIV_FLAGS rights, struct buffer *region)
{
    *region = (struct buffer){.bytes = bytes, .size = size};
    DAT_VLEN registered_size;
    DAT_VADDR registered_address;
    return dat_lmr_create(adapter->ia, DAT_MEM_TYPE_VIRTUAL,
                          (DAT_REGION_DESCRIPTION){.for_va = bytes}, size, pz, rights,
                          DAT_VA_TYPE_VA, &region->lmr, &region->local_key, &region->remote_key,
                          &registered_size, &registered_address);
}

struct buffer *buffer_new_with(struct adapter *adapter, DAT_PZ_HANDLE pz, size_t size,
                               DAT_MEM_PRIV_FLAGS rights)
{
    uint8_t *mapping =
        mmap(NULL, mapped_size(size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED);
    uint8_t *bytes = mapping + getpagesize();
    memset(bytes - GUARD_SIZE, GUARD_VALUE, GUARD_SIZE);
    memset(bytes + size, GUARD_VALUE, GUARD_SIZE);

    struct buffer *buffer = allocate(1, sizeof *buffer);
    OK(register_memory(adapter, pz, bytes, size, rights, buffer));
    LIST_INSERT_HEAD(&adapter->buffers, buffer, link);
    return buffer;
}

struct buffer *buffer_new(struct adapter *adapter, size_t size)
{
    return buffer_new_with(adapter, adapter->pz, size, ALL_RIGHTS);
}

void buffer_deregister(struct buffer *buffer)
{
    if (buffer->lmr)
        OK(dat_lmr_free(buffer->lmr));
    buffer->lmr = DAT_HANDLE_NULL;
}

void buffer_free(struct buffer *buffer)
{
    buffer_deregister(buffer);
    CHECK_FILLED(buffer->bytes - GUARD_SIZE, GUARD_SIZE, GUARD_VALUE);
    CHECK_FILLED(buffer->bytes + buffer->size, GUARD_SIZE, GUARD_VALUE);
    SYSTEM(munmap(buffer->bytes - getpagesize(), mapped_size(buffer->size)));
    LIST_REMOVE(buffer, link);
    free(buffer);
}

/* The words of a pattern step by an odd number, so none repeats, and every byte keeps changing. */
static const uint64_t PATTERN_STEP = 0x9d3779b97f4a7c15;

void fill_pattern(void *bytes, size_t size, uint64_t seed)
{
    uint8_t *next = bytes;
    uint64_t word = mix(seed);
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word, word += PATTERN_STEP)
        memcpy(next, &word, sizeof word);
    memcpy(next, &word, size);
}

static _Noreturn void fail_byte(struct site site, size_t offset, size_t size, uint8_t actual,
                                uint8_t expected)
{
    fail_at(site, "byte %zu of %zu is %#04x, expected %#04x", offset, size, actual, expected);
}

void check_pattern(struct site site, const void *bytes, size_t size, uint64_t seed)
{
    const uint8_t *actual = bytes;
    uint64_t word = mix(seed);
    for (size_t offset = 0; offset < size; offset += sizeof word, word += PATTERN_STEP) {
        if (size - offset >= sizeof word && memcmp(actual + offset, &word, sizeof word) == 0)
            continue;
        uint8_t expected[sizeof word];
        memcpy(expected, &word, sizeof word);
        for (size_t index = 0; index < sizeof word && offset + index < size; index++)
            if (actual[offset + index] != expected[index])
                fail_byte(site, offset + index, size, actual[offset + index], expected[index]);
        if (size - offset >= sizeof word)
            fail_at(site, "the word at %zu of %zu arrived while it was being checked", offset, size);
    }
}

void check_filled(struct site site, const void *bytes, size_t size, uint8_t value)
{
    const uint8_t *actual = bytes;
    for (size_t offset = 0; offset < size; offset++)
        if (actual[offset] != value)
            fail_byte(site, offset, size, actual[offset], value);
}
