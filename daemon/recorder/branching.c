#include "daemon/recorder/branching.h"

struct op_error *op_branching_open(struct op_branching *branching,
				   const struct op_recorder_config *config,
				   struct op_strings *notes, struct op_sampler **out)
{
	const enum op_branch_source source = config->branches;
	branching->request = config->sampler;
	if (source == OP_BRANCHES_AUTO || source == OP_BRANCHES_HARDWARE) {
		branching->request.branch_stacks = true;
		struct op_error *err = op_sampler_open(&branching->request, out);
		if (!err || err->errnum != OP_SAMPLER_NO_BRANCH_STACKS)
			return err;
		if (source == OP_BRANCHES_HARDWARE)
			return op_error_suggest(
				err, "use --branches, which then finds them by emulation");
		op_error_free(err);
		branching->request.branch_stacks = false;
	}
	if (source != OP_BRANCHES_NONE) {
		const struct op_bursts_config bursts = { config->branch_overhead_percent,
							 &config->image_filter, notes };
		OP_TRY(op_bursts_new(bursts, &branching->bursts));
		if (!config->sampler.pid && !config->image_filter.count)
			return op_error_suggest(
				op_error_new("finding branches by emulation stops threads for a "
					     "moment, so "
					     "it is never done to the whole system"),
				"name the programs with opcontrol --image=BINARY[,BINARY], or run "
				"operf --branches COMMAND");
	}
	OP_TRY(op_sampler_open(&branching->request, out));
	branching->sampler = *out;
	return NULL;
}

void op_branching_release(struct op_branching *branching)
{
	op_bursts_free(branching->bursts);
}

struct op_error *op_branching_attach(struct op_branching *branching, struct op_engine *engine)
{
	branching->engine = engine;
	if (!branching->bursts)
		return NULL;
	branching->event = (uint32_t)op_sampler_event_count(branching->sampler);
	return op_engine_add_event(engine, &op_burst_event, NULL);
}

uint32_t op_branching_engine_event(const struct op_branching *branching, uint32_t event)
{
	if (!branching->bursts)
		return event;
	if (event == OP_BURST_EVENT)
		return branching->event;
	return event == UINT32_MAX || event < branching->event ? event : event + 1;
}

struct op_error *op_branching_consume(void *branching, const struct op_record *record)
{
	const struct op_branching *self = branching;
	if (!self->bursts)
		return op_engine_consume(self->engine, record);
	struct op_record renumbered = *record;
	if (record->kind == OP_RECORD_LEDGER)
		renumbered.ledger.event = op_branching_engine_event(self, record->ledger.event);
	if (record->kind == OP_RECORD_BURST)
		renumbered.burst.event = self->event;
	if (record->kind != OP_RECORD_SAMPLE)
		return op_engine_consume(self->engine, &renumbered);

	const uint32_t event = record->sample.event;
	const uint64_t filtered = op_engine_totals(self->engine).filtered;
	renumbered.sample.event = op_branching_engine_event(self, event);
	OP_TRY(op_engine_consume(self->engine, &renumbered));
	if (event < op_sampler_event_count(self->sampler) &&
	    op_engine_totals(self->engine).filtered == filtered)
		op_bursts_see(self->bursts, record, op_sampler_event(self->sampler, event));
	return NULL;
}
