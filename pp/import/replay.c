#include "pp/import/replay.h"

#include "libop/base/clock.h"
#include "pp/import/jit.h"
#include "pp/import/local.h"
#include "pp/import/trace/auxtrace.h"

/* Some files mark no rounds. Their rings were still read in turn, half a megabyte at a time. */
enum {
	MOST_QUEUED_BYTES = 8 << 20,
	MOST_COUNTED_BYTES = 6 << 20,
	MOST_UNBEGUN_BYTES = 256 << 20
};
#define SPAN_NS (60 * OP_SECOND_NS)

void op_replay_release(struct op_replay *replay)
{
	op_engine_free(replay->engine);
	op_order_release(&replay->order);
	op_imported_kernel_release(&replay->kernel);
}

/* perf keeps a build-id and nothing more, so the report tools take the rest from the file. */
static struct op_error *identify(void *self, struct op_code *code, struct op_sighting where)
{
	const struct op_replay *replay = self;
	const char *name = op_code_path(code);
	const bool narrow_vdso = code->image.kind == OP_IMAGE_VDSO && !(where.start >> 32);
	OP_LOCAL(op_image) image = { 0 };
	if (code->file.build_id_size)
		op_identity_set_build_id(&image.identity, code->file.build_id,
					 code->file.build_id_size);
	else if (narrow_vdso)
		image.identity = op_catalogue_identity(replay->catalogue, "[vdso32]");
	const char *architecture = replay->catalogue->recording.architecture;
	const bool is_compat = narrow_vdso && architecture && strstr(architecture, "64");
	if (!image.identity.build_id_size && !is_compat)
		image.identity = op_catalogue_identity(replay->catalogue, name);
	const bool known = image.identity.build_id_size ||
			   op_local_identify(replay->catalogue, code, replay->now_ns, &image);
	return op_engine_identified(code, known ? &image : &(struct op_image){ 0 }, 0);
}

struct op_engine_host op_replay_host(struct op_replay *replay)
{
	return (struct op_engine_host){ .self = replay, .identify = identify };
}

struct op_error *op_replay_begin(struct op_replay *replay)
{
	const struct op_recording *recording = &replay->catalogue->recording;
	const struct op_engine_config config = {
		.host = op_replay_host(replay),
		.uuid = recording->uuid,
		.separate = recording->separate,
		.stack_depth = recording->stack_depth,
		.files_never_change = true,
	};
	return op_engine_new(&config, &replay->engine);
}

struct op_error *op_replay_add_event(struct op_replay *replay, const struct op_event *event,
				     uint32_t *position)
{
	OP_TRY(op_engine_add_event(replay->engine, event));
	*position = replay->event_count++;
	return NULL;
}

static struct op_error *flush(struct op_replay *replay)
{
	if (replay->played == replay->first_unflushed)
		return NULL;
	const struct op_catalogue *catalogue = replay->catalogue;
	const struct op_span span = { .first_sequence = replay->first_unflushed,
				      .last_sequence = replay->played - 1,
				      .start_boot_ns = replay->span_start_ns,
				      .end_boot_ns = replay->now_ns,
				      .wall_offset_ns = catalogue->wall_offset_ns,
				      .wall_clock_set = catalogue->has_wall_clock };
	replay->first_unflushed = replay->played;
	replay->span_start_ns = replay->now_ns;

	OP_LOCAL(op_session) counted = { 0 };
	OP_TRY(op_auxtrace_drain(replay->auxtrace));
	OP_TRY(op_engine_cut(replay->engine, &catalogue->recording, &span, &counted));
	OP_TRY(op_imported_kernel_name(&replay->kernel, &counted));
	OP_TRY(op_imported_jit_name(catalogue, replay->now_ns, &counted));
	return replay->keep(replay->argument, &counted);
}

static struct op_error *flush_if_due(struct op_replay *replay)
{
	const bool due = replay->now_ns - replay->span_start_ns >= SPAN_NS ||
			 op_session_bytes(op_engine_counts(replay->engine)) > MOST_COUNTED_BYTES;
	return due ? flush(replay) : NULL;
}

static struct op_error *play(void *argument, const struct op_record *record)
{
	struct op_replay *replay = argument;
	replay->played++;
	replay->now_ns = OP_MAX(replay->now_ns, record->time_ns);
	if (!replay->span_start_ns)
		replay->span_start_ns = record->time_ns;
	OP_TRY(op_auxtrace_play(replay->auxtrace, record));
	/* One record of trace can stand for any number of samples. */
	return record->kind == OP_RECORD_TRACE ? flush_if_due(replay)
					       : op_engine_consume(replay->engine, record);
}

static struct op_error *play_until(struct op_replay *replay, uint64_t limit_ns)
{
	OP_TRY(op_imported_kernel_place(&replay->kernel, replay->catalogue, replay->order.latest_ns,
					replay->engine));
	OP_TRY(op_order_deliver(&replay->order, limit_ns, play, replay));
	OP_TRY(op_engine_advance(replay->engine,
				 replay->now_ns - OP_MIN(replay->linger_ns, replay->now_ns)));
	replay->half_full_ns = 0;
	return flush_if_due(replay);
}

struct op_error *op_replay_push(struct op_replay *replay, const struct op_record *record)
{
	struct op_order *order = &replay->order;
	OP_TRY(op_order_push(order, record));
	if (order->records.size < MOST_QUEUED_BYTES / 2)
		return NULL;
	if (!replay->engine && order->records.size > MOST_UNBEGUN_BYTES)
		return op_error_new("it has no sample among its first %zu records",
				    order->queue.count);
	if (!replay->half_full_ns)
		replay->half_full_ns = order->latest_ns;
	if (order->records.size < MOST_QUEUED_BYTES || !replay->engine)
		return NULL;
	return play_until(replay, replay->half_full_ns);
}

struct op_error *op_replay_end_round(struct op_replay *replay)
{
	const uint64_t limit_ns = replay->round_ns;
	replay->round_ns = replay->order.latest_ns;
	return replay->engine ? play_until(replay, limit_ns) : NULL;
}

struct op_error *op_replay_finish(struct op_replay *replay)
{
	OP_TRY(play_until(replay, UINT64_MAX));
	replay->played += op_auxtrace_is_waiting(replay->auxtrace); /* a flush needs a number */
	OP_TRY(op_auxtrace_finish(replay->auxtrace));
	return flush(replay);
}
