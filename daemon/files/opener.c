#include "daemon/files/opener.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/inotify.h>

#include "daemon/files/text_copy.h"
#include "daemon/task/mapped_open.h"
#include "daemon/worker/thread_pool.h"
#include "daemon/worker/worker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

/* Several threads, so that one dead file server or one large file does not delay all the rest. */
enum {
	OPENING_THREADS = 3,
	HASHING_THREADS = 2,
	MOST_REMEMBERED = 256
};

struct known_file {
	struct known_key {
		uint64_t device, inode, size, modified_ns;
		uint64_t offset; /* of the mapping, in an archive */
	} key;
	uint64_t changed_ns;    /* its ctime when it was read */
	uint64_t valid_from_ns; /* it has held these contents since then, on the records' clock */
	int watch;              /* added before it was read */
	bool is_elf;
	struct op_zip_member *member; /* or NULL */
	struct op_image image;
};

struct op_file_opener {
	struct op_thread_pool *opening, *hashing;
	int answers;                       /* an epoll over both */
	OP_VEC(struct request *) children; /* whose parents have had no answer yet */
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
	uint64_t mapped_offset;
	enum op_mapped_doubt doubt;
	uint64_t started_ns;
	bool has_parent;

	bool needs_hashing;
	int fd;                     /* for that; -1 for the vDSO */
	uint64_t unwritten_from_ns; /* a program that still runs cannot have changed since */
	uint64_t changed_ns;        /* its ctime then */

	bool is_generated;
	struct op_python_stubs stubs;
	struct op_zip_member member;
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
	op_close_scoped(&request->fd);
	op_name_file_free(request->name_file);
	op_image_release(&request->image);
	free(request);
}

static void forget_files(struct op_file_opener *opener)
{
	OP_VEC_EACH(file, &opener->known) {
		inotify_rm_watch(opener->watcher, file->watch);
		op_image_release(&file->image);
		free(file->member);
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
		if (file->member)
			request->member = *file->member;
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
		free(file->member);
		*file = *now;
		file->valid_from_ns = request->valid_from_ns;
		file->is_elf =
			request->identified && !op_image_absorb(&file->image, &request->image);
		if (request->member.extent.size && (file->member = malloc(sizeof *file->member)))
			*file->member = request->member;
		else if (request->member.extent.size)
			file->is_elf = false;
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
	return (struct known_file){
		.key = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
			 op_timespec_ns(status->st_mtim), request->mapped_offset },
		.changed_ns = changed_ns,
		.valid_from_ns = on_records_clock_ns(changed_ns, request),
		.watch = watch
	};
}

static bool starts_with(int fd, const char magic[4])
{
	char start[4];
	return pread(fd, start, sizeof start, 0) == sizeof start && !memcmp(start, magic, 4);
}

static bool is_elf_file(int fd)
{
	return starts_with(fd, "\177ELF");
}

static bool identify(int fd, struct request *request)
{
	return op_worker_run(&(struct op_worker_call){ .job = OP_WORKER_IDENTIFY,
						       .fd = fd,
						       .mapped_offset = request->mapped_offset,
						       .found = &request->member,
						       .image = &request->image });
}

