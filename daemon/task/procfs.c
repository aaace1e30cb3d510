#include "daemon/task/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

enum {
	PROC_PATH_BYTES = 64
};

/* The number at *text, and the one separator after it. */
static uint64_t take_number(char **text, int base)
{
	const uint64_t value = strtoull(*text, text, base);
	*text += **text != '\0';
	return value;
}

/* A newline in a path is written as an octal escape, and nothing else is. */
static void restore_newlines(char *path)
{
	for (char *escape = path; (escape = strstr(escape, "\\012"));) {
		*escape++ = '\n';
		memmove(escape, escape + 3, strlen(escape + 3) + 1);
	}
}

bool op_procfs_parse_mapping(char *line, struct op_mapping_record *out)
{
	*strchrnul(line, '\n') = '\0';
	struct op_mapping_record mapping = { .start = take_number(&line, 16) };
	const uint64_t end = take_number(&line, 16);
	if (end <= mapping.start || strlen(line) < 5 || line[2] != 'x')
		return false;
	line += strlen("r-xp ");
	mapping.length = end - mapping.start;
	mapping.file_offset = take_number(&line, 16);
	mapping.file.device_major = (uint32_t)take_number(&line, 16);
	mapping.file.device_minor = (uint32_t)take_number(&line, 16);
	mapping.file.inode = take_number(&line, 10);
	line += strspn(line, " ");
	restore_newlines(line);
	mapping.path = line;
	*out = mapping;
	return true;
}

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

struct reading {
	uint32_t pid;
	op_record_fn *emit;
	void *argument;
	uint32_t mapper; /* a thread that still has the address space; 0 if none was found */
	char program[PATH_MAX];
};

/* Once the first thread has ended its links lead nowhere, while the others' still do. */
static struct op_error *take_thread(void *argument, uint32_t tid)
{
	struct reading *reading = argument;
	if (!reading->mapper) {
		char link[PROC_PATH_BYTES];
		(void)snprintf(link, sizeof link, "/proc/%" PRIu32 "/task/%" PRIu32 "/exe",
			       reading->pid, tid);
		const ssize_t length =
			readlink(link, reading->program, sizeof reading->program - 1);
		if (length < 0 && errno == ENOENT)
			return NULL; /* it has ended, or is the kernel's: no EXIT need be awaited */
		reading->program[OP_MAX(length, 0)] = '\0';
		reading->mapper = tid;
	}
	const struct op_record record = {
		.kind = OP_RECORD_FORK, .pid = reading->pid, .tid = tid, .parent_pid = reading->pid
	};
	return reading->emit(reading->argument, &record);
}

static struct op_error *emit_mappings(const struct reading *reading, const struct op_strings *lines,
				      bool of_program)
{
	OP_VEC_EACH(line, lines) {
		struct op_record record = { .kind = OP_RECORD_MAPPING,
					    .pid = reading->pid,
					    .tid = reading->mapper };
		OP_AUTO_FREE char *copy = strdup(*line);
		if (!copy)
			return op_error_no_memory();
		if (op_procfs_parse_mapping(copy, &record.mapping) &&
		    of_program == !strcmp(record.mapping.path, reading->program))
			OP_TRY(reading->emit(reading->argument, &record));
	}
	return NULL;
}

static struct op_error *read_executable_lines(const struct reading *reading,
					      struct op_strings *lines)
{
	char path[PROC_PATH_BYTES];
	(void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/task/%" PRIu32 "/maps", reading->pid,
		       reading->mapper);
	OP_AUTO_FCLOSE FILE *maps = fopen(path, "re");
	OP_AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
		const char *permissions = strchrnul(line, ' ');
		if (strlen(permissions) > 3 && permissions[3] == 'x')
			OP_TRY(op_strings_add(lines, line));
	}
	return NULL;
}

struct op_error *op_procfs_read_process(uint32_t pid, op_record_fn *emit, void *argument)
{
	struct reading reading = { .pid = pid, .emit = emit, .argument = argument };
	char tasks[PROC_PATH_BYTES];
	(void)snprintf(tasks, sizeof tasks, "/proc/%" PRIu32 "/task", pid);
	OP_TRY(op_procfs_each_id(tasks, take_thread, &reading));
	if (!reading.mapper)
		return NULL;

	OP_LOCAL(op_strings) lines = { 0 };
	OP_TRY(read_executable_lines(&reading, &lines));
	OP_TRY(emit_mappings(&reading, &lines, true));
	return emit_mappings(&reading, &lines, false);
}
