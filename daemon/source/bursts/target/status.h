/* What the kernel tells of another process's thread. None of it disturbs the thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Its memory, unless that is an I/O mapping. Sets errno if nothing could be read. */
bool op_thread_memory_read(pid_t tid, uint64_t address, void *out, size_t size);

/* False for a thread that has gone. */
bool op_thread_is_real_time(pid_t tid);

/* Whether a debugger or the like is attached. */
bool op_thread_is_traced(pid_t pid, pid_t tid);

/* Whether it is in our time namespace. */
bool op_thread_shares_clocks(pid_t pid, pid_t tid);

/* Its CPU time, which is exact while it is not running; 0 if the kernel does not say. */
uint64_t op_thread_cpu_ns(pid_t pid, pid_t tid);

/* The same for all the threads of a process. */
uint64_t op_process_cpu_ns(pid_t pid);

/* Its id in its own PID namespace; 0 if it has gone. */
pid_t op_thread_own_id(pid_t pid, pid_t tid);
