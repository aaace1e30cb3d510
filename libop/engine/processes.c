#include "libop/engine/processes.h"

#include <limits.h>

#include "libop/base/clock.h"

/* Per-CPU events still sample a task after its EXIT, so an ended process is kept for a while.
 * When hundreds are ending that is cut short, or they would be most of the recorder's memory. */
#define LINGER_NS OP_SECOND_NS
#define STORM_LINGER_NS (OP_SECOND_NS / 4)
#define STORM_EXITS 512

/* A process that is no longer trusted may have ended unseen. It is read again if it has not. */
#define DISTRUSTED_LINGER_NS (10 * OP_SECOND_NS)

enum {
	MOST_ANCESTORS = 16 /* that can name a process's generated code */
};

static void forget_memory(struct op_process *process)
{
	op_space_release(&process->space);
	op_mapped_file_assign(&process->anonymous, NULL);
	op_mapped_file_assign(&process->jitdump, NULL);
	op_mapped_file_assign(&process->inherited.parent, NULL);
	process->inherited.depth = 0;
}

void op_process_release(struct op_process *process)
{
	forget_memory(process);
	op_mapped_file_assign(&process->program, NULL);
	op_vec_release(&process->threads);
}

void op_processes_forget(struct op_processes *processes)
{
	OP_VEC_EACH(process, &processes->table)
		op_process_release(process);
	op_table_release(&processes->table);
	op_table_release(&processes->threads);
}

void op_processes_release(struct op_processes *processes)
{
	op_processes_forget(processes);
	op_space_release(&processes->gates);
	op_table_release(&processes->pool.codes);
	op_text_pool_release(&processes->texts);
}

void op_processes_keep_texts(struct op_processes *processes)
{
	OP_VEC_EACH(process, &processes->table)
		op_text_pool_keep(&processes->texts, process->command);
	OP_VEC_EACH(thread, &processes->threads) {
		op_text_pool_keep(&processes->texts, thread->name);
		op_text_pool_keep(&processes->texts, thread->sampled_cgroup);
		op_text_pool_keep(&processes->texts, thread->listed_cgroup);
	}
}

static struct op_error *add_thread(struct op_process *process, uint32_t tid)
{
	OP_VEC_EACH(thread, &process->threads)
		if (*thread == tid)
			return NULL;
	return op_vec_push(&process->threads, tid);
}

static void remove_thread(struct op_process *process, uint32_t tid)
{
	OP_VEC_EACH(thread, &process->threads)
		if (*thread == tid) {
			*thread = process->threads.items[--process->threads.count];
			return;
		}
}

/* Gives a living thread the name in the record, and sets *name to the pool's copy of that. */
static struct op_error *name_thread(struct op_processes *processes, const struct op_record *record,
				    const char **name)
{
	const char *text = record->name;
	OP_TRY(op_text_pool_intern(&processes->texts, &text));
	struct op_thread *thread = op_table_put(&processes->threads, &record->tid);
	if (!thread)
		return op_error_no_memory();
	if (thread->pid != record->pid)
		*thread = (struct op_thread){ .key = record->tid, .pid = record->pid };
	thread->ended = false;
	thread->name = *name = text;
	return NULL;
}

/* A new task has the name and the cgroup of the thread that made it. */
static struct op_error *inherit_thread(struct op_processes *processes,
				       const struct op_record *record)
{
	const struct op_thread *parent =
		op_processes_thread(processes, record->parent_pid, record->parent_tid);
	struct op_thread child = { .key = record->tid, .pid = record->pid };
	if (parent) {
		child.name = parent->name;
		child.listed_cgroup = parent->listed_cgroup;
		child.sampled_cgroup = parent->sampled_cgroup;
	}
	struct op_thread *row = op_table_put(&processes->threads, &record->tid);
	if (!row)
		return op_error_no_memory();
	*row = child;
	return NULL;
}

