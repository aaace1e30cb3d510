/* A scripted perf_event_open, with the /sys and /proc to match, for PMUs that we cannot have.
 * Time passes only in fake_run(), at one cycle a nanosecond. */
#pragma once

#include "libop/perf/kernel.h"

#define FAKE_CPUS 4
#define FAKE_RARE_EVENT 0x03 /* a raw event that comes once in a million cycles */

enum fake_pmu {
	FAKE_PMU_NONE,
	FAKE_PMU_WORKS,
	FAKE_PMU_NO_INTERRUPT, /* refuses to sample */
	FAKE_PMU_SILENT,       /* agrees to sample, and only counts */
	FAKE_PMU_DEAD,
};

/* A test may change this at any time. */
extern struct fake_machine {
	enum fake_pmu pmu[FAKE_CPUS];
	uint32_t pmu_type[FAKE_CPUS];
	bool hidden_from_probes; /* a thread's own counter works, whatever the CPUs' do */
	int exclude_errno;       /* how the PMU refuses exclude bits, or 0 */
	int open_errno;          /* how every open fails, or 0 */
	bool linux_3_10;
	bool branch_stacks;
	uint64_t only_branch_event; /* if not 0, the one event that has them, as with AMD's BRS */
	bool must_exclude_guests;
	unsigned most_precise;
	uint32_t max_rate_hz;  /* above which it throttles; 0 for no limit */
	bool counters_wrap;    /* at 32 bits */
	int paranoid;          /* as it applies to us: -1 for root */
	unsigned counters;     /* that are free */
	size_t lockable_bytes; /* 0 for no limit */
	unsigned most_files;   /* 0 for no limit */
	uint32_t first_head;   /* where new rings begin */
	unsigned calls;        /* system calls so far */
} fake;

/* Two CPUs of one kind of Arm core, with a PMU of that behaviour. */
const struct op_perf_kernel *fake_board(unsigned implementer, unsigned part, enum fake_pmu pmu);

/* Two Cortex-A53s and two Cortex-A72s. */
const struct op_perf_kernel *fake_big_little_board(void);

void fake_write_file(const char *path, const char *text);
void fake_add_thread(pid_t pid, pid_t tid);
void fake_set_online(uint32_t cpu, bool online);

/* A thread runs at one address. It carries the events of the thread `ancestor`. */
struct fake_work {
	uint32_t cpu;
	pid_t tid;
	pid_t ancestor;
	bool in_kernel;
	bool in_guest;
	uint64_t ip;
	uint64_t ms;
};
void fake_run(struct fake_work work);

void fake_fork(uint32_t cpu, pid_t ancestor, pid_t child);
void fake_map(uint32_t cpu, pid_t pid, const char *path);
void fake_throttle(uint32_t cpu, uint32_t pid);

/* The CPU's counters stand still until they are enabled again. A suspend does that to all CPUs. */
void fake_lose_pmu_state(uint32_t cpu);
void fake_suspend(uint64_t ms);

unsigned fake_precision(const struct op_perf_attr *attr);
unsigned fake_open_files(void);
size_t fake_ring_bytes(uint32_t cpu);

/* The attr of the newest open event on that CPU that samples. */
const struct op_perf_attr *fake_sampling_attr(uint32_t cpu);
