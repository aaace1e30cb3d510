#include "daemon/task/synthesize.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/kernel/procfs.h"

#define PROC_PATH_BYTES 64

struct process {
	uint32_t pid;
	op_record_fn *emit;
	void *argument;
	uint32_t live_tid; /* a thread that still has the address space; 0 if none was found */
	char program[PATH_MAX];
};

/* Once the first thread has ended, its links in /proc are dead, but the other threads' still
 * work. */
static struct op_error *take_thread(void *argument, uint32_t tid)
{
	struct process *process = argument;
	if (!process->live_tid) {
		char link[PROC_PATH_BYTES];
		OP_SET_TEXT(link, "/proc/%" PRIu32 "/task/%" PRIu32 "/exe", process->pid, tid);
		const ssize_t length =
			readlink(link, process->program, sizeof process->program - 1);
		if (length < 0 && errno == ENOENT)
			return NULL; /* ended, or a kernel thread: expect no exit record */
		process->program[OP_MAX(length, 0)] = '\0';
		process->live_tid = tid;
	}
	const struct op_record record = {
		.kind = OP_RECORD_FORK, .pid = process->pid, .tid = tid, .parent_pid = process->pid
	};
	return process->emit(process->argument, &record);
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
	return process.live_tid ? emit_mappings(&process) : NULL;
}