static struct op_thread *end_thread(struct op_processes *processes, uint32_t pid, uint32_t tid,
				    uint64_t time_ns)
{
	struct op_thread *thread = op_processes_thread(processes, pid, tid);
	if (thread) {
		thread->ended = true;
		thread->ended_ns = time_ns;
	}
	return thread;
}

static bool is_anonymous(const char *path)
{
	static const char *const prefixes[] = { "//anon",    "[heap]",         "[stack", "[anon",
						"/dev/zero", "/anon_hugepage", "/SYSV" };
	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++)
		if (op_text_starts_with(path, prefixes[i]))
			return true;
	return !*path;
}

/* A process's generated code is an image of its own, which no other process or recording shares. */
struct op_error *op_processes_make_anonymous(const struct op_processes *processes,
					     struct op_process *process, uint32_t tid,
					     uint64_t time_ns)
{
	if (process->anonymous)
		return NULL;
	struct op_mapped_file *code = op_mapped_file_new(OP_IMAGE_ANON, "anon");
	if (!code)
		return op_error_no_memory();
	process->anonymous = code;
	const struct {
		struct op_uuid recording;
		uint64_t pid, time_ns;
	} origin = { processes->config->uuid, process->key, time_ns };
	code->image.identity.has_content = true;
	code->image.identity.content = op_digest_of(&origin, sizeof origin);
	code->image.tgid = process->key;
	code->image.low_vaddr = UINT64_MAX;
	code->state = OP_MAPPED_IDENTIFIED;
	code->started_ns = process->started_ns;
	code->inherited = process->inherited;
	op_mapped_file_hold(code->inherited.parent);

	const struct op_engine_host *host = &processes->config->host;
	const struct op_mapped_at where = { .pid = process->key, .tid = tid };
	return host->generated_code
		       ? host->generated_code(host->self, code, process->jitdump, where)
		       : NULL;
}

static bool is_library_name(const char *path)
{
	const char *name = op_text_base_name(path);
	return op_text_ends_with(name, ".so") || strstr(name, ".so.");
}

/* A handle for one mapping alone. */
static struct op_mapped_file *doubted_code(const char *path, const struct op_file_id *file,
					   enum op_mapped_doubt doubt, uint64_t address,
					   uint64_t offset)
{
	struct op_mapped_file *code = op_mapped_file_new(OP_IMAGE_FILE, path);
	if (code) {
		code->file = *file;
		code->doubt = doubt;
		code->mapped_address = address;
		code->mapped_offset = offset;
	}
	return code;
}

/* Whether a file is surely mapped as a whole binary. Any other may be an archive, or hold generated
 * code. */
static bool is_plain_binary(const struct op_process *process, const char *path)
{
	return process->awaits_program || is_library_name(path) ||
	       (process->program && !strcmp(path, op_mapped_file_path(process->program)));
}

/* The handle for a mapping that is not anonymous. */
static struct op_mapped_file *code_for(struct op_processes *processes,
				       const struct op_process *process,
				       const struct op_record *record)
{
	static const char deleted[] = " (deleted)";
	const struct op_mapping_record *mapping = &record->mapping;
	struct op_file_id file = { 0 };
	enum op_image_kind kind = OP_IMAGE_UNKNOWN;
	const char *path = mapping->path;
	char trimmed[PATH_MAX];

	if (!strcmp(path, "[vdso]")) {
		kind = OP_IMAGE_VDSO;
		file.inode = mapping->start >> 32 ? 64 : 32; /* one for each word size */
	} else if (path[0] != '[' && !op_text_starts_with(path, "//")) {
		kind = OP_IMAGE_FILE;
		file = mapping->file;
	}
	if (op_text_ends_with(path, deleted)) {
		OP_SET_TEXT(trimmed, "%.*s", (int)(strlen(path) - strlen(deleted)), path);
		path = trimmed;
	}
	const bool is_odd = kind == OP_IMAGE_FILE && file.inode && !is_plain_binary(process, path);
	struct op_mapped_file *code =
		is_odd && (path == trimmed || op_text_starts_with(path, "/dev/shm/"))
			? doubted_code(path, &file, OP_DOUBT_UNLINKED, mapping->start,
				       mapping->file_offset)
			: op_mapped_file_share(&processes->pool, kind, path, &file,
					       is_odd ? mapping->file_offset : 0, record->time_ns);
	if (code)
		code->listed = op_strings_contain(processes->config->image_filter, path);
	return code;
}

