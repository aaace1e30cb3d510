#include "daemon/recorder/recorder.h"

#include <limits.h>
#include <sys/resource.h>

#include "daemon/recorder/history.h"
#include "daemon/recorder/pipeline.h"
#include "daemon/recorder/writer.h"
#include "daemon/worker/spawner.h"
#include "libop/base/clock.h"
#include "libop/model/merge.h"
#include "libop/store/retention/fold.h"

#define USUAL_SPAN_NS (60 * OP_SECOND_NS)
#define SPAWNER_IDLE_NS (3 * OP_SECOND_NS)
#define READER_NICENESS (-10)

/* A mark is soon written, since a crash may follow it; but marks cause a flush only so often. */
#define MARK_FLUSH_INTERVAL_NS (20 * OP_SECOND_NS)
#define MARK_BYTES (sizeof(struct op_mark) + NAME_MAX)

/* With every sample kept, a flush has about so many. */
#define USUAL_TIMED_SAMPLES (1 << 17)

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
	uint64_t mark_due_ns; /* the same, for the latest marks; 0 once they have had it */
	uint64_t next_mark_flush_ns;
};

static void schedule_flush(struct op_recorder *recorder)
{
	recorder->flush_due_ns = op_clock_ns(CLOCK_MONOTONIC) +
				 recorder->config->settings.flush_interval_ms * OP_MILLISECOND_NS;
	if (recorder->mark_due_ns && recorder->mark_due_ns <= op_clock_ns(CLOCK_MONOTONIC))
		recorder->mark_due_ns = 0;
	if (recorder->mark_due_ns)
		recorder->flush_due_ns = OP_MIN(recorder->flush_due_ns, recorder->mark_due_ns);
}

/* A quarter each goes to the span being counted, the one being written, those not yet written, and
 * the history for marks. */
