#include "daemon/worker/worker.h"

#include "daemon/worker/elf_functions.h"
#include "daemon/worker/spawner.h"
#include "daemon/worker/subprocess.h"
#include "libop/base/file.h"
#include "libop/elf/identify.h"
#include "libop/unwind/tables.h"

#define WORKER_NAME "op-worker"

enum {
	MOST_REQUEST_BYTES = 64 << 20,
	MOST_IDENTITY_BYTES = 16 << 10,
	MOST_NAMES_BYTES = 2 * OP_MOST_ANSWER_BYTES,
	MOST_RULES_BYTES = 16 << 20
};
enum {
	IDENTIFY_SECONDS = 300,
	NAME_SECONDS = 20
};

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

/* The two ends are one program, so a segment passes as it lies in memory. */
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

static bool take_image(struct op_cursor *in, struct op_image *image)
{
	struct op_identity *identity = &image->identity;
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

static struct op_error *serve_names(enum op_worker_job job, struct op_cursor *request,
				    struct op_buffer *answer)
{
	OP_LOCAL(op_map_history) history = { 0 };
	if (job == OP_WORKER_PERF_MAP)
		OP_TRY(op_map_history_decode(request, &history));
	OP_LOCAL(op_queries) queries = { 0 };
	OP_TRY(op_queries_decode(request, &queries));
	OP_AUTO_FCLOSE FILE *file = fdopen(OP_SPAWNER_FILE, "r");
	if (!file)
		return op_error_no_memory();
	if (job == OP_WORKER_PERF_MAP)
		OP_TRY(op_read_perf_map(file, &history, &queries));
	else if (job == OP_WORKER_JITDUMP)
		OP_TRY(op_read_jitdump(file, &queries));
	else
		OP_TRY(op_read_elf_functions(OP_SPAWNER_FILE, &queries));
	op_queries_encode_answers(&queries, answer);
	return NULL;
}

/* Checks only what is quick to check, or the file would be hashed for each request. */
static struct op_error *serve_rules(struct op_cursor *request, struct op_buffer *answer)
{
#ifdef HAVE_DW
	const struct op_cursor offsets = op_cursor_split(request, op_cursor_varint(request));
	struct op_identity expected;
	op_cursor_copy(request, &expected, sizeof expected);
	if (!request->left)
		OP_TRY(op_elf_check_unchanged(OP_SPAWNER_FILE, "the file", &expected));
	OP_AUTO_FREE void *aligned = malloc(request->left + 1);
	if (!aligned)
		return op_error_no_memory();
	const struct op_cursor contents =
		op_cursor_over(memcpy(aligned, request->at, request->left), request->left, false);
	return op_rule_pages_make(contents.left ? -1 : OP_SPAWNER_FILE, contents, offsets, answer);
#else
	(void)request, (void)answer;
	return op_error_new("built without libdw");
#endif
}

static struct op_error *serve(void)
{
	OP_TRY(op_subprocess_settle(WORKER_NAME));
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_file_read_fd(STDIN_FILENO, "the request", MOST_REQUEST_BYTES, &bytes));
	struct op_cursor request = op_cursor_over(bytes.bytes, bytes.size, OP_HOST_BIG_ENDIAN);
	const enum op_worker_job job = op_cursor_u8(&request);

	OP_LOCAL(op_buffer) answer = { 0 };
	OP_LOCAL(op_image) image = { 0 };
	if (job == OP_WORKER_IDENTIFY_FILE)
		OP_TRY(op_elf_identify(OP_SPAWNER_FILE, "the file", &image));
	else if (job == OP_WORKER_IDENTIFY_BYTES)
		OP_TRY(op_elf_identify_bytes(request.at, request.left, "the file", &image));
	else if (job == OP_WORKER_RULES)
		OP_TRY(serve_rules(&request, &answer));
	else
		OP_TRY(serve_names(job, &request, &answer));
	if (image.word_bytes)
		put_image(&image, &answer);
	OP_TRY(op_buffer_check(&answer));
	return op_file_write(STDOUT_FILENO, "the answer", answer.bytes, answer.size);
}

static int work(void)
{
	return serve() ? EXIT_FAILURE : EXIT_SUCCESS;
}

void op_worker_serve_if_called(int argc, const char **argv)
{
	op_spawner_serve_if_called(argc, argv, work);
}

static bool identify(enum op_worker_job job, int fd, const struct op_buffer *bytes,
		     struct op_image *image)
{
	OP_LOCAL(op_buffer) request = { 0 };
	OP_LOCAL(op_buffer) answer = { 0 };
	op_buffer_u8(&request, (uint8_t)job);
	op_buffer_append(&request, bytes->bytes, bytes->size);
	const struct op_subprocess call = { fd, MOST_IDENTITY_BYTES, IDENTIFY_SECONDS };
	if (!op_subprocess_run(&call, &request, &answer))
		return false;
	struct op_cursor in = op_cursor_over(answer.bytes, answer.size, OP_HOST_BIG_ENDIAN);
	return take_image(&in, image);
}

bool op_worker_identify_file(int fd, struct op_image *image)
{
	return identify(OP_WORKER_IDENTIFY_FILE, fd, &(struct op_buffer){ 0 }, image);
}

bool op_worker_identify_bytes(const struct op_buffer *bytes, struct op_image *image)
{
	return identify(OP_WORKER_IDENTIFY_BYTES, -1, bytes, image);
}

void op_worker_name(enum op_worker_job job, int fd, const struct op_map_history *history,
		    struct op_queries *queries)
{
	OP_LOCAL(op_buffer) request = { 0 };
	OP_LOCAL(op_buffer) answer = { 0 };
	op_buffer_u8(&request, (uint8_t)job);
	if (job == OP_WORKER_PERF_MAP)
		op_map_history_encode(history, &request);
	op_queries_encode(queries, &request);
	const struct op_subprocess call = { fd, MOST_NAMES_BYTES, NAME_SECONDS };
	if (!op_subprocess_run(&call, &request, &answer))
		return;
	struct op_cursor in = op_cursor_over(answer.bytes, answer.size, OP_HOST_BIG_ENDIAN);
	op_error_free(op_queries_decode_answers(&in, queries));
}

bool op_worker_make_rules(int fd, const struct op_image *image, const uint64_t *offsets,
			  size_t count, struct op_rule_page *pages)
{
	OP_LOCAL(op_buffer) request = { 0 };
	OP_LOCAL(op_buffer) answer = { 0 };
	op_buffer_u8(&request, OP_WORKER_RULES);
	op_buffer_varint(&request, count * sizeof *offsets);
	op_buffer_append(&request, offsets, count * sizeof *offsets);
	op_buffer_append(&request, &image->identity, sizeof image->identity);
	op_buffer_append(&request, image->contents.bytes, image->contents.size);
	const struct op_subprocess call = { fd, MOST_RULES_BYTES, NAME_SECONDS };
	bool whole = op_subprocess_run(&call, &request, &answer);
	struct op_cursor in = op_cursor_over(answer.bytes, answer.size, OP_HOST_BIG_ENDIAN);
	for (size_t i = 0; whole && i < count; i++)
		whole = op_rule_page_decode(&in, &pages[i]);
	return whole;
}