static bool is_named_like_a_library(const struct op_mapped_file *code)
{
	return is_library_name(op_mapped_file_path(code));
}

/* Before Linux 3.16, which brought inodes to mapping records, an exec looks like a thread naming
 * itself. There, a file that is not named like a library is taken for a new program. */
static bool is_unannounced_program(const struct op_mapped_file *code)
{
	return !code->file.inode && !code->file.build_id_size && !is_named_like_a_library(code);
}

static bool runs_program(const struct op_process *process, const char *name)
{
	return process->program &&
	       !strcmp(op_text_base_name(op_mapped_file_path(process->program)), name);
}

/* A script that begins "#!/usr/bin/env" keeps its name when env runs the interpreter. */
static bool is_script_in_env(const struct op_process *process)
{
	return process->command && runs_program(process, "env") &&
	       strcmp(process->command, "env") != 0;
}

static bool is_jitdump(const struct op_mapped_file *code)
{
	const char *name = op_text_base_name(op_mapped_file_path(code));
	return op_text_starts_with(name, "jit-") && op_text_ends_with(name, ".dump");
}

static enum op_mapped_doubt doubt_over(const struct op_process *process,
				       const struct op_mapped_file *old)
{
	if (!old || old->image.kind != OP_IMAGE_FILE || old->is_generated ||
	    old->doubt == OP_DOUBT_UNLINKED)
		return OP_DOUBT_NONE;
	if (old->doubt)
		return old->doubt;
	return process->program && !strcmp(op_mapped_file_path(old),
					   op_mapped_file_path(process->program))
		       ? OP_DOUBT_OVER_PROGRAM
		       : OP_DOUBT_OVER_LIBRARY;
}

/* Maps anonymous memory or an unlinked file. Where that replaces a file's code it may be a copy of
 * it, so there the file stays, in doubt. An unlinked file over a library is just the next one. */
static struct op_error *map_over_code(struct op_process *process, struct op_mapping mapping)
{
	OP_LOCAL(op_space) copies = { 0 };
	const struct op_space *space = &process->space;
	for (size_t at = op_space_position(space, mapping.start);
	     at < space->mappings.count && space->mappings.items[at].start < mapping.end; at++) {
		const struct op_mapping *old = &space->mappings.items[at];
		const enum op_mapped_doubt doubt = doubt_over(process, old->code);
		if (!doubt || (mapping.code && doubt == OP_DOUBT_OVER_LIBRARY))
			continue;
		struct op_mapping copy = { .start = OP_MAX(old->start, mapping.start),
					   .end = OP_MIN(old->end, mapping.end) };
		copy.offset = old->offset + (copy.start - old->start);
		OP_SCOPED(op_mapped_file) code =
			doubted_code(op_mapped_file_disk_path(old->code), &old->code->file, doubt,
				     copy.start, copy.offset);
		if (!code)
			return op_error_no_memory();
		code->listed = old->code->listed;
		copy.code = code;
		OP_TRY(op_space_map(&copies, copy));
	}
	OP_TRY(op_space_map(&process->space, mapping));
	OP_VEC_EACH(copy, &copies.mappings)
		OP_TRY(op_space_map(&process->space, *copy));
	return NULL;
}

