/* The sampler as a live source. */
#include "daemon/source/rings/state.h"

static struct op_error *open_sampler(const struct op_live_request *request, struct op_sampler **out)
{
	if (request->branches != OP_BRANCHES_AUTO && request->branches != OP_BRANCHES_HARDWARE)
		return op_sampler_open(request, out);
	struct op_live_request by_hardware = *request;
	by_hardware.branches = OP_BRANCHES_HARDWARE;
	struct op_error *err = op_sampler_open(&by_hardware, out);
	if (!err || err->errnum != OP_SAMPLER_NO_BRANCH_STACKS)
		return err;
	if (request->branches == OP_BRANCHES_HARDWARE)
		return op_error_suggest(err, "use --branches, which then finds them by emulation");
	op_error_free(err);
	return op_sampler_open(request, out); /* and bursts find the branches */
}

static struct op_error *rings_open(struct op_live *live, void **self)
{
	struct op_sampler *sampler = NULL;
	OP_TRY(open_sampler(live->request, &sampler));
	live->sampler = sampler;
	live->has_branch_stacks = sampler->branch_stacks;
	live->monotonic_time = sampler->features.monotonic_clock;
	live->has_cgroup_ids = sampler->features.cgroup_ids;
	*self = sampler;
	return NULL;
}

static struct op_error *rings_events(void *self, struct op_engine *engine)
{
	struct op_sampler *sampler = self;
	sampler->engine = engine;
	return op_sampler_number_events(sampler);
}

static size_t rings_descriptors(const void *self, const struct pollfd **out)
{
	const struct op_sampler *sampler = self;
	*out = sampler->poll_set.items;
	return sampler->poll_set.count;
}

static struct op_error *rings_drain(void *self, struct op_order *order, enum op_drain why)
{
	/* For the latest losses. Even if sampling cannot go on, what was sampled is wanted. */
	if (why != OP_DRAIN_READY)
		op_error_free(op_sampler_monitor(self, order));
	else
		OP_TRY(op_sampler_adapt_stack_size(self, order));
	return op_sampler_drain(self, order);
}

static uint64_t rings_deadline_ns(const void *self)
{
	return op_stack_size_deadline_ns(self);
}

static void rings_free(void *self)
{
	op_sampler_free(self);
}

static struct op_error *rings_start(void *self)
{
	return op_sampler_start(self);
}

static void rings_stop(void *self)
{
	op_sampler_stop(self);
}

static struct op_error *rings_describe(const void *self, struct op_recording *recording)
{
	return op_sampler_describe(self, recording);
}

static struct op_error *rings_monitor(void *self, struct op_order *order)
{
	return op_sampler_monitor(self, order);
}

const struct op_live_type op_rings_source = {
	.source.events = rings_events,
	.source.descriptors = rings_descriptors,
	.source.deadline_ns = rings_deadline_ns,
	.source.drain = rings_drain,
	.source.free = rings_free,
	.open = rings_open,
	.start = rings_start,
	.stop = rings_stop,
	.describe = rings_describe,
	.monitor = rings_monitor,
};
