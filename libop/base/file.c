#include "libop/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>

#include "libop/base/text.h"

/* sysfs gives its files the size of a page, whatever they hold. */
#define MOST_MADE_UP_BYTES ((size_t)256 << 10)

static struct op_error *too_large(const char *name, size_t limit)
{
	return op_error_sys(EFBIG, "%s holds more than %zu bytes", name, limit);
}

struct op_error *op_file_read_fd(int fd, const char *name, size_t limit, struct op_buffer *out)
{
	struct stat status;
	if (!fstat(fd, &status) && S_ISREG(status.st_mode) &&
	    (uint64_t)status.st_size > OP_MAX(limit, MOST_MADE_UP_BYTES))
		return too_large(name, limit);
	const size_t start = out->size;
	for (;;) {
		const size_t before = out->size;
		const size_t step = 4000 + (before - start) / 2;
		uint8_t *room = op_buffer_extend(out, step);
		if (!room)
			return op_error_no_memory();
		const ssize_t got = read(fd, room, step);
		op_buffer_truncate(out, before + (got > 0 ? (size_t)got : 0));
		if (got == 0)
			return NULL;
		if (got < 0 && errno != EINTR)
			return op_error_sys(errno, "cannot read %s", name);
		if (out->size - start > limit)
			return too_large(name, limit);
	}
}

struct op_error *op_file_read(int dir_fd, const char *path, size_t limit, struct op_buffer *out)
{
	OP_AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		return op_error_sys(errno, "cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return op_error_new("%s is not a regular file", path);
	return op_file_read_fd(fd, path, limit, out);
}

bool op_file_first_line(const char *path, char *out, size_t capacity)
{
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	const ssize_t got = fd < 0 ? -1 : read(fd, out, capacity - 1);
	out[got > 0 ? got : 0] = '\0';
	*strchrnul(out, '\n') = '\0';
	return got >= 0;
}

struct op_error *op_file_pread(int fd, const char *name, uint64_t offset, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t got =
			pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
		if (got == 0)
			return op_error_new("%s is cut short", name);
		if (got < 0 && errno != EINTR)
			return op_error_sys(errno, "cannot read %s", name);
		done += got > 0 ? (size_t)got : 0;
	}
	return NULL;
}

struct op_error *op_file_write(int fd, const char *name, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t put = write(fd, (const char *)bytes + done, size - done);
		if (put < 0 && errno != EINTR)
			return op_error_sys(errno, "cannot write %s", name);
		done += put > 0 ? (size_t)put : 0;
	}
	return NULL;
}

struct op_error *op_file_fill_from_buffer(int fd, const char *name, const void *argument)
{
	const struct op_buffer *contents = argument;
	OP_TRY(op_buffer_check(contents));
	return op_file_write(fd, name, contents->bytes, contents->size);
}

struct op_error *op_file_replace(const char *path, const char *name, mode_t mode,
				 const struct op_buffer *contents)
{
	return op_file_replace_with(path, name, mode, op_file_fill_from_buffer, contents);
}

struct op_error *op_file_replace_with(const char *path, const char *name, mode_t mode,
				      op_file_filler *fill, const void *argument)
{
	OP_AUTO_FREE char *draft =
		op_text_format("%.*s.draft.XXXXXX", (int)(op_text_base_name(path) - path), path);
	if (!draft)
		return op_error_no_memory();
	OP_AUTO_CLOSE const int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0) {
		struct op_error *err = op_error_sys(errno, "cannot write %s", name);
		return err->errnum == ENOENT ? op_error_suggest(err, "make its directory first")
					     : err;
	}
	(void)fchmod(fd, mode); /* some file systems have no modes */
	struct op_error *err = fill(fd, name, argument);
	if (!err && (fsync(fd) || rename(draft, path)))
		err = op_error_sys(errno, "cannot write %s", name);
	if (err)
		unlink(draft);
	return err;
}

