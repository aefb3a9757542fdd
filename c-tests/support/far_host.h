/* The second host of c-tests/rig/two-hosts. */
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* Moves this thread there, if there is one. Negative if that fails. */
static inline int move_to_far_host(void)
{
    const char *path = getenv("FAR_HOST");
    if (!path)
        return 0;
    int host = open(path, O_RDONLY | O_CLOEXEC);
    return host < 0 || setns(host, CLONE_NEWNET) < 0 ? -1 : close(host);
}
