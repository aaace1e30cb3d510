/* The kernel's side of recording: events and a ring on each CPU, on the best rung of the ladder
 * that this machine allows. For use by a single thread. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <sys/types.h>

#include "libop/engine/order.h"
#include "libop/model/session.h"
#include "libop/perf/kernel.h"

/* Where the user side of a call stack comes from. */
enum op_unwind {
	OP_UNWIND_FP,     /* the kernel follows frame pointers */
	OP_UNWIND_TABLES, /* each sample has the registers and the top of the stack */
	OP_UNWIND_BEST,   /* tables where that can be done */
};

struct op_sampler_request {
	struct op_strings events; /* as typed, NAME:COUNT:...; none means the default event */
	uint32_t frequency_hz;    /* if not 0, for each event that gives no count */
	uint32_t stack_depth;     /* most frames a sample; 0 for no call chains */
	enum op_unwind unwind;
	pid_t pid;          /* 0 for the whole system; else it, its threads and new children */
	bool start_on_exec; /* with pid: sampling begins when it calls exec */

	/* Each sample carries the hardware's record of the last taken branches (LBR, BRBE), in the
	 * event's modes. There is then no lower rung: see OP_SAMPLER_NO_BRANCH_STACKS. */
	bool branch_stacks;

	const struct op_perf_kernel *kernel; /* NULL for the real one */
};

/* The errnum of the error that says this machine or event has no branch records. */
#define OP_SAMPLER_NO_BRANCH_STACKS ENODATA

struct op_sampler;

/* Opens everything, paused. The request must outlive the sampler. */
OP_MUST_CHECK struct op_error *op_sampler_open(const struct op_sampler_request *request,
					       struct op_sampler **out);
void op_sampler_free(struct op_sampler *sampler);
OP_DEFINE_SCOPED(op_sampler)

/* While paused there are no records of any kind. */
OP_MUST_CHECK struct op_error *op_sampler_start(struct op_sampler *sampler);
void op_sampler_stop(struct op_sampler *sampler);

/* What sample records refer to. The list only grows: stepping down a rung, or a new kind of core
 * coming online, adds an event. */
size_t op_sampler_event_count(const struct op_sampler *sampler);
const struct op_event *op_sampler_event(const struct op_sampler *sampler, size_t position);

/* Fills in the CPU's type, name, speed and count, and adds notes that `recording` lacks on what
 * had to be done without. */
OP_MUST_CHECK struct op_error *op_sampler_describe(const struct op_sampler *sampler,
						   struct op_recording *recording);

/* Whether records carry CLOCK_MONOTONIC; before Linux 4.1 they have a clock of their own. */
bool op_sampler_has_monotonic_time(const struct op_sampler *sampler);

/* Descriptors that become readable when a ring is filling, valid until op_sampler_monitor(). One
 * whose task has ended is left out from then on. */
size_t op_sampler_poll_set(const struct op_sampler *sampler, const struct pollfd **out);

/* One pass: pushes all that is in every ring to the queue, whose shortcut may be open. No system
 * call for a sample. */
OP_MUST_CHECK struct op_error *op_sampler_drain(struct op_sampler *sampler, struct op_order *order);

/* The pseudo-image for what the target did where its events could not sample. */
#define OP_NAME_NOT_SAMPLED "[not sampled]"

struct op_unsampled {
	uint32_t event;
	struct op_tally tally; /* the samples that it would have had */
};

/* Takes one such amount, of those that op_sampler_monitor() has found. False if none is left. */
bool op_sampler_take_unsampled(struct op_sampler *sampler, struct op_unsampled *out);

/* The samples that all such amounts so far stand for. */
uint64_t op_sampler_unsampled_total(const struct op_sampler *sampler);

/* Follows hotplug, checks that each CPU's samples really arrive, and queues losses that the rings
 * have not yet told of. Call it about twice a second, before a flush, and when a descriptor hangs
 * up. An error means that sampling cannot go on. */
OP_MUST_CHECK struct op_error *op_sampler_monitor(struct op_sampler *sampler,
						  struct op_order *order);
