#include "daemon/recorder/recorder.h"

#include <errno.h>
#include <sys/resource.h>

#include "daemon/recorder/origin.h"
#include "daemon/recorder/pipeline.h"
#include "daemon/recorder/writer.h"
#include "daemon/worker/spawner.h"
#include "libop/base/clock.h"
#include "libop/model/merge.h"
#include "libop/store/retention/fold.h"

/* A quiet ring never wakes us. This is short enough to find most processes still alive. */
#define READ_INTERVAL_NS (100 * OP_MILLISECOND_NS)
#define TEND_INTERVAL_NS (500 * OP_MILLISECOND_NS)
#define DEFAULT_FLUSH_INTERVAL_NS (60 * OP_SECOND_NS)
#define SPAWNER_IDLE_NS (3 * OP_SECOND_NS)
#define READER_NICENESS (-10)
#define DEFAULT_MEMORY_BYTES (UINT64_C(6) << 20)

enum {
	POLL_SCOUT,
	POLL_RULEBOOK,
	POLL_WRITER,
	POLL_BURSTS,
	POLL_OWN_COUNT
};

struct op_recorder {
	const struct op_recorder_config *config;
	struct op_pipeline pipeline;
	struct op_writer *writer;
	OP_VEC(struct pollfd) polled;

	OP_VEC(struct op_write_job *) held; /* until the samples before them are identified */
	size_t errands_out;
	uint64_t packed_bytes; /* in those errands */
	struct op_error *disk_error;
	struct op_session overflow; /* spans that there was no room even to pack, folded to fit */

	uint64_t sequence;
	bool span_open;
	uint64_t span_start_ns, stopped_ns;              /* boot time */
	uint64_t read_due_ns, tend_due_ns, flush_due_ns; /* monotonic */
};

static uint64_t flush_interval_ns(const struct op_recorder_config *config)
{
	return config->flush_interval_ns ? config->flush_interval_ns : DEFAULT_FLUSH_INTERVAL_NS;
}

/* A third each: the span being counted, the one being written, and those that could not be. */
static uint64_t share_of_memory(const struct op_recorder_config *config)
{
	return (config->max_memory_bytes ? config->max_memory_bytes : DEFAULT_MEMORY_BYTES) / 3;
}

struct op_error *op_recorder_open(const struct op_recorder_config *config, struct op_recorder **out)
{
	OP_SCOPED(op_recorder) recorder = calloc(1, sizeof *recorder);
	if (!recorder)
		return op_error_no_memory();
	recorder->config = config;
	OP_TRY(op_pipeline_open(&recorder->pipeline, config));
	OP_TRY(op_writer_new(config, share_of_memory(config), &recorder->writer));
	/* On a busy machine the rings must not wait their turn. Linux applies this to the calling
	 * thread alone, and refuses it to an ordinary user. */
	if (getpriority(PRIO_PROCESS, 0) == 0)
		(void)setpriority(PRIO_PROCESS, 0, READER_NICENESS);
	*out = OP_MOVE(recorder);
	return NULL;
}

void op_recorder_free(struct op_recorder *recorder)
{
	if (!recorder)
		return;
	OP_VEC_EACH(errand, &recorder->held)
		op_write_job_free(*errand);
	op_vec_release(&recorder->held);
	op_vec_release(&recorder->polled);
	op_writer_close(recorder->writer, recorder->sequence > 0);
	op_pipeline_release(&recorder->pipeline);
	op_spawner_retire(0);
	op_error_free(recorder->disk_error);
	op_session_release(&recorder->overflow);
	free(recorder);
}

/* Has the session marked as unfinished, so that a kill before the first flush shows too. */
static struct op_error *announce_samples(struct op_recorder *recorder)
{
	struct op_write_job *errand = malloc(sizeof *errand);
	if (!errand)
		return op_error_no_memory();
	*errand = (struct op_write_job){ .task = OP_TASK_DUMP, .more_to_come = true };
	recorder->errands_out++;
	op_writer_give(recorder->writer, errand);
	return NULL;
}

struct op_error *op_recorder_start(struct op_recorder *recorder)
{
	if (recorder->pipeline.sampling)
		return NULL;
	OP_TRY(op_pipeline_start(&recorder->pipeline));
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	/* A command that was just launched may be over very soon. */
	recorder->read_due_ns = now_ns + READ_INTERVAL_NS / 4;
	recorder->tend_due_ns = now_ns + TEND_INTERVAL_NS;
	if (!recorder->span_open) {
		recorder->span_open = true;
		recorder->span_start_ns = op_clock_ns(CLOCK_BOOTTIME);
		recorder->flush_due_ns = now_ns + flush_interval_ns(recorder->config);
	}
	return announce_samples(recorder);
}

