/* What the parts of the sampler share.
 *
 *	stream    an event that the user asked for, and the rung that it stands on
 *	station   a CPU: its ring, a lane for tracking records, and a lane for each stream
 *	lane      one stream at one station
 *	channel   one descriptor of a lane: the only one, or one for each thread of a target
 *
 * attr.c says what to ask the kernel for, station.c opens it, ladder.c chooses rungs, drain.c reads
 * the rings, rate.c keeps within the kernel's limit on samples, unsampled.c measures what per-task
 * events miss, and tend.c watches over all of it. */
#pragma once

#include "daemon/source/rings/descendants.h"
#include "daemon/source/rings/features.h"
#include "daemon/source/rings/ring.h"
#include "daemon/source/rings/sampler.h"
#include "daemon/source/rings/thread_set.h"
#include "libop/events/spec.h"
#include "libop/unwind/registers.h"

enum op_rung {
	OP_RUNG_OVERFLOW,
	OP_RUNG_TIMER_LED,
	OP_RUNG_TIMER,
};

/* A stream's per-task lanes against their samples, since sampling last started. Amounts are in
 * the event's unit. */
struct op_coverage {
	uint64_t counted;
	uint64_t running_ns;
	uint64_t unseen_ns; /* CPU time for which the lanes were not attached */
	struct op_tally sampled;
	double settled; /* sampled, lost, reported as not sampled, or too little to report */
	double judged;  /* what was expected when a shortfall was last reported or dismissed */
};

/* The kernel's CPU accounting for the target and its descendants. */
struct op_accounting {
	bool open; /* some lane is per-task, and there is time left to settle */
	struct op_cpu_time at_start;
	struct op_cpu_time used; /* since then */
	uint64_t stolen_at_start_ns;
	uint64_t stolen_ns;
};

struct op_stream {
	struct op_spec spec; /* within this machine's limits */
	enum op_rung rung;
	bool one_mode;     /* the user left out kernel or user mode */
	uint32_t slowdown; /* the kernel's period is this many of the spec's; at least 1 */
	struct op_coverage coverage;
};

struct op_channel {
	int fd;
	int counter_fd; /* the counter that a timer leads, or -1 */
	uint64_t lost;  /* as last read */
};

/* Turns the running total of a timer-led counter into samples. */
struct op_meter {
	enum op_meter_state {
		OP_METER_UNSET, /* the next total only sets the start */
		OP_METER_RUNNING,
		OP_METER_AFTER_LOSS, /* the next increase belongs to lost samples */
	} state;
	uint64_t total;
	uint64_t carry; /* events that have not yet made a whole count */
	uint64_t count; /* events a sample; 0 makes one sample of every increase */
};

/* What tend.c remembers between its looks at a hardware lane. */
struct op_pulse {
	bool heard;           /* a sample or loss, since the last look */
	bool ever_heard;      /* and before it */
	bool suspected;       /* at the last look, a sample was overdue */
	bool given_up;        /* and the user has been told */
	bool total_known;     /* `silent_from` is set */
	uint64_t silent_from; /* the counter's total when the silence was first seen */

	uint64_t metered;             /* a timer-led counter's total at the last look */
	bool moved_known;             /* `moved` is set */
	struct op_perf_reading moved; /* when the counter was last seen to have increased */
	uint32_t reopenings;          /* since it was last heard */
};

/* All zeroes is a closed lane. */
struct op_lane {
	OP_VEC(struct op_channel) channels;
	uint32_t event; /* a position in the sampler's list */
	struct op_perf_layout layout;
	bool hardware; /* it holds one of the core's counters */
	bool timer_led;
	bool whole_cpu; /* it samples every task, whatever the request's pid */
	bool keep[OP_MODE_OTHER + 1];
	uint64_t filtered;  /* samples of other modes that the ledger has yet to hear of */
	uint32_t weight;    /* samples of the spec's count that each of the kernel's stands for */
	uint32_t throttles; /* since rate.c last looked */
	bool precise;       /* the PMU was asked to record exact addresses */

	/* Of a lane that picks the target's samples from a whole CPU's: those of its latest pass.
	 */
	bool picks;
	uint32_t picked, passed_over;

	/* For unsampled.c: since it last looked, and the reading that it took then. */
	struct op_tally taken;
	uint64_t lost;
	struct op_perf_reading covered;

