/*
 * Threads make seeded random calls, valid and invalid, on connections that share their EVDs. A small
 * model knows what each queue owes: every request completes once and in order, and its bytes match.
 */
#include "support.h"

#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 4, LINKS = 5, DEPTH = 8, SLOT = 40000, MOST_SEGMENTS = 3 };

enum kind { SEND, IMMEDIATE, WRITE, READ, ADD, BAD_WRITE, RECEIVE };

struct request {
    enum kind kind;
    size_t length;
    uint64_t detail; /* Where a read starts, or the old value that an addition must find. */
    bool suppressed;
};

struct queue {
    pthread_mutex_t lock; /* Makes the order of its posts known. */
    uint32_t posted, completed;
    struct request requests[DEPTH];
    struct buffer *slots; /* Local memory for each place in the queue. */
    uint32_t messages;    /* That succeeded on this connection. */
    bool has_failed;
};

struct end {
    struct link *link;
    struct host *host;
    struct end *peer;
    DAT_EP_HANDLE ep;
    DAT_EVD_HANDLE connections;
    struct queue requests, receives;
    struct buffer *written, *sum; /* The peer's writes and additions land here. */
    uint32_t messages_posted;
    uint64_t added;
};

static struct link {
    pthread_rwlock_t lock; /* Shared by those who post, and taken to renew the connection. */
    struct end ends[2];
    uint64_t seed; /* Of this connection's messages. */
    atomic_bool is_ending;
} links[LINKS];

static struct host {
    struct adapter *adapter;
    struct buffer *readable;
    DAT_EVD_HANDLE evds[2];
    pthread_mutex_t reaping[2]; /* Makes the order of an EVD's events known. */
} hosts[2];

static pthread_mutex_t connecting = PTHREAD_MUTEX_INITIALIZER;
static bool has_reads, has_atomics, is_direct;
static atomic_ulong verified, flushed, renewals;
static _Thread_local uint64_t chance;

static size_t pick(size_t bound)
{
    return draw(&chance, bound);
}

static size_t length_for(uint64_t seed)
{
    static const size_t bounds[] = {2, 17, 300, 300, 5000, SLOT + 1};
    size_t bound = bounds[draw(&seed, COUNT(bounds))];
    return draw(&seed, bound);
}

/* Both ends work out the nth message from this: its kind, its length and its bytes. */
static uint64_t message_seed(const struct end *sender, uint32_t number)
{
    return mix(sender->link->seed + 2 * number + (uint64_t)(sender - sender->link->ends));
}

static enum kind message_kind(uint64_t seed)
{
    return seed % 4 ? SEND : IMMEDIATE;
}

static size_t offset_of(uint32_t sequence)
{
    return sequence % DEPTH * SLOT;
}

/* ---- Completions */

static void verify_receive(struct end *end, const uint8_t *slot, DAT_EVENT event)
{
    uint64_t seed = message_seed(end->peer, end->receives.messages++);
    CHECK_EQUAL(completion_of(event).transfered_length, length_for(seed));
    if (message_kind(seed) == SEND) {
        CHECK_EQUAL(event.event_number, DAT_DTO_COMPLETION_EVENT);
        CHECK_PATTERN(slot, length_for(seed), seed);
    } else {
        CHECK_EQUAL(event.event_number, DAT_IB_DTO_EVENT);
        CHECK_EQUAL(extension_of(event).val.immed.data, (uint32_t)seed);
    }
}

static void verify_request(struct end *end, uint32_t sequence)
{
    const struct request *request = &end->requests.requests[sequence % DEPTH];
    const uint8_t *slot = end->requests.slots->bytes + offset_of(sequence);
    const uint8_t *target = end->peer->written->bytes + offset_of(sequence);
    CHECK(request->kind != BAD_WRITE);
    end->requests.messages += request->kind == SEND || request->kind == IMMEDIATE;
    if (request->kind == READ)
        CHECK(!memcmp(slot, end->peer->host->readable->bytes + request->detail, request->length));
    else if (request->kind == ADD)
        CHECK_EQUAL(*(const uint64_t *)slot, request->detail);
    else if (request->kind != SEND)
        CHECK(!memcmp(target, slot, request->length));
}

