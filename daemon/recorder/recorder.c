#include "daemon/recorder/recorder.h"

#include <sys/resource.h>

#include "daemon/recorder/pipeline.h"
#include "daemon/recorder/writer.h"
#include "daemon/worker/spawner.h"
#include "libop/base/clock.h"
#include "libop/model/merge.h"
#include "libop/store/retention/fold.h"

#define USUAL_SPAN_NS (60 * OP_SECOND_NS)
#define SPAWNER_IDLE_NS (3 * OP_SECOND_NS)
#define READER_NICENESS (-10)

/* 2020-01-01. A clock that shows an earlier date has not been set. */
#define EARLIEST_BELIEVABLE_NS (UINT64_C(1577836800) * OP_SECOND_NS)

struct op_recorder {
	const struct op_recorder_config *config;
	struct op_pipeline *pipeline;
	struct op_writer *writer;

	OP_VEC(struct op_write_job *) held; /* until the samples before them are identified */
	size_t jobs_out;
	uint64_t packed_bytes; /* in those jobs */
	struct op_error *disk_error;
	struct op_session overflow; /* spans that there was no room even to pack, folded to fit */

	uint64_t sequence;
	bool span_open;
	uint64_t span_start_ns, stopped_ns; /* boot time */
	uint64_t flush_due_ns;              /* monotonic */
};

static void schedule_flush(struct op_recorder *recorder)
{
	recorder->flush_due_ns = op_clock_ns(CLOCK_MONOTONIC) +
				 recorder->config->settings.flush_interval_ms * OP_MILLISECOND_NS;
}

/* A third each goes to the span being counted, the one being written, and those not yet written. */
static uint64_t share_of_memory(const struct op_recorder_config *config)
{
	return config->settings.max_memory_bytes / 3;
}

struct op_error *op_recorder_open(const struct op_recorder_config *config, struct op_recorder **out)
{
	OP_SCOPED(op_recorder) recorder = calloc(1, sizeof *recorder);
	if (!recorder)
		return op_error_no_memory();
	recorder->config = config;
	OP_TRY(op_pipeline_open(config, &recorder->pipeline));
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
	OP_VEC_EACH(job, &recorder->held)
		op_write_job_free(*job);
	op_vec_release(&recorder->held);
	op_writer_close(recorder->writer, recorder->sequence > 0);
	op_pipeline_free(recorder->pipeline);
	op_spawner_retire(0);
	op_error_free(recorder->disk_error);
	op_session_release(&recorder->overflow);
	free(recorder);
}

/* Has the writer mark the session as unfinished, so that a kill leaves a gap even if it comes
 * before the first flush. */
static struct op_error *announce_samples(struct op_recorder *recorder)
{
	struct op_write_job *job = malloc(sizeof *job);
	if (!job)
		return op_error_no_memory();
	*job = (struct op_write_job){ .task = OP_TASK_DUMP, .more_to_come = true };
	recorder->jobs_out++;
	op_thread_pool_submit(op_writer_pool(recorder->writer), &job->base);
	return NULL;
}

struct op_error *op_recorder_start(struct op_recorder *recorder)
{
	if (recorder->pipeline->sampling)
		return NULL;
	OP_TRY(op_pipeline_start(recorder->pipeline));
	if (!recorder->span_open) {
		recorder->span_open = true;
		recorder->span_start_ns = op_clock_ns(CLOCK_BOOTTIME);
		schedule_flush(recorder);
	}
	return announce_samples(recorder);
}

struct op_error *op_recorder_stop(struct op_recorder *recorder)
{
	if (!recorder->pipeline->sampling)
		return NULL;
	recorder->stopped_ns = op_clock_ns(CLOCK_BOOTTIME);
	return op_pipeline_stop(recorder->pipeline);
}

