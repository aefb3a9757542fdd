#include "support.h"

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

static int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    CHECK(directory);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

int count_descriptors(void)
{
    int used_for_counting = 1;
    return count_entries("/proc/self/fd") - used_for_counting;
}

int count_threads(void)
{
    return count_entries("/proc/self/task");
}

int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    int count = 0;
    for (int character; (character = getc(maps)) != EOF;)
        count += character == '\n';
    fclose(maps);
    return count;
}

size_t resident_bytes(void)
{
    FILE *statistics = fopen("/proc/self/statm", "re");
    size_t pages;
    CHECK(statistics && fscanf(statistics, "%*u %zu", &pages) == 1);
    fclose(statistics);
    return pages * (size_t)getpagesize();
}

size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

void limit_descriptors(unsigned limit)
{
    struct rlimit limits;
    SYSTEM(getrlimit(RLIMIT_NOFILE, &limits));
    limits.rlim_cur = limit;
    SYSTEM(setrlimit(RLIMIT_NOFILE, &limits));
}

void deny_system_call(unsigned number)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    SYSTEM(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    SYSTEM(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                   &(struct sock_fprog){COUNT(filter), filter}));
    CHECK(syscall(number, 0, 0, 0, 0, 0, 0) < 0 && errno == EPERM);
}

void deny_copies_by_process(void)
{
    deny_system_call(SYS_process_vm_readv);
    deny_system_call(SYS_process_vm_writev);
}

pthread_t thread_start(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, body, argument), 0);
    return thread;
}

void *thread_finish(pthread_t thread)
{
    void *result;
    CHECK_EQUAL(pthread_join(thread, &result), 0);
    return result;
}

void *allocate_shared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

void signal_self_at(int signal_number, double time)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal_number};
    SYSTEM(timer_create(CLOCK_MONOTONIC, &event, &timer));
    struct itimerspec due = {.it_value = {(time_t)time, (long)((time - (double)(time_t)time) * 1e9)}};
    SYSTEM(timer_settime(timer, TIMER_ABSTIME, &due, NULL));
}
