#include "daemon/worker/jobs.h"

#include <sys/mman.h>

#include "daemon/worker/elf_functions.h"
#include "libop/base/file.h"
#include "libop/elf/identify.h"
#include "libop/unwind/tables.h"

/* Identifying an ELF file. */

static void put_contents(const struct op_worker_call *call, struct op_buffer *request)
{
	op_buffer_append(request, call->image->contents.bytes, call->image->contents.size);
}

static void put_mapped(const struct op_worker_call *call, struct op_buffer *request)
{
	op_buffer_varint(request, call->mapped_offset);
	put_contents(call, request);
}

static void put_extent(struct op_zip_extent extent, struct op_buffer *out)
{
	op_buffer_varint(out, extent.offset);
	op_buffer_varint(out, extent.size);
}

static struct op_zip_extent take_extent(struct op_cursor *in)
{
	const uint64_t offset = op_cursor_varint(in);
	return (struct op_zip_extent){ offset, op_cursor_varint(in) };
}

/* For as long as the worker lives. libelf writes to it, to convert the byte order. */
static struct op_error *map_member(int fd, struct op_zip_extent member, struct op_cursor *out)
{
	const size_t skipped = (size_t)(member.offset % (uint64_t)sysconf(_SC_PAGESIZE));
	uint8_t *bytes = mmap(NULL, skipped + (size_t)member.size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE, fd, (off_t)(member.offset - skipped));
	if (bytes == MAP_FAILED)
		return op_error_no_memory();
	*out = op_cursor_over(bytes + skipped, (size_t)member.size, false);
	return NULL;
}

static void put_optional(struct op_buffer *out, bool present, const struct op_digest *digest)
{
	op_buffer_u8(out, present);
	op_buffer_append(out, digest, present ? sizeof *digest : 0);
}

static bool take_optional(struct op_cursor *in, struct op_digest *digest)
{
	const bool present = op_cursor_u8(in);
	if (present)
		op_cursor_copy(in, digest, sizeof *digest);
	return present;
}

/* The recorder and the worker are the same program, so segments are sent as they lie in memory. */
static void put_image(const struct op_image *image, struct op_buffer *out)
{
	const struct op_identity *identity = &image->identity;
	op_buffer_u8(out, identity->build_id_size);
	op_buffer_append(out, identity->build_id, identity->build_id_size);
	put_optional(out, identity->has_layout, &identity->layout);
	put_optional(out, identity->has_content, &identity->content);
	op_buffer_varint(out, image->elf_machine);
	op_buffer_u8(out, image->word_bytes);
	op_buffer_u8(out, image->big_endian);
	op_buffer_append(out, image->segments.items,
			 image->segments.count * sizeof(struct op_segment));
}

static struct op_error *identify(int fd, struct op_cursor *request, struct op_buffer *answer)
{
	OP_LOCAL(op_image) image = { 0 };
	struct op_zip_member member = { .name = "" };
	const uint64_t offset = op_cursor_varint(request);
	OP_TRY(request->left ? op_elf_identify_bytes(request->at, request->left, "the file", &image)
			     : op_elf_identify_mapped(fd, "the file", offset, &image, &member));
	put_extent(member.extent, answer);
	op_buffer_append(answer, member.name, strlen(member.name) + 1);
	put_image(&image, answer);
	return NULL;
}

static bool take_image(const struct op_worker_call *call, struct op_cursor *in)
{
	struct op_image *image = call->image;
	struct op_identity *identity = &image->identity;
	const struct op_zip_extent extent = take_extent(in);
	const char *name = op_cursor_string(in);
	if (extent.size) {
		if (!call->found || extent.offset > call->mapped_offset)
			return false;
		call->found->extent = extent;
		OP_SET_TEXT(call->found->name, "%s", name);
	}
	const struct op_cursor build_id = op_cursor_split(in, op_cursor_u8(in));
	op_identity_set_build_id(identity, build_id.at, build_id.left);
	identity->has_layout = take_optional(in, &identity->layout);
	identity->has_content = take_optional(in, &identity->content);
	image->elf_machine = (uint16_t)op_cursor_varint(in);
	image->word_bytes = op_cursor_u8(in);
	image->big_endian = op_cursor_u8(in);
	while (in->left) {
		struct op_segment segment;
		op_cursor_copy(in, &segment, sizeof segment);
		if (op_vec_push(&image->segments, segment))
			return false;
	}
	return !in->failed && (image->word_bytes == 4 || image->word_bytes == 8);
}

/* Naming addresses. */

static void put_queries(const struct op_worker_call *call, struct op_buffer *request)
{
	if (call->history)
		op_map_history_encode(call->history, request);
	op_queries_encode(call->queries, request);
}

