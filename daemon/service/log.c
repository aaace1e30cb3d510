#include "daemon/service/log.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "libop/base/escape.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define MAX_FILE_BYTES 65536
#define MAX_LINE_BYTES 2048

static void append(const struct op_log *log, const struct op_buffer *line)
{
	char old_path[PATH_MAX];
	OP_SET_TEXT(old_path, "%s.old", log->path);
	struct stat status;
	if (!fstatat(log->dir_fd, log->path, &status, 0) &&
	    (uint64_t)status.st_size + line->size > MAX_FILE_BYTES &&
	    renameat(log->dir_fd, log->path, log->dir_fd, old_path))
		return;
	OP_AUTO_CLOSE int fd = openat(log->dir_fd, log->path,
				      O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
	if (fd >= 0)
		op_error_free(op_file_write(fd, log->path, line->bytes, line->size));
}

void op_log_say(struct op_log *log, const char *format, ...)
{
	char text[MAX_LINE_BYTES];
	va_list args;
	va_start(args, format);
	(void)vsnprintf(text, sizeof text, format, args);
	va_end(args);

	OP_LOCAL(op_buffer) line = { 0 };
	op_escape_text(&line, text);
	op_buffer_u8(&line, '\n');
	pthread_mutex_lock(&log->mutex);
	append(log, &line);
	pthread_mutex_unlock(&log->mutex);
}
