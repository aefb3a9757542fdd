#include "support.h"

#include <sys/param.h>

/* At most this many messages are sent and not yet verified. Each has its slots at the receiver. */
enum { WINDOW = 8 };

/* The buffer is slots of the largest size, and then two words. */
enum {
    LOCAL_SLOTS = 0,
    RECEIVE_SLOTS = LOCAL_SLOTS + STREAM_DEPTH,
    WRITE_SLOTS = RECEIVE_SLOTS + WINDOW,
    READ_SLOT = WRITE_SLOTS + WINDOW,
    SUM_SLOT,
    CREDIT_OFFSET = 64,
};

/* How a message travels. The last two are sends with a read or an addition before them. */
enum form { SEND, WRITE_THEN_SEND, WRITE_WITH_IMMEDIATE, READ_THEN_SEND, ADD_THEN_SEND, FORMS };

struct message {
    uint64_t seed;
    enum form form;
    size_t size;
};

static uint64_t seed_of(DAT_RMR_TRIPLET receiver)
{
    return mix(receiver.virtual_address) ^ receiver.rmr_context;
}

static struct message message_for(const struct stream *stream, DAT_RMR_TRIPLET receiver, uint64_t number)
{
    uint64_t seed = mix(seed_of(receiver) + number), state = seed;
    const size_t bounds[] = {64, 64, 1000, 1000, 10000, stream->largest};
    size_t size = 1 + draw(&state, MIN(bounds[seed % COUNT(bounds)], stream->largest));
    return (struct message){seed, (enum form)draw(&state, FORMS), size};
}

static uint8_t *slot(const struct stream *stream, size_t index)
{
    return stream->buffer->bytes + index * stream->largest;
}

static void post_next_receive(struct stream *stream, uint64_t number)
{
    size_t offset = (RECEIVE_SLOTS + number % WINDOW) * stream->largest;
    OK(post_receive(stream->endpoint, segment(stream->buffer, offset, stream->largest), number));
}

struct stream *stream_new(struct adapter *adapter, unsigned features)
{
    struct stream *stream = allocate(1, sizeof *stream);
    stream->endpoint = endpoint_new(adapter, STREAM_DEPTH);
    stream->features = features;
    /* At full scale it is more than one segment of the proxy. */
    stream->largest = at_full_scale() ? 160 * KIB : 12 * KIB;
    stream->buffer = buffer_new(adapter, SUM_SLOT * stream->largest + CREDIT_OFFSET + 1);
    fill_pattern(slot(stream, READ_SLOT), stream->largest, seed_of(remote(stream->buffer)));
    for (uint64_t number = 0; number < WINDOW; number++)
        post_next_receive(stream, number);
    return stream;
}

void stream_call(struct stream *stream, struct contact contact)
{
    DAT_RMR_TRIPLET range = remote(stream->buffer);
    OK(start_connect(stream->endpoint->ep, contact, &range, sizeof range));
}

DAT_RETURN stream_accept(struct stream *stream, DAT_CR_HANDLE cr)
{
    DAT_CR_PARAM request;
    OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
    CHECK_EQUAL(request.private_data_size, sizeof stream->far);
    memcpy(&stream->far, request.private_data, sizeof stream->far);
    DAT_RMR_TRIPLET range = remote(stream->buffer);
    return dat_cr_accept(cr, stream->endpoint->ep, sizeof range, &range);
}

struct stream *stream_to_peer(struct adapter *adapter, struct peer peer)
{
    struct stream *stream = stream_new(adapter, common_features());
    struct contact contact;
    HEAR(peer, contact);
    stream_call(stream, contact);
    return stream;
}

struct stream *stream_from_peer(struct adapter *adapter, struct peer peer)
{
    struct stream *stream = stream_new(adapter, common_features());
    struct contact contact = adapter_contact(adapter);
    TELL(peer, contact);
    OK(stream_accept(stream, next_request(adapter->listener.evd)));
    return stream;
}

