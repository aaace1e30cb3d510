#include "pp/import/samples/switches.h"

enum {
	IN_ANY_INTERRUPT = 0x08 | 0x10 | 0x40, /* of a tracepoint's common_flags: hard, soft, NMI */
	MOST_CPUS = 4096
};

void op_switch_reader_release(struct op_switch_reader *reader)
{
	op_table_release(&reader->cpus);
}

static bool samples_each(const struct op_perf_event *event)
{
	return event->attr.sample_period == 1 && !(event->attr.flags & OP_PERF_FREQ);
}

/* NULL unless the event samples each occurrence of that tracepoint, with its fields. */
static const struct op_sched_format *format_of(const struct op_metadata *metadata,
					       const struct op_perf_event *event,
					       enum op_traced_event which)
{
	const struct op_sched_format *format = &metadata->sched_formats.of[which];
	return format->exists && event->attr.type == OP_PERF_TYPE_TRACEPOINT &&
			       event->attr.config == format->id && samples_each(event) &&
			       (event->attr.sample_type & OP_PERF_SAMPLE_RAW)
		       ? format
		       : NULL;
}

/* Linux 4.17 brought the flag. Before that, a switch without it may still be a preemption. */
static bool tells_preemption(const char *release)
{
	char *end;
	const unsigned long major = strtoul(release ? release : "", &end, 10);
	return major > 4 || (major == 4 && *end == '.' && strtoul(end + 1, NULL, 10) >= 17);
}

static void survey(struct op_switch_reader *reader, const struct op_metadata *metadata)
{
	if (reader->event_count == metadata->events.count)
		return;
	reader->event_count = metadata->events.count;
	reader->tells_preemption = tells_preemption(metadata->recording.kernel_release);
	OP_VEC_EACH(event, &metadata->events) {
		reader->has_switch_records |= (event->attr.flags & OP_PERF_CONTEXT_SWITCH) != 0;
		reader->has_waking |= format_of(metadata, event, OP_TRACEPOINT_WAKING) != NULL;
	}
}

/* For an event of whole CPUs, which has an id for each. */
static bool covers_all_cpus(struct op_switch_reader *reader, const struct op_metadata *metadata,
			    const struct op_perf_event *event)
{
	reader->lacks_cpus |= event->id_count && event->id_count < metadata->online_cpu_count;
	return !reader->lacks_cpus;
}

static struct op_error *push(struct op_switch_reader *reader, struct op_replay *replay,
			     const struct op_record *record)
{
	if (record->sample.cpu < MOST_CPUS && record->time_ns < OP_AFTERWARDS_NS) {
		struct op_last_switch *cpu = op_table_put(&reader->cpus, &record->sample.cpu);
		if (!cpu)
			return op_error_no_memory();
		cpu->time_ns = record->time_ns;
	}
	replay->has_waits = replay->has_other_result = true;
	return op_replay_push(replay, record);
}

struct op_error *op_switch_reader_take_switch(struct op_switch_reader *reader,
					      struct op_replay *replay,
					      const struct op_perf_event *event,
					      const struct op_perf_header *header,
					      const struct op_perf_decoded *trailer)
{
	const struct op_metadata *metadata = &replay->metadata;
	const bool is_out = header->misc & OP_PERF_MISC_SWITCH_OUT;
	struct op_record record = { .kind = is_out ? OP_RECORD_SWITCH_OUT : OP_RECORD_SWITCH_IN,
				    .pid = trailer->record.pid,
				    .tid = trailer->record.tid,
				    .time_ns = trailer->record.time_ns,
				    .sched.place.cpu = trailer->cpu };
	survey(reader, metadata);
	if (!record.time_ns || (is_out && !reader->has_switch_records) ||
	    (header->type == OP_PERF_RECORD_SWITCH_CPU_WIDE && !metadata->simpleperf.is_recorder &&
	     !covers_all_cpus(reader, metadata, event)))
		return NULL;
	if (is_out && (header->misc & OP_PERF_MISC_SWITCH_PREEMPTED))
		record.sched.flags = OP_SCHED_RUNNABLE;
	else if (is_out && reader->tells_preemption)
		record.sched.flags = OP_SCHED_BLOCKED;
	op_replay_keep_time(replay, &record);
	return push(reader, replay, &record);
}

static struct op_record record_of(enum op_record_kind kind, const struct op_perf_event *event,
				  const struct op_record *sample)
{
	struct op_record record = { .kind = kind,
				    .pid = sample->pid,
				    .tid = sample->tid,
				    .time_ns = sample->time_ns,
				    .sched.place = sample->sample };
	struct op_sample_record *place = &record.sched.place;
	place->branch_count = 0;
	if (op_chain_is_deferred(place))
		place->chain_length -= 2;
	if (!place->chain_length && place->mode == OP_MODE_KERNEL)
		place->ip = 0; /* which is in the scheduler, and the same for all */
	if (!(event->attr.sample_type & OP_PERF_SAMPLE_CPU))
		place->cpu = UINT32_MAX;
	return record;
}

