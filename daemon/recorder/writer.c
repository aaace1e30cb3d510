#include "daemon/recorder/writer.h"

#include <errno.h>
#include <malloc.h>
#include <sys/prctl.h>

#include "daemon/recorder/history.h"
#include "libop/control/protocol.h"
#include "libop/model/merge.h"
#include "libop/names/modes.h"
#include "libop/names/wait_stacks.h"
#include "libop/store/retention/fold.h"

/* Modules that come and go must not fill the cache of symbols. */
#define MOST_CACHED_IMAGES 256

/* So few samples may wait for their names, though the timeline cannot tell their interrupts. */
#define NEARLY_ALL_DIVISOR 1000

struct op_writer {
	struct op_thread_pool *pool;
	const struct op_recorder_config *config;
	struct op_store_options limits;

	/* The thread's own. */
	struct op_store *store; /* NULL if it could not be opened again */
	bool has_written;

	/* Only if the session directory was deleted: the session that is used instead, and the
	 * claim on its directory if that could be had. */
	char *substitute;
	struct op_session_dir *substitute_dir;

	/* What the disk has refused: the older part packed, and the rest as it came. */
	OP_VEC(struct op_buffer) packed;
	struct op_session backlog;
	bool backlog_waits;       /* it has not been tried yet, and its spans are to be one */
	bool backlog_lacks_names; /* of a few kernel functions */
	struct op_session kernel_symbols;

	struct op_history history;
	uint64_t next_sequence;
	bool told_of_short_mark;
};

void op_write_job_free(struct op_write_job *job)
{
	if (!job)
		return;
	free(job->name);
	op_buffer_release(&job->packed);
	op_session_release(&job->flush);
	op_vec_release(&job->places);
	op_name_file_list_release(&job->name_files);
	op_error_free(job->disk_error);
	op_error_free(job->task_error);
	free(job);
}

static void log_error(const struct op_writer *writer, struct op_error *err)
{
	op_recorder_log(writer->config, err ? err->cause : NULL);
	op_error_free(err);
}

/* A move to another file system deletes the directory too, so the samples in memory are still
 * wanted. They go to the old path, but never into a session that someone else has begun there. */
static struct op_error *choose_substitute(struct op_writer *writer)
{
	const struct op_session_dir *deleted = writer->config->directory;
	OP_TRY(op_session_dir_prepare(deleted->path));
	OP_SCOPED(op_session_dir) claim = NULL;
	op_error_free(op_session_dir_claim(deleted->path, &claim));
	if (claim && access(claim->current, F_OK)) {
		OP_TRY(op_text_set(&writer->substitute, claim->current));
		writer->substitute_dir = OP_MOVE(claim);
	} else {
		writer->substitute =
			op_text_format("%s/samples/recovered-%d", deleted->path, (int)getpid());
		if (!writer->substitute)
			return op_error_no_memory();
	}
	OP_AUTO_FREE char *line = op_text_format("%s was deleted; the later samples go to %s.",
						 deleted->path, writer->substitute);
	op_recorder_log(writer->config, line);
	return NULL;
}

/* Where the current session is now. */
static struct op_error *locate_session(struct op_writer *writer, char **path)
{
	OP_AUTO_FREE char *top =
		writer->substitute ? NULL : op_session_dir_locate(writer->config->directory);
	if (!top && !writer->substitute)
		OP_TRY(choose_substitute(writer));
	*path = top ? op_text_format("%s/" OP_CURRENT_SESSION, top) : strdup(writer->substitute);
	return *path ? NULL : op_error_no_memory();
}

static struct op_error *open_store(struct op_writer *writer)
{
	const struct op_recorder_config *config = writer->config;
	if (writer->store)
		return NULL;
	OP_AUTO_FREE char *path = NULL;
	OP_TRY(locate_session(writer, &path));
	OP_TRY(op_store_open(path, &writer->limits, &writer->store));
	if (op_store_owes_gap(writer->store))
		op_recorder_log(writer->config,
				"The last recorder was killed, or lost its power or its disk: the "
				"session has a gap after its last flush.");
	if (!writer->substitute)
		op_store_set_base(writer->store, config->directory->fd, OP_CURRENT_SESSION);
	else if (writer->has_written)
		op_store_owe_gap(writer->store);
	writer->has_written = false;
	return NULL;
}