static struct op_error *cut_span(struct op_recorder *recorder, struct op_session *flush)
{
	const bool sampling = recorder->pipeline->sampling;
	schedule_flush(recorder);
	if (!recorder->span_open)
		return NULL;
	const uint64_t end_ns = sampling ? op_clock_ns(CLOCK_BOOTTIME) : recorder->stopped_ns;
	const uint64_t wall_ns = op_clock_ns(CLOCK_REALTIME);
	const struct op_span span = {
		.first_sequence = recorder->sequence,
		.last_sequence = recorder->sequence,
		.start_boot_ns = recorder->span_start_ns,
		.end_boot_ns = end_ns,
		.wall_offset_ns = (int64_t)(wall_ns - op_clock_ns(CLOCK_BOOTTIME)),
		.wall_clock_set = wall_ns >= EARLIEST_BELIEVABLE_NS,
	};
	OP_TRY(op_pipeline_cut(recorder->pipeline, &span, flush));
	recorder->sequence++;
	recorder->span_start_ns = end_ns;
	recorder->span_open =
		sampling || op_engine_is_waiting(recorder->pipeline->engine, UINT64_MAX);
	return NULL;
}

/* Makes a flush smaller while it waits for the writer. One that cannot be packed stays as it is. */
static void pack_flush(struct op_recorder *recorder, struct op_write_job *job)
{
	OP_SCOPED(op_error) err = op_flush_pack(&job->flush, &job->packed);
	if (err)
		op_buffer_release(&job->packed);
	else
		op_session_release(&job->flush);
	job->packed_bytes = err ? op_session_bytes(&job->flush) : job->packed.size;
	recorder->packed_bytes += job->packed_bytes;
}

/* Gives each held job its flush, and passes it to the writer, once no earlier sample is waiting in
 * the engine. */
static struct op_error *send_jobs(struct op_recorder *recorder)
{
	struct op_pipeline *pipeline = recorder->pipeline;
	while (recorder->held.count) {
		struct op_write_job *job = recorder->held.items[0];
		if (op_engine_is_waiting(pipeline->engine, job->asked_ns))
			break;
		OP_TRY(cut_span(recorder, &job->flush));
		if (recorder->overflow.spans.count) {
			OP_TRY(op_session_add(&recorder->overflow, &job->flush));
			op_session_release(&job->flush);
			job->flush = recorder->overflow;
			recorder->overflow = (struct op_session){ 0 };
		}
		OP_TRY(op_kernel_map_places(&pipeline->kernel_map, &job->places));
		OP_TRY(op_name_file_cache_lend(&pipeline->name_files, &job->flush,
					       &job->name_files));
		job->cut_ns = pipeline->live.monotonic_time ? op_clock_ns(CLOCK_MONOTONIC) : 0;
		job->more_to_come = recorder->span_open;
		if (recorder->jobs_out && job->flush.spans.count)
			pack_flush(recorder, job);
		op_vec_splice(&recorder->held, 0, 1, 0);
		recorder->jobs_out++;
		op_thread_pool_submit(op_writer_pool(recorder->writer), &job->base);
	}
	return NULL;
}

static struct op_error *hold_job(struct op_recorder *recorder, struct op_write_job wanted,
				 const char *name)
{
	OP_TRY(op_vec_reserve(&recorder->held, 1));
	OP_SCOPED(op_write_job) job = malloc(sizeof *job);
	if (!job)
		return op_error_no_memory();
	*job = wanted;
	OP_TRY(op_text_set(&job->name, name));
	recorder->held.items[recorder->held.count++] = OP_MOVE(job);
	return send_jobs(recorder);
}

struct op_error *op_recorder_ask(struct op_recorder *recorder, enum op_recorder_task task,
				 const char *name, op_task_done_fn *done, void *argument)
{
	struct op_write_job job = { .task = task, .done = done, .argument = argument };
	OP_TRY(op_pipeline_catch_up(recorder->pipeline));
	job.asked_ns = recorder->pipeline->sources.order.latest_ns;
	return hold_job(recorder, job, name);
}

static void note_disk_state(struct op_recorder *recorder, struct op_error *now)
{
	if (now && !recorder->disk_error) {
		OP_AUTO_FREE char *line =
			op_text_format("Keeping samples in memory: %s", now->cause);
		op_recorder_log(recorder->config, line);
	} else if (!now && recorder->disk_error) {
		op_recorder_log(recorder->config, "The session can be written again.");
	}
	op_error_free(recorder->disk_error);
	recorder->disk_error = now;
}

