#include "daemon/recorder/pipeline.h"

#include "daemon/recorder/origin.h"
#include "daemon/task/procfs.h"
#include "libop/base/clock.h"

/* On the records' clock. */
static uint64_t now_ns(const struct op_pipeline *pipeline)
{
	return op_clock_ns(CLOCK_MONOTONIC) + pipeline->clock_skew_ns;
}

static struct op_error *identify(void *self, struct op_mapped_file *code, struct op_mapped_at where)
{
	const struct op_pipeline *pipeline = self;
	return op_file_opener_ask(pipeline->opener, code, NULL, where, now_ns(pipeline));
}

static struct op_error *find_jit_files(void *self, struct op_mapped_file *code,
				       const struct op_mapped_file *jitdump,
				       struct op_mapped_at where)
{
	const struct op_pipeline *pipeline = self;
	return op_file_opener_ask(pipeline->opener, code, jitdump, where, now_ns(pipeline));
}

static struct op_error *find_rules(void *self, struct op_mapped_file *code, uint64_t offset,
				   struct op_mapped_at where, const struct op_rule_page **page)
{
	const struct op_pipeline *pipeline = self;
	return op_rule_cache_look_up(pipeline->rule_cache, code, offset, where, page);
}

static struct op_error *read_process(void *self, uint32_t pid, op_record_fn *emit, void *argument)
{
	(void)self;
	return op_procfs_read_process(pid, emit, argument);
}

static struct op_error *look_at_modules(void *self)
{
	const struct op_pipeline *pipeline = self;
	return op_kernel_map_refresh(pipeline->kernel_map);
}

struct op_error *op_pipeline_describe(struct op_pipeline *pipeline)
{
	const struct op_recorder_config *config = pipeline->config;
	const struct op_strings *notes = &pipeline->recording.notes;
	OP_TRY(op_sampler_describe(pipeline->sampler, &pipeline->recording));
	for (; pipeline->note_count < notes->count; pipeline->note_count++)
		if (config->log)
			config->log(config->log_argument, notes->items[pipeline->note_count]);
	return NULL;
}

static struct op_error *learn_events(struct op_pipeline *pipeline)
{
	if (pipeline->event_count == op_sampler_event_count(pipeline->sampler))
		return NULL;
	for (; pipeline->event_count < op_sampler_event_count(pipeline->sampler);
	     pipeline->event_count++) {
		const struct op_event *event =
			op_sampler_event(pipeline->sampler, pipeline->event_count);
		OP_TRY(op_engine_add_event(pipeline->engine, event, NULL));
		if (event->kernel)
			OP_TRY(op_kernel_map_note_if_hidden(pipeline->kernel_map,
							    &pipeline->recording));
	}
	return op_pipeline_describe(pipeline);
}

struct op_error *op_pipeline_open(struct op_pipeline *pipeline,
				  const struct op_recorder_config *config)
{
	pipeline->config = config;
	OP_TRY(op_origin_describe(config, &pipeline->recording));
	OP_TRY(op_branching_open(&pipeline->branching, config, &pipeline->recording.notes,
				 &pipeline->sampler));
	const struct op_engine_config engine = {
		.host = { pipeline, identify, find_jit_files, read_process, find_rules,
			  look_at_modules },
		.uuid = pipeline->recording.uuid,
		.architecture = pipeline->recording.architecture,
		.separate = config->separate,
		.stack_depth = config->sampler.stack_depth,
		.image_filter = &config->image_filter,
	};
	OP_TRY(op_engine_new(&engine, &pipeline->engine));
	OP_TRY(op_kernel_map_new(config, pipeline->engine, &pipeline->recording,
				 &pipeline->kernel_map));
	OP_TRY(op_file_opener_new(&pipeline->opener));
	if (config->sampler.stack_depth)
		OP_TRY(op_rule_cache_new(&pipeline->rule_cache));
	OP_TRY(learn_events(pipeline));
	return op_branching_attach(&pipeline->branching, pipeline->engine);
}

void op_pipeline_release(struct op_pipeline *pipeline)
{
	op_sampler_free(pipeline->sampler);
	op_branching_release(&pipeline->branching);
	op_file_opener_free(pipeline->opener);
	op_rule_cache_free(pipeline->rule_cache);
	op_kernel_map_free(pipeline->kernel_map);
	op_engine_free(pipeline->engine);
	op_mapped_file_free(pipeline->not_sampled);
	op_name_file_cache_release(&pipeline->name_files);
	op_order_release(&pipeline->order);
	op_recording_release(&pipeline->recording);
}

/* The second pass brings in whatever caused the records of the first: see order.h. */
static struct op_error *drain_twice(struct op_pipeline *pipeline, uint64_t *limit_ns)
{
	OP_TRY(op_sampler_drain(pipeline->sampler, &pipeline->order));
	*limit_ns = pipeline->sampling ? pipeline->order.latest_ns : UINT64_MAX;
	return op_sampler_drain(pipeline->sampler, &pipeline->order);
}

