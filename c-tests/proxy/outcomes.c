/* What a completion says, when the daemon sends or receives. */
#include "support/daemon.h"

#include <sys/mman.h>
#include <sys/wait.h>

CASE_THAT_IS(NOISY, a_write_past_the_end_is_refused)
{
    for (size_t size = 8; size <= 2 * MIB; size *= 512) {
        struct pair pair = pair_connect(4);
        struct buffer *source = buffer_new(pair.near->adapter, size), *target = buffer_new(pair.far->adapter, 4096);
        OK(post_write(pair.near, whole(source), within(remote(target), 4092, size), 1));
        EXPECT_STATUS(pair.near->requests, 1, DAT_DTO_ERR_REMOTE_ACCESS);
        EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_BROKEN);
        AWAIT(daemon_figure("send_pool_bytes") + daemon_figure("receive_pool_bytes") == 0);
    }
}

CASE(a_success_means_delivery)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct buffer *source = buffer_new(pair.near->adapter, MIB), *target = buffer_new(pair.far->adapter, MIB);
    for (size_t size = 1; size <= MIB; size *= 2) {
        fill_pattern(source->bytes, size, size);
        OK(post_write(pair.near, segment(source, 0, size), remote(target), size));
        CHECK_TRANSFER(POLL_EVENT(pair.near->requests), size, size);
        CHECK_EQUAL(target->bytes[size - 1], source->bytes[size - 1]);
        CHECK_PATTERN(target->bytes, size, size);
    }
    OK(post_send(pair.near, segment(source, 0, 8), 0));
    EXPECT_QUIET(pair.near->requests);
}

enum { STREAMED = 6, OLD = 1, NEW = 2 };

struct stream_of_sends {
    struct pair pair;
    struct buffer *source, *target;
};

static void start_stream(struct stream_of_sends *stream)
{
    struct pair *pair = &stream->pair;
    *pair = (struct pair){endpoint_new(pair->near->adapter, STREAMED + 1), endpoint_new(pair->far->adapter, STREAMED)};
    connect_endpoints(pair->near, pair->far);
    memset(stream->source->bytes, OLD, MIB);
    for (int id = 0; id < STREAMED; id++)
        OK(post_receive(pair->far, segment(stream->target, id * MIB, MIB), id));
    for (int id = 0; id < STREAMED; id++)
        OK(post_send(pair->near, whole(stream->source), id));
}

static struct stream_of_sends sends_new(void)
{
    struct pair pair = pair_new(1);
    return (struct stream_of_sends){pair, buffer_new(pair.near->adapter, MIB), buffer_new(pair.far->adapter, STREAMED * MIB)};
}

static void free_ep(struct endpoint *endpoint)
{
    OK(dat_ep_free(endpoint->ep));
    endpoint->ep = DAT_HANDLE_NULL;
}

/* Ends the connection in the middle of the stream, and returns when this end's buffers are back. */
static void break_off(struct endpoint *endpoint, DAT_EVD_HANDLE evd, size_t round)
{
    sleep_us(mix(round) % 1500);
    if (round % 2)
        return free_ep(endpoint);
    OK(dat_ep_disconnect(endpoint->ep, DAT_CLOSE_ABRUPT_FLAG));
    for (int id = 0; id < STREAMED; id++)
        POLL_EVENT(evd);
}

static void check_receives(const struct stream_of_sends *stream)
{
    for (int id = 0; id < STREAMED; id++)
        if (completion_of(WAIT_EVENT(stream->pair.far->receives)).status == DAT_DTO_SUCCESS)
            CHECK_FILLED(stream->target->bytes + id * MIB, MIB, OLD);
}

CASE_THAT_IS(NOISY, a_flushed_send_is_not_read)
{
    struct stream_of_sends stream = sends_new();
    for (size_t round = 0; round < scaled(60); round++) {
        start_stream(&stream);
        break_off(stream.pair.near, stream.pair.near->requests, round);
        for (size_t offset = MIB; offset > 0; offset -= 4096)
            stream.source->bytes[offset - 1] = NEW;
        check_receives(&stream);
    }
}

CASE_THAT_IS(NOISY, a_flushed_receive_is_not_written)
{
    struct stream_of_sends stream = sends_new();
    for (size_t round = 0; round < scaled(20); round++) {
        start_stream(&stream);
        break_off(stream.pair.far, stream.pair.far->receives, round);
        for (size_t offset = 0; offset < STREAMED * MIB; offset += 4096)
            stream.target->bytes[offset] = NEW;
        for (int id = 0; id < STREAMED; id++)
            WAIT_EVENT(stream.pair.near->requests);
        for (size_t offset = 0; offset < STREAMED * MIB; offset += 4096)
            CHECK_EQUAL(stream.target->bytes[offset], NEW);
    }
}