static uint64_t share_of_memory(const struct op_recorder_config *config)
{
	return config->settings.max_memory_bytes / 4;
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
	if (!recorder->span_open || recorder->span_start_ns == recorder->stopped_ns) {
		recorder->span_open = true; /* or it was, with no length, as for a mark */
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
	if (!recorder->span_open)
		return NULL;
	/* What has been sampled since the last read is not in this span. */
	const uint64_t end_ns =
		OP_MAX(sampling ? recorder->pipeline->read_boot_ns : recorder->stopped_ns,
		       recorder->span_start_ns);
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

/* For a flush that must give up its log before the writer has it. Its counts do not depend on this,
 * so a failure is only a want of times. */
static void replace_log(const struct op_recorder *recorder, struct op_session *flush)
{
	const struct op_recorder_config *config = recorder->config;
	op_error_free(op_log_to_timeline(
		flush, config->keeps_every_sample ? OP_THINNING_NONE : OP_THINNING_SOME,
		op_entries_within(share_of_memory(config))));
}

/* Makes a flush smaller while it waits for the writer. One that cannot be packed stays as it is,
 * and so does one for which there is plenty of room, since a mark may yet need its log. */
static void pack_flush(struct op_recorder *recorder, struct op_write_job *job)
{
	job->packed_bytes = op_session_bytes(&job->flush) + op_sample_log_bytes(job->flush.log);
	if (job->flush.log &&
	    recorder->packed_bytes + job->packed_bytes <= share_of_memory(recorder->config) / 2) {
		recorder->packed_bytes += job->packed_bytes;
		return;
	}
	replace_log(recorder, &job->flush);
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
		if (!job->may_wait)
			schedule_flush(recorder);
		OP_TRY(cut_span(recorder, &job->flush));
		if (recorder->overflow.spans.count) {
			replace_log(recorder, &job->flush);
			OP_TRY(op_session_add(&recorder->overflow, &job->flush));
			op_session_release(&job->flush);
			job->flush = recorder->overflow;
			recorder->overflow = (struct op_session){ 0 };
		}
		OP_TRY(op_kernel_map_places(&pipeline->kernel_map, &job->places));
		OP_TRY(op_name_file_cache_lend(&pipeline->name_files, &job->flush,
					       &job->name_files));
		job->cut_ns = pipeline->live.monotonic_time && !pipeline->live.clock_skew_ns
				      ? op_clock_ns(CLOCK_MONOTONIC)
				      : 0;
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

struct op_error *op_recorder_mark(struct op_recorder *recorder, const char *text)
{
	const uint64_t boot_ns = op_clock_ns(CLOCK_BOOTTIME);
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	struct op_engine *engine = recorder->pipeline->engine;
	const size_t most = OP_MAX(share_of_memory(recorder->config) / 4 / MARK_BYTES, 64);
	const size_t marks = op_engine_counts(engine)->timeline.marks.count;
	if (marks + recorder->overflow.timeline.marks.count >= 2 * most)
		return op_error_suggest(
			op_error_new("%zu marks are still waiting for the disk", 2 * most),
			"mark less often, or raise --max-memory");
	OP_TRY(op_engine_mark(engine, boot_ns, text));

	if (!recorder->mark_due_ns) {
		/* The stretch that is saved ends at a whole second. */
		recorder->mark_due_ns = OP_MAX(now_ns + OP_AFTER_MARK_NS + OP_SECOND_NS,
					       recorder->next_mark_flush_ns);
		recorder->next_mark_flush_ns = recorder->mark_due_ns + MARK_FLUSH_INTERVAL_NS;
	}
	if (!recorder->span_open) { /* the mark needs a span, even with nothing sampled */
		recorder->span_open = true;
		recorder->span_start_ns = recorder->stopped_ns = boot_ns;
		schedule_flush(recorder);
	}
	recorder->flush_due_ns =
		OP_MIN(recorder->flush_due_ns, marks < most ? recorder->mark_due_ns : now_ns);
	return NULL;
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
	schedule_flush(recorder);
	OP_TRY(cut_span(recorder, &flush));
	replace_log(recorder, &flush);
	OP_TRY(op_session_add(&recorder->overflow, &flush));
	op_session_release(&flush);
	return op_session_fold(&recorder->overflow, share_of_memory(recorder->config) / 2);
}

#define SPARE_BYTES(table) ((uint64_t)((table).capacity - (table).count) * sizeof *(table).items)

/* The room at the end of a large table has never been written to, so it has no pages yet. */
static uint64_t resident_bytes(const struct op_session *session)
{
	return op_session_bytes(session) - SPARE_BYTES(session->counts) -
	       SPARE_BYTES(session->frames) - SPARE_BYTES(session->stacks) -
	       SPARE_BYTES(session->branches);
}

/* Behind a slow disk, samples go on adding up in the engine until they fill its share or a usual
 * span is over. Then they wait packed, which loses nothing. They are folded only when the packed
 * ones fill their share too. */
static struct op_error *flush_if_due(struct op_recorder *recorder, uint64_t now_ns)
{
	const uint64_t budget = share_of_memory(recorder->config);
	const struct op_session *counted = op_engine_counts(recorder->pipeline->engine);
	const uint64_t log_bytes = op_sample_log_bytes(counted->log);
	const uint64_t bytes = resident_bytes(counted);
	if (recorder->held.count || recorder->packed_bytes >= budget)
		return bytes + log_bytes > (recorder->packed_bytes ? 1 : 2) * budget
			       ? set_aside(recorder)
			       : NULL;
	const bool span_is_long =
		recorder->span_open &&
		op_clock_ns(CLOCK_BOOTTIME) - recorder->span_start_ns > USUAL_SPAN_NS;
	/* Generated code is named at a flush, so it does not wait for a long interval. */
	const bool names_go_stale =
		(recorder->pipeline->name_files.with_times && span_is_long) ||
		(!is_busy(recorder) &&
		 op_name_file_cache_is_crowded(&recorder->pipeline->name_files));
	const bool time_is_up =
		now_ns >= recorder->flush_due_ns &&
		(is_busy(recorder) ? span_is_long : recorder->span_open || recorder->disk_error);
	const bool keeps_every_sample = recorder->config->keeps_every_sample;
	const bool must_write = bytes > budget || names_go_stale || time_is_up ||
				(keeps_every_sample &&
				 counted->log->samples > OP_MIN(USUAL_TIMED_SAMPLES,
								op_entries_within(budget) / 2));
	if (!must_write && log_bytes <= budget / 2)
		return NULL;
	/* A sample that is still waiting at the cut loses its exact time. */
	const struct op_write_job job = {
		.task = OP_TASK_DUMP,
		.may_wait = !must_write,
		.asked_ns = keeps_every_sample ? recorder->pipeline->sources.order.latest_ns : 0,
	};
	return hold_job(recorder, job, NULL);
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
