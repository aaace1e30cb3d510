/* perf maps and jitdumps; whatever they answer must pass the recorder's check of a worker. */
#include "libop/names/jit.h"

static void ask(struct op_queries *queries)
{
	for (uint64_t i = 0; i < 32; i++)
		if (op_vec_push(queries, (struct op_query){ .address = i * i * i,
							    .from_ns = i << 8,
							    .to_ns = (i + 1) << 8 }))
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	FILE *file = size ? fmemopen((void *)bytes, size, "r") : NULL;
	if (!file)
		return 0;
	OP_LOCAL(op_queries) answered = { 0 };
	OP_LOCAL(op_queries) received = { 0 };
	OP_LOCAL(op_queries) forged = { 0 };
	struct op_map_growth growths[] = { { size / 2, 0, 1000 }, { size, 3000, 5000 } };
	const struct op_map_history history = { .to_ns = 7000, .growths = { growths, 2, 2 } };
	ask(&answered);
	ask(&received);
	ask(&forged);
	op_error_free(size % 2 ? op_read_perf_map(file, size % 4 == 1 ? &history : NULL, &answered)
			       : op_read_jitdump(file, &answered));
	(void)fclose(file);

	OP_LOCAL(op_buffer) answer = { 0 };
	op_queries_encode_answers(&answered, &answer);
	struct op_cursor in = op_cursor_over(answer.bytes, answer.size, false);
	if (op_queries_decode_answers(&in, &received))
		abort();
	in = op_cursor_over(bytes, size, false);
	op_error_free(op_queries_decode_answers(&in, &forged));
	OP_LOCAL(op_map_history) decoded = { 0 };
	in = op_cursor_over(bytes, size, false);
	op_error_free(op_map_history_decode(&in, &decoded));
	return 0;
}
