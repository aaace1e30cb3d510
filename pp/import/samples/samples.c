/* Turns a decoded sample of a perf.data file into the records that the engine counts. One that
 * read a group of counters becomes a sample for each, and some keep their call chain in another
 * field: the branch stack, or a BPF program's output. */
#include "pp/import/samples/source.h"

#include "libop/unwind/registers.h"

static struct op_error *add_event(struct op_replay *replay, struct op_perf_event *event,
				  enum op_period_kind kind, const struct op_record *first)
{
	const struct op_metadata *metadata = &replay->metadata;
	const bool is_sleep =
		metadata->simpleperf.traces_off_cpu && event->attr.type == OP_PERF_TYPE_TRACEPOINT;
	if (is_sleep || op_perf_event_is_off_cpu(event))
		kind = OP_PERIOD_OFF_CPU;
	const struct op_event described =
		op_perf_event_describe(metadata, event, kind, first->sample.period);
	OP_TRY(op_engine_add_event(replay->sources.engine, &described, &event->number));
	if (is_sleep)
		replay->held.sleep_event = event->number;
	return NULL;
}

static inline struct op_error *push(struct op_importer *importer, struct op_perf_event *event,
				    enum op_period_kind kind, struct op_record *record)
{
	if (event->number == OP_NONE)
		OP_TRY(add_event(importer->replay, event, kind, record));
	importer->replay->sample_records++;
	record->sample.event = event->number;
	return op_replay_push(importer->replay, record);
}

/* An overwritten ring is saved newest first, so its first value only sets the base. */
static uint64_t increase_of(struct op_counter_row *counter, uint64_t value, bool backward)
{
	const uint64_t before = counter->last_value;
	const bool was_read = counter->was_read;
	counter->last_value = value;
	counter->was_read = true;
	if (backward)
		return was_read && before > value ? before - value : 0;
	if (value >= before)
		return value - before;
	return counter->key.tid ? value : 0; /* a new thread has taken the id */
}

/* perf's {a,b}:S. Each counter that has moved makes a sample, with the increase as its period.
 * Where children inherit the group, which Linux allows since 6.12, each thread counts apart. */
static struct op_error *push_readings(struct op_importer *importer,
				      const struct op_perf_event *leader,
				      struct op_perf_decoded *decoded)
{
	struct op_metadata *metadata = &importer->replay->metadata;
	const struct op_perf_attr *attr = &leader->attr;
	struct op_record *record = &decoded->record;
	struct op_perf_reading reading;
	for (size_t i = 0;
	     op_perf_decode_reading(attr->read_format, decoded->counters, i, &reading); i++) {
		const struct op_perf_id *id = op_table_find(&metadata->ids, &reading.id);
		if (!id)
			continue;
		const struct op_counter_key key = { reading.id, attr->flags & OP_PERF_INHERIT
									? record->tid
									: 0 };
		struct op_counter_row *counter = op_table_put(&importer->counters, &key);
		if (!counter)
			return op_error_no_memory();
		record->sample.period =
			increase_of(counter, reading.value, attr->flags & OP_PERF_WRITE_BACKWARD);
		if (!record->sample.period)
			continue;
		struct op_perf_event *event = &metadata->events.items[id->event];
		OP_TRY(push(importer, event, event == leader ? OP_PERIOD_LEADER : OP_PERIOD_MEMBER,
			    record));
		record->sample.branch_count = 0;
	}
	return NULL;
}

/* Since perf 6.16, an off-CPU sample is a BPF program's output: the thread that slept, for how
 * long, and its user stack. The fields around that are of whichever thread woke it. */
static void take_off_cpu_output(struct op_perf_scratch *scratch, struct op_perf_decoded *decoded)
{
	struct op_cursor in = decoded->raw;
	struct op_record record = decoded->record;
	struct op_sample_record *sample = &record.sample;
	record.pid = op_cursor_u32(&in);
	record.tid = op_cursor_u32(&in);
	sample->period = op_cursor_u64(&in);
	const uint32_t length = op_perf_take_chain(&in, scratch);
	if (in.failed)
		return;
	sample->chain = scratch->chain;
	sample->chain_length = length;
	sample->mode = OP_MODE_USER;
	sample->ip = length > 1 ? scratch->chain[1] : 0;
	decoded->record = record;
}

