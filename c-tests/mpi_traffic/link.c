/* A connection: its requests, its messages, and the check of each completion. */

enum { REQUEST_DEPTH = 64, RECEIVE_DEPTH = 16, MAX_PAYLOAD = 12 * KIB };

enum kind { KEYS = 1, EAGER, REQUEST_TO_SEND, RANGE, DONE, CLOSE };

struct message {
    enum kind kind;
    uint32_t sequence;
    size_t payload_size;
    DAT_RMR_TRIPLET range;
    uint8_t payload[MAX_PAYLOAD];
};

struct queue {
    uint32_t posted, completed;
};

struct link {
    int peer;
    DAT_EP_HANDLE ep;
    bool connected;
    struct queue requests, receives;
    uint32_t consumed;           /* Messages. */
    struct region outbox, inbox; /* A `struct message` for each place in the queue. */
};

/* One to each peer, one more for on-demand connections, and the two ends of a loop. */
enum { ON_DEMAND_LINKS = MAX_RANKS, LOOP_LINKS = 2 * MAX_RANKS };
static struct link links[LOOP_LINKS + 2];

static void link_open(struct link *link, int peer)
{
    /* MVAPICH2's, with the zero and the flag that it does not mean. Only the gather is MPICH's. */
    const DAT_IA_ATTR *limits = &adapter.limits;
    DAT_EP_ATTR attributes = {
        .service_type = DAT_SERVICE_TYPE_RC,
        .max_message_size = limits->max_message_size,
        .max_rdma_size = limits->max_rdma_size,
        .qos = DAT_QOS_BEST_EFFORT,
        .request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG,
        .max_recv_dtos = MIN(128, limits->max_dto_per_ep),
        .max_request_dtos = REQUEST_DEPTH,
        .max_recv_iov = MIN(20, limits->max_iov_segments_per_dto),
        .max_request_iov = MIN(20, limits->max_iov_segments_per_dto),
        .max_rdma_read_in = MIN(4, limits->max_rdma_read_per_ep_in),
        .max_rdma_read_out = MIN(4, limits->max_rdma_read_per_ep_out),
        .max_rdma_read_iov = 0,
        .max_rdma_write_iov = 3,
    };
    *link = (struct link){
        .peer = peer,
        .outbox = region_new(REQUEST_DEPTH * sizeof(struct message), 0),
        .inbox = region_new(RECEIVE_DEPTH * sizeof(struct message), 0),
    };
    OK(dat_ep_create(adapter.ia, adapter.pz, adapter.transfers, adapter.transfers,
                     adapter.connections, &attributes, &link->ep));
}

static void link_close(struct link *link)
{
    OK(dat_ep_free(link->ep));
    region_free(link->outbox);
    region_free(link->inbox);
    *link = (struct link){0};
}

static struct region place(struct region box, uint32_t number)
{
    return slice(box, number * sizeof(struct message) % box.size, sizeof(struct message));
}

static DAT_DTO_COOKIE next_cookie(struct link *link, struct queue *queue)
{
    uint64_t index = link - links, is_receive = queue == &link->receives;
    return (DAT_DTO_COOKIE){.as_64 = index << 33 | is_receive << 32 | queue->posted++};
}

static void check_completion(const DAT_DTO_COMPLETION_EVENT_DATA *completion)
{
    uint64_t cookie = completion->user_cookie.as_64;
    ENSURE(cookie >> 33 < COUNT(links), "unknown cookie 0x%" PRIx64, cookie);
    struct link *link = &links[cookie >> 33];
    bool is_receive = cookie >> 32 & 1;
    struct queue *queue = is_receive ? &link->receives : &link->requests;
    const char *what = is_receive ? "receive from" : "request to";

    ENSURE(completion->status == DAT_DTO_SUCCESS, "%s rank %d, number %u, has status %d", what,
           link->peer, (uint32_t)cookie, completion->status);
    ENSURE((uint32_t)cookie == queue->completed && queue->completed != queue->posted,
           "%s rank %d, number %u, completed after %u of %u", what, link->peer, (uint32_t)cookie,
           queue->completed, queue->posted);
    ENSURE(completion->ep_handle == link->ep, "%s rank %d names another EP", what, link->peer);
    if (is_receive) {
        const struct message *message = (void *)place(link->inbox, queue->completed).bytes;
        size_t size = offsetof(struct message, payload) + message->payload_size;
        ENSURE(completion->transfered_length == size, "%s rank %d has length %u, not %zu", what,
               link->peer, completion->transfered_length, size);
    }
    queue->completed++;
}

