#include "libop/engine/source.h"

void op_sources_release(struct op_sources *sources)
{
	for (size_t i = sources->list.count; i--;)
		if (sources->list.items[i].type->free)
			sources->list.items[i].type->free(sources->list.items[i].self);
	op_vec_release(&sources->list);
	op_order_release(&sources->order);
}

struct op_error *op_sources_add(struct op_sources *sources, const struct op_source_type *type,
				void *self)
{
	struct op_error *err = op_vec_push(&sources->list, (struct op_source){ type, self });
	if (err && type->free)
		type->free(self);
	sources->observed |= type->observe != NULL;
	return err;
}

struct op_error *op_sources_add_events(struct op_sources *sources)
{
	OP_VEC_EACH(source, &sources->list)
		if (source->type->events)
			OP_TRY(source->type->events(source->self, sources->engine));
	return NULL;
}

uint64_t op_sources_deadline_ns(const struct op_sources *sources)
{
	uint64_t earliest_ns = UINT64_MAX;
	OP_VEC_EACH(source, &sources->list)
		if (source->type->deadline_ns)
			earliest_ns = OP_MIN(earliest_ns, source->type->deadline_ns(source->self));
	return earliest_ns;
}

struct op_error *op_sources_drain(struct op_sources *sources, enum op_drain why)
{
	OP_TRY(op_sources_add_events(sources));
	OP_VEC_EACH(source, &sources->list)
		OP_TRY(source->type->drain(source->self, &sources->order, why));
	return NULL;
}

static __attribute__((noinline)) struct op_error *consume_observed(const struct op_sources *sources,
								   const struct op_record *record)
{
	const bool is_sample = record->kind == OP_RECORD_SAMPLE;
	bool filtered = false;
	if (is_sample)
		OP_TRY(op_engine_consume_sample(sources->engine, record, &filtered));
	OP_VEC_EACH(source, &sources->list)
		if (source->type->observe && !filtered)
			OP_TRY(source->type->observe(source->self, record));
	return is_sample ? NULL : op_engine_consume(sources->engine, record);
}

struct op_error *op_sources_consume(void *sources, const struct op_record *record)
{
	const struct op_sources *self = sources;
	return self->observed ? consume_observed(self, record)
			      : op_engine_consume(self->engine, record);
}
