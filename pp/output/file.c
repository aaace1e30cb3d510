#include "pp/output/file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/terminal.h"
#include "libop/base/text.h"
#include "libop/store/format/format.h"

/* What a regular file holds, if that is something which no report or profile should replace. */
static const char *protected_kind(const char *path)
{
	static const struct {
		const char *magic;
		const char *kind;
	} kinds[] = { { ELFMAG, "a binary" },
		      { OP_FORMAT_MAGIC, "part of a session" },
		      { "PERFILE2", "a recording of perf's" },
		      { "2ELIFREP", "a recording of perf's" } };
	OP_AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char start[OP_FORMAT_MAGIC_BYTES + 1] = "";
	if (fd < 0 || read(fd, start, sizeof start - 1) < 0)
		return NULL;
	for (size_t i = 0; i < OP_COUNT_OF(kinds); i++)
		if (op_text_starts_with(start, kinds[i].magic))
			return kinds[i].kind;
	return NULL;
}

/* Only SIGKILL can then leave the temporary file behind. */
static struct op_error *replace_with_signals_blocked(const char *path, mode_t mode,
						     op_file_filler *fill, const void *argument)
{
	OP_AUTO_FREE char *real = realpath(path, NULL);
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	struct op_error *err = op_file_replace_with(real ? real : path, path, mode, fill, argument);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return err;
}

static struct op_error *write_in_place(const char *path, op_file_filler *fill, const void *argument)
{
	op_progress_end(); /* it may be the terminal */
	OP_AUTO_CLOSE const int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
	return fd < 0 ? op_error_sys(errno, "cannot write %s", path) : fill(fd, path, argument);
}

struct op_error *op_output_write(const char *path, const struct op_buffer *contents)
{
	OP_TRY(op_buffer_check(contents));
	return op_output_stream(path, op_file_fill_from_buffer, contents);
}

struct op_error *op_output_send(int fd, const char *name, struct op_buffer *pending)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t held;
	sigpending(&held);
	for (size_t i = 0; i < OP_COUNT_OF(endings); i++) {
		struct sigaction action;
		if (sigismember(&held, endings[i]) && !sigaction(endings[i], NULL, &action) &&
		    action.sa_handler != SIG_IGN)
			return op_error_sys(EINTR, "cannot write %s", name);
	}
	OP_TRY(op_file_fill_from_buffer(fd, name, pending));
	op_buffer_truncate(pending, 0);
	return NULL;
}

struct op_error *op_output_stream(const char *path, op_file_filler *fill, const void *argument)
{
	struct stat status, output;
	const bool exists = !stat(path, &status);
	/* A rename would take the file away from whatever else the shell sends there. */
	if (!strcmp(path, "-") ||
	    (!fstat(STDOUT_FILENO, &output) && op_file_is_at(path, &output))) {
		op_progress_end();
		return fill(STDOUT_FILENO, "standard output", argument);
	}
	if (!exists) {
		const mode_t mask = umask(0);
		umask(mask);
		return replace_with_signals_blocked(path, 0666 & ~mask, fill, argument);
	}
	if (!S_ISREG(status.st_mode))
		return write_in_place(path, fill, argument);
	const char *kind = protected_kind(path);
	if (kind)
		return op_error_suggest(op_error_new("%s is %s, and was left alone", path, kind),
					"give -o the name of the profile to write");
	if (access(path, W_OK)) /* a rename would ignore the file's permissions */
		return op_error_sys(errno, "cannot write %s", path);
	OP_SCOPED(op_error) err =
		replace_with_signals_blocked(path, status.st_mode & 0777, fill, argument);
	/* The file can be written, but its directory cannot, or it is mounted there by itself. */
	if (err && (err->errnum == EACCES || err->errnum == EPERM || err->errnum == EBUSY ||
		    err->errnum == EROFS))
		return write_in_place(path, fill, argument);
	return OP_MOVE(err);
}
