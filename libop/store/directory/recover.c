/* op_recover() rebuilds the manifest of a session directory from its other files. */
#include <errno.h>

#include "libop/store/directory/snapshot.h"
#include "libop/store/format/decode.h"
#include "libop/store/format/scan.h"

/* The oldest journal is the committed one: a checkpoint makes the next before it commits, and
 * removes the last before any other file. 0 if there is none. */
static uint64_t committed_generation(const struct op_members *members)
{
	uint64_t oldest_journal = 0;
	uint64_t newest = 0;
	OP_VEC_EACH(member, members) {
		newest = OP_MAX(newest, member->generation);
		if (member->kind == OP_MEMBER_JOURNAL &&
		    (!oldest_journal || member->generation < oldest_journal))
			oldest_journal = member->generation;
	}
	return oldest_journal ? oldest_journal : newest;
}

/* Adds the fragment's spans and its samples as a ledger, and notes whose file it is in. */
static struct op_error *count_fragment(struct op_fragment *fragment, struct op_session *found,
				       struct op_listed_file *file)
{
	OP_LOCAL(op_ids) spans = { 0 };
	OP_TRY(op_fragment_add_spans(fragment, found, &spans));
	if (file->member.kind == OP_MEMBER_STACKS || !fragment->packed.count)
		return NULL;
	if (file->member.kind == OP_MEMBER_SAMPLES && fragment->packed.items[0].image != OP_NONE) {
		OP_LOCAL(op_image) image = { 0 };
		OP_TRY(op_fragment_get_image(fragment, fragment->packed.items[0].image, &image));
		file->key = op_build_key(&image);
	}
	OP_LOCAL(op_session) body = { 0 };
	return op_decode(
		fragment,
		&(struct op_decode_setting){ .head = found, .spans = &spans, .counted = found },
		&(struct op_decode_request){ .body = &body, .counts = true });
}

static struct op_error *count_file(const struct op_snapshot *snapshot, struct op_session *found,
				   struct op_listed_file *file)
{
	OP_LOCAL(op_scan) scan = { .name = file->member.name };
	OP_AUTO_CLOSE int fd = -1;
	OP_TRY(op_directory_read(op_snapshot_directory(snapshot), scan.name, &fd, &file->size));
	scan.fd = fd;
	scan.size = file->size;
	for (bool more = true; more;) {
		OP_TRY(op_scan_next(&scan, &more));
		if (more)
			OP_TRY(count_fragment(&scan.fragment, found, file));
	}
	return NULL;
}

/* Lists a file and adds what it holds, unless a later one for the same image is listed. */
static struct op_error *adopt(struct op_snapshot *snapshot, const struct op_member *member,
			      struct op_session *found)
{
	struct op_listed_file file = { .key = op_stacks_file_key(), .member = *member };
	if (member->kind == OP_MEMBER_SHARED)
		file.key = op_shared_file_key();
	if (member->kind == OP_MEMBER_RECENT)
		file.key = op_recent_file_key(member->generation);
	OP_LOCAL(op_session) own = { 0 };
	OP_TRY(op_snapshot_error_in(snapshot, member->name, count_file(snapshot, &own, &file)));
	if (op_file_key_kind(file.key) != member->kind) /* no fragment has named its build */
		return op_strings_addf(&snapshot->warnings,
				       "%s/%s is damaged: an unknown number of samples is missing",
				       snapshot->path, member->name);
	if (op_table_find(&snapshot->manifest.files, &file.key))
		return NULL;
	file.samples = op_session_ledger_total(&own, OP_LEDGER_STORED);
	OP_TRY(op_manifest_add_file(&snapshot->manifest, &file));
	return op_session_add(found, &own);
}

/* Lists a file of the timeline. A file that it replaced may be listed too, but rows that are there
 * twice count once. */
static struct op_error *adopt_timeline(struct op_snapshot *snapshot, const struct op_member *member,
				       struct op_session *found)
{
	struct op_timeline_file file = { .listed.member = *member };
	OP_LOCAL(op_session) own = { 0 };
	OP_TRY(op_snapshot_error_in(snapshot, member->name,
				    count_file(snapshot, &own, &file.listed)));
	if (!own.spans.count)
		return op_strings_addf(&snapshot->warnings,
				       "%s/%s is damaged: some of the timeline is missing",
				       snapshot->path, member->name);
	OP_VEC_EACH(span, &own.spans) {
		OP_TRY(op_session_copy_span(found, &own, *span, &file.span));
		file.end_ns = span->end_boot_ns;
	}
	return op_vec_push(&snapshot->manifest.timeline, file);
}

/* Files of different ages divide time differently, so spans that overlap become one. */
static struct op_error *join_overlaps(const struct op_session *found, struct op_manifest *manifest)
{
	struct op_session *head = &manifest->head;
	OP_LOCAL(op_flush_ranges) ranges = { 0 };
	OP_LOCAL(op_ids) ids = { 0 };
	OP_TRY(op_ids_reset(&ids, found->spans.count));
	OP_TRY(op_flush_ranges_add_spans(&ranges, found));

