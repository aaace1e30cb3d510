/* The features of perf_event_open() that this kernel offers this user. op_features_probe() opens an
 * event with each in turn. It reads no version number, since vendors backport. */
#pragma once

#include "libop/perf/kernel.h"

struct op_features {
	bool kernel_mode; /* we may sample the kernel */
	bool whole_cpus;  /* and whole CPUs, as well as the target */
	bool dummy_event;
	bool mmap2;
	bool comm_exec;
	bool monotonic_clock;
	bool user_stacks;    /* registers and a copy of the stack */
	bool stack_limit;    /* sample_max_stack */
	bool lost_counts;    /* FORMAT_LOST */
	bool kernel_symbols; /* 5.1: records of BPF programs */
	bool cgroup_ids;     /* in samples */
	bool cgroup_records; /* and their paths are the ones that we see */

	uint32_t max_rate_hz; /* the kernel lowers this by itself when samples are slow */
	uint32_t max_stack_depth;
	uint64_t timer_resolution_ns;
};

/* The kernel's present limit on samples a second. */
uint32_t op_features_max_rate_hz(const struct op_perf_kernel *kernel);

/* Whether this user may sample a process, or with -1 a whole CPU. */
bool op_features_may_watch(const struct op_perf_kernel *kernel, pid_t pid, uint32_t cpu);

/* Whether a KVM guest may be running. */
bool op_features_has_guests(const struct op_perf_kernel *kernel);

/* Fails if this user can open no event at all. pid is -1 for the whole system; `cpu` is any
 * that is online. */
OP_MUST_CHECK struct op_error *op_features_probe(const struct op_perf_kernel *kernel, pid_t pid,
						 uint32_t cpu, struct op_features *out);
