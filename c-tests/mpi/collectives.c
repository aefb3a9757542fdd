/* collectives IA_NAME LARGEST: runs each operation through DAT and through MPI, and compares. */
#include "group.h"

#include <stdbool.h>

#define COUNT(array) (int)(sizeof(array) / sizeof((array)[0]))
#define WORLD MPI_COMM_WORLD

enum { SLACK = 4096 };

/* In DAT's order. The bytes from `gap` to `index` and after `end` are padding. */
static const struct type {
    MPI_Datatype mpi;
    int size, gap, index, end;
} types[] = {
    {MPI_INT8_T, 1, 1, 1, 1},   {MPI_UINT8_T, 1, 1, 1, 1},   {MPI_INT16_T, 2, 2, 2, 2},
    {MPI_UINT16_T, 2, 2, 2, 2}, {MPI_INT32_T, 4, 4, 4, 4},   {MPI_UINT32_T, 4, 4, 4, 4},
    {MPI_INT64_T, 8, 8, 8, 8},  {MPI_UINT64_T, 8, 8, 8, 8},  {MPI_FLOAT, 4, 4, 4, 4},
    {MPI_DOUBLE, 8, 8, 8, 8},   {MPI_LONG_DOUBLE, 16, 10, 10, 10}, {MPI_SHORT_INT, 8, 2, 4, 8},
    {MPI_2INT, 8, 4, 4, 8},     {MPI_FLOAT_INT, 8, 4, 4, 8}, {MPI_LONG_INT, 16, 8, 8, 12},
    {MPI_DOUBLE_INT, 16, 8, 8, 12},
};
static const MPI_Op reductions[] = {MPI_MAX, MPI_MIN, MPI_SUM,  MPI_PROD, MPI_LAND,   MPI_BAND,
                                    MPI_LOR, MPI_BOR, MPI_LXOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};

static struct call {
    DAT_IB_OP operation;
    bool in_place;
    int bytes, root, type, reduction;
} call;

static char *source, *ours, *theirs, *spare;
static int checks;

static uint64_t draw(void)
{
    static uint64_t state;
    uint64_t value = (state += 0x9e3779b97f4a7c15 * (2 * rank + 1));
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 31;
}

static void fill_bytes(char *bytes, int size)
{
    for (int offset = 0; offset < size; offset += 8)
        *(uint64_t *)(bytes + offset) = draw();
}

/* Small whole numbers, so that every order of combining is exact, and many of them tie. */
static void fill_numbers(char *bytes)
{
    for (char *element = bytes; element < bytes + call.bytes; element += types[call.type].size) {
        int64_t number = (int64_t)(draw() % 5) - 2;
        memcpy(element, &number, types[call.type].gap < 8 ? types[call.type].gap : 8);
        if (call.type == DAT_IB_COLLECTIVE_TYPE_FLOAT || call.type == DAT_IB_COLLECTIVE_TYPE_FLOAT_INT)
            *(float *)element = number ?: 3;
        if (call.type == DAT_IB_COLLECTIVE_TYPE_DOUBLE || call.type == DAT_IB_COLLECTIVE_TYPE_DOUBLE_INT)
            *(double *)element = number ?: 3;
        if (call.type == DAT_IB_COLLECTIVE_TYPE_LONG_DOUBLE)
            *(long double *)element = number ?: 3;
        if (call.type >= DAT_IB_COLLECTIVE_TYPE_SHORT_INT)
            *(int *)(element + types[call.type].index) = draw() % 100;
    }
}

