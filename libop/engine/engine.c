#include "libop/engine/engine.h"

#include "libop/base/clock.h"
#include "libop/engine/labeller.h"
#include "libop/engine/mapping_cache.h"
#include "libop/engine/waiting.h"
#include "libop/engine/waits.h"

/* Long enough to hash a large file on a slow board; a dump waits this long for a hung server. */
#define MOST_WAIT_NS (10 * OP_SECOND_NS)

/* Stalls keep every sample of at most this part of the time, after a first minute's worth. */
#define STALL_TIME_DIVISOR 200
#define STALL_ALLOWANCE_NS (60 * OP_SECOND_NS)
#define MOST_STALL_NS (10 * OP_SECOND_NS)

struct op_engine {
	struct op_engine_config config;
	struct op_processes processes;
	struct op_labeller labeller;
	struct op_locator locator;
	struct op_waiting waiting;
	struct op_tallies tallies;
	struct op_waits *waits; /* NULL unless they are recorded */
	struct op_mapping_cache cache;
	struct op_space kernel_files,
		kernel_generated; /* the locator has the second over the first */
	struct op_mapped_file *not_sampled;
	bool has_lent_texts; /* through op_engine_labels() */

	/* In boot time: the last stretch kept for stalls, and when they will have paid for all. */
	struct op_wanted_time last_stall;
	uint64_t stalls_paid_ns;
};

struct op_error *op_engine_new(const struct op_engine_config *config, struct op_engine **out)
{
	static const struct op_strings no_filter;
	OP_SCOPED(op_engine) engine = calloc(1, sizeof *engine);
	if (!engine)
		return op_error_no_memory();
	engine->config = *config;
	if (!config->image_filter)
		engine->config.image_filter = &no_filter;
	engine->processes.config = &engine->config;
	engine->processes.epoch = 1;
	engine->processes.pool.files_never_change = config->files_never_change;
	engine->tallies.serial = 1;
	if (config->logs_samples &&
	    !(engine->tallies.session.log = calloc(1, sizeof(struct op_sample_log))))
		return op_error_no_memory();
	engine->cache.cpu_mask = config->separate & OP_SEPARATE_CPU ? UINT32_MAX : 0;
	engine->locator.processes = &engine->processes;
	engine->processes.hides_tasks = config->in_pid_namespace;
	engine->labeller.processes = &engine->processes;
	engine->labeller.keys = ~op_label_keys_separated_by(~config->separate);
	engine->locator.may_ask_about_kernel = true;
	engine->locator.may_run_thumb =
		!config->architecture || op_arch_runs_thumb(op_arch_of_uname(config->architecture));
	engine->locator.unknown = op_mapped_file_new(OP_IMAGE_UNKNOWN, OP_NAME_UNKNOWN);
	engine->locator.guest = op_mapped_file_new(OP_IMAGE_UNKNOWN, OP_NAME_GUEST);
	engine->not_sampled = op_mapped_file_new(OP_IMAGE_UNKNOWN, OP_NAME_NOT_SAMPLED);
	if (!engine->locator.unknown || !engine->locator.guest || !engine->not_sampled)
		return op_error_no_memory();
	*out = OP_MOVE(engine);
	return NULL;
}

void op_engine_free(struct op_engine *engine)
{
	if (!engine)
		return;
	op_waits_free(engine->waits);
	op_waiting_release(&engine->waiting);
	op_locator_release(&engine->locator);
	op_space_release(&engine->kernel_files);
	op_space_release(&engine->kernel_generated);
	op_cgroups_release(&engine->labeller.cgroups);
	op_processes_release(&engine->processes);
	op_tallies_release(&engine->tallies);
	op_mapped_file_free(engine->not_sampled);
	free(engine);
}

struct op_error *op_engine_add_event(struct op_engine *engine, const struct op_event *event,
				     uint32_t *number)
{
	struct op_counted_event counted = { .event = *event };
	OP_TRY(op_session_add_event(&engine->tallies.session, event, &counted.id));
	OP_TRY(op_vec_push(&engine->tallies.events, counted));
	if (number)
		*number = (uint32_t)engine->tallies.events.count - 1;
	return NULL;
}