/* With --call-graph lbr, the branch stack holds the calls that have not returned. They take the
 * place of the user frames that the kernel found by frame pointers. */
static struct op_error *take_calls_from_branches(struct op_importer *importer,
						 struct op_sample_record *sample)
{
	OP_TRY(op_vec_reserve(&importer->chain,
			      (size_t)sample->chain_length + sample->branch_count + 2));
	uint64_t *chain = importer->chain.items;
	uint32_t length = 0;
	for (; length < sample->chain_length && sample->chain[length] != OP_CHAIN_USER; length++)
		chain[length] = sample->chain[length];
	const uint64_t innermost = length + 1 < sample->chain_length ? sample->chain[length + 1]
								     : sample->branches[0].to;
	chain[length++] = OP_CHAIN_USER;
	chain[length++] = innermost;
	/* The engine expects return addresses, and no call is shorter than two bytes. */
	for (uint32_t i = 0; i < sample->branch_count && sample->branches[i].from; i++)
		chain[length++] = sample->branches[i].from + 2;
	sample->chain = chain;
	sample->chain_length = length;
	return NULL;
}

/* With --call-graph dwarf, the engine unwinds a copy of the stack. Where the copy is missing, as
 * once simpleperf or perf inject has unwound it, a chain of user frames is taken as it is. */
static void take_user_stack(struct op_importer *importer, const struct op_perf_event *event,
			    struct op_perf_decoded *decoded)
{
	if (!importer->kernel)
		importer->kernel =
			op_arch_of_uname(importer->replay->metadata.recording.architecture);
	if (!decoded->user_stack.left && !(event->attr.flags & OP_PERF_EXCLUDE_CHAIN_USER))
		return;
	if (!decoded->user_stack.left && importer->replay->metadata.simpleperf.is_recorder)
		return;
	if (!op_user_stack_take(importer->kernel, event->attr.sample_regs_user, decoded,
				&importer->user))
		return;
	importer->user.chain_is_spare = true;
	decoded->record.sample.user = &importer->user;
}

struct op_error *op_importer_take_sample(struct op_importer *importer, struct op_perf_event *event,
					 struct op_perf_decoded *decoded)
{
	const struct op_metadata *metadata = &importer->replay->metadata;
	struct op_sample_record *sample = &decoded->record.sample;
	if (decoded->raw.left && op_perf_event_is_off_cpu(event))
		take_off_cpu_output(&importer->scratch, decoded);
	else if (event->attr.sample_type & OP_PERF_SAMPLE_STACK_USER)
		take_user_stack(importer, event, decoded);
	if (metadata->simpleperf.is_recorder)
		op_simpleperf_restore_chain(&metadata->simpleperf, importer->scratch.chain,
					    sample->chain_length);
	const uint64_t kinds = event->attr.branch_sample_type;
	if (sample->branch_count && (kinds & OP_PERF_BRANCH_CALL_STACK))
		OP_TRY(take_calls_from_branches(importer, sample));
	/* With only some kinds of branch, what lies between two of them is not a straight run. */
	const uint64_t some_kinds = ~UINT64_C(0xf) & ((OP_PERF_BRANCH_CALL_STACK << 3) - 1);
	if ((kinds & some_kinds) && !(kinds & OP_PERF_BRANCH_ANY))
		sample->branch_count = 0;
	if (event->attr.type == OP_PERF_TYPE_TRACEPOINT ||
	    (event->attr.type == OP_PERF_TYPE_SOFTWARE &&
	     event->attr.config > OP_PERF_SW_TASK_CLOCK))
		OP_TRY(op_switch_reader_take_sample(&importer->switches, importer->replay, event,
						    decoded));
	if (decoded->counters.left && (event->attr.read_format & OP_PERF_FORMAT_ID))
		return push_readings(importer, event, decoded);
	return push(importer, event, OP_PERIOD_SAMPLED, &decoded->record);
}
