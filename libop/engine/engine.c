#include "libop/engine/engine.h"

#include "libop/base/clock.h"
#include "libop/engine/locate.h"
#include "libop/engine/waiting.h"

/* Long enough to hash a large file on a slow board; a dump waits this long for a hung server. */
#define PATIENCE_NS (10 * OP_SECOND_NS)

struct op_engine {
	struct op_engine_config config;
	struct op_processes processes;
	struct op_locator locator;
	struct op_waiting waiting;
	struct op_tallies tallies;
};

struct op_error *op_engine_new(const struct op_engine_config *config, struct op_engine **out)
{
	OP_SCOPED(op_engine) engine = calloc(1, sizeof *engine);
	if (!engine)
		return op_error_no_memory();
	engine->config = *config;
	engine->processes.config = &engine->config;
	engine->processes.epoch = 1;
	engine->processes.pool.files_never_change = config->files_never_change;
	engine->tallies.serial = 1;
	engine->locator.processes = &engine->processes;
	engine->locator.may_ask_about_kernel = true;
	engine->locator.unknown = op_code_new(OP_IMAGE_UNKNOWN, OP_NAME_UNKNOWN);
	if (!engine->locator.unknown)
		return op_error_no_memory();
	*out = OP_MOVE(engine);
	return NULL;
}

void op_engine_free(struct op_engine *engine)
{
	if (!engine)
		return;
	op_waiting_release(&engine->waiting);
	op_locator_release(&engine->locator);
	op_processes_release(&engine->processes);
	op_tallies_release(&engine->tallies);
	free(engine);
}

struct op_error *op_engine_add_event(struct op_engine *engine, const struct op_event *event)
{
	return op_tallies_add_event(&engine->tallies, event);
}

struct op_error *op_engine_map_kernel(struct op_engine *engine, struct op_mapping mapping)
{
	mapping.code->listed = op_processes_lists(&engine->processes, op_code_path(mapping.code));
	if (!engine->locator.kernel_code && mapping.code->image.kind != OP_IMAGE_MODULE)
		op_code_assign(&engine->locator.kernel_code, mapping.code);
	return op_space_map(&engine->locator.kernel, mapping);
}

void op_engine_unmap_kernel(struct op_engine *engine)
{
	op_space_release(&engine->locator.kernel);
}

static struct op_error *consume_sample(struct op_engine *engine, const struct op_record *record)
{
	struct op_tallies *tallies = &engine->tallies;
	const uint32_t event = record->sample.event;
	const uint32_t weight = record->sample.weight;
	if (event >= tallies->events.count)
		return op_tallies_note(tallies, OP_NONE, OP_LEDGER_LOST_MALFORMED, weight);

	const struct op_located *located;
	bool must_wait = false;
	struct op_error *err = op_locate(&engine->locator, record, &located, &must_wait);
	if (err) {
		op_error_free(op_tallies_note(tallies, event, OP_LEDGER_LOST_MEMORY, weight));
		return err;
	}
	if (!located)
		return op_tallies_note(tallies, event, OP_LEDGER_FILTERED_IMAGE, weight);
	if (must_wait && op_waiting_add(&engine->waiting, located))
		return NULL;
	return op_tallies_count(tallies, located);
}

struct op_error *op_engine_consume(void *engine, const struct op_record *record)
{
	struct op_engine *self = engine;
	if (record->kind == OP_RECORD_SAMPLE)
		return consume_sample(self, record);
	if (record->kind != OP_RECORD_LEDGER)
		return op_processes_apply(&self->processes, record);
	if (record->ledger.tracking_broken)
		op_processes_distrust(&self->processes);
	return op_tallies_note(&self->tallies, record->ledger.event, record->ledger.item,
			       record->ledger.value);
}

struct op_error *op_engine_adopt(struct op_engine *engine, uint32_t pid)
{
	struct op_process *process;
	return op_processes_get(&engine->processes, pid, &process);
}

void op_engine_forget_processes(struct op_engine *engine)
{
	op_processes_forget(&engine->processes);
}

struct op_error *op_engine_identified(struct op_code *code, const struct op_image *image,
				      uint64_t valid_from_ns)
{
	code->state = OP_CODE_UNIDENTIFIED;
	if (!image)
		return NULL;
	const enum op_image_kind kind = code->image.kind;
	struct op_error *err = op_image_absorb(&code->image, image);
	code->image.kind = kind;
	code->valid_from_ns = valid_from_ns;
	if (!err)
		code->state = OP_CODE_IDENTIFIED;
	return err;
}

struct op_error *op_engine_advance(struct op_engine *engine, uint64_t now_ns)
{
	engine->locator.may_ask_about_kernel = true;
	op_processes_advance(&engine->processes, now_ns);
	return op_waiting_settle(&engine->waiting, now_ns > PATIENCE_NS ? now_ns - PATIENCE_NS : 0,
				 &engine->tallies);
}

bool op_engine_is_waiting(const struct op_engine *engine, uint64_t up_to_ns)
{
	return engine->waiting.samples.size && engine->waiting.oldest_ns <= up_to_ns;
}

struct op_error *op_engine_stop_waiting(struct op_engine *engine)
{
	return op_waiting_settle(&engine->waiting, UINT64_MAX, &engine->tallies);
}

const struct op_session *op_engine_counts(const struct op_engine *engine)
{
	return &engine->tallies.session;
}

struct op_engine_totals op_engine_totals(const struct op_engine *engine)
{
	return engine->tallies.totals;
}

struct op_error *op_engine_cut(struct op_engine *engine, const struct op_recording *recording,
			       const struct op_span *span, struct op_session *out)
{
	return op_tallies_cut(&engine->tallies, recording, span, out);
}
