#include "daemon/doctor/trial.h"

#include "libop/base/clock.h"

#define LONGEST_TRIAL_NS (250 * OP_MILLISECOND_NS)

enum {
	ENOUGH_SAMPLES = 10,
	STACK_DEPTH = 32,
	SPINS_A_CHECK = 200000
};

static struct op_error *count_sample(void *argument, const struct op_record *record)
{
	struct op_trial *trial = argument;
	if (record->kind != OP_RECORD_SAMPLE)
		return NULL;
	const struct op_sample_record *sample = &record->sample;
	trial->samples++;
	trial->with_branches += sample->branch_count > 0;
	for (uint32_t i = 0; i + 1 < sample->chain_length; i++)
		trial->with_user_chain += sample->chain[i] == OP_CHAIN_USER;
	return NULL;
}

struct op_error *op_trial_run(const struct op_perf_kernel *kernel, const char *event,
			      bool branch_stacks, struct op_trial *out)
{
	OP_LOCAL(op_strings) events = { 0 };
	OP_TRY(op_strings_add(&events, event));
	const struct op_live_request request = {
		.events = events,
		.stack_depth = branch_stacks ? 0 : STACK_DEPTH,
		.pid = getpid(),
		.branches = branch_stacks ? OP_BRANCHES_HARDWARE : OP_BRANCHES_NONE,
		.kernel = kernel,
	};
	OP_SCOPED(op_sampler) sampler = NULL;
	OP_TRY(op_sampler_open(&request, &sampler));
	OP_TRY(op_sampler_start(sampler));

	OP_LOCAL(op_order) order = { 0 };
	struct op_trial trial = { 0 };
	const uint64_t end_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + LONGEST_TRIAL_NS;
	while (trial.samples < ENOUGH_SAMPLES && op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
		for (volatile unsigned spins = 0; spins < SPINS_A_CHECK; spins++)
			;
		OP_TRY(op_sampler_drain(sampler, &order));
		OP_TRY(op_order_deliver(&order, UINT64_MAX, count_sample, &trial));
	}
	*out = trial;
	return NULL;
}
