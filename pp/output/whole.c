#include "pp/output/whole.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/terminal.h"
#include "libop/base/text.h"

struct op_error *op_output_spare_binary(const char *path)
{
	struct stat status;
	OP_AUTO_CLOSE const int fd = !stat(path, &status) && S_ISREG(status.st_mode)
					     ? open(path, O_RDONLY | O_CLOEXEC)
					     : -1;
	char magic[SELFMAG];
	if (fd < 0 || read(fd, magic, SELFMAG) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return NULL;
	return op_error_suggest(op_error_new("%s is a binary, and was left alone", path),
				"give -o the name of the profile to write");
}

/* So that no signal but SIGKILL leaves the draft behind. */
static struct op_error *replace_undisturbed(const char *path, mode_t mode,
					    const struct op_buffer *contents)
{
	OP_AUTO_FREE char *real = realpath(path, NULL);
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	struct op_error *err = op_file_replace(real ? real : path, path, mode, contents);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return err;
}

struct op_error *op_output_write(const char *path, const struct op_buffer *contents)
{
	OP_TRY(op_buffer_check(contents));
	if (!strcmp(path, "-")) {
		op_progress_end();
		return op_file_write(STDOUT_FILENO, "standard output", contents->bytes,
				     contents->size);
	}
	struct stat status;
	if (stat(path, &status)) {
		const mode_t mask = umask(0);
		umask(mask);
		return replace_undisturbed(path, 0666 & ~mask, contents);
	}
	if (!S_ISREG(status.st_mode)) {
		op_progress_end(); /* it may be the terminal */
		OP_AUTO_CLOSE const int fd = open(path, O_WRONLY | O_CLOEXEC);
		return fd < 0 ? op_error_sys(errno, "cannot write %s", path)
			      : op_file_write(fd, path, contents->bytes, contents->size);
	}
	OP_TRY(op_output_spare_binary(path));
	return replace_undisturbed(path, status.st_mode & 0777, contents);
}