/* Takes all the completions that there are. Returns whether there were any. */
static bool reap(void)
{
    bool any = false;
    for (DAT_EVENT event; take_event(adapter.transfers, &event); any = true) {
        ENSURE(event.event_number == DAT_DTO_COMPLETION_EVENT ||
                   (int)event.event_number == DAT_IB_DTO_EVENT,
               "event 0x%x is not a completion", event.event_number);
        check_completion(&event.event_data.dto_completion_event_data);
    }
    return any;
}

/* As AWAIT, but it takes completions meanwhile. */
#define REAP_UNTIL(condition, awaited) AWAIT((condition) || (reap() && (condition)), awaited)

static void drain(struct link *link)
{
    REAP_UNTIL(link->requests.completed == link->requests.posted, "a request to complete");
}

static void drain_all(void)
{
    FOR_EACH_PEER(peer)
        drain(&links[peer]);
}

/* Waits for room in the queue. Returns memory that is the next request's until it completes. */
static struct region next_request(struct link *link)
{
    REAP_UNTIL(link->requests.posted - link->requests.completed < REQUEST_DEPTH, "room to post");
    return place(link->outbox, link->requests.posted);
}

static DAT_DTO_COOKIE request_cookie(struct link *link)
{
    next_request(link);
    return next_cookie(link, &link->requests);
}

enum direction { WRITE, READ };

/* Posts all of `local`, in pieces of at most `piece` bytes. */
static void post_rdma(struct link *link, enum direction direction, struct region local,
                      DAT_RMR_TRIPLET remote, size_t piece)
{
    piece = MIN(piece, adapter.offer.rdma_size);
    for (size_t offset = 0; offset < local.size; offset += piece) {
        size_t size = MIN(piece, local.size - offset);
        DAT_LMR_TRIPLET here = as_local(slice(local, offset, size));
        DAT_RMR_TRIPLET there = remote_slice(remote, offset, size);
        if (direction == WRITE)
            OK(dat_ep_post_rdma_write(link->ep, 1, &here, request_cookie(link), &there,
                                      DAT_COMPLETION_DEFAULT_FLAG));
        else
            OK(dat_ep_post_rdma_read(link->ep, 1, &here, request_cookie(link), &there,
                                     DAT_COMPLETION_DEFAULT_FLAG));
    }
}

static void write_word(struct link *link, DAT_RMR_TRIPLET remote, uint64_t value)
{
    struct region word = slice(next_request(link), 0, sizeof value);
    memcpy(word.bytes, &value, sizeof value);
    post_rdma(link, WRITE, word, remote, sizeof value);
}

static void post_receives(struct link *link, int count)
{
    while (count-- > 0) {
        DAT_LMR_TRIPLET buffer = as_local(place(link->inbox, link->receives.posted));
        OK(dat_ep_post_recv(link->ep, 1, &buffer, next_cookie(link, &link->receives),
                            DAT_COMPLETION_DEFAULT_FLAG));
    }
}

static void send_message(struct link *link, enum kind kind, uint32_t sequence, size_t payload_size,
                         DAT_RMR_TRIPLET range)
{
    struct region buffer = next_request(link);
    struct message *message = (void *)buffer.bytes;
    message->kind = kind;
    message->sequence = sequence;
    message->payload_size = payload_size;
    message->range = range;
    fill(message->payload, payload_size, link->peer, sequence);
    DAT_LMR_TRIPLET sent =
        as_local(slice(buffer, 0, offsetof(struct message, payload) + payload_size));
    OK(dat_ep_post_send(link->ep, 1, &sent, request_cookie(link), DAT_COMPLETION_DEFAULT_FLAG));
}

