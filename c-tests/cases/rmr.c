/* Remote memory regions: windows on part of an LMR. */
#include "support.h"

enum { SIZE = 8192, START = 1000, LENGTH = 3000 };

struct window {
    struct pair pair;
    struct buffer *local, *memory; /* A peer has no rights of its own to the memory. */
    DAT_RMR_HANDLE rmr;
};

static struct window window_new(void)
{
    REQUIRE(WINDOWS);
    struct window window = {.pair = pair_connect(8)};
    struct adapter *far = window.pair.far->adapter;
    window.local = buffer_new(window.pair.near->adapter, SIZE);
    window.memory = buffer_new_with(far, far->pz, SIZE,
                                    DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
    fill_pattern(window.local->bytes, SIZE, 1);
    OK(dat_rmr_create(far->pz, &window.rmr));
    return window;
}

static DAT_RETURN start_bind(const struct window *window, size_t start, size_t length,
                             DAT_MEM_PRIV_FLAGS rights, DAT_RMR_TRIPLET *bound)
{
    DAT_LMR_TRIPLET range = segment(window->memory, start, length);
    *bound = within(remote(window->memory), start, length);
    return dat_rmr_bind(window->rmr, window->memory->lmr, &range, rights, DAT_VA_TYPE_VA,
                        window->pair.far->ep, cookie(77), 0, &bound->rmr_context);
}

static DAT_RMR_TRIPLET bind_to(const struct window *window, size_t start, size_t length, DAT_MEM_PRIV_FLAGS rights)
{
    DAT_RMR_TRIPLET bound;
    OK(start_bind(window, start, length, rights, &bound));
    DAT_RMR_BIND_COMPLETION_EVENT_DATA completion =
        EXPECT_EVENT(window->pair.far->requests, DAT_RMR_BIND_COMPLETION_EVENT).event_data.rmr_completion_event_data;
    CHECK_EQUAL(completion.rmr_handle, window->rmr);
    CHECK_EQUAL(completion.user_cookie.as_64, 77);
    CHECK_EQUAL(completion.status, DAT_RMR_BIND_SUCCESS);
    return bound;
}

static DAT_DTO_COMPLETION_STATUS write_to(const struct window *window, DAT_RMR_TRIPLET range)
{
    OK(post_write(window->pair.near, segment(window->local, 0, range.segment_length), range, 1));
    return completion_of(WAIT_EVENT(window->pair.near->requests)).status;
}

static void check_shut_out(const struct window *window, DAT_RMR_TRIPLET range)
{
    CHECK_EQUAL(write_to(window, range), DAT_DTO_ERR_REMOTE_ACCESS);
    CHECK_FILLED(window->memory->bytes, SIZE, 0);
}

CASE(a_bound_window_gives_its_rights)
{
    struct window window = window_new();
    DAT_MEM_PRIV_FLAGS rights = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
    DAT_RMR_TRIPLET range = bind_to(&window, START, LENGTH, rights);
    DAT_RMR_PARAM parameters;
    OK(dat_rmr_query(window.rmr, DAT_RMR_FIELD_ALL, &parameters));
    CHECK_EQUAL(parameters.rmr_context, range.rmr_context);
    CHECK_EQUAL(parameters.lmr_triplet.virtual_address, range.virtual_address);
    CHECK_EQUAL(parameters.lmr_triplet.segment_length, LENGTH);
    CHECK_EQUAL(parameters.mem_priv, rights);

    CHECK_EQUAL(write_to(&window, range), DAT_DTO_SUCCESS);
    OK(post_read(window.pair.near, segment(window.local, LENGTH, LENGTH), range, 2));
    EXPECT_TRANSFER(window.pair.near->requests, 2, LENGTH);
    CHECK_PATTERN(window.local->bytes + LENGTH, LENGTH, 1);
    CHECK_PATTERN(window.memory->bytes + START, LENGTH, 1);
}

CASE_THAT_IS(NOISY, a_window_gives_nothing_beyond_its_range)
{
    /* It does not check the end of a window. */
    REQUIRE_LACK(SOFT_ROCE);
    struct window window = window_new();
    check_shut_out(&window, within(bind_to(&window, START, LENGTH, DAT_MEM_PRIV_REMOTE_WRITE_FLAG), LENGTH - 7, 8));
}

CASE_THAT_IS(NOISY, a_window_gives_nothing_beyond_its_rights)
{
    struct window window = window_new();
    check_shut_out(&window, bind_to(&window, START, LENGTH, DAT_MEM_PRIV_REMOTE_READ_FLAG));
}

CASE_THAT_IS(NOISY, binding_again_ends_the_old_key)
{
    struct window window = window_new();
    DAT_RMR_TRIPLET old = bind_to(&window, START, LENGTH, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
    CHECK(bind_to(&window, START, LENGTH, DAT_MEM_PRIV_REMOTE_WRITE_FLAG).rmr_context != old.rmr_context);
    check_shut_out(&window, old);
}

CASE(a_bind_after_the_end_of_its_connection_changes_nothing)
{
    struct window window = window_new();
    DAT_RMR_TRIPLET old = bind_to(&window, START, LENGTH, DAT_MEM_PRIV_REMOTE_WRITE_FLAG), late;
    disconnect_endpoints(window.pair.near, window.pair.far);
    OK(start_bind(&window, 0, SIZE, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, &late));
    DAT_EVENT event = EXPECT_EVENT(window.pair.far->requests, DAT_RMR_BIND_COMPLETION_EVENT);
    CHECK_EQUAL(event.event_data.rmr_completion_event_data.status, DAT_RMR_BIND_FAILURE);
    DAT_RMR_PARAM parameters;
    OK(dat_rmr_query(window.rmr, DAT_RMR_FIELD_ALL, &parameters));
    CHECK_EQUAL(parameters.rmr_context, old.rmr_context);
    CHECK_EQUAL(parameters.lmr_triplet.segment_length, LENGTH);

    window.pair = (struct pair){endpoint_new(window.pair.near->adapter, 8), endpoint_new(window.pair.far->adapter, 8)};
    connect_endpoints(window.pair.near, window.pair.far);
    CHECK_EQUAL(write_to(&window, old), DAT_DTO_SUCCESS);
}

CASE_THAT_IS(NOISY, unbinding_ends_the_key_and_releases_the_lmr)
{
    struct window window = window_new();
    DAT_RMR_TRIPLET old = bind_to(&window, START, LENGTH, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
    REFUSED(dat_lmr_free(window.memory->lmr), DAT_INVALID_STATE);
    bind_to(&window, START, 0, DAT_MEM_PRIV_NONE_FLAG);
    check_shut_out(&window, old);
    buffer_deregister(window.memory);
}

CASE_THAT_IS(NOISY, freeing_ends_the_key_and_releases_the_lmr)
{
    struct window window = window_new();
    DAT_RMR_TRIPLET old = bind_to(&window, START, LENGTH, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
    OK(dat_rmr_free(window.rmr));
    check_shut_out(&window, old);
    buffer_deregister(window.memory);
}

CASE_THAT_IS(NOISY, a_bind_needs_a_range_within_the_lmr_and_a_connection)
{
    struct window window = window_new();
    DAT_RMR_TRIPLET bound;
    CHECK(start_bind(&window, START, SIZE, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, &bound) & DAT_CLASS_ERROR);
    window.pair.far = endpoint_new(window.pair.far->adapter, 4);
    REFUSED(start_bind(&window, START, LENGTH, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, &bound), DAT_INVALID_STATE);
}

CASE_THAT_IS(NOISY, a_window_holds_its_zone)
{
    REQUIRE(WINDOWS);
    struct adapter *adapter = adapter_open(far_name);
    DAT_RMR_HANDLE rmr;
    OK(dat_rmr_create(adapter->pz, &rmr));
    REFUSED(dat_pz_free(adapter->pz), DAT_INVALID_STATE);
    OK(dat_rmr_free(rmr));
    OK(dat_pz_free(adapter->pz));
}
