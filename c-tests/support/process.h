/* What this process holds, and its threads. */
#pragma once

int count_descriptors(void);
int count_threads(void);
int count_mappings(void);
size_t resident_bytes(void);
/* What malloc has handed out and not got back, the provider's share included. */
size_t heap_bytes(void);
/* The processor time of all threads. */
double cpu_seconds(void);

/* As `ulimit -n` does. */
void limit_descriptors(unsigned limit);
/* From now on it fails with EPERM, in all threads and children, as under seccomp or Yama. */
void deny_system_call(unsigned number);
void deny_copies_by_process(void);

pthread_t thread_start(void *(*body)(void *), void *argument);
void *thread_finish(pthread_t thread);

/* Zeroed memory that this process shares with the children that it forks from now on. */
void *allocate_shared(size_t size);
/* Has the kernel send this process a signal, whatever it is doing by then. */
void signal_self_at(int signal_number, double time);
