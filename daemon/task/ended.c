#include "daemon/task/ended.h"

#include <errno.h>
#include <signal.h>

#include "libop/kernel/procfs.h"

static bool has_ended(pid_t task, bool with_siblings)
{
	struct op_thread_status status;
	if (!op_thread_status_read("", (uint32_t)task, (uint32_t)task, &status))
		return kill(task, 0) && errno == ESRCH;
	return status.state == 'Z' && (!with_siblings || status.thread_count == 1);
}

bool op_thread_has_ended(pid_t tid)
{
	return has_ended(tid, false);
}

bool op_process_has_ended(pid_t pid)
{
	return has_ended(pid, true);
}
