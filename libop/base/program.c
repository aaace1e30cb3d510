#include "libop/base/program.h"

#include <errno.h>
#include <sys/stat.h>

#include "libop/base/text.h"

#define DEFAULT_PATH "/bin:/usr/bin"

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
