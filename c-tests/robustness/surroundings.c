/* Memory that vanishes, and processes that are confined or belong to another user. */
#include "support.h"

#include <arpa/inet.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { NOBODY = 65534 };

static size_t vanishing_size;

static void offer_unmapped_memory(struct side side)
{
    struct adapter *adapter = side.endpoint->adapter;
    void *bytes = mmap(NULL, vanishing_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(bytes != MAP_FAILED);
    struct buffer region;
    OK(register_memory(adapter, adapter->pz, bytes, vanishing_size, ALL_RIGHTS, &region));
    SYSTEM(munmap(bytes, vanishing_size));
    trade_buffers(side.peer, &region);
    MEET(side.peer);
}

static void write_to_unmapped_memory(struct side side)
{
    struct buffer *source = buffer_new(side.endpoint->adapter, vanishing_size);
    OK(post_write(side.endpoint, whole(source), trade_buffers(side.peer, source), 1));
    EXPECT_STATUS(side.endpoint->requests, 1, DAT_DTO_ERR_REMOTE_ACCESS);
    MEET(side.peer);
}

CASE_THAT_IS(NOISY, a_write_to_memory_that_was_unmapped_fails)
{
    REQUIRE(SHM | DIRECT);
    const size_t sizes[] = {1, 8, 2000, 20000, 8 * MIB};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        vanishing_size = sizes[index];
        trying("%zu bytes", vanishing_size);
        run_sides(write_to_unmapped_memory, offer_unmapped_memory, 4);
    }
}

static void become_nobody(void)
{
    if (setresgid(NOBODY, NOBODY, NOBODY) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0)
        FAIL("becoming user %d: %s", NOBODY, strerror(errno));
}

CASE_THAT_IS(ALONE | NOISY, a_process_that_cannot_open_its_own_memory_works_or_hears_why)
{
    /* This also loads the library, which the other user may not be able to read. */
    common_features();
    if (geteuid() == 0)
        become_nobody();
    SYSTEM(prctl(PR_SET_DUMPABLE, 0));
    DAT_IA_HANDLE ia;
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    if (dat_ia_open((char *)near_name, 8, &async, &ia) == DAT_SUCCESS) {
        OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
    } else {
        const char *log = take_output();
        CHECK(strstr(log, "/proc/self/mem") && strstr(log, "PR_SET_DUMPABLE"));
        SYSTEM(prctl(PR_SET_DUMPABLE, 1));
    }
    struct endpoint *active = endpoint_new(adapter_open(near_name), 4), *passive = endpoint_new(active->adapter, 4);
    connect_endpoints(active, passive);
    CHECK_CARRIES(active, passive);
}

static void follow(struct peer parent, void *confine)
{
    ((void (*)(void))confine)();
    stream_follow(stream_from_peer(adapter_open(far_name), parent));
}

static struct stream *stream_with(struct peer peer)
{
    struct stream *stream = stream_to_peer(adapter_open(near_name), peer);
    stream_receive(stream, 50 + scaled(500));
    return stream;
}

static void deny_membarrier(void)
{
    deny_system_call(SYS_membarrier);
}

/* The far end is denied from the start, and the near in mid-traffic. */
static void stream_while(void (*deny)(void))
{
    struct peer peer = peer_start(follow, deny);
    struct stream *stream = stream_with(peer);
    deny();
    stream_receive(stream, 50 + scaled(500));
    stream_close(stream);
    peer_finish(peer);
}

CASE_THAT_IS(ALONE, process_vm_writev_is_denied)
{
    stream_while(deny_copies_by_process);
}

CASE_THAT_IS(ALONE, membarrier_is_denied)
{
    stream_while(deny_membarrier);
}

/* Returns in a child that is the first process of the new namespace. */
static void enter_a_pid_namespace(void)
{
    SYSTEM(unshare(CLONE_NEWPID));
    pid_t child = (pid_t)SYSTEM(fork());
    if (child) {
        int status;
        SYSTEM(waitpid(child, &status, 0));
        CHECK_EQUAL(status, 0);
        _exit(EXIT_SUCCESS);
    }
    SYSTEM(prctl(PR_SET_PDEATHSIG, SIGKILL));
    CHECK_EQUAL(getpid(), 1);
}

CASE_THAT_IS(ALONE, the_peer_is_in_another_pid_namespace)
{
    /* Without CAP_SYS_ADMIN no namespace can be made, and a new one for host names is harmless. */
    if (unshare(CLONE_NEWUTS) < 0)
        cannot_run("needs the right to make namespaces");
    struct peer peer = peer_start(follow, enter_a_pid_namespace);
    stream_close(stream_with(peer));
    peer_finish(peer);
}

static void require_another_user(void)
{
    REQUIRE(SHM | DIRECT);
    if (geteuid() != 0)
        cannot_run("needs root, to become another user");
}