	struct op_meter meter;
	struct op_pulse pulse;
};

struct op_route {
	uint64_t key; /* the kernel's id of a channel */
	struct op_lane *lane;
};

struct op_station {
	struct op_station *next;
	uint32_t cpu;
	struct op_ring ring;
	uint32_t pass_head; /* where this pass stops */
	OP_TABLE(struct op_route) routes;
	uint64_t last_record_ns;
	bool heard;          /* any record, since tend.c last looked */
	bool maybe_lost;     /* the ring was full, and no record has come since to tell of a loss */
	uint64_t running_ns; /* of a lane that watches the whole CPU, as last read */
	uint64_t running_read_at_ns;
	size_t polled; /* the first tracking channel that has not hung up */
	struct op_lane tracking;
	struct op_lane lanes[]; /* one for each stream */
};

struct op_sampler {
	const struct op_sampler_request *request;
	const struct op_perf_kernel *kernel;
	struct op_features features;
	struct op_machine *machine;
	struct op_spec_rules rules;
	uint32_t stack_depth;
	const struct op_arch *registers; /* NULL unless user stacks are copied */
	bool by_tables;                  /* and the kernel's walk of frame pointers is not wanted */
	uint32_t ring_bytes;

	OP_VEC(struct op_stream) streams;
	OP_VEC(struct op_event) events;
	struct op_station *stations; /* by CPU number */
	struct op_cpus online;
	uint32_t measured_khz; /* the CPU's speed, if the machine does not tell it; else 0 */
	uint64_t suspended_ns; /* at the last look */
	bool has_guests;       /* a KVM guest has been seen */

	/* With a pid. */
	struct op_thread_set thread_set;
	struct op_descendants descendants;
	bool forks_missed; /* the descendants must be found in /proc */
	bool may_scan;     /* which is done at most once between two looks */
	struct op_accounting accounting;
	OP_VEC(struct op_unsampled) unsampled;
	uint64_t unsampled_total;

	OP_VEC(struct pollfd) poll_set;
	struct op_strings notes;

	bool running;
	bool awaiting_exec; /* the kernel will enable the target's channels */

	struct op_ring_spill spill;
	struct op_perf_scratch scratch;
};

#define OP_EACH_STATION(station, sampler)                                                     \
	for (struct op_station *station = (sampler)->stations; /* NOLINT(bugprone-macro-*) */ \
	     (station); (station) = (station)->next)

static inline struct op_lane *op_lane_of(const struct op_sampler *sampler,
					 struct op_station *station, const struct op_stream *stream)
{
	return &station->lanes[stream - sampler->streams.items];
}

/* sampler.c */

/* Adds a sentence for the user, once. */
OP_MUST_CHECK OP_PRINTF(2) struct op_error *op_sampler_note(struct op_sampler *sampler,
							    const char *format, ...);
OP_MUST_CHECK struct op_error *op_sampler_list_poll_set(struct op_sampler *sampler);

/* As the machine tells it, or as it was measured, or else a guess. */
uint32_t op_sampler_speed_khz(const struct op_sampler *sampler);

/* attr.c */

/* Whether the event counts every cycle in which a CPU runs, and not only stalls or the like. */
bool op_stream_counts_all_cycles(const struct op_stream *stream, const struct op_event *event);

/* Brings the stream's modes and rate within what the kernel allows, with a note for each change. */
OP_MUST_CHECK struct op_error *op_stream_fit(struct op_sampler *sampler, struct op_stream *stream);

/* What to open for a stream on one kind of core. */
struct op_plan {
	struct op_perf_attr sampling;
	struct op_perf_attr counter; /* when timer-led */
	struct op_event event;
	uint32_t weight;       /* of each sample */
	unsigned most_precise; /* the highest precise_ip to try */
};

struct op_plan op_stream_plan(const struct op_sampler *sampler, const struct op_stream *stream,
			      const struct op_encoding *encoding);
struct op_perf_attr op_tracking_attr(const struct op_sampler *sampler);

/* The most that one sample can take, and a size of ring that holds about a second of them. */
uint32_t op_sample_bytes(const struct op_sampler *sampler);
uint32_t op_ring_bytes_wanted(const struct op_sampler *sampler);

/* station.c */

/* Adds a paused station with its ring and tracking lane. *out is NULL if the CPU has just gone
 * offline. An error with ENOBUFS means that a smaller ring might do. */
