#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/store/format/chunks.h"
#include "libop/store/retention/age.h"
#include "libop/store/writer.h"

#define DIRECTORY_MODE 0750

/* A journal smaller than the first is not worth a checkpoint. One larger than the second slows
 * reports, and its index would fill the recorder's memory. */
#define LEAST_JOURNAL_BYTES (UINT64_C(256) << 10)
#define MOST_JOURNAL_BYTES (UINT64_C(6) << 20)

/* An entry is padded to the end of a page if that adds no more than one such share to it. The next
 * then need not write that page again. */
#define PAGE_BYTES 4096
#define PADDING_SHARES 5

static void detach(struct op_store *store)
{
	op_close_scoped(&store->journal_fd);
	store->journal_fd = -1;
	op_offset_set_release(&store->held);
}

static void unlock(struct op_store *store)
{
	detach(store);
	/* A forked child may still have the descriptor. */
	if (store->dir_fd >= 0)
		flock(store->dir_fd, LOCK_UN);
	op_close_scoped(&store->dir_fd);
	store->dir_fd = -1;
}

void op_store_free(struct op_store *store)
{
	if (!store)
		return;
	unlock(store);
	free(store->path);
	free(store);
}

static struct op_error *lock(struct op_store *store, bool create)
{
	OP_AUTO_CLOSE int fd = -1;
	if (create)
		OP_TRY(op_file_make_dirs(store->path, DIRECTORY_MODE));
	OP_TRY(op_directory_open(store->path, &fd));
	OP_TRY(op_directory_lock((struct op_directory){ fd, store->path }));
	store->was_read = store->owes_gap = store->has_marker = store->in_run = false;
	store->cut_runs = 0;
	store->dir_fd = op_move_fd(&fd);
	return NULL;
}

struct op_error *op_store_lock(const char *path, bool create, struct op_store **out)
{
	OP_SCOPED(op_store) store = malloc(sizeof *store);
	if (!store)
		return op_error_no_memory();
	*store = (struct op_store){ .dir_fd = -1, .journal_fd = -1 };
	OP_AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
	store->path = here ? op_text_format("%s/%s", here, path) : strdup(path);
	if (!store->path)
		return op_error_no_memory();
	OP_TRY(lock(store, create));
	*out = OP_MOVE(store);
	return NULL;
}

static bool is_same_file(int fd, int dir_fd, const char *name, int flags)
{
	struct stat opened;
	struct stat named;
	return fd >= 0 && !fstat(fd, &opened) && !fstatat(dir_fd, name, &named, flags) &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

struct op_error *op_store_read_own(struct op_store *store, struct op_union *all)
{
	struct op_snapshot *snapshot = NULL;
	all->rewriting = true;
	OP_TRY(op_union_add(all, &snapshot));
	OP_TRY(op_snapshot_take(snapshot, op_store_directory(store)));
	if (!store->was_read) {
		store->owes_gap |= snapshot->torn || snapshot->unfinished == OP_UNFINISHED_HERE;
		store->cut_runs = op_runs_unended(&snapshot->manifest.head);
		store->owes_gap |= store->records && store->cut_runs;
	}
	store->was_read = true;
	if (store->owes_gap)
		OP_TRY(op_runs_end(&snapshot->manifest.head, true));
	return snapshot->extended
		       ? op_error_within(op_format_too_new(), "cannot change %s", store->path)
		       : NULL;
}

/* A marker that an earlier writer left stays until its gap is stored. */
static void update_marker(struct op_store *store)
{
	const struct op_directory dir = op_store_directory(store);
	if (dir.fd < 0 || (store->expects_more ? store->has_marker : store->owes_gap))
		return;
	OP_SCOPED(op_error) err =
		store->expects_more ? op_unfinished_set(dir, false) : op_unfinished_clear(dir);
	store->has_marker = store->expects_more && !err;
}

void op_store_owe_gap(struct op_store *store)
{
	store->owes_gap = true;
}

void op_store_expect_more(struct op_store *store, bool more)
{
	store->expects_more = more;
	update_marker(store);
}

bool op_store_owes_gap(const struct op_store *store)
{
	return store->owes_gap;
}

static void note_gap_stored(struct op_store *store)
{
	if (store->owes_gap) {
		store->owes_gap = false;
		store->cut_runs = 0;
		update_marker(store);
	}
}

static struct op_error *start_session(struct op_store *store)
{
	const struct op_directory dir = op_store_directory(store);
	OP_LOCAL(op_manifest) manifest = { 0 };
	OP_TRY(op_manifest_remove_unlisted(&manifest, dir));
	store->owes_gap = store->has_marker = store->in_run = false;
	store->cut_runs = 0;
	manifest.generation = 1;
	manifest.stamp = op_clock_ns(CLOCK_REALTIME);
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_manifest_encode(&manifest, &bytes));

	/* Until the manifest is there, the journal must not look like a damaged session. */
	OP_TRY(op_directory_create_empty(dir, OP_DISCARDED_NAME));
	OP_TRY(op_directory_create_empty(dir, op_member_journal(manifest.generation).name));
	OP_TRY(op_manifest_install(dir, &bytes));
	return op_directory_sync_parent(dir);
}

