/* A graceful disconnect waits for the endpoint's requests. */
#include "support.h"

enum { SENDS = 6, SIZE = 300000 };

/* Fills the queue with sends that find no receive. Those that `suppressed` has a bit for are silent. */
static struct pair post_and_disconnect(unsigned suppressed)
{
    struct pair pair = pair_connect(SENDS);
    struct buffer *source = buffer_new(pair.near->adapter, SENDS * SIZE);
    for (uint64_t id = 0; id < SENDS; id++) {
        DAT_LMR_TRIPLET from = segment(source, id * SIZE, SIZE);
        fill_pattern(source->bytes + id * SIZE, SIZE, id);
        OK(dat_ep_post_send(pair.near->ep, 1, &from, cookie(id), suppressed >> id & DAT_COMPLETION_SUPPRESS_FLAG));
    }
    OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_GRACEFUL_FLAG));
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_DISCONNECT_PENDING);
    return pair;
}

static void receive(struct pair pair, uint64_t id)
{
    struct buffer *sink = buffer_new(pair.far->adapter, SIZE);
    OK(post_receive(pair.far, whole(sink), id));
    EXPECT_TRANSFER(pair.far->receives, id, SIZE);
    CHECK_PATTERN(sink->bytes, SIZE, id);
}

static void expect_end(struct pair pair)
{
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_DISCONNECTED);
    EXPECT_CONNECTION(pair.far, DAT_CONNECTION_EVENT_DISCONNECTED);
    CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_DISCONNECTED);
}

static void expect_flushed_from(struct pair pair, uint64_t first)
{
    for (uint64_t id = 0; id < SENDS; id++)
        EXPECT_STATUS(pair.near->requests, id, id < first ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
    CHECK_EMPTY(pair.near->requests);
    CHECK_EMPTY(pair.near->connections);
}

CASE_THAT_IS(ALONE, sends_arrive_though_their_receives_come_late)
{
    /* Only the completion of the last request can end the wait. */
    set_variable("DAPL_DISCONNECT_TIME", "3600000");
    const unsigned patterns[] = {0, 0x3a, 0x3f};
    for (const unsigned *suppressed = patterns; suppressed < patterns + COUNT(patterns); suppressed++) {
        trying("suppressed: %#x", *suppressed);
        struct pair pair = post_and_disconnect(*suppressed);
        sleep_us(300000);
        for (uint64_t id = 0; id < SENDS; id++) {
            CHECK_EQUAL(endpoint_state(pair.near), DAT_EP_STATE_DISCONNECT_PENDING);
            receive(pair, id);
        }
        expect_end(pair);
        for (uint64_t id = 0; id < SENDS; id++)
            if (!(*suppressed >> id & 1))
                EXPECT_TRANSFER(pair.near->requests, id, SIZE);
        CHECK_EMPTY(pair.near->requests);
    }
}

CASE_THAT_IS(ALONE, meanwhile_the_endpoint_works_but_later_requests_are_not_waited_for)
{
    set_variable("DAPL_DISCONNECT_TIME", "3600000");
    struct pair pair = post_and_disconnect(0);
    OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_GRACEFUL_FLAG));
    CHECK_CARRIES(pair.far, pair.near);
    for (uint64_t id = 0; id < SENDS; id++) {
        receive(pair, id);
        EXPECT_TRANSFER(pair.near->requests, id, SIZE);
        if (id == 0)
            OK(dat_ep_post_send(pair.near->ep, 0, NULL, cookie(SENDS), 0));
    }
    expect_end(pair);
    EXPECT_STATUS(pair.near->requests, SENDS, DAT_DTO_ERR_FLUSHED);
}

CASE_THAT_IS(ALONE, an_abrupt_call_at_either_end_ends_the_wait)
{
    set_variable("DAPL_DISCONNECT_TIME", "3600000");
    for (int by_far = 0; by_far < 2; by_far++) {
        struct pair pair = post_and_disconnect(by_far ? 0x3f : 0);
        OK(dat_ep_disconnect((by_far ? pair.far : pair.near)->ep, DAT_CLOSE_ABRUPT_FLAG));
        expect_end(pair);
        expect_flushed_from(pair, 0);
    }
}

CASE_THAT_IS(ALONE | NOISY | FULL_SCALE, the_wait_lasts_as_long_as_there_is_progress)
{
    set_variable("DAPL_DISCONNECT_TIME", "1000");
    struct pair pair = post_and_disconnect(0);
    for (uint64_t id = 0; id < SENDS - 1; id++) {
        sleep_us(250000);
        receive(pair, id);
    }
    expect_end(pair);
    expect_flushed_from(pair, SENDS - 1);
    CHECK(strstr(take_output(), "DAPL_DISCONNECT_TIME"));
}

CASE_THAT_IS(NOISY, a_request_that_fails_meanwhile_breaks_the_connection)
{
    struct pair pair = post_and_disconnect(0);
    OK(post_receive(pair.far, whole(buffer_new(pair.far->adapter, 8)), 0));
    DAT_EVENT_NUMBER ending = WAIT_EVENT(pair.near->connections).event_number;
    /* The peer's own news of it may come first. */
    CHECK(ending == DAT_CONNECTION_EVENT_BROKEN || ending == DAT_CONNECTION_EVENT_DISCONNECTED);
    CHECK_EQUAL(completion_of(WAIT_EVENT(pair.near->requests)).status, status_of_refused_send());
}

CASE_THAT_IS(ALONE, closing_meanwhile_leaves_no_thread)
{
    int threads = count_threads();
    post_and_disconnect(0x20);
    adapter_close_all();
    AWAIT(count_threads() == threads);
}
