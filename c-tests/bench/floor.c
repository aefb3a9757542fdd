/* What this machine allows between two processes, with no library in between.
 *
 * Prints one "name value unit" a line, for the figures named as arguments or else for all.
 * Latencies are half a round trip, and every figure is the median of nine batches.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 9, PAGE = 4096, LARGE = 1 << 20, RING = 128 << 10 };

static volatile struct { _Alignas(128) uint32_t turn; } *shared;
static char (*rings)[RING];
static volatile uint32_t private_turn;
static _Alignas(4096) char source[LARGE], target[LARGE];
static pid_t peer;
static int side, peer_memory;
static uint32_t turn;

static void (*copy_to_peer)(void *from, volatile void *to, size_t len);

static void by_memory_file(void *from, volatile void *to, size_t len)
{
	if (pwrite(peer_memory, from, len, (off_t)to) != (ssize_t)len) {
		perror("pwrite");
		exit(1);
	}
}

static void by_process_vm(void *from, volatile void *to, size_t len)
{
	struct iovec here = { from, len }, there = { (void *)to, len };
	if (process_vm_writev(peer, &here, 1, &there, 1, 0) != (ssize_t)len) {
		perror("process_vm_writev");
		exit(1);
	}
}

static void cache_line(void)
{
	turn++;
	if (!side)
		shared[1].turn = turn;
	while (shared[side].turn != turn)
		;
	if (side)
		shared[0].turn = turn;
}

static void pass_page(size_t place)
{
	memcpy(rings[!side] + place, source, PAGE);
	__atomic_store_n(&shared[!side].turn, turn, __ATOMIC_RELEASE);
}

/* The least that a send must do: a copy into shared memory, a flag, and a copy out of it. */
static void two_copies(void)
{
	size_t place = ++turn * PAGE % RING;
	if (!side)
		pass_page(place);
	while (__atomic_load_n(&shared[side].turn, __ATOMIC_ACQUIRE) != turn)
		;
	memcpy(target, rings[side] + place, PAGE);
	if (side)
		pass_page(place);
}

static void cross_write(void)
{
	turn++;
	if (!side)
		copy_to_peer(&turn, &private_turn, sizeof turn);
	while (private_turn != turn)
		;
	if (side)
		copy_to_peer(&turn, &private_turn, sizeof turn);
}

static void wake(int other)
{
	shared[other].turn = turn;
	syscall(SYS_futex, &shared[other].turn, FUTEX_WAKE, 1);
}

static void sleep_and_wake(void)
{
	turn++;
	if (!side)
		wake(1);
	for (uint32_t seen; (seen = shared[side].turn) != turn;)
		syscall(SYS_futex, &shared[side].turn, FUTEX_WAIT, seen, NULL);
	if (side)
		wake(0);
}

static void large_write(void) { copy_to_peer(source, target, LARGE); }

static void large_read(void)
{
	struct iovec here = { target, LARGE }, there = { source, LARGE };
	if (process_vm_readv(peer, &here, 1, &there, 1, 0) != LARGE) {
		perror("process_vm_readv");
		exit(1);
	}
}

static void large_memcpy(void)
{
	memcpy(target, source, LARGE);
	__asm__ volatile("" : : "r"(target) : "memory");
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median_microseconds(void (*step)(void), int steps)
{
	double batch[BATCHES];
	for (int b = 0; b < BATCHES; b++) {
		struct timespec start, end;
		clock_gettime(CLOCK_MONOTONIC, &start);
		for (int i = 0; i < steps; i++)
			step();
		clock_gettime(CLOCK_MONOTONIC, &end);
		batch[b] = ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3) / steps;
	}
	qsort(batch, BATCHES, sizeof *batch, ascending);
	return batch[BATCHES / 2];
}

static void pin(int number)
{
	cpu_set_t cpu;
	CPU_ZERO(&cpu);
	CPU_SET(number, &cpu);
	sched_setaffinity(0, sizeof cpu, &cpu);
}

static char **wanted;

static int is_wanted(const char *figure)
{
	for (char **name = wanted; *name; name++)
		if (!strcmp(*name, figure))
			return 1;
	return !*wanted;
}

static void latency(const char *figure, void (*round_trip)(void), int steps)
{
	if (!is_wanted(figure))
		return;
	double half = median_microseconds(round_trip, steps) / 2;
	if (!side)
		printf("%s %.3f us\n", figure, half);
}

static void bandwidth(const char *figure, void (*copy)(void))
{
	if (is_wanted(figure))
		printf("%s %.0f MB/s\n", figure, LARGE / median_microseconds(copy, 100));
}

int main(int count, char **words)
{
	wanted = words + (count > 0);
	shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	rings = mmap(NULL, 2 * RING, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t parent = getpid(), child = fork();
	side = !child;
	peer = side ? parent : child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, peer);
	alarm(30);
	pin(side);
	memset(source, 1, LARGE);
	memset(target, 2, LARGE);

	/* So that the peer is ready, and its pages are its own. */
	cache_line();
	latency("cache_line_latency", cache_line, 100000);
	latency("two_copies_4KiB_latency", two_copies, 20000);
	char path[32];
	sprintf(path, "/proc/%d/mem", peer);
	peer_memory = open(path, O_RDWR);
	copy_to_peer = by_memory_file;
	latency("proc_mem_write_latency", cross_write, 5000);
	copy_to_peer = by_process_vm;
	latency("process_vm_writev_latency", cross_write, 5000);
	latency("futex_wake_latency", sleep_and_wake, 2000);
	pin(0);
	latency("futex_wake_one_core_latency", sleep_and_wake, 2000);
	if (side)
		pause();
	copy_to_peer = by_process_vm;
	bandwidth("process_vm_writev_1MiB", large_write);
	bandwidth("process_vm_readv_1MiB", large_read);
	copy_to_peer = by_memory_file;
	bandwidth("proc_mem_write_1MiB", large_write);
	bandwidth("memcpy_1MiB", large_memcpy);
	kill(child, SIGKILL);
	wait(NULL);
}