static void read_file(struct op_file_opener *opener, int fd, struct request *request)
{
	const bool is_elf = request->mapped_offset || is_elf_file(fd); /* or it may hold one */
	const int watch = is_elf ? watch_for_writes(opener->watcher, fd) : -1;
	struct stat status;
	if (!fstat(fd, &status)) { /* again, so that no write falls between this and the watch */
		const struct known_file now = describe(&status, watch, request);
		request->valid_from_ns = now.valid_from_ns;
		request->identified = is_elf && identify(fd, request);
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

/* `fd` is -1 if the file could not be opened. */
static bool holds_generated_code(const struct request *request, int fd)
{
	if (request->doubt == OP_DOUBT_UNLINKED)
		return fd < 0 ? op_text_starts_with(request->path, "/memfd:")
			      : !is_elf_file(fd) && !starts_with(fd, "PK\3\4");
	if (!request->doubt)
		return false;
	const enum op_text_copy copy = op_text_compare(request->where, fd, request->mapped_offset);
	return copy == OP_TEXT_DIFFERS ||
	       (copy == OP_TEXT_UNREADABLE && request->doubt == OP_DOUBT_OVER_LIBRARY);
}

static void open_file(struct op_file_opener *opener, struct request *request)
{
	struct stat status;
	request->fd = op_mapped_open(request->path, &request->file, request->where, &status);
	request->is_generated = holds_generated_code(request, request->fd);
	if (request->fd < 0 || request->is_generated)
		return;
	if (is_elf_file(request->fd))
		request->mapped_offset = 0;
	const struct known_file now = describe(&status, -1, request);
	request->name_file = op_name_file_of_binary(request->fd, request->path, &status);
	/* The kernel lets nobody write to a program while it runs. */
	if (request->is_first && is_program_of(request->where.pid, &status)) {
		request->changed_ns = op_timespec_ns(status.st_ctim);
		request->unwritten_from_ns = on_records_clock_ns(now.key.modified_ns, request);
	}
	request->needs_hashing = !recall(opener, &now, request);
}

static void open_for_request(void *argument, struct op_job *job)
{
	struct request *request = (struct request *)job;
	op_thread_take_readers_priority();
	if (request->kind == OP_IMAGE_FILE) {
		open_file(argument, request);
	} else if (request->kind == OP_IMAGE_ANON) {
		const uint64_t to_boot_ns = op_clock_ns(CLOCK_BOOTTIME) -
					    op_clock_ns(CLOCK_MONOTONIC) - request->clock_skew_ns;
		const struct op_code_writer writer = {
			.where = request->where,
			.dump_path = request->path,
			.dump = &request->file,
			.started_boot_ns =
				request->started_ns ? request->started_ns + to_boot_ns : 0,
			.has_parent = request->has_parent,
		};
		request->name_file = op_name_file_of_process(&writer);
		request->stubs = op_mapped_python_stubs(request->where.tid);
	} else {
		request->needs_hashing = op_mapped_vdso(request->where, &request->image.contents);
	}
}

static void hash_for_request(void *argument, struct op_job *job)
{
	struct request *request = (struct request *)job;
	op_thread_take_readers_priority();
	struct stat status;
	if (request->fd < 0) {
		request->identified = identify(-1, request);
	} else if (!fstat(request->fd, &status)) {
		const struct known_file now = describe(&status, -1, request);
		if (!recall(argument, &now, request)) /* an earlier request may have read it */
			read_file(argument, request->fd, request);
		/* It may have ended and been rewritten while it waited. */
		if (fstat(request->fd, &status) ||
		    (status.st_nlink && op_timespec_ns(status.st_ctim) != request->changed_ns &&
		     !is_program_of(request->where.pid, &status)))
			request->unwritten_from_ns = UINT64_MAX;
	}
}

static struct op_error *start_pool(struct op_file_opener *opener, unsigned threads,
				   op_work_fn *work, struct op_thread_pool **pool)
{
	OP_TRY(op_thread_pool_new(threads, work, opener, pool));
	struct epoll_event readable = { .events = EPOLLIN };
	if (epoll_ctl(opener->answers, EPOLL_CTL_ADD, op_thread_pool_fd(*pool), &readable))
		return op_error_sys(errno, "cannot wait for the threads that open files");
	return NULL;
}

struct op_error *op_file_opener_new(struct op_file_opener **out)
{
	OP_SCOPED(op_file_opener) opener = calloc(1, sizeof *opener);
	if (!opener)
		return op_error_no_memory();
	pthread_mutex_init(&opener->lock, NULL);
	opener->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	opener->answers = epoll_create1(EPOLL_CLOEXEC);
	OP_TRY(start_pool(opener, OPENING_THREADS, open_for_request, &opener->opening));
	OP_TRY(start_pool(opener, HASHING_THREADS, hash_for_request, &opener->hashing));
	*out = OP_MOVE(opener);
	return NULL;
}

void op_file_opener_free(struct op_file_opener *opener)
{
	if (!opener)
		return;
	OP_VEC_EACH(child, &opener->children)
		discard_request(&(*child)->job);
	op_vec_release(&opener->children);
	const bool stopped = op_thread_pool_stop(opener->opening, discard_request);
	if (!op_thread_pool_stop(opener->hashing, discard_request) || !stopped)
		return;
	forget_files(opener);
	op_close_scoped(&opener->watcher);
	op_close_scoped(&opener->answers);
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
				     .path = file ? strdup(op_mapped_file_disk_path(file)) : NULL,
				     .file = file ? file->file : mapped->file,
				     .where = where,
				     .is_first = mapped->attempts == 1,
				     .mapped_offset = mapped->doubt > OP_DOUBT_UNLINKED
							      ? mapped->mapped_offset +
									(where.start -
									 mapped->mapped_address)
							      : mapped->mapped_offset,
				     .doubt = mapped->doubt,
				     .started_ns = mapped->started_ns,
				     .has_parent = mapped->inherited.depth,
				     .fd = -1,
				     .unwritten_from_ns = UINT64_MAX,
				     .clock_skew_ns = now_ns - op_clock_ns(CLOCK_MONOTONIC) };
	if (file && !request->path) {
		discard_request(&request->job);
		return op_error_no_memory();
	}
	mapped->state = OP_MAPPED_ASKED;
	op_thread_pool_submit(opener->opening, &request->job);
	return NULL;
}

int op_file_opener_fd(const struct op_file_opener *opener)
{
	return opener->answers;
}

static struct op_error *tell_engine(struct request *request)
{
	struct op_mapped_file *mapped = request->mapped;
	if (request->kind == OP_IMAGE_ANON) {
		const struct op_mapped_file *parent = mapped->inherited.parent;
		mapped->stubs = parent && !request->stubs.stride ? parent->stubs : request->stubs;
		mapped->state = OP_MAPPED_IDENTIFIED;
		return NULL;
	}
	mapped->is_generated = request->is_generated;
	if (request->identified && request->member.extent.size)
		OP_TRY(op_mapped_file_set_member(mapped, &request->member));
	return op_engine_identified(mapped, request->identified ? &request->image : NULL,
				    OP_MIN(request->valid_from_ns, request->unwritten_from_ns));
}

/* Frees the request. */
static struct op_error *answer(struct request *request, struct op_name_file_cache *name_files)
{
	struct op_error *err = tell_engine(request);
	if (request->mapped->state == OP_MAPPED_IDENTIFIED)
		op_name_file_cache_add(name_files, request->mapped, OP_MOVE(request->name_file));
	discard_request(&request->job);
	return err;
}

/* A child's name file refers to its parent's, which must therefore be in the cache first. */
static bool awaits_parent(const struct request *request)
{
	const struct op_mapped_file *parent = request->mapped->inherited.parent;
	return parent && parent->state == OP_MAPPED_ASKED;
}

static struct op_error *answer_children(struct op_file_opener *opener,
					struct op_name_file_cache *name_files)
{
	for (size_t at = 0; at < opener->children.count;) {
		struct request *child = opener->children.items[at++];
		if (awaits_parent(child))
			continue;
		op_vec_splice(&opener->children, at - 1, 1, 0);
		OP_TRY(answer(child, name_files));
		at = 0; /* it may be a parent too */
	}
	return NULL;
}

struct op_error *op_file_opener_collect(struct op_file_opener *opener,
					struct op_name_file_cache *name_files)
{
	for (struct op_job *job; (job = op_thread_pool_take(opener->opening));) {
		struct request *request = (struct request *)job;
		if (request->needs_hashing)
			op_thread_pool_submit(opener->hashing, job);
		else if (!awaits_parent(request) || op_vec_push(&opener->children, request))
			OP_TRY(answer(request, name_files));
	}
	for (struct op_job *job; (job = op_thread_pool_take(opener->hashing));)
		OP_TRY(answer((struct request *)job, name_files));
	return answer_children(opener, name_files);
}
