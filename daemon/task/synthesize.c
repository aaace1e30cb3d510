#include "daemon/task/synthesize.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/kernel/procfs.h"

#define PROC_PATH_BYTES 64

/* As in the kernel's records, with the NUL. /proc has longer names for some kernel threads. */
#define NAME_BYTES 16

struct process {
	uint32_t pid;
	op_record_fn *emit;
	void *argument;
	uint32_t live_tid; /* a thread that still has the address space; 0 if none was found */
	bool is_kernel_thread;
	char program[PATH_MAX];
};

/* The start of a file of /proc, with a NUL after it. Gives its length: 0 if it cannot be read. */
static size_t read_start(const struct process *process, uint32_t tid, const char *file, char *out,
			 size_t capacity)
{
	char name[PROC_PATH_BYTES];
	OP_SET_TEXT(name, "task/%" PRIu32 "/%s", tid, file);
	OP_AUTO_CLOSE int fd = op_procfs_open(process->pid, name, O_RDONLY);
	const ssize_t got = fd < 0 ? 0 : read(fd, out, capacity - 1);
	const size_t length = got > 0 ? (size_t)got : 0;
	out[length] = '\0';
	return length;
}

static bool read_name(const struct process *process, uint32_t tid, char out[NAME_BYTES])
{
	char text[128];
	size_t length = read_start(process, tid, "comm", text, sizeof text);
	if (!length)
		return false;
	text[--length] = '\0'; /* the last newline; any other is the name's own */
	if (process->is_kernel_thread)
		length = op_kernel_thread_name_length(text);
	length = OP_MIN(length, NAME_BYTES - 1);
	memcpy(out, text, length);
	out[length] = '\0';
	return true;
}

static struct op_error *emit_name(const struct process *process, enum op_record_kind kind,
				  uint32_t tid, const char *name)
{
	const struct op_record record = {
		.kind = kind, .pid = process->pid, .tid = tid, .name = name
	};
	return process->emit(process->argument, &record);
}

static bool is_named_after(const char *name, const char *path)
{
	return !strncmp(name, op_text_base_name(path), NAME_BYTES - 1);
}

/* The kernel keeps only the latest name of the first thread. That is still the one from exec if it
 * is the program's, or an argument's, as a script's is. If not, and the first argument shows that
 * the program was called by its own name, the thread has been renamed. BusyBox does that to say
 * which applet it runs. */
static void undo_renaming(const struct process *process, char name[NAME_BYTES])
{
	if (!*process->program || is_named_after(name, process->program))
		return;
	char arguments[PATH_MAX];
	const size_t length =
		read_start(process, process->live_tid, "cmdline", arguments, sizeof arguments);
	for (size_t at = 0; at < length; at += strlen(arguments + at) + 1) {
		if (is_named_after(name, arguments + at))
			return;
		if (at && arguments[at] != '-') /* a script follows its interpreter's options */
			break;
	}
	const char *program = op_text_base_name(process->program);
	if (!strcmp(program, op_text_base_name(arguments)) && strcmp(program, "busybox") != 0) {
		memset(name, 0, NAME_BYTES);
		memcpy(name, program, strnlen(program, NAME_BYTES - 1));
	}
}

static struct op_error *emit_command(const struct process *process)
{
	char name[NAME_BYTES];
	if (!read_name(process, process->pid, name))
		return NULL;
	undo_renaming(process, name);
	return emit_name(process, OP_RECORD_EXEC, process->pid, name);
}

/* Once the first thread has ended, its links in /proc are dead, but the other threads' still
 * work. */
static struct op_error *take_thread(void *argument, uint32_t tid)
{
	struct process *process = argument;
	bool has_ended = false;
	if (!process->live_tid) {
		char link[PROC_PATH_BYTES];
		OP_SET_TEXT(link, "/proc/%" PRIu32 "/task/%" PRIu32 "/exe", process->pid, tid);
		const ssize_t length =
			readlink(link, process->program, sizeof process->program - 1);
		const bool has_no_program = length < 0 && errno == ENOENT;
		process->program[OP_MAX(length, 0)] = '\0';
		struct op_process_stat stat;
		if (length < 0 && op_process_stat_read("", tid, &stat))
			process->is_kernel_thread = stat.is_kernel_thread && !stat.exiting;
		has_ended = has_no_program && !process->is_kernel_thread;
		if (!has_no_program)
			process->live_tid = tid;
	}
	const struct op_record record = {
		.kind = OP_RECORD_FORK, .pid = process->pid, .tid = tid, .parent_pid = process->pid
	};
	if (!has_ended) /* or else expect no exit record */
		OP_TRY(process->emit(process->argument, &record));
	char name[NAME_BYTES];
	return read_name(process, tid, name) ? emit_name(process, OP_RECORD_RENAME, tid, name)
					     : NULL;
}

/* The program's mappings go first, so the others wait in `later`. */
static struct op_error *emit_mappings(const struct process *process)
{
	char path[PROC_PATH_BYTES];
	OP_SET_TEXT(path, "/proc/%" PRIu32 "/task/%" PRIu32 "/maps", process->pid,
		    process->live_tid);
	OP_AUTO_FCLOSE FILE *maps = fopen(path, "re");
	OP_AUTO_FREE char *line = NULL;
	OP_LOCAL(op_strings) paths = { 0 };
	OP_LOCAL_VEC(struct op_mapping_record) later = { 0 };
	struct op_record record = { .kind = OP_RECORD_MAPPING,
				    .pid = process->pid,
				    .tid = process->live_tid };
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
		struct op_maps_line parsed;
		if (!op_maps_line_parse(line, &parsed) || !parsed.executable)
			continue;
		record.mapping = (struct op_mapping_record){
			.start = parsed.start,
			.length = parsed.end - parsed.start,
			.file_offset = parsed.file_offset,
			.file = { .inode = parsed.inode,
				  .device_major = parsed.device_major,
				  .device_minor = parsed.device_minor },
			.path = parsed.path,
		};
		if (!strcmp(record.mapping.path, process->program)) {
			OP_TRY(process->emit(process->argument, &record));
			continue;
		}
		OP_TRY(op_strings_add(&paths, record.mapping.path));
		record.mapping.path = paths.items[paths.count - 1];
		OP_TRY(op_vec_push(&later, record.mapping));
	}
	OP_VEC_EACH(mapping, &later) {
		record.mapping = *mapping;
		OP_TRY(process->emit(process->argument, &record));
	}
	return NULL;
}

struct op_error *op_synthesize_process(uint32_t pid, op_record_fn *emit, void *argument)
{
	struct process process = { .pid = pid, .emit = emit, .argument = argument };
	char tasks[PROC_PATH_BYTES];
	OP_SET_TEXT(tasks, "/proc/%" PRIu32 "/task", pid);
	OP_TRY(op_procfs_each_id(tasks, take_thread, &process));
	OP_TRY(emit_command(&process));
	return process.live_tid ? emit_mappings(&process) : NULL;
}
