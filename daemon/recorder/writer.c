#include "daemon/recorder/writer.h"

#include <malloc.h>

#include "libop/store/fold.h"
#include "libop/store/merge.h"

/* Modules that come and go must not fill the cache of symbols. */
enum {
	MOST_CACHED_IMAGES = 256
};

struct op_writer {
	struct op_crew *crew;
	const struct op_recorder_config *config;
	uint64_t backlog_bytes;

	/* The thread's own. */
	struct op_store *store; /* NULL if it could not be opened again */
	struct op_session backlog;
	struct op_session kernel_symbols;
};

void op_errand_free(struct op_errand *errand)
{
	if (!errand)
		return;
	free(errand->new_path);
	op_session_release(&errand->flush);
	op_vec_release(&errand->places);
	op_keeper_return(&errand->sources);
	op_error_free(errand->disk_error);
	op_error_free(errand->task_error);
	free(errand);
}

static struct op_error *open_store(struct op_writer *writer)
{
	const struct op_recorder_config *config = writer->config;
	if (writer->store)
		return NULL;
	OP_TRY(op_store_open(config->session_path, &config->store, &writer->store));
	if (config->log && op_store_owes_gap(writer->store))
		config->log(config->log_argument,
			    "The last recorder was killed, or lost its power or its disk: the "
			    "session has a gap after its last flush.");
	return NULL;
}

static struct op_error *join_backlog(struct op_writer *writer, struct op_errand *errand)
{
	if (!errand->flush.spans.count)
		return NULL;
	if (writer->kernel_symbols.images.count > MOST_CACHED_IMAGES)
		op_session_release(&writer->kernel_symbols);
	/* Samples without names are better than none. */
	op_error_free(op_kallsyms_attach(OP_KALLSYMS_PATH, &errand->places, &writer->kernel_symbols,
					 &errand->flush));
	OP_TRY(op_names_attach(&errand->sources, errand->cut_ns, &errand->flush));
	if (writer->backlog.spans.count)
		return op_session_add(&writer->backlog, &errand->flush);
	writer->backlog = errand->flush;
	errand->flush = (struct op_session){ 0 };
	return NULL;
}

static struct op_error *write_backlog(struct op_writer *writer)
{
	if (!writer->backlog.spans.count)
		return NULL;
	struct op_error *err = open_store(writer);
	if (!err)
		err = op_store_append(writer->store, &writer->backlog);
	if (err)
		op_error_free(op_session_fold(&writer->backlog, writer->backlog_bytes));
	else
		op_session_release(&writer->backlog);
	return err;
}

static void say(const struct op_writer *writer, struct op_error *err)
{
	const struct op_recorder_config *config = writer->config;
	if (err && config->log)
		config->log(config->log_argument, err->cause);
	op_error_free(err);
}

static struct op_error *flush(struct op_writer *writer, struct op_errand *errand)
{
	struct op_error *err = join_backlog(writer, errand);
	op_session_release(&errand->flush);
	OP_TRY(err);
	OP_TRY(write_backlog(writer));
	if (writer->store)
		op_store_expect_more(writer->store, errand->more_to_come);
	/* The samples are safe in the journal, so a checkpoint that fails is only worth a line. */
	if (writer->store && errand->task != OP_TASK_SAVE &&
	    (errand->task == OP_TASK_CHECKPOINT || op_store_wants_checkpoint(writer->store)))
		say(writer, op_error_within(op_store_checkpoint(writer->store),
					    "the samples stay in the journal for now"));
	return NULL;
}

/* Resetting and saving need a directory that no writer holds. */
static struct op_error *replace_session(struct op_writer *writer, const struct op_errand *errand)
{
	const char *path = writer->config->session_path;
	if (writer->store)
		op_store_expect_more(writer->store, false);
	op_store_free(OP_MOVE(writer->store));
	struct op_error *err = errand->task == OP_TASK_RESET
				       ? op_store_discard(path)
				       : op_store_save_as(path, errand->new_path);
	say(writer, open_store(writer));
	return err;
}

static void run_errand(void *argument, struct op_job *job)
{
	struct op_writer *writer = argument;
	struct op_errand *errand = (struct op_errand *)job;
	if (errand->task == OP_TASK_RESET) {
		errand->task_error = replace_session(writer, errand);
		if (!errand->task_error) {
			op_session_release(&errand->flush);
			op_session_release(&writer->backlog);
		}
	}
	errand->disk_error = flush(writer, errand);
	if (errand->task == OP_TASK_SAVE && !errand->disk_error)
		errand->task_error = replace_session(writer, errand);
	if (writer->store)
		op_store_expect_more(writer->store, errand->more_to_come || errand->disk_error);
#ifdef __GLIBC__
	malloc_trim(0); /* or the largest flush ever would set the daemon's size for good */
#endif
}

struct op_error *op_writer_new(const struct op_recorder_config *config, uint64_t backlog_bytes,
			       struct op_writer **out)
{
	struct op_writer *writer = malloc(sizeof *writer);
	if (!writer)
		return op_error_no_memory();
	*writer = (struct op_writer){ .config = config, .backlog_bytes = backlog_bytes };
	struct op_error *err = open_store(writer);
	if (!err)
		err = op_crew_new(1, run_errand, writer, &writer->crew);
	if (err)
		op_writer_free(writer);
	else
		*out = writer;
	return err;
}

static void discard_errand(struct op_job *job)
{
	op_errand_free((struct op_errand *)job);
}

void op_writer_free(struct op_writer *writer)
{
	if (!writer || !op_crew_dismiss(writer->crew, discard_errand))
		return;
	op_store_free(writer->store);
	op_session_release(&writer->backlog);
	op_session_release(&writer->kernel_symbols);
	free(writer);
}

void op_writer_give(struct op_writer *writer, struct op_errand *errand)
{
	op_crew_give(writer->crew, &errand->job);
}

int op_writer_fd(const struct op_writer *writer)
{
	return op_crew_fd(writer->crew);
}

struct op_errand *op_writer_take(struct op_writer *writer)
{
	return (struct op_errand *)op_crew_take(writer->crew);
}