struct op_error *op_engine_add_waits(struct op_engine *engine, uint64_t threshold_ns,
				     uint32_t *number)
{
	const struct op_event event = op_wait_event(threshold_ns);
	uint32_t own;
	OP_TRY(op_engine_add_event(engine, &event, &own));
	if (number)
		*number = own;
	return op_waits_new(engine, &engine->locator, &engine->labeller, &engine->tallies, own,
			    &engine->waits);
}

struct op_error *op_engine_caught_up(struct op_engine *engine, uint64_t time_ns)
{
	return engine->waits ? op_waits_caught_up(engine->waits, time_ns) : NULL;
}

const struct op_event *op_engine_event(const struct op_engine *engine, uint32_t number)
{
	return &engine->tallies.events.items[number].event;
}

struct op_error *op_engine_map_kernel(struct op_engine *engine, struct op_mapping mapping)
{
	op_mapping_cache_clear(&engine->cache);
	mapping.code->listed =
		op_strings_contain(engine->config.image_filter, op_mapped_file_path(mapping.code));
	if (!engine->locator.kernel_code && mapping.code->image.kind != OP_IMAGE_MODULE)
		op_mapped_file_assign(&engine->locator.kernel_code, mapping.code);
	OP_TRY(op_space_map(&engine->kernel_files, mapping));
	OP_TRY(op_space_map(&engine->locator.kernel, mapping));
	const struct op_space *generated = &engine->kernel_generated;
	for (size_t at = op_space_position(generated, mapping.start);
	     at < generated->mappings.count && generated->mappings.items[at].start < mapping.end;
	     at++)
		OP_TRY(op_space_map(&engine->locator.kernel, generated->mappings.items[at]));
	return NULL;
}

static struct op_error *combine_kernel_spaces(struct op_engine *engine)
{
	op_space_release(&engine->locator.kernel);
	OP_TRY(op_space_copy(&engine->locator.kernel, &engine->kernel_files));
	OP_VEC_EACH(mapping, &engine->kernel_generated.mappings)
		OP_TRY(op_space_map(&engine->locator.kernel, *mapping));
	return NULL;
}

static struct op_error *apply_kernel_symbol(struct op_engine *engine,
					    const struct op_kernel_symbol_record *symbol)
{
	struct op_space *generated = &engine->kernel_generated;
	const struct op_mapped_file *kernel = engine->locator.kernel_code;
	if (kernel && !strcmp(op_mapped_file_path(kernel), OP_NAME_NO_VMLINUX))
		return NULL; /* the whole kernel is to be one row */
	if (!*symbol->name) {
		const struct op_mapping *gone = op_space_find(generated, symbol->start);
		if (!gone)
			return NULL;
		op_mapped_file_free(gone->code);
		op_vec_splice(&generated->mappings, (size_t)(gone - generated->mappings.items), 1,
			      0);
		return combine_kernel_spaces(engine);
	}
	OP_SCOPED(op_mapped_file) code = op_mapped_file_of_kernel_symbol(symbol);
	if (!code)
		return op_error_no_memory();
	code->listed = op_strings_contain(engine->config.image_filter, symbol->name);
	const uint64_t length = OP_MIN(symbol->length, UINT64_MAX - symbol->start);
	const struct op_mapping mapping = { symbol->start, symbol->start + length, 0, code };
	OP_TRY(op_space_map(generated, mapping));
	return op_space_map(&engine->locator.kernel, mapping);
}

void op_engine_unmap_kernel(struct op_engine *engine)
{
	op_mapping_cache_clear(&engine->cache);
	op_space_release(&engine->kernel_files);
	op_error_free(combine_kernel_spaces(engine));
}

