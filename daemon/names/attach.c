#include "daemon/names/attach.h"

#include "daemon/worker/worker.h"
#include "libop/base/clock.h"
#include "libop/names/save.h"

static void ask_about_process(void *argument, struct op_queries *queries)
{
	struct op_name_file *name_file = argument;
	if (name_file->is_jitdump) {
		op_worker_run(&(struct op_worker_call){ OP_WORKER_JITDUMP, name_file->fd,
							.queries = queries });
		return;
	}
	OP_LOCAL(op_map_history) history = { 0 };
	uint64_t version;
	OP_AUTO_CLOSE int map = op_live_map_open(name_file->map, &history, &version);
	if (map < 0)
		return;
	op_worker_run(&(struct op_worker_call){ OP_WORKER_PERF_MAP, map, .queries = queries,
						.history = &history });
	if (op_live_map_version(name_file->map) != version)
		op_queries_forget(queries);
}

static void ask_about_binary(void *argument, struct op_queries *queries)
{
	const struct op_name_file *name_file = argument;
	op_worker_run(&(struct op_worker_call){ OP_WORKER_ELF, name_file->fd, .queries = queries });
}

/* The time since the flush's first span began. */
static uint64_t age_ns(const struct op_session *flush)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_BOOTTIME);
	uint64_t age = 0;
	OP_VEC_EACH(span, &flush->spans)
		age = OP_MAX(age, now_ns - span->start_boot_ns);
	return age;
}

struct op_error *op_names_attach(const struct op_name_file_list *files, uint64_t cut_ns,
				 struct op_session *flush)
{
	OP_AUTO_FREE struct op_namer *namers = calloc(flush->images.count + 1, sizeof *namers);
	if (!namers)
		return op_error_no_memory();
	const uint64_t earliest_ns = cut_ns - OP_MIN(cut_ns, age_ns(flush) + 2 * OP_JIT_LATE_NS);
	OP_VEC_EACH(each, files) {
		struct op_name_file *name_file = *each;
		const struct op_image_id *row =
			op_table_find(&flush->image_ids, &name_file->image_key);
		if (!row)
			continue;
		const uint32_t id = op_table_id(&flush->image_ids, row);
		const uint64_t step_ns =
			name_file->is_jitdump ? OP_JIT_DUMP_STEP_NS : OP_JIT_MAP_STEP_NS;
		if (flush->images.items[id].kind == OP_IMAGE_ANON)
			namers[id] = (struct op_namer){ ask_about_process, name_file,
							&name_file->generations,
							cut_ns ? step_ns : 0, earliest_ns };
		else if (op_name_file_is_last_copy(name_file))
			namers[id] =
				(struct op_namer){ .ask = ask_about_binary, .argument = name_file };
	}
	return op_names_save(flush, namers);
}