static struct op_error *pack(struct op_writer *writer, struct op_session *session)
{
	OP_LOCAL(op_buffer) packed = { 0 };
	OP_TRY(op_flush_pack(session, &packed));
	OP_TRY(op_vec_push(&writer->packed, packed));
	packed = (struct op_buffer){ 0 };
	op_session_release(session);
	return NULL;
}

static uint64_t packed_bytes(const struct op_writer *writer)
{
	uint64_t bytes = 0;
	OP_VEC_EACH(buffer, &writer->packed)
		bytes += buffer->size;
	return bytes;
}

/* Samples without names are better than none. */
static void name_kernel(struct op_writer *writer, const struct op_write_job *job, const char *path,
			struct op_session *flush)
{
	op_error_free(op_kallsyms_attach(path, &job->places, &writer->kernel_symbols, flush));
}

static bool is_nearly_named(const struct op_session *flush)
{
	uint64_t all = 0, unnamed = 0;
	OP_VEC_EACH(count, &flush->counts) {
		const struct op_image *image = &flush->images.items[count->key.image];
		all += count->tally.samples;
		if ((image->kind == OP_IMAGE_KERNEL || image->kind == OP_IMAGE_MODULE) &&
		    !op_image_symbol_at(image, count->key.offset))
			unnamed += count->tally.samples;
	}
	return unnamed <= all / NEARLY_ALL_DIVISOR;
}

/* Reading kallsyms costs as much as half a million samples, so flushes that are to be written as
 * one share a reading where they can. */
static void name_kernel_or_defer(struct op_writer *writer, struct op_write_job *job)
{
	if (writer->kernel_symbols.images.count > MOST_CACHED_IMAGES)
		op_session_release(&writer->kernel_symbols);
	if ((job->may_wait || writer->backlog_waits) && !job->flush.stacks.count) {
		name_kernel(writer, job, NULL, &job->flush);
		if (is_nearly_named(&job->flush)) {
			writer->backlog_lacks_names = true;
			return;
		}
	}
	name_kernel(writer, job, OP_KALLSYMS_PATH, &job->flush);
}

static void name_backlog(struct op_writer *writer, const struct op_write_job *job)
{
	if (!writer->backlog_lacks_names)
		return;
	name_kernel(writer, job, OP_KALLSYMS_PATH, &writer->backlog);
	op_error_free(op_modes_refine(&writer->backlog));
	writer->backlog_lacks_names = false;
}

/* Adds a flush to the one span of a backlog that has waited for it. */
static struct op_error *extend_backlog(struct op_session *backlog, const struct op_session *flush)
{
	OP_LOCAL(op_ids) spans = { 0 };
	while (spans.count < flush->spans.count)
		OP_TRY(op_vec_push(&spans, 0));
	struct op_span *span = backlog->spans.items;
	OP_VEC_EACH(later, &flush->spans)
		op_span_extend(span, later);
	op_session_number_span(backlog, 0, span->first_sequence, span->last_sequence);
	OP_TRY(op_session_add_recording(backlog, flush->recordings.items, &(uint32_t){ 0 }));
	return op_session_add_rows(backlog, flush, &spans);
}

/* Puts the samples that marks and stalls want after the backlog, as flushes of the writer's own. */
static struct op_error *add_wanted_samples(struct op_writer *writer, const struct op_write_job *job)
{
	for (;;) {
		OP_LOCAL(op_session) wanted = { 0 };
		OP_TRY(op_history_take(&writer->history, &wanted));
		if (!wanted.spans.count)
			break;
		if (packed_bytes(writer) >= writer->limits.max_memory_bytes) {
			writer->history.mark_is_short = true;
			continue;
		}
		name_backlog(writer, job);
		name_kernel(writer, job, NULL, &wanted);
		if (writer->backlog.spans.count)
			OP_TRY(pack(writer, &writer->backlog));
		op_session_number_span(&wanted, 0, writer->next_sequence, writer->next_sequence);
		OP_TRY(pack(writer, &wanted));
		writer->next_sequence++;
	}
	if (writer->history.mark_is_short && !writer->told_of_short_mark)
		op_recorder_log(writer->config, "There is no room for every sample around a mark, "
						"so some seconds are thinned: raise --max-memory.");
	writer->told_of_short_mark |= writer->history.mark_is_short;
	return NULL;
}

