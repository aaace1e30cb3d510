/* What /proc/PID/stat says of a process. Times are those of all its threads, in whole ticks of
 * usually 10 ms, rounded down. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct op_cpu_time {
	uint64_t user_ns;
	uint64_t kernel_ns;
};

struct op_process_stat {
	bool reaped; /* its parent has just added its times to `children` */
	uint32_t parent_pid;
	uint64_t started_ns; /* on CLOCK_BOOTTIME */
	struct op_cpu_time own;
	struct op_cpu_time children; /* that it has waited for, with theirs */
};

/* False unless the text is a whole line of that file. */
bool op_process_stat_parse(const char *text, struct op_process_stat *out);

/* `root` is what /proc is under. False if the process is gone or hidden. */
bool op_process_stat_read(const char *root, uint32_t pid, struct op_process_stat *out);

/* The pid of the process that a thread belongs to; its own id if /proc does not say. */
uint32_t op_process_of_thread(const char *root, uint32_t tid);

/* The time that a hypervisor has taken from all CPUs together; 0 if it is not known. */
uint64_t op_stolen_ns(const char *root);
