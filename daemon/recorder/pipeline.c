#include "daemon/recorder/pipeline.h"

#include <errno.h>

#include "daemon/recorder/origin.h"
#include "daemon/source/bursts/bursts.h"
#include "daemon/source/waits/source.h"
#include "daemon/task/synthesize.h"
#include "libop/base/clock.h"
#include "libop/kernel/procfs.h"

/* Every live source. The rings come first: they are always there, and set the clock. */
static const struct op_live_type *const live_types[] = {
	&op_rings_source,
	&op_bursts_source,
	&op_waits_source,
};

/* The kernel wakes us only when a ring is half full, so quiet rings are read on a timer. It is
 * short enough that most sampled processes are still alive. */
#define READ_INTERVAL_NS (100 * OP_MILLISECOND_NS)
#define MONITOR_INTERVAL_NS (500 * OP_MILLISECOND_NS)

/* In the poll set, the caller's descriptors follow these, and then come those of each source. */
enum {
	POLL_OPENER,
	POLL_RULE_CACHE,
	POLL_WRITER,
	POLL_OWN_COUNT
};

static const struct op_live_type *type_of(const struct op_source *source)
{
	return (const struct op_live_type *)source->type; /* which is its first member */
}

static uint64_t record_clock_ns(const struct op_pipeline *pipeline)
{
	return op_clock_ns(CLOCK_MONOTONIC) + pipeline->live.clock_skew_ns;
}

/* The engine's host. */

static struct op_error *ask_opener(void *self, struct op_mapped_file *code,
				   const struct op_mapped_file *jitdump, struct op_mapped_at where)
{
	const struct op_pipeline *pipeline = self;
	return op_file_opener_ask(pipeline->opener, code, jitdump, where,
				  record_clock_ns(pipeline));
}

static struct op_error *identify(void *self, struct op_mapped_file *code, struct op_mapped_at where)
{
	return ask_opener(self, code, NULL, where);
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
	return op_synthesize_process(pid, emit, argument);
}

static struct op_error *check_modules(void *self)
{
	struct op_pipeline *pipeline = self;
	return op_kernel_map_refresh(&pipeline->kernel_map);
}

static const char *cgroup_of_id(void *self, uint64_t id, uint32_t tid)
{
	struct op_pipeline *pipeline = self;
	return op_cgroup_finder_by_id(&pipeline->cgroups, id, tid);
}

static const char *cgroup_of_thread(void *self, uint32_t tid, const char *before, bool ids_work)
{
	struct op_pipeline *pipeline = self;
	return op_cgroup_finder_by_thread(&pipeline->cgroups, tid, before, ids_work);
}

/* Opening. */

/* Brings the recording up to date, and logs its new notes. */
static struct op_error *describe(struct op_pipeline *pipeline)
{
	struct op_recording *recording = &pipeline->live.recording;
	const struct op_sampler *sampler = pipeline->sampler;
	while (pipeline->event_count < op_sampler_event_count(sampler))
		if (op_sampler_event(sampler, pipeline->event_count++)->kernel)
			OP_TRY(op_kernel_map_note_if_hidden(&pipeline->kernel_map, recording));
	OP_VEC_EACH(source, &pipeline->sources.list)
		if (type_of(source)->describe)
			OP_TRY(type_of(source)->describe(source->self, recording));
	while (pipeline->note_count < recording->notes.count)
		op_recorder_log(pipeline->config, recording->notes.items[pipeline->note_count++]);
	return NULL;
}

struct op_error *op_pipeline_open(const struct op_recorder_config *config, struct op_pipeline **out)
{
	OP_SCOPED(op_pipeline) pipeline = calloc(1, sizeof *pipeline);
	if (!pipeline)
		return op_error_no_memory();
	pipeline->config = config;
	pipeline->live.request = &config->request;
	struct op_recording *recording = &pipeline->live.recording;
	OP_TRY(op_origin_describe(config, recording));
	for (size_t i = 0; i < OP_COUNT_OF(live_types); i++) {
		void *self = NULL;
		OP_TRY(live_types[i]->open(&pipeline->live, &self));
		if (self)
			OP_TRY(op_sources_add(&pipeline->sources, &live_types[i]->source, self));
	}
	pipeline->sampler = pipeline->sources.list.items[0].self;

