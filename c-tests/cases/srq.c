/* Shared receive queues. */
#include "support.h"

enum { DEPTH = 16, SENDERS = 3, SLOT = 100 * 1024 };

struct star {
    struct adapter *hub;
    DAT_SRQ_HANDLE srq;
    struct buffer *slots, *source;
    struct pair spokes[SENDERS]; /* The far ends share the queue. */
};

static DAT_SRQ_HANDLE srq_new(struct adapter *adapter, DAT_PZ_HANDLE pz)
{
    DAT_SRQ_HANDLE srq;
    OK(dat_srq_create(adapter->ia, pz, &(DAT_SRQ_ATTR){DEPTH, 2, DAT_SRQ_LW_DEFAULT}, &srq));
    return srq;
}

static struct star star_new(void)
{
    REQUIRE(SHARED_QUEUES);
    struct adapter *near = adapter_open(near_name), *hub = adapter_open(far_name);
    struct star star = {hub, srq_new(hub, hub->pz), buffer_new(hub, DEPTH * SLOT), buffer_new(near, SLOT), {{0}}};
    for (struct pair *spoke = star.spokes; spoke < star.spokes + SENDERS; spoke++) {
        spoke->near = endpoint_new(near, DEPTH);
        spoke->far = endpoint_new_with(hub, endpoint_attributes(hub, 4 * DEPTH), star.srq);
        connect_endpoints(spoke->near, spoke->far);
    }
    return star;
}

static DAT_RETURN offer(const struct star *star, uint64_t id)
{
    DAT_LMR_TRIPLET into = segment(star->slots, id % DEPTH * SLOT, SLOT);
    return dat_srq_post_recv(star->srq, 1, &into, cookie(id));
}

static void offer_all(const struct star *star, uint64_t count)
{
    for (uint64_t id = 0; id < count; id++)
        OK(offer(star, id));
}

/* Sends one message, which must use the receive `id`. */
static void deliver(const struct star *star, struct pair spoke, uint64_t id, size_t size)
{
    fill_pattern(star->source->bytes, size, id);
    OK(post_send(spoke.near, segment(star->source, 0, size), id));
    CHECK_EQUAL(completion_of(EXPECT_TRANSFER(spoke.far->receives, id, size)).ep_handle, spoke.far->ep);
    CHECK_PATTERN(star->slots->bytes + id % DEPTH * SLOT, size, id);
    EXPECT_TRANSFER(spoke.near->requests, id, size);
}

static DAT_SRQ_PARAM query(DAT_SRQ_HANDLE srq)
{
    DAT_SRQ_PARAM parameters;
    OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &parameters));
    return parameters;
}

CASE(completions_go_to_the_endpoint_that_received)
{
    struct star star = star_new();
    offer_all(&star, DEPTH);
    for (uint64_t id = 0; id < 3 * DEPTH; id++) {
        deliver(&star, star.spokes[mix(id) % SENDERS], id, SLOT >> id % 17);
        CHECK_EQUAL(query(star.srq).outstanding_dto_count, DEPTH - 1);
        OK(offer(&star, id + DEPTH));
    }
}

CASE(senders_wait_at_an_empty_queue_and_all_get_a_turn)
{
    struct star star = star_new();
    for (int sender = 0; sender < SENDERS; sender++)
        OK(post_send(star.spokes[sender].near, segment(star.source, 0, 100 + sender), 0));
    EXPECT_QUIET(star.spokes[0].far->receives);
    offer_all(&star, SENDERS);
    unsigned used = 0;
    for (int sender = 0; sender < SENDERS; sender++) {
        DAT_DTO_COMPLETION_EVENT_DATA completion = completion_of(WAIT_EVENT(star.spokes[sender].far->receives));
        CHECK_EQUAL(completion.transfered_length, 100 + sender);
        used |= 1u << completion.user_cookie.as_64;
    }
    CHECK_EQUAL(used, (1u << SENDERS) - 1);
}

