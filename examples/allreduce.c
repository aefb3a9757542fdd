/*
 * Four processes form a group, and add up their ranks.
 *
 *     cc -o allreduce allreduce.c -ldat2
 *     ./allreduce ofa-v2-auto
 *
 * They trade their members' bytes through shared memory. A real job would use its launcher.
 */
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>

#define RANKS 4
#define CHECK(call) check((call) == DAT_SUCCESS, #call)

struct board {
    pthread_barrier_t all_posted;
    char members[RANKS][256];
};

static void check(int is_good, const char *what)
{
    if (!is_good) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

/* Each collective call ends in one event, which names the group. */
static DAT_IB_COLLECTIVE_HANDLE await(DAT_EVD_HANDLE evd)
{
    DAT_EVENT event;
    DAT_COUNT more;
    DAT_IB_EXTENSION_EVENT_DATA result;

    CHECK(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more));
    memcpy(&result, event.event_extension_data, sizeof result);
    check(result.status == DAT_OP_SUCCESS, "the operation");
    return result.coll.handle;
}

static void run(char *ia_name, int rank, struct board *board)
{
    DAT_IA_HANDLE ia;
    DAT_PZ_HANDLE pz;
    DAT_EVD_HANDLE errors = DAT_HANDLE_NULL, evd;
    DAT_IB_COLLECTIVE_MEMBER own, members[RANKS];
    DAT_UINT32 size;
    DAT_CONTEXT context = {.as_64 = 0};

    CHECK(dat_ia_open(ia_name, 8, &errors, &ia));
    CHECK(dat_pz_create(ia, &pz));
    CHECK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, (DAT_EVD_FLAGS)DAT_IB_EVD_EXTENSION_FLAG, &evd));
    CHECK(dat_ib_collective_create_member(ia, NULL, &own, &size));
    check(size <= sizeof board->members[rank], "room for the member");
    memcpy(board->members[rank], own, size);
    pthread_barrier_wait(&board->all_posted);

    for (int other = 0; other < RANKS; other++)
        members[other] = board->members[other];
    CHECK(dat_ib_collective_create_group(members, RANKS, rank, 1, NULL, evd, pz, context));
    DAT_IB_COLLECTIVE_HANDLE group = await(evd);

    int sum;
    CHECK(dat_ib_collective_allreduce(group, &rank, sizeof rank, &sum, sizeof sum,
                                      DAT_IB_COLLECTIVE_REDUCE_OP_SUM, DAT_IB_COLLECTIVE_TYPE_INT32,
                                      context, DAT_COMPLETION_DEFAULT_FLAG));
    await(evd);
    printf("rank %d: the sum is %d\n", rank, sum);

    CHECK(dat_ib_collective_free_group(group));
    CHECK(dat_ib_collective_free_member(ia, own));
    CHECK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}

int main(int argc, char **argv)
{
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    int status, failed = 0;

    check(board != MAP_FAILED, "mmap");
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->all_posted, &shared, RANKS);
    for (int rank = 0; rank < RANKS; rank++) {
        if (fork() == 0) {
            run(argc > 1 ? argv[1] : "ofa-v2-auto", rank, board);
            return 0;
        }
    }
    while (wait(&status) > 0)
        failed |= status != 0;
    return failed;
}
