/* The ranks, the parent that relays their barriers, failure, and waiting. */

#include "../support/far_host.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { KIB = 1 << 10, MIB = 1 << 20, MAX_RANKS = 16, RECORD_SIZE = 64 };
enum { WAIT_SECONDS = 20, PHASE_SECONDS = 120 };

enum outcome { PASSED, PASSED_WITHOUT_READS, SKIPPED_FOR_READS, SKIPPED_FOR_ATOMICS };

static struct {
    char *providers[MAX_RANKS];
    int provider_count;
    unsigned phases; /* A bit for each; none means all. */
    double scale;
    uint64_t key;
    bool short_address, cancel;
    int corrupt_phase;
} options = {.scale = 1};

static struct phase {
    int number;
    const char *name;
    double start;
} phase;

static int rank, ranks = 4;
static int to_parent, from_parent;

#define FOR_EACH_PEER(peer) \
    for (int peer = rank == 0; peer < ranks; peer += 1 + (peer + 1 == rank))

static size_t scaled(size_t full, size_t least)
{
    return MAX((size_t)(full * options.scale), least);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((format(printf, 1, 2))) static _Noreturn void fail(const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "phase %d %s FAILED on rank %d: %s\n", phase.number, phase.name, rank, text);
    _exit(1);
}

#define ENSURE(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))

struct patience {
    unsigned turns;
    double since;
};

/*
 * One turn of a wait. It gives way more and more, since ranks outnumber cores.
 * The deadline is for each wait, not for a phase, so that a busy machine is not taken for a hang.
 */
static void idle(struct patience *patience, const char *awaited)
{
    if (++patience->turns <= 200)
        return;
    if (patience->turns == 201)
        patience->since = now();
    ENSURE(now() - patience->since < WAIT_SECONDS, "timed out waiting for %s", awaited);
    if (patience->turns <= 1200)
        sched_yield();
    else
        usleep(50);
}

/* It makes no DAT call unless the condition does. */
#define AWAIT(condition, awaited) \
    for (struct patience patience_ = {0}; !(condition);) \
    idle(&patience_, awaited)

/* Gives every rank each rank's `size` bytes. A pipe moves so few bytes all at once. */
static void gather(const void *mine, void *all, size_t size)
{
    char records[MAX_RANKS][RECORD_SIZE] = {0};
    memcpy(records[0], mine, size);
    ENSURE(write(to_parent, records[0], RECORD_SIZE) == RECORD_SIZE &&
               read(from_parent, records, sizeof records) == ranks * RECORD_SIZE,
           "the parent is gone");
    for (int each = 0; each < ranks; each++)
        memcpy((char *)all + each * size, records[each], size);
}

static void barrier(void)
{
    char nothing = 0;
    gather(&nothing, &nothing, 0);
}

static struct child {
    pid_t pid; /* 0 once reaped. */
    int from, to;
} children[MAX_RANKS];

static _Noreturn void abort_job(const char *cause)
{
    fprintf(stderr, "mpi_traffic FAILED: %s\n", cause);
    for (int each = 0; each < ranks; each++)
        if (children[each].pid)
            kill(children[each].pid, SIGKILL);
    while (wait(NULL) > 0)
        ;
    exit(1);
}

static void start_rank(int number, void (*body)(void))
{
    int up[2], down[2];
    pid_t pid;
    if (pipe(up) || pipe(down) || (pid = fork()) < 0)
        abort_job(strerror(errno));
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        rank = number;
        ENSURE(rank % 2 == 0 || move_to_far_host() == 0, "cannot reach the far host");
        to_parent = up[1];
        from_parent = down[0];
        body();
        exit(0);
    }
    close(up[1]);
    close(down[0]);
    children[number] = (struct child){pid, up[0], down[1]};
}

static void reap_rank(int number)
{
    int status;
    waitpid(children[number].pid, &status, 0);
    children[number].pid = 0;
    if (status == 0)
        return;
    char cause[80];
    snprintf(cause, sizeof cause, "rank %d ended: %s", number,
             WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it failed");
    abort_job(cause);
}

/* Serves one `gather`. Returns false when the ranks have exited instead. */
static bool relay(void)
{
    char records[MAX_RANKS][RECORD_SIZE];
    struct pollfd pipes[MAX_RANKS];
    int arrived = 0, exited = 0;
    for (int each = 0; each < ranks; each++)
        pipes[each] = (struct pollfd){.fd = children[each].from, .events = POLLIN};

    while (arrived + exited < ranks) {
        /* A rank that can still run names what it waits for, sooner. */
        if (poll(pipes, ranks, PHASE_SECONDS * 1000) <= 0)
            abort_job("a rank is stuck in a call");
        for (int each = 0; each < ranks; each++) {
            if (!pipes[each].revents)
                continue;
            if (read(pipes[each].fd, records[each], RECORD_SIZE) == RECORD_SIZE) {
                arrived++;
            } else {
                reap_rank(each);
                exited++;
            }
            pipes[each].fd = -1;
        }
    }
    if (arrived && exited)
        abort_job("a rank exited early");
    for (int each = 0; each < arrived; each++)
        if (write(children[each].to, records, ranks * RECORD_SIZE) < 0)
            reap_rank(each);
    return arrived;
}

/* Returns only if every rank succeeded. */
static void run_job(void (*body)(void))
{
    for (int number = 0; number < ranks; number++)
        start_rank(number, body);
    /* Only now, so that the provider runs with the default action. */
    signal(SIGPIPE, SIG_IGN);
    while (relay())
        ;
}
