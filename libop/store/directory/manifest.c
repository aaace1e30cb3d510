#include "libop/store/directory/manifest.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>

#include "libop/store/format/encode.h"
#include "libop/store/format/rows.h"

/* Well below the largest number that a file name may hold. */
#define MOST_GENERATION (UINT64_C(1) << 59)

void op_manifest_release(struct op_manifest *manifest)
{
	op_session_release(&manifest->head);
	op_table_release(&manifest->files);
	op_vec_release(&manifest->timeline);
	op_vec_release(&manifest->parts);
	*manifest = (struct op_manifest){ 0 };
}

struct op_error *op_manifest_add_file(struct op_manifest *manifest,
				      const struct op_listed_file *file)
{
	struct op_listed_file *row = op_table_put(&manifest->files, &file->key);
	if (!row)
		return op_error_no_memory();
	*row = *file;
	return NULL;
}

static void put_lists(const struct op_manifest *manifest, struct op_buffer *out)
{
	size_t chunk = op_put_chunk_begin(out, OP_CHUNK_FILES);
	OP_VEC_EACH(file, &manifest->files) {
		const size_t row = out->size;
		op_put_text(out, file->member.name);
		op_buffer_append(out, &file->key, sizeof file->key);
		op_buffer_varint(out, file->size);
		op_buffer_varint(out, file->samples);
		op_put_end(out, row);
	}
	op_put_end(out, chunk);

	chunk = op_put_chunk_begin(out, OP_CHUNK_PARTS);
	OP_VEC_EACH(part, &manifest->parts) {
		const size_t row = out->size;
		op_buffer_varint(out, part->span);
		op_buffer_append(out, &part->range.uuid, sizeof part->range.uuid);
		op_buffer_varint(out, part->range.first);
		op_buffer_varint(out, part->range.last - part->range.first);
		op_put_end(out, row);
	}
	op_put_end(out, chunk);
}

static void put_timeline_files(const struct op_manifest *manifest, struct op_buffer *out)
{
	const size_t chunk = op_put_chunk_begin(out, OP_CHUNK_TIMELINE_FILES);
	OP_VEC_EACH(file, &manifest->timeline) {
		const size_t row = out->size;
		op_put_text(out, file->listed.member.name);
		op_buffer_varint(out, file->listed.size);
		op_buffer_varint(out, file->stage);
		op_buffer_varint(out, file->span);
		op_buffer_varint(out, file->end_ns);
		op_put_end(out, row);
	}
	op_put_end(out, chunk);
}

struct op_error *op_manifest_encode(const struct op_manifest *manifest, struct op_buffer *out)
{
	if (manifest->generation >= MOST_GENERATION)
		return op_error_new("the session has run out of generation numbers");
	const size_t start = op_put_fragment_begin(out);
	const size_t chunk = op_put_chunk_begin(out, OP_CHUNK_MANIFEST);
	const size_t row = out->size;
	op_buffer_varint(out, manifest->generation);
	op_buffer_varint(out, manifest->stamp);
	op_put_end(out, row);
	op_put_end(out, chunk);

	const struct op_session *head = &manifest->head;
	OP_TRY(op_encode_chunks(&(struct op_encode_request){ head, head, true, NULL }, out));
	put_lists(manifest, out);
	if (manifest->timeline.count)
		put_timeline_files(manifest, out);
	return op_put_fragment_end(out, start);
}

struct op_digest op_recent_file_key(uint64_t generation)
{
	struct op_digest key;
	const uint64_t stored = htole64(generation);
	memset(&key, 0xfe, sizeof key);
	memcpy(key.bytes + sizeof key - sizeof stored, &stored, sizeof stored);
	return key;
}

enum op_member_kind op_file_key_kind(struct op_digest key)
{
	const struct op_digest recent = op_recent_file_key(0);
	if (!memcmp(&key, &recent, sizeof key - sizeof(uint64_t)))
		return OP_MEMBER_RECENT;
	const struct op_digest stacks = op_stacks_file_key();
	const struct op_digest shared = op_shared_file_key();
	if (!memcmp(&key, &stacks, sizeof key))
		return OP_MEMBER_STACKS;
	return memcmp(&key, &shared, sizeof key) != 0 ? OP_MEMBER_SAMPLES : OP_MEMBER_SHARED;
}

static bool can_list(const struct op_manifest *manifest, const struct op_listed_file *file)
{
	return file->member.kind == op_file_key_kind(file->key) &&
	       file->member.generation <= manifest->generation &&
	       !op_table_find(&manifest->files, &file->key);
}

static struct op_error *get_lists(struct op_fragment *fragment, const struct op_ids *spans,
				  struct op_manifest *out)
{
	OP_VEC_EACH(row, &fragment->rows[OP_CHUNK_FILES]) {
		struct op_cursor in = *row;
		struct op_listed_file file = { .member = op_member_parse(op_cursor_string(&in)) };
		op_cursor_copy(&in, &file.key, sizeof file.key);
		file.size = op_cursor_varint(&in);
		file.samples = op_cursor_varint(&in);
		OP_TRY(op_fragment_end_row(fragment, &in));
		OP_TRY(can_list(out, &file) ? op_manifest_add_file(out, &file)
					    : op_format_malformed());
	}
	OP_VEC_EACH(row, &fragment->rows[OP_CHUNK_PARTS]) {
		struct op_cursor in = *row;
		struct op_part part = { .span = (uint32_t)op_get_below(&in, spans->count) };
		op_cursor_copy(&in, &part.range.uuid, sizeof part.range.uuid);
		part.range.first = op_get_below(&in, OP_MOST_SEQUENCE);
		part.range.last =
			part.range.first + op_get_below(&in, OP_MOST_SEQUENCE - part.range.first);
		OP_TRY(op_fragment_end_row(fragment, &in));
		part.span = spans->items[part.span];
		OP_TRY(op_vec_push(&out->parts, part));
	}
	return NULL;
}

