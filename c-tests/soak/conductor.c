/* Starts the ranks, kills one now and then, and checks at rests that the lasting ranks do not grow. */
#include "soak.h"

#include <sys/param.h>

enum { RESTS = 10, LONGEST_PAUSE_US = 500000, TIME_WAIT_SECONDS = 60 };

struct board *board;
static struct peer processes[RANKS];
static uint64_t kills;

static void start_rank(size_t rank)
{
    processes[rank] = peer_start(run_rank, &board->ranks[rank]);
    AWAIT(board->ranks[rank].life % 2);
}

static void kill_at_random_until(double end)
{
    static uint64_t random;
    while (now() < end) {
        sleep_us((unsigned)draw(&random, LONGEST_PAUSE_US));
        size_t rank = LASTING_RANKS + draw(&random, RANKS - LASTING_RANKS);
        board->ranks[rank].life++;
        peer_kill(processes[rank]);
        kills++;
        start_rank(rank);
    }
}

static struct holdings larger(struct holdings first, struct holdings second)
{
    return (struct holdings){MAX(first.heap, second.heap), MAX(first.resident, second.resident),
                             MAX(first.descriptors, second.descriptors), MAX(first.mappings, second.mappings),
                             MAX(first.threads, second.threads)};
}

static struct holdings take_a_rest(unsigned number)
{
    board->rest = number;
    struct holdings most = {0};
    for (size_t rank = 0; rank < RANKS; rank++) {
        /* A rank that hangs says so itself, and so ends this process. One that crashed closes its socket. */
        while (board->ranks[rank].rested != number) {
            if (peer_has_spoken(processes[rank]))
                FAIL("rank %zu has died", rank);
            sleep_us(1000);
        }
        if (rank < LASTING_RANKS)
            most = larger(most, board->ranks[rank].holdings);
    }
    return most;
}

static void report(double seconds, struct holdings held)
{
    uint64_t bytes = 0, messages = 0, connections = 0;
    for (size_t rank = 0; rank < RANKS; rank++) {
        bytes += board->ranks[rank].bytes;
        messages += board->ranks[rank].messages;
        connections += board->ranks[rank].connections;
    }
    printf("%7.0f %12" PRIu64 " %10" PRIu64 " %11" PRIu64 " %6" PRIu64 " %8zu %12zu %11d %8d\n", seconds, bytes / MIB,
           messages, connections, kills, held.heap / KIB, held.resident / KIB, held.descriptors, held.mappings);
    fflush(stdout);
}

/* The slack is what comes and goes: records in time-wait, the pages of rings, and links to peers. */
static void check_level(struct holdings early, struct holdings last, double seconds)
{
    /* In a short run the records in time-wait are still piling up. */
    size_t piled_up = 0;
    for (size_t rank = 0; rank < RANKS && seconds < 2 * TIME_WAIT_SECONDS; rank++)
        piled_up += board->ranks[rank].connections * KIB;
    int links = 2 * RANKS * (int)board->name_count;
    CHECK(last.heap <= early.heap + piled_up + 128 * KIB);
    CHECK(last.resident <= early.resident + early.resident / 4 + 8 * MIB);
    CHECK(last.descriptors <= early.descriptors + links);
    CHECK(last.mappings <= early.mappings + links);
    CHECK_EQUAL(last.threads, early.threads);
}

int main(int argc, char **argv)
{
    double seconds = argc > 2 ? atof(argv[1]) : 0;
    if (seconds <= 0 || argc - 2 > MOST_NAMES) {
        fprintf(stderr, "usage: %s SECONDS IA_NAME... (at most %d names)\n", argv[0], MOST_NAMES);
        return 2;
    }
    board = allocate_shared(sizeof *board);
    board->names = argv + 2;
    board->name_count = (size_t)argc - 2;
    near_name = argv[2];
    far_name = argv[argc - 1];
    /* Deaths are warnings, and expected. */
    SYSTEM(setenv("DAPL_DBG_TYPE", "1", false));
    common_features();

    for (size_t rank = 0; rank < RANKS; rank++)
        start_rank(rank);
    puts("seconds MiB verified   messages connections  kills heap KiB resident KiB descriptors mappings");
    struct holdings early = {0}, held = {0};
    double start = now();
    for (unsigned rest = 1; rest <= RESTS; rest++) {
        board->rest = 0;
        kill_at_random_until(start + seconds * rest / RESTS);
        held = take_a_rest(rest);
        report(now() - start, held);
        if (rest <= RESTS / 2)
            early = larger(early, held);
    }
    board->finished = true;
    for (size_t rank = 0; rank < RANKS; rank++)
        peer_finish(processes[rank]);
    for (size_t rank = 0; rank < LASTING_RANKS; rank++)
        CHECK(board->ranks[rank].bytes > 0);
    check_level(early, held, seconds);
    return EXIT_SUCCESS;
}
