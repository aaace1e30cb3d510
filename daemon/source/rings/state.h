/* The sampler's state, which its files share.
 *
 *	op_evsel       an event that the user asked for (perf's word), and its rung of the ladder
 *	op_cpu         one CPU: its ring, its tracking event, and a CPU event for each evsel
 *	op_cpu_event   one evsel, opened on one CPU
 *	op_event_fd    one descriptor of that: the only one, or one for each thread of a target
 *
 * attr.c says what to ask the kernel for, cpu.c opens it, ladder.c chooses rungs, drain.c reads the
 * rings, rate.c keeps within the kernel's limit on samples, stack_size.c fits the copy of the
 *stack, unsampled.c measures what per-task events miss, cgroup_target.c keeps to one cgroup, and
 *monitor.c finds and mends what goes wrong during a recording. A "check" is one call of
 *op_sampler_monitor(). */
#pragma once

#include "daemon/source/rings/descendants.h"
#include "daemon/source/rings/features.h"
#include "daemon/source/rings/ring.h"
#include "daemon/source/rings/sampler.h"
#include "daemon/source/rings/stack_pages.h"
#include "daemon/source/rings/thread_set.h"
#include "libop/events/spec.h"
#include "libop/unwind/registers.h"

enum op_rung {
	OP_RUNG_OVERFLOW,  /* the counter interrupts */
	OP_RUNG_TIMER_LED, /* a timer interrupts, and reads the counter */
	OP_RUNG_TIMER,     /* the timer alone */
};

/* What an evsel's per-task events have counted, and how much of that their samples account for,
 * since sampling last started. Amounts are in the event's unit. */
struct op_coverage {
	uint64_t counted;
	uint64_t running_ns;
	uint64_t unseen_ns; /* CPU time for which the events were not attached */
	struct op_tally sampled;
	double settled; /* sampled, lost, reported as not sampled, or too little to report */
	double judged;  /* what was expected when a shortfall was last reported or dismissed */
};

/* The kernel's CPU accounting for the target and its descendants. */
struct op_accounting {
	bool open; /* some event is per-task, and its last shortfall is yet to be reported */
	struct op_cpu_time at_start;
	struct op_cpu_time used; /* since then */
	uint64_t stolen_at_start_ns;
	uint64_t stolen_ns;
};

struct op_evsel {
	struct op_spec spec; /* within this machine's limits */
	enum op_rung rung;
	bool one_mode;     /* the user left out kernel or user mode */
	uint32_t slowdown; /* the kernel's period is this many of the spec's; at least 1 */
	struct op_coverage coverage;
};

struct op_event_fd {
	int fd;
	int counter_fd; /* the counter that a timer leads, or -1 */
	uint64_t lost;  /* as last read */
};

/* Turns the running total of a timer-led counter into samples. */
struct op_led_counter {
	enum op_led_state {
		OP_LED_UNSET, /* the next total only sets the start */
		OP_LED_RUNNING,
		OP_LED_AFTER_LOSS, /* the next increase belongs to lost samples */
	} state;
	uint64_t total;
	uint64_t carry; /* events that have not yet made a whole count */
	uint64_t count; /* events a sample; 0 makes one sample of every increase */
};

/* What monitor.c remembers about a hardware counter, to tell whether it still works. */
struct op_liveness {
	bool active;          /* a sample or a loss has come since the last check */
	bool ever_active;     /* one came before that check */
	bool suspected;       /* at the last check, a sample was overdue */
	bool given_up;        /* it cannot be mended, and the user has been told */
	bool total_known;     /* `silent_from` is set */
	uint64_t silent_from; /* the counter's total when the silence was first seen */

	uint64_t led_total;           /* a timer-led counter's total at the last check */
	bool moved_known;             /* `moved` is set */
	struct op_perf_reading moved; /* when the counter was last seen to have increased */
	uint32_t reopenings;          /* since it was last active */
};

/* All zeroes is a closed CPU event. */
struct op_cpu_event {
	OP_VEC(struct op_event_fd) fds;
	uint32_t listed; /* a position in the sampler's `events` */
	uint32_t event;  /* the number that its records carry, once it is enabled */
	struct op_perf_layout layout;
	bool hardware; /* it holds one of the core's counters */
	bool timer_led;
	bool whole_cpu; /* it samples every task, whatever the request's pid */
	bool in_cgroup; /* but the kernel runs it only for the tasks of the request's cgroup */
	bool keep[OP_MODE_OTHER + 1];
	uint64_t filtered;  /* samples of other modes that are not in the ledger yet */
	uint32_t multiple;  /* samples of the spec's count that each of the kernel's stands for */
	uint32_t throttles; /* since the last check */
	bool precise;       /* the PMU was asked to record exact addresses */