/* The writer's own flushes take sequence numbers too, so the recorder's are moved up past them. */
static void renumber(struct op_writer *writer, struct op_session *flush)
{
	const uint64_t shift = writer->next_sequence -
			       OP_MIN(writer->next_sequence, flush->spans.items[0].first_sequence);
	for (uint32_t id = 0; id < flush->spans.count; id++) {
		const struct op_span *span = &flush->spans.items[id];
		op_session_number_span(flush, id, span->first_sequence + shift,
				       span->last_sequence + shift);
		writer->next_sequence = span->last_sequence + 1;
	}
}

static struct op_error *join_backlog(struct op_writer *writer, struct op_write_job *job)
{
	if (job->packed.size)
		OP_TRY(op_flush_unpack(&job->packed, &job->flush));
	op_buffer_release(&job->packed);
	if (!job->flush.spans.count)
		return NULL;
	renumber(writer, &job->flush);
	name_kernel_or_defer(writer, job);
	op_error_free(op_modes_refine(&job->flush));
	op_error_free(op_wait_stacks_refine(&job->flush, NULL, NULL));
	OP_TRY(op_names_attach(&job->name_files, job->cut_ns, &job->flush));
	log_error(writer, op_error_within(op_history_add(&writer->history, &job->flush),
					  "the timeline has a gap"));
	if (!writer->backlog.spans.count)
		OP_SWAP(writer->backlog, job->flush);
	else if (writer->backlog_waits)
		OP_TRY(extend_backlog(&writer->backlog, &job->flush));
	else
		OP_TRY(op_session_add(&writer->backlog, &job->flush));
	op_session_release(&job->flush);
	log_error(writer, op_error_within(add_wanted_samples(writer, job),
					  "the samples around a mark are thinned"));
	return NULL;
}

static struct op_error *append(struct op_writer *writer, const struct op_session *flush,
			       bool goes_on)
{
	OP_TRY(open_store(writer));
	OP_SCOPED(op_error) err = op_store_append_run(writer->store, flush, goes_on);
	if (err && err->errnum == ESTALE) {
		op_store_free(OP_MOVE(writer->store));
		OP_TRY(open_store(writer));
		op_error_free(OP_MOVE(err));
		err = op_store_append_run(writer->store, flush, goes_on);
	}
	writer->has_written |= !err;
	return OP_MOVE(err);
}

static void drop_packed(struct op_writer *writer, size_t count)
{
	for (size_t i = 0; i < count; i++)
		op_buffer_release(&writer->packed.items[i]);
	if (count)
		op_vec_splice(&writer->packed, 0, count, 0);
}

static struct op_error *write_backlog(struct op_writer *writer, bool goes_on)
{
	const bool has_rest = writer->backlog.spans.count;
	while (writer->packed.count) {
		OP_LOCAL(op_session) oldest = { 0 };
		OP_TRY(op_flush_unpack(&writer->packed.items[0], &oldest));
		OP_TRY(append(writer, &oldest, goes_on || has_rest || writer->packed.count > 1));
		drop_packed(writer, 1);
	}
	if (has_rest)
		OP_TRY(append(writer, &writer->backlog, goes_on));
	op_session_release(&writer->backlog);
	return NULL;
}

/* Packing loses nothing, so folding comes only when what is packed fills its half of the budget. */
static struct op_error *shrink_backlog(struct op_writer *writer)
{
	const uint64_t half = writer->limits.max_memory_bytes / 2;
	if (op_session_bytes(&writer->backlog) <= half)
		return NULL;
	return packed_bytes(writer) >= half ? op_session_fold(&writer->backlog, half)
					    : pack(writer, &writer->backlog);
}

static bool needs_checkpoint(const struct op_writer *writer, const struct op_write_job *job)
{
	if (!writer->store || job->task == OP_TASK_SAVE || job->task == OP_TASK_RESET)
		return false;
	/* A paused recorder has no flush to carry the gap that it has found. */
	return job->task == OP_TASK_CHECKPOINT || op_store_wants_checkpoint(writer->store) ||
	       (!job->more_to_come && op_store_owes_gap(writer->store));
}