static struct op_error *write_generation(struct op_store *store, struct op_union *all)
{
	OP_LOCAL(op_buffer) manifest = { 0 };
	OP_TRY(op_checkpoint_write(all, &store->budget, &manifest));
	if (op_union_is_stale(all, 1))
		return op_error_sys(ESTALE, "a session changed while %s was written", store->path);
	const struct op_directory dir = op_store_directory(store);
	const uint64_t generation = all->inputs.items[0].snapshot.manifest.generation + 1;
	OP_TRY(op_directory_create_empty(dir, op_member_journal(generation).name));
	return op_manifest_install(dir, &manifest);
}

/* Syncs the manifest into place, and then removes what it does not name. */
static struct op_error *remove_old_files(struct op_store *store, const struct op_manifest *manifest)
{
	OP_TRY(op_directory_sync(op_store_directory(store)));
	op_error_free(op_manifest_remove_unlisted(manifest, op_store_directory(store)));
	return NULL;
}

struct op_error *op_store_commit(struct op_store *store, struct op_union *all)
{
	detach(store);
	struct op_error *err = write_generation(store, all);
	if (err) {
		op_error_free(remove_old_files(store, &all->inputs.items[0].snapshot.manifest));
		return err;
	}
	OP_LOCAL(op_snapshot) next = { 0 };
	err = op_snapshot_take(&next, op_store_directory(store));
	err = err ? err : remove_old_files(store, &next.manifest);
	if (all->inputs.items[0].snapshot.manifest.head.spans.count)
		note_gap_stored(store);
	return err;
}

static struct op_error *commit_own(struct op_store *store, struct op_union *all)
{
	OP_TRY(op_union_plan(all, NULL, NULL));
	return op_store_commit(store, all);
}