	/* Whether it sees a whole CPU but keeps only the target's samples; and how many it kept
	 * and dropped in the latest pass. */
	bool picks;
	uint32_t picked, passed_over;

	/* For unsampled.c: what came since the last check, and the reading taken then. */
	struct op_tally taken;
	uint64_t lost;
	struct op_perf_reading covered;

	struct op_led_counter led;
	struct op_liveness liveness;
};

/* Finds the CPU event that a record belongs to. */
struct op_route {
	uint64_t key; /* the kernel's id of a descriptor */
	struct op_cpu_event *cpu_event;
};

struct op_cpu {
	struct op_cpu *next;
	uint32_t number;
	struct op_ring ring;
	uint32_t pass_head; /* where this pass stops */
	OP_TABLE(struct op_route) routes;
	uint64_t last_record_ns;
	bool active;         /* any record, since the last check */
	bool maybe_lost;     /* the ring was full, and no record has come since to tell of a loss */
	uint64_t running_ns; /* of a CPU event that watches the whole CPU, as last read */
	uint64_t running_read_at_ns;
	size_t polled;                /* the first tracking descriptor that has not hung up */
	struct op_cpu_event tracking; /* for forks, execs, exits and mappings */
	struct op_cpu_event events[]; /* one for each evsel */
};

/* For cgroup_target.c. */
struct op_cgroup_target {
	bool has_events; /* the kernel can open events in it */
	int fd;          /* if so, its directory */
	bool is_listed;  /* some event needs a list of its processes, kept in `descendants` */
	uint64_t list_due_ns;
};

/* For stack_size.c. Times are on the monotonic clock. */
struct op_stack_size {
	uint32_t bytes;            /* that each sample copies */
	uint32_t usual_ring_bytes; /* once larger rings have been tried; else 0 */
	bool adapts;
	bool has_shrunk; /* at its last change */
	uint64_t reviewed_ns;
	uint64_t early_until_ns;
	uint64_t held_until_ns; /* it does not change before then */
	uint64_t window_start_ns, window_ns;
};

struct op_sampler {
	struct op_live_request request;
	bool branch_stacks;     /* every sample has one */
	struct op_order *order; /* where the present drain or check queues its records */
	const struct op_perf_kernel *kernel;
	struct op_features features;
	struct op_machine *machine;
	struct op_spec_rules rules;
	uint32_t stack_depth;
	const struct op_arch *registers; /* NULL unless user stacks are copied */
	bool by_tables; /* and the kernel's walk of frame pointers is only a spare */
	struct op_stack_size stack_size;
	struct op_stack_pages stack_pages;
	uint32_t ring_bytes;

	OP_VEC(struct op_evsel) evsels;
	OP_VEC(struct op_event) events;
	struct op_engine *engine; /* which numbers them; NULL if there is none */
	OP_VEC(uint32_t) numbers; /* of the first so many of `events` */
	struct op_cpu *cpus;      /* by CPU number */
	struct op_cpus online;
	uint32_t measured_khz; /* the CPU's speed, if the machine does not tell it; else 0 */
	uint64_t suspended_ns; /* at the last check */
	bool has_guests;       /* a KVM guest has been seen */

	/* With a pid. */
	struct op_thread_set thread_set;
	struct op_descendants descendants;
	bool tracks_others; /* see op_sampler_share_target() */
	bool forks_missed;  /* the descendants must be found in /proc */
	bool may_scan;      /* which is done at most once between two checks */
	struct op_accounting accounting;
	uint64_t unsampled_total;

	struct op_cgroup_target cgroup;

	OP_VEC(struct pollfd) poll_set; /* one for each ring, unless all of its tasks have ended */
	struct op_strings notes;

	bool running;
	bool awaiting_exec; /* the kernel will enable the target's descriptors */

	struct op_ring_spill spill;
	struct op_perf_scratch scratch;
};

#define OP_EACH_CPU(cpu, sampler)                                                 \
	for (struct op_cpu *cpu = (sampler)->cpus; /* NOLINT(bugprone-macro-*) */ \
	     (cpu); (cpu) = (cpu)->next)