struct name {
    struct sockaddr_un address;
    socklen_t size;
};
struct names {
    struct name each[4];
    size_t count;
};

/* The abstract names at which this process's provider listens. The tests touch no others. */
static struct names own_listening_names(void)
{
    struct names names = {0};
    for (int descriptor = STDERR_FILENO + 1; descriptor < 64; descriptor++) {
        struct name name = {.size = sizeof name.address};
        int listens = 0;
        if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) == 0 && listens &&
            getsockname(descriptor, (struct sockaddr *)&name.address, &name.size) == 0 &&
            strncmp(name.address.sun_path + 1, "daplomcm/", strlen("daplomcm/")) == 0) {
            CHECK(names.count < COUNT(names.each));
            names.each[names.count++] = name;
        }
    }
    /* The port's, and the qualifier's. */
    CHECK_EQUAL(names.count, 2);
    return names;
}

static void check_closed_in_silence(int connection)
{
    char byte, control[256];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1,
                             .msg_control = control, .msg_controllen = sizeof control};
    CHECK_EQUAL(SYSTEM(recvmsg(connection, &message, 0)), 0);
    CHECK_EQUAL(message.msg_controllen, 0);
    close(connection);
}

struct listening {
    struct names names;
    struct contact contact;
};

static void call_as_another_user(struct peer parent, void *argument)
{
    (void)parent;
    const struct listening *listening = argument;
    become_nobody();
    for (size_t index = 0; index < listening->names.count; index++) {
        const struct name *name = &listening->names.each[index];
        int connection = (int)SYSTEM(socket(AF_UNIX, SOCK_SEQPACKET, 0));
        SYSTEM(connect(connection, (const struct sockaddr *)&name->address, name->size));
        check_closed_in_silence(connection);
    }
    SYSTEM(prctl(PR_SET_DUMPABLE, 1));
    struct endpoint *endpoint = endpoint_new(adapter_open(far_name), 4);
    OK(start_connect(endpoint->ep, listening->contact, NULL, 0));
    EXPECT_CONNECTION(endpoint, DAT_CONNECTION_EVENT_UNREACHABLE);
}

CASE_THAT_IS(ALONE | NOISY, a_caller_of_another_user_gets_nothing)
{
    require_another_user();
    struct adapter *adapter = adapter_open(near_name);
    struct listening listening = {.contact = adapter_contact(adapter)};
    listening.names = own_listening_names();
    peer_finish(peer_start(call_as_another_user, &listening));
    CHECK(strstr(take_output(), "another user"));
    CHECK_EMPTY(adapter->listener.evd);
    connect_endpoints(endpoint_new(adapter, 4), endpoint_new(adapter, 4));
}

static void squat(struct peer parent, void *argument)
{
    const struct names *names = argument;
    become_nobody();
    int listeners[COUNT(names->each)];
    for (size_t index = 0; index < names->count; index++) {
        listeners[index] = (int)SYSTEM(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0));
        SYSTEM(bind(listeners[index], (const struct sockaddr *)&names->each[index].address, names->each[index].size));
        SYSTEM(listen(listeners[index], 64));
    }
    MEET(parent);
    MEET(parent);
    for (size_t index = 0; index < names->count; index++) {
        int calls = 0;
        for (int connection; (connection = accept(listeners[index], NULL, NULL)) >= 0; calls++)
            check_closed_in_silence(connection);
        CHECK(calls > 0);
    }
}

CASE_THAT_IS(ALONE | NOISY, a_squatter_of_another_user_gets_nothing_and_hides_nobody)
{
    require_another_user();
    struct adapter *adapter = adapter_open(near_name);
    struct contact gone = adapter_contact(adapter);
    struct names names = own_listening_names();
    adapter_close(adapter);
    struct peer squatter = peer_start(squat, &names);
    MEET(squatter);

    adapter = adapter_open(near_name);
    struct endpoint *misled = endpoint_new(adapter, 4);
    OK(start_connect(misled->ep, gone, "secret", 7));
    EXPECT_CONNECTION(misled, DAT_CONNECTION_EVENT_UNREACHABLE);

    struct listener *listener = &adapter->listener;
    listener->evd = evd_new(adapter, 8, DAT_EVD_CR_FLAG);
    OK(dat_psp_create(adapter->ia, gone.qualifier, listener->evd, DAT_PSP_CONSUMER_FLAG, &listener->psp));
    struct contact by_loopback = {.qualifier = gone.qualifier};
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    memcpy(&by_loopback.address, &loopback, sizeof loopback);
    struct endpoint *active = endpoint_new(adapter, 4);
    OK(start_connect(active->ep, by_loopback, "secret", 7));
    start_accept(endpoint_new(adapter, 4));
    await_established(active);
    MEET(squatter);
    peer_finish(squatter);
}
