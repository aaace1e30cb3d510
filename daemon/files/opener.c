#include "daemon/files/opener.h"

#include <inttypes.h>
#include <pthread.h>

#include "daemon/files/write_watch.h"
#include "daemon/task/mapped_open.h"
#include "daemon/worker/thread_pool.h"
#include "daemon/worker/worker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

/* One large hash, or one dead server, must not hold up the files of short-lived processes. */
enum {
	THREADS = 3,
	MOST_REMEMBERED = 256
};

struct known_file {
	struct known_key {
		uint64_t device, inode, size, modified_ns;
	} key;
	uint64_t changed_ns;    /* its change time, when it was read */
	uint64_t valid_from_ns; /* it has held these contents since then, on the records' clock */
	int watch;              /* from before it was read */
	bool is_elf;
	struct op_image image;
};

struct op_file_opener {
	struct op_thread_pool *pool;
	int watcher;          /* see write_watch.h */
	pthread_mutex_t lock; /* over `known` */
	OP_TABLE(struct known_file) known;
};

struct question {
	struct op_job job;
	struct op_mapped_file *code; /* for the reader's thread alone; the rest is copied from it */
	enum op_image_kind kind;
	char *path; /* for generated code, the jitdump's; or NULL */
	struct op_file_id file;
	struct op_mapped_at where;
	bool is_first;          /* `where` is the process of the handle's earliest sample */
	uint64_t clock_skew_ns; /* the records' clock less the monotonic one, modulo 2^64 */

	bool answered;
	struct op_image image;
	uint64_t valid_from_ns;
	struct op_name_file *source;
};

static void discard_question(struct op_job *job)
{
	struct question *question = (struct question *)job;
	op_mapped_file_free(question->code);
	free(question->path);
	op_name_file_free(question->source);
	op_image_release(&question->image);
	free(question);
}

static void forget_files(struct op_file_opener *opener)
{
	OP_VEC_EACH(file, &opener->known) {
		op_write_watch_remove(opener->watcher, file->watch);
		op_image_release(&file->image);
	}
	op_table_release(&opener->known);
}

static bool recall(struct op_file_opener *opener, const struct known_file *now,
		   struct question *question)
{
	pthread_mutex_lock(&opener->lock);
	const struct known_file *file = op_table_find(&opener->known, &now->key);
	const bool known = file && file->changed_ns == now->changed_ns;
	if (known) {
		question->valid_from_ns = file->valid_from_ns;
		question->answered =
			file->is_elf && !op_image_absorb(&question->image, &file->image);
	}
	pthread_mutex_unlock(&opener->lock);
	return known;
}

/* A new link, mode or owner moves a file's change time, and so does `cp -p` over it. Only a watch
 * that has seen no write tells them apart. */
static bool has_kept_its_contents(const struct known_file *before, const struct known_file *now,
				  const struct op_image *image)
{
	return before->is_elf && now->watch >= 0 && before->watch == now->watch &&
	       !memcmp(&before->image.identity, &image->identity, sizeof image->identity);
}

static void remember(struct op_file_opener *opener, const struct known_file *now,
		     struct question *question)
{
	pthread_mutex_lock(&opener->lock);
	if (opener->known.count >= MOST_REMEMBERED)
		forget_files(opener);
	struct known_file *file = op_table_put(&opener->known, &now->key);
	if (file) {
		if (has_kept_its_contents(file, now, &question->image))
			question->valid_from_ns = OP_MIN(now->valid_from_ns, file->valid_from_ns);
		op_image_release(&file->image);
		*file = *now;
		file->valid_from_ns = question->valid_from_ns;
		file->is_elf =
			question->answered && !op_image_absorb(&file->image, &question->image);
	}
	pthread_mutex_unlock(&opener->lock);
}

/* A file's date on the records' clock. One in the future says nothing: boards boot in 1970. */
static uint64_t on_records_clock_ns(uint64_t date_ns, const struct question *question)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC) + question->clock_skew_ns;
	const uint64_t wall_ns = op_clock_ns(CLOCK_REALTIME);
	if (date_ns > wall_ns || wall_ns - date_ns > now_ns)
		return 0;
	return now_ns - (wall_ns - date_ns);
}

static struct known_file describe(const struct stat *status, int watch,
				  const struct question *question)
{
	/* Deleting or replacing a file moves its change time, and leaves its contents alone. */
	const uint64_t changed_ns =
		op_timespec_ns(status->st_nlink ? status->st_ctim : status->st_mtim);
	return (struct known_file){ .key = { status->st_dev, status->st_ino,
					     (uint64_t)status->st_size,
					     op_timespec_ns(status->st_mtim) },
				    .changed_ns = changed_ns,
				    .valid_from_ns = on_records_clock_ns(changed_ns, question),
				    .watch = watch };
}

static bool looks_like_elf(int fd)
{
	char magic[4];
	return pread(fd, magic, sizeof magic, 0) == sizeof magic && !memcmp(magic, "\177ELF", 4);
}

static bool identify(int fd, struct op_image *image)
{
	return op_worker_run(
		&(struct op_worker_call){ .job = OP_WORKER_IDENTIFY, .fd = fd, .image = image });
}

