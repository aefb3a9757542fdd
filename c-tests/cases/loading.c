/* The library as a guest in someone else's process. */
#include "support.h"

#include <dat2/dat_registry.h>
#include <fcntl.h>
#include <glob.h>

static void connect_and_carry(const char *name)
{
    struct endpoint *active = endpoint_new(adapter_open(name), 4);
    struct endpoint *passive = endpoint_new(active->adapter, 4);
    connect_endpoints(active, passive);
    CHECK_CARRIES(active, passive);
}

CASE(every_slot_of_the_table_is_filled)
{
    struct adapter *adapter = adapter_open(near_name);
    const DAT_PROVIDER *table = *(const DAT_PROVIDER **)adapter->pz;
    CHECK_TEXT(table->device_name, near_name);
    void *slots[81];
    _Static_assert(sizeof slots == sizeof *table, "the table has 81 slots");
    memcpy(slots, table, sizeof slots);
    for (size_t slot = 2; slot < COUNT(slots); slot++) {
        trying("slot %zu", slot);
        CHECK(slots[slot]);
    }
}

/* libdat2 calls dlclose after the last close of a name. */
static void *open_use_and_close(void *unused)
{
    connect_and_carry(near_name);
    adapter_close_all();
    return unused;
}

CASE_THAT_IS(ALONE, it_survives_being_unloaded)
{
    int threads = count_threads(), descriptors = count_descriptors();
    for (int round = 0; round < 3; round++) {
        /* A thread-local destructor would run after the library has gone. */
        thread_finish(thread_start(open_use_and_close, NULL));
        AWAIT(count_threads() == threads);
        CHECK_EQUAL(count_descriptors(), descriptors);
    }
}

CASE(several_names_are_served_at_once)
{
    const char *names[] = {near_name, "ofa-v2-shm", "ofa-v2-auto-u"};
    struct adapter *adapters[COUNT(names)];
    for (size_t index = 0; index < COUNT(names); index++)
        adapters[index] = adapter_open(names[index]);
    for (size_t index = 0; index < COUNT(names); index++) {
        CHECK_TEXT(adapters[index]->provider.provider_name, names[index]);
        connect_and_carry(names[index]);
    }
    CHECK_TEXT(named_attribute(&adapters[1]->provider, "DAT_IB_PROVIDER_NAME"), "MCM");
    CHECK_TEXT(named_attribute(&adapters[2]->provider, "DAT_IB_PROVIDER_NAME"), "UCM");
}

CASE(closing_one_name_leaves_another_working)
{
    struct adapter *other = adapter_open("ofa-v2-auto-u");
    struct pair pair = pair_connect(4);
    adapter_close(other);
    CHECK_CARRIES(pair.near, pair.far);
}

CASE_THAT_IS(ALONE | NOISY, the_debug_log_has_one_line_for_an_open)
{
    set_variable("DAPL_DBG_TYPE", "0xffffffff");
    struct adapter *adapter = adapter_open(near_name);
    const char *gid = named_attribute(&adapter->provider, "DAT_IB_GID");
    int lines = 0;
    for (char *rest = (char *)take_output(), *line; (line = strsep(&rest, "\n"));)
        lines += strstr(line, gid) && strstr(line, adapter->limits.adapter_name) &&
                 strcasestr(line, "LID") && (strcasestr(line, "queue pair") || strstr(line, "QP")) &&
                 (strcasestr(line, "service level") || strstr(line, "SL"));
    CHECK_EQUAL(lines, 1);
}

CASE_THAT_IS(ALONE | NOISY, errors_are_logged_to_stderr_and_not_to_stdout)
{
    int ends[2];
    SYSTEM(pipe2(ends, O_NONBLOCK));
    SYSTEM(dup2(ends[1], STDOUT_FILENO));
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    char oversized[1024] = {0};
    CHECK(start_connect(endpoint->ep, adapter_contact(endpoint->adapter), oversized,
                        sizeof oversized) != DAT_SUCCESS);
    const char *log = take_output();
    CHECK(strstr(log, "private data"));
    CHECK(strchr(log, '\n') == strrchr(log, '\n'));
    CHECK(read(ends[0], oversized, 1) < 0 && errno == EAGAIN);
}

