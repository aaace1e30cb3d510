#include "pp/import/trace/sites.h"

enum {
	MOST_FORMER_MAPPINGS = 4096 /* of one process */
};

static void forget_oldest(struct op_past *past, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		op_code_free(past->mappings.items[i].mapping.code);
		op_code_free(past->mappings.items[i].program);
	}
	if (count == past->mappings.count)
		op_vec_release(&past->mappings);
	else
		op_vec_splice(&past->mappings, 0, count, 0);
}

void op_sites_release(struct op_sites *sites)
{
	OP_VEC_EACH(past, &sites->pasts)
		forget_oldest(past, past->mappings.count);
	op_table_release(&sites->pasts);
	op_table_release(&sites->owners);
}

static void sweep(struct op_sites *sites, uint64_t now_ns)
{
	if (now_ns < OP_SITES_MEMORY_NS || now_ns - OP_SITES_MEMORY_NS < sites->swept_ns)
		return;
	for (size_t i = sites->pasts.count; i--;) {
		struct op_past *past = &sites->pasts.items[i];
		size_t old = 0;
		while (old < past->mappings.count &&
		       past->mappings.items[old].ended_ns < sites->swept_ns)
			old++;
		forget_oldest(past, old);
		const uint32_t pid = past->key;
		if (!past->mappings.count)
			op_table_remove(&sites->pasts, &pid);
	}
	sites->swept_ns = now_ns;
}

static struct op_error *remember(struct op_sites *sites, uint32_t pid,
				 struct op_former_mapping former)
{
	struct op_past *past = op_table_put(&sites->pasts, &pid);
	if (!past)
		return op_error_no_memory();
	if (past->mappings.count == MOST_FORMER_MAPPINGS)
		forget_oldest(past, MOST_FORMER_MAPPINGS / 2);
	OP_TRY(op_vec_push(&past->mappings, former));
	op_code_hold(former.mapping.code);
	op_code_hold(former.program);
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

struct op_error *op_sites_add_thread(struct op_sites *sites, uint32_t pid, uint32_t tid)
{
	struct op_thread_owner *owner = op_table_put(&sites->owners, &tid);
	if (!owner)
		return op_error_no_memory();
	owner->pid = pid;
	return NULL;
}

struct op_error *op_sites_note(struct op_sites *sites, const struct op_engine *engine,
			       const struct op_record *record, uint64_t moment)
{
	if (record->kind == OP_RECORD_LEDGER || record->pid == UINT32_MAX)
		return NULL;
	OP_TRY(op_sites_add_thread(sites, record->pid, record->tid));

	const bool new_process =
		record->kind == OP_RECORD_FORK && record->pid != record->parent_pid;
	if (!new_process && record->kind != OP_RECORD_EXEC && record->kind != OP_RECORD_MAPPING)
		return NULL;
	sweep(sites, record->time_ns);
	const struct op_engine_view view = op_engine_view(engine, record->pid);
	if (view.user)
		OP_VEC_EACH(mapping, &view.user->mappings)
			if (does_away_with(record, mapping))
				OP_TRY(remember(sites, record->pid,
						(struct op_former_mapping){ *mapping, view.program,
									    moment,
									    record->time_ns }));
	return NULL;
}

uint32_t op_sites_process_of(const struct op_sites *sites, uint32_t tid)
{
	const struct op_thread_owner *owner = op_table_find(&sites->owners, &tid);
	return owner ? owner->pid : tid;
}

static bool is_same_code(const struct op_mapping *a, const struct op_mapping *b)
{
	return a->code == b->code && a->start - a->offset == b->start - b->offset;
}

struct op_site op_sites_find(const struct op_sites *sites, const struct op_engine *engine,
			     uint32_t pid, bool in_kernel, uint64_t address, uint64_t since)
{
	const struct op_engine_view view = op_engine_view(engine, pid);
	const struct op_space *space = in_kernel ? view.kernel : view.user;
	const struct op_mapping *found = space ? op_space_find(space, address) : NULL;
	struct op_site site = { .program = view.program };

	/* The answer holds only as far as no former mapping starts or ends. */
	uint64_t low = 0;
	uint64_t high = UINT64_MAX;
	const struct op_past *past = in_kernel ? NULL : op_table_find(&sites->pasts, &pid);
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
			site.program = former->program;
		} else if (!is_same_code(found, mapping)) {
			site.in_doubt = true;
			return site;
		}
	}
	if (found) {
		low = OP_MAX(low, found->start);
		site.mapping =
			(struct op_mapping){ low, OP_MIN(high, found->end),
					     found->offset + (low - found->start), found->code };
	}
	return site;
}
