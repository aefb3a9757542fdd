/* One measurement between two processes, on the public DAT API, so that it runs on any provider. */
#include "perf.h"

#include <sched.h>

static const struct work {
    const char *name;
    work_function *run;
    const char *meaning;
} WORKS[] = {
    {"send-latency", send_latency, "half a round trip of sends of N bytes, polling"},
    {"sleeping-latency", sleeping_send_latency, "the same in dat_evd_wait"},
    {"spaced-latency", spaced_send_latency, "sends, with each round trip timed by itself"},
    {"registering-latency", registering_send_latency, "the same with a registration between them"},
    {"polled-write-latency", polled_write_latency, "RDMA writes; the target polls an EVD too"},
    {"silent-write-latency", silent_write_latency, "RDMA writes; the target only watches memory"},
    {"crossing-write-latency", crossing_write_latency, "the same, with both sides writing at once"},
    {"send-stream", send_stream, "rate and bandwidth of sends of N bytes"},
    {"send-bursts", send_bursts, "the same with a reply after each window of sends"},
    {"fan-out", fan_out, "the same to three receivers, on IA_NAME, IA_NAME-2 and IA_NAME-3"},
    {"write-stream", write_stream, "the same for RDMA writes to a target that makes no call"},
    {"polled-write-stream", polled_write_stream, "the same to a target that polls"},
    {"read-stream", read_stream, "the same for RDMA reads"},
    {"connection-burst", connection_burst, "set-up and tear-down while N connections are held"},
    {"connection-growth", connection_growth, "time and memory for each of N connections"},
    {"region-growth", region_growth, "the same for N regions"},
    {"peer-growth", peer_growth, "the same for N peer processes"},
    {"idle", idle_processor_use, "processor time of a process with N idle connections"},
    {"empty-dequeue", empty_dequeues, "dequeues with N idle peers, for callgrind to count"},
};

struct role {
    const struct work *work;
    struct party party;
    int cpu;
};

void report(const char *figure, double value)
{
    printf("%s %.6g\n", figure, value);
}

static void play(struct peer other, void *argument)
{
    struct role *role = argument;
    if (role->cpu >= 0) {
        cpu_set_t cpus;
        CPU_ZERO(&cpus);
        CPU_SET(role->cpu, &cpus);
        SYSTEM(sched_setaffinity(0, sizeof cpus, &cpus));
    }
    role->party.peer = other;
    role->work->run(&role->party);
    MEET(other);
}

static _Noreturn void usage(void)
{
    fputs("usage: dat-perf [OPTION...] IA_NAME WORK N\n\n"
          "  -c CPU,CPU   pin the two sides\n"
          "  -t SECONDS   the length of the timed loop\n"
          "  -s COUNT     ask for one completion in so many requests (32)\n"
          "  -w COUNT     the sends of a burst (64)\n"
          "  -g           cut each buffer into two segments\n"
          "  -q           receive from an SRQ\n"
          "  -T           time a latency in a second thread, which takes over from the first\n\n",
          stderr);
    for (size_t index = 0; index < COUNT(WORKS); index++)
        fprintf(stderr, "  %-22s%s\n", WORKS[index].name, WORKS[index].meaning);
    exit(2);
}

int main(int count, char **words)
{
    struct role leader = {.party.seconds = 0.15, .cpu = -1};
    struct habits *habits = &leader.party.habits;
    *habits = (struct habits){.segments = 1, .signal_every = 32, .window = 64};
    int other_cpu = -1;
    for (int option; (option = getopt(count, words, "c:t:s:w:gqT")) != -1;) {
        bool understood = (option == 'c' && sscanf(optarg, "%d,%d", &leader.cpu, &other_cpu) == 2) ||
                          (option == 't' && sscanf(optarg, "%lf", &leader.party.seconds) == 1) ||
                          (option == 's' && sscanf(optarg, "%u", &habits->signal_every) == 1) ||
                          (option == 'w' && sscanf(optarg, "%u", &habits->window) == 1) ||
                          (option == 'g' && (habits->segments = 2)) ||
                          (option == 'q' && (habits->uses_srq = true)) ||
                          (option == 'T' && (habits->changes_thread = true));
        if (!understood || habits->signal_every - 1 >= FLOW_DEPTH || habits->window == 0)
            usage();
    }
    if (count - optind != 3 || sscanf(words[optind + 2], "%zu", &leader.party.amount) != 1)
        usage();
    leader.party.ia_name = words[optind];
    for (size_t index = 0; index < COUNT(WORKS); index++)
        if (strcmp(words[optind + 1], WORKS[index].name) == 0)
            leader.work = &WORKS[index];
    if (!leader.work)
        usage();

    struct role follower = leader;
    follower.cpu = other_cpu;
    leader.party.leads = true;
    struct peer child = peer_start(play, &follower);
    play(child, &leader);
    peer_finish(child);
    adapter_close_all();
}