static void send_payload(struct link *link, enum kind kind, uint32_t sequence, size_t size)
{
    send_message(link, kind, sequence, size, (DAT_RMR_TRIPLET){0});
}

static void send_range(struct link *link, uint32_t sequence, struct region region)
{
    send_message(link, RANGE, sequence, 0, as_remote(region));
}

/* The oldest message that has been reaped and not consumed, if any. */
static const struct message *peek_message(const struct link *link)
{
    if (link->consumed == link->receives.completed)
        return NULL;
    return (void *)place(link->inbox, link->consumed).bytes;
}

/* Waits for the next message, which must be this one, and returns its range. */
static DAT_RMR_TRIPLET consume_message(struct link *link, enum kind kind, uint32_t sequence,
                                       size_t payload_size)
{
    REAP_UNTIL(peek_message(link), "a message");
    const struct message *message = peek_message(link);
    ENSURE(message->kind == kind && message->sequence == sequence &&
               message->payload_size == payload_size,
           "rank %d sent kind %d, sequence %u, size %zu; expected %d, %u, %zu", link->peer,
           message->kind, message->sequence, message->payload_size, kind, sequence, payload_size);
    verify(message->payload, payload_size, link->peer, sequence);
    link->consumed++;
    return message->range;
}

/* The same, and it posts another receive. */
static DAT_RMR_TRIPLET receive(struct link *link, enum kind kind, uint32_t sequence,
                               size_t payload_size)
{
    DAT_RMR_TRIPLET range = consume_message(link, kind, sequence, payload_size);
    post_receives(link, 1);
    return range;
}

/* After this, all that the peers wrote earlier has landed. */
static void exchange_with_all(enum kind kind, size_t payload_size)
{
    FOR_EACH_PEER(peer)
        send_payload(&links[peer], kind, 0, payload_size);
    FOR_EACH_PEER(peer)
        receive(&links[peer], kind, 0, payload_size);
}

static struct link *link_of(const DAT_EVENT *event)
{
    for (size_t index = 0; index < COUNT(links); index++)
        if (links[index].ep == event->event_data.connect_event_data.ep_handle)
            return &links[index];
    fail("event 0x%x names an unknown EP", event->event_number);
}

/* Only the active side's event has private data, which is how MVAPICH2 tells the two apart. */
static void note_established(const DAT_EVENT *event, bool is_active)
{
    const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
    struct link *link = link_of(event);
    ENSURE(event->event_number == DAT_CONNECTION_EVENT_ESTABLISHED && !link->connected,
           "unexpected event 0x%x for rank %d", event->event_number, link->peer);
    if (is_active)
        ENSURE(rank_in(data->private_data, data->private_data_size) == link->peer,
               "another rank answered for rank %d", link->peer);
    else
        ENSURE(data->private_data_size == 0, "the passive side's event has private data");
    link->connected = true;
}

/* The peers do the same, before or after. */
static void disconnect_links(struct link *first, int count)
{
    int pending = 0;
    for (struct link *link = first; link < first + count; link++) {
        if (link->connected) {
            OK(dat_ep_disconnect(link->ep, DAT_CLOSE_GRACEFUL_FLAG));
            pending++;
        }
    }
    for (DAT_EVENT event; pending > 0; pending--) {
        AWAIT(take_event(adapter.connections, &event), "a disconnect event");
        struct link *link = link_of(&event);
        ENSURE(event.event_number == DAT_CONNECTION_EVENT_DISCONNECTED && link->connected &&
                   link >= first && link < first + count,
               "unexpected event 0x%x for rank %d", event.event_number, link->peer);
        link->connected = false;
    }
}