static __attribute__((noinline)) struct op_error *
locate_and_count(struct op_engine *engine, const struct op_record *record, bool *filtered)
{
	if (record->sample.event >= engine->tallies.events.count)
		return op_tallies_note(&engine->tallies, OP_NONE, OP_LEDGER_LOST_MALFORMED,
				       record->sample.samples);
	struct op_process *process;
	struct op_location location;
	struct op_sample_labels labels;
	const struct op_owner owner = op_owner_of_sample(record);
	struct op_error *err = op_locator_process(&engine->locator, record, &process);
	if (err || (err = op_labeller_label(&engine->labeller, &owner, process, &labels)) ||
	    (err = op_locate(&engine->locator, record, process, &labels, &location)))
		return op_tallies_leave_out(&engine->tallies, record, err);
	if (filtered)
		*filtered = location.filtered;
	if (location.filtered)
		return op_tallies_leave_out(&engine->tallies, record, NULL);
	if (location.needs_rules &&
	    op_waiting_add_for_rules(&engine->waiting, record, process, &labels, location.awaited))
		return NULL;
	if (location.located.stack_end == OP_STACK_COPY_EXHAUSTED)
		op_stack_demand_note_uncopied(&engine->locator.demand, record->tid,
					      record->sample.user);
	OP_TRY(op_waiting_add_or_count(&engine->waiting, &location, &engine->tallies));

	/* A process that has ended is never cached: samples can arrive after its exit record, and
	 * each one has to come this way in order to delay freeing it. */
	struct op_count_key key;
	if (op_sample_is_plain(&record->sample) && !location.needs_identity &&
	    (process ? process->threads.count : !record->pid) && location.mapping &&
	    op_tallies_would_repeat(&engine->tallies, &location.located, &key))
		op_mapping_cache_add(&engine->cache, record, location.mapping, key);
	return NULL;
}

/* The hot path. */
struct op_error *op_engine_consume_sample(struct op_engine *engine, const struct op_record *record,
					  bool *filtered)
{
	const struct op_sample_record *sample = &record->sample;
	struct op_count count = { .tally = { sample->samples, sample->period } };
	if (op_sample_is_plain(sample) &&
	    op_mapping_cache_find(&engine->cache, record, &count.key) &&
	    op_tallies_repeat(&engine->tallies, record, &count))
		return NULL;
	return locate_and_count(engine, record, filtered);
}

static struct op_error *count_unsampled(struct op_engine *engine, const struct op_record *record)
{
	const struct op_located sample = {
		.time_ns = record->time_ns,
		.application = engine->not_sampled,
		.event = record->unsampled.event,
		.untimed = true, /* it is the sum of the whole span */
		.has_stack = engine->config.stack_depth,
		.tally = { record->unsampled.samples, record->unsampled.period },
		.frame_count = 1,
		.frames = &(struct op_place){ .code = engine->not_sampled },
	};
	return op_tallies_count(&engine->tallies, &sample);
}

static struct op_error *count_burst(struct op_engine *engine, const struct op_record *record)
{
	const struct op_owner owner = { record->pid, record->tid, UINT32_MAX, OP_MODE_USER, 0 };
	struct op_process *process;
	struct op_sample_labels labels;
	struct op_location location;
	OP_TRY(op_locator_process(&engine->locator, record, &process));
	OP_TRY(op_labeller_label(&engine->labeller, &owner, process, &labels));
	OP_TRY(op_locate_burst(&engine->locator, record, process, &labels, &location));
	return location.filtered
		       ? NULL
		       : op_waiting_add_or_count(&engine->waiting, &location, &engine->tallies);
}

/* Frees the names and paths that nothing has any more. No sample is on its way meanwhile. */
static void collect_texts(struct op_engine *engine)
{
	struct op_text_pool *pool = &engine->processes.texts;
	if (!op_text_pool_is_due(pool) || engine->has_lent_texts)
		return;
	op_processes_keep_texts(&engine->processes);
	op_cgroups_keep_texts(&engine->labeller.cgroups, pool);
	op_waiting_keep_texts(&engine->waiting, pool);
	if (engine->waits)
		op_waits_keep_texts(engine->waits, pool);
	op_text_pool_collect(pool);
	op_tallies_forget_labels(&engine->tallies);
}