static void read_file(struct op_file_opener *opener, int fd, struct question *question)
{
	const bool is_elf = looks_like_elf(fd);
	const int watch = is_elf ? op_write_watch_add(opener->watcher, fd) : -1;
	struct stat status;
	if (!fstat(fd, &status)) { /* again, so that no write falls between this and the watch */
		const struct known_file now = describe(&status, watch, question);
		question->valid_from_ns = now.valid_from_ns;
		question->answered = is_elf && identify(fd, &question->image);
		if (fstat(fd, &status) || op_timespec_ns(status.st_mtim) != now.key.modified_ns)
			question->answered = false; /* rewritten while it was being read */
		else if (question->answered || !is_elf)
			remember(opener, &now, question);
	}
	if (!question->answered)
		op_write_watch_remove(opener->watcher, watch);
}

static bool is_program_of(uint32_t pid, const struct stat *file)
{
	char path[32];
	OP_SET_TEXT(path, "/proc/%" PRIu32 "/exe", pid);
	return op_file_is_at(path, file);
}

static void identify_file(struct op_file_opener *opener, struct question *question)
{
	struct stat status;
	OP_AUTO_CLOSE int fd =
		op_mapped_open(question->path, &question->file, question->where, &status);
	if (fd < 0)
		return;
	const struct known_file now = describe(&status, -1, question);
	question->source = op_name_file_of_binary(fd, question->path, &status);
	/* The kernel lets nobody write to a program while it runs. */
	const bool still_runs = question->is_first && is_program_of(question->where.pid, &status);
	if (!recall(opener, &now, question))
		read_file(opener, fd, question);
	if (still_runs)
		question->valid_from_ns =
			OP_MIN(question->valid_from_ns,
			       on_records_clock_ns(now.key.modified_ns, question));
}

static void answer(void *argument, struct op_job *job)
{
	struct question *question = (struct question *)job;
	op_thread_take_readers_priority();
	if (question->kind == OP_IMAGE_FILE)
		identify_file(argument, question);
	else if (question->kind == OP_IMAGE_ANON)
		question->source =
			op_name_file_of_process(question->where, question->path, &question->file);
	else
		question->answered = op_mapped_vdso(question->where, &question->image.contents) &&
				     identify(-1, &question->image);
}

struct op_error *op_file_opener_new(struct op_file_opener **out)
{
	struct op_file_opener *opener = calloc(1, sizeof *opener);
	if (!opener)
		return op_error_no_memory();
	pthread_mutex_init(&opener->lock, NULL);
	opener->watcher = op_write_watcher_open();
	struct op_error *err = op_thread_pool_new(THREADS, answer, opener, &opener->pool);
	if (err)
		op_file_opener_free(opener);
	else
		*out = opener;
	return err;
}

void op_file_opener_free(struct op_file_opener *opener)
{
	if (!opener || !op_thread_pool_stop(opener->pool, discard_question))
		return;
	forget_files(opener);
	op_close_scoped(&opener->watcher);
	pthread_mutex_destroy(&opener->lock);
	free(opener);
}

struct op_error *op_file_opener_ask(struct op_file_opener *opener, struct op_mapped_file *code,
				    const struct op_mapped_file *jitdump, struct op_mapped_at where,
				    uint64_t now_ns)
{
	const struct op_mapped_file *file = code->image.kind == OP_IMAGE_ANON ? jitdump : code;
	struct question *question = malloc(sizeof *question);
	if (!question)
		return op_error_no_memory();
	*question = (struct question){ .code = op_mapped_file_hold(code),
				       .kind = code->image.kind,
				       .path = file ? strdup(op_mapped_file_path(file)) : NULL,
				       .file = file ? file->file : code->file,
				       .where = where,
				       .is_first = code->attempts == 1,
				       .clock_skew_ns = now_ns - op_clock_ns(CLOCK_MONOTONIC) };
	if (file && !question->path) {
		discard_question(&question->job);
		return op_error_no_memory();
	}
	code->state = OP_MAPPED_ASKED;
	op_thread_pool_submit(opener->pool, &question->job);
	return NULL;
}

int op_file_opener_fd(const struct op_file_opener *opener)
{
	return op_thread_pool_fd(opener->pool);
}

struct op_error *op_file_opener_collect(struct op_file_opener *opener,
					struct op_name_file_cache *name_files)
{
	for (struct op_job *job; (job = op_thread_pool_take(opener->pool));) {
		struct question *question = (struct question *)job;
		struct op_mapped_file *code = question->code;
		struct op_error *err = NULL;
		if (question->kind == OP_IMAGE_ANON)
			code->state = OP_MAPPED_IDENTIFIED;
		else
			err = op_engine_identified(code,
						   question->answered ? &question->image : NULL,
						   question->valid_from_ns);
		if (code->state == OP_MAPPED_IDENTIFIED)
			op_name_file_cache_add(name_files, code, OP_MOVE(question->source));
		discard_question(job);
		OP_TRY(err);
	}
	return NULL;
}
