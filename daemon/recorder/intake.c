#include "daemon/recorder/intake.h"

#include "daemon/recorder/origin.h"
#include "daemon/recorder/procfs.h"
#include "libop/base/clock.h"

/* On the records' clock. */
static uint64_t now_ns(const struct op_intake *intake)
{
	return op_clock_ns(CLOCK_MONOTONIC) + intake->clock_skew_ns;
}

static struct op_error *identify(void *self, struct op_code *code, struct op_sighting where)
{
	const struct op_intake *intake = self;
	return op_scout_ask(intake->scout, code, NULL, where, now_ns(intake));
}

static struct op_error *find_jit_files(void *self, struct op_code *code,
				       const struct op_code *jitdump, struct op_sighting where)
{
	const struct op_intake *intake = self;
	return op_scout_ask(intake->scout, code, jitdump, where, now_ns(intake));
}

static struct op_error *find_rules(void *self, struct op_code *code, uint64_t offset,
				   struct op_sighting where, const struct op_rule_page **page)
{
	const struct op_intake *intake = self;
	return op_rulebook_look_up(intake->rulebook, code, offset, where, page);
}

static struct op_error *read_process(void *self, uint32_t pid, op_record_fn *emit, void *argument)
{
	(void)self;
	return op_procfs_read_process(pid, emit, argument);
}

static struct op_error *look_at_modules(void *self)
{
	const struct op_intake *intake = self;
	return op_kernel_map_refresh(intake->kernel_map);
}

struct op_error *op_intake_describe(struct op_intake *intake)
{
	const struct op_recorder_config *config = intake->config;
	const struct op_strings *notes = &intake->recording.notes;
	OP_TRY(op_sampler_describe(intake->sampler, &intake->recording));
	for (; intake->note_count < notes->count; intake->note_count++)
		if (config->log)
			config->log(config->log_argument, notes->items[intake->note_count]);
	return NULL;
}

static struct op_error *learn_events(struct op_intake *intake)
{
	if (intake->event_count == op_sampler_event_count(intake->sampler))
		return NULL;
	for (; intake->event_count < op_sampler_event_count(intake->sampler);
	     intake->event_count++) {
		const struct op_event *event =
			op_sampler_event(intake->sampler, intake->event_count);
		OP_TRY(op_engine_add_event(intake->engine, event));
		if (event->kernel)
			OP_TRY(op_kernel_map_note_if_hidden(intake->kernel_map,
							    &intake->recording));
	}
	return op_intake_describe(intake);
}

struct op_error *op_intake_open(struct op_intake *intake, const struct op_recorder_config *config)
{
	intake->config = config;
	OP_TRY(op_origin_describe(config, &intake->recording));
	OP_TRY(op_branching_open(&intake->branching, config, &intake->recording.notes,
				 &intake->sampler));
	const struct op_engine_config engine = {
		.host = { intake, identify, find_jit_files, read_process, find_rules,
			  look_at_modules },
		.uuid = intake->recording.uuid,
		.architecture = intake->recording.architecture,
		.separate = config->separate,
		.stack_depth = config->sampler.stack_depth,
		.image_filter = &config->image_filter,
	};
	OP_TRY(op_engine_new(&engine, &intake->engine));
	OP_TRY(op_kernel_map_new(config, intake->engine, &intake->recording, &intake->kernel_map));
	OP_TRY(op_scout_new(&intake->scout));
	if (config->sampler.stack_depth)
		OP_TRY(op_rulebook_new(&intake->rulebook));
	OP_TRY(learn_events(intake));
	return op_branching_attach(&intake->branching, intake->engine);
}

void op_intake_release(struct op_intake *intake)
{
	op_sampler_free(intake->sampler);
	op_branching_release(&intake->branching);
	op_scout_free(intake->scout);
	op_rulebook_free(intake->rulebook);
	op_kernel_map_free(intake->kernel_map);
	op_engine_free(intake->engine);
	op_code_free(intake->not_sampled);
	op_keeper_release(&intake->keeper);
	op_order_release(&intake->order);
	op_recording_release(&intake->recording);
}

/* The second pass brings in whatever caused the records of the first: see order.h. */
static struct op_error *drain_twice(struct op_intake *intake, uint64_t *limit_ns)
{
	OP_TRY(op_sampler_drain(intake->sampler, &intake->order));
	*limit_ns = intake->sampling ? intake->order.latest_ns : UINT64_MAX;
	return op_sampler_drain(intake->sampler, &intake->order);
}

static struct op_error *read_rings(struct op_intake *intake, op_record_fn *consume)
{
	struct op_order *order = &intake->order;
	const bool monotonic = op_sampler_has_monotonic_time(intake->sampler);
	const uint64_t before_ns = order->latest_ns;
	OP_TRY(learn_events(intake));
	if (monotonic || before_ns) { /* the engine must know the time before it sees a sample */
		OP_TRY(op_engine_advance(intake->engine, now_ns(intake)));
		order->shortcut = (struct op_shortcut){ consume, &intake->branching };
	}
	uint64_t limit_ns;
	struct op_error *err = drain_twice(intake, &limit_ns);
	order->shortcut.consume = NULL;
	OP_TRY(err);
	if (order->latest_ns != before_ns && !monotonic)
		intake->clock_skew_ns = order->latest_ns - op_clock_ns(CLOCK_MONOTONIC);

