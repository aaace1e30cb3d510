#include "daemon/recorder/scout.h"

#include <pthread.h>

#include "daemon/recorder/crew.h"
#include "daemon/recorder/mapped.h"
#include "daemon/recorder/worker.h"
#include "libop/base/clock.h"

/* One large hash, or one dead server, must not hold up the files of short-lived processes. */
enum {
	THREADS = 3,
	MOST_REMEMBERED = 256
};

struct known_file {
	struct known_key {
		uint64_t device, inode, size, modified_ns, changed_ns;
	} key;
	bool is_elf;
	struct op_image image;
};

struct op_scout {
	struct op_crew *crew;
	pthread_mutex_t lock; /* over `known` */
	OP_TABLE(struct known_file) known;
};

struct question {
	struct op_job job;
	struct op_code *code; /* for the reader's thread alone; the rest is copied from it */
	enum op_image_kind kind;
	char *path; /* for generated code, the jitdump's; or NULL */
	struct op_file_id file;
	struct op_sighting where;
	uint64_t clock_skew_ns; /* the records' clock less the monotonic one, modulo 2^64 */

	bool answered;
	struct op_image image;
	uint64_t valid_from_ns;
	struct op_name_source *source;
};

static void discard_question(struct op_job *job)
{
	struct question *question = (struct question *)job;
	op_code_free(question->code);
	free(question->path);
	op_name_source_free(question->source);
	op_image_release(&question->image);
	free(question);
}

static void forget_files(struct op_scout *scout)
{
	OP_VEC_EACH(file, &scout->known)
		op_image_release(&file->image);
	op_table_release(&scout->known);
}

static bool recall(struct op_scout *scout, const struct known_key *key, struct question *question)
{
	pthread_mutex_lock(&scout->lock);
	const struct known_file *file = op_table_find(&scout->known, key);
	if (file)
		question->answered =
			file->is_elf && !op_image_absorb(&question->image, &file->image);
	pthread_mutex_unlock(&scout->lock);
	return file;
}

static void remember(struct op_scout *scout, const struct known_key *key,
		     const struct question *question)
{
	pthread_mutex_lock(&scout->lock);
	if (scout->known.count >= MOST_REMEMBERED)
		forget_files(scout);
	struct known_file *file = op_table_put(&scout->known, key);
	if (file)
		file->is_elf =
			question->answered && !op_image_absorb(&file->image, &question->image);
	pthread_mutex_unlock(&scout->lock);
}

static struct known_key key_of(const struct stat *status)
{
	/* Deleting or replacing a file moves its change time, and leaves its contents alone. */
	const struct timespec changed = status->st_nlink ? status->st_ctim : status->st_mtim;
	return (struct known_key){ status->st_dev, status->st_ino, (uint64_t)status->st_size,
				   op_timespec_ns(status->st_mtim), op_timespec_ns(changed) };
}

/* When the file last changed, on the records' clock. A time in the future says nothing: boards
 * boot in 1970. */
static uint64_t last_change_ns(const struct known_key *key, uint64_t clock_skew_ns)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC) + clock_skew_ns;
	const uint64_t wall_ns = op_clock_ns(CLOCK_REALTIME);
	if (key->changed_ns > wall_ns || wall_ns - key->changed_ns > now_ns)
		return 0;
	return now_ns - (wall_ns - key->changed_ns);
}

static bool looks_like_elf(int fd)
{
	char magic[4];
	return pread(fd, magic, sizeof magic, 0) == sizeof magic && !memcmp(magic, "\177ELF", 4);
}

static void identify_file(struct op_scout *scout, struct question *question)
{
	struct stat status;
	OP_AUTO_CLOSE int fd =
		op_mapped_open(question->path, &question->file, question->where, &status);
	if (fd < 0)
		return;
	const struct known_key key = key_of(&status);
	question->valid_from_ns = last_change_ns(&key, question->clock_skew_ns);
	question->source = op_name_source_of_binary(fd, question->path, &status);
	if (recall(scout, &key, question))
		return;

	const bool is_elf = looks_like_elf(fd);
	question->answered = is_elf && op_worker_identify_file(fd, &question->image);
	if (fstat(fd, &status) || key_of(&status).modified_ns != key.modified_ns)
		question->answered = false; /* rewritten while it was being read */
	else if (question->answered || !is_elf)
		remember(scout, &key, question);
}

static void answer(void *argument, struct op_job *job)
{
	struct question *question = (struct question *)job;
	if (question->kind == OP_IMAGE_FILE)
		identify_file(argument, question);
	else if (question->kind == OP_IMAGE_ANON)
		question->source =
			op_name_source_of_process(question->where, question->path, &question->file);
	else
		question->answered =
			op_mapped_vdso(question->where, &question->image.contents) &&
			op_worker_identify_bytes(&question->image.contents, &question->image);
}

struct op_error *op_scout_new(struct op_scout **out)
{
	struct op_scout *scout = calloc(1, sizeof *scout);
	if (!scout)
		return op_error_no_memory();
	pthread_mutex_init(&scout->lock, NULL);
	struct op_error *err = op_crew_new(THREADS, answer, scout, &scout->crew);
	if (err)
		op_scout_free(scout);
	else
		*out = scout;
	return err;
}

void op_scout_free(struct op_scout *scout)
{
	if (!scout || !op_crew_dismiss(scout->crew, discard_question))
		return;
	forget_files(scout);
	pthread_mutex_destroy(&scout->lock);
	free(scout);
}

struct op_error *op_scout_ask(struct op_scout *scout, struct op_code *code,
			      const struct op_code *jitdump, struct op_sighting where,
			      uint64_t now_ns)
{
	const struct op_code *file = code->image.kind == OP_IMAGE_ANON ? jitdump : code;
	struct question *question = malloc(sizeof *question);
	if (!question)
		return op_error_no_memory();
	*question = (struct question){ .code = op_code_hold(code),
				       .kind = code->image.kind,
				       .path = file ? strdup(op_code_path(file)) : NULL,
				       .file = file ? file->file : code->file,
				       .where = where,
				       .clock_skew_ns = now_ns - op_clock_ns(CLOCK_MONOTONIC) };
	if (file && !question->path) {
		discard_question(&question->job);
		return op_error_no_memory();
	}
	code->state = OP_CODE_ASKED;
	op_crew_give(scout->crew, &question->job);
	return NULL;
}

int op_scout_fd(const struct op_scout *scout)
{
	return op_crew_fd(scout->crew);
}

struct op_error *op_scout_collect(struct op_scout *scout, struct op_keeper *keeper)
{
	for (struct op_job *job; (job = op_crew_take(scout->crew));) {
		struct question *question = (struct question *)job;
		struct op_code *code = question->code;
		struct op_error *err = NULL;
		if (question->kind == OP_IMAGE_ANON)
			code->state = OP_CODE_IDENTIFIED;
		else
			err = op_engine_identified(code,
						   question->answered ? &question->image : NULL,
						   question->valid_from_ns);
		if (code->state == OP_CODE_IDENTIFIED)
			op_keeper_add(keeper, code, OP_MOVE(question->source));
		discard_question(job);
		OP_TRY(err);
	}
	return NULL;
}