/* Sums a field of /proc/self/task/N/status over the threads other than this one. */
static uint64_t sum_over_other_threads(const char *format, uint64_t (*term)(uint64_t))
{
    glob_t found;
    CHECK_EQUAL(glob("/proc/self/task/*/status", 0, NULL, &found), 0);
    CHECK(found.gl_pathc > 1);
    uint64_t sum = 0;
    for (size_t index = 0; index < found.gl_pathc; index++) {
        if (atoi(found.gl_pathv[index] + strlen("/proc/self/task/")) == gettid())
            continue;
        FILE *status = fopen(found.gl_pathv[index], "re");
        CHECK(status);
        char line[256];
        uint64_t value;
        do
            CHECK(fgets(line, sizeof line, status));
        while (sscanf(line, format, &value) != 1);
        sum += term ? term(value) : value;
        fclose(status);
    }
    globfree(&found);
    return sum;
}

static uint64_t lets_a_signal_in(uint64_t blocked)
{
    const int signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGALRM, SIGTERM, SIGUSR1, SIGCHLD, SIGPROF};
    for (size_t index = 0; index < COUNT(signals); index++)
        if (!(blocked >> (signals[index] - 1) & 1))
            return 1;
    return 0;
}

CASE_THAT_IS(ALONE | FULL_SCALE, signals_are_left_to_the_program)
{
    struct sigaction before[32], after;
    for (int number = 1; number < 32; number++)
        sigaction(number, NULL, &before[number]);
    struct pair pair = pair_connect(4);
    CHECK_CARRIES(pair.near, pair.far);
    for (int number = 1; number < 32; number++) {
        trying("signal %d", number);
        SYSTEM(sigaction(number, NULL, &after));
        CHECK(after.sa_handler == before[number].sa_handler);
    }
    CHECK_EQUAL(sum_over_other_threads("SigBlk: %" SCNx64, lets_a_signal_in), 0);
}

static void stay_idle(struct side side)
{
    (void)side;
}

static bool sleeps_through_a_while(void)
{
    const char *switches = "voluntary_ctxt_switches: %" SCNu64;
    uint64_t wakes = sum_over_other_threads(switches, NULL);
    double used = cpu_seconds();
    sleep_us(300000);
    return sum_over_other_threads(switches, NULL) == wakes && cpu_seconds() - used < 0.03;
}

static void check_idle(struct side side)
{
    (void)side;
    for (int attempt = 0; !sleeps_through_a_while(); attempt++)
        CHECK(attempt < 20);
}

CASE_THAT_IS(ALONE | FULL_SCALE, an_idle_process_sleeps)
{
    run_sides(check_idle, stay_idle, 4);
}

enum { DESCRIPTORS_SEEN = 256 };
static bool inherited[DESCRIPTORS_SEEN];

static void check_close_on_exec(struct side side)
{
    (void)side;
    for (int descriptor = 0; descriptor < DESCRIPTORS_SEEN; descriptor++) {
        trying("descriptor %d", descriptor);
        int flags = fcntl(descriptor, F_GETFD);
        CHECK(inherited[descriptor] || flags < 0 || flags & FD_CLOEXEC);
    }
}

static void note_inherited(void)
{
    for (int descriptor = 0; descriptor < DESCRIPTORS_SEEN; descriptor++)
        inherited[descriptor] = fcntl(descriptor, F_GETFD) >= 0;
}

CASE_THAT_IS(ALONE, descriptors_close_on_exec)
{
    /* That provider opens descriptors in threads of its own. */
    REQUIRE_LACK(OFI_SOCKETS);
    note_inherited();
    /* Valgrind opens a log for each child. */
    CHECK_EQUAL(pthread_atfork(NULL, NULL, note_inherited), 0);
    run_sides(check_close_on_exec, check_close_on_exec, 4);
}
