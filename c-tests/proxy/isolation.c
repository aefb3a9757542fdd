/* What one client or one user does leaves the daemon to the others. */
#include "support/daemon.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { NOBODY = 65534, SIZE = 4096 };

static void check_a_newcomer_is_served(void)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    CHECK_CARRIES(pair.near, pair.far);
}

/* The library is loaded first, since that user may not be able to reach it. */
static void become_nobody(void)
{
    adapter_close(adapter_open(near_name));
    SYSTEM(setgroups(0, NULL));
    SYSTEM(setgid(NOBODY));
    SYSTEM(setuid(NOBODY));
}

static void require_root(void)
{
    if (geteuid() != 0)
        cannot_run("needs root");
}

/* A file system that is one file of zeros. It tells `parent` of each read, and waits for leave. */
static void serve_file(struct peer parent, void *device)
{
    static _Alignas(8) char request[64 * KIB], zeros[SIZE];
    const struct fuse_in_header *in = (void *)request;
    struct fuse_init_out init = {.major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION, .max_write = SIZE};
    struct fuse_attr_out status = {.attr = {.ino = 1, .size = SIZE, .mode = S_IFREG | 0600, .nlink = 1}};
    while (read(*(int *)device, request, sizeof request) > 0) {
        struct fuse_out_header out = {.unique = in->unique};
        struct iovec reply[] = {{&out, sizeof out}, {zeros, 0}};
        if (in->opcode == FUSE_INIT) {
            reply[1] = (struct iovec){&init, sizeof init};
        } else if (in->opcode == FUSE_GETATTR) {
            reply[1] = (struct iovec){&status, sizeof status};
        } else if (in->opcode == FUSE_OPEN) {
            reply[1].iov_len = sizeof(struct fuse_open_out);
        } else if (in->opcode == FUSE_READ) {
            MEET(parent);
            MEET(parent);
            reply[1].iov_len = SIZE;
        } else {
            out.error = -ENOSYS;
        }
        out.len = (uint32_t)(sizeof out + reply[1].iov_len);
        /* Some requests take no reply. */
        CHECK(writev(*(int *)device, reply, 2) > 0 || errno == ENOENT);
    }
}

/* Any file will do to mount it on, in a namespace of our own. */
#define MOUNT_POINT "/proc/version"

static void copy_through_the_file(struct peer parent, void *is_source)
{
    (void)parent;
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct endpoint *owner = is_source ? pair.near : pair.far, *other = is_source ? pair.far : pair.near;
    int file = (int)SYSTEM(open(MOUNT_POINT, O_RDONLY));
    /* Only this makes the kernel ask for the size. */
    SYSTEM(fstat(file, &(struct stat){0}));
    void *page = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    CHECK(page != MAP_FAILED);
    struct buffer slow, *plain = buffer_new(other->adapter, SIZE);
    OK(register_memory(owner->adapter, owner->adapter->pz, page, SIZE, DAT_MEM_PRIV_ALL_FLAG, &slow));
    OK(post_receive(pair.far, whole(is_source ? plain : &slow), 1));
    OK(post_send(pair.near, whole(is_source ? &slow : plain), 2));
    EXPECT_TRANSFER(pair.far->receives, 1, SIZE);
    EXPECT_TRANSFER(pair.near->requests, 2, SIZE);
}

static void hang_in_a_page_fault(void *is_source)
{
    int device = open("/dev/fuse", O_RDWR);
    char options[80];
    snprintf(options, sizeof options, "fd=%d,rootmode=100000,user_id=%u,group_id=%u", device, getuid(), getgid());
    if (device < 0 || unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("slow", MOUNT_POINT, "fuse", 0, options))
        cannot_run("cannot mount a FUSE file system");
    struct peer server = peer_start(serve_file, &device);
    close(device);
    struct peer client = peer_start(copy_through_the_file, is_source);
    MEET(server);
    check_a_newcomer_is_served();
    MEET(server);
    peer_finish(client);
    peer_kill(server);
}

CASE_THAT_IS(ALONE, hanging_in_the_source_of_a_send)
{
    hang_in_a_page_fault("");
}

CASE_THAT_IS(ALONE, hanging_in_a_receive)
{
    hang_in_a_page_fault(NULL);
}

/* More than the daemon of this case has descriptors. */
enum { CALLERS = 400 };

static void call_and_say_nothing(struct peer parent, void *unused)
{
    (void)unused;
    become_nobody();
    int last = -1;
    for (int count = 0; count < CALLERS; count++)
        last = daemon_socket();
    CHECK_EQUAL(poll(&(struct pollfd){.fd = last, .events = POLLIN}, 1, 5000), 1);
    DAT_IA_HANDLE ia;
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    REFUSED(dat_ia_open((char *)near_name, 8, &async, &ia), DAT_INSUFFICIENT_RESOURCES);
    MEET(parent);
    MEET(parent);
}

CASE_THAT_IS(ALONE | NOISY, one_user_takes_all_that_it_can)
{
    require_root();
    struct peer greedy = peer_start(call_and_say_nothing, NULL);
    MEET(greedy);
    check_a_newcomer_is_served();
    MEET(greedy);
    peer_finish(greedy);
    CHECK(strstr(take_output(), "which is a user's limit"));
}

static void *close_soon(void *socket)
{
    sleep_us(200000);
    close(*(int *)socket);
    return NULL;
}

CASE_THAT_IS(ALONE, too_many_references_are_waited_out)
{
    if (geteuid() == 0)
        become_nobody();
    limit_descriptors(64);
    int ends[2], file = (int)SYSTEM(memfd_create("passed", 0));
    SYSTEM(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    while (send_with_file(ends[0], "", 1, file) > 0)
        continue;
    if (errno != ETOOMANYREFS)
        cannot_run("this process may pass any number of descriptors");
    pthread_t closer = thread_start(close_soon, &ends[1]);
    check_a_newcomer_is_served();
    thread_finish(closer);
}

static void open_with_the_others(struct peer parent, void *unused)
{
    (void)unused;
    MEET(parent);
    adapter_open(near_name);
    MEET(parent);
    MEET(parent);
}

CASE_THAT_IS(ALONE, a_large_job_opens_at_once)
{
    struct peer ranks[256];
    if (geteuid() == 0)
        become_nobody();
    limit_descriptors(1024);
    SYSTEM(setrlimit(RLIMIT_AS, &(struct rlimit){2ul << 30, 2ul << 30}));
    for (size_t rank = 0; rank < COUNT(ranks); rank++)
        ranks[rank] = peer_start(open_with_the_others, NULL);
    for (int step = 0; step < 3; step++) {
        for (size_t rank = 0; rank < COUNT(ranks); rank++)
            MEET(ranks[rank]);
        if (step == 1)
            check_a_newcomer_is_served();
    }
    for (size_t rank = 0; rank < COUNT(ranks); rank++)
        peer_finish(ranks[rank]);
}

CASE_THAT_IS(ALONE, calling_and_hanging_up)
{
    for (int count = 0; count < 500; count++) {
        int socket = daemon_socket();
        char answer;
        SYSTEM(shutdown(socket, SHUT_WR));
        SYSTEM(read(socket, &answer, 1));
        close(socket);
    }
    check_a_newcomer_is_served();
}