static void take_fields(const struct op_sched_format *format, struct op_cursor raw,
			struct op_record *record)
{
	record->sched.traced_tid = (uint32_t)op_trace_field_read(format->own_tid, raw);
	record->sched.other_tid = (uint32_t)op_trace_field_read(format->other_tid, raw);
}

/* `format` is NULL if the sample has no fields that we know. */
static struct op_error *take_switch_sample(struct op_switch_reader *reader,
					   struct op_replay *replay,
					   const struct op_perf_event *event,
					   const struct op_sched_format *format,
					   const struct op_perf_decoded *decoded)
{
	const struct op_metadata *metadata = &replay->metadata;
	struct op_record record = record_of(OP_RECORD_SWITCH_OUT, event, &decoded->record);
	if (format) {
		take_fields(format, decoded->raw, &record);
		record.sched.flags = op_sched_formats_state(
			&metadata->sched_formats, op_trace_field_read(format->state, decoded->raw));
		reader->has_seen_idle |= !record.sched.traced_tid && !record.tid;
	}
	if (reader->has_switch_records) {
		record.kind = OP_RECORD_SWITCH_SAMPLE;
	} else if (!metadata->simpleperf.traces_off_cpu) {
		/* Where only some threads are sampled, most of their waits have no end. */
		if (!format || !(metadata->has_all_threads || reader->has_seen_idle) ||
		    !covers_all_cpus(reader, metadata, event))
			return NULL;
		record.sched.flags |= OP_SCHED_HAS_NEXT;
	}
	return reader->lacks_cpus ? NULL : push(reader, replay, &record);
}

static struct op_error *take_off_cpu_sample(struct op_switch_reader *reader,
					    struct op_replay *replay,
					    const struct op_perf_event *event,
					    const struct op_record *sample)
{
	struct op_record record = record_of(OP_RECORD_WAIT_TOTAL, event, sample);
	record.sched.flags =
		OP_SCHED_BLOCKED |
		(sample->time_ns < OP_AFTERWARDS_NS ? OP_SCHED_ONE_WAIT : OP_SCHED_AT_NO_TIME);
	return push(reader, replay, &record);
}

struct op_error *op_switch_reader_take_sample(struct op_switch_reader *reader,
					      struct op_replay *replay,
					      const struct op_perf_event *event,
					      const struct op_perf_decoded *decoded)
{
	const struct op_metadata *metadata = &replay->metadata;
	const struct op_perf_attr *attr = &event->attr;
	survey(reader, metadata);
	if (op_perf_event_is_off_cpu(event))
		return reader->has_switch_records
			       ? NULL
			       : take_off_cpu_sample(reader, replay, event, &decoded->record);
	if (!(attr->sample_type & OP_PERF_SAMPLE_TIME))
		return NULL;
	const struct op_sched_format *format = format_of(metadata, event, OP_TRACEPOINT_SWITCH);
	if (format || (attr->type == OP_PERF_TYPE_TRACEPOINT
			       ? metadata->simpleperf.traces_off_cpu
			       : attr->config == OP_PERF_SW_CONTEXT_SWITCHES &&
					 samples_each(event) && reader->has_switch_records))
		return take_switch_sample(reader, replay, event, format, decoded);

	format = format_of(metadata, event,
			   reader->has_waking ? OP_TRACEPOINT_WAKING : OP_TRACEPOINT_WAKEUP);
	if (!format || !replay->has_waits)
		return NULL;
	struct op_record record = record_of(OP_RECORD_WAKING, event, &decoded->record);
	take_fields(format, decoded->raw, &record);
	if (op_trace_field_read(format->flags, decoded->raw) & IN_ANY_INTERRUPT)
		record.sched.flags = OP_SCHED_IN_INTERRUPT;
	return push(reader, replay, &record);
}

/* The record is written when the ring has room again, so the gap began after the one before. */
struct op_error *op_switch_reader_take_loss(const struct op_switch_reader *reader,
					    struct op_replay *replay,
					    const struct op_perf_decoded *decoded)
{
	if (!replay->has_waits)
		return NULL;
	const struct op_last_switch *cpu = op_table_find(&reader->cpus, &decoded->cpu);
	const uint64_t end_ns = decoded->record.time_ns;
	const uint64_t start_ns = OP_MIN(cpu ? cpu->time_ns : replay->round_ns, end_ns);
	return op_replay_push(replay,
			      &(struct op_record){ .kind = OP_RECORD_SWITCHES_END,
						   .time_ns = start_ns,
						   .sched.place.period = end_ns - start_ns });
}
