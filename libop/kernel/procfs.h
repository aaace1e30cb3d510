/* The parsers of /proc/PID/maps, stat and status, and the listing of processes and threads.
 *
 * A task can end, or be hidden from us, at any moment, so a file that cannot be read gives false
 * and not an error. `root` is the directory that holds proc: "" except in tests. Any user can
 * choose a task's name and a mapping's path, so the parsers accept any text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "libop/base/error.h"

/* Calls `visit` with each entry of a directory that is a number: /proc, or /proc/PID/task. An
 * absent directory has none. */
OP_MUST_CHECK struct op_error *
op_procfs_each_id(const char *directory, struct op_error *(*visit)(void *argument, uint32_t id),
		  void *argument);

/* Opens /proc/TASK/NAME as open() does, with O_CLOEXEC added to the flags. */
int op_procfs_open(uint32_t task, const char *name, int flags);

/* A line of /proc/PID/maps. */
struct op_maps_line {
	uint64_t start, end, file_offset;
	uint64_t inode; /* 0 if there is no file */
	uint32_t device_major, device_minor;
	bool readable, writable, executable, shared;
	const char *path; /* or a label such as "[vdso]", or "" */
};

/* Changes the line, and the path points into it. */
bool op_maps_line_parse(char *line, struct op_maps_line *out);

struct op_cpu_time {
	uint64_t user_ns;
	uint64_t kernel_ns;
};

/* /proc/PID/stat. The times are those of all the process's threads, rounded down to whole ticks of
 * usually 10 ms. */
struct op_process_stat {
	bool stopped; /* by a signal */
	bool reaped;  /* its parent has just added its times to `children` */
	bool exiting; /* or has exited */
	bool is_kernel_thread;
	bool only_forked;     /* it has not run exec since */
	uint64_t stack_start; /* 0 if it is hidden from us */
	uint32_t parent_pid;
	uint64_t started_ns; /* on CLOCK_BOOTTIME */
	struct op_cpu_time own;
	struct op_cpu_time children; /* those that it has waited for, and their children */
};

bool op_process_stat_parse(const char *text, struct op_process_stat *out);
bool op_process_stat_read(const char *root, uint32_t pid, struct op_process_stat *out);

/* /proc/PID/task/TID/status. */
struct op_thread_status {
	char name[16];
	char state; /* as ps shows it: 'R' running, 'Z' ended but not reaped */
	bool traced;
	uint32_t pid;                  /* of its process */
	uint32_t inner_pid, inner_tid; /* in its own PID namespace */
	uint32_t file_uid;             /* the owner of the files that it creates */
	uint32_t thread_count;         /* of its process */
	uint64_t context_switches;
};

bool op_thread_status_parse(const char *text, struct op_thread_status *out);

/* `pid` may be the id of any thread of the process, such as `tid` itself. */
bool op_thread_status_read(const char *root, uint32_t pid, uint32_t tid,
			   struct op_thread_status *out);

/* /proc adds to a kworker's name what it last worked on. This gives the length without that. */
size_t op_kernel_thread_name_length(const char *name);

enum op_namespace {
	OP_NAMESPACE_PID,
	OP_NAMESPACE_CGROUP,
};

/* Whether we are in another namespace of that kind than the one that the kernel began with. */
bool op_procfs_in_namespace(const char *root, enum op_namespace kind);

/* The pid of the process that a thread belongs to; its own id if /proc does not say. */
uint32_t op_process_of_thread(const char *root, uint32_t tid);

/* Whether a task that is not our child has ended. A zombie has, but a process only ends with its
 * last thread. One that /proc hides from us counts as running until it is reaped. */
bool op_thread_has_ended(pid_t tid);
bool op_process_has_ended(pid_t pid);

/* The time that a hypervisor has taken from all CPUs together; 0 if it is not known. */
uint64_t op_stolen_ns(const char *root);
