/* A broken client harms only itself: two others carry data before, during and after. */
#include "support/batch.h"
#include "support/daemon.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { OPEN = 2, FREE_PAIR = 10, FREE_QUEUE = 12, CONNECT = 15, ACCEPT = 17, DISCONNECT = 21, POST = 25, RECEIVE = 28, QUERY_DEVICE = 32 };
enum { OPEN_SIZE = 118, POST_SIZE = 144, CM_SIZE = 288, INVALID = 3 };

static struct pair bystanders;

static void check_bystanders(void)
{
    if (!bystanders.near)
        bystanders = pair_connect(USUAL_DEPTH);
    CHECK_CARRIES(bystanders.near, bystanders.far);
    CHECK_CARRIES(bystanders.far, bystanders.near);
}

static struct raw raw_open(void)
{
    enum { NAME = 8, PORT = 72, MTU = 82, ROLE = 115, MFO = 4 };
    uint8_t request[OPEN_SIZE] = {5, OPEN, 1, [NAME] = 's', 'h', 'm', [PORT] = 1, [MTU] = 4, [ROLE] = MFO};
    check_bystanders();
    struct raw raw = raw_connect();
    CHECK(raw_send(raw, request, sizeof request) && raw_receive(raw, request, sizeof request));
    CHECK_EQUAL(request[3], 0);
    return raw;
}

static void finish(struct raw raw)
{
    check_bystanders();
    raw_close(raw);
    check_bystanders();
}

CASE_THAT_IS(ALONE, half_a_message)
{
    struct header opening = REQUEST(OPEN), post = REQUEST(POST);
    struct raw silent = raw_connect(), newcomer = raw_connect(), client = raw_open();
    CHECK(raw_send(newcomer, &opening, sizeof opening) && raw_send(client, &post, sizeof post));
    finish(raw_open());
    finish(silent);
    finish(newcomer);
    finish(client);
}

static long count_daemon_threads(void)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/task", daemon_pid());
    SYSTEM(stat(path, &status));
    /* Each thread's folder links back to it. */
    return (long)status.st_nlink - 2;
}

static bool is_refused(int socket, int patience_ms)
{
    return SYSTEM(poll(&(struct pollfd){socket, POLLIN, 0}, 1, patience_ms)) > 0;
}

/* The daemon gives each of them 10 s to speak. Those of a card must not keep out the clients of its socket. */
CASE_THAT_IS(ALONE, more_silent_callers_than_it_has_places)
{
    enum { PLACES = 2048, DESCRIPTORS = 2 * PLACES };
    struct rlimit limits;
    SYSTEM(getrlimit(RLIMIT_NOFILE, &limits));
    if (limits.rlim_max < DESCRIPTORS)
        cannot_run("needs a ulimit -Hn of 4096");
    limit_descriptors(DESCRIPTORS);
    check_bystanders();
    bool is_card = getenv("SCIF_NODE");
    int callers[PLACES + 1];
    for (size_t index = 0; index < COUNT(callers); index++)
        callers[index] = is_card ? daemon_scif_endpoint() : daemon_socket();
    CHECK(is_refused(callers[PLACES], 5000));
    CHECK(!is_refused(callers[PLACES / 2], 0));
    check_bystanders();
    if (is_card) {
        SYSTEM(unsetenv("SCIF_NODE"));
        CHECK(daemon_figure("process_id") >= (uint64_t)daemon_pid());
        set_variable("SCIF_NODE", "1");
    }
    for (size_t index = 0; index < COUNT(callers); index++)
        close(callers[index]);
    AWAIT(count_daemon_threads() < PLACES / 2);
    finish(raw_open());
}

CASE_THAT_IS(ALONE, an_unknown_op_or_version)
{
    const struct header headers[] = {REQUEST(0), REQUEST(200), {9, QUERY_DEVICE, 1, 0, 0}};
    for (size_t index = 0; index < COUNT(headers); index++) {
        struct raw raw = raw_open();
        raw_send(raw, &headers[index], sizeof headers[index]);
        AWAIT(raw_is_cut(raw));
        finish(raw);
    }
}

/* The small ids are those that the bystanders' objects have. */
static const uint32_t WILD_IDS[] = {0, 1, 2, 3, 1u << 31, UINT32_MAX};