	OP_TRY(op_engine_advance(intake->engine, now_ns(intake)));
	return op_order_deliver(order, limit_ns, consume, &intake->branching);
}

struct op_error *op_intake_read(struct op_intake *intake)
{
	return read_rings(intake, op_branching_consume);
}

struct op_error *op_intake_tend_bursts(struct op_intake *intake)
{
	struct op_bursts *bursts = intake->branching.bursts;
	const uint64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	if (op_clock_ns(CLOCK_MONOTONIC) >= op_bursts_due_ns(bursts))
		OP_TRY(op_intake_read(intake));
	OP_TRY(op_bursts_tend(bursts, &intake->order, intake->clock_skew_ns));
	if (intake->order.queue.count)
		OP_TRY(op_intake_read(intake));
	op_bursts_charge(bursts, op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
	return NULL;
}

struct op_error *op_intake_collect(struct op_intake *intake)
{
	OP_TRY(op_scout_collect(intake->scout, &intake->keeper));
	if (intake->rulebook)
		op_rulebook_collect(intake->rulebook);
	return op_engine_advance(intake->engine, now_ns(intake));
}

static struct op_error *adopt(void *engine, uint32_t pid)
{
	return op_engine_adopt(engine, pid);
}

static struct op_error *consume_all_but_samples(void *branching, const struct op_record *record)
{
	return record->kind == OP_RECORD_SAMPLE ? NULL : op_branching_consume(branching, record);
}

/* The events are on before /proc is read, so that no fork or mapping falls between the two. The
 * profile begins after that: an earlier sample may have run what /proc no longer shows. */
static struct op_error *learn_processes(struct op_intake *intake)
{
	const struct op_sampler_request *request = &intake->config->sampler;
	OP_TRY(op_engine_advance(intake->engine, now_ns(intake)));
	if (request->start_on_exec)
		return NULL;
	OP_TRY(request->pid ? adopt(intake->engine, (uint32_t)request->pid)
			    : op_procfs_each_id("/proc", adopt, intake->engine));
	return read_rings(intake, consume_all_but_samples);
}

struct op_error *op_intake_start(struct op_intake *intake)
{
	OP_TRY(op_sampler_start(intake->sampler));
	intake->sampling = true;
	OP_TRY(learn_processes(intake));
	return op_intake_describe(intake);
}

/* What the sampler could not see is counted as samples of a pseudo-image, in the span that is
 * open, so that every other row has its true share. */
static struct op_error *count_unsampled(struct op_intake *intake)
{
	for (struct op_unsampled missed; op_sampler_take_unsampled(intake->sampler, &missed);) {
		OP_TRY(learn_events(intake));
		if (!intake->not_sampled)
			intake->not_sampled = op_code_new(OP_IMAGE_UNKNOWN, OP_NAME_NOT_SAMPLED);
		OP_AUTO_FREE struct op_located *sample =
			malloc(sizeof *sample + sizeof *sample->places);
		if (!intake->not_sampled || !sample)
			return op_error_no_memory();
		*sample = (struct op_located){
			.time_ns = now_ns(intake),
			.tally = missed.tally,
			.event = op_branching_engine_event(&intake->branching, missed.event),
			.tgid = OP_NONE,
			.tid = OP_NONE,
			.cpu = OP_NONE,
			.frame_count = 1,
			.has_stack = intake->config->sampler.stack_depth,
			.application = intake->not_sampled,
		};
		sample->places[0] = (struct op_place){ .code = intake->not_sampled };
		OP_TRY(op_engine_count(intake->engine, sample, 1));
	}
	return NULL;
}

struct op_error *op_intake_stop(struct op_intake *intake)
{
	op_sampler_stop(intake->sampler);
	intake->sampling = false;
	if (intake->branching.bursts)
		op_error_free(op_bursts_pause(intake->branching.bursts, &intake->order));
	/* For the last losses. Whether sampling could go on no longer matters. */
	op_error_free(op_sampler_tend(intake->sampler, &intake->order));
	struct op_error *err = op_intake_read(intake);
	op_engine_forget_processes(intake->engine);
	return err ? err : count_unsampled(intake);
}

struct op_error *op_intake_tend(struct op_intake *intake)
{
	OP_TRY(op_intake_read(intake)); /* by the shortcut, which tending does not have */
	OP_TRY(op_sampler_tend(intake->sampler, &intake->order));
	OP_TRY(count_unsampled(intake));

	/* A module that is being sampled may have given its place to another. */
	const uint64_t in_modules = op_engine_totals(intake->engine).in_modules;
	const bool sampled = in_modules != intake->in_modules;
	intake->in_modules = in_modules;
	return sampled ? op_kernel_map_refresh(intake->kernel_map) : NULL;
}