static void stop_daemon(void)
{
    char path[64], state = 0;
    SYSTEM(kill(daemon_pid(), SIGSTOP));
    snprintf(path, sizeof path, "/proc/%d/stat", daemon_pid());
    while (state != 'T') {
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
    sleep_us(10000);
}

/* A direct sender fails by itself, while the daemon has descriptors that it has yet to read. The failure gives
   back the earlier send's buffer too, so it must wait for them. */
CASE_THAT_IS(NOISY, a_send_is_read_before_a_later_fault_gives_it_back)
{
    struct stream_of_sends stream = sends_new();
    struct pair pair = {endpoint_new(stream.pair.near->adapter, 4), endpoint_new(stream.pair.far->adapter, 4)};
    if (!(adapter_features(pair.near->adapter) & DIRECT))
        not_applicable("needs a direct sender");
    connect_endpoints(pair.near, pair.far);
    memset(stream.source->bytes, OLD, MIB);
    DAT_LMR_TRIPLET good = whole(stream.source), bad = segment(stream.source, 1, MIB);
    bad.lmr_context++;
    OK(post_receive(pair.far, segment(stream.target, 0, MIB), 0));
    stop_daemon();
    OK(dat_ep_post_send(pair.near->ep, 1, &good, cookie(0), DAT_COMPLETION_SUPPRESS_FLAG));
    OK(post_send(pair.near, bad, 1));
    EXPECT_QUIET(pair.near->requests);
    SYSTEM(kill(daemon_pid(), SIGCONT));
    EXPECT_STATUS(pair.near->requests, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
    memset(stream.source->bytes, NEW, MIB);
    CHECK_TRANSFER(WAIT_EVENT(pair.far->receives), 0, MIB);
    CHECK_FILLED(stream.target->bytes, MIB, OLD);
}

/* The daemon is stopped meanwhile, so that it orders the later copies before the first has failed. */
CASE_THAT_IS(NOISY, nothing_lands_after_a_failed_copy)
{
    if (!daemon_receives())
        not_applicable("needs the daemon to receive");
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t round = 0; round < 10; round++) {
        struct pair pair = pair_connect(8);
        struct pair other = {endpoint_new(pair.near->adapter, 4), endpoint_new(pair.far->adapter, 4)};
        connect_endpoints(other.near, other.far);
        size_t size = round % 2 ? MIB : 4 * page;
        struct buffer *source = buffer_new(pair.near->adapter, size), *target = buffer_new(pair.far->adapter, size + 16);
        memset(source->bytes, NEW, size);
        memset(target->bytes, OLD, size + 16);
        void *hole = (void *)(((uintptr_t)target->bytes + size / 2) & ~(page - 1));
        SYSTEM(mprotect(hole, page, PROT_READ));
        stop_daemon();
        OK(post_write(pair.near, whole(source), within(remote(target), 0, size), 0));
        OK(post_write(pair.near, segment(source, 0, 8), within(remote(target), size, 8), 1));
        OK(post_write(other.near, segment(source, 0, 8), within(remote(target), size + 8, 8), 2));
        SYSTEM(kill(daemon_pid(), SIGCONT));
        EXPECT_STATUS(pair.near->requests, 0, DAT_DTO_ERR_REMOTE_ACCESS);
        EXPECT_STATUS(pair.near->requests, 1, DAT_DTO_ERR_FLUSHED);
        EXPECT_TRANSFER(other.near->requests, 2, 8);
        EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_BROKEN);
        EXPECT_CONNECTION(pair.far, DAT_CONNECTION_EVENT_BROKEN);
        CHECK_FILLED(target->bytes + size - 1, 1 + 8, OLD);
        CHECK_FILLED(target->bytes + size + 8, 8, NEW);
        SYSTEM(mprotect(hole, page, PROT_READ | PROT_WRITE));
    }
}

CASE_THAT_IS(NOISY, a_freed_region_is_not_read)
{
    enum { SIZE = 3 * MIB };
    struct pair pair = pair_connect(4);
    struct buffer *first = buffer_new(pair.near->adapter, SIZE), *second = buffer_new(pair.near->adapter, SIZE);
    struct buffer *target = buffer_new(pair.far->adapter, SIZE);
    memset(second->bytes, OLD, SIZE);
    OK(post_send(pair.near, whole(first), 0));
    OK(post_send(pair.near, whole(second), 1));
    buffer_deregister(second);
    memset(second->bytes, NEW, SIZE);
    for (int id = 0; id < 2; id++)
        OK(post_receive(pair.far, whole(target), id));
    WAIT_EVENT(pair.near->requests);
    CHECK(completion_of(WAIT_EVENT(pair.near->requests)).status != DAT_DTO_SUCCESS);
    WAIT_EVENT(pair.far->receives);
    CHECK(completion_of(WAIT_EVENT(pair.far->receives)).status != DAT_DTO_SUCCESS);
    CHECK(!memchr(target->bytes, NEW, SIZE));
}