/* Gives the next request's own slot. Its cookie is `requests_posted - 1`. */
static DAT_LMR_TRIPLET begin_request(struct stream *stream, struct stream_request request)
{
    size_t index = stream->requests_posted++ % STREAM_DEPTH;
    stream->requests[index] = request;
    return segment(stream->buffer, (LOCAL_SLOTS + index) * stream->largest, request.size);
}

static DAT_RMR_TRIPLET far_slot(const struct stream *stream, size_t index, size_t size)
{
    return within(stream->far, index * stream->largest, size);
}

static void *bytes_of(DAT_LMR_TRIPLET piece)
{
    return (void *)(uintptr_t)piece.virtual_address;
}

static void send_message(struct stream *stream)
{
    struct endpoint *endpoint = stream->endpoint;
    uint64_t number = stream->sent++;
    struct message message = message_for(stream, stream->far, number);
    DAT_LMR_TRIPLET local;
    if (message.form == READ_THEN_SEND && stream->features & READS) {
        local = begin_request(stream, (struct stream_request){REQUEST_READ, message.size});
        memset(bytes_of(local), 0, message.size);
        OK(post_read(endpoint, local, far_slot(stream, READ_SLOT, message.size), stream->requests_posted - 1));
    } else if (message.form == ADD_THEN_SEND && stream->features & ATOMICS) {
        local = begin_request(stream, (struct stream_request){REQUEST_ADDITION, 8});
        OK(post_fetch_add(endpoint, local, far_slot(stream, SUM_SLOT, 8), 1, stream->requests_posted - 1));
    }

    local = begin_request(stream, (struct stream_request){REQUEST_OUTBOUND, message.size});
    fill_pattern(bytes_of(local), message.size, message.seed);
    DAT_RMR_TRIPLET landing = far_slot(stream, WRITE_SLOTS + number % WINDOW, message.size);
    if (message.form == WRITE_WITH_IMMEDIATE) {
        OK(post_write_immediate(endpoint, local, landing, (uint32_t)message.seed, stream->requests_posted - 1));
        return;
    }
    if (message.form == WRITE_THEN_SEND) {
        OK(post_write(endpoint, local, landing, stream->requests_posted - 1));
        local = begin_request(stream, (struct stream_request){REQUEST_OUTBOUND, 0});
    }
    OK(dat_ep_post_send(endpoint->ep, local.segment_length > 0, &local, cookie(stream->requests_posted - 1), 0));
}

/* A credit is the low byte of the count of verified messages. One byte cannot arrive torn. */
static void send_credit(struct stream *stream)
{
    DAT_LMR_TRIPLET local = begin_request(stream, (struct stream_request){REQUEST_OUTBOUND, 1});
    stream->credited = stream->received;
    *(uint8_t *)bytes_of(local) = (uint8_t)stream->credited;
    DAT_RMR_TRIPLET to = within(stream->far, SUM_SLOT * stream->largest + CREDIT_OFFSET, 1);
    OK(post_write(stream->endpoint, local, to, stream->requests_posted - 1));
}

static bool post_something(struct stream *stream)
{
    enum { MOST_REQUESTS_OF_A_MESSAGE = 2 };
    if (!stream->established || stream->closing || stream->ending || stream->requests_failed ||
        stream->requests_posted - stream->requests_done > STREAM_DEPTH - MOST_REQUESTS_OF_A_MESSAGE)
        return false;
    uint8_t credit = __atomic_load_n(slot(stream, SUM_SLOT) + CREDIT_OFFSET, __ATOMIC_ACQUIRE);
    if (stream->received - stream->credited >= WINDOW / 2)
        send_credit(stream);
    else if ((uint8_t)(stream->sent - credit) < WINDOW)
        send_message(stream);
    else if (stream->probes && stream->requests_posted == stream->requests_done)
        send_credit(stream);
    else
        return false;
    return true;
}

/* After one failure on a queue, nothing on it may succeed. */
static bool succeeded(DAT_EVENT event, uint64_t id, bool *queue_failed)
{
    CHECK_EQUAL(completion_of(event).user_cookie.as_64, id);
    bool success = completion_of(event).status == DAT_DTO_SUCCESS;
    CHECK(!(success && *queue_failed));
    *queue_failed = !success;
    return success;
}

