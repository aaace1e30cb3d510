#include "pp/import/samples/tail.h"

void op_tail_release(struct op_tail *tail)
{
	OP_VEC_EACH(process, &tail->processes) {
		OP_VEC_EACH(record, &process->records)
			free(*record);
		op_vec_release(&process->records);
	}
	op_table_release(&tail->processes);
	op_table_release(&tail->announced);
	op_table_release(&tail->renamed);
}

static bool is_birth(const struct op_record *record)
{
	return record->kind == OP_RECORD_EXEC ||
	       (record->kind == OP_RECORD_FORK && record->pid != record->parent_pid);
}

static struct op_tail_mapping_key key_of(const struct op_record *record)
{
	return (struct op_tail_mapping_key){ record->pid, record->mapping.start };
}

struct op_error *op_tail_note(struct op_tail *tail, const struct op_record *record,
			      bool synthesized)
{
	if (!synthesized && record->kind == OP_RECORD_MAPPING) {
		const struct op_tail_mapping_key key = key_of(record);
		struct op_tail_mapping *row = op_table_put(&tail->announced, &key);
		if (!row)
			return op_error_no_memory();
		row->time_ns = OP_MAX(row->time_ns, record->time_ns);
	}
	if (!synthesized && record->kind == OP_RECORD_RENAME)
		return op_table_put(&tail->renamed, &record->tid) ? NULL : op_error_no_memory();
	if (!synthesized && !is_birth(record))
		return NULL;
	struct op_tail_process *process = op_table_put(&tail->processes, &record->pid);
	if (!process)
		return op_error_no_memory();
	if (!synthesized) {
		process->born_ns = OP_MAX(process->born_ns, record->time_ns);
		return NULL;
	}
	OP_TRY(op_vec_reserve(&process->records, 1));
	struct op_record *copy = op_record_clone(record);
	return copy ? op_vec_push(&process->records, copy) : op_error_no_memory();
}

static struct op_error *push(struct op_replay *replay, const struct op_record *record)
{
	if (record->kind == OP_RECORD_MAPPING)
		OP_TRY(op_identifier_note(&replay->identifier, &record->mapping));
	return op_replay_push(replay, record);
}

static struct op_error *describe(const struct op_tail *tail, const struct op_tail_process *process,
				 struct op_replay *replay)
{
	OP_VEC_EACH(kept, &process->records) {
		struct op_record record = **kept;
		record.time_ns = process->born_ns;
		if (record.kind == OP_RECORD_MAPPING) {
			const struct op_tail_mapping_key key = key_of(&record);
			const struct op_tail_mapping *row = op_table_find(&tail->announced, &key);
			/* Anonymous memory grows by merging, so the last word on it is needed. */
			if (row && row->time_ns >= process->born_ns &&
			    strncmp(record.mapping.path, "//", 2) != 0)
				continue;
		} else if (record.kind == OP_RECORD_RENAME
				   ? op_table_find(&tail->renamed, &record.tid) != NULL
				   : process->born_ns && is_birth(&record)) {
			continue;
		}
		OP_TRY(push(replay, &record));
	}
	return NULL;
}

struct op_error *op_tail_begin(const struct op_tail *tail, struct op_replay *replay)
{
	OP_VEC_EACH(process, &tail->processes)
		if (!process->born_ns)
			OP_TRY(describe(tail, process, replay));
	return NULL;
}

struct op_error *op_tail_push(const struct op_tail *tail, const struct op_record *record,
			      struct op_replay *replay)
{
	OP_TRY(push(replay, record));
	const struct op_tail_process *process =
		is_birth(record) ? op_table_find(&tail->processes, &record->pid) : NULL;
	return process && process->born_ns && process->born_ns == record->time_ns
		       ? describe(tail, process, replay)
		       : NULL;
}
