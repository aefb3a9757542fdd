/* Processes with no standard streams, in user namespaces, or with an odd view of the kernel. */
#include "support.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>

static void put(const char *path, const char *text)
{
    int file = (int)SYSTEM(open(path, O_WRONLY | O_CLOEXEC));
    SYSTEM(write(file, text, strlen(text)));
    close(file);
}

static void require_namespaces(int kind)
{
    REQUIRE(SHM | DIRECT);
    if (geteuid() != 0 || unshare(kind) < 0)
        cannot_run("needs root, and the right to make namespaces");
}

static void close_standard_streams(void)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        close(stream);
}

/* Counts those that are neither closed nor as good as closed. */
static int count_writable_streams(void)
{
    int count = 0;
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        count += write(stream, "a stray line\n", 13) >= 0 || errno != EBADF;
    return count;
}

static void follow(struct peer parent, void *confine)
{
    if (confine)
        ((void (*)(void))confine)();
    stream_follow(stream_from_peer(adapter_open(far_name), parent));
}

CASE_THAT_IS(ALONE, nothing_of_ours_takes_the_place_of_a_closed_standard_stream)
{
    for (int closes_first = 0; closes_first < 2; closes_first++) {
        struct peer peer = peer_start(follow, NULL);
        int kept = (int)SYSTEM(dup(STDERR_FILENO));
        if (closes_first)
            close_standard_streams();
        struct adapter *adapter = adapter_open(near_name);
        if (!closes_first)
            close_standard_streams();
        struct stream *stream = stream_to_peer(adapter, peer);
        int writable = count_writable_streams();
        stream_receive(stream, 50);
        stream_close(stream);
        adapter_close(adapter);
        for (int number = 0; number <= STDERR_FILENO; number++)
            SYSTEM(dup2(kept, number));
        CHECK_EQUAL(writable, 0);
        peer_finish(peer);
    }
}

struct account {
    uid_t user;
    const char *inside; /* What it is mapped to in its namespace, if anything. */
    bool is_refused;
    struct contact contact;
};

static struct adapter *open_as(const struct account *account)
{
    SYSTEM(setresgid(account->user, account->user, account->user));
    SYSTEM(setresuid(account->user, account->user, account->user));
    SYSTEM(prctl(PR_SET_DUMPABLE, 1));
    SYSTEM(unshare(CLONE_NEWUSER));
    if (account->inside) {
        char map[64];
        snprintf(map, sizeof map, "%s %u 1", account->inside, account->user);
        put("/proc/self/uid_map", map);
    }
    return adapter_open(near_name);
}

static void listen_as(struct peer parent, void *argument)
{
    const struct account *account = argument;
    struct endpoint *endpoint = endpoint_new(open_as(account), 4);
    struct contact contact = adapter_contact(endpoint->adapter);
    TELL(parent, contact);
    if (!account->is_refused)
        start_accept(endpoint);
    MEET(parent);
    CHECK_EMPTY(endpoint->adapter->listener.evd);
}

static void call_as(struct peer parent, void *argument)
{
    (void)parent;
    const struct account *account = argument;
    struct endpoint *endpoint = endpoint_new(open_as(account), 4);
    OK(start_connect(endpoint->ep, account->contact, NULL, 0));
    EXPECT_CONNECTION(endpoint, account->is_refused ? DAT_CONNECTION_EVENT_UNREACHABLE : DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void meet_as(struct account listener, struct account caller)
{
    listener.is_refused = caller.is_refused = listener.user != caller.user;
    struct peer listening = peer_start(listen_as, &listener);
    HEAR(listening, caller.contact);
    peer_finish(peer_start(call_as, &caller));
    MEET(listening);
    peer_finish(listening);
}

CASE_THAT_IS(ALONE | NOISY, users_who_both_look_like_the_overflow_user_are_refused)
{
    require_namespaces(CLONE_NEWUTS);
    const char *insides[] = {NULL, "65534"};
    for (size_t index = 0; index < COUNT(insides); index++) {
        meet_as((struct account){.user = 4001, .inside = insides[index]},
                (struct account){.user = 4002, .inside = insides[index]});
        CHECK(strstr(take_output(), "unmapped users"));
    }
}

CASE_THAT_IS(ALONE | NOISY, one_user_in_two_mapped_namespaces_connects)
{
    require_namespaces(CLONE_NEWUTS);
    meet_as((struct account){.user = 4001, .inside = "0"}, (struct account){.user = 4001, .inside = "1000"});
}

static void hide_the_boot_id(void)
{
    SYSTEM(unshare(CLONE_NEWNS));
    SYSTEM(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    SYSTEM(mount("none", "/proc/sys/kernel/random", "tmpfs", 0, NULL));
}

CASE_THAT_IS(ALONE, a_peer_that_cannot_see_the_boot_id_is_reached)
{
    require_namespaces(CLONE_NEWUTS);
    struct peer peer = peer_start(follow, hide_the_boot_id);
    struct stream *stream = stream_to_peer(adapter_open(near_name), peer);
    stream_receive(stream, 50);
    stream_close(stream);
    peer_finish(peer);
}

static DAT_EVENT_NUMBER connect_by(struct adapter *adapter, struct sockaddr_in address, bool is_heard)
{
    struct contact contact = {.qualifier = adapter_contact(adapter).qualifier};
    memcpy(&contact.address, &address, sizeof address);
    struct endpoint *endpoint = endpoint_new(adapter, 4);
    OK(dat_ep_connect(endpoint->ep, (DAT_IA_ADDRESS_PTR)&contact.address, contact.qualifier, PATIENCE_US / 10, 0, NULL,
                      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
    if (is_heard)
        start_accept(endpoint_new(adapter, 4));
    return WAIT_EVENT(endpoint->connections).event_number;
}

/* In a network namespace of its own, which has no way out. */
CASE_THAT_IS(ALONE | NOISY, another_host_is_unreachable_where_any_address_may_be_bound)
{
    require_namespaces(CLONE_NEWNET);
    put("/proc/sys/net/ipv4/ip_nonlocal_bind", "1");
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr("192.0.2.1")}, other = own;
    other.sin_addr.s_addr = inet_addr("198.51.100.7");
    struct ifreq alias = {.ifr_name = "lo:1"};
    memcpy(&alias.ifr_addr, &own, sizeof own);
    SYSTEM(ioctl((int)SYSTEM(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)), SIOCSIFADDR, &alias));

    struct adapter *adapter = adapter_open(near_name);
    CHECK_EQUAL(connect_by(adapter, other, false), DAT_CONNECTION_EVENT_UNREACHABLE);
    CHECK(strstr(take_output(), "another host"));
    CHECK_EMPTY(adapter->listener.evd);
    CHECK_EQUAL(connect_by(adapter, own, true), DAT_CONNECTION_EVENT_ESTABLISHED);
}
