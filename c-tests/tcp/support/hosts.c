#include "hosts.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <sys/param.h>
#include <sys/wait.h>

static void on_both_hosts(const char *rules)
{
    char command[1000];
    snprintf(command, sizeof command, "nft '%s' && nsenter --net=\"$FAR_HOST\" nft '%s'", rules, rules);
    CHECK_EQUAL(system(command), 0);
}

void require_two_hosts(void)
{
    if (!getenv("FAR_HOST"))
        cannot_run("it needs c-tests/rig/two-hosts");
    mend_network();
}

void drop_packets(const char *expression)
{
    char rules[400];
    /* On arrival, so that the sender's kernel does not know. */
    snprintf(rules, sizeof rules,
             "table ip trial { chain arriving { type filter hook input priority 0; iif eth0 %s drop; }; }", expression);
    on_both_hosts(rules);
}

void mend_network(void)
{
    on_both_hosts("add table ip trial; delete table ip trial");
}

struct contact far_host_at(DAT_CONN_QUAL qualifier)
{
    struct contact contact = {.qualifier = qualifier};
    struct sockaddr_in address = {.sin_family = AF_INET};
    CHECK(inet_aton(getenv("FAR_ADDRESS"), &address.sin_addr));
    memcpy(&contact.address, &address, sizeof address);
    return contact;
}

struct sockaddr_in socket_of(struct contact contact)
{
    return (struct sockaddr_in){AF_INET, contact.address.sin6_port, {contact.address.sin6_flowinfo}, {0}};
}

static int option_of(int socket, int name)
{
    int value;
    return getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) < 0 ? 0 : value;
}

struct sockets count_sockets(void)
{
    struct sockets sockets = {.lowest_port = UINT16_MAX};
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory);
    for (struct dirent *entry; (entry = readdir(directory));) {
        int socket = atoi(entry->d_name);
        struct sockaddr_in address;
        if (entry->d_name[0] == '.' || option_of(socket, SO_PROTOCOL) != IPPROTO_TCP)
            continue;
        if (!option_of(socket, SO_ACCEPTCONN)) {
            sockets.connected++;
        } else if (getsockname(socket, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0) {
            sockets.listening++;
            sockets.lowest_port = MIN(sockets.lowest_port, ntohs(address.sin_port));
            sockets.highest_port = MAX(sockets.highest_port, ntohs(address.sin_port));
        }
    }
    closedir(directory);
    return sockets;
}

void stop_peer(struct peer child)
{
    int status;
    SYSTEM(kill(child.pid, SIGSTOP));
    SYSTEM(waitpid(child.pid, &status, WUNTRACED));
    CHECK(WIFSTOPPED(status));
}

void follow_at_leisure(struct stream *stream)
{
    for (unsigned pause_us = 50; !stream_is_over(stream);) {
        if (stream_step(stream))
            pause_us = 50;
        else
            sleep_us(pause_us = MIN(2 * pause_us, 50000));
    }
    stream_free(stream);
}

void accept_and_follow(struct peer parent, void *unused)
{
    (void)unused;
    follow_at_leisure(stream_from_peer(adapter_open(far_name), parent));
}
