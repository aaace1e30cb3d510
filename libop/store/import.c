#include "libop/store/import.h"

#include <errno.h>

#include "libop/store/writer.h"

struct op_import {
	struct op_store *store;
	bool made_directory; /* and so to be removed again, */
	bool made_session;   /* or emptied, unless the import is committed */

	int spool_fd; /* a journal of the flushes, in a file that has no name */
	uint64_t spool_bytes;
	struct op_offset_set held;
	struct op_strings sessions;

	struct op_import_result *result;
	struct op_strings *warnings;
};

void op_import_free(struct op_import *import)
{
	if (!import)
		return;
	op_close_scoped(&import->spool_fd);
	if (import->store && import->made_session)
		op_error_free(op_store_empty(import->store));
	if (import->store && import->made_directory)
		rmdir(import->store->path);
	op_store_free(import->store);
	op_offset_set_release(&import->held);
	op_strings_release(&import->sessions);
	free(import);
}

struct op_error *op_import_begin(const char *path, const struct op_store_options *options,
				 struct op_import **out)
{
	OP_SCOPED(op_import) import = malloc(sizeof *import);
	if (!import)
		return op_error_no_memory();
	*import = (struct op_import){ .spool_fd = -1, .made_directory = access(path, F_OK) != 0 };
	OP_TRY(op_store_lock(path, true, &import->store));
	import->store->budget.max_bytes = options ? options->max_disk_bytes : 0;

	OP_LOCAL(op_union) all = { 0 };
	OP_SCOPED(op_error) err = op_store_read_own(import->store, &all);
	if (err && err->errnum != ENOENT)
		return OP_MOVE(err);
	import->made_session = err;

	const struct op_directory dir = op_store_directory(import->store);
	OP_TRY(op_directory_create(dir, OP_SPOOL_NAME, &import->spool_fd));
	OP_TRY(op_directory_remove(dir, OP_SPOOL_NAME));
	*out = OP_MOVE(import);
	return NULL;
}

struct op_error *op_import_add_flush(struct op_import *import, const struct op_session *flush)
{
	const struct op_directory dir = op_store_directory(import->store);
	OP_LOCAL(op_buffer) entry = { 0 };
	OP_TRY(op_flush_encode(flush, &import->held, &entry));
	if (ftruncate(import->spool_fd, (off_t)import->spool_bytes)) /* after a failed call */
		return op_error_sys(errno, "cannot write %s/%s", dir.path, OP_SPOOL_NAME);
	OP_TRY(op_directory_write(dir, OP_SPOOL_NAME, import->spool_fd, &entry));
	import->spool_bytes += entry.size;
	op_offset_set_add_saved(&import->held, flush);
	return NULL;
}

struct op_error *op_import_add_session(struct op_import *import, const char *path)
{
	OP_LOCAL(op_session) session = { 0 };
	OP_TRY(op_session_read(&session, path, &(struct op_read_options){ .ledger_only = true },
			       NULL));
	return op_strings_add(&import->sessions, path);
}

/* A recorder that was killed before its first flush left a marker, and no span to hold its gap. */
static uint64_t count_lone_markers(const struct op_union *all)
{
	uint64_t count = 0;
	for (size_t i = 1; i < all->inputs.count; i++) {
		const struct op_snapshot *snapshot = &all->inputs.items[i].snapshot;
		count += snapshot->unfinished && !snapshot->manifest.head.spans.count;
	}
	return count;
}

static struct op_error *gather(struct op_import *import, struct op_union *all)
{
	struct op_snapshot *snapshot = NULL;
	OP_TRY(op_store_read_own(import->store, all));
	OP_TRY(op_union_add(all, &snapshot));
	OP_TRY(op_snapshot_of_spool(snapshot, import->store->path, import->spool_fd,
				    import->spool_bytes));
	OP_VEC_EACH(path, &import->sessions) {
		OP_TRY(op_union_add(all, &snapshot));
		OP_TRY(op_snapshot_take(snapshot, (struct op_directory){ -1, *path }));
		if (snapshot->extended)
			return op_error_within(op_format_too_new(), "cannot import %s", *path);
	}
	OP_TRY(op_union_plan(all, NULL, NULL));
	return op_session_note_at_end(&all->whole.head, OP_LEDGER_GAPS, count_lone_markers(all));
}

static struct op_error *attempt(void *argument, bool *stale)
{
	struct op_import *import = argument;
	OP_LOCAL(op_union) all = { 0 };
	struct op_error *err = gather(import, &all);
	struct op_import_result result = { 0 };
	for (size_t i = 1; !err && i < all.inputs.count; i++) {
		result.spans_added += all.inputs.items[i].taken;
		result.spans_offered += all.inputs.items[i].targets.count;
	}
	if (!err && result.spans_added)
		err = op_store_commit(import->store, &all);
	else if (!err && count_lone_markers(&all)) /* with no commit, pass on the marker itself */
		err = op_unfinished_set(op_store_directory(import->store), true);
	if (err) {
		*stale = err->errnum == ESTALE || op_union_is_stale(&all, 1);
		return err;
	}
	import->made_directory = import->made_session = false;
	result.samples_before = op_session_ledger_total(&all.inputs.items[0].snapshot.manifest.head,
							OP_LEDGER_STORED);
	result.samples_after = op_session_ledger_total(&all.whole.head, OP_LEDGER_STORED);
	*import->result = result;
	OP_VEC_EACH(warning, &all.warnings)
		OP_TRY(op_strings_add(import->warnings, *warning));
	return NULL;
}

struct op_error *op_import_commit(struct op_import *import, struct op_import_result *result,
				  struct op_strings *warnings)
{
	import->result = result;
	import->warnings = warnings;
	if (import->made_session)
		OP_TRY(op_store_attach(import->store));
	return op_snapshot_retry(attempt, import);
}
