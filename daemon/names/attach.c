#include "daemon/names/attach.h"

#include "daemon/recorder/worker.h"
#include "libop/names/save.h"

static void ask_about_process(void *argument, struct op_queries *queries)
{
	struct op_name_source *source = argument;
	if (source->fd >= 0) {
		op_worker_name(OP_WORKER_JITDUMP, source->fd, 0, queries);
		return;
	}
	struct stat status;
	OP_AUTO_CLOSE int map = op_name_source_open_map(source, &status);
	if (map < 0)
		return;
	const uint64_t size = (uint64_t)status.st_size;
	op_worker_name(OP_WORKER_PERF_MAP, map,
		       source->settled_bytes <= size ? source->settled_bytes : 0, queries);
	source->settled_bytes = size;
}

static void ask_about_binary(void *argument, struct op_queries *queries)
{
	const struct op_name_source *source = argument;
	op_worker_name(OP_WORKER_ELF, source->fd, 0, queries);
}

static struct op_name_source *source_of(const struct op_name_source_list *sources,
					const struct op_digest *key)
{
	OP_VEC_EACH(source, sources)
		if (!memcmp(&(*source)->image_key, key, sizeof *key))
			return *source;
	return NULL;
}

struct op_error *op_names_attach(const struct op_name_source_list *sources, uint64_t cut_ns,
				 struct op_session *flush)
{
	const struct op_span *span = flush->spans.items;
	if (flush->spans.count != 1 ||
	    span->end_boot_ns - span->start_boot_ns > OP_JIT_DATES_SPAN_NS)
		cut_ns = 0;
	struct op_name_saver saver = { .flush = flush, .cut_ns = cut_ns };
	for (uint32_t id = 0; id < flush->images.count; id++) {
		struct op_name_source *source = source_of(sources, &flush->image_ids.items[id].key);
		if (flush->images.items[id].kind == OP_IMAGE_ANON)
			OP_TRY(op_names_save(&saver, id, source ? ask_about_process : NULL,
					     source));
		else if (source && op_name_source_is_last_copy(source))
			OP_TRY(op_names_save(&saver, id, ask_about_binary, source));
	}
	return op_names_finish(&saver);
}
