#include "daemon/files/opener.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/inotify.h>

#include "daemon/task/mapped_open.h"
#include "daemon/worker/thread_pool.h"
#include "daemon/worker/worker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

/* Several threads, so that one large file or one dead file server does not delay the files of
 * short-lived processes. */
enum {
	THREADS = 3,
	MOST_REMEMBERED = 256
};

struct known_file {
	struct known_key {
		uint64_t device, inode, size, modified_ns;
	} key;
	uint64_t changed_ns;    /* its ctime when it was read */
	uint64_t valid_from_ns; /* it has held these contents since then, on the records' clock */
	int watch;              /* added before it was read */
	bool is_elf;
	struct op_image image;
};

struct op_file_opener {
	struct op_thread_pool *pool;
	int watcher;          /* for inotify; -1 without it, and then each watch is -1 */
	pthread_mutex_t lock; /* over `known` */
	OP_TABLE(struct known_file) known;
};

struct request {
	struct op_job job;
	struct op_mapped_file *mapped; /* only the reader uses it; the rest is copied from it */
	enum op_image_kind kind;
	char *path; /* for generated code, the jitdump's; or NULL */
	struct op_file_id file;
	struct op_mapped_at where;
	bool is_first;          /* `where` is the process of the file's first sample */
	uint64_t clock_skew_ns; /* the records' clock less the monotonic one, modulo 2^64 */

	bool identified;
	struct op_image image;
	uint64_t valid_from_ns;
	struct op_name_file *name_file;
};

static void discard_request(struct op_job *job)
{
	struct request *request = (struct request *)job;
	op_mapped_file_free(request->mapped);
	free(request->path);
	op_name_file_free(request->name_file);
	op_image_release(&request->image);
	free(request);
}

static void forget_files(struct op_file_opener *opener)
{
	OP_VEC_EACH(file, &opener->known) {
		inotify_rm_watch(opener->watcher, file->watch);
		op_image_release(&file->image);
	}
	op_table_release(&opener->known);
}

static bool recall(struct op_file_opener *opener, const struct known_file *now,
		   struct request *request)
{
	pthread_mutex_lock(&opener->lock);
	const struct known_file *file = op_table_find(&opener->known, &now->key);
	const bool known = file && file->changed_ns == now->changed_ns;
	if (known) {
		request->valid_from_ns = file->valid_from_ns;
		request->identified =
			file->is_elf && !op_image_absorb(&request->image, &file->image);
	}
	pthread_mutex_unlock(&opener->lock);
	return known;
}

/* A number that stays the same for this file until it is written to, and is never given out again;
 * or -1. The first write ends a one-shot watch, so the next call makes a new one. The events
 * themselves are read only to free the kernel's memory. */
static int watch_for_writes(int watcher, int fd)
{
	char events[1024];
	(void)!read(watcher, events, sizeof events);
	char link[32];
	OP_SET_TEXT(link, "/proc/self/fd/%d", fd);
	return inotify_add_watch(watcher, link, IN_MODIFY | IN_ONESHOT | IN_MASK_ADD);
}

/* A new link, mode or owner moves a file's change time, and so does `cp -p` over it, which
 * also sets its modification time back. Only a watch that has seen no write tells them apart. */
static bool has_kept_its_contents(const struct known_file *before, const struct known_file *now,
				  const struct op_image *image)
{
	return before->is_elf && now->watch >= 0 && before->watch == now->watch &&
	       !memcmp(&before->image.identity, &image->identity, sizeof image->identity);
}

static void remember(struct op_file_opener *opener, const struct known_file *now,
		     struct request *request)
{
	pthread_mutex_lock(&opener->lock);
	if (opener->known.count >= MOST_REMEMBERED)
		forget_files(opener);
	struct known_file *file = op_table_put(&opener->known, &now->key);
	if (file) {
		if (has_kept_its_contents(file, now, &request->image))
			request->valid_from_ns = OP_MIN(now->valid_from_ns, file->valid_from_ns);
		op_image_release(&file->image);
		*file = *now;
		file->valid_from_ns = request->valid_from_ns;
		file->is_elf =
			request->identified && !op_image_absorb(&file->image, &request->image);
	}
	pthread_mutex_unlock(&opener->lock);
}

/* A file's date on the records' clock; 0 for one in the future, as on a board that boots in
 * 1970. */
static uint64_t on_records_clock_ns(uint64_t date_ns, const struct request *request)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC) + request->clock_skew_ns;
	const uint64_t wall_ns = op_clock_ns(CLOCK_REALTIME);
	if (date_ns > wall_ns || wall_ns - date_ns > now_ns)
		return 0;
	return now_ns - (wall_ns - date_ns);
}

