/*
 * The traffic that an MPI library puts on a DAT provider, with every byte verified.
 *
 *   cc -pthread -o mpi_traffic mpi_traffic.c -ldat2
 *
 * It needs only the DAT headers, libdat2 and libc, so it runs on any provider. Each file below uses
 * only those above it.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>

#include "mpi_traffic/job.c"

#include "mpi_traffic/pattern.c"

#include "mpi_traffic/adapter.c"

#include "mpi_traffic/link.c"

#include "mpi_traffic/wire_up.c"

#include "mpi_traffic/head_tail_ring.c"
#include "mpi_traffic/last_word_ring.c"
#include "mpi_traffic/silent_target.c"

#include "mpi_traffic/rendezvous.c"

#include "mpi_traffic/atomics.c"
#include "mpi_traffic/on_demand.c"
#include "mpi_traffic/registration_cache.c"
#include "mpi_traffic/splitting.c"

#include "mpi_traffic/finalise.c"

static const struct {
    const char *name;
    enum outcome (*run)(void);
} phases[] = {
    [1] = {"wire-up", wire_up},
    {"head-tail-ring", head_tail_ring},
    {"last-word-ring", last_word_ring},
    {"silent-target", silent_target},
    {"read-rendezvous", read_rendezvous},
    {"write-rendezvous", write_rendezvous},
    {"splitting", splitting},
    {"registration-cache", registration_cache},
    {"atomics", atomics},
    {"on-demand", on_demand},
    {"finalise", finalise},
};
enum { LAST_PHASE = COUNT(phases) - 1 };

static const char *const outcome_texts[] = {
    [PASSED] = "passed",
    [PASSED_WITHOUT_READS] = "passed with writes only: the provider has no RDMA read",
    [SKIPPED_FOR_READS] = "skipped: the provider has no RDMA read",
    [SKIPPED_FOR_ATOMICS] = "skipped: the provider has no atomics",
};

static void run_rank(void)
{
    for (int number = 1; number <= LAST_PHASE; number++) {
        if (options.phases && !(options.phases >> number & 1) && number != 1 && number != LAST_PHASE)
            continue;
        phase = (struct phase){number, phases[number].name, now()};
        enum outcome outcome = phases[number].run();
        if (number != LAST_PHASE)
            drain_all();
        barrier();
        if (rank == 0)
            printf("phase %2d %-18s %6.2f s  %s\n", number, phase.name, now() - phase.start,
                   outcome_texts[outcome]);
    }
}

static _Noreturn void usage(FILE *stream, int status)
{
    fputs("usage: mpi_traffic -P provider [-n ranks] [-p phase] [-s scale] [-k key]\n"
          "                   [--addr16] [--cancel] [--corrupt phase]\n"
          "  -P         an IA name, or several with commas, which the ranks take in turn\n"
          "  -n         2 to 16 (default 4)\n"
          "  -p         only this phase, between the first and the last; may be repeated\n"
          "  -s         a factor for counts and large sizes, from 0.001 to 10 (default 1)\n"
          "  -k         a number that chooses the data\n"
          "  --addr16   pass only 16 address bytes, placed just before an unmapped page\n"
          "  --cancel   end the thread that waits for requests with pthread_cancel\n"
          "  --corrupt  flip one sent byte, to prove that the check can fail\n"
          "A phase is given by number or by name:\n",
          stream);
    for (int number = 1; number <= LAST_PHASE; number++)
        fprintf(stream, "  %2d %s\n", number, phases[number].name);
    exit(status);
}

static double parse_number(const char *text, double least, double most)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most)) {
        fprintf(stderr, "mpi_traffic: '%s' is not a number from %g to %g\n", text, least, most);
        usage(stderr, 2);
    }
    return value;
}

static int parse_phase(const char *text)
{
    for (int number = 1; number <= LAST_PHASE; number++)
        if (strcasecmp(text, phases[number].name) == 0)
            return number;
    return (int)parse_number(text, 1, LAST_PHASE);
}

static void parse_providers(char *list)
{
    options.provider_count = 0;
    while (list && options.provider_count < MAX_RANKS)
        options.providers[options.provider_count++] = strsep(&list, ",");
}

int main(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"addr16", no_argument, NULL, 'A'},
        {"cancel", no_argument, NULL, 'C'},
        {"corrupt", required_argument, NULL, 'X'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int option; (option = getopt_long(argc, argv, "P:n:p:s:k:h", long_options, NULL)) != -1;) {
        switch (option) {
        case 'P': parse_providers(optarg); break;
        case 'n': ranks = (int)parse_number(optarg, 2, MAX_RANKS); break;
        case 'p': options.phases |= 1u << parse_phase(optarg); break;
        case 's': options.scale = parse_number(optarg, 0.001, 10); break;
        case 'k': options.key = (uint64_t)parse_number(optarg, 0, 0x1p63); break;
        case 'A': options.short_address = true; break;
        case 'C': options.cancel = true; break;
        case 'X': options.corrupt_phase = parse_phase(optarg); break;
        case 'h': usage(stdout, 0);
        default: usage(stderr, 2);
        }
    }
    if (options.provider_count == 0 || optind != argc)
        usage(stderr, 2);

    setvbuf(stdout, NULL, _IOLBF, 0);
    run_job(run_rank);
    printf("mpi_traffic passed with %d ranks%s%s\n", ranks,
           options.short_address ? ", 16-byte addresses" : "",
           options.cancel ? ", cancellation" : "");
    return 0;
}
