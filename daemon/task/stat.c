#include "daemon/task/stat.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

/* Fields, numbered as in proc(5). */
enum {
	STATE = 3,
	PARENT = 4,
	USER = 14,
	KERNEL = 15,
	CHILDREN_USER = 16,
	CHILDREN_KERNEL = 17,
	STARTED = 22,
	STOLEN = 8, /* of the first line of /proc/stat, after its label */
	MOST_STAT_BYTES = 4096,
	MOST_STATUS_BYTES = 1 << 20,
};

static uint64_t ticks_to_ns(uint64_t ticks)
{
	return ticks * (OP_SECOND_NS / (uint64_t)sysconf(_SC_CLK_TCK));
}

static bool read_numbers(const char *text, uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char *end;
		numbers[i] = strtoull(text, &end, 10);
		if (end == text)
			return false;
		text = end;
	}
	return true;
}

bool op_process_stat_parse(const char *text, struct op_process_stat *out)
{
	/* The command's name may hold any character, so the fields start at the last bracket. */
	const char *name_end = strrchr(text, ')');
	uint64_t field[STARTED + 1];
	if (!name_end || name_end[1] != ' ' || !name_end[2] ||
	    !read_numbers(name_end + 3, &field[STATE + 1], STARTED - STATE))
		return false;
	*out = (struct op_process_stat){
		.reaped = name_end[2] == 'X',
		.parent_pid = (uint32_t)field[PARENT],
		.started_ns = ticks_to_ns(field[STARTED]),
		.own = { ticks_to_ns(field[USER]), ticks_to_ns(field[KERNEL]) },
		.children = { ticks_to_ns(field[CHILDREN_USER]),
			      ticks_to_ns(field[CHILDREN_KERNEL]) },
	};
	return true;
}

bool op_process_stat_read(const char *root, uint32_t pid, struct op_process_stat *out)
{
	char path[PATH_MAX];
	OP_SET_TEXT(path, "%s/proc/%" PRIu32 "/stat", root, pid);
	OP_LOCAL(op_buffer) text = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, MOST_STAT_BYTES, &text);
	return !err && op_process_stat_parse(op_buffer_text(&text), out);
}

uint32_t op_process_of_thread(const char *root, uint32_t tid)
{
	static const char label[] = "\nTgid:";
	char path[PATH_MAX];
	OP_SET_TEXT(path, "%s/proc/%" PRIu32 "/status", root, tid);
	OP_LOCAL(op_buffer) text = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, MOST_STATUS_BYTES, &text);
	const char *line = err ? NULL : strstr(op_buffer_text(&text), label);
	uint64_t pid;
	return line && read_numbers(line + strlen(label), &pid, 1) ? (uint32_t)pid : tid;
}

uint64_t op_stolen_ns(const char *root)
{
	char path[PATH_MAX];
	char line[256];
	uint64_t ticks[STOLEN];
	OP_SET_TEXT(path, "%s/proc/stat", root);
	if (!op_file_first_line(path, line, sizeof line) || !op_text_starts_with(line, "cpu ") ||
	    !read_numbers(line + strlen("cpu "), ticks, STOLEN))
		return 0;
	return ticks_to_ns(ticks[STOLEN - 1]);
}
