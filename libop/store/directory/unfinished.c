#include "libop/store/directory/unfinished.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/store/directory/union.h"

static void put_directory_id(struct op_directory dir, struct op_buffer *out)
{
	struct stat status = { 0 };
	(void)fstat(dir.fd, &status);
	op_buffer_le64(out, status.st_dev);
	op_buffer_le64(out, status.st_ino);
}

enum op_unfinished op_unfinished_read(struct op_directory dir)
{
	OP_AUTO_CLOSE int fd = -1;
	uint64_t size = 0;
	op_error_free(op_directory_read(dir, OP_UNFINISHED_NAME, &fd, &size));
	if (fd < 0)
		return OP_UNFINISHED_NO;
	OP_LOCAL(op_buffer) here = { 0 };
	put_directory_id(dir, &here);
	uint8_t there[2 * sizeof(uint64_t)];
	const bool copied = here.size == sizeof there &&
			    pread(fd, there, sizeof there, 0) == sizeof there &&
			    memcmp(here.bytes, there, sizeof there) != 0;
	return copied ? OP_UNFINISHED_COPY : OP_UNFINISHED_HERE;
}

/* The contents need no sync: a power cut may leave the file empty, which reads as a killed
 * recorder. */
struct op_error *op_unfinished_set(struct op_directory dir, bool killed)
{
	OP_AUTO_CLOSE int fd = -1;
	OP_TRY(op_directory_create(dir, OP_UNFINISHED_NAME, &fd));
	OP_LOCAL(op_buffer) id = { 0 };
	put_directory_id(dir, &id);
	if (!killed)
		OP_TRY(op_directory_write(dir, OP_UNFINISHED_NAME, fd, &id));
	return op_directory_sync(dir);
}

struct op_error *op_unfinished_clear(struct op_directory dir)
{
	if (faccessat(dir.fd, OP_UNFINISHED_NAME, F_OK, 0))
		return NULL;
	OP_TRY(op_directory_remove(dir, OP_UNFINISHED_NAME));
	return op_directory_sync(dir);
}

uint64_t op_runs_unended(const struct op_session *head)
{
	const uint64_t begun = op_session_ledger_total(head, OP_LEDGER_RUNS_BEGUN);
	return begun - OP_MIN(begun, op_session_ledger_total(head, OP_LEDGER_RUNS_ENDED));
}

struct op_error *op_runs_end(struct op_session *head, bool cut_off)
{
	OP_TRY(op_session_note_at_end(head, OP_LEDGER_RUNS_ENDED, op_runs_unended(head)));
	return op_session_note_at_end(head, OP_LEDGER_GAPS, cut_off);
}

/* A marker, a torn entry and a run with no end are all normal while there is a writer. */
static void see_how_it_ended(struct op_snapshot *snapshot, uint64_t journal_bytes)
{
	OP_AUTO_CLOSE int fd = -1;
	op_error_free(op_directory_open(snapshot->path, &fd));
	const bool torn = snapshot->torn;
	const bool unended = op_runs_unended(&snapshot->manifest.head);
	snapshot->torn = false;
	if (fd < 0 || (!torn && !unended && faccessat(fd, OP_UNFINISHED_NAME, F_OK, 0)))
		return;
	if (!op_directory_lock_shared(fd)) {
		/* On a file system without locks, there is no telling whether it has gone. */
		if (errno != EWOULDBLOCK)
			snapshot->unfinished = OP_UNFINISHED_COPY;
		return;
	}
	snapshot->unfinished = op_unfinished_read((struct op_directory){ fd, snapshot->path });

	/* The writer may have added the rest, and left, since the journal was read. */
	struct stat status;
	if (fstatat(fd, snapshot->journal.name, &status, 0) ||
	    (uint64_t)status.st_size != journal_bytes)
		return;
	snapshot->torn = torn;
	if (unended && !snapshot->unfinished)
		snapshot->unfinished = OP_UNFINISHED_COPY;
}

struct op_error *op_unfinished_report(struct op_snapshot *snapshot, uint64_t journal_bytes)
{
	struct op_session *head = &snapshot->manifest.head;
	see_how_it_ended(snapshot, journal_bytes);
	if (snapshot->unfinished == OP_UNFINISHED_HERE) {
		OP_TRY(op_strings_addf(&snapshot->warnings,
				       "the recorder of %s was killed, or lost its power or its "
				       "disk: the samples after its last flush are missing",
				       snapshot->path));
		return op_runs_end(head, true);
	}
	if (snapshot->torn) {
		OP_TRY(op_strings_addf(&snapshot->warnings,
				       "%s/%s ends inside a flush: the later samples are missing; "
				       "if this is a copy, copy it again",
				       snapshot->path, snapshot->journal.name));
		return op_session_note_at_end(head, OP_LEDGER_GAPS, 1);
	}
	/* A marker alone: the run never came to a flush, or is of format 1, which has no runs. */
	return op_session_note_at_end(head, OP_LEDGER_RUNS_BEGUN,
				      snapshot->unfinished && !op_runs_unended(head));
}

/* Whether another input has a later flush of the recording that this one ends with. */
static bool is_continued(const struct op_union *all, const struct op_session *head)
{
	if (!head->spans.count)
		return false;
	const struct op_flush_range last =
		op_flush_range_of(head, &head->spans.items[head->spans.count - 1]);
	OP_VEC_EACH(input, &all->inputs) {
		const struct op_session *other = &input->snapshot.manifest.head;
		OP_VEC_EACH(span, &other->spans) {
			const struct op_flush_range range = op_flush_range_of(other, span);
			if (other != head && op_flush_range_same_recording(&range, &last) &&
			    range.last > last.last)
				return true;
		}
	}
	return false;
}

struct op_error *op_unfinished_report_copies(struct op_union *all)
{
	OP_VEC_EACH(input, &all->inputs) {
		struct op_snapshot *snapshot = &input->snapshot;
		if (snapshot->unfinished != OP_UNFINISHED_COPY ||
		    is_continued(all, &snapshot->manifest.head))
			continue;
		OP_TRY(op_session_note_at_end(&snapshot->manifest.head, OP_LEDGER_UNFINISHED, 1));
		if (!snapshot->torn) /* which has its own warning */
			OP_TRY(op_strings_addf(&snapshot->warnings,
					       "a recording in %s had not ended when it was "
					       "copied, so its later samples are not here",
					       snapshot->path));
	}
	return NULL;
}