static struct op_error *flush(struct op_writer *writer, struct op_write_job *job)
{
	const bool is_behind = writer->backlog.spans.count && !writer->backlog_waits;
	struct op_error *err = join_backlog(writer, job);
	op_session_release(&job->flush);
	writer->backlog_waits =
		job->may_wait && job->more_to_come && !err && !is_behind && !writer->packed.count &&
		op_session_bytes(&writer->backlog) <= writer->limits.max_memory_bytes / 2;
	if (writer->backlog_waits)
		return NULL;
	name_backlog(writer, job);
	const bool leaves_session = job->task == OP_TASK_SAVE || job->task == OP_TASK_RESET;
	if (!err)
		err = write_backlog(writer, job->more_to_come && !leaves_session);
	if (err) {
		op_error_free(shrink_backlog(writer));
		return err;
	}
	if (writer->store)
		op_store_expect_more(writer->store, job->more_to_come);
	/* The samples are safe in the journal, so a checkpoint that fails is only worth a line. */
	if (needs_checkpoint(writer, job))
		log_error(writer, op_error_within(op_store_checkpoint(writer->store),
						  "the samples stay in the journal for now"));
	return NULL;
}

static struct op_error *save_as(const char *path, const char *name)
{
	OP_AUTO_FREE char *new_path =
		op_text_format("%.*s%s", (int)(op_text_base_name(path) - path), path, name);
	return new_path ? op_store_save_as(path, new_path) : op_error_no_memory();
}

/* Resetting and saving need a directory that no writer holds. */
static struct op_error *replace_session(struct op_writer *writer, const struct op_write_job *job)
{
	OP_AUTO_FREE char *path = NULL;
	OP_TRY(locate_session(writer, &path));
	if (writer->store)
		op_store_expect_more(writer->store, false);
	op_store_free(OP_MOVE(writer->store));
	writer->has_written = false;
	struct op_error *err =
		job->task == OP_TASK_RESET ? op_store_discard(path) : save_as(path, job->name);
	if (!err)
		op_history_forget_saved(&writer->history);
	log_error(writer, open_store(writer));
	return err;
}

static void run_job(void *argument, struct op_job *base)
{
	struct op_writer *writer = argument;
	struct op_write_job *job = (struct op_write_job *)base;
	(void)prctl(PR_SET_NAME, OP_WRITER_THREAD_NAME);
	/* Even before a reset: if that fails, the session that stays must be whole. */
	job->disk_error = flush(writer, job);
	if (job->task == OP_TASK_RESET || (job->task == OP_TASK_SAVE && !job->disk_error))
		job->task_error = replace_session(writer, job);
	if (job->task == OP_TASK_RESET && !job->task_error) {
		drop_packed(writer, writer->packed.count);
		op_session_release(&writer->backlog);
		op_error_free(OP_MOVE(job->disk_error));
	}
	if (writer->store)
		op_store_expect_more(writer->store, job->more_to_come || job->disk_error);
#ifdef __GLIBC__
	malloc_trim(0); /* or the largest flush ever would set the daemon's size for good */
#endif
}

struct op_error *op_writer_new(const struct op_recorder_config *config, uint64_t memory_bytes,
			       struct op_writer **out)
{
	struct op_writer *writer = malloc(sizeof *writer);
	if (!writer)
		return op_error_no_memory();
	*writer = (struct op_writer){ .config = config,
				      .limits = { .max_disk_bytes = config->settings.max_disk_bytes,
						  .max_memory_bytes = memory_bytes },
				      .history = { config->keeps_every_sample, memory_bytes } };
	struct op_error *err = open_store(writer);
	if (!err)
		err = op_thread_pool_new(1, run_job, writer, &writer->pool);
	if (err)
		op_writer_close(writer, false);
	else
		*out = writer;
	return err;
}

static void discard_job(struct op_job *base)
{
	op_write_job_free((struct op_write_job *)base);
}

void op_writer_close(struct op_writer *writer, bool samples_dropped)
{
	if (!writer || !op_thread_pool_stop(writer->pool, discard_job))
		return;
	if (writer->store && !samples_dropped)
		op_store_expect_more(writer->store, false);
	op_store_free(writer->store);
	op_session_dir_free(writer->substitute_dir);
	free(writer->substitute);
	drop_packed(writer, writer->packed.count);
	op_vec_release(&writer->packed);
	op_session_release(&writer->backlog);
	op_session_release(&writer->kernel_symbols);
	op_history_release(&writer->history);
	free(writer);
}

struct op_thread_pool *op_writer_pool(const struct op_writer *writer)
{
	return writer->pool;
}