static struct op_error *add_mapping(struct op_processes *processes, struct op_process *process,
				    const struct op_record *record)
{
	const struct op_mapping_record *from = &record->mapping;
	struct op_mapping mapping = { .start = from->start, .offset = from->start };
	if (__builtin_add_overflow(from->start, from->length, &mapping.end))
		mapping.end = UINT64_MAX;
	if (is_anonymous(from->path))
		return map_over_code(process, mapping);

	OP_SCOPED(op_mapped_file) code = code_for(processes, process, record);
	if (!code)
		return op_error_no_memory();
	const bool just_renamed = process->just_renamed;
	process->just_renamed = false;
	mapping.code = code;
	mapping.offset = code->image.kind == OP_IMAGE_FILE ? from->file_offset : 0;
	if (!strcmp(from->path, "[vectors]") || !strcmp(from->path, "[vsyscall]"))
		return op_space_map(&processes->gates, mapping);

	if (is_jitdump(code)) {
		if (!process->jitdump) /* the host has been told that there is none */
			op_mapped_file_assign(&process->anonymous, NULL);
		op_mapped_file_assign(&process->jitdump, code);
		return NULL;
	}
	if (just_renamed && code->image.kind == OP_IMAGE_FILE && !from->not_program &&
	    is_unannounced_program(code) && !is_script_in_env(process)) {
		const struct op_thread *first =
			op_processes_thread(processes, process->key, process->key);
		process->command = first ? first->name : NULL;
	}
	if (code->image.kind == OP_IMAGE_FILE && !from->not_program &&
	    (process->awaits_program || is_unannounced_program(code))) {
		/* A library may come first, if the loader was run by hand or perf listed a running
		 * process in order of address. */
		op_mapped_file_assign(&process->program, code);
		process->awaits_program = is_named_like_a_library(code);
	}
	return code->doubt ? map_over_code(process, mapping)
			   : op_space_map(&process->space, mapping);
}

struct reading {
	struct op_processes *processes;
	struct op_process *process;
};

static struct op_error *take_description(void *argument, const struct op_record *record)
{
	const struct reading *reading = argument;
	if (record->kind == OP_RECORD_FORK)
		return op_vec_push(&reading->process->threads, record->tid);
	const char *name = record->kind == OP_RECORD_MAPPING ? NULL : record->name;
	if (record->kind == OP_RECORD_RENAME)
		return name_thread(reading->processes, record, &name);
	if (record->kind == OP_RECORD_EXEC) {
		OP_TRY(op_text_pool_intern(&reading->processes->texts, &name));
		reading->process->command = name;
		return NULL;
	}
	struct op_record dated = *record;
	dated.time_ns = reading->processes->now_ns;
	return add_mapping(reading->processes, reading->process, &dated);
}

static bool same_file(const struct op_mapped_file *a, const struct op_mapped_file *b)
{
	return !strcmp(op_mapped_file_path(a), op_mapped_file_path(b)) &&
	       (!a->file.inode || a->file.inode == b->file.inode);
}

static struct op_error *read_from_host(struct op_processes *processes, struct op_process *process)
{
	const struct op_engine_host *host = &processes->config->host;
	OP_SCOPED(op_mapped_file) old_program = OP_MOVE(process->program);
	op_space_release(&process->space);
	OP_VEC_EACH(tid, &process->threads) { /* any may have ended or been renamed unseen */
		struct op_thread *thread =
			end_thread(processes, process->key, *tid, processes->now_ns);
		if (thread)
			thread->name = NULL;
	}
	process->threads.count = 0;
	process->command = NULL;
	process->awaits_program = true;
	process->epoch = processes->epoch;
	process->changed_ns = processes->now_ns;
	if (!host->read_process)
		return NULL;

	struct reading reading = { processes, process };
	OP_TRY(host->read_process(host->self, process->key, take_description, &reading));

	/* The host describes the present, and samples are a little older. If an exec was missed,
	 * there is no telling which of the two programs they ran. */
	if (old_program && process->program && !same_file(old_program, process->program)) {
		process->known_from_ns = processes->now_ns;
		op_mapped_file_assign(&process->anonymous, NULL);
	}
	return NULL;
}