static inline struct op_cpu_event *op_cpu_event_of(const struct op_sampler *sampler,
						   struct op_cpu *cpu, const struct op_evsel *evsel)
{
	return &cpu->events[evsel - sampler->evsels.items];
}

/* sampler.c */

/* Adds a sentence for the user, once. */
OP_MUST_CHECK OP_PRINTF(2) struct op_error *op_sampler_note(struct op_sampler *sampler,
							    const char *format, ...);
OP_MUST_CHECK struct op_error *op_sampler_list_poll_set(struct op_sampler *sampler);

/* Gives a number to each event that has none yet. */
OP_MUST_CHECK struct op_error *op_sampler_number_events(struct op_sampler *sampler);

/* For the source of waits, which watches whole CPUs: keeps `descendants` for a cgroup too, and
 * passes on the forks and mappings of other processes, since they wake the target and take its CPU.
 */
static inline void op_sampler_share_target(struct op_sampler *sampler)
{
	sampler->tracks_others = true;
	sampler->cgroup.is_listed |= sampler->request.cgroup != NULL;
}

/* As the machine tells it, or as it was measured, or else a guess. */
uint32_t op_sampler_speed_khz(const struct op_sampler *sampler);

/* attr.c */

/* Whether the event counts every cycle in which a CPU runs, and not only stalls or the like. */
bool op_evsel_counts_all_cycles(const struct op_evsel *evsel, const struct op_event *event);

/* Brings the evsel's modes and rate within what the kernel allows, with a note for each change. */
OP_MUST_CHECK struct op_error *op_evsel_fit(struct op_sampler *sampler, struct op_evsel *evsel);

/* What to open for an evsel on one kind of core. */
struct op_event_plan {
	struct op_perf_attr sampling;
	struct op_perf_attr counter; /* when timer-led */
	struct op_event event;
	uint32_t multiple;     /* as in struct op_cpu_event */
	unsigned most_precise; /* the highest precise_ip to try */
};

struct op_event_plan op_evsel_plan(const struct op_sampler *sampler, const struct op_evsel *evsel,
				   const struct op_encoding *encoding);
struct op_perf_attr op_tracking_attr(const struct op_sampler *sampler);

/* Adds the registers and the copy of the stack that unwinding needs, if it needs any. The copy is
 * at most OP_USER_STACK_BYTES. */
void op_sampler_ask_for_user_stack(const struct op_sampler *sampler, struct op_perf_attr *attr);

/* The most that one sample can take, and a size of ring that holds about a second of them. */
uint32_t op_sample_bytes(const struct op_sampler *sampler);
uint32_t op_ring_bytes_wanted(const struct op_sampler *sampler);

/* Of all the evsels together, on one CPU. */
uint64_t op_highest_rate_hz(const struct op_sampler *sampler);

/* cpu.c */

/* Adds a CPU, paused, with its ring and tracking event. *out is NULL if the CPU has just gone
 * offline. An error with ENOBUFS means that a smaller ring might do. */
OP_MUST_CHECK struct op_error *op_cpu_open(struct op_sampler *sampler, uint32_t number,
					   struct op_cpu **out);
void op_cpu_close(struct op_sampler *sampler, struct op_cpu *cpu);
OP_MUST_CHECK struct op_error *op_cpu_enable(struct op_sampler *sampler, struct op_cpu *cpu);

/* Opens the CPU event, paused, on the evsel's rung. ENOENT means that this CPU lacks the event. */
OP_MUST_CHECK struct op_error *op_cpu_event_open(struct op_sampler *sampler, struct op_cpu *cpu,
						 const struct op_evsel *evsel);
void op_cpu_event_close(struct op_sampler *sampler, struct op_cpu *cpu,
			struct op_cpu_event *cpu_event);
OP_MUST_CHECK struct op_error *op_cpu_event_enable(struct op_sampler *sampler,
						   struct op_cpu_event *cpu_event);
void op_cpu_event_disable(struct op_sampler *sampler, struct op_cpu_event *cpu_event);

/* The sum over a CPU event's descriptors; when timer-led, `value` is the counter's. False if the
 * kernel found no free counter for one of them. */
bool op_cpu_event_read(const struct op_sampler *sampler, const struct op_cpu_event *cpu_event,
		       struct op_perf_reading *out);
bool op_event_fd_read(const struct op_sampler *sampler, const struct op_cpu_event *cpu_event,
		      const struct op_event_fd *event_fd, struct op_perf_reading *out);

