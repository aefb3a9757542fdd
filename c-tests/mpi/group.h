/* A DAT group with the ranks of MPI_COMM_WORLD. */
#pragma once

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition) \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, #condition), exit(1)))
#define OK(call) MUST((call) == DAT_SUCCESS)
#define NO_CONTEXT ((DAT_CONTEXT){.as_64 = 0})

enum { MOST_RANKS = 64 };

static int rank, ranks;
static DAT_IA_HANDLE ia;
static DAT_EVD_HANDLE evd;
static DAT_IB_COLLECTIVE_HANDLE group;

/* Waits for the event of a call, and returns its group. */
static inline DAT_HANDLE finish(DAT_RETURN started)
{
    DAT_EVENT event;
    DAT_COUNT more;
    DAT_IB_EXTENSION_EVENT_DATA data;
    OK(started);
    OK(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more));
    memcpy(&data, event.event_extension_data, sizeof data);
    MUST(data.status == DAT_OP_SUCCESS);
    return data.coll.handle;
}

static void join_group(char *ia_name)
{
    DAT_EVD_HANDLE errors = DAT_HANDLE_NULL;
    DAT_PZ_HANDLE pz;
    DAT_IB_COLLECTIVE_MEMBER own, members[MOST_RANKS];
    DAT_UINT32 size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MUST(ranks <= MOST_RANKS);
    OK(dat_ia_open(ia_name, 8, &errors, &ia));
    OK(dat_pz_create(ia, &pz));
    OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, (DAT_EVD_FLAGS)DAT_IB_EVD_EXTENSION_FLAG, &evd));
    OK(dat_ib_collective_create_member(ia, NULL, &own, &size));
    char *all = calloc(ranks, size);
    MPI_Allgather(own, size, MPI_BYTE, all, size, MPI_BYTE, MPI_COMM_WORLD);
    for (int other = 0; other < ranks; other++)
        members[other] = all + other * size;
    group = finish(dat_ib_collective_create_group(members, ranks, rank, 1, NULL, evd, pz, NO_CONTEXT));
    free(all);
}

static void leave_group(void)
{
    OK(dat_ib_collective_free_group(group));
    OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
    MPI_Finalize();
}
