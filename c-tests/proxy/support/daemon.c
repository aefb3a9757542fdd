#include "daemon.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "../rig/scif.h"

#define LINE _Alignas(128)
#define STREAM(size) \
    struct { \
        LINE uint32_t written; \
        LINE uint32_t read; \
        LINE uint8_t bytes[size]; \
    }

/* The start of `Control` in crates/proxy/src/link/unix/layout.rs. */
struct raw_memory {
    STREAM(64 * KIB) requests;
    STREAM(4 * KIB) replies;
};

enum { CONTROL_BYTES = 256 * KIB, REPORT = 64 };

#define SCIF(call) ((typeof(&scif_##call))dlsym(dlopen("libscif.so.0", RTLD_NOW), "scif_" #call))

static const char *variable(const char *name)
{
    if (!getenv(name))
        FAIL("%s is not set: this program is run by the proxy suites", name);
    return getenv(name);
}

pid_t daemon_pid(void)
{
    return atoi(variable("PROXY_PID"));
}

int daemon_scif_endpoint(void)
{
    int endpoint = (int)SYSTEM(SCIF(open)());
    SYSTEM(SCIF(connect)(endpoint, &(struct scif_portID){0, SCIF_OFED_PORT_8}));
    return endpoint;
}

static struct raw connect_by_scif(void)
{
    struct raw raw = {.socket = daemon_scif_endpoint()};
    int listener = (int)SYSTEM(SCIF(open)()), port = (int)SYSTEM(SCIF(bind)(listener, 0));
    struct scif_portID daemon;
    SYSTEM(SCIF(listen)(listener, 2));
    CHECK(raw_send(raw, &port, sizeof port));
    SYSTEM(SCIF(accept)(listener, &daemon, &raw.events, SCIF_ACCEPT_SYNC));
    SYSTEM(SCIF(accept)(listener, &daemon, &raw.windows, SCIF_ACCEPT_SYNC));
    SCIF(close)(listener);
    return raw;
}

int daemon_socket(void)
{
    int descriptor = (int)SYSTEM(socket(AF_UNIX, SOCK_STREAM, 0));
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s", variable("PROXY_SOCKET"));
    SYSTEM(connect(descriptor, (struct sockaddr *)&name, sizeof name));
    return descriptor;
}

ssize_t send_with_file(int socket, const void *bytes, size_t size, int file)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof file)] = {0};
    struct iovec data = {(void *)bytes, size};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &file, sizeof file);
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

/* The two messages of crates/proxy/src/link/unix/handshake.rs. */
struct hello {
    char mark[8], release[32];
};
struct answer {
    struct hello hello;
    char refusal[216];
};

static struct answer greet(int socket, struct hello hello, int file)
{
    struct answer answer;
    SYSTEM(send_with_file(socket, &hello, sizeof hello, file));
    CHECK_EQUAL(recv(socket, &answer, sizeof answer, MSG_WAITALL), sizeof answer);
    return answer;
}

static struct raw connect_by_socket(void)
{
    int file = (int)SYSTEM(memfd_create("raw", MFD_ALLOW_SEALING));
    SYSTEM(fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK));
    /* The daemon names its release when it refuses another. */
    static struct hello hello = {"mpxyd 2\n", ""};
    if (!*hello.release) {
        int socket = daemon_socket();
        hello = greet(socket, hello, file).hello;
        close(socket);
    }
    struct raw raw = {.socket = daemon_socket()};
    struct answer answer = greet(raw.socket, hello, file);
    CHECK_TEXT(answer.refusal, "");
    raw.memory = mmap(NULL, CONTROL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(raw.memory != MAP_FAILED);
    close(file);
    return raw;
}

struct raw raw_connect(void)
{
    return getenv("SCIF_NODE") ? connect_by_scif() : connect_by_socket();
}

void raw_close(struct raw raw)
{
    close(raw.socket);
    if (raw.memory) {
        munmap(raw.memory, CONTROL_BYTES);
    } else {
        close(raw.events);
        close(raw.windows);
    }
}

bool raw_is_cut(struct raw raw)
{
    return SYSTEM(poll(&(struct pollfd){.fd = raw.socket, .events = POLLRDHUP}, 1, 0)) > 0;
}

static bool ring(struct raw raw)
{
    return send(raw.socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 || errno == EAGAIN;
}

#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)

bool raw_send(struct raw raw, const void *bytes, size_t size)
{
    if (!raw.memory)
        return SCIF(send)(raw.socket, (void *)bytes, (int)size, SCIF_SEND_BLOCK) == (int)size;
    typeof(raw.memory->requests) *stream = &raw.memory->requests;
    AWAIT(stream->written - LOAD(stream->read) + size <= sizeof stream->bytes || raw_is_cut(raw));
    for (size_t index = 0; index < size; index++)
        stream->bytes[(stream->written + index) % sizeof stream->bytes] = ((const uint8_t *)bytes)[index];
    __atomic_fetch_add(&stream->written, size, __ATOMIC_RELEASE);
    return ring(raw);
}

bool raw_receive(struct raw raw, void *bytes, size_t size)
{
    if (!raw.memory)
        return SCIF(recv)(raw.socket, bytes, (int)size, SCIF_RECV_BLOCK) == (int)size;
    typeof(raw.memory->replies) *stream = &raw.memory->replies;
    for (size_t index = 0; index < size; index++) {
        AWAIT(LOAD(stream->written) != stream->read || raw_is_cut(raw));
        if (LOAD(stream->written) == stream->read)
            return false;
        ((uint8_t *)bytes)[index] = stream->bytes[stream->read % sizeof stream->bytes];
        __atomic_fetch_add(&stream->read, 1, __ATOMIC_RELEASE);
    }
    return true;
}

void raw_scribble(struct raw raw, uint64_t seed)
{
    fill_pattern(raw.memory, CONTROL_BYTES, seed);
    ring(raw);
}

uint64_t daemon_figure(const char *name)
{
    struct raw raw = raw_connect();
    struct header header = REQUEST(REPORT);
    CHECK(raw_send(raw, &header, sizeof header) && raw_receive(raw, &header, sizeof header));
    char *json = allocate(header.id + 1, 1), quoted[64];
    CHECK(raw_receive(raw, json, header.id));
    raw_close(raw);

    uint64_t sum = 0;
    int length = snprintf(quoted, sizeof quoted, "\"%s\"", name);
    for (const char *found = json; (found = strstr(found, quoted));) {
        found += length + 1;
        sum += strtoull(found, NULL, 10);
    }
    free(json);
    return sum;
}
