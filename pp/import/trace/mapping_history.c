#include "pp/import/trace/mapping_history.h"

enum {
	MOST_FORMER_MAPPINGS = 4096 /* of one process */
};

static void forget_oldest(struct op_former_mappings *past, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		op_mapped_file_free(past->mappings.items[i].mapping.code);
		op_mapped_file_free(past->mappings.items[i].program);
	}
	if (count == past->mappings.count)
		op_vec_release(&past->mappings);
	else
		op_vec_splice(&past->mappings, 0, count, 0);
}

void op_mapping_history_release(struct op_mapping_history *history)
{
	OP_VEC_EACH(past, &history->pasts)
		forget_oldest(past, past->mappings.count);
	op_table_release(&history->pasts);
	op_table_release(&history->owners);
}

static void sweep(struct op_mapping_history *history, uint64_t now_ns)
{
	if (now_ns < OP_MAPPING_HISTORY_NS || now_ns - OP_MAPPING_HISTORY_NS < history->swept_ns)
		return;
	for (size_t i = history->pasts.count; i--;) {
		struct op_former_mappings *past = &history->pasts.items[i];
		size_t old = 0;
		while (old < past->mappings.count &&
		       past->mappings.items[old].ended_ns < history->swept_ns)
			old++;
		forget_oldest(past, old);
		const uint32_t pid = past->key;
		if (!past->mappings.count)
			op_table_remove(&history->pasts, &pid);
	}
	history->swept_ns = now_ns;
}

static struct op_error *remember(struct op_mapping_history *history, uint32_t pid,
				 struct op_former_mapping former)
{
	struct op_former_mappings *past = op_table_put(&history->pasts, &pid);
	if (!past)
		return op_error_no_memory();
	if (past->mappings.count == MOST_FORMER_MAPPINGS)
		forget_oldest(past, MOST_FORMER_MAPPINGS / 2);
	OP_TRY(op_vec_push(&past->mappings, former));
	op_mapped_file_hold(former.mapping.code);
	op_mapped_file_hold(former.program);
	return NULL;
}

static bool does_away_with(const struct op_record *record, const struct op_mapping *mapping)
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
	const struct op_engine_mappings view = op_engine_mappings(engine, record->pid);
	if (view.user)
		OP_VEC_EACH(mapping, &view.user->mappings)
			if (does_away_with(record, mapping))
				OP_TRY(remember(history, record->pid,
						(struct op_former_mapping){ *mapping, view.program,
									    moment,
									    record->time_ns }));
	return NULL;
}

uint32_t op_mapping_history_pid_of(const struct op_mapping_history *history, uint32_t tid)
{
	const struct op_thread_owner *owner = op_table_find(&history->owners, &tid);
	return owner ? owner->pid : tid;
}

static bool is_same_code(const struct op_mapping *a, const struct op_mapping *b)
{
	return a->code == b->code && a->start - a->offset == b->start - b->offset;
}

struct op_traced_mapping op_mapping_history_find(const struct op_mapping_history *history,
						 const struct op_engine *engine, uint32_t pid,
						 bool in_kernel, uint64_t address, uint64_t since)
{
	const struct op_engine_mappings view = op_engine_mappings(engine, pid);
	const struct op_space *space = in_kernel ? view.kernel : view.user;
	const struct op_mapping *found = space ? op_space_find(space, address) : NULL;
	struct op_traced_mapping mapped = { .program = view.program };

	/* The answer holds only as far as no former mapping starts or ends. */
	uint64_t low = 0;
	uint64_t high = UINT64_MAX;
	const struct op_former_mappings *past =
		in_kernel ? NULL : op_table_find(&history->pasts, &pid);
	for (size_t i = past ? past->mappings.count : 0;
	     i-- && past->mappings.items[i].ended > since;) {
		const struct op_former_mapping *former = &past->mappings.items[i];
		const struct op_mapping *mapping = &former->mapping;
		if (mapping->end <= address) {
			low = OP_MAX(low, mapping->end);
		} else if (mapping->start > address) {
			high = OP_MIN(high, mapping->start);
		} else if (!found) {
			found = mapping;
			mapped.program = former->program;
		} else if (!is_same_code(found, mapping)) {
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
