#include "daemon/task/ended.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "libop/base/file.h"

enum {
	MOST_STATUS_BYTES = 1 << 20
};

static bool has_ended(pid_t task, bool with_siblings)
{
	char path[32];
	(void)snprintf(path, sizeof path, "/proc/%d/status", (int)task);
	OP_LOCAL(op_buffer) status = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, MOST_STATUS_BYTES, &status);
	if (err)
		return kill(task, 0) && errno == ESRCH;
	const char *text = op_buffer_text(&status);
	return strstr(text, "\nState:\tZ") && (!with_siblings || strstr(text, "\nThreads:\t1\n"));
}

bool op_thread_has_ended(pid_t tid)
{
	return has_ended(tid, false);
}

bool op_process_has_ended(pid_t pid)
{
	return has_ended(pid, true);
}
