/* Tells whether a file was written to between two moments, which its dates cannot: its modification
 * time can be set back, and its change time moves for other reasons too. Any thread may call. */
#pragma once

/* A descriptor for the caller to close. Without inotify it is -1, which the rest accept. */
int op_write_watcher_open(void);

/* A number that stays the same for this file until it is written to or removed from the watcher,
 * and is not given out again. -1 if the file cannot be watched. */
int op_write_watch_add(int watcher, int fd);

/* Accepts -1, and a watch that has ended. */
void op_write_watch_remove(int watcher, int watch);