static void put_file_queries(const struct op_worker_call *call, struct op_buffer *request)
{
	put_extent(call->member, request);
	put_queries(call, request);
}

static struct op_error *read_perf_map(int fd, struct op_cursor *request, struct op_buffer *answer)
{
	OP_LOCAL(op_map_history) history = { 0 };
	OP_LOCAL(op_queries) queries = { 0 };
	OP_TRY(op_map_history_decode(request, &history));
	OP_TRY(op_queries_decode(request, &queries));
	OP_AUTO_FCLOSE FILE *file = fdopen(fd, "r");
	OP_TRY(file ? op_read_perf_map(file, &history, &queries) : op_error_no_memory());
	op_queries_encode_answers(&queries, answer);
	return NULL;
}

static struct op_error *read_jitdump(int fd, struct op_cursor *request, struct op_buffer *answer)
{
	OP_LOCAL(op_queries) queries = { 0 };
	OP_TRY(op_queries_decode(request, &queries));
	OP_AUTO_FCLOSE FILE *file = fdopen(fd, "r");
	OP_TRY(file ? op_read_jitdump(file, &queries) : op_error_no_memory());
	op_queries_encode_answers(&queries, answer);
	return NULL;
}

static struct op_error *read_symbols(int fd, struct op_cursor *request, struct op_buffer *answer)
{
	OP_LOCAL(op_queries) queries = { 0 };
	const struct op_zip_extent member = take_extent(request);
	struct op_cursor contents = { 0 };
	if (member.size)
		OP_TRY(map_member(fd, member, &contents));
	OP_TRY(op_queries_decode(request, &queries));
	OP_TRY(op_read_elf_functions(fd, contents, &queries));
	op_queries_encode_answers(&queries, answer);
	return NULL;
}

static bool take_names(const struct op_worker_call *call, struct op_cursor *answer)
{
	OP_SCOPED(op_error) err = op_queries_decode_answers(answer, call->queries);
	return !err;
}

/* Making unwind rules. */

static void put_page_offsets(const struct op_worker_call *call, struct op_buffer *request)
{
	const size_t size = call->page_count * sizeof *call->page_offsets;
	op_buffer_varint(request, size);
	op_buffer_append(request, call->page_offsets, size);
	op_buffer_append(request, &call->image->identity, sizeof call->image->identity);
	put_extent(call->member, request);
	const char *path = call->path ? call->path : "";
	op_buffer_append(request, path, strlen(path) + 1);
	put_contents(call, request);
}

/* Checks only the quick parts of the identity, so that the file is not hashed for each request. */
static struct op_error *make_rules(int fd, struct op_cursor *request, struct op_buffer *answer)
{
#ifdef HAVE_DW
	const struct op_cursor offsets = op_cursor_split(request, op_cursor_varint(request));
	struct op_identity expected;
	op_cursor_copy(request, &expected, sizeof expected);
	const struct op_zip_extent member = take_extent(request);
	const char *path = op_cursor_string(request);
	if (!request->left)
		OP_TRY(op_elf_check_unchanged(fd, member.offset, "the file", &expected));
	OP_AUTO_FREE void *aligned = malloc(request->left + 1);
	if (!aligned)
		return op_error_no_memory();
	struct op_cursor contents =
		op_cursor_over(memcpy(aligned, request->at, request->left), request->left, false);
	if (member.size)
		OP_TRY(map_member(fd, member, &contents));
	const struct op_tables_source source = { contents.left ? -1 : fd, contents, path, NULL };
	return op_rule_pages_make(&source, offsets, answer);
#else
	(void)fd, (void)request, (void)answer;
	return op_error_new("built without libdw");
#endif
}

static bool take_rules(const struct op_worker_call *call, struct op_cursor *answer)
{
	for (size_t i = 0; i < call->page_count; i++)
		if (!op_rule_page_decode(answer, &call->pages[i]))
			return false;
	return true;
}

#define MOST_NAMES_BYTES (2 * (size_t)OP_MOST_ANSWER_BYTES)

const struct op_worker_job_type op_worker_jobs[OP_WORKER_JOB_COUNT] = {
	[OP_WORKER_IDENTIFY] = { put_mapped, identify, take_image, 16 << 10, 300 },
	[OP_WORKER_PERF_MAP] = { put_queries, read_perf_map, take_names, MOST_NAMES_BYTES, 20 },
	[OP_WORKER_JITDUMP] = { put_queries, read_jitdump, take_names, MOST_NAMES_BYTES, 20 },
	[OP_WORKER_ELF] = { put_file_queries, read_symbols, take_names, MOST_NAMES_BYTES, 20 },
	[OP_WORKER_RULES] = { put_page_offsets, make_rules, take_rules, 16 << 20, 20 },
};
