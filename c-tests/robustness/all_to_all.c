/* Many ranks connect to each other at once, under the limits that a batch system sets. */
#include "support.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { MOST_RANKS = 256, ORDINARY_USER = 4003, LONG_WAIT_US = 4 * PATIENCE_US };

static struct job {
    pthread_barrier_t barrier;
    struct contact contacts[MOST_RANKS];
} *job;
static size_t ranks;
static void (*confine)(void);

static DAT_EVENT next_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
    DAT_EVENT event;
    OK(dat_evd_wait(evd, LONG_WAIT_US, 1, &event, &(DAT_COUNT){0}));
    CHECK_EQUAL(event.event_number, number);
    return event;
}

/* With `both_ways` each pair of ranks has two connections, whose calls cross. */
static bool both_ways;

static void run_rank(struct peer parent, void *argument)
{
    size_t rank = (uintptr_t)argument, calls = both_ways ? ranks - 1 : rank, answers = both_ways ? calls : ranks - 1 - rank;
    for (int inherited = STDERR_FILENO + 1; inherited < parent.socket; inherited++)
        close(inherited);
    confine();
    struct adapter *adapter = adapter_open(near_name);
    struct listener listener = listener_new(adapter, MOST_RANKS);
    DAT_EVD_HANDLE connections = evd_new(adapter, 4 * MOST_RANKS, DAT_EVD_CONNECTION_FLAG);
    DAT_EVD_HANDLE transfers = evd_new(adapter, 4 * MOST_RANKS, DAT_EVD_DTO_FLAG);
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, 2);
    DAT_EP_HANDLE eps[2 * MOST_RANKS];
    for (size_t index = 0; index < calls + answers; index++) {
        OK(dat_ep_create(adapter->ia, adapter->pz, transfers, transfers, connections, &attributes, &eps[index]));
        OK(dat_ep_post_recv(eps[index], 0, NULL, cookie(0), 0));
    }
    job->contacts[rank] = contact_at(adapter, listener.qualifier);
    pthread_barrier_wait(&job->barrier);

    for (size_t index = 0; index < calls; index++)
        OK(start_connect(eps[index], job->contacts[index + (index >= rank)], NULL, 0));
    for (size_t index = calls; index < calls + answers; index++) {
        DAT_EVENT request = next_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT);
        OK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, eps[index], 0, NULL));
    }
    for (size_t index = 0; index < calls + answers; index++)
        next_event(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    for (size_t index = 0; index < calls + answers; index++)
        OK(dat_ep_post_send(eps[index], 0, NULL, cookie(0), 0));
    for (size_t index = 0; index < 2 * (calls + answers); index++)
        CHECK_TRANSFER(next_event(transfers, DAT_DTO_COMPLETION_EVENT), 0, 0);
    pthread_barrier_wait(&job->barrier);
    _exit(EXIT_SUCCESS);
}

static void run_job(size_t count, bool crossed, void (*limit)(void))
{
    REQUIRE(SHM | DIRECT);
    REQUIRE_LACK(UCM);
    ranks = count, both_ways = crossed, confine = limit;
    job = allocate_shared(sizeof *job);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&job->barrier, &shared, (unsigned)ranks);
    struct peer peers[MOST_RANKS];
    for (uintptr_t rank = 0; rank < ranks; rank++)
        peers[rank] = peer_start(run_rank, (void *)rank);
    for (size_t rank = 0; rank < ranks; rank++)
        peer_finish(peers[rank]);
}

/* Root may have any number of descriptors on their way. */
static void become_an_ordinary_user(void)
{
    limit_descriptors(1024);
    if (geteuid() == 0) {
        SYSTEM(setresuid(ORDINARY_USER, ORDINARY_USER, ORDINARY_USER));
        SYSTEM(prctl(PR_SET_DUMPABLE, 1));
        SYSTEM(prctl(PR_SET_PDEATHSIG, SIGKILL));
    }
}

CASE_THAT_IS(ALONE | NOISY | FULL_SCALE, with_1024_descriptors)
{
    run_job(256, true, become_an_ordinary_user);
}

static void limit_address_space(void)
{
    SYSTEM(setrlimit(RLIMIT_AS, &(struct rlimit){2048 * MIB, 2048 * MIB}));
}

CASE_THAT_IS(ALONE | NOISY | FULL_SCALE, with_2_gib_of_address_space)
{
    run_job(64, false, limit_address_space);
}

CASE_THAT_IS(ALONE | NOISY | FULL_SCALE, with_short_queues_of_callers)
{
    REQUIRE(SHM | DIRECT);
    /* The setting belongs to a network namespace of the case's own. */
    if (unshare(CLONE_NEWNET) < 0)
        cannot_run("needs the right to make namespaces");
    SYSTEM(write((int)SYSTEM(open("/proc/sys/net/core/somaxconn", O_WRONLY | O_CLOEXEC)), "1", 1));
    run_job(32, true, become_an_ordinary_user);
}
