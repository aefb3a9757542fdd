/* MPI libraries register every buffer with every right. Only a write into a read-only page fails. */
#include "support.h"

#include <sys/mman.h>

/* One size for each way in which data may travel. */
static const size_t SIZES[] = {8, 2000, 20000, 200000};
enum { PART = 256 * 1024 };

/* A private or shared mapping of a file, of three parts. Those that `writable` has a bit for are so. */
static struct buffer mapped_file(struct adapter *adapter, int sharing, unsigned writable)
{
    int file = (int)SYSTEM(memfd_create("input", MFD_CLOEXEC));
    SYSTEM(ftruncate(file, 3 * PART));
    uint8_t *bytes = mmap(NULL, 3 * PART, PROT_READ | PROT_WRITE, sharing, file, 0);
    CHECK(bytes != MAP_FAILED);
    close(file);
    for (size_t part = 0; part < 3; part++) {
        fill_pattern(bytes + part * PART, PART, part);
        if (!(writable >> part & 1))
            SYSTEM(mprotect(bytes + part * PART, PART, PROT_READ));
    }
    struct buffer region;
    OK(register_memory(adapter, adapter->pz, bytes, 3 * PART, ALL_RIGHTS, &region));
    return region;
}

static void unmap(struct buffer *region)
{
    OK(dat_lmr_free(region->lmr));
    SYSTEM(munmap(region->bytes, region->size));
}

CASE(read_only_pages_can_be_sent_written_from_and_read)
{
    struct pair pair = pair_connect(4);
    struct buffer *sink = buffer_new(pair.far->adapter, 3 * PART);
    for (unsigned writable = 0; writable <= 5; writable += 5) {
        struct buffer file = mapped_file(pair.near->adapter, writable ? MAP_PRIVATE : MAP_SHARED, writable);
        for (const size_t *size = SIZES; size < SIZES + COUNT(SIZES); size++) {
            trying("%zu bytes", *size);
            memset(sink->bytes, 0, sink->size);
            OK(post_receive(pair.far, segment(sink, 0, *size), 1));
            OK(post_write(pair.near, segment(&file, PART, *size), within(remote(sink), PART, *size), 1));
            OK(post_send(pair.near, segment(&file, PART, *size), 2));
            EXPECT_TRANSFER(pair.near->requests, 1, *size);
            EXPECT_TRANSFER(pair.near->requests, 2, *size);
            EXPECT_TRANSFER(pair.far->receives, 1, *size);
            CHECK_PATTERN(sink->bytes, *size, 1);
            CHECK_PATTERN(sink->bytes + PART, *size, 1);
            if (provided(READS)) {
                OK(post_read(pair.far, segment(sink, 2 * PART, *size), within(remote(&file), PART, *size), 3));
                EXPECT_TRANSFER(pair.far->requests, 3, *size);
                CHECK_PATTERN(sink->bytes + 2 * PART, *size, 1);
            }
        }
        unmap(&file);
    }
}

/* An adapter's key has one set of rights. */
CASE(the_writable_pages_beside_them_can_be_written)
{
    REQUIRE(SHM);
    struct pair pair = pair_connect(4);
    struct buffer *source = buffer_new(pair.near->adapter, PART), file = mapped_file(pair.far->adapter, MAP_PRIVATE, 5);
    for (const size_t *size = SIZES; size < SIZES + COUNT(SIZES); size++) {
        trying("%zu bytes", *size);
        fill_pattern(source->bytes, *size, *size);
        OK(post_receive(pair.far, segment(&file, 2 * PART, *size), 1));
        OK(post_write(pair.near, segment(source, 0, *size), within(remote(&file), PART - *size, *size), 1));
        OK(post_send(pair.near, segment(source, 0, *size), 2));
        EXPECT_TRANSFER(pair.near->requests, 1, *size);
        EXPECT_TRANSFER(pair.near->requests, 2, *size);
        EXPECT_TRANSFER(pair.far->receives, 1, *size);
        CHECK_PATTERN(file.bytes + PART - *size, *size, *size);
        CHECK_PATTERN(file.bytes + 2 * PART, *size, *size);
    }
    unmap(&file);
}

enum attempt { WRITE, SEND, READ, ATOMIC };

/* Aims at the file's middle part, from `before` bytes before it. */
static void attempt_fails(struct pair pair, struct buffer *file, enum attempt attempt, size_t before, size_t size)
{
    struct buffer *source = buffer_new(pair.near->adapter, size);
    DAT_RMR_TRIPLET range = within(remote(file), PART - before, size);
    switch (attempt) {
    case WRITE:
    case ATOMIC:
        OK(attempt == WRITE ? post_write(pair.near, whole(source), range, 1)
                            : post_fetch_add(pair.near, whole(source), range, 1, 1));
        EXPECT_STATUS(pair.near->requests, 1, DAT_DTO_ERR_REMOTE_ACCESS);
        break;
    case SEND:
        OK(post_receive(pair.far, segment(file, PART - before, size), 1));
        OK(post_send(pair.near, whole(source), 1));
        EXPECT_STATUS(pair.far->receives, 1, status_of_bad_receive(DAT_DTO_ERR_LOCAL_PROTECTION));
        break;
    case READ:
        OK(post_read(pair.far, segment(file, PART - before, size), remote(source), 1));
        EXPECT_STATUS(pair.far->requests, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
    }
}

CASE_THAT_IS(NOISY, nothing_is_written_into_them)
{
    struct adapter *near = adapter_open(near_name), *far = adapter_open(far_name);
    for (unsigned writable = 0; writable <= 5; writable += 5) {
        struct buffer file = mapped_file(far, MAP_PRIVATE, writable);
        for (enum attempt attempt = WRITE; attempt <= ATOMIC; attempt++) {
            if (attempt >= READ && !provided(attempt == READ ? READS : ATOMICS))
                continue;
            for (const size_t *size = SIZES; size < SIZES + (attempt == ATOMIC ? 1 : COUNT(SIZES)); size++) {
                trying("attempt %d, %zu bytes, writable parts %u", attempt, *size, writable);
                struct pair pair = {endpoint_new(near, 4), endpoint_new(far, 4)};
                connect_endpoints(pair.near, pair.far);
                attempt_fails(pair, &file, attempt, *size / 16 * 8, *size);
                CHECK_PATTERN(file.bytes + PART, PART, 1);
            }
        }
        unmap(&file);
    }
}