struct op_error *op_processes_get(struct op_processes *processes, uint32_t pid,
				  struct op_process **out)
{
	*out = NULL;
	if (pid == 0 || pid == UINT32_MAX)
		return NULL;
	*out = op_table_put(&processes->table, &pid);
	if (!*out)
		return op_error_no_memory();
	return (*out)->epoch == processes->epoch ? NULL : read_from_host(processes, *out);
}

/* The parent may end at once, as a daemon's does, so the host is told of its code now. */
static struct op_error *inherit_code(const struct op_processes *processes,
				     struct op_process *parent, struct op_process *child)
{
	OP_VEC_EACH(mapping, &parent->space.mappings)
		if (!mapping->code || mapping->code->doubt == OP_DOUBT_UNLINKED)
			OP_TRY(op_processes_make_anonymous(processes, parent, child->key,
							   child->started_ns));
	if (!parent->anonymous)
		return NULL;
	child->inherited.forked_ns = child->started_ns;
	child->inherited.depth = parent->inherited.depth + 1;
	if (child->inherited.depth <= MOST_ANCESTORS)
		child->inherited.parent = op_mapped_file_hold(parent->anonymous);
	return NULL;
}

/* A new process has its parent's mappings, and no records of them. It ends any older holder of
 * its pid. */
static struct op_error *fork_process(struct op_processes *processes, const struct op_record *record)
{
	struct op_process *parent;
	OP_TRY(op_processes_get(processes, record->parent_pid, &parent));
	OP_LOCAL(op_process) child = { .key = record->pid,
				       .started_ns = record->time_ns,
				       .changed_ns = record->time_ns };
	OP_TRY(add_thread(&child, record->tid));
	OP_TRY(inherit_thread(processes, record));
	if (parent && parent->threads.count + parent->space.mappings.count) {
		OP_TRY(op_space_copy(&child.space, &parent->space));
		if (processes->config->host.generated_code)
			OP_TRY(inherit_code(processes, parent, &child));
		child.program = op_mapped_file_hold(parent->program);
		child.command = parent->command;
		child.awaits_program = parent->awaits_program;
		child.epoch = record->time_ns >= parent->known_from_ns ? parent->epoch : 0;
	}

	struct op_process *row = op_table_put(&processes->table, &record->pid);
	if (!row)
		return op_error_no_memory();
	const struct op_process older = *row;
	*row = child;
	child = older;
	return NULL;
}

/* The old program keeps the name until the new one is mapped, a moment later. */
static struct op_error *exec_process(struct op_processes *processes, const struct op_record *record)
{
	struct op_process *process = op_table_put(&processes->table, &record->pid);
	if (!process)
		return op_error_no_memory();
	forget_memory(process);
	process->epoch = processes->epoch;
	process->awaits_program = true;
	process->known_from_ns = 0;
	if (!process->started_ns) /* near enough: an earlier map was another program's */
		process->started_ns = record->time_ns;
	process->changed_ns = record->time_ns;
	process->just_renamed = false;
	const char *name = NULL;
	if (record->name) { /* the thread that called exec has taken the first one's id */
		OP_VEC_EACH(tid, &process->threads)
			end_thread(processes, record->pid, *tid, record->time_ns);
		OP_TRY(name_thread(processes, record, &name));
	}
	if (!name || !is_script_in_env(process))
		process->command = name;
	process->threads.count = 0;
	return add_thread(process, record->pid);
}

/* Whether a new name of the first thread is the command too. A kernel thread has no exec. One of
 * /proc/self/exe gives the name "exe", and BusyBox runs some applets with no exec at all; in both
 * cases the process then names itself. */
static bool awaits_command(const struct op_process *process)
{
	return !process->command || !process->program || !strcmp(process->command, "exe") ||
	       runs_program(process, "busybox");
}