CASE_THAT_IS(ALONE, freeing_what_it_does_not_own)
{
    struct raw raw = raw_open();
    for (size_t index = 0; index < 2 * COUNT(WILD_IDS); index++) {
        struct header header = REQUEST(index % 2 ? FREE_PAIR : FREE_QUEUE);
        header.id = WILD_IDS[index / 2];
        CHECK(raw_send(raw, &header, sizeof header) && raw_receive(raw, &header, sizeof header));
        CHECK_EQUAL(header.status, INVALID);
    }
    finish(raw);
}

CASE_THAT_IS(ALONE, using_what_it_does_not_own)
{
    static const uint8_t ops[] = {POST, RECEIVE, CONNECT, ACCEPT, DISCONNECT};
    for (size_t index = 0; index < COUNT(ops) * COUNT(WILD_IDS); index++) {
        uint8_t op = ops[index % COUNT(ops)], message[CM_SIZE] = {5, op, 1};
        uint32_t id = WILD_IDS[index / COUNT(ops)];
        trying("op %d, id %#x", op, id);
        for (size_t offset = 16; offset <= 28; offset += offset == 16 ? 8 : 4)
            memcpy(message + offset, &id, sizeof id);
        struct raw raw = raw_open();
        raw_send(raw, message, op == POST || op == RECEIVE ? POST_SIZE : CM_SIZE);
        /* Whatever it gets, an answer to the next request or the end, it has been dealt with. */
        struct header query = REQUEST(QUERY_DEVICE);
        if (raw_send(raw, &query, sizeof query))
            raw_receive(raw, &query, sizeof query);
        finish(raw);
    }
}

CASE_THAT_IS(ALONE, scribbling_on_the_shared_memory)
{
    for (uint64_t seed = 0; seed < 8; seed++) {
        struct raw raw = raw_open();
        if (!raw.memory)
            not_applicable("needs the Unix link");
        raw_scribble(raw, seed);
        AWAIT(raw_is_cut(raw));
        finish(raw);
    }
}

CASE_THAT_IS(ALONE, never_reading_its_replies)
{
    struct header queries[1024];
    for (size_t index = 0; index < COUNT(queries); index++)
        queries[index] = REQUEST(QUERY_DEVICE);
    struct raw raw = raw_open();
    for (int round = 0; raw_send(raw, queries, sizeof queries); round++) {
        CHECK(round < 1000);
        check_bystanders();
    }
    finish(raw);
}

/* More events than either link holds. The messages are empty, since a stopped client copies nothing. */
enum { CONNECTIONS = 8, MESSAGES = 400 };

static void stop_with_receives_posted(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open(far_name);
    struct buffer *sink = buffer_new(adapter, 1);
    struct endpoint *endpoints[CONNECTIONS];
    for (int index = 0; index < CONNECTIONS; index++) {
        accept_from_peer(endpoints[index] = endpoint_new(adapter, MESSAGES), parent);
        for (int message = 0; message < MESSAGES; message++)
            OK(post_receive(endpoints[index], whole(sink), message));
    }
    raise(SIGSTOP);
    for (int count = 0; count < CONNECTIONS * MESSAGES; count++)
        EXPECT_TRANSFER(endpoints[count / MESSAGES]->receives, count % MESSAGES, 0);
}

CASE_THAT_IS(ALONE, not_reading_its_events)
{
    struct peer sleeper = peer_start(stop_with_receives_posted, NULL);
    struct adapter *adapter = adapter_open(near_name);
    struct buffer *source = buffer_new(adapter, 1);
    struct endpoint *endpoints[CONNECTIONS];
    for (int index = 0; index < CONNECTIONS; index++)
        connect_to_peer(endpoints[index] = endpoint_new(adapter, MESSAGES), sleeper);
    SYSTEM(waitpid(sleeper.pid, NULL, WUNTRACED));
    for (int index = 0; index < CONNECTIONS; index++) {
        for (int message = 0; message < MESSAGES; message++) {
            OK(post_send(endpoints[index], segment(source, 0, 0), message));
            EXPECT_TRANSFER(endpoints[index]->requests, message, 0);
        }
        check_bystanders();
    }
    SYSTEM(kill(sleeper.pid, SIGCONT));
    peer_finish(sleeper);
}