static struct op_error *read_rings(struct op_pipeline *pipeline, op_record_fn *consume)
{
	struct op_order *order = &pipeline->order;
	const bool monotonic = op_sampler_has_monotonic_time(pipeline->sampler);
	const uint64_t before_ns = order->latest_ns;
	OP_TRY(learn_events(pipeline));
	if (monotonic || before_ns) { /* the engine must know the time before it sees a sample */
		OP_TRY(op_engine_advance(pipeline->engine, now_ns(pipeline)));
		order->shortcut = (struct op_shortcut){ consume, &pipeline->branching };
	}
	uint64_t limit_ns;
	struct op_error *err = drain_twice(pipeline, &limit_ns);
	order->shortcut.consume = NULL;
	OP_TRY(err);
	if (order->latest_ns != before_ns && !monotonic)
		pipeline->clock_skew_ns = order->latest_ns - op_clock_ns(CLOCK_MONOTONIC);

	OP_TRY(op_engine_advance(pipeline->engine, now_ns(pipeline)));
	return op_order_deliver(order, limit_ns, consume, &pipeline->branching);
}

struct op_error *op_pipeline_read(struct op_pipeline *pipeline)
{
	return read_rings(pipeline, op_branching_consume);
}

struct op_error *op_intake_tend_bursts(struct op_pipeline *pipeline)
{
	struct op_bursts *bursts = pipeline->branching.bursts;
	const uint64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	if (op_clock_ns(CLOCK_MONOTONIC) >= op_bursts_due_ns(bursts))
		OP_TRY(op_pipeline_read(pipeline));
	OP_TRY(op_bursts_tend(bursts, &pipeline->order, pipeline->clock_skew_ns));
	if (pipeline->order.queue.count)
		OP_TRY(op_pipeline_read(pipeline));
	op_bursts_charge(bursts, op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
	return NULL;
}

struct op_error *op_pipeline_collect(struct op_pipeline *pipeline)
{
	OP_TRY(op_file_opener_collect(pipeline->opener, &pipeline->name_files));
	if (pipeline->rule_cache)
		op_rule_cache_collect(pipeline->rule_cache);
	return op_engine_advance(pipeline->engine, now_ns(pipeline));
}

static struct op_error *adopt(void *engine, uint32_t pid)
{
	return op_engine_read_process(engine, pid);
}

static struct op_error *consume_all_but_samples(void *branching, const struct op_record *record)
{
	return record->kind == OP_RECORD_SAMPLE ? NULL : op_branching_consume(branching, record);
}

/* The events are on before /proc is read, so that no fork or mapping falls between the two. The
 * profile begins after that: an earlier sample may have run what /proc no longer shows. */
static struct op_error *learn_processes(struct op_pipeline *pipeline)
{
	const struct op_sampler_request *request = &pipeline->config->sampler;
	OP_TRY(op_engine_advance(pipeline->engine, now_ns(pipeline)));
	if (request->start_on_exec)
		return NULL;
	OP_TRY(request->pid ? adopt(pipeline->engine, (uint32_t)request->pid)
			    : op_procfs_each_id("/proc", adopt, pipeline->engine));
	return read_rings(pipeline, consume_all_but_samples);
}

struct op_error *op_pipeline_start(struct op_pipeline *pipeline)
{
	OP_TRY(op_sampler_start(pipeline->sampler));
	pipeline->sampling = true;
	OP_TRY(learn_processes(pipeline));
	return op_pipeline_describe(pipeline);
}

/* What the sampler could not see is counted as samples of a pseudo-image, in the span that is
 * open, so that every other row has its true share. */
static struct op_error *count_unsampled(struct op_pipeline *pipeline)
{
	for (struct op_unsampled missed; op_sampler_take_unsampled(pipeline->sampler, &missed);) {
		OP_TRY(learn_events(pipeline));
		const struct op_record record = {
			.kind = OP_RECORD_UNSAMPLED,
			.time_ns = now_ns(pipeline),
			.unsampled = { op_branching_engine_event(&pipeline->branching,
								 missed.event),
				       missed.tally.samples, missed.tally.period }
		};
		OP_TRY(op_engine_consume(pipeline->engine, &record));
	}
	return NULL;
}

struct op_error *op_pipeline_stop(struct op_pipeline *pipeline)
{
	op_sampler_stop(pipeline->sampler);
	pipeline->sampling = false;
	if (pipeline->branching.bursts)
		op_error_free(op_bursts_pause(pipeline->branching.bursts, &pipeline->order));
	/* For the last losses. Whether sampling could go on no longer matters. */
	op_error_free(op_sampler_monitor(pipeline->sampler, &pipeline->order));
	struct op_error *err = op_pipeline_read(pipeline);
	op_engine_forget_processes(pipeline->engine);
	return err ? err : count_unsampled(pipeline);
}

struct op_error *op_intake_tend(struct op_pipeline *pipeline)
{
	OP_TRY(op_pipeline_read(pipeline)); /* by the shortcut, which tending does not have */
	OP_TRY(op_sampler_monitor(pipeline->sampler, &pipeline->order));
	OP_TRY(count_unsampled(pipeline));

	/* A module that is being sampled may have given its place to another. */
	const uint64_t in_modules = op_engine_totals(pipeline->engine).in_modules;
	const bool sampled = in_modules != pipeline->in_modules;
	pipeline->in_modules = in_modules;
	return sampled ? op_kernel_map_refresh(pipeline->kernel_map) : NULL;
}