static void move_data(void)
{
    int part = call.bytes / ranks, total = part * ranks, root = call.root;
    int sizes[MOST_RANKS], offsets[MOST_RANKS], shared[MOST_RANKS];
    for (int other = 0; other < ranks; other++) {
        sizes[other] = part * ((other + 2) % 3) / 2;
        shared[other] = part * ((other + rank + 2) % 3) / 2;
        offsets[other] = (ranks - 1 - other) * (part + 1);
    }
    bool is_in_place = call.in_place && (call.operation > DAT_IB_COLLECTIVE_GATHERV_OP || rank == root);
    void *our_source = is_in_place ? NULL : source, *their_source = is_in_place ? MPI_IN_PLACE : source;
    void *our_part = is_in_place ? NULL : ours, *their_part = is_in_place ? MPI_IN_PLACE : theirs;
    int own = sizes[rank];
    switch (call.operation) {
    case DAT_IB_COLLECTIVE_BROADCAST_OP:
        finish(dat_ib_collective_broadcast(group, ours, call.bytes, root, NO_CONTEXT, 0));
        MPI_Bcast(theirs, call.bytes, MPI_BYTE, root, WORLD);
        break;
    case DAT_IB_COLLECTIVE_SCATTER_OP:
        finish(dat_ib_collective_scatter(group, source, total, our_part, part, root, NO_CONTEXT, 0));
        MPI_Scatter(source, part, MPI_BYTE, their_part, part, MPI_BYTE, root, WORLD);
        break;
    case DAT_IB_COLLECTIVE_SCATTERV_OP:
        finish(dat_ib_collective_scatterv(group, source, sizes, offsets, our_part, own, root, NO_CONTEXT, 0));
        MPI_Scatterv(source, sizes, offsets, MPI_BYTE, their_part, own, MPI_BYTE, root, WORLD);
        break;
    case DAT_IB_COLLECTIVE_GATHER_OP:
        finish(dat_ib_collective_gather(group, our_source, part, ours, total, root, NO_CONTEXT, 0));
        MPI_Gather(their_source, part, MPI_BYTE, theirs, part, MPI_BYTE, root, WORLD);
        break;
    case DAT_IB_COLLECTIVE_GATHERV_OP:
        finish(dat_ib_collective_gatherv(group, our_source, own, ours, sizes, offsets, root, NO_CONTEXT, 0));
        MPI_Gatherv(their_source, own, MPI_BYTE, theirs, sizes, offsets, MPI_BYTE, root, WORLD);
        break;
    case DAT_IB_COLLECTIVE_ALLGATHER_OP:
        finish(dat_ib_collective_allgather(group, our_source, part, ours, total, NO_CONTEXT, 0));
        MPI_Allgather(their_source, part, MPI_BYTE, theirs, part, MPI_BYTE, WORLD);
        break;
    case DAT_IB_COLLECTIVE_ALLGATHERV_OP:
        finish(dat_ib_collective_allgatherv(group, our_source, own, ours, sizes, offsets, NO_CONTEXT, 0));
        MPI_Allgatherv(their_source, own, MPI_BYTE, theirs, sizes, offsets, MPI_BYTE, WORLD);
        break;
    case DAT_IB_COLLECTIVE_ALLTOALL_OP:
        finish(dat_ib_collective_alltoall(group, our_source, total, ours, total, NO_CONTEXT, 0));
        MPI_Alltoall(their_source, part, MPI_BYTE, theirs, part, MPI_BYTE, WORLD);
        break;
    default:
        finish(dat_ib_collective_alltoallv(group, our_source, is_in_place ? NULL : shared, offsets, ours, shared,
                                           offsets, NO_CONTEXT, 0));
        MPI_Alltoallv(their_source, shared, offsets, MPI_BYTE, theirs, shared, offsets, MPI_BYTE, WORLD);
    }
}

static void reduce_data(void)
{
    const struct type *type = &types[call.type];
    int bytes = call.bytes, count = bytes / type->size, counts[MOST_RANKS], sizes[MOST_RANKS];
    for (int other = 0; other < ranks; other++) {
        counts[other] = (long)count * (other + 1) * (other + 1) / ranks / ranks - (long)count * other * other / ranks / ranks;
        sizes[other] = counts[other] * type->size;
    }
    bool is_in_place = call.in_place && (call.operation != DAT_IB_COLLECTIVE_REDUCE_OP || rank == call.root);
    void *our_source = is_in_place ? NULL : source, *their_source = is_in_place ? MPI_IN_PLACE : source;
    MPI_Op reduction = reductions[call.reduction];
    switch (call.operation) {
    case DAT_IB_COLLECTIVE_REDUCE_OP:
        finish(dat_ib_collective_reduce(group, our_source, bytes, ours, bytes, call.reduction, call.type, call.root,
                                        NO_CONTEXT, 0));
        /* Between hosts, MPI works in the buffer of a rank that is not the root. */
        MPI_Reduce(their_source, rank == call.root ? theirs : spare, count, type->mpi, reduction, call.root, WORLD);
        break;
    case DAT_IB_COLLECTIVE_ALLREDUCE_OP:
        finish(dat_ib_collective_allreduce(group, our_source, bytes, ours, bytes, call.reduction, call.type,
                                           NO_CONTEXT, 0));
        MPI_Allreduce(their_source, theirs, count, type->mpi, reduction, WORLD);
        break;
    case DAT_IB_COLLECTIVE_SCAN_OP:
        finish(dat_ib_collective_scan(group, our_source, bytes, ours, bytes, call.reduction, call.type, NO_CONTEXT, 0));
        MPI_Scan(their_source, theirs, count, type->mpi, reduction, WORLD);
        break;
    default:
        finish(dat_ib_collective_reduce_scatter(group, our_source, bytes, ours, sizes, call.reduction, call.type,
                                                NO_CONTEXT, 0));
        MPI_Reduce_scatter(their_source, theirs, counts, type->mpi, reduction, WORLD);
        /* MPI leaves the rest of the input undefined. */
        if (is_in_place)
            memcpy(theirs + sizes[rank], ours + sizes[rank], bytes - sizes[rank]);
    }
    for (int offset = 0; type->gap < type->size && offset < bytes; offset += type->size) {
        memcpy(theirs + offset + type->gap, ours + offset + type->gap, type->index - type->gap);
        memcpy(theirs + offset + type->end, ours + offset + type->end, type->size - type->end);
    }
}