static void finish_jobs(struct op_recorder *recorder)
{
	for (struct op_job *base; (base = op_thread_pool_take(op_writer_pool(recorder->writer)));) {
		struct op_write_job *job = (struct op_write_job *)base;
		recorder->jobs_out--;
		recorder->packed_bytes -= job->packed_bytes;
		note_disk_state(recorder, OP_MOVE(job->disk_error));
		if (job->done)
			job->done(job->argument, job->task_error
							 ? OP_MOVE(job->task_error)
							 : op_error_copy(recorder->disk_error));
		op_write_job_free(job);
		if (!recorder->overflow.spans.count)
			op_name_file_cache_sweep(&recorder->pipeline->name_files,
						 op_engine_counts(recorder->pipeline->engine));
	}
}

static bool is_busy(const struct op_recorder *recorder)
{
	return recorder->held.count || recorder->jobs_out;
}

/* Empties the engine into `overflow` when no job can be sent, and folds that to fit. */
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
	const uint64_t bytes = op_session_bytes(op_engine_counts(recorder->pipeline->engine));
	if (recorder->held.count || recorder->packed_bytes >= budget)
		return bytes > (recorder->packed_bytes ? 1 : 2) * budget ? set_aside(recorder)
									 : NULL;
	const bool span_is_long =
		recorder->span_open &&
		op_clock_ns(CLOCK_BOOTTIME) - recorder->span_start_ns > USUAL_SPAN_NS;
	/* Generated code is named at a flush, so it does not wait for a long interval. */
	const bool names_go_stale = recorder->pipeline->name_files.with_times && span_is_long;
	const bool time_is_up =
		now_ns >= recorder->flush_due_ns &&
		(is_busy(recorder) ? span_is_long : recorder->span_open || recorder->disk_error);
	if (bytes <= budget && !names_go_stale && !time_is_up)
		return NULL;
	return hold_job(recorder, (struct op_write_job){ .task = OP_TASK_DUMP }, NULL);
}

struct op_error *op_recorder_turn(struct op_recorder *recorder, struct pollfd *fds, size_t fd_count)
{
	/* While sampling, the timer of the reads is enough for the flushes too. */
	const bool sampling = recorder->pipeline->sampling;
	const bool awaits_flush =
		!sampling && !is_busy(recorder) && (recorder->span_open || recorder->disk_error);
	const struct op_wake_on wake = {
		.fds = fds,
		.fd_count = fd_count,
		.writer_fd = op_thread_pool_fd(op_writer_pool(recorder->writer)),
		.deadline_ns = awaits_flush ? recorder->flush_due_ns : UINT64_MAX,
		.read_timer = recorder->held.count,
	};
	uint64_t now_ns = 0;
	OP_TRY(op_pipeline_wait(recorder->pipeline, &wake, &now_ns));
	OP_TRY(send_jobs(recorder));
	finish_jobs(recorder);
	if (!is_busy(recorder)) /* a paused recorder has no later turn */
		op_spawner_retire(recorder->pipeline->sampling ? SPAWNER_IDLE_NS : 0);
	return flush_if_due(recorder, now_ns);
}

struct op_error *op_recorder_finish(struct op_recorder *recorder)
{
	/* Whatever goes wrong with the last records, those before them are worth writing. */
	OP_SCOPED(op_error) stop_error = op_recorder_stop(recorder);
	OP_TRY(op_recorder_ask(recorder, OP_TASK_CHECKPOINT, NULL, NULL, NULL));
	while (is_busy(recorder))
		OP_TRY(op_recorder_turn(recorder, NULL, 0));
	return recorder->disk_error ? op_error_copy(recorder->disk_error) : OP_MOVE(stop_error);
}

struct op_recorder_status op_recorder_status(const struct op_recorder *recorder)
{
	const struct op_engine_totals totals = op_engine_totals(recorder->pipeline->engine);
	return (struct op_recorder_status){
		.sampling = recorder->pipeline->sampling,
		.totals = totals,
		.received = totals.stored + totals.lost + totals.filtered,
		.sampler = recorder->pipeline->sampler,
		.disk_error = recorder->disk_error,
	};
}
