#include "libop/store/directory/snapshot.h"

#include <errno.h>
#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/store/format/scan.h"

#define MOST_ATTEMPTS 200

void op_snapshot_release(struct op_snapshot *snapshot)
{
	free(snapshot->path);
	op_manifest_release(&snapshot->manifest);
	op_flush_ranges_release(&snapshot->filed);
	op_vec_release(&snapshot->entries);
	op_ids_release(&snapshot->origins);
	op_strings_release(&snapshot->warnings);
	*snapshot = (struct op_snapshot){ 0 };
}

struct op_directory op_snapshot_directory(const struct op_snapshot *snapshot)
{
	return (struct op_directory){ snapshot->dir_fd, snapshot->path };
}

struct op_error *op_snapshot_error_in(const struct op_snapshot *snapshot, const char *name,
				      struct op_error *err)
{
	if (err && (err->errnum == EBADMSG || err->errnum == ENOTSUP))
		return op_error_within(err, "cannot use %s/%s", snapshot->path, name);
	return err;
}

/* Reads the manifest, or lists the directory if it has no whole one. */
static struct op_error *probe(struct op_directory dir, struct op_scan *scan, bool *found,
			      struct op_members *members, uint64_t *checksum)
{
	OP_AUTO_CLOSE int fd = -1;
	*checksum = 0;
	OP_TRY(op_directory_read(dir, OP_MANIFEST_NAME, &fd, &scan->size));
	scan->fd = fd;
	scan->name = OP_MANIFEST_NAME;
	OP_TRY(op_scan_next(scan, found));
	if (*found) {
		*checksum = op_checksum_of(scan->bytes.bytes, scan->bytes.size);
		return NULL;
	}
	OP_TRY(op_directory_list(dir, members));
	*checksum = fd >= 0;
	OP_VEC_EACH(member, members)
		*checksum += op_checksum_of(member->name, strlen(member->name));
	return NULL;
}

bool op_snapshot_is_stale(const struct op_snapshot *snapshot)
{
	if (!snapshot->path || snapshot->spool_fd >= 0)
		return false;
	OP_LOCAL(op_scan) scan = { 0 };
	OP_LOCAL(op_members) members = { 0 };
	bool found = false;
	uint64_t checksum = 0;
	op_error_free(probe(op_snapshot_directory(snapshot), &scan, &found, &members, &checksum));
	return checksum != snapshot->checksum;
}

struct op_error *op_snapshot_retry(struct op_error *(*attempt)(void *argument, bool *stale),
				   void *argument)
{
	for (long tries = 0; tries < MOST_ATTEMPTS; tries++) {
		bool stale = false;
		OP_SCOPED(op_error) err = attempt(argument, &stale);
		if (!stale)
			return OP_MOVE(err);
		nanosleep(&(struct timespec){ .tv_nsec = tries * (long)OP_MILLISECOND_NS / 4 },
			  NULL);
	}
	return op_error_suggest(op_error_new("the session keeps changing while it is read"),
				"pause the recorder with opcontrol --stop, and try again");
}

static struct op_error *add_entry(struct op_snapshot *snapshot, struct op_scan *scan)
{
	struct op_session *head = &snapshot->manifest.head;
	OP_LOCAL(op_ids) spans = { 0 };
	OP_TRY(op_ids_reset(&spans, scan->fragment.spans.count));
	bool gap = scan->after_damage;
	for (size_t i = 0; i < spans.count; i++) {
		uint32_t id = 0;
		OP_TRY(op_fragment_add_span(&scan->fragment, i, head, &id));
		if (id < snapshot->origins.count)
			continue;
		spans.items[i] = id;
		OP_TRY(op_vec_push(&snapshot->origins, (uint32_t)snapshot->entries.count));
		OP_TRY(op_session_note_at_end(head, OP_LEDGER_GAPS, gap));
		gap = false;
	}
	OP_TRY(op_fragment_add_ledger(&scan->fragment, &spans, head));
	snapshot->extended |= scan->fragment.extended;
	struct op_journal_entry entry = { .start = scan->start, .end = scan->end };
	OP_TRY(op_timeline_measure(&scan->fragment, &entry.timeline));
	OP_VEC_EACH(chunk, &scan->fragment.packed)
		entry.has_symbols |= chunk->type == OP_CHUNK_SYMBOLS;
	return op_vec_push(&snapshot->entries, entry);
}

/* Of the bytes from the last whole entry up to `end`. */
static struct op_error *report_damage(struct op_snapshot *snapshot, uint64_t end)
{
	snapshot->needs_repair = true;
	return op_strings_addf(&snapshot->warnings,
			       "%s/%s is damaged from byte %" PRIu64 " to %" PRIu64
			       ": an unknown number of samples is missing",
			       snapshot->path, snapshot->journal.name, snapshot->journal_end, end);
}