/* perf.data lists the names of processes that were already running as renames. */
static struct op_error *rename_thread(struct op_processes *processes, struct op_process *process,
				      const struct op_record *record)
{
	const char *name;
	OP_TRY(name_thread(processes, record, &name));
	if (record->tid != record->pid)
		return NULL;
	process->just_renamed = true;
	if (awaits_command(process))
		process->command = name;
	return process->threads.count ? NULL : add_thread(process, record->tid);
}

struct op_error *op_processes_apply(struct op_processes *processes, const struct op_record *record)
{
	if (record->pid == 0 || record->pid == UINT32_MAX)
		return NULL;
	if (record->kind == OP_RECORD_EXEC)
		return exec_process(processes, record);
	if (record->kind == OP_RECORD_FORK && record->parent_pid != record->pid)
		return fork_process(processes, record);

	struct op_process *process = op_table_find(&processes->table, &record->pid);
	if (record->kind == OP_RECORD_EXIT) {
		end_thread(processes, record->pid, record->tid, record->time_ns);
		if (process) {
			remove_thread(process, record->tid);
			process->changed_ns = record->time_ns;
			processes->lingering += !process->threads.count;
		}
		return NULL;
	}

	OP_TRY(op_processes_get(processes, record->pid, &process));
	if (record->kind == OP_RECORD_RENAME)
		return rename_thread(processes, process, record);
	if (record->kind == OP_RECORD_FORK) {
		OP_TRY(inherit_thread(processes, record));
		if (!process->threads.count && !processes->config->host.read_process)
			OP_TRY(add_thread(process, record->pid));
		return add_thread(process, record->tid);
	}
	if (!process->threads.count) /* the mapping shows that this thread is alive */
		OP_TRY(add_thread(process, record->tid));
	return add_mapping(processes, process, record);
}

void op_processes_distrust(struct op_processes *processes)
{
	if (!processes->config->host.read_process)
		return;
	processes->epoch = OP_MAX(processes->epoch + 1, 1); /* 0 is for those never read */
	if (!processes->distrusted_ns)
		processes->distrusted_ns = processes->now_ns;
}

/* A thread that has ended stays as long as a process would, or as its own process if that has ended
 * too. One whose end was not seen goes with its process. */
static void sweep_threads(struct op_processes *processes, uint64_t linger_ns, bool fewer_processes)
{
	for (size_t i = processes->threads.count; i--;) {
		const struct op_thread *thread = &processes->threads.items[i];
		const bool overdue =
			thread->ended && processes->now_ns > thread->ended_ns + linger_ns;
		if (!overdue && !fewer_processes)
			continue;
		const struct op_process *process = op_table_find(&processes->table, &thread->pid);
		const uint32_t tid = thread->key;
		if (!process || (overdue && process->threads.count))
			op_table_remove(&processes->threads, &tid);
	}
}

void op_processes_advance(struct op_processes *processes, uint64_t now_ns)
{
	processes->now_ns = now_ns;
	const uint64_t linger_ns = processes->lingering > STORM_EXITS ? STORM_LINGER_NS : LINGER_NS;
	if (now_ns < processes->swept_ns + linger_ns / 2)
		return;
	processes->swept_ns = now_ns;
	processes->lingering = 0;
	const bool drop_distrusted = processes->distrusted_ns &&
				     now_ns > processes->distrusted_ns + DISTRUSTED_LINGER_NS;
	if (drop_distrusted)
		processes->distrusted_ns = 0;

	const size_t before = processes->table.count;
	for (size_t i = before; i--;) {
		struct op_process *process = &processes->table.items[i];
		const bool ended =
			!process->threads.count && now_ns > process->changed_ns + linger_ns;
		if (ended || (drop_distrusted && process->epoch != processes->epoch)) {
			const uint32_t pid = process->key;
			op_process_release(process);
			op_table_remove(&processes->table, &pid);
		} else {
			processes->lingering += !process->threads.count;
		}
	}
	sweep_threads(processes, linger_ns, processes->table.count < before);
}