struct op_error *op_recorder_stop(struct op_recorder *recorder)
{
	if (!recorder->pipeline.sampling)
		return NULL;
	recorder->stopped_ns = op_clock_ns(CLOCK_BOOTTIME);
	return op_pipeline_stop(&recorder->pipeline);
}

static struct op_error *cut_span(struct op_recorder *recorder, struct op_session *flush)
{
	struct op_pipeline *pipeline = &recorder->pipeline;
	recorder->flush_due_ns = op_clock_ns(CLOCK_MONOTONIC) + flush_interval_ns(recorder->config);
	if (!recorder->span_open)
		return NULL;
	const uint64_t end_ns =
		pipeline->sampling ? op_clock_ns(CLOCK_BOOTTIME) : recorder->stopped_ns;
	const struct op_span span =
		op_origin_span(recorder->sequence, recorder->span_start_ns, end_ns);
	OP_TRY(op_pipeline_describe(pipeline));
	OP_TRY(op_engine_cut(pipeline->engine, &pipeline->recording, &span, flush));
	recorder->sequence++;
	recorder->span_start_ns = end_ns;
	recorder->span_open =
		pipeline->sampling || op_engine_is_waiting(pipeline->engine, UINT64_MAX);
	return NULL;
}

/* One that cannot be packed waits as it is. */
static void pack_flush(struct op_recorder *recorder, struct op_write_job *errand)
{
	OP_SCOPED(op_error) err = op_flush_pack(&errand->flush, &errand->packed);
	if (err)
		op_buffer_release(&errand->packed);
	else
		op_session_release(&errand->flush);
	errand->packed_bytes = err ? op_session_bytes(&errand->flush) : errand->packed.size;
	recorder->packed_bytes += errand->packed_bytes;
}

static struct op_error *send_errands(struct op_recorder *recorder)
{
	while (recorder->held.count) {
		struct op_write_job *errand = recorder->held.items[0];
		if (op_engine_is_waiting(recorder->pipeline.engine, errand->asked_ns))
			break;
		OP_TRY(op_kernel_map_places(recorder->pipeline.kernel_map, &errand->places));
		OP_TRY(cut_span(recorder, &errand->flush));
		if (recorder->overflow.spans.count) {
			OP_TRY(op_session_add(&recorder->overflow, &errand->flush));
			op_session_release(&errand->flush);
			errand->flush = recorder->overflow;
			recorder->overflow = (struct op_session){ 0 };
		}
		OP_TRY(op_name_file_cache_lend(&recorder->pipeline.name_files, &errand->flush,
					       &errand->sources));
		if (op_sampler_has_monotonic_time(recorder->pipeline.sampler))
			errand->cut_ns = op_clock_ns(CLOCK_MONOTONIC);
		errand->more_to_come = recorder->span_open;
		if (recorder->errands_out && errand->flush.spans.count)
			pack_flush(recorder, errand);
		op_vec_splice(&recorder->held, 0, 1, 0);
		recorder->errands_out++;
		op_writer_give(recorder->writer, errand);
	}
	return NULL;
}

static struct op_error *hold_errand(struct op_recorder *recorder, struct op_write_job wanted,
				    const char *name)
{
	OP_TRY(op_vec_reserve(&recorder->held, 1));
	OP_SCOPED(op_write_job) errand = malloc(sizeof *errand);
	if (!errand)
		return op_error_no_memory();
	*errand = wanted;
	OP_TRY(op_text_set(&errand->name, name));
	recorder->held.items[recorder->held.count++] = OP_MOVE(errand);
	return send_errands(recorder);
}

struct op_error *op_recorder_ask(struct op_recorder *recorder, enum op_recorder_task task,
				 const char *name, op_task_done_fn *done, void *argument)
{
	struct op_pipeline *pipeline = &recorder->pipeline;
	if (pipeline->sampling) {
		/* If sampling cannot go on, the next turn says so; what was sampled is still
		 * wanted. */
		op_error_free(op_intake_tend(pipeline));
		OP_TRY(op_pipeline_read(pipeline));
	}
	const struct op_write_job errand = { .task = task,
					     .asked_ns = pipeline->order.latest_ns,
					     .done = done,
					     .argument = argument };
	return hold_errand(recorder, errand, name);
}

static struct op_error *copy_disk_error(const struct op_recorder *recorder)
{
	const struct op_error *from = recorder->disk_error;
	if (!from)
		return NULL;
	struct op_error *err = op_error_new("%s", from->cause);
	if (err != op_error_no_memory())
		err->errnum = from->errnum;
	return from->remedy ? op_error_suggest(err, "%s", from->remedy) : err;
}