static struct op_error *scan_journal(struct op_snapshot *snapshot, int fd, uint64_t size)
{
	OP_LOCAL(op_scan) scan = { .fd = fd, .name = snapshot->journal.name, .size = size };
	for (;;) {
		bool found = false;
		OP_TRY(op_scan_next(&scan, &found));
		if (!found)
			break;
		if (scan.after_damage)
			OP_TRY(report_damage(snapshot, scan.start));
		OP_TRY(add_entry(snapshot, &scan));
		snapshot->journal_end = scan.end;
	}
	bool torn = false;
	OP_TRY(op_scan_tail_is_torn(&scan, &torn));
	snapshot->torn = torn && snapshot->journal_end != size;
	if (torn)
		return NULL;
	OP_TRY(report_damage(snapshot, size));
	return op_session_note_at_end(&snapshot->manifest.head, OP_LEDGER_GAPS, 1);
}

static struct op_error *read_journal(struct op_snapshot *snapshot, uint64_t *size)
{
	const char *name = snapshot->journal.name;
	OP_AUTO_CLOSE int fd = -1;
	OP_TRY(op_directory_read(op_snapshot_directory(snapshot), name, &fd, size));
	if (fd >= 0)
		return op_snapshot_error_in(snapshot, name, scan_journal(snapshot, fd, *size));
	snapshot->needs_repair = true;
	OP_TRY(op_session_note_at_end(&snapshot->manifest.head, OP_LEDGER_GAPS, 1));
	return op_strings_addf(&snapshot->warnings,
			       "%s/%s is missing: any samples since the last checkpoint are lost",
			       snapshot->path, name);
}

static struct op_error *read_manifest(struct op_snapshot *snapshot)
{
	OP_LOCAL(op_scan) scan = { 0 };
	OP_LOCAL(op_members) members = { 0 };
	bool found = false;
	OP_TRY(op_snapshot_error_in(snapshot, OP_MANIFEST_NAME,
				    probe(op_snapshot_directory(snapshot), &scan, &found, &members,
					  &snapshot->checksum)));
	if (!found)
		return op_recover(snapshot, &members);
	OP_TRY(op_snapshot_error_in(snapshot, OP_MANIFEST_NAME,
				    op_manifest_decode(&scan.fragment, &snapshot->manifest)));
	snapshot->extended = scan.fragment.extended;
	return NULL;
}

struct op_error *op_snapshot_take(struct op_snapshot *snapshot, struct op_directory dir)
{
	op_snapshot_release(snapshot);
	*snapshot = (struct op_snapshot){ .dir_fd = dir.fd, .spool_fd = -1 };
	OP_TRY(op_text_set(&snapshot->path, dir.path));
	OP_TRY(read_manifest(snapshot));
	snapshot->journal = op_member_journal(snapshot->manifest.generation);
	OP_TRY(op_ids_reset(&snapshot->origins, snapshot->manifest.head.spans.count));
	OP_TRY(op_flush_ranges_add_spans(&snapshot->filed, &snapshot->manifest.head));
	uint64_t journal_bytes = 0;
	OP_TRY(read_journal(snapshot, &journal_bytes));
	if (dir.fd >= 0) {
		snapshot->unfinished = op_unfinished_read(dir);
		return NULL;
	}
	return op_unfinished_report(snapshot, journal_bytes);
}

struct op_error *op_snapshot_of_spool(struct op_snapshot *snapshot, const char *path, int fd,
				      uint64_t size)
{
	*snapshot = (struct op_snapshot){ .dir_fd = -1,
					  .journal = op_member_parse(OP_SPOOL_NAME),
					  .spool_fd = fd };
	OP_TRY(op_text_set(&snapshot->path, path));
	OP_TRY(scan_journal(snapshot, fd, size));
	if (snapshot->needs_repair || snapshot->journal_end != size)
		return op_error_new("what was written to %s/%s did not read back", path,
				    OP_SPOOL_NAME);
	return NULL;
}

struct op_error *op_snapshot_visit_file(const struct op_snapshot *snapshot,
					const struct op_listed_file *file, op_fragment_fn *visit,
					void *argument, bool *whole)
{
	OP_LOCAL(op_scan) scan = { .name = file->member.name };
	OP_AUTO_CLOSE int fd = -1;
	OP_TRY(op_directory_read(op_snapshot_directory(snapshot), scan.name, &fd, &scan.size));
	scan.fd = fd;
	scan.size = OP_MIN(scan.size, file->size);
	for (;;) {
		bool found = false;
		OP_TRY(op_snapshot_error_in(snapshot, scan.name, op_scan_next(&scan, &found)));
		if (!found)
			break;
		*whole &= !scan.after_damage;
		OP_TRY(op_snapshot_error_in(snapshot, scan.name, visit(argument, &scan.fragment)));
	}
	*whole &= scan.end == file->size;
	return NULL;
}