	op_record_clock_init(&pipeline->clock, pipeline->live.monotonic_time);
	if (pipeline->live.monotonic_time)
		pipeline->live.clock_skew_ns = -pipeline->clock.shift_ns;
	OP_TRY(op_cgroup_finder_init(&pipeline->cgroups, pipeline->live.has_cgroup_ids));
	const struct op_engine_config engine = {
		.host = { pipeline, identify, ask_opener, read_process, find_rules, check_modules,
			  pipeline->cgroups.by_id ? cgroup_of_id : NULL,
			  pipeline->cgroups.by_thread ? cgroup_of_thread : NULL },
		.in_pid_namespace = op_procfs_in_namespace("", OP_NAMESPACE_PID),
		.uuid = recording->uuid,
		.architecture = recording->architecture,
		.separate = recording->separate,
		.stack_depth = config->request.stack_depth,
		.image_filter = &config->request.image_filter,
		.logs_samples = true,
		.own_pid = op_request_is_system_wide(&config->request) ? (uint32_t)getpid() : 0,
	};
	OP_TRY(op_engine_new(&engine, &pipeline->engine));
	pipeline->sources.engine = pipeline->engine;
	OP_TRY(op_kernel_map_init(&pipeline->kernel_map, &config->settings, pipeline->engine,
				  recording->uuid));
	OP_TRY(op_file_opener_new(&pipeline->opener));
	if (config->request.stack_depth)
		OP_TRY(op_rule_cache_new(&pipeline->rule_cache));
	OP_TRY(op_sources_add_events(&pipeline->sources));
	OP_TRY(describe(pipeline));
	*out = OP_MOVE(pipeline);
	return NULL;
}

void op_pipeline_free(struct op_pipeline *pipeline)
{
	if (!pipeline)
		return;
	op_sources_release(&pipeline->sources);
	op_file_opener_free(pipeline->opener);
	op_rule_cache_free(pipeline->rule_cache);
	op_kernel_map_release(&pipeline->kernel_map);
	op_engine_free(pipeline->engine);
	op_cgroup_finder_release(&pipeline->cgroups);
	op_name_file_cache_release(&pipeline->name_files);
	op_recording_release(&pipeline->live.recording);
	op_vec_release(&pipeline->polled);
	free(pipeline);
}

/* Reading. */

struct reading {
	enum op_drain why;
	bool monitor;
	bool drop_samples;
};

static struct op_error *consume_all_but_samples(void *sources, const struct op_record *record)
{
	return record->kind == OP_RECORD_SAMPLE ? NULL : op_sources_consume(sources, record);
}

/* The second pass brings in whatever caused the records of the first: see order.h. */
static struct op_error *drain_twice(struct op_pipeline *pipeline, struct reading how,
				    uint64_t *limit_ns)
{
	struct op_sources *sources = &pipeline->sources;
	OP_VEC_EACH(source, &sources->list)
		if (how.monitor && type_of(source)->monitor)
			OP_TRY(type_of(source)->monitor(source->self, &sources->order));
	OP_TRY(op_sources_drain(sources, how.why));
	*limit_ns = pipeline->sampling ? sources->order.latest_ns : UINT64_MAX;
	return op_sources_drain(sources, OP_DRAIN_READY);
}

/* Gives the engine all that the sources had before the call. */
static struct op_error *read_sources(struct op_pipeline *pipeline, struct reading how)
{
	op_record_fn *consume = how.drop_samples ? consume_all_but_samples : op_sources_consume;
	struct op_order *order = &pipeline->sources.order;
	const bool monotonic = pipeline->live.monotonic_time;
	const uint64_t before_ns = order->latest_ns;
	op_engine_set_boot_offset(pipeline->engine, op_record_clock_boot_offset(&pipeline->clock));
	if (monotonic || before_ns) { /* the engine must know the time before it sees a sample */
		OP_TRY(op_engine_advance(pipeline->engine, record_clock_ns(pipeline)));
		order->shortcut = (struct op_shortcut){ consume, &pipeline->sources };
	}
	uint64_t limit_ns = 0;
	struct op_error *err = drain_twice(pipeline, how, &limit_ns);
	order->shortcut.consume = NULL;
	OP_TRY(err);
	pipeline->read_boot_ns = op_clock_ns(CLOCK_BOOTTIME);
	if (order->latest_ns != before_ns && !monotonic) {
		pipeline->live.clock_skew_ns = order->latest_ns - op_clock_ns(CLOCK_MONOTONIC);
		op_record_clock_observe(&pipeline->clock, order->latest_ns, pipeline->read_boot_ns);
		op_engine_set_boot_offset(pipeline->engine,
					  op_record_clock_boot_offset(&pipeline->clock));
	}

	OP_TRY(op_engine_advance(pipeline->engine, record_clock_ns(pipeline)));
	OP_TRY(op_order_deliver(order, limit_ns, consume, &pipeline->sources));
	OP_VEC_EACH(source, &pipeline->sources.list)
		if (type_of(source)->delivered)
			OP_TRY(type_of(source)->delivered(source->self));
	const bool new_events = pipeline->event_count < op_sampler_event_count(pipeline->sampler);
	return new_events ? describe(pipeline) : NULL;
}

