/* Requests that break a rule: the status, the end of the connection, and the untouched memory. */
#include "support.h"

/* One size for each way in which data may travel. An adapter checks no key of an inline send. */
static const size_t SIZES[] = {8, 2000, 20000, 200000};
enum { INLINE_SIZES = 1 };

struct trial {
    struct endpoint *near, *far;
    struct buffer *local, *target;
    size_t size;
};

/* Whether the latest trial's fault was the far end's alone, and the near end saw a success. */
static bool near_is_unaware;

/* Runs `body` on a fresh connection for each size from SIZES[first]. It must break the connection. */
static void for_each_size(size_t first, DAT_MEM_PRIV_FLAGS local_rights, DAT_MEM_PRIV_FLAGS target_rights,
                          void (*body)(struct trial))
{
    struct adapter *near = adapter_open(near_name), *far = adapter_open(far_name);
    for (size_t index = first; index < COUNT(SIZES); index++) {
        size_t size = SIZES[index];
        trying("%zu bytes", size);
        struct trial trial = {endpoint_new(near, 8), endpoint_new(far, 8),
                              buffer_new_with(near, near->pz, size, local_rights),
                              buffer_new_with(far, far->pz, size, target_rights), size};
        fill_pattern(trial.local->bytes, size, 1);
        fill_pattern(trial.target->bytes, size, 2);
        connect_endpoints(trial.near, trial.far);
        OK(dat_ep_post_recv(trial.near->ep, 0, NULL, cookie(7), 0));
        near_is_unaware = false;
        body(trial);

        DAT_EVENT_NUMBER ending = WAIT_EVENT(trial.near->connections).event_number;
        if (!near_is_unaware || ending != DAT_CONNECTION_EVENT_DISCONNECTED)
            CHECK_EQUAL(ending, DAT_CONNECTION_EVENT_BROKEN);
        CHECK_EQUAL(endpoint_state(trial.near), DAT_EP_STATE_DISCONNECTED);
        EXPECT_STATUS(trial.near->receives, 7, DAT_DTO_ERR_FLUSHED);
        OK(dat_ep_post_send(trial.near->ep, 0, NULL, cookie(8), 0));
        EXPECT_STATUS(trial.near->requests, 8, DAT_DTO_ERR_FLUSHED);
        DAT_EVENT_NUMBER told = WAIT_EVENT(trial.far->connections).event_number;
        CHECK(told == DAT_CONNECTION_EVENT_BROKEN || told == DAT_CONNECTION_EVENT_DISCONNECTED);
        CHECK_EMPTY(trial.near->connections);
        CHECK_EMPTY(trial.far->connections);
        CHECK_PATTERN(trial.local->bytes, size, 1);
        CHECK_PATTERN(trial.target->bytes, size, 2);
    }
}

static void write_is_refused(struct trial trial, DAT_RMR_TRIPLET to)
{
    DAT_LMR_TRIPLET from = whole(trial.local);
    /* A failure is reported even where a success would not be. */
    OK(dat_ep_post_rdma_write(trial.near->ep, 1, &from, cookie(1), &to, DAT_COMPLETION_SUPPRESS_FLAG));
    OK(post_write(trial.near, from, remote(trial.target), 2));
    EXPECT_STATUS(trial.near->requests, 1, DAT_DTO_ERR_REMOTE_ACCESS);
    EXPECT_STATUS(trial.near->requests, 2, DAT_DTO_ERR_FLUSHED);
}

static void read_is_refused(struct trial trial, DAT_RMR_TRIPLET from)
{
    OK(post_read(trial.near, whole(trial.local), from, 1));
    EXPECT_STATUS(trial.near->requests, 1, DAT_DTO_ERR_REMOTE_ACCESS);
}

