/* Protection zones and local memory regions. */
#include "support.h"

#include <sys/mman.h>

static DAT_RETURN create_lmr(struct adapter *adapter, DAT_MEM_TYPE type,
                             DAT_REGION_DESCRIPTION description, DAT_VA_TYPE addressing,
                             DAT_LMR_HANDLE *lmr)
{
    return dat_lmr_create(adapter->ia, type, description, 64, adapter->pz, ALL_RIGHTS, addressing,
                          lmr, NULL, NULL, NULL, NULL);
}

static void write_through(struct pair pair, const struct buffer *target, uint64_t seed)
{
    struct buffer *source = buffer_new(pair.near->adapter, target->size);
    fill_pattern(source->bytes, source->size, seed);
    OK(post_receive(pair.far, segment(target, 0, 0), seed));
    OK(post_write_immediate(pair.near, whole(source), remote(target), 0, seed));
    EXPECT_TRANSFER(pair.near->requests, seed, target->size);
    EXPECT_TRANSFER(pair.far->receives, seed, target->size);
    CHECK_PATTERN(target->bytes, target->size, seed);
    buffer_free(source);
}

CASE_THAT_IS(NOISY, a_zone_in_use_cannot_be_freed)
{
    struct adapter *adapter = adapter_open(near_name);
    struct buffer *buffer = buffer_new(adapter, 64);
    REFUSED_AS(dat_pz_free(adapter->pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
    struct endpoint *endpoint = endpoint_new(adapter, 4);
    buffer_free(buffer);
    REFUSED_AS(dat_pz_free(adapter->pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
    endpoint_free(endpoint);
    OK(dat_pz_free(adapter->pz));
}

CASE(the_registered_range_is_the_one_asked_for)
{
    struct adapter *adapter = adapter_open(near_name);
    uint8_t *start = buffer_new(adapter, 3 * 4096)->bytes + 13;
    DAT_LMR_HANDLE lmr;
    DAT_LMR_CONTEXT local_key;
    DAT_RMR_CONTEXT remote_key;
    DAT_VLEN size;
    DAT_VADDR address;
    OK(dat_lmr_create(adapter->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = start},
                      5001, adapter->pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &local_key,
                      &remote_key, &size, &address));
    CHECK_EQUAL(size, 5001);
    CHECK_EQUAL(address, start);

    DAT_LMR_PARAM parameters;
    OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &parameters));
    CHECK_EQUAL(parameters.mem_type, DAT_MEM_TYPE_VIRTUAL);
    CHECK_EQUAL(parameters.region_desc.for_va, start);
    CHECK_EQUAL(parameters.length, 5001);
    CHECK_EQUAL(parameters.pz_handle, adapter->pz);
    CHECK_EQUAL(parameters.mem_priv, DAT_MEM_PRIV_ALL_FLAG);
    CHECK_EQUAL(parameters.lmr_context, local_key);
    CHECK_EQUAL(parameters.rmr_context, remote_key);
    CHECK_EQUAL(parameters.registered_size, 5001);
    CHECK_EQUAL(parameters.registered_address, start);

    DAT_LMR_TRIPLET range = {address, 5001, local_key};
    OK(dat_lmr_sync_rdma_read(adapter->ia, &range, 1));
    OK(dat_lmr_sync_rdma_write(adapter->ia, &range, 1));
    OK(dat_lmr_free(lmr));
}

CASE_THAT_IS(NOISY, only_advertised_kinds_of_memory_register)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_REGION_DESCRIPTION description = {.for_va = buffer_new(adapter, 64)->bytes};
    DAT_LMR_HANDLE lmr;
    OK(create_lmr(adapter, DAT_MEM_TYPE_VIRTUAL, description, DAT_VA_TYPE_VA, &lmr));
    REFUSED(create_lmr(adapter, DAT_MEM_TYPE_VIRTUAL, description, DAT_VA_TYPE_ZB, &lmr),
            DAT_NOT_IMPLEMENTED);
    CHECK(create_lmr(adapter, DAT_MEM_TYPE_SHARED_VIRTUAL, description, DAT_VA_TYPE_VA, &lmr) &
          DAT_CLASS_ERROR);
    REFUSED(create_lmr(adapter, (DAT_MEM_TYPE)77, description, DAT_VA_TYPE_VA, &lmr),
            DAT_INVALID_PARAMETER);
    description.for_lmr_handle = adapter->pz;
    CHECK(create_lmr(adapter, DAT_MEM_TYPE_LMR, description, DAT_VA_TYPE_VA, &lmr) & DAT_CLASS_ERROR);
}

CASE(an_lmr_can_be_registered_again_with_other_rights)
{
    struct pair pair = pair_connect(4);
    struct adapter *adapter = pair.far->adapter;
    DAT_PZ_HANDLE other_zone;
    OK(dat_pz_create(adapter->ia, &other_zone));
    struct buffer *original = buffer_new_with(adapter, other_zone, 5000, DAT_MEM_PRIV_LOCAL_READ_FLAG);
    struct buffer again = *original;
    DAT_VLEN size;
    DAT_VADDR address;
    OK(dat_lmr_create(adapter->ia, DAT_MEM_TYPE_LMR,
                      (DAT_REGION_DESCRIPTION){.for_lmr_handle = original->lmr}, 0, adapter->pz,
                      ALL_RIGHTS, DAT_VA_TYPE_VA, &again.lmr, &again.local_key, &again.remote_key,
                      &size, &address));
    CHECK_EQUAL(size, 5000);
    CHECK_EQUAL(address, original->bytes);
    buffer_deregister(original);
    write_through(pair, &again, 1);
}