static __attribute__((noinline)) struct op_error *consume_other(struct op_engine *engine,
								const struct op_record *record)
{
	if (engine->waits)
		OP_TRY(op_waits_consume(engine->waits, record));
	if (op_record_is_sched(record))
		return NULL;
	op_mapping_cache_clear(&engine->cache);
	switch (record->kind) {
	case OP_RECORD_BURST:
		return count_burst(engine, record);
	case OP_RECORD_UNSAMPLED:
		return count_unsampled(engine, record);
	case OP_RECORD_FORK:
		OP_TRY(op_cgroups_before_fork(&engine->labeller.cgroups, &engine->processes,
					      record));
		return op_processes_apply(&engine->processes, record);
	case OP_RECORD_EXEC:
	case OP_RECORD_RENAME:
		collect_texts(engine);
		return op_processes_apply(&engine->processes, record);
	case OP_RECORD_MAPPING:
	case OP_RECORD_EXIT:
		return op_processes_apply(&engine->processes, record);
	case OP_RECORD_KERNEL_SYMBOL:
		return apply_kernel_symbol(engine, &record->kernel_symbol);
	case OP_RECORD_CGROUP:
		collect_texts(engine);
		return op_cgroups_add(&engine->labeller.cgroups, &engine->processes,
				      &record->cgroup);
	case OP_RECORD_LEDGER:
		if (record->ledger.tracking_broken)
			op_processes_distrust(&engine->processes);
		return op_tallies_note(&engine->tallies, record->ledger.event, record->ledger.item,
				       record->ledger.value);
	default:
		return NULL;
	}
}

struct op_error *op_engine_consume(void *engine, const struct op_record *record)
{
	return record->kind == OP_RECORD_SAMPLE ? op_engine_consume_sample(engine, record, NULL)
						: consume_other(engine, record);
}

struct op_engine_mappings op_engine_mappings(const struct op_engine *engine, uint32_t pid)
{
	const struct op_process *process = op_table_find(&engine->processes.table, &pid);
	return (struct op_engine_mappings){
		.kernel = &engine->locator.kernel,
		.user = process ? &process->space : NULL,
		.program = process && process->program ? process->program
						       : engine->locator.kernel_code,
	};
}

struct op_error *op_engine_labels(struct op_engine *engine, struct op_owner owner,
				  struct op_sample_labels *out)
{
	engine->has_lent_texts = true;
	return op_labeller_label(&engine->labeller, &owner,
				 op_table_find(&engine->processes.table, &owner.pid), out);
}

struct op_error *op_engine_count(struct op_engine *engine, const struct op_located *sample)
{
	if (sample->tally.samples)
		op_engine_drop_times(engine);
	return op_tallies_count(&engine->tallies, sample);
}

struct op_error *op_engine_read_process(struct op_engine *engine, uint32_t pid)
{
	struct op_process *process;
	return op_processes_get(&engine->processes, pid, &process);
}

void op_engine_forget_processes(struct op_engine *engine)
{
	op_mapping_cache_clear(&engine->cache);
	op_processes_forget(&engine->processes);
	op_space_release(&engine->kernel_generated);
	op_error_free(combine_kernel_spaces(engine));
}

struct op_error *op_engine_identified(struct op_mapped_file *code, const struct op_image *image,
				      uint64_t valid_from_ns)
{
	code->state = OP_MAPPED_UNIDENTIFIED;
	if (!image)
		return NULL;
	const enum op_image_kind kind = code->image.kind;
	struct op_error *err = op_image_absorb(&code->image, image);
	code->image.kind = kind;
	code->image_key = op_image_key(&code->image);
	code->valid_from_ns = valid_from_ns;
	if (!err)
		code->state = OP_MAPPED_IDENTIFIED;
	return err;
}

