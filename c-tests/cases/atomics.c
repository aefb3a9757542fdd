/* Fetch-and-add and compare-and-swap. */
#include "support.h"

static uint64_t *words(const struct buffer *buffer)
{
    return (uint64_t *)buffer->bytes;
}

static uint64_t take_old_value(struct endpoint *endpoint, struct buffer *old, DAT_IB_EXT_TYPE type,
                               DAT_IB_DTOS operation)
{
    DAT_EVENT event = EXPECT_TRANSFER(endpoint->requests, 1, sizeof(uint64_t));
    CHECK_EQUAL(event.event_number, DAT_IB_DTO_EVENT);
    CHECK_EQUAL(extension_of(event).type, type);
    CHECK_EQUAL(completion_of(event).operation, operation);
    return *words(old);
}

static uint64_t fetch_add(struct endpoint *endpoint, struct buffer *old, DAT_RMR_TRIPLET word, uint64_t addend)
{
    OK(post_fetch_add(endpoint, whole(old), word, addend, 1));
    return take_old_value(endpoint, old, DAT_IB_FETCH_AND_ADD, DAT_IB_DTO_FETCH_ADD);
}

static uint64_t compare_swap(struct endpoint *endpoint, struct buffer *old, DAT_RMR_TRIPLET word,
                             uint64_t expected, uint64_t replacement)
{
    DAT_LMR_TRIPLET into = whole(old);
    OK(dat_ib_post_cmp_and_swap(endpoint->ep, expected, replacement, &into, cookie(1), &word, 0));
    return take_old_value(endpoint, old, DAT_IB_CMP_AND_SWAP, DAT_IB_DTO_CMP_SWAP);
}

CASE(they_act_on_all_64_bits_of_one_word)
{
    REQUIRE(ATOMICS);
    struct pair pair = pair_connect(4);
    struct buffer *old = buffer_new(pair.near->adapter, 8), *target = buffer_new(pair.far->adapter, 24);
    DAT_RMR_TRIPLET word = within(remote(target), 8, 8);
    words(target)[1] = 0x01020304ffffffff;
    CHECK_EQUAL(fetch_add(pair.near, old, word, 0x1000000000000001), 0x01020304ffffffff);
    CHECK_EQUAL(compare_swap(pair.near, old, word, 0, 5), 0x1102030500000000);
    CHECK_EQUAL(compare_swap(pair.near, old, word, 0x1102030500000000, UINT64_MAX), 0x1102030500000000);
    CHECK_EQUAL(fetch_add(pair.near, old, word, 3), UINT64_MAX);
    CHECK(words(target)[0] == 0 && words(target)[1] == 2 && words(target)[2] == 0);
}

CASE(an_atomic_sees_the_write_before_it)
{
    REQUIRE(ATOMICS);
    struct pair pair = pair_connect(4);
    struct buffer *local = buffer_new(pair.near->adapter, 16), *target = buffer_new(pair.far->adapter, 8);
    for (uint64_t round = 0; round < scaled(200); round++) {
        CHECK_EMPTY(pair.far->receives);
        words(local)[0] = mix(round);
        OK(post_write(pair.near, segment(local, 0, 8), remote(target), 1));
        OK(post_fetch_add(pair.near, segment(local, 8, 8), remote(target), 1, 2));
        EXPECT_TRANSFER(pair.near->requests, 1, 8);
        EXPECT_TRANSFER(pair.near->requests, 2, 8);
        CHECK_EQUAL(words(local)[1], mix(round));
    }
}

CASE_THAT_IS(NOISY, a_bad_word_is_left_alone)
{
    REQUIRE(ATOMICS);
    const struct {
        DAT_MEM_PRIV_FLAGS rights;
        size_t offset;
    } trials[] = {{DAT_MEM_PRIV_ALL_FLAG, 0}, {ALL_RIGHTS, 16}, {ALL_RIGHTS, 4}};
    for (size_t index = 0; index < COUNT(trials); index++) {
        trying("trial %zu", index);
        struct pair pair = pair_connect(4);
        struct adapter *far = pair.far->adapter;
        struct buffer *target = buffer_new_with(far, far->pz, 16, trials[index].rights);
        if (post_fetch_add(pair.near, whole(buffer_new(pair.near->adapter, 8)),
                           within(remote(target), trials[index].offset, 8), 1, 1) == DAT_SUCCESS) {
            DAT_DTO_COMPLETION_STATUS status = completion_of(WAIT_EVENT(pair.near->requests)).status;
            CHECK(trials[index].offset % 8 ? status != DAT_DTO_SUCCESS : status == DAT_DTO_ERR_REMOTE_ACCESS);
        }
        CHECK_FILLED(target->bytes, 16, 0);
    }
}

enum { CONTENDERS = 3, STEPS = 3000 };

/* Counts on one word by adding and on the next by swapping. Reports the sum of what it fetched. */
static void contend(struct peer parent, void *unused)
{
    (void)unused;
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    struct buffer *old = buffer_new(endpoint->adapter, 8);
    connect_to_peer(endpoint, parent);
    DAT_RMR_TRIPLET counters;
    HEAR(parent, counters);
    uint64_t sum = 0, guess = 0;
    for (size_t step = 0; step < scaled(STEPS); step++) {
        sum += mix(fetch_add(endpoint, old, counters, 1));
        for (uint64_t seen; (seen = compare_swap(endpoint, old, within(counters, 8, 8), guess, guess + 1)) != guess;)
            guess = seen;
    }
    TELL(parent, sum);
}

CASE(they_are_atomic_across_processes_while_the_target_makes_no_call)
{
    REQUIRE(ATOMICS);
    struct peer contenders[CONTENDERS];
    for (int index = 0; index < CONTENDERS; index++)
        contenders[index] = peer_start(contend, NULL);
    struct adapter *adapter = adapter_open(far_name);
    struct buffer *counters = buffer_new(adapter, 16);
    DAT_RMR_TRIPLET range = remote(counters);
    for (int index = 0; index < CONTENDERS; index++)
        accept_from_peer(endpoint_new(adapter, 4), contenders[index]);
    for (int index = 0; index < CONTENDERS; index++)
        TELL(contenders[index], range);

    uint64_t total = CONTENDERS * scaled(STEPS), unaccounted = 0;
    for (uint64_t value = 0; value < total; value++)
        unaccounted += mix(value);
    for (int index = 0; index < CONTENDERS; index++) {
        uint64_t sum;
        HEAR(contenders[index], sum);
        unaccounted -= sum;
        peer_finish(contenders[index]);
    }
    CHECK_EQUAL(words(counters)[0], total);
    CHECK_EQUAL(words(counters)[1], total);
    CHECK_EQUAL(unaccounted, 0);
}
