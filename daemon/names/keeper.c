#include "daemon/names/keeper.h"

#include <sys/resource.h>

enum {
	LEAST_SOURCES = 256,
	MOST_SOURCES = 16384,
	DESCRIPTORS_A_SOURCE = 4, /* up to three, and some to spare for the rest of the recorder */
	MOST_IN_SIGHT = 1024
};

static size_t most_sources(void)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files))
		return LEAST_SOURCES;
	return (size_t)OP_MAX(OP_MIN(files.rlim_cur / DESCRIPTORS_A_SOURCE, MOST_SOURCES),
			      LEAST_SOURCES);
}

void op_keeper_release(struct op_keeper *keeper)
{
	op_map_watcher_free(OP_MOVE(keeper->watcher));
	OP_VEC_EACH(row, &keeper->sources)
		op_name_source_free(row->source);
	op_table_release(&keeper->sources);
}

static void drop(struct op_keeper *keeper, struct op_kept_source row)
{
	keeper->jitdumps -= row.source->has_dates;
	keeper->in_sight -= row.source->path != NULL;
	op_name_source_free(row.source);
	op_table_remove(&keeper->sources, &row.key);
}

/* Most processes with generated code never name it. Once they have ended, they take no place. */
static void drop_nameless(struct op_keeper *keeper)
{
	for (size_t i = keeper->sources.count; i--;) {
		const struct op_kept_source row = keeper->sources.items[i];
		if (!row.source->claim.count && row.source->map &&
		    op_live_map_never_came(row.source->map))
			drop(keeper, row);
	}
	keeper->tidy_at = keeper->sources.count + LEAST_SOURCES / 4;
}

/* Files that are still in sight may never be needed, and leave room for the rest. */
static bool has_room_for(struct op_keeper *keeper, const struct op_name_source *source)
{
	const size_t most = most_sources();
	if (keeper->sources.count >= OP_MIN(keeper->tidy_at, most))
		drop_nameless(keeper);
	return keeper->sources.count < most &&
	       (!source->path || keeper->in_sight < OP_MIN(most / 2, MOST_IN_SIGHT));
}

void op_keeper_add(struct op_keeper *keeper, struct op_code *code, struct op_name_source *source)
{
	OP_SCOPED(op_name_source) offered = source;
	if (code->claim)
		return;
	const struct op_digest key = op_image_key(&code->image);
	struct op_kept_source *row = op_table_find(&keeper->sources, &key);
	if (!row && offered && has_room_for(keeper, offered) &&
	    (row = op_table_put(&keeper->sources, &key))) {
		offered->image_key = key;
		offered->has_dates = offered->is_jitdump;
		if (offered->map) {
			code->file.inode = op_live_map_first_inode(offered->map);
			offered->has_dates = code->file.inode;
			op_map_watcher_add(&keeper->watcher, offered->map);
		}
		keeper->jitdumps += offered->has_dates;
		keeper->in_sight += offered->path != NULL;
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
		if (!row.source->claim.count && !op_table_find(&unwritten->image_ids, &row.key))
			drop(keeper, row);
	}
}