struct op_error *op_engine_advance(struct op_engine *engine, uint64_t now_ns)
{
	op_mapping_cache_clear(&engine->cache);
	engine->locator.may_ask_about_kernel = true;
	op_processes_advance(&engine->processes, now_ns);
	collect_texts(engine);
	const uint64_t give_up_ns = now_ns - OP_MIN(now_ns, MOST_WAIT_NS);
	if (engine->waits)
		OP_TRY(op_waits_retry(engine->waits, give_up_ns));
	return op_waiting_retry(&engine->waiting, give_up_ns, &engine->locator, &engine->tallies);
}

void op_engine_set_boot_offset(struct op_engine *engine, uint64_t offset_ns)
{
	engine->tallies.boot_offset_ns = offset_ns;
}

uint64_t op_engine_boot_ns(const struct op_engine *engine, uint64_t record_ns)
{
	return record_ns + engine->tallies.boot_offset_ns;
}

struct op_error *op_engine_mark(struct op_engine *engine, uint64_t boot_ns, const char *text)
{
	struct op_mark mark = { .time_ns = boot_ns };
	OP_TRY(op_vec_reserve(&engine->tallies.session.timeline.marks, 1));
	OP_TRY(op_text_set(&mark.text, text));
	return op_vec_push(&engine->tallies.session.timeline.marks, mark);
}

void op_engine_keep_detail(struct op_engine *engine, uint64_t start_ns, uint64_t end_ns)
{
	struct op_sample_log *log = engine->tallies.session.log;
	if (!log || start_ns >= end_ns)
		return;
	start_ns = op_engine_boot_ns(engine, end_ns - OP_MIN(end_ns - start_ns, MOST_STALL_NS));
	end_ns = op_engine_boot_ns(engine, end_ns) + OP_SECOND_NS - 1;
	const struct op_wanted_time stall = { start_ns - start_ns % OP_SECOND_NS,
					      end_ns - end_ns % OP_SECOND_NS, OP_INTEREST_UNUSUAL };

	/* One stall holds up many threads, and is paid for once. */
	const uint64_t shared_from_ns = OP_MAX(stall.start_ns, engine->last_stall.start_ns);
	const uint64_t shared_to_ns = OP_MIN(stall.end_ns, engine->last_stall.end_ns);
	const uint64_t new_ns = stall.end_ns - stall.start_ns -
				(shared_to_ns - OP_MIN(shared_from_ns, shared_to_ns));
	const uint64_t paid_ns =
		OP_MAX(engine->stalls_paid_ns, stall.end_ns) + new_ns * STALL_TIME_DIVISOR;
	if (!new_ns || paid_ns - stall.end_ns > STALL_ALLOWANCE_NS * STALL_TIME_DIVISOR)
		return;
	op_error_free(op_vec_push(&log->wanted, stall));
	engine->stalls_paid_ns = paid_ns;
	engine->last_stall = stall;
}

void op_engine_drop_times(struct op_engine *engine)
{
	if (engine->tallies.session.log)
		engine->tallies.session.log->incomplete = true;
}

bool op_engine_is_waiting(const struct op_engine *engine, uint64_t up_to_ns)
{
	return op_waiting_has_up_to(&engine->waiting, up_to_ns) ||
	       (engine->waits && op_waits_is_waiting(engine->waits, up_to_ns));
}

const struct op_session *op_engine_counts(const struct op_engine *engine)
{
	return &engine->tallies.session;
}

struct op_stack_demand *op_engine_stack_demand(struct op_engine *engine)
{
	return &engine->locator.demand;
}

struct op_engine_totals op_engine_totals(const struct op_engine *engine)
{
	return engine->tallies.totals;
}

struct op_error *op_engine_cut(struct op_engine *engine, const struct op_recording *recording,
			       const struct op_span *span, struct op_session *out)
{
	op_mapping_cache_clear(&engine->cache);
	if (engine->waits)
		OP_TRY(op_waits_flush(engine->waits));
	return op_tallies_cut(&engine->tallies, recording, span, out);
}
