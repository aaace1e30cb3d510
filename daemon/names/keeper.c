#include "daemon/names/keeper.h"

/* Each is a descriptor or two. Files that are still in sight take only the first half. */
enum {
	MOST_SOURCES = 256
};

static bool is_jitdump(const struct op_name_source *source)
{
	return source->map_name[0] && source->fd >= 0;
}

void op_keeper_release(struct op_keeper *keeper)
{
	OP_VEC_EACH(row, &keeper->sources)
		op_name_source_free(row->source);
	op_table_release(&keeper->sources);
}

void op_keeper_add(struct op_keeper *keeper, struct op_code *code, struct op_name_source *source)
{
	OP_SCOPED(op_name_source) offered = source;
	if (code->claim)
		return;
	const struct op_digest key = op_image_key(&code->image);
	struct op_kept_source *row = op_table_find(&keeper->sources, &key);
	if (!row && offered && keeper->sources.count < MOST_SOURCES / (offered->path ? 2U : 1U) &&
	    (row = op_table_put(&keeper->sources, &key))) {
		offered->image_key = key;
		keeper->jitdumps += is_jitdump(offered);
		row->source = OP_MOVE(offered);
	}
	if (row) {
		code->claim = &row->source->claim;
		code->claim->count++;
	}
}

struct op_error *op_keeper_lend(struct op_keeper *keeper, const struct op_session *flush,
				struct op_name_source_list *list)
{
	OP_VEC_EACH(row, &keeper->sources)
		if (op_table_find(&flush->image_ids, &row->key)) {
			OP_TRY(op_vec_push(list, row->source));
			row->source->claim.count++;
		}
	return NULL;
}

void op_keeper_return(struct op_name_source_list *list)
{
	OP_VEC_EACH(source, list)
		(*source)->claim.count--;
	op_vec_release(list);
}

void op_keeper_sweep(struct op_keeper *keeper, const struct op_session *unwritten)
{
	for (size_t i = keeper->sources.count; i--;) {
		const struct op_kept_source row = keeper->sources.items[i];
		if (row.source->claim.count || op_table_find(&unwritten->image_ids, &row.key))
			continue;
		keeper->jitdumps -= is_jitdump(row.source);
		op_name_source_free(row.source);
		op_table_remove(&keeper->sources, &row.key);
	}
}