CASE_THAT_IS(NOISY, memory_that_cannot_serve_is_refused)
{
    struct adapter *adapter = adapter_open(near_name);
    size_t page = (size_t)getpagesize();
    uint8_t *pages = mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    SYSTEM(mprotect(pages + page, page, PROT_NONE));
    SYSTEM(munmap(pages + 3 * page, page));
    struct buffer region;
    REFUSED(register_memory(adapter, adapter->pz, pages, 3 * page, ALL_RIGHTS, &region),
            DAT_INSUFFICIENT_RESOURCES);
    REFUSED(register_memory(adapter, adapter->pz, pages + 2 * page, page + 1, ALL_RIGHTS, &region),
            DAT_INSUFFICIENT_RESOURCES);
    CHECK(register_memory(adapter, adapter->pz, pages, SIZE_MAX, ALL_RIGHTS, &region) &
          DAT_CLASS_ERROR);
    SYSTEM(mprotect(pages + page, page, PROT_READ));
    OK(register_memory(adapter, adapter->pz, pages, 3 * page, DAT_MEM_PRIV_READ_FLAG, &region));
    OK(dat_lmr_free(region.lmr));
    SYSTEM(munmap(pages, 3 * page));
}

CASE(overlapping_regions_are_independent)
{
    enum { REGIONS = 32, ARENA = 64 * 1024 };
    struct pair pair = pair_connect(4);
    struct adapter *adapter = pair.far->adapter;
    struct buffer *arena = buffer_new(adapter, ARENA), regions[REGIONS];
    buffer_deregister(arena);
    uint64_t random = 1;
    for (int index = 0; index < REGIONS; index++) {
        size_t offset = draw(&random, ARENA / 2), size = 1 + draw(&random, ARENA / 2);
        OK(register_memory(adapter, adapter->pz, arena->bytes + offset, size, ALL_RIGHTS,
                           &regions[index]));
    }
    for (int index = 0; index < REGIONS; index++) {
        write_through(pair, &regions[index], index);
        OK(dat_lmr_free(regions[index].lmr));
    }
}

CASE(stack_static_and_shared_memory_all_serve)
{
    static uint8_t in_image[5000];
    uint8_t on_stack[sizeof in_image] = {0};
    uint8_t *shared =
        mmap(NULL, sizeof in_image, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint8_t *places[] = {in_image, on_stack, shared};
    struct pair pair = pair_connect(4);
    for (size_t index = 0; index < COUNT(places); index++) {
        struct buffer region;
        OK(register_memory(pair.far->adapter, pair.far->adapter->pz, places[index], sizeof in_image,
                           ALL_RIGHTS, &region));
        write_through(pair, &region, index);
        OK(dat_lmr_free(region.lmr));
    }
    SYSTEM(munmap(shared, sizeof in_image));
}

CASE(local_reading_needs_no_right)
{
    struct pair pair = pair_connect(4);
    struct adapter *adapter = pair.near->adapter;
    struct buffer *source = buffer_new_with(adapter, adapter->pz, 5000, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
    struct buffer *sink = buffer_new(pair.far->adapter, 5000);
    fill_pattern(source->bytes, 5000, 1);
    OK(post_receive(pair.far, whole(sink), 1));
    OK(post_send(pair.near, whole(source), 1));
    EXPECT_TRANSFER(pair.far->receives, 1, 5000);
    CHECK_PATTERN(sink->bytes, 5000, 1);
}

static void write_until_refused(struct side side)
{
    struct buffer *source = buffer_new(side.endpoint->adapter, 256 * KIB);
    memset(source->bytes, 0xff, source->size);
    DAT_RMR_TRIPLET target = trade_buffers(side.peer, source);
    DAT_DTO_COMPLETION_STATUS status;
    do
        OK(post_write(side.endpoint, whole(source), target, 1));
    while ((status = completion_of(WAIT_EVENT(side.endpoint->requests)).status) == DAT_DTO_SUCCESS);
    MEET(side.peer);
}

static bool frees_endpoint;

static void free_under_fire(struct side side)
{
    struct buffer *target = buffer_new(side.endpoint->adapter, 256 * KIB);
    trade_buffers(side.peer, target);
    AWAIT(__atomic_load_n(target->bytes, __ATOMIC_ACQUIRE));
    if (frees_endpoint)
        OK(dat_ep_free(side.endpoint->ep));
    else
        buffer_deregister(target);
    memset(target->bytes, 0, target->size);
    MEET(side.peer);
    CHECK_FILLED(target->bytes, target->size, 0);
}

CASE_THAT_IS(NOISY, no_write_lands_after_lmr_free_returns)
{
    frees_endpoint = false;
    for (size_t round = 0; round < scaled(10); round++)
        run_sides(free_under_fire, write_until_refused, 4);
}

CASE_THAT_IS(NOISY, no_write_lands_after_ep_free_returns)
{
    frees_endpoint = true;
    for (size_t round = 0; round < scaled(40); round++)
        run_sides(free_under_fire, write_until_refused, 4);
}