static void check(struct call wanted)
{
    call = wanted;
    call.root = checks++ / 2 % ranks;
    bool reduces = call.operation >= DAT_IB_COLLECTIVE_REDUCE_OP && call.operation <= DAT_IB_COLLECTIVE_SCAN_OP;
    for (char **buffer = (char *[]){source, ours, NULL}; *buffer; buffer++) {
        fill_bytes(*buffer, call.bytes + SLACK);
        /* Their sums wrap, so any bytes will do. */
        if (reduces && call.type != DAT_IB_COLLECTIVE_TYPE_UINT64)
            fill_numbers(*buffer);
    }
    memcpy(theirs, ours, call.bytes + SLACK);
    reduces ? reduce_data() : move_data();
    if (memcmp(ours, theirs, call.bytes + SLACK) != 0) {
        fprintf(stderr, "rank %d differs: operation %d, in place %d, %d bytes, root %d, type %d, reduction %d\n", rank,
                call.operation, call.in_place, call.bytes, call.root, call.type, call.reduction);
        exit(1);
    }
}

static bool is_defined(int type, int reduction)
{
    if (type >= DAT_IB_COLLECTIVE_TYPE_SHORT_INT)
        return reduction >= DAT_IB_COLLECTIVE_REDUCE_OP_MAXLOC;
    return reduction <= (type >= DAT_IB_COLLECTIVE_TYPE_FLOAT ? DAT_IB_COLLECTIVE_REDUCE_OP_PROD
                                                              : DAT_IB_COLLECTIVE_REDUCE_OP_BXOR);
}

int main(int count, char **arguments)
{
    MUST(count == 3);
    const int largest = atoi(arguments[2]), sizes[] = {0, 8, 1000, 4104, 70000, largest};
    join_group(arguments[1]);
    source = calloc(largest + SLACK, 1), ours = calloc(largest + SLACK, 1), theirs = calloc(largest + SLACK, 1);
    spare = calloc(largest + SLACK, 1);
    for (int size = 0; size < COUNT(sizes); size++)
        for (int operation = DAT_IB_COLLECTIVE_SCATTER_OP; operation <= DAT_IB_COLLECTIVE_BROADCAST_OP; operation++)
            for (int in_place = 0; in_place < 2; in_place++)
                check((struct call){operation, in_place, sizes[size], .type = DAT_IB_COLLECTIVE_TYPE_UINT64,
                                    .reduction = DAT_IB_COLLECTIVE_REDUCE_OP_SUM});
    for (int type = 0; type < COUNT(types); type++)
        for (int reduction = 0; reduction < COUNT(reductions); reduction++)
            if (is_defined(type, reduction))
                check((struct call){DAT_IB_COLLECTIVE_ALLREDUCE_OP, reduction % 2, 101 * types[type].size,
                                    .type = type, .reduction = reduction});
    finish(dat_ib_collective_barrier(group, NO_CONTEXT, 0));
    if (rank == 0)
        printf("%d operations agree on %d ranks\n", checks, ranks);
    leave_group();
    return 0;
}
