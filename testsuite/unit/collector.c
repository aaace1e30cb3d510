#include "testsuite/unit/collector.h"

#include <stdio.h>

#include "testsuite/unit/unit.h"

void collector_release(struct collector *collector)
{
	op_sampler_free(collector->sampler);
	op_strings_release(&collector->request.events);
	op_order_release(&collector->order);
	op_recording_release(&collector->recording);
	op_vec_release(&collector->records);
}

struct op_error *collector_start(struct collector *collector, const char *events)
{
	op_strings_release(&collector->request.events);
	OP_TRY(op_strings_split(&collector->request.events, events, ' '));
	OP_TRY(op_sampler_open(&collector->request, &collector->sampler));
	OP_TRY(op_sampler_describe(collector->sampler, &collector->recording));
	return op_sampler_start(collector->sampler);
}

static struct op_error *collect(void *argument, const struct op_record *record)
{
	struct collector *collector = argument;
	const size_t events = op_sampler_event_count(collector->sampler);
	if (record->kind == OP_RECORD_MAPPING)
		(void)snprintf(collector->last_path, sizeof collector->last_path, "%s",
			       record->mapping.path);
	if (record->kind == OP_RECORD_SAMPLE) {
		if (record->sample.event >= events || !record->sample.samples)
			return op_error_new("a sample has no event or no weight");
		if (record->sample.branch_count)
			collector->last_branch = record->sample.branches[0];
	}
	if (record->kind == OP_RECORD_UNSAMPLED)
		collector->unsampled += record->unsampled.samples;
	if (record->kind == OP_RECORD_LEDGER) {
		const struct op_ledger_record *ledger = &record->ledger;
		if (ledger->event != OP_NONE && ledger->event >= events)
			return op_error_new("a ledger record names no known event");
		collector->ledger[OP_MIN(ledger->event, COLLECTOR_EVENTS)][ledger->item] +=
			ledger->value;
		collector->tracking_breaks += ledger->tracking_broken;
	}
	return op_vec_push(&collector->records, *record);
}

struct op_error *collector_monitor(struct collector *collector)
{
	OP_TRY(op_sampler_monitor(collector->sampler, &collector->order));
	OP_TRY(op_sampler_describe(collector->sampler, &collector->recording));
	return op_order_deliver(&collector->order, UINT64_MAX, collect, collector);
}

struct op_tally collector_tally(const struct collector *collector, struct sample_filter filter)
{
	struct op_tally tally = { 0 };
	OP_VEC_EACH(record, &collector->records) {
		const struct op_sample_record *sample = &record->sample;
		if (record->kind != OP_RECORD_SAMPLE ||
		    (filter.event && filter.event != sample->event + 1) ||
		    (filter.cpu_mask && !(filter.cpu_mask >> sample->cpu & 1)) ||
		    (filter.pid && filter.pid != record->pid) ||
		    (filter.tid && filter.tid != record->tid) ||
		    (filter.ip && filter.ip != sample->ip) ||
		    (filter.kernel_only && sample->mode != OP_MODE_KERNEL))
			continue;
		tally.samples += sample->samples;
		tally.period += sample->period;
	}
	return tally;
}

size_t collector_count(const struct collector *collector, enum op_record_kind kind)
{
	size_t count = 0;
	OP_VEC_EACH(record, &collector->records)
		count += record->kind == kind;
	return count;
}

uint64_t collector_ledger(const struct collector *collector, enum op_ledger_item item)
{
	uint64_t total = 0;
	for (size_t event = 0; event <= COLLECTOR_EVENTS; event++)
		total += collector->ledger[event][item];
	return total;
}

const struct op_event *collector_newest_event(const struct collector *collector)
{
	return op_sampler_event(collector->sampler, op_sampler_event_count(collector->sampler) - 1);
}

bool collector_noted(const struct collector *collector, const char *words)
{
	OP_VEC_EACH(note, &collector->recording.notes)
		if (strstr(*note, words))
			return true;
	return false;
}