static void check_completion_of(DAT_EVENT event)
{
    DAT_DTO_COMPLETION_EVENT_DATA completion = completion_of(event);
    uint32_t sequence = (uint32_t)completion.user_cookie.as_64;
    uint64_t place = completion.user_cookie.as_64 >> 32;
    CHECK(place < 4 * LINKS);
    struct end *end = &links[place / 4].ends[place / 2 % 2];
    struct queue *queue = place % 2 ? &end->receives : &end->requests;
    bool succeeded = completion.status == DAT_DTO_SUCCESS;

    pthread_mutex_lock(&queue->lock);
    CHECK(completion.ep_handle == end->ep);
    CHECK(sequence - queue->completed < queue->posted - queue->completed);
    CHECK(succeeded ? !queue->has_failed : end->link->is_ending);
    for (; queue->completed != sequence; queue->completed++) {
        CHECK(queue->requests[queue->completed % DEPTH].suppressed);
        if (succeeded)
            verify_request(end, queue->completed);
    }
    const struct request *request = &queue->requests[sequence % DEPTH];
    if (!succeeded) {
        if (request->kind == BAD_WRITE)
            CHECK_EQUAL(completion.status, DAT_DTO_ERR_REMOTE_ACCESS);
        else if (queue->has_failed || request->kind == RECEIVE)
            CHECK_EQUAL(completion.status, DAT_DTO_ERR_FLUSHED);
        queue->has_failed = true;
    } else if (request->kind == RECEIVE) {
        verify_receive(end, queue->slots->bytes + offset_of(sequence), event);
    } else {
        CHECK(!request->suppressed);
        CHECK_EQUAL(completion.transfered_length, request->length);
        verify_request(end, sequence);
    }
    ++*(succeeded ? &verified : &flushed);
    queue->completed++;
    pthread_mutex_unlock(&queue->lock);
}

static void reap(struct host *host, size_t which, size_t most)
{
    DAT_EVENT event;
    DAT_COUNT more;
    pthread_mutex_lock(&host->reaping[which]);
    if (pick(8) == 0) {
        DAT_RETURN code = dat_evd_wait(host->evds[which], (DAT_TIMEOUT)pick(30), 1, &event, &more);
        if (code == DAT_SUCCESS)
            check_completion_of(event);
        else
            REFUSED(code, DAT_TIMEOUT_EXPIRED);
    }
    while (most-- > 0 && try_event(host->evds[which], &event))
        check_completion_of(event);
    pthread_mutex_unlock(&host->reaping[which]);
}

/* Takes all that the queues can owe at this moment. */
static void reap_all(void)
{
    for (size_t index = 0; index < 4; index++)
        reap(&hosts[index / 2], index % 2, LINKS * DEPTH);
}

/* ---- Posts */

/* Cuts a slot's first bytes into segments, of which none is empty. */
static DAT_COUNT cut(DAT_LMR_TRIPLET *segments, const struct queue *queue, size_t length, size_t most)
{
    DAT_COUNT count = 0;
    for (size_t done = 0, part; done < length; done += part, most--) {
        part = most > 1 ? 1 + pick(length - done) : length - done;
        segments[count++] = segment(queue->slots, offset_of(queue->posted) + done, part);
    }
    return count;
}

static DAT_DTO_COOKIE enter(struct end *end, struct queue *queue, struct request request)
{
    uint64_t place = (uint64_t)(4 * (end->link - links) + 2 * (end - end->link->ends)) +
                     (queue == &end->receives);
    queue->requests[queue->posted % DEPTH] = request;
    return cookie(place << 32 | queue->posted++);
}

static void post_a_receive(struct end *end)
{
    struct queue *queue = &end->receives;
    DAT_LMR_TRIPLET segments[MOST_SEGMENTS];
    pthread_mutex_lock(&queue->lock);
    if (queue->posted - queue->completed < DEPTH) {
        DAT_COUNT count = cut(segments, queue, SLOT, 1 + pick(MOST_SEGMENTS));
        OK(dat_ep_post_recv(end->ep, count, segments,
                            enter(end, queue, (struct request){.kind = RECEIVE}), 0));
    }
    pthread_mutex_unlock(&queue->lock);
}

