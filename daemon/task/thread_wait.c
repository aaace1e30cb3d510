#include "daemon/task/thread_wait.h"

#include <fcntl.h>
#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/kernel/procfs.h"
#include "libop/names/wait_functions.h"

#define PROC_PATH_BYTES 64

struct path {
	char text[PROC_PATH_BYTES];
};

static struct path path_of(uint32_t pid, uint32_t tid, const char *file)
{
	struct path path;
	OP_SET_TEXT(path.text, "/proc/%" PRIu32 "/task/%" PRIu32 "/%s", pid, tid, file);
	return path;
}

static int open_file(uint32_t pid, uint32_t tid, const char *file)
{
	return open(path_of(pid, tid, file).text, O_RDONLY | O_CLOEXEC);
}

/* Leaves a string in `out`, which is empty on failure. */
static bool read_start(int fd, char *out, size_t capacity)
{
	const ssize_t got = fd < 0 ? 0 : pread(fd, out, capacity - 1, 0);
	out[OP_MAX(got, 0)] = '\0';
	return got > 0;
}

static bool read_file(uint32_t pid, uint32_t tid, const char *file, char *out, size_t capacity)
{
	OP_AUTO_CLOSE int fd = open_file(pid, tid, file);
	return read_start(fd, out, capacity);
}

static bool read_schedstat(uint32_t pid, uint32_t tid, struct op_thread_counts *out)
{
	char text[80], *at = text;
	if (!read_file(pid, tid, "schedstat", text, sizeof text))
		return false;
	out->ran_ns = strtoull(at, &at, 10);
	out->queued_ns = strtoull(at, &at, 10);
	out->runs = strtoull(at, &at, 10);
	return true;
}

/* Some kernels have the file, but only zeroes in it. */
bool op_thread_has_schedstat(void)
{
	struct op_thread_counts own;
	return read_schedstat((uint32_t)getpid(), (uint32_t)getpid(), &own) && own.runs;
}

bool op_thread_counts_read(uint32_t pid, uint32_t tid, bool schedstat, struct op_thread_counts *out)
{
	if (schedstat)
		return read_schedstat(pid, tid, out);
	char text[1024];
	struct op_process_stat stat;
	struct op_thread_status status;
	if (!read_file(pid, tid, "stat", text, sizeof text) ||
	    !op_process_stat_parse(text, &stat) || !op_thread_status_read("", pid, tid, &status))
		return false;
	*out = (struct op_thread_counts){ .ran_ns = stat.own.user_ns + stat.own.kernel_ns,
					  .runs = status.context_switches };
	return true;
}

uint64_t op_process_cpu_ns(uint32_t pid)
{
	/* The kernel's number for the clock. clock_getcpuclockid() would add a system call. */
	return op_clock_ns((clockid_t)(~pid << 3 | 2));
}

char op_thread_state(uint32_t pid, uint32_t tid)
{
	char text[128]; /* no field after the name has a bracket */
	read_file(pid, tid, "stat", text, sizeof text);
	const char *name_end = strrchr(text, ')');
	if (!name_end || !name_end[1] || strchr("ZXx", name_end[2]))
		return '\0';
	return name_end[2];
}

/* Root can read the whole kernel stack, as lines like "[<0>] pipe_read+0x2b0/0x440". Others get its
 * innermost function. */
static enum op_wait_kind find_kind(uint32_t pid, uint32_t tid)
{
	char text[2048];
	if (!read_file(pid, tid, "stack", text, sizeof text))
		read_file(pid, tid, "wchan", text, sizeof text);
	enum op_wait_kind kind = OP_WAIT_KIND_UNKNOWN;
	char *rest = NULL;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		line[strcspn(line, "+")] = '\0';
		const char *space = strchr(line, ' ');
		const struct op_wait_evidence evidence =
			op_wait_evidence_of_kernel(space ? space + 1 : line);
		if (evidence.kind && !evidence.is_weak)
			return evidence.kind;
		kind = kind ? kind : evidence.kind;
	}
	return kind;
}

/* The file ends with the stack pointer and the program counter, or says "running". */
static void take_registers(const char *syscall, struct op_thread_place *out)
{
	for (const char *at = syscall; (at = strstr(at, " 0x")); at++) {
		out->sp = out->pc;
		out->pc = strtoull(at, NULL, 16);
	}
}

bool op_thread_place_read(struct op_memory_reader *memory, uint32_t pid, uint32_t tid,
			  struct op_thread_place *out, uint8_t *stack, uint32_t capacity)
{
	char before[256], after[sizeof before];
	OP_AUTO_CLOSE int syscall_fd = open_file(pid, tid, "syscall");
	read_start(syscall_fd, before, sizeof before);
	if (op_text_starts_with(before, "running"))
		return false;
	*out = (struct op_thread_place){ .kind = find_kind(pid, tid) };
	take_registers(before, out);
	if (out->pc && capacity)
		out->stack_bytes = op_memory_reader_read(memory, pid, path_of(pid, tid, "mem").text,
							 out->sp, stack, capacity);
	read_start(syscall_fd, after, sizeof after);
	return !strcmp(before, after);
}

struct op_error *op_each_thread(uint32_t pid,
				struct op_error *(*visit)(void *argument, uint32_t tid),
				void *argument)
{
	char path[PROC_PATH_BYTES];
	OP_SET_TEXT(path, "/proc/%" PRIu32 "/task", pid);
	return op_procfs_each_id(path, visit, argument);
}

uint64_t op_machine_switches(void)
{
	OP_AUTO_FCLOSE FILE *stat = fopen("/proc/stat", "re");
	OP_AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; stat && getline(&line, &capacity, stat) > 0;)
		if (op_text_starts_with(line, "ctxt "))
			return strtoull(line + strlen("ctxt "), NULL, 10);
	return 0;
}
