#include "pp/import/trace/mapping_history.h"

enum {
	MOST_FORMER_MAPPINGS = 4096 /* of one process */
};

static void forget_oldest(struct op_former_mappings *process, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		op_mapped_file_free(process->mappings.items[i].mapping.code);
		op_mapped_file_free(process->mappings.items[i].program);
	}
	if (count == process->mappings.count)
		op_vec_release(&process->mappings);
	else
		op_vec_splice(&process->mappings, 0, count, 0);
}

void op_mapping_history_release(struct op_mapping_history *history)
{
	OP_VEC_EACH(process, &history->processes)
		forget_oldest(process, process->mappings.count);
	op_table_release(&history->processes);
	op_table_release(&history->owners);
}

static void sweep(struct op_mapping_history *history, uint64_t now_ns)
{
	if (now_ns < OP_MAPPING_HISTORY_NS || now_ns - OP_MAPPING_HISTORY_NS < history->swept_ns)
		return;
	for (size_t i = history->processes.count; i--;) {
		struct op_former_mappings *process = &history->processes.items[i];
		size_t old = 0;
		while (old < process->mappings.count &&
		       process->mappings.items[old].ended_ns < history->swept_ns)
			old++;
		forget_oldest(process, old);
		const uint32_t pid = process->key;
		if (!process->mappings.count)
			op_table_remove(&history->processes, &pid);
	}
	history->swept_ns = now_ns;
}

static struct op_error *remember(struct op_mapping_history *history, uint32_t pid,
				 struct op_former_mapping former)
{
	struct op_former_mappings *process = op_table_put(&history->processes, &pid);
	if (!process)
		return op_error_no_memory();
	if (process->mappings.count == MOST_FORMER_MAPPINGS)
		forget_oldest(process, MOST_FORMER_MAPPINGS / 2);
	OP_TRY(op_vec_push(&process->mappings, former));
	op_mapped_file_hold(former.mapping.code);
	op_mapped_file_hold(former.program);
	return NULL;
}

static bool replaces(const struct op_record *record, const struct op_mapping *mapping)
{
	if (record->kind != OP_RECORD_MAPPING)
		return true;
	const struct op_mapping_record *new = &record->mapping;
	return new->start < mapping->end &&
	       (new->start >= mapping->start || new->length > mapping->start - new->start);
}

struct op_error *op_mapping_history_add_thread(struct op_mapping_history *history, uint32_t pid,
					       uint32_t tid)
{
	struct op_thread_owner *owner = op_table_put(&history->owners, &tid);
	if (!owner)
		return op_error_no_memory();
	owner->pid = pid;
	return NULL;
}

struct op_error *op_mapping_history_note(struct op_mapping_history *history,
					 const struct op_engine *engine,
					 const struct op_record *record, uint64_t moment)
{
	if (record->kind == OP_RECORD_LEDGER || record->pid == UINT32_MAX)
		return NULL;
	OP_TRY(op_mapping_history_add_thread(history, record->pid, record->tid));

	const bool new_process =
		record->kind == OP_RECORD_FORK && record->pid != record->parent_pid;
	if (!new_process && record->kind != OP_RECORD_EXEC && record->kind != OP_RECORD_MAPPING)
		return NULL;
	sweep(history, record->time_ns);
	const struct op_engine_mappings now = op_engine_mappings(engine, record->pid);
	if (now.user)
		OP_VEC_EACH(mapping, &now.user->mappings)
			if (replaces(record, mapping))
				OP_TRY(remember(history, record->pid,
						(struct op_former_mapping){ *mapping, now.program,
									    moment,
									    record->time_ns }));
	return NULL;
}

uint32_t op_mapping_history_pid_of(const struct op_mapping_history *history, uint32_t tid)
{
	const struct op_thread_owner *owner = op_table_find(&history->owners, &tid);
	return owner ? owner->pid : tid;
}

struct op_traced_mapping op_mapping_history_find(const struct op_mapping_history *history,
						 const struct op_engine *engine, uint32_t pid,
						 bool in_kernel, uint64_t address, uint64_t since)
{
	const struct op_engine_mappings now = op_engine_mappings(engine, pid);
	const struct op_space *space = in_kernel ? now.kernel : now.user;
	const struct op_mapping *found = space ? op_space_find(space, address) : NULL;
	struct op_traced_mapping mapped = { .program = now.program };

	/* The answer holds only as far as no former mapping starts or ends. */
	uint64_t low = 0;
	uint64_t high = UINT64_MAX;
	const struct op_former_mappings *process =
		in_kernel ? NULL : op_table_find(&history->processes, &pid);
	for (size_t i = process ? process->mappings.count : 0;
	     i-- && process->mappings.items[i].ended > since;) {
		const struct op_former_mapping *former = &process->mappings.items[i];
		const struct op_mapping *mapping = &former->mapping;
		if (mapping->end <= address) {
			low = OP_MAX(low, mapping->end);
		} else if (mapping->start > address) {
			high = OP_MIN(high, mapping->start);
		} else if (!found) {
			found = mapping;
			mapped.program = former->program;
		} else if (found->code != mapping->code ||
			   found->start - found->offset != mapping->start - mapping->offset) {
			mapped.in_doubt = true;
			return mapped;
		}
	}
	if (found) {
		low = OP_MAX(low, found->start);
		mapped.mapping =
			(struct op_mapping){ low, OP_MIN(high, found->end),
					     found->offset + (low - found->start), found->code };
	}
	return mapped;
}
