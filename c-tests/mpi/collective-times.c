/* collective-times IA_NAME SECONDS: prints "WORK BYTES CONTENDER MICROSECONDS" for DAT and for MPI. */
#include "group.h"

enum { LONG = 1 << 20 };

static char *source, *target;

static void barrier(int is_ours, int bytes, int turn)
{
    (void)bytes, (void)turn;
    if (is_ours)
        finish(dat_ib_collective_barrier(group, NO_CONTEXT, 0));
    else
        MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(int is_ours, int bytes, int turn)
{
    (void)turn;
    if (is_ours)
        finish(dat_ib_collective_allreduce(group, source, bytes, target, bytes, DAT_IB_COLLECTIVE_REDUCE_OP_SUM,
                                           DAT_IB_COLLECTIVE_TYPE_DOUBLE, NO_CONTEXT, 0));
    else
        MPI_Allreduce(source, target, bytes / sizeof(double), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* The root goes round, as in IMB, so that one broadcast cannot hide behind the next. */
static void broadcast(int is_ours, int bytes, int turn)
{
    if (is_ours)
        finish(dat_ib_collective_broadcast(group, target, bytes, turn % ranks, NO_CONTEXT, 0));
    else
        MPI_Bcast(target, bytes, MPI_BYTE, turn % ranks, MPI_COMM_WORLD);
}

/* Each rank sends that much to each. */
static void alltoall(int is_ours, int bytes, int turn)
{
    (void)turn;
    if (is_ours)
        finish(dat_ib_collective_alltoall(group, source, bytes * ranks, target, bytes * ranks, NO_CONTEXT, 0));
    else
        MPI_Alltoall(source, bytes, MPI_BYTE, target, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

/* The slowest rank's time. */
static double time_turns(void (*work)(int, int, int), int is_ours, int bytes, int turns)
{
    barrier(is_ours, 0, 0);
    double seconds = -MPI_Wtime();
    for (int turn = 0; turn < turns; turn++)
        work(is_ours, bytes, turn);
    seconds += MPI_Wtime();
    /* A rank that went on to the other contender's spinning would slow those that are not done. */
    barrier(is_ours, 0, 0);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static void measure(const char *name, void (*work)(int, int, int), int bytes, double wanted)
{
    for (int is_ours = 0; is_ours < 2; is_ours++) {
        /* The first of these runs makes the connections. */
        time_turns(work, is_ours, bytes, ranks);
        int turns = ranks;
        double seconds;
        while ((seconds = time_turns(work, is_ours, bytes, turns)) < wanted / 2)
            turns *= seconds < wanted / 16 ? 8 : 2;
        if (rank == 0)
            printf("%s %d %s %g\n", name, bytes, is_ours ? "ours" : "intel-shm", seconds / turns * 1e6);
    }
}

int main(int count, char **arguments)
{
    MUST(count == 3);
    double seconds = atof(arguments[2]);
    join_group(arguments[1]);
    source = aligned_alloc(4096, ranks * LONG), target = aligned_alloc(4096, ranks * LONG);
    for (size_t index = 0; index < ranks * LONG / sizeof(double); index++)
        ((double *)source)[index] = ((double *)target)[index] = index;
    measure("barrier", barrier, 0, seconds);
    measure("allreduce", allreduce, 8, seconds);
    measure("broadcast", broadcast, 8, seconds);
    measure("allreduce", allreduce, LONG, seconds);
    measure("broadcast", broadcast, LONG, seconds);
    measure("alltoall", alltoall, LONG, seconds);
    leave_group();
    return 0;
}
