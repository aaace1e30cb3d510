/* A session as a bare journal in the host's layout. Provisional: it has no sample files, no
 * version and no budget, and gives way to the stored format. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/store/import.h"
#include "libop/store/merge.h"
#include "libop/store/reader.h"

struct op_store {
	char *path;
};

#define PUT_ROWS(out, vec)                    \
	(op_buffer_varint(out, (vec).count), \
	 op_buffer_append(out, (vec).items, (vec).count * sizeof *(vec).items))
#define EACH(in) for (uint64_t left = op_cursor_varint(in); left && !(in)->failed; left--)
#define TAKE(type, in)                              \
	__extension__({                             \
		type row_;                          \
		op_cursor_copy(in, &row_, sizeof row_); \
		row_;                               \
	})

static void put_text(struct op_buffer *out, const char *text)
{
	op_buffer_append(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

static char *take_text(struct op_cursor *in)
{
	const char *text = op_cursor_string(in);
	return *text ? strdup(text) : NULL;
}

static void encode(const struct op_session *s, struct op_buffer *out)
{
	op_buffer_varint(out, s->recordings.count);
	OP_VEC_EACH(r, &s->recordings) {
		op_buffer_append(out, r, sizeof *r);
		const char *const texts[] = { r->recorder, r->hostname, r->kernel_release, r->architecture, r->cpu_type, r->cpu_name };
		for (size_t i = 0; i < OP_COUNT_OF(texts); i++)
			put_text(out, texts[i]);
		op_buffer_varint(out, r->notes.count);
		OP_VEC_EACH(note, &r->notes)
			put_text(out, *note);
	}
	op_buffer_varint(out, s->images.count);
	OP_VEC_EACH(image, &s->images) {
		op_buffer_append(out, image, sizeof *image);
		op_buffer_varint(out, image->paths.count);
		OP_VEC_EACH(path, &image->paths)
			put_text(out, *path);
		PUT_ROWS(out, image->segments);
		op_buffer_varint(out, image->anchors.count);
		OP_VEC_EACH(anchor, &image->anchors) {
			op_buffer_varint(out, anchor->offset);
			put_text(out, anchor->name);
		}
		op_buffer_varint(out, image->symbols.count);
		OP_VEC_EACH(symbol, &image->symbols) {
			op_buffer_varint(out, symbol->offset);
			op_buffer_varint(out, symbol->size);
			put_text(out, symbol->name);
		}
		op_buffer_append(out, image->contents.bytes, image->contents.size);
	}
	PUT_ROWS(out, s->spans), PUT_ROWS(out, s->events), PUT_ROWS(out, s->contexts);
	PUT_ROWS(out, s->counts), PUT_ROWS(out, s->frames), PUT_ROWS(out, s->stacks);
	PUT_ROWS(out, s->branches), PUT_ROWS(out, s->ledger);
}

static struct op_error *decode(struct op_cursor *in, struct op_session *s)
{
	uint32_t id;
	EACH(in) {
		OP_LOCAL(op_recording) r = TAKE(struct op_recording, in);
		char **const texts[] = { &r.recorder, &r.hostname, &r.kernel_release, &r.architecture, &r.cpu_type, &r.cpu_name };
		for (size_t i = 0; i < OP_COUNT_OF(texts); i++)
			*texts[i] = take_text(in);
		r.notes = (struct op_strings){ 0 };
		for (uint64_t n = op_cursor_varint(in); n--;)
			OP_TRY(op_strings_add(&r.notes, op_cursor_string(in)));
		OP_TRY(op_session_add_recording(s, &r, &id));
	}
	EACH(in) {
		const struct op_image raw = TAKE(struct op_image, in);
		OP_LOCAL(op_image) image = { .kind = raw.kind, .identity = raw.identity, .elf_machine = raw.elf_machine, .word_bytes = raw.word_bytes, .big_endian = raw.big_endian, .tgid = raw.tgid, .low_vaddr = raw.low_vaddr, .end_vaddr = raw.end_vaddr };
		for (uint64_t n = op_cursor_varint(in); n--;)
			OP_TRY(op_strings_add(&image.paths, op_cursor_string(in)));
		for (uint64_t n = op_cursor_varint(in); n--;)
			OP_TRY(op_vec_push(&image.segments, TAKE(struct op_segment, in)));
		for (uint64_t n = op_cursor_varint(in); n--;) {
			const uint64_t offset = op_cursor_varint(in);
			OP_TRY(op_image_add_anchor(&image, op_cursor_string(in), offset));
		}
		for (uint64_t n = op_cursor_varint(in); n--;) {
			const uint64_t offset = op_cursor_varint(in);
			const uint64_t size = op_cursor_varint(in);
			OP_TRY(op_image_add_symbol(&image, offset, size, op_cursor_string(in)));
		}
		if (raw.contents.size)
			op_buffer_append(&image.contents, op_cursor_take(in, raw.contents.size), raw.contents.size);
		OP_TRY(op_session_add_image(s, &image, &id));
	}
#define ROWS(type, call) EACH(in) { const type row = TAKE(type, in); OP_TRY(call); }
	ROWS(struct op_span, op_session_add_span(s, &row, &id))
	ROWS(struct op_event, op_session_add_event(s, &row, &id))
	ROWS(struct op_context, op_session_add_context(s, &row, &id))
	ROWS(struct op_count, op_session_add_count(s, &row))
	ROWS(struct op_frame_key, op_session_add_frame(s, &row, &id))
	ROWS(struct op_stack, op_session_add_stack(s, &row))
	ROWS(struct op_branch, op_session_add_branch(s, &row))
	ROWS(struct op_ledger_row, op_session_add_to_ledger(s, &row))
	return NULL;
}

struct op_error *op_store_open(const char *path, const struct op_store_options *options, struct op_store **out)
{
	(void)options;
	OP_TRY(op_file_make_dirs(path, 0750));
	*out = calloc(1, sizeof **out);
	return *out ? op_text_set(&(*out)->path, path) : op_error_no_memory();
}

void op_store_free(struct op_store *store)
{
	if (store)
		free(store->path);
	free(store);
}

struct op_error *op_store_append(struct op_store *store, const struct op_session *flush)
{
	OP_LOCAL(op_buffer) body = { 0 };
	OP_LOCAL(op_buffer) frame = { 0 };
	encode(flush, &body);
	op_buffer_le64(&frame, body.size);
	op_buffer_le64(&frame, op_checksum_of(body.bytes, body.size));
	op_buffer_append(&frame, body.bytes, body.size);
	OP_TRY(op_file_make_dirs(store->path, 0750));
	OP_AUTO_FREE char *path = op_text_format("%s/journal", store->path);
	OP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
	return fd < 0 ? op_error_sys(errno, "cannot write %s", path) : op_file_write(fd, path, frame.bytes, frame.size);
}

bool op_store_wants_checkpoint(const struct op_store *store)
{
	return !store;
}

struct op_error *op_store_checkpoint(struct op_store *store)
{
	(void)store;
	return NULL;
}

struct op_error *op_store_discard(const char *path)
{
	OP_AUTO_FREE char *journal = op_text_format("%s/journal", path);
	unlink(journal);
	rmdir(path);
	return NULL;
}

uint64_t op_store_disk_bytes(const char *path)
{
	OP_AUTO_FREE char *journal = op_text_format("%s/journal", path);
	struct stat status;
	return stat(journal, &status) ? 0 : (uint64_t)status.st_size;
}

struct op_error *op_store_save_as(const char *path, const char *new_path)
{
	if (!access(new_path, F_OK) || !op_store_disk_bytes(path))
		return op_error_sys(access(new_path, F_OK) ? ENOENT : EEXIST, "cannot save %s", new_path);
	return rename(path, new_path) ? op_error_sys(errno, "cannot save %s", new_path) : NULL;
}

struct op_error *op_session_read(struct op_session *session, const char *path, const struct op_read_options *options, struct op_strings *warnings)
{
	(void)warnings;
	OP_AUTO_FREE char *journal = op_text_format("%s/journal", path);
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_file_read(AT_FDCWD, journal, SIZE_MAX / 4, &bytes));
	for (struct op_cursor in = op_cursor_over(bytes.bytes, bytes.size, false); in.left;) {
		const uint64_t size = op_cursor_u64(&in);
		const uint64_t checksum = op_cursor_u64(&in);
		struct op_cursor body = op_cursor_split(&in, size);
		if (body.failed || checksum != op_checksum_of(body.at, body.left))
			break;
		OP_LOCAL(op_session) flush = { 0 };
		OP_LOCAL(op_ids) spans = { 0 };
		OP_TRY(decode(&body, &flush));
		OP_TRY(op_ids_reset(&spans, flush.spans.count));
		for (size_t i = 0; i < flush.spans.count; i++) {
			const struct op_span *span = &flush.spans.items[i];
			const size_t before = session->spans.count;
			if (!options->take_span || options->take_span(span, &flush.recordings.items[span->recording], options->argument))
				OP_TRY(op_session_copy_span(session, &flush, *span, &spans.items[i]));
			if (session->spans.count == before)
				spans.items[i] = OP_NONE;
		}
		OP_TRY(op_session_add_rows(session, &flush, &spans));
	}
	return NULL;
}

struct op_error *op_session_read_all(struct op_session *session, const struct op_strings *paths, const struct op_read_options *options, struct op_strings *warnings)
{
	OP_VEC_EACH(path, paths)
		OP_TRY(op_session_read(session, *path, options, warnings));
	return NULL;
}

struct op_import {
	char *path;
	struct op_session added;
};

struct op_error *op_import_begin(const char *path, const struct op_store_options *options, struct op_import **out)
{
	(void)options;
	*out = calloc(1, sizeof **out);
	return *out ? op_text_set(&(*out)->path, path) : op_error_no_memory();
}

void op_import_free(struct op_import *import)
{
	if (!import)
		return;
	free(import->path);
	op_session_release(&import->added);
	free(import);
}

struct op_error *op_import_add_flush(struct op_import *import, const struct op_session *flush)
{
	return op_session_add(&import->added, flush);
}

struct op_error *op_import_add_session(struct op_import *import, const char *path)
{
	return op_session_read(&import->added, path, &(struct op_read_options){ 0 }, NULL);
}

struct op_error *op_import_commit(struct op_import *import, struct op_import_result *result, struct op_strings *warnings)
{
	(void)warnings;
	*result = (struct op_import_result){ .spans_added = import->added.spans.count, .samples_after = op_session_ledger_total(&import->added, OP_LEDGER_STORED) };
	return op_store_append(&(struct op_store){ import->path }, &import->added);
}

struct op_error *op_store_copy(const char *path, const char *new_path)
{
	OP_LOCAL(op_session) session = { 0 };
	OP_TRY(op_session_read(&session, path, &(struct op_read_options){ 0 }, NULL));
	return op_store_append(&(struct op_store){ (char *)new_path }, &session);
}