	for (size_t first = 0, end = 0; first < ranges.count; first = end) {
		struct op_span span = found->spans.items[ranges.items[first].id];
		for (end = first + 1; end < ranges.count; end++) {
			const struct op_span *next = &found->spans.items[ranges.items[end].id];
			if (next->recording != span.recording ||
			    next->first_sequence > span.last_sequence)
				break;
			op_span_extend(&span, next);
		}
		for (size_t i = first; i < end; i++)
			OP_TRY(op_session_copy_span(head, found, span,
						    &ids.items[ranges.items[i].id]));
	}
	OP_VEC_EACH(file, &manifest->timeline)
		file->span = ids.items[file->span];
	return op_session_add_rows(head, found, &ids);
}

/* What was lost while recording is no longer known: a gap of unknown size. */
static struct op_error *complete_ledger(struct op_session *head)
{
	for (size_t i = head->ledger.count; i--;) {
		struct op_ledger_row row = head->ledger.items[i];
		row.key.item = OP_LEDGER_RECEIVED;
		OP_TRY(op_session_add_to_ledger(head, &row));
	}
	const struct op_ledger_row gap = { { 0, OP_NONE, OP_LEDGER_GAPS }, 1 };
	return head->spans.count ? op_session_add_to_ledger(head, &gap) : NULL;
}

static int compare_newest_first(const void *a, const void *b)
{
	const struct op_member *x = a;
	const struct op_member *y = b;
	const int order = OP_ORDER(y->generation, x->generation);
	return order ? order : strcmp(x->name, y->name);
}

static bool is_of_full_checkpoint(const struct op_member *member)
{
	return member->kind == OP_MEMBER_SAMPLES || member->kind == OP_MEMBER_SHARED ||
	       member->kind == OP_MEMBER_STACKS;
}

/* A full checkpoint takes in every recent file. */
static bool is_in_force(const struct op_member *member, const struct op_members *members,
			uint64_t committed)
{
	if (member->generation > committed)
		return false;
	if (member->kind != OP_MEMBER_RECENT)
		return is_of_full_checkpoint(member) || member->kind == OP_MEMBER_TIMELINE;
	OP_VEC_EACH(other, members)
		if (is_of_full_checkpoint(other) && other->generation > member->generation &&
		    other->generation <= committed)
			return false;
	return true;
}

static struct op_error *rebuild(struct op_snapshot *snapshot, const struct op_members *members)
{
	snapshot->needs_repair = true;
	snapshot->manifest.generation = committed_generation(members);
	OP_TRY(op_strings_addf(&snapshot->warnings,
			       "%s/%s is damaged or missing: the session was recovered from its "
			       "other files, without the record of lost samples",
			       snapshot->path, OP_MANIFEST_NAME));
	OP_LOCAL(op_members) files = { 0 };
	OP_VEC_EACH(member, members)
		if (is_in_force(member, members, snapshot->manifest.generation))
			OP_TRY(op_vec_push(&files, *member));
	op_vec_sort(&files, compare_newest_first);

	OP_LOCAL(op_session) found = { 0 };
	OP_VEC_EACH(member, &files)
		OP_TRY(member->kind == OP_MEMBER_TIMELINE ? adopt_timeline(snapshot, member, &found)
							  : adopt(snapshot, member, &found));
	OP_TRY(join_overlaps(&found, &snapshot->manifest));
	return complete_ledger(&snapshot->manifest.head);
}

struct op_error *op_recover(struct op_snapshot *snapshot, const struct op_members *members)
{
	bool has[OP_MEMBER_OLD_FORMAT + 1] = { false };
	OP_VEC_EACH(member, members)
		has[member->kind] = true;
	if (has[OP_MEMBER_OLD_FORMAT])
		return op_error_suggest(
			op_error_new("%s holds sample files in the format of OProfile 1.x or older",
				     snapshot->path),
			"read it with that version, or move it out of the way and record again");
	const bool has_data = has[OP_MEMBER_SAMPLES] || has[OP_MEMBER_SHARED] ||
			      has[OP_MEMBER_STACKS] || has[OP_MEMBER_RECENT] ||
			      has[OP_MEMBER_TIMELINE] || has[OP_MEMBER_JOURNAL];
	if (has[OP_MEMBER_MANIFEST] && !has_data)
		return op_error_suggest(op_error_new("%s/%s is not the manifest of a session",
						     snapshot->path, OP_MANIFEST_NAME),
					"choose another directory, or move that file away");
	if (!has_data || (has[OP_MEMBER_DISCARDED] && !has[OP_MEMBER_MANIFEST]))
		return op_error_sys(ENOENT, "there is no session in %s", snapshot->path);
	return rebuild(snapshot, members);
}
