/* Registered memory between guard bytes, and the patterns that fill it. */
#pragma once

#define ALL_RIGHTS ((DAT_MEM_PRIV_FLAGS)(DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC))

struct buffer {
    uint8_t *bytes; /* Zeroed, at the start of a page. */
    size_t size;
    DAT_LMR_HANDLE lmr;
    DAT_LMR_CONTEXT local_key;
    DAT_RMR_CONTEXT remote_key;
    LIST_ENTRY(buffer) link;
};

struct buffer *buffer_new(struct adapter *adapter, size_t size);
struct buffer *buffer_new_with(struct adapter *adapter, DAT_PZ_HANDLE pz, size_t size,
                               DAT_MEM_PRIV_FLAGS rights);
/* Frees the LMR and keeps the memory. */
void buffer_deregister(struct buffer *buffer);
/* Fails if a byte next to the buffer has changed. */
void buffer_free(struct buffer *buffer);

/* Registers the caller's own memory. The caller frees `region->lmr`. */
DAT_RETURN register_memory(struct adapter *adapter, DAT_PZ_HANDLE pz, void *bytes, size_t size,
                           DAT_MEM_PRIV_FLAGS rights, struct buffer *region);

/* Part of a buffer, for a local request. */
static inline DAT_LMR_TRIPLET segment(const struct buffer *buffer, size_t offset, size_t length)
{
    return (DAT_LMR_TRIPLET){(uintptr_t)buffer->bytes + offset, (DAT_SEG_LENGTH)length,
                             buffer->local_key};
}

static inline DAT_LMR_TRIPLET whole(const struct buffer *buffer)
{
    return segment(buffer, 0, buffer->size);
}

/* A buffer as a peer names it. */
static inline DAT_RMR_TRIPLET remote(const struct buffer *buffer)
{
    return (DAT_RMR_TRIPLET){(uintptr_t)buffer->bytes, (DAT_SEG_LENGTH)buffer->size,
                             buffer->remote_key};
}

static inline DAT_RMR_TRIPLET within(DAT_RMR_TRIPLET range, size_t offset, size_t length)
{
    return (DAT_RMR_TRIPLET){range.virtual_address + offset, (DAT_SEG_LENGTH)length,
                             range.rmr_context};
}

/* Each seed gives another pattern, in which a moved or repeated piece shows. */
void fill_pattern(void *bytes, size_t size, uint64_t seed);

#define CHECK_PATTERN(bytes, size, seed) check_pattern(HERE, bytes, size, seed)
#define CHECK_FILLED(bytes, size, value) check_filled(HERE, bytes, size, value)
void check_pattern(struct site site, const void *bytes, size_t size, uint64_t seed);
void check_filled(struct site site, const void *bytes, size_t size, uint8_t value);