enum { UNFINISHED = 200 };

/* Linux frees a dead process's verbs objects newest first. A region that went before its queue pair
   would refuse a write. */
static struct endpoint *accept_with_older_buffer(struct peer parent, struct buffer **buffer)
{
    struct adapter *adapter = adapter_open(far_name);
    *buffer = buffer_new(adapter, MIB);
    struct endpoint *endpoint = endpoint_new(adapter, UNFINISHED);
    accept_from_peer(endpoint, parent);
    return endpoint;
}

static struct side connect_to_victim(void (*victim)(struct peer, void *), DAT_COUNT depth)
{
    /* By default an adapter takes 35 s to give up on a peer. */
    set_variable("DAPL_ACK_TIMER", "17");
    struct side side = {.peer = peer_start(victim, NULL)};
    side.endpoint = endpoint_new(adapter_open(near_name), depth);
    connect_to_peer(side.endpoint, side.peer);
    return side;
}

static void offer_a_target(struct peer parent, void *unused)
{
    (void)unused;
    struct buffer *target;
    accept_with_older_buffer(parent, &target);
    trade_buffers(parent, target);
    for (;;)
        pause();
}

CASE_THAT_IS(ALONE | NOISY, a_peer_is_killed_while_a_send_waits)
{
    struct side side = connect_to_victim(offer_a_target, 4);
    struct buffer *source = buffer_new(side.endpoint->adapter, MIB);
    trade_buffers(side.peer, source);
    OK(post_send(side.endpoint, whole(source), 0));
    OK(post_send(side.endpoint, whole(source), 1));
    EXPECT_QUIET(side.endpoint->requests);
    peer_kill(side.peer);
    EXPECT_STATUS(side.endpoint->requests, 0, DAT_DTO_ERR_TRANSPORT);
    EXPECT_STATUS(side.endpoint->requests, 1, DAT_DTO_ERR_FLUSHED);
    EXPECT_CONNECTION(side.endpoint, DAT_CONNECTION_EVENT_BROKEN);
}

static void stop_while_writing(struct peer parent, void *unused)
{
    (void)unused;
    struct buffer *source;
    struct endpoint *endpoint = accept_with_older_buffer(parent, &source);
    DAT_RMR_TRIPLET target = trade_buffers(parent, source);
    for (int id = 0; id < UNFINISHED; id++)
        OK(post_write(endpoint, whole(source), target, id));
    raise(SIGSTOP);
}

/* Its daemon has ordered copies that it never makes. */
CASE_THAT_IS(ALONE | NOISY, a_peer_is_killed_while_it_writes)
{
    struct side side = connect_to_victim(stop_while_writing, UNFINISHED);
    struct buffer *buffer = buffer_new(side.endpoint->adapter, MIB);
    trade_buffers(side.peer, buffer);
    OK(post_send(side.endpoint, segment(buffer, 0, 8), 0));
    SYSTEM(waitpid(side.peer.pid, NULL, WUNTRACED));
    EXPECT_QUIET(side.endpoint->requests);
    peer_kill(side.peer);
    EXPECT_STATUS(side.endpoint->requests, 0, DAT_DTO_ERR_TRANSPORT);
    EXPECT_CONNECTION(side.endpoint, DAT_CONNECTION_EVENT_BROKEN);
}

CASE_THAT_IS(ALONE | NOISY, a_peer_is_killed_in_a_stream_of_writes)
{
    enum { WRITES = 400 };
    struct side side = connect_to_victim(offer_a_target, WRITES + 1);
    struct buffer *source = buffer_new(side.endpoint->adapter, MIB);
    DAT_RMR_TRIPLET target = trade_buffers(side.peer, source);
    for (int id = 0; id < WRITES; id++) {
        OK(post_write(side.endpoint, whole(source), target, id));
        /* It finds no receive, so something is outstanding whenever the peer dies. */
        if (id == WRITES / 2)
            OK(post_send(side.endpoint, segment(source, 0, 8), id));
    }
    EXPECT_TRANSFER(side.endpoint->requests, 0, MIB);
    peer_kill(side.peer);
    DAT_DTO_COMPLETION_STATUS status;
    while ((status = completion_of(WAIT_EVENT(side.endpoint->requests)).status) == DAT_DTO_SUCCESS) {
    }
    CHECK_EQUAL(status, DAT_DTO_ERR_TRANSPORT);
    EXPECT_CONNECTION(side.endpoint, DAT_CONNECTION_EVENT_BROKEN);
}
