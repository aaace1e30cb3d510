#include "daemon/files/write_watch.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

int op_write_watcher_open(void)
{
	return inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

/* The first write ends a one-shot watch, so the next call makes a new one. The events themselves
 * are of no use, and are read only to free the kernel's memory. */
int op_write_watch_add(int watcher, int fd)
{
	char events[1024];
	(void)!read(watcher, events, sizeof events);
	char link[32];
	(void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	return inotify_add_watch(watcher, link, IN_MODIFY | IN_ONESHOT | IN_MASK_ADD);
}

void op_write_watch_remove(int watcher, int watch)
{
	if (watch >= 0)
		inotify_rm_watch(watcher, watch);
}
