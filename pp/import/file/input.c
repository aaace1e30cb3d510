#include "pp/import/file/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/terminal.h"
#include "libop/base/vec.h"

enum {
	WINDOW_BYTES = 256 << 10
};

struct op_error *op_input_open(struct op_input *input, const char *path)
{
	const bool standard = !strcmp(path, "-");
	*input = (struct op_input){
		.name = standard ? "standard input" : path,
		.fd = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY),
	};
	struct stat status;
	if (input->fd < 0 || fstat(input->fd, &status))
		return op_error_sys(errno, "cannot open it");
	if (isatty(input->fd))
		return op_error_suggest(
			op_error_new("it is a terminal"),
			"pipe a recording in: perf record -o - COMMAND | opimport ... -");
	input->seekable = S_ISREG(status.st_mode) && lseek(input->fd, 0, SEEK_CUR) == 0;
	input->size = (uint64_t)status.st_size;
	input->modified_wall_ns = input->seekable ? op_timespec_ns(status.st_mtim) : UINT64_MAX;
	op_buffer_extend(&input->window, WINDOW_BYTES);
	return op_buffer_check(&input->window);
}

void op_input_release(struct op_input *input)
{
	op_close_scoped(&input->fd);
	op_buffer_release(&input->window);
	*input = (struct op_input){ .fd = -1 };
}

void op_input_show_progress(const struct op_input *input)
{
	const uint64_t done_mb =
		(input->position - OP_MIN(input->undecoded, input->position)) / 1000000;
	if (input->seekable)
		op_progress_step("Importing: %" PRIu64 " MB of %" PRIu64, done_mb,
				 input->size / 1000000);
	else
		op_progress_step("Importing: %" PRIu64 " MB", done_mb);
}

struct op_error *op_input_fill(struct op_input *input, size_t size)
{
	struct op_buffer *window = &input->window;
	input->filled -= input->at;
	memmove(window->bytes, window->bytes + input->at, input->filled);
	input->at = 0;
	if (size > window->size && !op_buffer_extend(window, size - window->size))
		return op_error_no_memory();
	op_input_show_progress(input);
	while (input->filled < size) {
		const ssize_t got = read(input->fd, window->bytes + input->filled,
					 window->size - input->filled);
		if (got == 0)
			break;
		if (got < 0 && errno != EINTR)
			return op_error_sys(errno, "cannot read it");
		input->filled += got > 0 ? (size_t)got : 0;
	}
	return NULL;
}

struct op_error *op_input_seek(struct op_input *input, uint64_t position)
{
	if (input->seekable && position - input->position > input->filled - input->at) {
		input->position = OP_MIN(position, input->size);
		input->at = input->filled = 0;
		if (lseek(input->fd, (off_t)input->position, SEEK_SET) < 0)
			return op_error_sys(errno, "cannot read it");
		return NULL;
	}
	while (input->position < position) {
		struct op_cursor ahead;
		OP_TRY(op_input_peek(input, 1, false, &ahead));
		if (!ahead.left)
			break;
		op_input_advance(input, (size_t)OP_MIN(position - input->position, ahead.left));
	}
	return NULL;
}

struct op_error *op_input_damaged(const struct op_input *input)
{
	return op_error_suggest(
		op_error_new("it is damaged at byte %" PRIu64, input->position),
		"copy it again; or cut it to that length, to import what comes before");
}