static void post_into_room(struct end *end, enum kind kind)
{
    struct queue *queue = &end->requests;
    uint64_t seed = pick(UINT64_MAX);
    if (kind == SEND) {
        seed = message_seed(end, end->messages_posted++);
        kind = message_kind(seed);
    }
    struct request request = {
        .kind = kind,
        .length = kind == ADD || kind == BAD_WRITE ? 8 : length_for(seed),
        /* Only a completion makes room, so a full queue must hold one that has an event. */
        .suppressed = kind != BAD_WRITE && queue->posted % 4 && pick(3) == 0,
    };
    DAT_COMPLETION_FLAGS flags = request.suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : 0;
    DAT_LMR_TRIPLET segments[MOST_SEGMENTS];
    DAT_COUNT count = cut(segments, queue, request.length, kind == ADD ? 1 : 1 + pick(MOST_SEGMENTS));
    DAT_RMR_TRIPLET far = within(remote(end->peer->written), offset_of(queue->posted), request.length);
    fill_pattern(queue->slots->bytes + offset_of(queue->posted), request.length, seed);

    switch (kind) {
    case SEND:
        OK(dat_ep_post_send(end->ep, count, segments, enter(end, queue, request), flags));
        break;
    case IMMEDIATE:
        OK(dat_ib_post_rdma_write_immed(end->ep, count, segments, enter(end, queue, request), &far,
                                        seed, flags));
        break;
    case READ:
        request.detail = pick(SLOT);
        far = within(remote(end->peer->host->readable), request.detail, request.length);
        OK(dat_ep_post_rdma_read(end->ep, count, segments, enter(end, queue, request), &far, flags));
        break;
    case ADD:
        request.detail = end->added;
        end->added += seed;
        far = remote(end->peer->sum);
        OK(dat_ib_post_fetch_and_add(end->ep, seed, segments, enter(end, queue, request), &far, flags));
        break;
    default:
        far.virtual_address += kind == BAD_WRITE ? DEPTH * SLOT : 0;
        OK(dat_ep_post_rdma_write(end->ep, count, segments, enter(end, queue, request), &far, flags));
    }
}

static bool post_a_request(struct end *end, enum kind kind)
{
    struct queue *queue = &end->requests;
    pthread_mutex_lock(&queue->lock);
    bool has_room = queue->posted - queue->completed < DEPTH;
    if (has_room)
        post_into_room(end, kind);
    pthread_mutex_unlock(&queue->lock);
    return has_room;
}

/* ---- Calls that must leave the traffic alone */

static void make_a_bad_call(struct end *end)
{
    const struct adapter *adapter = end->host->adapter;
    DAT_LMR_TRIPLET some[16], *nothing = NULL;
    DAT_EVD_HANDLE evd = end->host->evds[pick(2)];
    DAT_DTO_COOKIE never = cookie(UINT64_MAX);
    DAT_EVENT event;
    DAT_COUNT more;
    for (size_t index = 0; index < COUNT(some); index++)
        some[index] = segment(end->requests.slots, index, 1);

    switch (pick(12)) {
    case 0: REFUSED(dat_ep_post_send(end->ep, -1, some, never, 0), DAT_INVALID_PARAMETER); break;
    case 1: REFUSED(dat_ep_post_send(end->ep, 1, nothing, never, 0), DAT_INVALID_PARAMETER); break;
    case 2: REFUSED(dat_ep_post_recv(end->ep, 16, some, never, 0), DAT_INVALID_PARAMETER); break;
    case 3: REFUSED(dat_ep_post_rdma_write(end->ep, 1, some, never, NULL, 0), DAT_INVALID_PARAMETER); break;
    case 4: REFUSED(dat_ep_post_recv(evd, 1, some, never, 0), DAT_INVALID_HANDLE); break;
    case 5: REFUSED(dat_evd_dequeue(end->ep, &event), DAT_INVALID_HANDLE); break;
    case 6: REFUSED(dat_evd_wait(evd, 0, 0, &event, &more), DAT_INVALID_PARAMETER); break;
    case 7: REFUSED(dat_evd_free(evd), DAT_INVALID_STATE); break;
    case 8: REFUSED(dat_pz_free(adapter->pz), DAT_INVALID_STATE); break;
    case 9: REFUSED(dat_ia_close(adapter->ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE); break;
    case 10: REFUSED(start_connect(end->ep, contact_at(adapter, 1), NULL, 0), DAT_INVALID_STATE); break;
    default:
        some[0].segment_length = some[1].segment_length = 0x80000001;
        REFUSED(dat_ep_post_send(end->ep, 2, some, never, 0), DAT_LENGTH_ERROR);
    }
}

static DAT_EP_HANDLE ep_new(const struct end *end)
{
    const struct adapter *adapter = end->host->adapter;
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, DEPTH);
    DAT_EP_HANDLE ep;
    OK(dat_ep_create(adapter->ia, adapter->pz, end->host->evds[1], end->host->evds[0],
                     end->connections, &attributes, &ep));
    return ep;
}

