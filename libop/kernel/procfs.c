#include "libop/kernel/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

/* Fields of stat, numbered as in proc(5). */
enum {
	STATE = 3,
	PARENT = 4,
	FLAGS = 9,
	USER = 14,
	KERNEL = 15,
	CHILDREN_USER = 16,
	CHILDREN_KERNEL = 17,
	STARTED = 22,
	STACK_START = 28,
	STOLEN = 8, /* of the first line of /proc/stat, after its label */
};

/* Of the field FLAGS. */
enum {
	PF_EXITING = 0x4,
	PF_FORKNOEXEC = 0x40,
	PF_KTHREAD = 0x200000,
};

enum {
	MOST_TEXT_BYTES = 1 << 20 /* status lists every group that the task is in */
};

struct op_error *op_procfs_each_id(const char *directory,
				   struct op_error *(*visit)(void *argument, uint32_t id),
				   void *argument)
{
	DIR *listing = opendir(directory);
	if (!listing)
		return errno == ENOMEM ? op_error_no_memory() : NULL;
	struct op_error *err = NULL;
	uint64_t id;
	for (const struct dirent *entry; !err && (entry = readdir(listing));)
		if (op_text_to_u64(entry->d_name, 10, &id))
			err = visit(argument, (uint32_t)id);
	closedir(listing);
	return err;
}

int op_procfs_open(uint32_t task, const char *name, int flags)
{
	char path[64];
	OP_SET_TEXT(path, "/proc/%" PRIu32 "/%s", task, name);
	return open(path, flags | O_CLOEXEC);
}

/* The kernel writes a newline in a path as an octal escape, and escapes nothing else. */
static char *restore_newlines(char *path)
{
	for (char *escape = path; (escape = strstr(escape, "\\012"));) {
		*escape++ = '\n';
		memmove(escape, escape + 3, strlen(escape + 3) + 1);
	}
	return path;
}

/* "start-end rwxp offset major:minor inode path". sscanf() would be most of a burst's cost. */
bool op_maps_line_parse(char *line, struct op_maps_line *out)
{
	*strchrnul(line, '\n') = '\0';
	struct op_maps_line parsed = { .start = strtoull(line, &line, 16) };
	if (*line != '-')
		return false;
	parsed.end = strtoull(line + 1, &line, 16);
	if (parsed.end <= parsed.start || strnlen(line, 6) < 6)
		return false;
	parsed.readable = line[1] == 'r';
	parsed.writable = line[2] == 'w';
	parsed.executable = line[3] == 'x';
	parsed.shared = line[4] == 's';
	parsed.file_offset = strtoull(line + 5, &line, 16);
	parsed.device_major = (uint32_t)strtoull(line, &line, 16);
	if (*line != ':')
		return false;
	parsed.device_minor = (uint32_t)strtoull(line + 1, &line, 16);
	parsed.inode = strtoull(line, &line, 10);
	parsed.path = restore_newlines(line + strspn(line, " "));
	*out = parsed;
	return true;
}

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
	uint64_t field[STACK_START + 1];
	if (!name_end || name_end[1] != ' ' || !name_end[2] ||
	    !read_numbers(name_end + 3, &field[STATE + 1], STARTED - STATE))
		return false;
	const bool whole = read_numbers(name_end + 3, &field[STATE + 1], STACK_START - STATE);
	*out = (struct op_process_stat){
		.stopped = name_end[2] == 'T',
		.reaped = name_end[2] == 'X',
		.exiting = field[FLAGS] & PF_EXITING,
		.is_kernel_thread = field[FLAGS] & PF_KTHREAD,
		.only_forked = field[FLAGS] & PF_FORKNOEXEC,
		.stack_start = whole ? field[STACK_START] : 0,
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
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, MOST_TEXT_BYTES, &text);
	return !err && op_process_stat_parse(op_buffer_text(&text), out);
}

/* The last number on the line of status that starts with `label`. The name cannot pass for such a
 * line, because the kernel escapes its newlines. */
static uint64_t last_number(const char *text, const char *label, uint64_t otherwise)
{
	const char *line = strstr(text, label);
	if (!line)
		return otherwise;
	const char *digits = strchrnul(line + 1, '\n');
	while (digits > line && digits[-1] != '\t')
		digits--;
	return strtoull(digits, NULL, 10);
}

bool op_thread_status_parse(const char *text, struct op_thread_status *out)
{
	const char *state = strstr(text, "\nState:\t");
	if (!state || !op_text_starts_with(text, "Name:\t"))
		return false;
	const uint64_t pid = last_number(text, "\nTgid:", 0);
	*out = (struct op_thread_status){
		.state = state[strlen("\nState:\t")],
		.traced = last_number(text, "\nTracerPid:", 1) != 0,
		.pid = (uint32_t)pid,
		.inner_pid = (uint32_t)last_number(text, "\nNStgid:", pid),
		.inner_tid =
			(uint32_t)last_number(text, "\nNSpid:", last_number(text, "\nPid:", 0)),
		.file_uid = (uint32_t)last_number(text, "\nUid:", UINT32_MAX),
		.thread_count = (uint32_t)last_number(text, "\nThreads:", 0),
		.context_switches = last_number(text, "\nvoluntary_ctxt_switches:", 0) +
				    last_number(text, "\nnonvoluntary_ctxt_switches:", 0),
	};
	const char *name = text + strlen("Name:\t");
	memcpy(out->name, name, OP_MIN(strcspn(name, "\n"), sizeof out->name - 1));
	return true;
}

bool op_thread_status_read(const char *root, uint32_t pid, uint32_t tid,
			   struct op_thread_status *out)
{
	char path[PATH_MAX];
	OP_SET_TEXT(path, "%s/proc/%" PRIu32 "/task/%" PRIu32 "/status", root, pid, tid);
	OP_LOCAL(op_buffer) text = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, MOST_TEXT_BYTES, &text);
	return !err && op_thread_status_parse(op_buffer_text(&text), out);
}

size_t op_kernel_thread_name_length(const char *name)
{
	const char *colon = op_text_starts_with(name, "kworker/") ? strchr(name, ':') : NULL;
	return colon ? (size_t)(colon - name) + strcspn(colon, "-+") : strlen(name);
}

bool op_procfs_in_namespace(const char *root, enum op_namespace kind)
{
	/* The first namespaces have fixed inodes. */
	static const struct {
		const char *name;
		uint32_t first_inode;
	} kinds[] = {
		[OP_NAMESPACE_PID] = { "pid", 0xeffffffc },
		[OP_NAMESPACE_CGROUP] = { "cgroup", 0xeffffffb },
	};
	char path[PATH_MAX];
	struct stat status;
	OP_SET_TEXT(path, "%s/proc/self/ns/%s", root, kinds[kind].name);
	return !stat(path, &status) && status.st_ino != kinds[kind].first_inode;
}

uint32_t op_process_of_thread(const char *root, uint32_t tid)
{
	struct op_thread_status status;
	return op_thread_status_read(root, tid, tid, &status) ? status.pid : tid;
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

static bool has_ended(pid_t task, bool with_siblings)
{
	struct op_thread_status status;
	if (!op_thread_status_read("", (uint32_t)task, (uint32_t)task, &status))
		return kill(task, 0) && errno == ESRCH;
	return status.state == 'Z' && (!with_siblings || status.thread_count == 1);
}

bool op_thread_has_ended(pid_t tid)
{
	return has_ended(tid, false);
}

bool op_process_has_ended(pid_t pid)
{
	return has_ended(pid, true);
}
