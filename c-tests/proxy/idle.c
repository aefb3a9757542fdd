/* The daemon's threads, while two clients are connected and silent. */
#include "support/daemon.h"

#include <glob.h>

/* Nanoseconds on a CPU, over all threads. */
static uint64_t time_running(void)
{
    char pattern[64];
    glob_t threads;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/schedstat", daemon_pid());
    if (glob(pattern, 0, NULL, &threads))
        cannot_run("the kernel keeps no scheduler statistics");
    uint64_t sum = 0, time;
    for (size_t index = 0; index < threads.gl_pathc; index++) {
        FILE *file = fopen(threads.gl_pathv[index], "r");
        if (file && fscanf(file, "%" SCNu64, &time) == 1)
            sum += time;
        if (file)
            fclose(file);
    }
    globfree(&threads);
    CHECK(sum > 0);
    return sum;
}

static bool sleeps_for_a_while(void)
{
    uint64_t before = time_running();
    sleep_us(250000);
    return time_running() == before;
}

CASE(the_daemon_sleeps_and_is_woken_by_a_send)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    CHECK_CARRIES(pair.near, pair.far);
    for (int tries = 0; !sleeps_for_a_while(); tries++)
        CHECK(tries < 40);
    CHECK_CARRIES(pair.far, pair.near);
}