/* A module that is being sampled may have been replaced by another at the same address. */
static struct op_error *check_sampled_modules(struct op_pipeline *pipeline)
{
	const uint64_t before = pipeline->in_modules;
	pipeline->in_modules = op_engine_totals(pipeline->engine).in_modules;
	return pipeline->in_modules != before ? check_modules(pipeline) : NULL;
}

static struct op_error *learn_process(void *engine, uint32_t pid)
{
	return op_engine_read_process(engine, pid);
}

/* The events are on before /proc is read, so that no fork or mapping falls between the two. The
 * profile begins after that: an earlier sample may have run what /proc no longer shows. */
static struct op_error *learn_processes(struct op_pipeline *pipeline)
{
	const struct op_live_request *request = pipeline->live.request;
	OP_TRY(op_engine_advance(pipeline->engine, record_clock_ns(pipeline)));
	if (request->start_on_exec)
		return NULL;
	OP_TRY(request->pid ? learn_process(pipeline->engine, (uint32_t)request->pid)
			    : op_procfs_each_id("/proc", learn_process, pipeline->engine));
	for (size_t i = 0; i < request->more_pid_count; i++)
		OP_TRY(learn_process(pipeline->engine, (uint32_t)request->more_pids[i]));
	return read_sources(pipeline, (struct reading){ .drop_samples = true });
}

static void stop_sources(const struct op_pipeline *pipeline)
{
	OP_VEC_EACH(source, &pipeline->sources.list)
		if (type_of(source)->stop)
			type_of(source)->stop(source->self);
}

struct op_error *op_pipeline_start(struct op_pipeline *pipeline)
{
	OP_VEC_EACH(source, &pipeline->sources.list) {
		struct op_error *err =
			type_of(source)->start ? type_of(source)->start(source->self) : NULL;
		if (err) {
			stop_sources(pipeline);
			return err;
		}
	}
	pipeline->sampling = true;
	OP_TRY(learn_processes(pipeline));
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	/* A command that was just launched may be over very soon. */
	pipeline->read_due_ns = now_ns + READ_INTERVAL_NS / 4;
	pipeline->monitor_due_ns = now_ns + MONITOR_INTERVAL_NS;
	return describe(pipeline);
}

struct op_error *op_pipeline_stop(struct op_pipeline *pipeline)
{
	stop_sources(pipeline);
	pipeline->sampling = false;
	struct op_error *err = read_sources(pipeline, (struct reading){ .why = OP_DRAIN_LAST });
	op_engine_forget_processes(pipeline->engine);
	pipeline->kernel_map.last_bpf_id = 0;
	return err;
}

struct op_error *op_pipeline_catch_up(struct op_pipeline *pipeline)
{
	if (!pipeline->sampling)
		return NULL;
	OP_TRY(read_sources(pipeline, (struct reading){ .why = OP_DRAIN_FLUSH }));
	op_error_free(check_sampled_modules(pipeline));
	return NULL;
}

/* Waiting. */

static int timeout_ms(const struct op_pipeline *pipeline, const struct op_wake_on *wake)
{
	uint64_t due_ns = wake->deadline_ns;
	if (pipeline->sampling)
		due_ns = OP_MIN(due_ns, op_sources_deadline_ns(&pipeline->sources));
	if (pipeline->sampling || wake->read_timer)
		due_ns = OP_MIN(due_ns, pipeline->read_due_ns);
	if (due_ns == UINT64_MAX)
		return -1;
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	return due_ns <= now_ns ? 0
				: (int)OP_MIN((due_ns - now_ns) / OP_MILLISECOND_NS + 1, INT32_MAX);
}

