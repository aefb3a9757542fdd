#include "support.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "far_host.h"

static pid_t parent_to_alert;

struct peer peer_start(void (*body)(struct peer parent, void *argument), void *argument)
{
    int sockets[2];
    SYSTEM(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets));
    fflush(NULL);
    pid_t child = (pid_t)SYSTEM(fork());
    if (child) {
        close(sockets[1]);
        return (struct peer){child, sockets[0]};
    }
    SYSTEM(prctl(PR_SET_PDEATHSIG, SIGKILL));
    close(sockets[0]);
    parent_to_alert = getppid();
    SYSTEM(move_to_far_host());
    adapter_disown_all();
    body((struct peer){parent_to_alert, sockets[1]}, argument);
    adapter_close_all();
    exit(EXIT_SUCCESS);
}

void peer_alert_parent(void)
{
    if (parent_to_alert > 0 && parent_to_alert == getppid())
        kill(parent_to_alert, SIGTERM);
}

static int reap(struct peer child)
{
    int status;
    SYSTEM(waitpid(child.pid, &status, 0));
    close(child.socket);
    return status;
}

void peer_finish(struct peer child)
{
    int wait_status = reap(child);
    CHECK_EQUAL(wait_status, 0);
}

void peer_kill(struct peer child)
{
    SYSTEM(kill(child.pid, SIGKILL));
    int wait_status = reap(child);
    CHECK_EQUAL(wait_status, SIGKILL);
}

void peer_tell(struct peer peer, const void *data, size_t size)
{
    CHECK_EQUAL(SYSTEM(send(peer.socket, data, size, MSG_NOSIGNAL)), size);
}

void peer_hear(struct site site, struct peer peer, void *data, size_t size)
{
    if (recv(peer.socket, data, size, MSG_WAITALL) != (ssize_t)size)
        fail_at(site, "the other process has gone");
}

void peer_meet(struct site site, struct peer peer)
{
    char token = 'm';
    TELL(peer, token);
    peer_hear(site, peer, &token, sizeof token);
    check_equal(site, "the other process's token", token, 'm');
}

bool peer_has_spoken(struct peer peer)
{
    return SYSTEM(poll(&(struct pollfd){.fd = peer.socket, .events = POLLIN}, 1, 0)) > 0;
}

void connect_to_peer(struct endpoint *endpoint, struct peer peer)
{
    struct contact contact;
    HEAR(peer, contact);
    OK(start_connect(endpoint->ep, contact, NULL, 0));
    await_established(endpoint);
}

void accept_from_peer(struct endpoint *endpoint, struct peer peer)
{
    struct contact contact = adapter_contact(endpoint->adapter);
    TELL(peer, contact);
    start_accept(endpoint);
    await_established(endpoint);
}

DAT_RMR_TRIPLET trade_buffers(struct peer peer, const struct buffer *mine)
{
    DAT_RMR_TRIPLET range = remote(mine);
    TELL(peer, range);
    HEAR(peer, range);
    return range;
}
