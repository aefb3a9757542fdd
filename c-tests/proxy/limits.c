/* On the Unix link a proxied path carries what a direct one does, from pools that stay small. */
#include "support/daemon.h"

#include <sys/mman.h>

static uint64_t staged_bytes(void)
{
    return daemon_figure("send_pool_bytes") + daemon_figure("receive_pool_bytes");
}

/* The suite has made the pools 8 MiB each. */
CASE(a_message_is_longer_than_the_pools)
{
    enum { SIZE = 19 * MIB + 5 };
    struct pair pair = pair_connect(4);
    struct buffer *source = buffer_new(pair.near->adapter, SIZE), *target = buffer_new(pair.far->adapter, SIZE + 1);
    fill_pattern(source->bytes, SIZE, 1);
    OK(post_send(pair.near, whole(source), 1));
    EXPECT_QUIET(pair.near->requests);
    /* An adapter takes a message only whole. */
    CHECK(staged_bytes() <= (provided(SOFT_ROCE) ? SIZE : 8 * MIB));
    OK(post_receive(pair.far, whole(target), 1));
    EXPECT_TRANSFER(pair.far->receives, 1, SIZE);
    EXPECT_TRANSFER(pair.near->requests, 1, SIZE);
    CHECK_PATTERN(target->bytes, SIZE, 1);
    CHECK_EQUAL(target->bytes[SIZE], 0);

    memset(target->bytes, 0, SIZE);
    OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(2), 0));
    OK(post_write_immediate(pair.near, whole(source), remote(target), 7, 2));
    CHECK_EQUAL(extension_of(EXPECT_TRANSFER(pair.far->receives, 2, SIZE)).val.immed.data, 7);
    EXPECT_TRANSFER(pair.near->requests, 2, SIZE);
    CHECK_PATTERN(target->bytes, SIZE, 1);
    AWAIT(staged_bytes() == 0);
}

CASE_THAT_IS(NOISY, a_long_message_does_not_overrun_its_receive)
{
    enum { SIZE = 9 * MIB, ROOM = 300 * KIB };
    struct pair pair = pair_connect(4);
    struct buffer *source = buffer_new(pair.near->adapter, SIZE), *target = buffer_new(pair.far->adapter, SIZE);
    memset(source->bytes, 1, SIZE);
    OK(post_receive(pair.far, segment(target, 0, ROOM), 1));
    OK(post_receive(pair.far, segment(target, ROOM, SIZE - ROOM), 2));
    OK(post_send(pair.near, whole(source), 1));
    EXPECT_STATUS(pair.far->receives, 1, status_of_bad_receive(DAT_DTO_ERR_LOCAL_LENGTH));
    EXPECT_STATUS(pair.far->receives, 2, DAT_DTO_ERR_FLUSHED);
    EXPECT_STATUS(pair.near->requests, 1, status_of_refused_send());
    CHECK_FILLED(target->bytes + ROOM, SIZE - ROOM, 0);
    AWAIT(staged_bytes() == 0);
}

/* Lays `size` bytes out in `count` pieces, the last one first. */
static void reverse_pieces(DAT_LMR_TRIPLET pieces[], int count, const struct buffer *buffer, size_t size)
{
    for (int index = 0; index < count; index++) {
        size_t start = size * index / count, end = size * (index + 1) / count;
        pieces[index] = segment(buffer, size - end, end - start);
    }
}

static void copy_pieces(const DAT_LMR_TRIPLET pieces[], int count, uint8_t *flat, bool to_flat)
{
    for (int index = 0; index < count; flat += pieces[index++].segment_length) {
        void *piece = (void *)(uintptr_t)pieces[index].virtual_address;
        memcpy(to_flat ? flat : piece, to_flat ? piece : flat, pieces[index].segment_length);
    }
}

static struct endpoint *with_32_segments(const char *name)
{
    struct adapter *adapter = adapter_open(name);
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, 4);
    attributes.max_request_iov = attributes.max_recv_iov = 32;
    return endpoint_new_with(adapter, attributes, DAT_HANDLE_NULL);
}

CASE(a_request_has_32_segments)
{
    static const size_t sizes[] = {20, 90, 250, 5000, 300 * KIB};
    static const int counts[][2] = {{32, 32}, {5, 32}, {31, 8}};
    struct pair pair = {with_32_segments(near_name), with_32_segments(far_name)};
    connect_endpoints(pair.near, pair.far);
    struct buffer *source = buffer_new(pair.near->adapter, 300 * KIB), *target = buffer_new(pair.far->adapter, 300 * KIB);
    uint8_t *flat = allocate(300, KIB);
    for (size_t id = 0; id < COUNT(sizes) * COUNT(counts); id++) {
        size_t size = sizes[id / COUNT(counts)];
        const int *count = counts[id % COUNT(counts)];
        trying("%zu bytes, from %d pieces to %d", size, count[0], count[1]);
        DAT_LMR_TRIPLET from[32], to[32];
        reverse_pieces(from, count[0], source, size);
        reverse_pieces(to, count[1], target, size);
        fill_pattern(flat, size, id);
        copy_pieces(from, count[0], flat, false);
        OK(dat_ep_post_recv(pair.far->ep, count[1], to, cookie(id), 0));
        OK(dat_ep_post_send(pair.near->ep, count[0], from, cookie(id), 0));
        EXPECT_TRANSFER(pair.far->receives, id, size);
        EXPECT_TRANSFER(pair.near->requests, id, size);
        memset(flat, 0, size);
        copy_pieces(to, count[1], flat, true);
        CHECK_PATTERN(flat, size, id);
    }
    free(flat);
}

CASE(an_endpoint_has_1500_requests_and_receives)
{
    enum { DEPTH = 1500, SIZE = 300 };
    struct pair pair = pair_connect(DEPTH);
    struct buffer *source = buffer_new(pair.near->adapter, DEPTH * SIZE), *target = buffer_new(pair.far->adapter, DEPTH * SIZE);
    fill_pattern(source->bytes, source->size, 1);
    for (int id = 0; id < DEPTH; id++)
        OK(post_receive(pair.near, segment(source, 0, 1), id));
    for (int id = 0; id < DEPTH; id++)
        OK(post_send(pair.near, segment(source, id * SIZE, SIZE), id));
    for (int id = 0; id < DEPTH; id++)
        OK(post_receive(pair.far, segment(target, id * SIZE, SIZE), id));
    for (int id = 0; id < DEPTH; id++) {
        EXPECT_TRANSFER(pair.near->requests, id, SIZE);
        EXPECT_TRANSFER(pair.far->receives, id, SIZE);
    }
    CHECK_PATTERN(target->bytes, target->size, 1);
}

CASE(a_region_is_longer_than_4_gib)
{
    REQUIRE(SHM);
    size_t size = 5ull << 30;
    struct pair pair = pair_connect(4);
    uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(bytes != MAP_FAILED);
    struct buffer region, *source = buffer_new(pair.near->adapter, 1000);
    OK(register_memory(pair.far->adapter, pair.far->adapter->pz, bytes, size, ALL_RIGHTS, &region));
    fill_pattern(source->bytes, 1000, 1);
    OK(post_write(pair.near, whole(source), within(remote(&region), size - 1000, 1000), 1));
    EXPECT_TRANSFER(pair.near->requests, 1, 1000);
    CHECK_PATTERN(bytes + size - 1000, 1000, 1);
    OK(dat_lmr_free(region.lmr));
    munmap(bytes, size);
}
