/* A hostile file may take a worker over, and the recorder then reads its answer as root. The first
 * byte chooses the job. */
#include "daemon/worker/jobs.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	OP_LOCAL(op_image) image = { 0 };
	OP_LOCAL(op_queries) queries = { 0 };
	OP_LOCAL(op_rule_page) page = { 0 };
	for (uint64_t address = 0; address < 64; address += 16)
		if (op_vec_push(&queries, (struct op_query){ .address = address }))
			abort();
	struct op_zip_member member;
	const struct op_worker_call call = { .mapped_offset = 4096,
					     .found = &member,
					     .image = &image,
					     .queries = &queries,
					     .pages = &page,
					     .page_count = 1 };
	struct op_cursor answer = op_cursor_over(bytes, size, OP_HOST_BIG_ENDIAN);
	op_worker_jobs[op_cursor_u8(&answer) % OP_WORKER_JOB_COUNT].take_answer(&call, &answer);
	return 0;
}