/* Leaves journal_fd at -1 for a file with another hard link, which may be someone else's. */
static struct op_error *open_journal(struct op_store *store, const struct op_snapshot *snapshot)
{
	store->journal = snapshot->journal;
	store->journal_end = snapshot->journal_end;
	op_disk_budget_measure(&store->budget, op_store_directory(store));
	store->files_bytes = op_disk_budget_charge(&store->budget, &snapshot->manifest);
	OP_AUTO_CLOSE int fd = openat(store->dir_fd, store->journal.name,
				      O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		return op_error_sys(errno, "cannot write %s/%s", store->path, store->journal.name);
	if (S_ISREG(status.st_mode) && status.st_nlink <= 1)
		store->journal_fd = op_move_fd(&fd);
	return NULL;
}

/* Opens the journal, or does one thing that is needed first. */
static struct op_error *step_to_attach(struct op_store *store)
{
	OP_LOCAL(op_union) all = { 0 };
	OP_SCOPED(op_error) err = op_store_read_own(store, &all);
	if (err)
		return err->errnum == ENOENT ? start_session(store) : OP_MOVE(err);
	const struct op_snapshot *snapshot = &all.inputs.items[0].snapshot;
	if (!snapshot->needs_repair) {
		OP_TRY(remove_old_files(store, &snapshot->manifest));
		OP_TRY(open_journal(store, snapshot));
	}
	return store->journal_fd < 0 ? commit_own(store, &all) : NULL;
}

void op_store_set_base(struct op_store *store, int base_fd, const char *name)
{
	store->base_fd = base_fd;
	store->base_name = name;
}

/* The directory has been moved while it was written. Its run ends with no gap, since later samples
 * belong to a new session. */
static struct op_error *end_run_in_moved(struct op_store *store)
{
	if (store->in_run) {
		OP_LOCAL(op_union) all = { 0 };
		OP_TRY(op_store_read_own(store, &all));
		OP_TRY(op_runs_end(&all.inputs.items[0].snapshot.manifest.head, false));
		OP_TRY(commit_own(store, &all));
	}
	return store->has_marker ? op_unfinished_clear(op_store_directory(store)) : NULL;
}

/* Takes the directory that now has the store's name, if that is not the one that it holds. */
static struct op_error *follow_name(struct op_store *store)
{
	const bool anchored = store->base_name;
	OP_AUTO_FREE char *base = anchored ? op_file_path_of(store->base_fd) : NULL;
	if (base) {
		OP_AUTO_FREE char *path = op_text_format("%s/%s", base, store->base_name);
		OP_TRY(path ? op_text_set(&store->path, path) : op_error_no_memory());
	}
	if (is_same_file(store->dir_fd, anchored ? store->base_fd : AT_FDCWD,
			 anchored ? store->base_name : store->path, 0))
		return NULL;
	if (store->dir_fd >= 0)
		op_error_free(end_run_in_moved(store));
	unlock(store);
	if (anchored && !base)
		return op_error_sys(ESTALE, "the directory that held %s was deleted", store->path);
	return lock(store, true);
}

struct op_error *op_store_attach(struct op_store *store)
{
	OP_TRY(follow_name(store));
	if (!is_same_file(store->journal_fd, store->dir_fd, store->journal.name,
			  AT_SYMLINK_NOFOLLOW) ||
	    faccessat(store->dir_fd, OP_MANIFEST_NAME, F_OK, 0))
		detach(store);
	for (int steps = 0; store->journal_fd < 0; steps++) {
		if (steps == 4)
			return op_error_new("something keeps changing the files in %s",
					    store->path);
		OP_TRY(step_to_attach(store));
	}
	return NULL;
}

struct op_error *op_store_open(const char *path, const struct op_store_options *options,
			       struct op_store **out)
{
	OP_SCOPED(op_store) store = NULL;
	OP_TRY(op_store_lock(path, true, &store));
	store->budget.max_bytes = options ? options->max_disk_bytes : 0;
	store->budget.memory_bytes = options ? options->max_memory_bytes : 0;
	/* Even in a copy: nothing will bring the rest of that recording now. */
	store->records = true;
	store->owes_gap = op_unfinished_read(op_store_directory(store)) != OP_UNFINISHED_NO;
	OP_TRY(op_store_attach(store));
	*out = OP_MOVE(store);
	return NULL;
}

/* Takes back what a crash or a failed append left after the last acknowledged entry. */
static struct op_error *trim_journal(struct op_store *store)
{
	struct stat status;
	const bool failed = fstat(store->journal_fd, &status);
	const bool differs = !failed && (uint64_t)status.st_size != store->journal_end;
	if (differs && (uint64_t)status.st_size < store->journal_end) {
		detach(store); /* someone has cut it */
		OP_TRY(op_store_attach(store));
	}
	if (failed || (differs && ftruncate(store->journal_fd, (off_t)store->journal_end)))
		return op_error_sys(errno, "cannot write %s/%s", store->path, store->journal.name);
	return NULL;
}

/* Adds to the flush's ledger what the store knows of gaps and runs. The beginning goes with the
 * first span and the end with the last, since a retry may bring later spans with it. */
static struct op_error *encode_with_notes(const struct op_store *store,
					  const struct op_session *flush, bool in_run_after,
					  struct op_buffer *out)
{
	if (!flush->spans.count)
		return op_flush_encode(flush, &store->held, out);
	const uint32_t last = (uint32_t)flush->spans.count - 1;
	const struct op_ledger_row notes[] = {
		{ { 0, OP_NONE, OP_LEDGER_GAPS }, store->owes_gap },
		{ { 0, OP_NONE, OP_LEDGER_RUNS_ENDED }, store->cut_runs },
		{ { 0, OP_NONE, OP_LEDGER_RUNS_BEGUN }, !store->in_run && in_run_after },
		{ { last, OP_NONE, OP_LEDGER_RUNS_ENDED }, store->in_run && !in_run_after },
	};
	OP_LOCAL(op_session) own = { 0 };
	OP_VEC_EACH(row, &flush->ledger)
		OP_TRY(op_session_add_to_ledger(&own, row));
	for (size_t i = 0; i < OP_COUNT_OF(notes); i++)
		if (notes[i].value)
			OP_TRY(op_session_add_to_ledger(&own, &notes[i]));
	struct op_session borrowed = *flush;
	borrowed.ledger = own.ledger;
	return op_flush_encode(&borrowed, &store->held, out);
}

struct op_error *op_store_append(struct op_store *store, const struct op_session *flush)
{
	return op_store_append_run(store, flush, false);
}

struct op_error *op_store_append_run(struct op_store *store, const struct op_session *flush,
				     bool goes_on)
{
	OP_TRY(op_store_attach(store));
	OP_TRY(trim_journal(store));
	OP_LOCAL(op_buffer) entry = { 0 };
	OP_TRY(encode_with_notes(store, flush, goes_on, &entry));
	const size_t rest = (size_t)(-(store->journal_end + entry.size) % PAGE_BYTES);
	if (rest <= entry.size / PADDING_SHARES)
		OP_TRY(op_pad_fragment(&entry, rest));

	const struct op_directory dir = op_store_directory(store);
	struct op_error *err =
		op_directory_write(dir, store->journal.name, store->journal_fd, &entry);
	err = err ? err : op_directory_sync_file(dir, store->journal.name, store->journal_fd);
	if (err) {
		op_error_free(trim_journal(store));
		return err;
	}
	store->journal_end += entry.size;
	op_offset_set_add_saved(&store->held, flush);
	if (flush->spans.count) {
		store->in_run = goes_on;
		note_gap_stored(store);
	}
	return NULL;
}

static bool is_over_budget(const struct op_store *store)
{
	return store->files_bytes > op_disk_budget_for_files(&store->budget) &&
	       store->budget.pressure < OP_MOST_PRESSURE;
}

bool op_store_wants_checkpoint(const struct op_store *store)
{
	const uint64_t usual =
		OP_MIN(OP_MAX(store->files_bytes, LEAST_JOURNAL_BYTES), MOST_JOURNAL_BYTES);
	return store->journal_end > OP_MIN(usual, op_disk_budget_for_journal(&store->budget,
									     store->files_bytes)) ||
	       is_over_budget(store);
}

struct op_error *op_store_checkpoint(struct op_store *store)
{
	OP_TRY(op_store_attach(store));
	OP_TRY(trim_journal(store));
	if (store->journal_end || store->owes_gap || is_over_budget(store)) {
		OP_LOCAL(op_union) all = { 0 };
		OP_TRY(op_store_read_own(store, &all));
		OP_TRY(commit_own(store, &all));
	}
	return op_store_attach(store);
}
