/* An MPI program that checks every byte of point-to-point, collective and one-sided traffic. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_RANKS = 16, BURST = 100 };

static int rank, ranks;
static uint8_t *sent, *received;
static uint64_t bytes_checked;

/* Every exchange has its own number, so stale data never passes. */
static unsigned exchange;

static uint8_t byte_at(int source, int destination, size_t offset)
{
    uint64_t message = (uint64_t)exchange << 8 | source << 4 | destination;
    uint64_t value = (message << 32 | offset) * 0x9e3779b97f4a7c15;
    return (value ^ value >> 32) * 0xd6e8feb86659fd93 >> 56;
}

static uint8_t *fill(uint8_t *bytes, size_t size, int destination)
{
    for (size_t offset = 0; offset < size; offset++)
        bytes[offset] = byte_at(rank, destination, offset);
    return bytes;
}

static void check(const char *what, const uint8_t *bytes, size_t size, int source, int destination)
{
    for (size_t offset = 0; offset < size; offset++) {
        uint8_t expected = byte_at(source, destination, offset);
        if (bytes[offset] != expected) {
            fprintf(stderr, "%s from rank %d to %d, offset %zu of %zu: expected 0x%02x, actual 0x%02x\n",
                    what, source, rank, offset, size, expected, bytes[offset]);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    bytes_checked += size;
}

/* It comes first, so that on-demand connections start from both ends at once. */
static void all_pairs(int size)
{
    MPI_Request requests[2 * MAX_RANKS];
    MPI_Status statuses[2 * MAX_RANKS];
    for (int peer = 0; peer < ranks; peer++) {
        MPI_Isend(fill(sent + peer * size, size, peer), size, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &requests[peer]);
        MPI_Irecv(received + peer * size, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &requests[ranks + peer]);
    }
    MPI_Waitall(2 * ranks, requests, statuses);
    for (int peer = 0; peer < ranks; peer++)
        check("send", received + peer * size, size, peer, rank);
}

static void collectives(int size)
{
    for (int peer = 0; peer < ranks; peer++)
        fill(sent + peer * size, size, peer);
    MPI_Alltoall(sent, size, MPI_BYTE, received, size, MPI_BYTE, MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; peer++)
        check("alltoall", received + peer * size, size, peer, rank);

    int root = ++exchange % ranks;
    MPI_Bcast(fill(received, size, root), size, MPI_BYTE, root, MPI_COMM_WORLD);
    check("broadcast", received, size, root, root);
}

/* Each rank puts into the next, and gets the same bytes back. */
static void one_sided(int size, MPI_Win window)
{
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    MPI_Win_fence(0, window);
    MPI_Put(fill(sent, size, next), size, MPI_BYTE, next, 0, size, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    check("put", received, size, previous, rank);
    memset(sent, 0, size);
    MPI_Get(sent, size, MPI_BYTE, next, 0, size, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    check("get", sent, size, rank, next);
}

/* More messages than an eager ring holds, before any is received. They must keep their order. */
static void burst(void)
{
    enum { STEP = 37 };
    static uint8_t messages[BURST][BURST * STEP];
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST];
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    for (int index = 0; index < BURST; index++, exchange++)
        MPI_Isend(fill(messages[index], index * STEP, next), index * STEP, MPI_BYTE, next, 1,
                  MPI_COMM_WORLD, &requests[index]);
    exchange -= BURST;
    for (int index = 0; index < BURST; index++, exchange++) {
        MPI_Recv(received, index * STEP, MPI_BYTE, previous, 1, MPI_COMM_WORLD, statuses);
        check("burst", received, index * STEP, previous, rank);
    }
    MPI_Waitall(BURST, requests, statuses);
}

/* The library registers these pages with every right, though they may only be read. */
static void read_only(int size)
{
    static const uint8_t constant[1 << 20] = {1, 2, 3, [sizeof constant - 1] = 4};
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    int part = size < (int)sizeof constant ? size : (int)sizeof constant;
    MPI_Status status;
    MPI_Sendrecv(constant, part, MPI_BYTE, next, 2, received, part, MPI_BYTE, previous, 2, MPI_COMM_WORLD, &status);
    FILE *file = tmpfile();
    if (memcmp(received, constant, part) != 0 || !file || fwrite(fill(sent, size, next), size, 1, file) != 1 ||
        fflush(file) != 0) {
        fprintf(stderr, "a constant array did not arrive, or no file could be written\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    void *mapped = mmap(NULL, size, PROT_READ, MAP_SHARED, fileno(file), 0);
    MPI_Sendrecv(mapped, size, MPI_BYTE, next, 2, received, size, MPI_BYTE, previous, 2, MPI_COMM_WORLD, &status);
    check("a mapped file", received, size, previous, rank);
    munmap(mapped, size);
    fclose(file);
    exchange++;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int largest = argc == 2 ? atoi(argv[1]) : 0;
    if (largest < BURST * BURST || largest > 1 << 26 || ranks > MAX_RANKS) {
        fprintf(stderr, "usage: verify LARGEST_SIZE, from 10000 to 2^26, on up to 16 ranks\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    /* Odd addresses, on purpose. */
    sent = (uint8_t *)malloc((size_t)largest * ranks + 1) + 1;
    received = (uint8_t *)malloc((size_t)largest * ranks + 3) + 3;

    for (int size = 1; size <= largest; size = size * 4 + 1, exchange++)
        all_pairs(size);
    burst();
    read_only(largest);
    MPI_Win window;
    MPI_Win_create(received, largest, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int size = largest; size > 0; size /= 31, exchange++) {
        collectives(size);
        exchange++;
        one_sided(size, window);
    }
    MPI_Win_free(&window);

    uint64_t total;
    MPI_Reduce(&bytes_checked, &total, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0)
        printf("verified %llu bytes on %d ranks\n", (unsigned long long)total, ranks);
    return 0;
}