static bool reap_request(struct stream *stream)
{
    DAT_EVENT event;
    if (!try_event(stream->endpoint->requests, &event))
        return false;
    uint64_t id = stream->requests_done++;
    CHECK(id < stream->requests_posted);
    if (!succeeded(event, id, &stream->requests_failed))
        return true;
    struct stream_request request = stream->requests[id % STREAM_DEPTH];
    const uint8_t *local = slot(stream, LOCAL_SLOTS + id % STREAM_DEPTH);
    CHECK_TRANSFER(event, id, request.size);
    if (request.kind == REQUEST_READ) {
        CHECK_PATTERN(local, request.size, seed_of(stream->far));
        stream->bytes += request.size;
    } else if (request.kind == REQUEST_ADDITION) {
        CHECK_EQUAL(*(const uint64_t *)local, stream->additions++);
    }
    return true;
}

static bool reap_receive(struct stream *stream)
{
    DAT_EVENT event;
    if (!try_event(stream->endpoint->receives, &event))
        return false;
    uint64_t number = stream->receives_done++;
    CHECK(number < stream->received + WINDOW);
    if (!succeeded(event, number, &stream->receives_failed))
        return true;
    struct message message = message_for(stream, remote(stream->buffer), number);
    bool written = message.form == WRITE_THEN_SEND || message.form == WRITE_WITH_IMMEDIATE;
    CHECK_TRANSFER(event, number, message.form == WRITE_THEN_SEND ? 0 : message.size);
    if (message.form == WRITE_WITH_IMMEDIATE)
        CHECK_EQUAL(extension_of(event).val.immed.data, (uint32_t)message.seed);
    CHECK_PATTERN(slot(stream, (written ? WRITE_SLOTS : RECEIVE_SLOTS) + number % WINDOW), message.size,
                  message.seed);
    stream->bytes += message.size;
    post_next_receive(stream, stream->received++ + WINDOW);
    return true;
}

static bool take_connection_event(struct stream *stream)
{
    DAT_EVENT event;
    if (!try_event(stream->endpoint->connections, &event))
        return false;
    if (stream->ending)
        FAIL("event %#x came after %#x had ended the connection", event.event_number, stream->ending);
    if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
        stream->ending = event.event_number;
        return true;
    }
    CHECK(!stream->established);
    stream->established = true;
    DAT_CONNECTION_EVENT_DATA reply = event.event_data.connect_event_data;
    if (!stream->far.virtual_address) {
        CHECK_EQUAL(reply.private_data_size, sizeof stream->far);
        memcpy(&stream->far, reply.private_data, sizeof stream->far);
    }
    return true;
}

bool stream_step(struct stream *stream)
{
    bool moved = take_connection_event(stream);
    moved |= reap_request(stream);
    moved |= reap_receive(stream);
    moved |= post_something(stream);
    return moved;
}

void stream_receive(struct stream *stream, uint64_t count)
{
    uint64_t goal = stream->received + count;
    STREAM_UNTIL(stream, stream->received >= goal || stream->ending);
    CHECK_EQUAL(stream->ending, 0);
}

void stream_follow(struct stream *stream)
{
    STREAM_UNTIL(stream, stream_is_over(stream));
    stream_free(stream);
}

void stream_disconnect(struct stream *stream)
{
    stream->closing = true;
    OK(dat_ep_disconnect(stream->endpoint->ep, DAT_CLOSE_ABRUPT_FLAG));
}

bool stream_is_over(const struct stream *stream)
{
    return stream->ending && stream->requests_done == stream->requests_posted &&
           stream->receives_done == stream->received + WINDOW;
}

void stream_free(struct stream *stream)
{
    CHECK_EMPTY(stream->endpoint->connections);
    CHECK_EMPTY(stream->endpoint->requests);
    CHECK_EMPTY(stream->endpoint->receives);
    endpoint_free(stream->endpoint);
    buffer_free(stream->buffer);
    free(stream);
}

void stream_close(struct stream *stream)
{
    CHECK(!stream->ending && !stream->requests_failed && !stream->receives_failed);
    stream_disconnect(stream);
    stream_follow(stream);
}
