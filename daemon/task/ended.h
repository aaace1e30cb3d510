/* Whether a task that is not our child has ended. One that is waiting to be reaped has. One that
 * /proc hides from us counts as running until it is reaped. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool op_thread_has_ended(pid_t tid);

/* Not until its last thread has, though the first may be a zombie long before. */
bool op_process_has_ended(pid_t pid);