struct op_error *op_file_make_dirs(const char *path, mode_t mode)
{
	OP_AUTO_FREE char *prefix = strdup(path);
	if (!prefix)
		return op_error_no_memory();
	for (char *end = prefix; *end;) {
		end = strchrnul(end + 1, '/');
		const char kept = *end;
		*end = '\0';
		const int failure = mkdir(prefix, mode) ? errno : 0;
		struct stat status;
		if (failure && (stat(prefix, &status) || !S_ISDIR(status.st_mode)))
			return op_error_sys(failure == EEXIST ? ENOTDIR : failure,
					    "cannot create the directory %s", prefix);
		*end = kept;
	}
	return NULL;
}

/* An empty name is this user. getpwnam() would need shared libraries, which a board may lack. */
static char *home_of(const char *user)
{
	const char *home = getenv("HOME");
	if (!*user && home && *home == '/')
		return strdup(home);
	OP_AUTO_FCLOSE FILE *users = fopen("/etc/passwd", "re");
	for (const struct passwd *entry; users && (entry = fgetpwent(users));)
		if (*user ? !strcmp(entry->pw_name, user) : entry->pw_uid == getuid())
			return *entry->pw_dir == '/' ? strdup(entry->pw_dir) : NULL;
	return NULL;
}

struct op_error *op_file_expand_tilde(char **path)
{
	if (**path != '~')
		return NULL;
	const char *rest = strchrnul(*path, '/');
	OP_AUTO_FREE char *prefix = strndup(*path, (size_t)(rest - *path));
	if (!prefix)
		return op_error_no_memory();
	OP_AUTO_FREE char *home = home_of(prefix + 1);
	if (!home && prefix[1] && !access(prefix, F_OK))
		return NULL;
	if (!home)
		return op_error_suggest(
			op_error_new("cannot find the home directory that %s stands for", prefix),
			"write the path in full, or as ./%s if that is its name", *path);
	OP_AUTO_FREE char *whole = op_text_format("%s%s", *rest && !home[1] ? "" : home, rest);
	return whole ? op_text_set(path, whole) : op_error_no_memory();
}

struct op_error *op_file_expand_tildes(char **list)
{
	OP_LOCAL(op_buffer) expanded = { 0 };
	for (const char *at = *list; *at;) {
		const char *end = strchrnul(at, ',');
		while (*end && end > at && end[-1] == '\\') /* a comma within a path */
			end = strchrnul(end + 1, ',');
		OP_AUTO_FREE char *path = strndup(at, (size_t)(end - at));
		OP_TRY(path ? op_file_expand_tilde(&path) : op_error_no_memory());
		op_buffer_printf(&expanded, "%s%s", path, *end ? "," : "");
		at = *end ? end + 1 : end;
	}
	OP_TRY(op_buffer_check(&expanded));
	return op_text_set(list, op_buffer_text(&expanded));
}

bool op_file_is_at(const char *path, const struct stat *file)
{
	struct stat there;
	return !stat(path, &there) && there.st_dev == file->st_dev && there.st_ino == file->st_ino;
}

int op_file_reopen(int fd, int mode)
{
	char link[32];
	OP_SET_TEXT(link, "/proc/self/fd/%d", fd);
	return open(link, mode | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

char *op_file_path_of(int fd)
{
	char link[32];
	char path[PATH_MAX] = "";
	OP_SET_TEXT(link, "/proc/self/fd/%d", fd);
	struct stat opened;
	if (readlink(link, path, sizeof path - 1) < 0 || fstat(fd, &opened) ||
	    !op_file_is_at(path, &opened))
		return NULL;
	return strdup(path);
}

void op_file_close_above(int last_kept)
{
	DIR *listing = opendir("/proc/self/fd");
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		uint64_t fd;
		if (op_text_to_u64(entry->d_name, 10, &fd) && (int)fd > last_kept &&
		    (int)fd != dirfd(listing))
			close((int)fd);
	}
	closedir(listing);
}

struct op_error *op_pipe_make(struct op_pipe *pipe, int flags)
{
	int ends[2];
	if (pipe2(ends, flags | O_CLOEXEC))
		return op_error_sys(errno, "cannot make a pipe");
	*pipe = (struct op_pipe){ .read_end = ends[0], .write_end = ends[1] };
	return NULL;
}

void op_pipe_release(struct op_pipe *pipe)
{
	op_close_scoped(&pipe->read_end);
	op_close_scoped(&pipe->write_end);
	*pipe = OP_NO_PIPE;
}
