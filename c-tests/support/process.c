#include "support.h"

#include <dirent.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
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