static void note_disk_state(struct op_recorder *recorder, struct op_error *now)
{
	const struct op_recorder_config *config = recorder->config;
	if (config->log && !now != !recorder->disk_error) {
		OP_AUTO_FREE char *line =
			now ? op_text_format("Keeping samples in memory: %s", now->cause)
			    : strdup("The session can be written again.");
		if (line)
			config->log(config->log_argument, line);
	}
	op_error_free(recorder->disk_error);
	recorder->disk_error = now;
}

static void finish_errands(struct op_recorder *recorder)
{
	for (struct op_write_job *errand; (errand = op_writer_take(recorder->writer));) {
		recorder->errands_out--;
		recorder->packed_bytes -= errand->packed_bytes;
		note_disk_state(recorder, OP_MOVE(errand->disk_error));
		if (errand->done)
			errand->done(errand->argument, errand->task_error
							       ? OP_MOVE(errand->task_error)
							       : copy_disk_error(recorder));
		op_write_job_free(errand);
		if (!recorder->overflow.spans.count)
			op_name_file_cache_sweep(&recorder->pipeline.name_files,
						 op_engine_counts(recorder->pipeline.engine));
	}
}

static bool is_busy(const struct op_recorder *recorder)
{
	return recorder->held.count || recorder->errands_out;
}

static const struct op_bursts *running_bursts(const struct op_recorder *recorder)
{
	return recorder->pipeline.sampling ? recorder->pipeline.branching.bursts : NULL;
}

/* When the turn must end by itself, on the monotonic clock; UINT64_MAX for never. */
static uint64_t wake_due_ns(const struct op_recorder *recorder)
{
	const struct op_bursts *bursts = running_bursts(recorder);
	if (bursts)
		return OP_MIN(recorder->read_due_ns, op_bursts_due_ns(bursts));
	if (recorder->pipeline.sampling || recorder->held.count)
		return recorder->read_due_ns;
	const bool unwritten = recorder->span_open || recorder->disk_error;
	return unwritten && !is_busy(recorder) ? recorder->flush_due_ns : UINT64_MAX;
}

static int timeout_ms(const struct op_recorder *recorder)
{
	const uint64_t due_ns = wake_due_ns(recorder);
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (due_ns == UINT64_MAX)
		return -1;
	return due_ns <= now_ns ? 0
				: (int)OP_MIN((due_ns - now_ns) / OP_MILLISECOND_NS + 1, INT32_MAX);
}

/* Gives what the rings' descriptors reported, all together. */
static struct op_error *sleep_until_needed(struct op_recorder *recorder, struct pollfd *fds,
					   size_t fd_count, int *ring_events)
{
	const struct op_pipeline *pipeline = &recorder->pipeline;
	const struct pollfd *rings = NULL;
	const size_t ring_count =
		pipeline->sampling ? op_sampler_poll_set(pipeline->sampler, &rings) : 0;
	const size_t first_ring = POLL_OWN_COUNT + fd_count;
	OP_TRY(op_vec_reserve(&recorder->polled, first_ring + ring_count));
	struct pollfd *all = recorder->polled.items;
	all[POLL_SCOUT] =
		(struct pollfd){ .fd = op_file_opener_fd(pipeline->opener), .events = POLLIN };
	all[POLL_RULEBOOK] =
		(struct pollfd){ .fd = pipeline->rule_cache ? op_rule_cache_fd(pipeline->rule_cache)
							    : -1,
				 .events = POLLIN };
	all[POLL_WRITER] =
		(struct pollfd){ .fd = op_writer_fd(recorder->writer), .events = POLLIN };
	const struct op_bursts *bursts = running_bursts(recorder);
	all[POLL_BURSTS] =
		(struct pollfd){ .fd = bursts ? op_bursts_fd(bursts) : -1, .events = POLLIN };
	for (size_t i = 0; i < fd_count + ring_count; i++) {
		all[POLL_OWN_COUNT + i] = i < fd_count ? fds[i] : rings[i - fd_count];
		all[POLL_OWN_COUNT + i].revents = 0;
	}

	if (poll(all, first_ring + ring_count, timeout_ms(recorder)) < 0 && errno != EINTR)
		return op_error_sys(errno, "cannot wait for samples");
	for (size_t i = 0; i < fd_count; i++)
		fds[i].revents = all[POLL_OWN_COUNT + i].revents;
	for (size_t i = 0; i < ring_count; i++)
		*ring_events |= all[first_ring + i].revents;
	return NULL;
}

