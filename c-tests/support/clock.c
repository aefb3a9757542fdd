#include "support.h"

#include <sched.h>
#include <time.h>

enum { TURNS_BEFORE_YIELDING = 200, TURNS_BEFORE_SLEEPING = 1200 };

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void sleep_us(unsigned microseconds)
{
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000L};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

void spin_once(struct spin *spin, struct site site, const char *awaited)
{
    if (++spin->turns < TURNS_BEFORE_YIELDING)
        return;
    if (spin->turns == TURNS_BEFORE_YIELDING)
        spin->deadline = now() + PATIENCE_SECONDS;
    if (now() > spin->deadline)
        fail_at(site, "still not true after %d s: %s", PATIENCE_SECONDS, awaited);
    if (spin->turns < TURNS_BEFORE_SLEEPING)
        sched_yield();
    else
        sleep_us(50);
}