static struct op_error *get_timeline_files(struct op_fragment *fragment, const struct op_ids *spans,
					   struct op_manifest *out)
{
	OP_LOCAL_TABLE(struct { struct op_digest key; }) names = { 0 };
	OP_VEC_EACH(row, &fragment->rows[OP_CHUNK_TIMELINE_FILES]) {
		struct op_cursor in = *row;
		const char *name = op_cursor_string(&in);
		struct op_timeline_file file = { .listed.member = op_member_parse(name) };
		file.listed.size = op_cursor_varint(&in);
		file.stage = op_get_u32(&in);
		file.span = (uint32_t)op_get_below(&in, spans->count);
		file.end_ns = op_cursor_varint(&in);
		OP_TRY(op_fragment_end_row(fragment, &in));
		file.span = spans->items[file.span];
		const struct op_digest key = op_digest_of(name, strlen(name));
		if (file.listed.member.kind != OP_MEMBER_TIMELINE ||
		    file.listed.member.generation > out->generation || op_table_find(&names, &key))
			return op_format_malformed();
		OP_TRY(op_table_put(&names, &key) ? op_vec_push(&out->timeline, file)
						  : op_error_no_memory());
	}
	return NULL;
}

struct op_error *op_manifest_decode(struct op_fragment *fragment, struct op_manifest *out)
{
	if (fragment->rows[OP_CHUNK_MANIFEST].count != 1)
		return op_format_malformed();
	struct op_cursor in = fragment->rows[OP_CHUNK_MANIFEST].items[0];
	out->generation = op_get_below(&in, MOST_GENERATION);
	out->stamp = op_cursor_varint(&in);
	OP_TRY(out->generation ? op_fragment_end_row(fragment, &in) : op_format_malformed());

	OP_LOCAL(op_ids) spans = { 0 };
	OP_TRY(op_fragment_add_spans(fragment, &out->head, &spans));
	OP_TRY(op_fragment_add_ledger(fragment, &spans, &out->head));
	OP_TRY(get_timeline_files(fragment, &spans, out));
	return get_lists(fragment, &spans, out);
}

struct op_error *op_manifest_install(struct op_directory dir, const struct op_buffer *bytes)
{
	OP_AUTO_CLOSE int fd = -1;
	OP_TRY(op_directory_create(dir, OP_NEW_MANIFEST_NAME, &fd));
	OP_TRY(op_directory_write(dir, OP_NEW_MANIFEST_NAME, fd, bytes));
	OP_TRY(op_directory_sync_file(dir, OP_NEW_MANIFEST_NAME, fd));
	OP_TRY(op_directory_sync(dir));
	if (renameat(dir.fd, OP_NEW_MANIFEST_NAME, dir.fd, OP_MANIFEST_NAME))
		return op_error_sys(errno, "cannot replace %s/%s", dir.path, OP_MANIFEST_NAME);
	return NULL;
}

static int compare_name(const void *name, const void *member)
{
	return strcmp(name, ((const struct op_member *)member)->name);
}

static void exclude(struct op_members *members, const char *name)
{
	struct op_member *found =
		bsearch(name, members->items, members->count, sizeof *found, compare_name);
	if (found)
		found->kind = OP_MEMBER_FOREIGN;
}

struct op_error *op_manifest_remove_unlisted(const struct op_manifest *manifest,
					     struct op_directory dir)
{
	OP_LOCAL(op_members) members = { 0 };
	OP_TRY(op_directory_list(dir, &members));
	if (!members.count)
		return NULL;
	exclude(&members, op_member_journal(manifest->generation).name);
	if (manifest->generation)
		exclude(&members, OP_UNFINISHED_NAME);
	OP_VEC_EACH(file, &manifest->files)
		exclude(&members, file->member.name);
	OP_VEC_EACH(file, &manifest->timeline)
		exclude(&members, file->listed.member.name);

	/* In this order, a crash leaves what recovery relies on: the files of the oldest journal
	 * are all there, and the files of a discarded session still have OP_DISCARDED_NAME beside
	 * them. */
	const enum op_member_kind kinds[] = { OP_MEMBER_JOURNAL,   OP_MEMBER_RECENT,
					      OP_MEMBER_SAMPLES,   OP_MEMBER_SHARED,
					      OP_MEMBER_STACKS,    OP_MEMBER_TIMELINE,
					      OP_MEMBER_TEMPORARY, OP_MEMBER_UNFINISHED,
					      OP_MEMBER_DISCARDED };
	for (size_t i = 0; i < OP_COUNT_OF(kinds); i++)
		OP_VEC_EACH(member, &members)
			if (member->kind == kinds[i])
				OP_TRY(op_directory_remove(dir, member->name));
	return NULL;
}