static void make_and_free(struct end *end)
{
    struct adapter *adapter = end->host->adapter;
    size_t which = pick(2);
    struct buffer region;
    switch (pick(4)) {
    case 0:
        OK(register_memory(adapter, adapter->pz, end->written->bytes + pick(SLOT), 1 + pick(SLOT),
                           ALL_RIGHTS & ~(has_atomics ? 0 : DAT_IB_MEM_PRIV_REMOTE_ATOMIC), &region));
        OK(dat_lmr_free(region.lmr));
        break;
    case 1:
        OK(dat_ep_free(ep_new(end)));
        break;
    case 2:
        OK(dat_evd_free(evd_new(adapter, 1 + (DAT_COUNT)pick(50), DAT_EVD_DTO_FLAG)));
        break;
    default:
        pthread_mutex_lock(&end->host->reaping[which]);
        OK(dat_evd_resize(end->host->evds[which], LINKS * DEPTH + (DAT_COUNT)pick(100)));
        pthread_mutex_unlock(&end->host->reaping[which]);
    }
}

/* ---- Connections */

static void connect_link(struct link *link)
{
    size_t active = pick(2);
    struct end *caller = &link->ends[active], *callee = caller->peer;
    link->seed = pick(UINT64_MAX);
    for (struct end *end = link->ends; end < link->ends + 2; end++) {
        end->requests.messages = end->receives.messages = end->messages_posted = 0;
        end->requests.has_failed = end->receives.has_failed = false;
        end->added = *(uint64_t *)end->peer->sum->bytes = 0;
        CHECK_EMPTY(end->connections);
    }
    pthread_mutex_lock(&connecting);
    OK(start_connect(caller->ep, adapter_contact(callee->host->adapter), NULL, 0));
    OK(dat_cr_accept(next_request(callee->host->adapter->listener.evd), callee->ep, 0, NULL));
    pthread_mutex_unlock(&connecting);
    EXPECT_EVENT(caller->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    EXPECT_EVENT(callee->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    link->is_ending = false;
}

static bool owes_nothing(struct queue *queue)
{
    bool owes = false;
    pthread_mutex_lock(&queue->lock);
    for (uint32_t sequence = queue->completed; sequence != queue->posted; sequence++)
        owes |= !queue->requests[sequence % DEPTH].suppressed;
    pthread_mutex_unlock(&queue->lock);
    return !owes;
}

static bool has_ended(struct end *end, DAT_EVENT *event)
{
    post_a_receive(end->peer);
    reap_all();
    return try_event(end->connections, event);
}

/* Ends a connection while the other threads go on posting to it, and accounts for every request. */
static void end_link(struct link *link, bool frees)
{
    struct end *first = &link->ends[pick(2)], *second = first->peer;
    DAT_EVENT event;
    size_t how = pick(3);
    if (how == 0 && is_direct) {
        AWAIT(post_a_request(first, BAD_WRITE) || has_ended(first, &event));
        AWAIT(has_ended(first, &event));
        CHECK_EQUAL(event.event_number, DAT_CONNECTION_EVENT_BROKEN);
        event = WAIT_EVENT(second->connections);
        CHECK(event.event_number == DAT_CONNECTION_EVENT_BROKEN ||
              event.event_number == DAT_CONNECTION_EVENT_DISCONNECTED);
    } else {
        OK(dat_ep_disconnect(first->ep, pick(2) ? DAT_CLOSE_ABRUPT_FLAG : DAT_CLOSE_GRACEFUL_FLAG));
        if (how == 1)
            OK(dat_ep_disconnect(second->ep, DAT_CLOSE_ABRUPT_FLAG));
        EXPECT_EVENT(first->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
        EXPECT_EVENT(second->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    }
    sched_yield();

    pthread_rwlock_wrlock(&link->lock);
    for (struct end *end = link->ends; end < link->ends + 2; end++)
        OK(frees ? dat_ep_free(end->ep) : dat_ep_reset(end->ep));
    reap_all();
    for (struct end *end = link->ends; end < link->ends + 2; end++) {
        CHECK(owes_nothing(&end->requests) && owes_nothing(&end->receives));
        end->requests.completed = end->requests.posted;
        /* A send that completed was received. */
        CHECK(!is_direct || end->requests.messages <= end->peer->receives.messages);
    }
}

static void renew(struct link *link)
{
    if (atomic_exchange(&link->is_ending, true))
        return;
    bool frees = pick(2);
    end_link(link, frees);
    for (struct end *end = link->ends; frees && end < link->ends + 2; end++)
        end->ep = ep_new(end);
    connect_link(link);
    renewals++;
    pthread_rwlock_unlock(&link->lock);
}

/* ---- The run */

static void take_a_step(void)
{
    struct end *end = &links[pick(LINKS)].ends[pick(2)];
    size_t choice = pick(1000);
    if (choice < 2) {
        renew(end->link);
    } else if (choice < 350) {
        reap(end->host, pick(2), pick(2 * DEPTH));
    } else if (pthread_rwlock_tryrdlock(&end->link->lock) == 0) {
        if (choice < 550)
            post_a_receive(end);
        else if (choice < 720)
            post_a_request(end, SEND);
        else if (choice < 940)
            post_a_request(end, choice < 780 && has_reads ? READ : choice < 830 && has_atomics ? ADD : WRITE);
        else if (choice < 980)
            make_a_bad_call(end);
        else
            make_and_free(end);
        pthread_rwlock_unlock(&end->link->lock);
    }
}

static void *take_steps(void *seed)
{
    chance = (uintptr_t)seed;
    for (size_t step = 0; step < scaled(40000); step++) {
        trying("seed %p, step %zu", seed, step);
        take_a_step();
    }
    return NULL;
}

static void open_host(struct host *host, const char *name)
{
    host->adapter = adapter_open(name);
    host->readable = buffer_new(host->adapter, 2 * SLOT);
    fill_pattern(host->readable->bytes, 2 * SLOT, pick(UINT64_MAX));
    for (size_t which = 0; which < 2; which++) {
        host->evds[which] = evd_new(host->adapter, LINKS * DEPTH, DAT_EVD_DTO_FLAG);
        pthread_mutex_init(&host->reaping[which], NULL);
    }
}

static void open_link(struct link *link)
{
    pthread_rwlock_init(&link->lock, NULL);
    for (size_t side = 0; side < 2; side++) {
        struct adapter *adapter = hosts[side].adapter;
        link->ends[side] = (struct end){
            .link = link,
            .host = &hosts[side],
            .peer = &link->ends[!side],
            .connections = evd_new(adapter, 4, DAT_EVD_CONNECTION_FLAG),
            .requests = {PTHREAD_MUTEX_INITIALIZER, .slots = buffer_new(adapter, DEPTH * SLOT)},
            .receives = {PTHREAD_MUTEX_INITIALIZER, .slots = buffer_new(adapter, DEPTH * SLOT)},
            .written = buffer_new(adapter, DEPTH * SLOT),
            .sum = buffer_new(adapter, sizeof(uint64_t)),
        };
        link->ends[side].ep = ep_new(&link->ends[side]);
    }
    connect_link(link);
}

/* MODEL_SEED chooses other calls. */
CASE_THAT_IS(NOISY, random_calls_from_several_threads)
{
    const char *given = getenv("MODEL_SEED");
    uintptr_t seed = given ? strtoul(given, NULL, 0) : 1;
    pthread_t threads[THREADS];
    has_reads = provided(READS), has_atomics = provided(ATOMICS), is_direct = provided(DIRECT);
    chance = seed;
    open_host(&hosts[0], near_name);
    open_host(&hosts[1], far_name);
    for (size_t index = 0; index < LINKS; index++)
        open_link(&links[index]);

    for (size_t index = 0; index < THREADS; index++)
        threads[index] = thread_start(take_steps, (void *)(seed << 8 | index));
    for (size_t index = 0; index < THREADS; index++)
        thread_finish(threads[index]);
    for (size_t index = 0; index < LINKS; index++) {
        links[index].is_ending = true;
        end_link(&links[index], true);
        pthread_rwlock_unlock(&links[index].lock);
    }
    CHECK(verified > 0 && flushed > 0);
    CHECK_EMPTY(hosts[0].adapter->async);
    CHECK_EMPTY(hosts[1].adapter->async);
    note("%lu verified, %lu flushed, %lu connections", verified, flushed, renewals + LINKS);
}
