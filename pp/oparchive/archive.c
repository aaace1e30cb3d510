#include "pp/oparchive/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "pp/output/confine.h"

enum {
	CHUNK_BYTES = 64 * 1024,
	MOST_BUILDS = 10000,
};

struct op_error *op_archive_open(const char *path, struct op_archive *out)
{
	OP_TRY(op_file_make_dirs(path, 0777));
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		return op_error_sys(errno, "cannot write an archive to %s", path);
	if (op_file_is_at("/", &status))
		return op_error_suggest(op_error_new("an archive cannot be written to /"),
					"give --output-directory a directory of its own");
	*out = (struct op_archive){ .path = path, .fd = op_move_fd(&fd) };
	return NULL;
}

void op_archive_release(struct op_archive *output)
{
	if (output->path)
		close(output->fd);
}

struct input {
	const char *path;
	int fd;
	struct stat status;
};

static void input_release(struct input *input)
{
	op_close_scoped(&input->fd);
}

static struct op_error *open_input(struct input *input)
{
	input->fd = open(input->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (input->fd < 0 || fstat(input->fd, &input->status))
		return op_error_sys(errno, "cannot read %s", input->path);
	if (!S_ISREG(input->status.st_mode))
		return op_error_new("%s is not a regular file", input->path);
	return NULL;
}

static size_t chunk_at(const struct input *input, off_t offset)
{
	return (size_t)OP_MIN(input->status.st_size - offset, CHUNK_BYTES);
}

static struct op_error *copy_bytes(const struct input *input, int fd, const char *name)
{
	char bytes[CHUNK_BYTES];
	for (off_t at = 0; at < input->status.st_size; at += CHUNK_BYTES) {
		const size_t size = chunk_at(input, at);
		OP_TRY(op_file_pread(input->fd, input->path, (uint64_t)at, bytes, size));
		OP_TRY(op_file_write(fd, name, bytes, size));
	}
	/* opannotate compares the times of a binary and its sources. */
	const struct timespec times[] = { input->status.st_atim, input->status.st_mtim };
	futimens(fd, times);
	return NULL;
}

static struct op_error *write_copy(const struct op_archive *output, const struct input *input,
				   int dir_fd, const char *name)
{
	OP_AUTO_FREE char *shown = op_text_format("%s/%s", output->path, name);
	OP_AUTO_FREE char *draft = op_text_format(".oparchive-%ld", (long)getpid());
	if (!shown || !draft)
		return op_error_no_memory();
	const int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			      (input->status.st_mode & 0777) | S_IRUSR | S_IWUSR);
	if (fd < 0)
		return op_error_sys(errno, "cannot write %s", shown);
	struct op_error *err = copy_bytes(input, fd, shown);
	if (close(fd) && !err)
		err = op_error_sys(errno, "cannot write %s", shown);
	if (!err && renameat(dir_fd, draft, dir_fd, op_text_base_name(name)))
		err = op_error_sys(errno, "cannot write %s", shown);
	if (err)
		unlinkat(dir_fd, draft, 0);
	return err;
}

static struct op_error *open_parent(const struct op_archive *output, const char *name, int *out)
{
	return op_confine_open_directory(output->fd, output->path, name,
					 (size_t)(op_text_base_name(name) - name), out);
}

struct op_error *op_archive_replace(const struct op_archive *output, const char *input_path,
				    const char *name)
{
	OP_LOCAL(input) input = { .path = input_path, .fd = -1 };
	OP_LOCAL(op_buffer) plain = { 0 };
	OP_AUTO_CLOSE int dir_fd = -1;
	OP_TRY(open_input(&input));
	OP_TRY(op_confine_name(name, &plain));
	OP_TRY(open_parent(output, op_buffer_text(&plain), &dir_fd));
	return write_copy(output, &input, dir_fd, op_buffer_text(&plain));
}

static bool has_same_bytes(const struct input *input, int dir_fd, const char *name)
{
	OP_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK);
	char ours[CHUNK_BYTES];
	char theirs[CHUNK_BYTES];
	for (off_t at = 0; at < input->status.st_size; at += CHUNK_BYTES) {
		const size_t size = chunk_at(input, at);
		if (pread(input->fd, ours, size, at) != (ssize_t)size ||
		    pread(fd, theirs, size, at) != (ssize_t)size || memcmp(ours, theirs, size) != 0)
			return false;
	}
	return true;
}

/* Leaves *placed false if something else has the name, or that of a directory on the way. */
static struct op_error *place_at(const struct op_archive *output, const struct input *input,
				 const char *name, bool last_chance, bool *placed)
{
	OP_AUTO_CLOSE int dir_fd = -1;
	OP_SCOPED(op_error) err = open_parent(output, name, &dir_fd);
	if (err)
		return !last_chance && (err->errnum == ENOTDIR || err->errnum == ELOOP)
			       ? NULL
			       : OP_MOVE(err);
	struct stat status;
	if (fstatat(dir_fd, op_text_base_name(name), &status, AT_SYMLINK_NOFOLLOW)) {
		*placed = true;
		return write_copy(output, input, dir_fd, name);
	}
	*placed = S_ISREG(status.st_mode) && status.st_size == input->status.st_size &&
		  has_same_bytes(input, dir_fd, op_text_base_name(name));
	return NULL;
}

struct op_error *op_archive_add(const struct op_archive *output, const char *input_path,
				const char *name, char **final_name)
{
	OP_LOCAL(input) input = { .path = input_path, .fd = -1 };
	OP_LOCAL(op_buffer) buffer = { 0 };
	OP_TRY(open_input(&input));
	OP_TRY(op_confine_name(name, &buffer));
	const char *plain = op_buffer_text(&buffer);

	const bool reserved = op_text_starts_with(plain, OP_ARCHIVE_SESSION_DIR "/");
	for (unsigned build = reserved; build < MOST_BUILDS; build++) {
		OP_AUTO_FREE char *choice =
			build ? op_text_format("other-builds/%u/%s", build, plain) : strdup(plain);
		bool placed = false;
		OP_TRY(choice ? place_at(output, &input, choice, build > 1, &placed)
			      : op_error_no_memory());
		if (placed) {
			*final_name = OP_MOVE(choice);
			return NULL;
		}
	}
	return op_error_new("%s holds too many builds of %s", output->path, plain);
}
