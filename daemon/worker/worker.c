#include "daemon/worker/worker.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "daemon/worker/spawner.h"
#include "daemon/worker/subprocess.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

enum {
	MOST_WORKER_BYTES = 512 << 20,
	MOST_REQUEST_BYTES = 64 << 20
};

static struct op_error *confine_self(void)
{
	prctl(PR_SET_NAME, OP_WORKER_NAME, 0, 0, 0);
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes */
	const struct rlimit memory = { MOST_WORKER_BYTES, MOST_WORKER_BYTES };
	setrlimit(RLIMIT_AS, &memory);
#endif
	OP_TRY(op_privileges_drop());
	/* This must follow the change of user, which clears it. The parent is the thread that
	 * started the spawner, and a pool's threads last as long as the recorder. */
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	return NULL;
}

/* A request is the job's number and its own bytes. It and the answer each end with their pipe. */
static struct op_error *serve(void)
{
	OP_TRY(confine_self());
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_file_read_fd(STDIN_FILENO, "the request", MOST_REQUEST_BYTES, &bytes));
	struct op_cursor request = op_cursor_over(bytes.bytes, bytes.size, OP_HOST_BIG_ENDIAN);
	const uint8_t job = op_cursor_u8(&request);
	if (request.failed || job >= OP_WORKER_JOB_COUNT)
		return op_error_new("there is no such job");

	OP_LOCAL(op_buffer) answer = { 0 };
	OP_TRY(op_worker_jobs[job].work(OP_SPAWNER_FILE, &request, &answer));
	OP_TRY(op_buffer_check(&answer));
	return op_file_write(STDOUT_FILENO, "the answer", answer.bytes, answer.size);
}

void op_worker_serve_if_called(int argc, const char **argv)
{
	op_spawner_serve_if_called(argc, argv, serve);
}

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