CASE(a_write_with_immediate_takes_a_shared_receive)
{
    struct star star = star_new();
    offer_all(&star, 1);
    OK(post_write_immediate(star.spokes[1].near, whole(star.source), remote(star.slots), 9, 1));
    CHECK_EQUAL(extension_of(EXPECT_TRANSFER(star.spokes[1].far->receives, 0, SLOT)).val.immed.data, 9);
}

CASE_THAT_IS(NOISY, a_queue_in_use_is_guarded)
{
    struct star star = star_new();
    DAT_EP_PARAM parameters;
    OK(dat_ep_query(star.spokes[0].far->ep, DAT_EP_FIELD_ALL, &parameters));
    CHECK_EQUAL(parameters.srq_handle, star.srq);
    REFUSED_AS(post_receive(star.spokes[0].far, whole(star.slots), 1), DAT_INVALID_STATE,
               DAT_INVALID_STATE_SRQ_IN_USE);
    REFUSED_AS(dat_srq_free(star.srq), DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
    offer_all(&star, DEPTH);
    for (int sender = 0; sender < SENDERS; sender++)
        endpoint_free(star.spokes[sender].far);
    OK(dat_srq_free(star.srq));
}

CASE_THAT_IS(NOISY, a_queue_holds_its_zone_and_keeps_to_the_limits)
{
    REQUIRE(SHARED_QUEUES);
    struct adapter *adapter = adapter_open(far_name);
    DAT_SRQ_HANDLE srq = srq_new(adapter, adapter->pz);
    REFUSED_AS(dat_pz_free(adapter->pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
    CHECK_EQUAL(query(srq).pz_handle, adapter->pz);
    CHECK_EQUAL(query(srq).srq_state, DAT_SRQ_STATE_OPERATIONAL);
    OK(dat_srq_free(srq));
    DAT_SRQ_ATTR attributes = {adapter->limits.max_recv_per_srq, 1, DAT_SRQ_LW_DEFAULT};
    OK(dat_srq_create(adapter->ia, adapter->pz, &attributes, &srq));
    OK(dat_srq_free(srq));
    attributes.max_recv_dtos++;
    CHECK(dat_srq_create(adapter->ia, adapter->pz, &attributes, &srq) & DAT_CLASS_ERROR);
    OK(dat_pz_free(adapter->pz));
}

CASE_THAT_IS(NOISY, resize_keeps_the_posted_receives)
{
    struct star star = star_new();
    offer_all(&star, DEPTH);
    REFUSED(offer(&star, 99), DAT_INSUFFICIENT_RESOURCES);
    deliver(&star, star.spokes[0], 0, 8);
    REFUSED(dat_srq_resize(star.srq, DEPTH / 2), DAT_INVALID_STATE);
    OK(dat_srq_resize(star.srq, 4 * DEPTH));
    CHECK(query(star.srq).max_recv_dtos >= 4 * DEPTH);
    for (uint64_t id = DEPTH; id <= 4 * DEPTH; id++)
        OK(offer(&star, id));
    for (uint64_t id = 1; id <= 4 * DEPTH; id++)
        deliver(&star, star.spokes[id % SENDERS], id, 100);
}

CASE(a_disconnect_raises_ep_broken_and_leaves_the_receives)
{
    struct star star = star_new();
    offer_all(&star, 4);
    disconnect_endpoints(star.spokes[0].near, star.spokes[0].far);
    EXPECT_ASYNC(star.hub, DAT_ASYNC_ERROR_EP_BROKEN, star.spokes[0].far->ep);
    disconnect_endpoints(star.spokes[1].far, star.spokes[1].near);
    EXPECT_ASYNC(star.hub, DAT_ASYNC_ERROR_EP_BROKEN, star.spokes[1].far->ep);
    EXPECT_QUIET(star.hub->async);
    CHECK_EMPTY(star.spokes[0].near->adapter->async);
    CHECK_EMPTY(star.spokes[0].far->receives);
    CHECK_EQUAL(query(star.srq).outstanding_dto_count, 4);
    deliver(&star, star.spokes[2], 0, 100);
}

CASE_THAT_IS(NOISY, the_low_watermark_fires_once)
{
    struct star star = star_new();
    CHECK(star.hub->provider.srq_watermarks_supported);
    offer_all(&star, 6);
    REFUSED(dat_srq_set_lw(star.srq, query(star.srq).max_recv_dtos + 1), DAT_INVALID_PARAMETER);
    OK(dat_srq_set_lw(star.srq, 4));
    CHECK_EQUAL(query(star.srq).low_watermark, 4);
    for (uint64_t id = 0; id < 6; id++) {
        deliver(&star, star.spokes[0], id, 8);
        if (id == 2) {
            DAT_ASYNCH_ERROR_EVENT_DATA data = WAIT_EVENT(star.hub->async).event_data.asynch_error_event_data;
            CHECK(data.dat_handle == star.srq && data.reason == DAT_SRQ_LOW_WATERMARK_EVENT);
        }
        CHECK_EMPTY(star.hub->async);
    }
}

/* So many turns give this thread the bias of every lock. */
static void poll_many(const struct star *star)
{
    enum { TURNS = 300 };
    struct pair spoke = star->spokes[0];
    for (uint64_t id = 0; id < TURNS; id++) {
        OK(offer(star, id));
        OK(post_send(spoke.near, segment(star->source, 0, 8), id));
        CHECK_EQUAL(completion_of(CHECK_TRANSFER(POLL_EVENT(spoke.far->receives), id, 8)).ep_handle, spoke.far->ep);
        CHECK_TRANSFER(POLL_EVENT(spoke.near->requests), id, 8);
        CHECK_EQUAL(query(star->srq).outstanding_dto_count, 0);
    }
}

CASE_THAT_IS(NOISY, a_busy_poller_hears_of_a_watermark_and_of_a_short_receive)
{
    struct star star = star_new();
    struct pair spoke = star.spokes[0];
    poll_many(&star);
    offer_all(&star, 1);
    OK(dat_srq_set_lw(star.srq, 1));
    OK(post_send(spoke.near, segment(star.source, 0, 8), 0));
    CHECK_TRANSFER(POLL_EVENT(spoke.far->receives), 0, 8);
    CHECK_TRANSFER(POLL_EVENT(spoke.near->requests), 0, 8);
    CHECK_EQUAL(WAIT_EVENT(star.hub->async).event_data.asynch_error_event_data.reason, DAT_SRQ_LOW_WATERMARK_EVENT);

    poll_many(&star);
    DAT_LMR_TRIPLET into = segment(star.slots, 0, 4);
    OK(dat_srq_post_recv(star.srq, 1, &into, cookie(7)));
    OK(post_send(spoke.near, segment(star.source, 0, 8), 7));
    check_completion(HERE, POLL_EVENT(spoke.far->receives), 7, status_of_bad_receive(DAT_DTO_ERR_LOCAL_LENGTH));
    CHECK_EQUAL(query(star.srq).outstanding_dto_count, 0);
    EXPECT_CONNECTION(spoke.far, DAT_CONNECTION_EVENT_BROKEN);
}

CASE(an_endpoint_takes_watermarks_and_counts_its_receives)
{
    struct star star = star_new();
    DAT_EP_HANDLE ep = star.spokes[0].far->ep;
    offer_all(&star, 2);
    OK(dat_ep_set_watermark(ep, 8, DAT_WATERMARK_INFINITE));
    deliver(&star, star.spokes[0], 0, 8);
    DAT_COUNT allocated, span;
    OK(dat_ep_recv_query(ep, &allocated, &span));
    CHECK_EQUAL(allocated, 0);
    CHECK_EMPTY(star.hub->async);
}

enum { PROCESSES = 3, MESSAGES = 3000 };

static size_t message_size(uint64_t number)
{
    return 8 + mix(number) % (number % 16 ? 200 : SLOT - 8);
}

static void send_numbered(struct peer parent, void *unused)
{
    (void)unused;
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    struct buffer *source = buffer_new(endpoint->adapter, SLOT);
    connect_to_peer(endpoint, parent);
    for (uint64_t number = 0; number < scaled(MESSAGES); number++) {
        fill_pattern(source->bytes, message_size(number), number);
        OK(post_send(endpoint, segment(source, 0, message_size(number)), number));
        EXPECT_STATUS(endpoint->requests, number, DAT_DTO_SUCCESS);
    }
    MEET(parent);
}

CASE(processes_compete_for_one_queue)
{
    REQUIRE(SHARED_QUEUES);
    struct peer senders[PROCESSES];
    for (int index = 0; index < PROCESSES; index++)
        senders[index] = peer_start(send_numbered, NULL);
    struct adapter *hub = adapter_open(far_name);
    struct star star = {.srq = srq_new(hub, hub->pz), .slots = buffer_new(hub, DEPTH * SLOT)};
    DAT_EVD_HANDLE arrivals = evd_new(hub, DEPTH, DAT_EVD_DTO_FLAG);
    DAT_EP_ATTR attributes = endpoint_attributes(hub, 4);
    for (int index = 0; index < PROCESSES; index++) {
        struct endpoint *endpoint = endpoint_new(hub, 4);
        OK(dat_ep_create_with_srq(hub->ia, hub->pz, arrivals, endpoint->requests, endpoint->connections,
                                  star.srq, &attributes, &endpoint->ep));
        OK(dat_set_consumer_context(endpoint->ep, cookie(0)));
        accept_from_peer(endpoint, senders[index]);
    }
    offer_all(&star, 2);
    for (size_t count = 0; count < PROCESSES * scaled(MESSAGES); count++) {
        DAT_EVENT event = WAIT_EVENT(arrivals);
        DAT_DTO_COMPLETION_EVENT_DATA completion = completion_of(event);
        uint64_t slot = completion.user_cookie.as_64;
        DAT_CONTEXT number;
        OK(dat_get_consumer_context(completion.ep_handle, &number));
        CHECK_TRANSFER(event, slot, message_size(number.as_64));
        CHECK_PATTERN(star.slots->bytes + slot * SLOT, completion.transfered_length, number.as_64);
        OK(dat_set_consumer_context(completion.ep_handle, cookie(number.as_64 + 1)));
        OK(offer(&star, slot));
    }
    for (int index = 0; index < PROCESSES; index++) {
        MEET(senders[index]);
        peer_finish(senders[index]);
    }
}

CASE_THAT_IS(NOISY, no_receive_is_lost_with_an_endpoint_that_is_freed_in_mid_stream)
{
    struct star star = star_new();
    DAT_EVD_HANDLE arrivals = evd_new(star.hub, DEPTH, DAT_EVD_DTO_FLAG);
    offer_all(&star, DEPTH);
    for (size_t round = 0; round < 3 + scaled(20); round++) {
        struct endpoint *sender = endpoint_new(star.spokes[0].near->adapter, DEPTH);
        struct endpoint *receiver = endpoint_new_with(star.hub, endpoint_attributes(star.hub, DEPTH), star.srq);
        OK(dat_ep_modify(receiver->ep, DAT_EP_FIELD_RECV_EVD_HANDLE, &(DAT_EP_PARAM){.recv_evd_handle = arrivals}));
        connect_endpoints(sender, receiver);
        for (uint64_t id = 0; id < DEPTH; id++)
            OK(post_send(sender, whole(star.source), id));
        sleep_us(mix(round) % 500);
        endpoint_free(receiver);
        for (DAT_EVENT event; try_event(arrivals, &event);)
            OK(offer(&star, completion_of(event).user_cookie.as_64));
        endpoint_free(sender);
    }
    unsigned seen = 0;
    for (uint64_t id = 0; id < DEPTH; id++) {
        OK(post_send(star.spokes[0].near, segment(star.source, 0, 8), id));
        seen |= 1u << completion_of(WAIT_EVENT(star.spokes[0].far->receives)).user_cookie.as_64;
    }
    CHECK_EQUAL(seen, (1u << DEPTH) - 1);
}