/* Defines a write case and a read case that use the same bad remote range. */
#define BAD_RANGE(name, write_rights, read_rights) \
    static DAT_RMR_TRIPLET name(struct trial trial); \
    static void write_##name(struct trial trial) \
    { \
        write_is_refused(trial, name(trial)); \
    } \
    static void read_##name(struct trial trial) \
    { \
        read_is_refused(trial, name(trial)); \
    } \
    CASE_THAT_IS(NOISY, a_write_##name) \
    { \
        for_each_size(0, ALL_RIGHTS, write_rights, write_##name); \
    } \
    CASE_THAT_IS(NOISY, a_read_##name) \
    { \
        REQUIRE(READS); \
        for_each_size(0, ALL_RIGHTS, read_rights, read_##name); \
    } \
    static DAT_RMR_TRIPLET name(struct trial trial)

BAD_RANGE(with_a_bad_key, ALL_RIGHTS, ALL_RIGHTS)
{
    DAT_RMR_TRIPLET range = remote(trial.target);
    range.rmr_context ^= 0x5a5a5a00;
    return range;
}

BAD_RANGE(with_the_key_of_a_freed_region, ALL_RIGHTS, ALL_RIGHTS)
{
    struct adapter *adapter = trial.far->adapter;
    struct buffer stale, successor;
    OK(register_memory(adapter, adapter->pz, trial.target->bytes, trial.size, ALL_RIGHTS, &stale));
    OK(dat_lmr_free(stale.lmr));
    OK(register_memory(adapter, adapter->pz, trial.target->bytes, trial.size, ALL_RIGHTS, &successor));
    return remote(&stale);
}

BAD_RANGE(in_another_zone, ALL_RIGHTS, ALL_RIGHTS)
{
    DAT_PZ_HANDLE zone;
    struct buffer foreign;
    OK(dat_pz_create(trial.far->adapter->ia, &zone));
    OK(register_memory(trial.far->adapter, zone, trial.target->bytes, trial.size, ALL_RIGHTS, &foreign));
    return remote(&foreign);
}

BAD_RANGE(without_the_right, ALL_RIGHTS & ~DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
          ALL_RIGHTS & ~DAT_MEM_PRIV_REMOTE_READ_FLAG)
{
    return remote(trial.target);
}

BAD_RANGE(before_the_start, ALL_RIGHTS, ALL_RIGHTS)
{
    return within(remote(trial.target), (size_t)-1, trial.size);
}

/* Part of such a write may land, so it aims at a buffer of its own, whose guards are checked. */
BAD_RANGE(past_the_end, ALL_RIGHTS, ALL_RIGHTS)
{
    return within(remote(buffer_new(trial.far->adapter, trial.size)), 1, trial.size);
}

BAD_RANGE(that_wraps_around_the_address_space, ALL_RIGHTS, ALL_RIGHTS)
{
    DAT_RMR_TRIPLET range = remote(trial.target);
    range.virtual_address = UINT64_MAX - 3;
    return range;
}

static void send_with_a_bad_key(struct trial trial)
{
    DAT_LMR_TRIPLET from = whole(trial.local);
    from.lmr_context ^= 0x5a5a5a00;
    OK(post_receive(trial.far, whole(trial.target), 1));
    OK(post_send(trial.near, from, 1));
    /* Soft-RoCE calls only a bad range a fault of protection. With a daemon, it never sees the key. */
    bool is_soft_roces = provided(SOFT_ROCE | DIRECT);
    EXPECT_STATUS(trial.near->requests, 1, is_soft_roces ? DAT_DTO_ERR_LOCAL_EP : DAT_DTO_ERR_LOCAL_PROTECTION);
    EXPECT_STATUS(trial.far->receives, 1, DAT_DTO_ERR_FLUSHED);
}

CASE_THAT_IS(NOISY, a_send_with_a_bad_local_key)
{
    for_each_size(provided(SHM) ? 0 : INLINE_SIZES, ALL_RIGHTS, ALL_RIGHTS, send_with_a_bad_key);
}

static void write_from_past_the_end(struct trial trial)
{
    OK(post_write(trial.near, segment(trial.local, 1, trial.size),
                  remote(buffer_new(trial.far->adapter, trial.size)), 1));
    EXPECT_STATUS(trial.near->requests, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
}

CASE_THAT_IS(NOISY, a_write_from_past_the_local_end)
{
    for_each_size(provided(SHM) ? 0 : INLINE_SIZES, ALL_RIGHTS, ALL_RIGHTS, write_from_past_the_end);
}

static void write_badly_behind_a_silent_write(struct trial trial)
{
    struct buffer *sink = buffer_new(trial.far->adapter, trial.size);
    DAT_RMR_TRIPLET to = remote(sink);
    DAT_LMR_TRIPLET from = whole(trial.local);
    OK(dat_ep_post_rdma_write(trial.near->ep, 1, &from, cookie(0), &to, DAT_COMPLETION_SUPPRESS_FLAG));
    write_from_past_the_end(trial);
    CHECK_PATTERN(sink->bytes, trial.size, 1);
}

CASE_THAT_IS(NOISY, a_silent_write_before_a_bad_one_lands)
{
    for_each_size(provided(SHM) ? 0 : INLINE_SIZES, ALL_RIGHTS, ALL_RIGHTS, write_badly_behind_a_silent_write);
}

static void read_into_read_only(struct trial trial)
{
    OK(post_read(trial.near, whole(trial.local), remote(trial.target), 1));
    EXPECT_STATUS(trial.near->requests, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
}

CASE_THAT_IS(NOISY, a_read_without_the_local_right)
{
    REQUIRE(READS);
    for_each_size(0, DAT_MEM_PRIV_LOCAL_READ_FLAG, ALL_RIGHTS, read_into_read_only);
}

/* On shm a send that fits its receive is complete before the receiver checks its own key. */
static void send_to_a_bad_receive(struct trial trial, DAT_DTO_COMPLETION_STATUS at_receiver)
{
    OK(post_send(trial.near, whole(trial.local), 1));
    DAT_EVENT sent = WAIT_EVENT(trial.near->requests);
    near_is_unaware = at_receiver == DAT_DTO_ERR_LOCAL_PROTECTION && provided(SHM) &&
                      completion_of(sent).status == DAT_DTO_SUCCESS;
    check_completion(HERE, sent, 1, near_is_unaware ? DAT_DTO_SUCCESS : status_of_refused_send());
    DAT_EVENT received = EXPECT_STATUS(trial.far->receives, 1, status_of_bad_receive(at_receiver));
    CHECK_EQUAL(received.event_number, DAT_DTO_COMPLETION_EVENT);
}

static void receive_fails(struct trial trial, DAT_LMR_TRIPLET into, DAT_DTO_COMPLETION_STATUS status)
{
    OK(post_receive(trial.far, into, 1));
    OK(dat_ep_post_recv(trial.far->ep, 0, NULL, cookie(2), 0));
    send_to_a_bad_receive(trial, status);
    EXPECT_STATUS(trial.far->receives, 2, DAT_DTO_ERR_FLUSHED);
}

static void receive_one_byte_short(struct trial trial)
{
    struct buffer *sink = buffer_new(trial.far->adapter, trial.size);
    receive_fails(trial, segment(sink, 0, trial.size - 1), DAT_DTO_ERR_LOCAL_LENGTH);
    CHECK_EQUAL(sink->bytes[trial.size - 1], 0);
}

CASE_THAT_IS(NOISY, a_short_receive)
{
    for_each_size(0, ALL_RIGHTS, ALL_RIGHTS, receive_one_byte_short);
}

CASE_THAT_IS(NOISY, a_short_receive_breaks_the_connection_before_its_completion_is_taken)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    OK(post_receive(pair.far, whole(buffer_new(pair.far->adapter, 8)), 1));
    OK(post_send(pair.near, whole(buffer_new(pair.near->adapter, 9)), 2));
    CHECK(completion_of(WAIT_EVENT(pair.near->requests)).status != DAT_DTO_SUCCESS);
    EXPECT_CONNECTION(pair.far, DAT_CONNECTION_EVENT_BROKEN);
    EXPECT_STATUS(pair.far->receives, 1, status_of_bad_receive(DAT_DTO_ERR_LOCAL_LENGTH));
}

static void receive_into_the_target(struct trial trial)
{
    receive_fails(trial, whole(trial.target), DAT_DTO_ERR_LOCAL_PROTECTION);
}

CASE_THAT_IS(NOISY, a_receive_without_the_local_right)
{
    for_each_size(0, ALL_RIGHTS, DAT_MEM_PRIV_LOCAL_READ_FLAG, receive_into_the_target);
}

static void receive_past_the_end(struct trial trial)
{
    receive_fails(trial, segment(buffer_new(trial.far->adapter, trial.size), 1, trial.size),
                  DAT_DTO_ERR_LOCAL_PROTECTION);
}

CASE_THAT_IS(NOISY, a_receive_past_the_end)
{
    for_each_size(0, ALL_RIGHTS, ALL_RIGHTS, receive_past_the_end);
}

static void receive_into_a_freed_region(struct trial trial)
{
    OK(post_receive(trial.far, whole(trial.target), 1));
    buffer_deregister(trial.target);
    send_to_a_bad_receive(trial, DAT_DTO_ERR_LOCAL_PROTECTION);
}

CASE_THAT_IS(NOISY, a_receive_whose_region_has_been_freed)
{
    for_each_size(0, ALL_RIGHTS, ALL_RIGHTS, receive_into_a_freed_region);
}

CASE_THAT_IS(NOISY, a_transfer_above_its_remote_triplet_is_refused_at_once)
{
    struct pair pair = pair_connect(4);
    struct buffer *local = buffer_new(pair.near->adapter, 4096), *target = buffer_new(pair.far->adapter, 4096);
    fill_pattern(local->bytes, 4096, 1);
    /* Often enough for a post to take the way of a busy queue. */
    for (uint64_t id = 0; id < scaled(600); id++) {
        OK(post_write(pair.near, segment(local, 0, 0), remote(target), id));
        EXPECT_TRANSFER(pair.near->requests, id, 0);
    }
    const size_t rooms[] = {1, 64, 4095};
    for (const size_t *room = rooms; room < rooms + COUNT(rooms); room++) {
        DAT_RMR_TRIPLET range = within(remote(target), 0, *room);
        DAT_LMR_TRIPLET halves[] = {segment(local, 0, 2048), segment(local, 2048, 2048)};
        REFUSED(post_write(pair.near, whole(local), range, 1), DAT_LENGTH_ERROR);
        REFUSED(dat_ep_post_rdma_write(pair.near->ep, 2, halves, cookie(1), &range, 0), DAT_LENGTH_ERROR);
        REFUSED(post_write_immediate(pair.near, whole(local), range, 0, 1), DAT_LENGTH_ERROR);
        REFUSED(post_read(pair.near, whole(local), range, 1), DAT_LENGTH_ERROR);
    }
    REFUSED(post_fetch_add(pair.near, whole(local), within(remote(target), 0, 4), 1, 1), DAT_LENGTH_ERROR);
    CHECK(strstr(take_output(), "4096 bytes, where the remote triplet has only 64"));
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_FILLED(target->bytes, 4096, 0);
    CHECK_PATTERN(local->bytes, 4096, 1);

    /* Intel MPI states no length in some writes. */
    OK(post_write(pair.near, segment(local, 0, 1), within(remote(target), 0, 0), 2));
    EXPECT_TRANSFER(pair.near->requests, 2, 1);
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_PATTERN(target->bytes, 1, 1);
}

CASE_THAT_IS(ALONE | NOISY, a_call_that_is_refused_again_and_again_cannot_flood_the_log)
{
    enum { CALLS = 5000 };
    struct endpoint *unconnected = endpoint_new(adapter_open(near_name), 4);
    for (int call = 0; call < CALLS; call++)
        REFUSED(dat_ep_post_send(unconnected->ep, -1 - call, NULL, cookie(1), 0), DAT_INVALID_PARAMETER);
    adapter_close_all();
    int shown = 0, left_out = 0, count;
    for (char *rest = (char *)take_output(), *line; (line = strtok_r(rest, "\n", &rest));) {
        shown += strstr(line, "dat_ep_post_send") != NULL;
        const char *repeats = strstr(line, " (") ?: strstr(line, "warning: ");
        if (repeats && strstr(line, "left out") && sscanf(repeats, "%*[^0-9]%d", &count) == 1)
            left_out += count;
    }
    CHECK(shown < 100);
    CHECK_EQUAL(shown + left_out, CALLS);
}

CASE_THAT_IS(NOISY, a_bad_segment_list_is_refused_at_once)
{
    struct pair pair = pair_connect(4);
    struct buffer *buffer = buffer_new(pair.near->adapter, 8);
    DAT_COUNT too_many = pair.near->adapter->limits.max_iov_segments_per_dto + 1;
    DAT_LMR_TRIPLET pieces[too_many];
    for (DAT_COUNT index = 0; index < too_many; index++)
        pieces[index] = whole(buffer);
    CHECK(dat_ep_post_send(pair.near->ep, too_many, pieces, cookie(1), 0) & DAT_CLASS_ERROR);
    CHECK(dat_ep_post_recv(pair.near->ep, too_many, pieces, cookie(1), 0) & DAT_CLASS_ERROR);
    REFUSED(dat_ep_post_send(pair.near->ep, -1, pieces, cookie(1), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ep_post_send(pair.near->ep, 1, NULL, cookie(1), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ep_post_rdma_write(pair.near->ep, 1, pieces, cookie(1), NULL, 0), DAT_INVALID_PARAMETER);
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_CARRIES(pair.far, pair.near);
}