OP_MUST_CHECK struct op_error *op_station_open(struct op_sampler *sampler, uint32_t cpu,
					       struct op_station **out);
void op_station_close(struct op_sampler *sampler, struct op_station *station);
OP_MUST_CHECK struct op_error *op_station_enable(struct op_sampler *sampler,
						 struct op_station *station);
void op_station_disable(struct op_sampler *sampler, struct op_station *station);

/* Opens the lane, paused, on the stream's rung. ENOENT means that this CPU lacks the event. */
OP_MUST_CHECK struct op_error *op_lane_open(struct op_sampler *sampler, struct op_station *station,
					    const struct op_stream *stream);
void op_lane_close(struct op_sampler *sampler, struct op_station *station, struct op_lane *lane);
OP_MUST_CHECK struct op_error *op_lane_enable(struct op_sampler *sampler, struct op_lane *lane);
void op_lane_disable(struct op_sampler *sampler, struct op_lane *lane);

/* The sum over a lane's channels; when timer-led, `value` is the counter's. False if the kernel
 * found no free counter for one of them. */
bool op_lane_read(const struct op_sampler *sampler, const struct op_lane *lane,
		  struct op_perf_reading *out);
bool op_channel_read(const struct op_sampler *sampler, const struct op_lane *lane,
		     const struct op_channel *channel, struct op_perf_reading *out);

/* ladder.c */

/* What can be wrong with a counter that did open. */
enum op_fault {
	OP_FAULT_SILENT, /* it counts, but its interrupt does not arrive */
	OP_FAULT_DEAD,   /* it does not count */
	OP_FAULT_NO_COUNTER,
	OP_FAULT_ABSENT, /* from a CPU that came online later */
};

/* Tries the cycle counter for a moment, and starts the streams lower if it is faulty. */
OP_MUST_CHECK struct op_error *op_ladder_try_hardware(struct op_sampler *sampler);

/* Opens the stream's lane at every station, on the best rung from its own down. */
OP_MUST_CHECK struct op_error *op_ladder_open(struct op_sampler *sampler, struct op_stream *stream);

/* Whether there is a lower rung that mends the fault without swapping a named event. */
bool op_ladder_can_mend(const struct op_sampler *sampler, const struct op_stream *stream,
			enum op_fault fault);

/* Closes the stream's lanes, which have been drained, and opens them on that rung. */
OP_MUST_CHECK struct op_error *op_ladder_mend(struct op_sampler *sampler, struct op_stream *stream,
					      enum op_fault fault, uint32_t cpu);

/* The fault in the user's terms, with the next step. */
struct op_error *op_ladder_explain(const struct op_stream *stream, enum op_fault fault,
				   uint32_t cpu);

/* Closes the stream's lanes, which have been drained, and opens them again as they are now planned.
 */
OP_MUST_CHECK struct op_error *op_ladder_reopen(struct op_sampler *sampler,
						struct op_stream *stream);

/* rate.c */

/* Slows a stream of cycles that would be throttled from the start, or would flood the rings. */
OP_MUST_CHECK struct op_error *op_rate_fit(struct op_sampler *sampler, struct op_stream *stream);

/* Slows the stream if the kernel keeps throttling it. Sets *slowed if it must then be reopened. */
OP_MUST_CHECK struct op_error *op_rate_review(struct op_sampler *sampler, struct op_stream *stream,
					      bool *slowed);

/* unsampled.c */

bool op_sampler_has_task_lanes(const struct op_sampler *sampler);

/* When sampling starts; then, at each look, before and after the rings are drained. */
OP_MUST_CHECK struct op_error *op_unsampled_begin(struct op_sampler *sampler);
OP_MUST_CHECK struct op_error *op_unsampled_measure(struct op_sampler *sampler);
OP_MUST_CHECK struct op_error *op_unsampled_settle(struct op_sampler *sampler);

/* drain.c */

/* Queues whatever the station's channels have lost since they were last asked. */
OP_MUST_CHECK struct op_error *op_station_settle_losses(struct op_sampler *sampler,
							struct op_station *station,
							struct op_order *order);

/* Queues a gap of unknown size. */
OP_MUST_CHECK struct op_error *op_queue_gap(struct op_order *order, uint32_t event,
					    bool tracking_broken);
