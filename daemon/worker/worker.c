#include "daemon/worker/worker.h"

#include <sys/resource.h>

#include "daemon/worker/subprocess.h"
#include "libop/base/clock.h"

static pid_t spawn_worker(void *file, int input, int output)
{
	return op_spawner_start(input, output, *(const int *)file);
}

static bool exchange(struct op_subprocess *worker, const struct op_worker_job_type *type,
		     const struct op_buffer *request, struct op_buffer *answer)
{
	const uint64_t deadline_ns =
		op_clock_ns(CLOCK_MONOTONIC) + type->most_seconds * OP_SECOND_NS;
	if (!op_subprocess_write(worker, request->bytes, request->size, deadline_ns))
		return false;
	close(op_move_fd(&worker->input));
	while (!answer->failed && answer->size <= type->most_answer_bytes) {
		uint8_t bytes[4096];
		const ssize_t got = op_subprocess_read(worker, bytes, sizeof bytes, deadline_ns);
		if (got <= 0)
			return got == 0;
		op_buffer_append(answer, bytes, (size_t)got);
	}
	return false;
}

bool op_worker_run(const struct op_worker_call *call)
{
	const struct op_worker_job_type *type = &op_worker_jobs[call->job];
	OP_LOCAL(op_buffer) request = { 0 };
	op_buffer_u8(&request, (uint8_t)call->job);
	type->put_request(call, &request);
	struct op_subprocess worker;
	if (request.failed || op_subprocess_start(&worker, spawn_worker, &(int){ call->fd }))
		return false;
	/* It works for this thread, but has the priority of whichever one started the spawner. */
	(void)setpriority(PRIO_PROCESS, (id_t)worker.pid, getpriority(PRIO_PROCESS, 0));

	OP_LOCAL(op_buffer) answer = { 0 };
	const bool answered = exchange(&worker, type, &request, &answer);
	/* A worker's answer ends when it exits, and killing it then does not change its status. */
	if (op_subprocess_stop(&worker, !answered) != 0 || !answered)
		return false;
	struct op_cursor in = op_cursor_over(answer.bytes, answer.size, OP_HOST_BIG_ENDIAN);
	return type->take_answer(call, &in);
}
