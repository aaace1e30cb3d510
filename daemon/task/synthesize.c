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

static struct op_mapping_record mapping_of(const struct op_maps_line *line)
{
	return (struct op_mapping_record){
		.start = line->start,
		.length = line->end - line->start,
		.file_offset = line->file_offset,
		.file = { .inode = line->inode,
			  .device_major = line->device_major,
			  .device_minor = line->device_minor },
		.path = line->path,
	};
}

/* Executable memory just below a file's mapping may be where the file's code was, before it was
 * copied into huge pages. If so this describes that earlier mapping, which the engine will check.
 */
static bool guess_replaced_code(const struct op_maps_line *before, const struct op_maps_line *code,
				const struct op_maps_line *after, struct op_mapping_record *out)
{
	const uint64_t length = code->end - code->start;
	if (!code->executable || !after->inode || code->end != after->start ||
	    (code->inode && (code->inode == after->inode || !strstr(code->path, " (deleted)"))))
		return false;
	const bool follows = before->inode == after->inode && before->end == code->start;
	if (after->executable ? after->file_offset < length : !follows)
		return false;
	*out = mapping_of(after);
	out->start = code->start;
	out->length = length;
	out->file_offset = after->executable ? after->file_offset - length
					     : before->file_offset + (before->end - before->start);
	return true;
}

/* Takes the mappings of one process. The program's go first, so the others wait in `later`. */
struct listing {
	const struct process *process;
	struct op_strings paths;
	OP_VEC(struct op_mapping_record) later;
};

static void listing_release(struct listing *listing)
{
	op_strings_release(&listing->paths);
	op_vec_release(&listing->later);
}

static struct op_error *emit_mapping(const struct process *process,
				     struct op_mapping_record mapping)
{
	const struct op_record record = { .kind = OP_RECORD_MAPPING,
					  .pid = process->pid,
					  .tid = process->live_tid,
					  .mapping = mapping };
	return process->emit(process->argument, &record);
}

static struct op_error *list_mapping(struct listing *listing, struct op_mapping_record mapping)
{
	if (!strcmp(mapping.path, listing->process->program))
		return emit_mapping(listing->process, mapping);
	OP_TRY(op_strings_add(&listing->paths, mapping.path));
	mapping.path = listing->paths.items[listing->paths.count - 1];
	return op_vec_push(&listing->later, mapping);
}

static struct op_error *emit_mappings(const struct process *process)
{
	char path[PROC_PATH_BYTES];
	OP_SET_TEXT(path, "/proc/%" PRIu32 "/task/%" PRIu32 "/maps", process->pid,
		    process->live_tid);
	OP_AUTO_FCLOSE FILE *maps = fopen(path, "re");
	OP_LOCAL(listing) listing = { .process = process };
	OP_AUTO_FREE char *line = NULL;
	OP_AUTO_FREE char *last_line = NULL; /* which holds the path of `last` */
	size_t capacity = 0, last_capacity = 0;
	struct op_maps_line before = { 0 }, last = { 0 };
	for (bool more = maps; more;) {
		struct op_maps_line next = { 0 };
		more = getline(&line, &capacity, maps) > 0;
		if (more && !op_maps_line_parse(line, &next))
			continue;
		struct op_mapping_record replaced;
		if (guess_replaced_code(&before, &last, &next, &replaced))
			OP_TRY(list_mapping(&listing, replaced));
		if (last.executable)
			OP_TRY(list_mapping(&listing, mapping_of(&last)));
		before = last;
		last = next;
		OP_SWAP(line, last_line);
		OP_SWAP(capacity, last_capacity);
	}
	OP_VEC_EACH(mapping, &listing.later)
		OP_TRY(emit_mapping(process, *mapping));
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
