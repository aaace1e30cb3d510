/* Finding the daemon that opcontrol started after its session directory has been moved.
 *
 * A file in the setup directory has the daemon's pid, and the inode and path of its directory. The
 * daemon holds that directory open, so /proc says where it is now. */
#pragma once

/* Writes the file, for a daemon that has just started. If that fails, it is found by path alone. */
void op_moved_session_note_daemon(const char *session_dir);

/* Where the daemon that was started in this directory records now, which the caller frees. NULL if
 * it has not moved, or has ended, in which case the file is removed. */
char *op_moved_session_find(const char *session_dir);
