#include "libop/base/program.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>

#include "libop/base/text.h"

#define DEFAULT_PATH "/bin:/usr/bin"
#define MOST_DESCRIPTORS 4

int op_program_fault(const char *path)
{
	struct stat status;
	if (stat(path, &status) || access(path, X_OK))
		return errno;
	return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

char *op_program_find(const char *name, enum op_path_entries entries)
{
	const char *list = getenv("PATH");
	for (const char *dir = list ? list : DEFAULT_PATH;; dir++) {
		const int length = (int)strcspn(dir, ":");
		OP_AUTO_FREE char *path =
			op_text_format("%.*s%s%s", length, dir, length ? "/" : "", name);
		if (path && (entries == OP_PATH_ALL || *dir == '/') && !op_program_fault(path))
			return OP_MOVE(path);
		dir += length;
		if (!*dir)
			return NULL;
	}
}

char *op_program_beside_ours(const char *name)
{
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof self - 1) <= 0)
		return NULL;
	OP_AUTO_FREE char *path =
		op_text_format("%.*s%s", (int)(op_text_base_name(self) - self), self, name);
	return path && !op_program_fault(path) ? OP_MOVE(path) : NULL;
}

pid_t op_program_spawn(const char *path, const char *const *argv, const int *fds, size_t count,
		       short flags)
{
	assert(count <= MOST_DESCRIPTORS);
	posix_spawn_file_actions_t actions = { 0 };
	posix_spawnattr_t attributes = { 0 };
	bool ready = !posix_spawn_file_actions_init(&actions) &&
		     !posix_spawnattr_init(&attributes) &&
		     !posix_spawnattr_setflags(&attributes, flags);
	int failure = 0;
	int copies[MOST_DESCRIPTORS]; /* above the child's numbers, so that none is overwritten */
	for (size_t i = 0; i < count; i++) {
		copies[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD_CLOEXEC, (int)count);
		if (fds[i] >= 0 && copies[i] < 0)
			failure = errno;
		ready = ready &&
			!(fds[i] < 0
				  ? posix_spawn_file_actions_addclose(&actions, (int)i)
				  : posix_spawn_file_actions_adddup2(&actions, copies[i], (int)i));
	}
	pid_t pid = -1;
	if (!failure)
		failure = ready ? posix_spawnp(&pid, path, &actions, &attributes,
					       (char *const *)argv, environ)
				: ENOMEM;
	for (size_t i = 0; i < count; i++)
		op_close_scoped(&copies[i]);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	errno = failure;
	return failure ? -1 : pid;
}