/* Sets revents[i] to all that the descriptors of source i reported. */
static struct op_error *poll_all(struct op_pipeline *pipeline, const struct op_wake_on *wake,
				 int *revents)
{
	const int own[POLL_OWN_COUNT] = {
		[POLL_OPENER] = op_file_opener_fd(pipeline->opener),
		[POLL_RULE_CACHE] =
			pipeline->rule_cache ? op_rule_cache_fd(pipeline->rule_cache) : -1,
		[POLL_WRITER] = wake->writer_fd,
	};
	pipeline->polled.count = 0;
	for (size_t i = 0; i < POLL_OWN_COUNT; i++)
		OP_TRY(op_vec_push(&pipeline->polled, (struct pollfd){ own[i], POLLIN, 0 }));
	for (size_t i = 0; i < wake->fd_count; i++)
		OP_TRY(op_vec_push(&pipeline->polled, wake->fds[i]));
	size_t ends[OP_COUNT_OF(live_types)] = { 0 };
	for (size_t i = 0; i < pipeline->sources.list.count && pipeline->sampling; i++) {
		const struct op_source *source = &pipeline->sources.list.items[i];
		const struct pollfd *fds = NULL;
		const size_t count = source->type->descriptors
					     ? source->type->descriptors(source->self, &fds)
					     : 0;
		for (size_t at = 0; at < count; at++)
			OP_TRY(op_vec_push(&pipeline->polled, fds[at]));
		ends[i] = pipeline->polled.count;
	}

	struct pollfd *all = pipeline->polled.items;
	OP_VEC_EACH(fd, &pipeline->polled)
		fd->revents = 0;
	if (poll(all, pipeline->polled.count, timeout_ms(pipeline, wake)) < 0 && errno != EINTR)
		return op_error_sys(errno, "cannot wait for samples");
	size_t at = POLL_OWN_COUNT;
	for (size_t i = 0; i < wake->fd_count; i++)
		wake->fds[i].revents = all[at++].revents;
	for (size_t i = 0; i < pipeline->sources.list.count; i++)
		while (at < ends[i])
			revents[i] |= all[at++].revents;
	return NULL;
}

/* Gives the engine the identities and unwind rules that have come. */
static struct op_error *collect_answers(struct op_pipeline *pipeline)
{
	OP_TRY(op_file_opener_collect(pipeline->opener, &pipeline->name_files));
	if (pipeline->rule_cache)
		op_rule_cache_collect(pipeline->rule_cache);
	return op_engine_advance(pipeline->engine, record_clock_ns(pipeline));
}

static bool is_ready(const struct op_source *source, int revents, uint64_t now_ns)
{
	return revents ||
	       (source->type->deadline_ns && source->type->deadline_ns(source->self) <= now_ns);
}

/* Reads on the timer, or when a source without `act` is ready. One that has `act` is read apart, so
 * that it can be told the cost. */
static struct op_error *read_if_due(struct op_pipeline *pipeline, const int *revents,
				    uint64_t now_ns)
{
	bool due = now_ns >= pipeline->read_due_ns;
	bool monitor = pipeline->sampling && now_ns >= pipeline->monitor_due_ns;
	for (size_t i = 0; i < pipeline->sources.list.count && pipeline->sampling; i++) {
		const struct op_source *source = &pipeline->sources.list.items[i];
		if (!type_of(source)->act && is_ready(source, revents[i], now_ns)) {
			due = true;
			monitor |= revents[i] & ~POLLIN;
		}
	}
	if (!due)
		return NULL;
	pipeline->read_due_ns = now_ns + READ_INTERVAL_NS;
	if (monitor)
		pipeline->monitor_due_ns = now_ns + MONITOR_INTERVAL_NS;
	OP_TRY(read_sources(pipeline, (struct reading){ .monitor = monitor }));
	return monitor ? check_sampled_modules(pipeline) : NULL;
}

struct op_error *op_pipeline_wait(struct op_pipeline *pipeline, const struct op_wake_on *wake,
				  uint64_t *now_ns)
{
	if (pipeline->rule_cache)
		op_rule_cache_send(pipeline->rule_cache);
	int revents[OP_COUNT_OF(live_types)] = { 0 };
	OP_TRY(poll_all(pipeline, wake, revents));
	*now_ns = op_clock_ns(CLOCK_MONOTONIC);
	const struct pollfd *polled = pipeline->polled.items;
	if (polled[POLL_OPENER].revents || polled[POLL_RULE_CACHE].revents)
		OP_TRY(collect_answers(pipeline));
	OP_TRY(read_if_due(pipeline, revents, *now_ns));
	for (size_t i = 0; i < pipeline->sources.list.count && pipeline->sampling; i++) {
		const struct op_source *source = &pipeline->sources.list.items[i];
		if (!type_of(source)->act)
			continue;
		const uint64_t since_cpu_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		if (is_ready(source, revents[i], op_clock_ns(CLOCK_MONOTONIC)))
			OP_TRY(read_sources(pipeline, (struct reading){ 0 }));
		OP_TRY(type_of(source)->act(source->self, &pipeline->sources.order, since_cpu_ns));
	}
	return NULL;
}

struct op_error *op_pipeline_cut(struct op_pipeline *pipeline, const struct op_span *span,
				 struct op_session *flush)
{
	OP_TRY(describe(pipeline));
	return op_engine_cut(pipeline->engine, &pipeline->live.recording, span, flush);
}