static struct op_error *read_if_due(struct op_recorder *recorder, int ring_events, uint64_t now_ns)
{
	struct op_pipeline *pipeline = &recorder->pipeline;
	if (!ring_events && now_ns < recorder->read_due_ns)
		return NULL;
	recorder->read_due_ns = now_ns + READ_INTERVAL_NS;
	if (pipeline->sampling && (now_ns >= recorder->tend_due_ns || (ring_events & ~POLLIN))) {
		recorder->tend_due_ns = now_ns + TEND_INTERVAL_NS;
		OP_TRY(op_intake_tend(pipeline));
	}
	return op_pipeline_read(pipeline);
}

static struct op_error *set_aside(struct op_recorder *recorder)
{
	OP_LOCAL(op_session) flush = { 0 };
	OP_TRY(cut_span(recorder, &flush));
	OP_TRY(op_session_add(&recorder->overflow, &flush));
	op_session_release(&flush);
	return op_session_fold(&recorder->overflow, share_of_memory(recorder->config) / 2);
}

/* Behind a slow disk, samples go on adding up in the engine until they fill its share or a usual
 * span is over. Then they wait packed, which loses nothing. They are folded only when the packed
 * ones fill their share too. */
static struct op_error *flush_if_due(struct op_recorder *recorder, uint64_t now_ns)
{
	const uint64_t budget = share_of_memory(recorder->config);
	const uint64_t bytes = op_session_bytes(op_engine_counts(recorder->pipeline.engine));
	if (recorder->held.count || recorder->packed_bytes >= budget)
		return bytes > (recorder->packed_bytes ? 1 : 2) * budget ? set_aside(recorder)
									 : NULL;
	const bool span_is_long =
		recorder->span_open &&
		op_clock_ns(CLOCK_BOOTTIME) - recorder->span_start_ns > DEFAULT_FLUSH_INTERVAL_NS;
	const bool dates_run_out = recorder->pipeline.name_files.jitdumps && span_is_long;
	const bool time_is_up =
		now_ns >= recorder->flush_due_ns &&
		(is_busy(recorder) ? span_is_long : recorder->span_open || recorder->disk_error);
	if (bytes <= budget && !dates_run_out && !time_is_up)
		return NULL;
	return hold_errand(recorder, (struct op_write_job){ .task = OP_TASK_DUMP }, NULL);
}

struct op_error *op_recorder_turn(struct op_recorder *recorder, struct pollfd *fds, size_t fd_count)
{
	int ring_events = 0;
	if (recorder->pipeline.rule_cache)
		op_rule_cache_send(recorder->pipeline.rule_cache);
	OP_TRY(sleep_until_needed(recorder, fds, fd_count, &ring_events));
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (recorder->polled.items[POLL_SCOUT].revents ||
	    recorder->polled.items[POLL_RULEBOOK].revents)
		OP_TRY(op_pipeline_collect(&recorder->pipeline));
	OP_TRY(read_if_due(recorder, ring_events, now_ns));
	if (running_bursts(recorder))
		OP_TRY(op_intake_tend_bursts(&recorder->pipeline));
	OP_TRY(send_errands(recorder));
	finish_errands(recorder);
	if (!is_busy(recorder)) /* a paused recorder has no later turn */
		op_spawner_retire(recorder->pipeline.sampling ? SPAWNER_IDLE_NS : 0);
	return flush_if_due(recorder, now_ns);
}

struct op_error *op_recorder_finish(struct op_recorder *recorder)
{
	/* Whatever goes wrong with the last records, those before them are worth writing. */
	OP_SCOPED(op_error) stop_error = op_recorder_stop(recorder);
	OP_TRY(op_recorder_ask(recorder, OP_TASK_CHECKPOINT, NULL, NULL, NULL));
	while (is_busy(recorder))
		OP_TRY(op_recorder_turn(recorder, NULL, 0));
	return recorder->disk_error ? copy_disk_error(recorder) : OP_MOVE(stop_error);
}

struct op_recorder_status op_recorder_status(const struct op_recorder *recorder)
{
	const struct op_engine_totals totals = op_engine_totals(recorder->pipeline.engine);
	return (struct op_recorder_status){ .sampling = recorder->pipeline.sampling,
					    .received =
						    totals.stored + totals.lost + totals.filtered,
					    .stored = totals.stored,
					    .lost = totals.lost,
					    .filtered = totals.filtered,
					    .unmapped = totals.unmapped,
					    .has_branches = totals.has_branches,
					    .disk_error = recorder->disk_error };
}

const struct op_sampler *op_recorder_sampler(const struct op_recorder *recorder)
{
	return recorder->pipeline.sampler;
}