static struct known_file describe(const struct stat *status, int watch,
				  const struct request *request)
{
	/* Deleting or replacing a file moves its change time, and leaves its contents alone. */
	const uint64_t changed_ns =
		op_timespec_ns(status->st_nlink ? status->st_ctim : status->st_mtim);
	return (struct known_file){ .key = { status->st_dev, status->st_ino,
					     (uint64_t)status->st_size,
					     op_timespec_ns(status->st_mtim) },
				    .changed_ns = changed_ns,
				    .valid_from_ns = on_records_clock_ns(changed_ns, request),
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

static void read_file(struct op_file_opener *opener, int fd, struct request *request)
{
	const bool is_elf = looks_like_elf(fd);
	const int watch = is_elf ? watch_for_writes(opener->watcher, fd) : -1;
	struct stat status;
	if (!fstat(fd, &status)) { /* again, so that no write falls between this and the watch */
		const struct known_file now = describe(&status, watch, request);
		request->valid_from_ns = now.valid_from_ns;
		request->identified = is_elf && identify(fd, &request->image);
		if (fstat(fd, &status) || op_timespec_ns(status.st_mtim) != now.key.modified_ns)
			request->identified = false; /* rewritten while it was being read */
		else if (request->identified || !is_elf)
			remember(opener, &now, request);
	}
	if (!request->identified)
		inotify_rm_watch(opener->watcher, watch);
}

static bool is_program_of(uint32_t pid, const struct stat *file)
{
	char path[32];
	OP_SET_TEXT(path, "/proc/%" PRIu32 "/exe", pid);
	return op_file_is_at(path, file);
}

static void identify_file(struct op_file_opener *opener, struct request *request)
{
	struct stat status;
	OP_AUTO_CLOSE int fd =
		op_mapped_open(request->path, &request->file, request->where, &status);
	if (fd < 0)
		return;
	const struct known_file now = describe(&status, -1, request);
	request->name_file = op_name_file_of_binary(fd, request->path, &status);
	/* The kernel lets nobody write to a program while it runs. */
	const bool still_runs = request->is_first && is_program_of(request->where.pid, &status);
	if (!recall(opener, &now, request))
		read_file(opener, fd, request);
	if (still_runs)
		request->valid_from_ns = OP_MIN(request->valid_from_ns,
						on_records_clock_ns(now.key.modified_ns, request));
}

static void serve_request(void *argument, struct op_job *job)
{
	struct request *request = (struct request *)job;
	op_thread_take_readers_priority();
	if (request->kind == OP_IMAGE_FILE)
		identify_file(argument, request);
	else if (request->kind == OP_IMAGE_ANON)
		request->name_file =
			op_name_file_of_process(request->where, request->path, &request->file);
	else
		request->identified = op_mapped_vdso(request->where, &request->image.contents) &&
				      identify(-1, &request->image);
}

struct op_error *op_file_opener_new(struct op_file_opener **out)
{
	OP_SCOPED(op_file_opener) opener = calloc(1, sizeof *opener);
	if (!opener)
		return op_error_no_memory();
	pthread_mutex_init(&opener->lock, NULL);
	opener->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	OP_TRY(op_thread_pool_new(THREADS, serve_request, opener, &opener->pool));
	*out = OP_MOVE(opener);
	return NULL;
}

void op_file_opener_free(struct op_file_opener *opener)
{
	if (!opener || !op_thread_pool_stop(opener->pool, discard_request))
		return;
	forget_files(opener);
	op_close_scoped(&opener->watcher);
	pthread_mutex_destroy(&opener->lock);
	free(opener);
}

struct op_error *op_file_opener_ask(struct op_file_opener *opener, struct op_mapped_file *mapped,
				    const struct op_mapped_file *jitdump, struct op_mapped_at where,
				    uint64_t now_ns)
{
	const struct op_mapped_file *file = mapped->image.kind == OP_IMAGE_ANON ? jitdump : mapped;
	struct request *request = malloc(sizeof *request);
	if (!request)
		return op_error_no_memory();
	*request = (struct request){ .mapped = op_mapped_file_hold(mapped),
				     .kind = mapped->image.kind,
				     .path = file ? strdup(op_mapped_file_path(file)) : NULL,
				     .file = file ? file->file : mapped->file,
				     .where = where,
				     .is_first = mapped->attempts == 1,
				     .clock_skew_ns = now_ns - op_clock_ns(CLOCK_MONOTONIC) };
	if (file && !request->path) {
		discard_request(&request->job);
		return op_error_no_memory();
	}
	mapped->state = OP_MAPPED_ASKED;
	op_thread_pool_submit(opener->pool, &request->job);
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
		struct request *request = (struct request *)job;
		struct op_mapped_file *mapped = request->mapped;
		struct op_error *err = NULL;
		if (request->kind == OP_IMAGE_ANON)
			mapped->state = OP_MAPPED_IDENTIFIED;
		else
			err = op_engine_identified(mapped,
						   request->identified ? &request->image : NULL,
						   request->valid_from_ns);
		if (mapped->state == OP_MAPPED_IDENTIFIED)
			op_name_file_cache_add(name_files, mapped, OP_MOVE(request->name_file));
		discard_request(job);
		OP_TRY(err);
	}
	return NULL;
}