/* cgroup_target.c */

OP_MUST_CHECK struct op_error *op_cgroup_target_open(struct op_sampler *sampler);
void op_cgroup_target_release(struct op_cgroup_target *target);

/* Events stay with a cgroup that is removed, even if another is made at its path, as when systemd
 * restarts a service. If the second call finds such a successor, they must be opened again. */
bool op_cgroup_target_is_removed(const struct op_sampler *sampler);
bool op_cgroup_target_find_successor(struct op_sampler *sampler);

/* For events that watch whole CPUs: once when they are opened, and then before each pass. */
OP_MUST_CHECK struct op_error *op_cgroup_target_use_lists(struct op_sampler *sampler);
OP_MUST_CHECK struct op_error *op_cgroup_target_list(struct op_sampler *sampler);

/* ladder.c */

/* What can be wrong with a counter that did open. */
enum op_fault {
	OP_FAULT_SILENT, /* it counts, but its interrupt does not arrive */
	OP_FAULT_DEAD,   /* it does not count */
	OP_FAULT_NO_COUNTER,
	OP_FAULT_ABSENT, /* from a CPU that came online later */
};

/* Tries the cycle counter for a moment, and starts the evsels lower if it is faulty. */
OP_MUST_CHECK struct op_error *op_ladder_try_hardware(struct op_sampler *sampler);

/* Opens the evsel on every CPU, on the best rung from its own down. If it is open already, it
 * must have been drained, and is closed first. */
OP_MUST_CHECK struct op_error *op_ladder_open(struct op_sampler *sampler, struct op_evsel *evsel);

/* Whether there is a lower rung that mends the fault without swapping a named event. */
bool op_ladder_can_mend(const struct op_sampler *sampler, const struct op_evsel *evsel,
			enum op_fault fault);

/* Closes the evsel, which has been drained, and opens it on that rung. */
OP_MUST_CHECK struct op_error *op_ladder_mend(struct op_sampler *sampler, struct op_evsel *evsel,
					      enum op_fault fault, uint32_t cpu);

/* The fault in the user's terms, with the next step. */
struct op_error *op_ladder_explain(const struct op_evsel *evsel, enum op_fault fault, uint32_t cpu);

/* rate.c */

/* Slows an evsel of cycles that would be throttled from the start, or would flood the rings. */
OP_MUST_CHECK struct op_error *op_rate_fit(struct op_sampler *sampler, struct op_evsel *evsel);

/* Slows the evsel if the kernel keeps throttling it. Sets *slowed if it must then be reopened. */
OP_MUST_CHECK struct op_error *op_rate_review(struct op_sampler *sampler, struct op_evsel *evsel,
					      bool *slowed);

/* stack_size.c */

void op_stack_size_fit(struct op_sampler *sampler);
void op_stack_size_start(struct op_sampler *sampler);

/* When the rings should next be read for its sake, or UINT64_MAX. */
uint64_t op_stack_size_deadline_ns(const struct op_sampler *sampler);

/* True if the size has changed, so that the evsels must be reopened. */
bool op_stack_size_review(struct op_sampler *sampler);

/* The size that the rings should now have. They are enlarged only when the copy has grown and the
 * reader comes late, since they are much of the recorder's memory. */
uint32_t op_stack_size_ring_bytes(struct op_sampler *sampler);

/* monitor.c */

/* Reviews the size of the copy, and acts on it. It is cheap enough for every read. */
OP_MUST_CHECK struct op_error *op_sampler_adapt_stack_size(struct op_sampler *sampler,
							   struct op_order *order);

/* unsampled.c */

bool op_sampler_has_task_events(const struct op_sampler *sampler);

/* When sampling starts; then, at each check, before and after the rings are drained. */
OP_MUST_CHECK struct op_error *op_unsampled_begin(struct op_sampler *sampler);
OP_MUST_CHECK struct op_error *op_unsampled_measure(struct op_sampler *sampler);
OP_MUST_CHECK struct op_error *op_unsampled_report(struct op_sampler *sampler);

/* drain.c */

/* Queues whatever the CPU's descriptors have lost since they were last asked. */
OP_MUST_CHECK struct op_error *op_cpu_queue_losses(struct op_sampler *sampler, struct op_cpu *cpu);

/* Queues a gap of unknown size. */
OP_MUST_CHECK struct op_error *op_queue_gap(const struct op_sampler *sampler, uint32_t event,
					    bool tracking_broken);
