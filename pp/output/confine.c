#include "pp/output/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/text.h"

struct op_error *op_confine_name(const char *path, struct op_buffer *out)
{
	OP_LOCAL(op_strings) parts = { 0 };
	OP_TRY(op_strings_split(&parts, path, '/'));
	const char *slash = "";
	OP_VEC_EACH(part, &parts) {
		if (!strcmp(*part, "."))
			continue;
		op_buffer_printf(out, "%s%s", slash, strcmp(*part, "..") ? *part : "__");
		slash = "/";
	}
	if (!*slash)
		op_buffer_printf(out, "unnamed");
	return op_buffer_check(out);
}

struct op_error *op_confine_open_directory(int top_fd, const char *top, const char *name,
					   size_t length, int *out)
{
	OP_AUTO_FREE char *directory = strndup(name, length);
	OP_LOCAL(op_strings) parts = { 0 };
	OP_TRY(directory ? op_strings_split(&parts, directory, '/') : op_error_no_memory());
	OP_AUTO_CLOSE int fd = fcntl(top_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return op_error_sys(errno, "cannot enter %s", top);
	OP_VEC_EACH(part, &parts) {
		OP_AUTO_CLOSE int parent = op_move_fd(&fd);
		if (!mkdirat(parent, *part, 0777) || errno == EEXIST)
			fd = openat(parent, *part, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0)
			return op_error_suggest(
				op_error_sys(errno, "cannot make %s/%s without following a link",
					     top, directory),
				"write to a new directory of your own");
	}
	*out = op_move_fd(&fd);
	return NULL;
}
