#include "pp/opannotate/output_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "pp/output/confine.h"

static struct op_error *suggest_empty_directory(struct op_error *err)
{
	return op_error_suggest(err, "give --output-dir an empty directory");
}

static struct op_error *check_place(int dir_fd, const char *name, const char *shown,
				    const char *mark)
{
	struct stat status;
	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW))
		return NULL;
	OP_LOCAL(op_buffer) old = { 0 };
	if (S_ISREG(status.st_mode))
		OP_TRY(op_file_read(dir_fd, name, (size_t)1 << 30, &old));
	if (!memmem(op_buffer_text(&old), old.size, mark, strlen(mark)))
		return suggest_empty_directory(
			op_error_new("%s is no annotation, and was left alone", shown));
	return NULL;
}

/* Writes a temporary file and renames it, so that a full disk does not destroy the old one. */
static struct op_error *create(int dir_fd, const char *name, const char *shown,
			       const struct op_buffer *contents)
{
	char draft[32];
	(void)snprintf(draft, sizeof draft, ".opannotate-%d", (int)getpid());
	const int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0)
		return suggest_empty_directory(op_error_sys(errno, "cannot create %s", shown));
	struct op_error *err = op_file_write(fd, shown, contents->bytes, contents->size);
	if (close(fd) && !err)
		err = op_error_sys(errno, "cannot write %s", shown);
	if (!err && renameat(dir_fd, draft, dir_fd, name))
		err = suggest_empty_directory(op_error_sys(errno, "cannot create %s", shown));
	if (err)
		unlinkat(dir_fd, draft, 0);
	return err;
}

struct op_error *op_output_tree_write(const char *dir, const char *path,
				      const struct op_buffer *contents, const char *mark)
{
	OP_TRY(op_buffer_check(contents));
	OP_LOCAL(op_buffer) plain = { 0 };
	OP_TRY(op_confine_name(path, &plain));
	OP_TRY(op_file_make_dirs(dir, 0777));
	OP_AUTO_CLOSE int top_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (top_fd < 0)
		return suggest_empty_directory(op_error_sys(errno, "cannot enter %s", dir));

	const char *inside = op_buffer_text(&plain);
	const char *name = op_text_base_name(inside);
	OP_AUTO_FREE char *shown = op_text_format("%s/%s", dir, inside);
	if (!shown)
		return op_error_no_memory();
	OP_AUTO_CLOSE int dir_fd = -1;
	OP_TRY(op_confine_open_directory(top_fd, dir, inside, (size_t)(name - inside), &dir_fd));
	OP_TRY(check_place(dir_fd, name, shown, mark));
	return create(dir_fd, name, shown, contents);
}
