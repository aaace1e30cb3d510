#include "daemon/opcontrol/moved_session.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/control/client.h"
#include "libop/control/setup.h"
#include "libop/kernel/procfs.h"

#define FILE_NAME "daemon"

void op_moved_session_note_daemon(const char *session_dir)
{
	OP_AUTO_FREE char *path = op_setup_path(FILE_NAME);
	pid_t pid = 0;
	struct stat status;
	if (!path || !op_control_is_live(session_dir, &pid) || stat(session_dir, &status))
		return;
	OP_LOCAL(op_buffer) text = { 0 };
	op_buffer_printf(&text, "%d %" PRIu64 " %s", pid, (uint64_t)status.st_ino, session_dir);
	op_error_free(op_file_replace(path, path, 0600, &text));
}

/* The directory with this inode that the process has open, if it is the daemon there. */
static char *directory_of_daemon(pid_t pid, uint64_t inode)
{
	char descriptors[32];
	OP_SET_TEXT(descriptors, "/proc/%d/fd", pid);
	DIR *listing = opendir(descriptors);
	char *found = NULL;
	for (const struct dirent *entry; !found && listing && (entry = readdir(listing));) {
		struct stat status;
		char path[PATH_MAX] = "";
		pid_t holder = 0;
		if (!fstatat(dirfd(listing), entry->d_name, &status, 0) && status.st_ino == inode &&
		    readlinkat(dirfd(listing), entry->d_name, path, sizeof path - 1) > 0 &&
		    op_control_is_live(path, &holder) && holder == pid)
			found = strdup(path);
	}
	if (listing)
		closedir(listing);
	return found;
}

char *op_moved_session_find(const char *session_dir)
{
	OP_AUTO_FREE char *path = op_setup_path(FILE_NAME);
	OP_LOCAL(op_buffer) text = { 0 };
	if (path)
		op_error_free(op_file_read(AT_FDCWD, path, (size_t)2 * PATH_MAX, &text));
	char *rest = NULL;
	const pid_t pid = (pid_t)strtol(op_buffer_text(&text), &rest, 10);
	const uint64_t inode = strtoull(rest, &rest, 10);
	if (path && pid > 0 && op_process_has_ended(pid))
		(void)unlink(path);
	pid_t holder = 0;
	if (pid <= 0 || *rest != ' ' || strcmp(rest + 1, session_dir) != 0 ||
	    (op_control_is_live(session_dir, &holder) && holder == pid))
		return NULL;
	return directory_of_daemon(pid, inode);
}
