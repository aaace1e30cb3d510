#include "pp/import/samples/losses.h"

static uint64_t excess(uint64_t amount, uint64_t over)
{
	return amount - OP_MIN(amount, over);
}

static struct op_error *enter(struct op_engine *engine, uint32_t event, uint64_t count)
{
	const struct op_record record = { .kind = OP_RECORD_LEDGER,
					  .ledger = { event, OP_LEDGER_LOST_RING, count, false } };
	return count ? op_engine_consume(engine, &record) : NULL;
}

struct op_error *op_losses_enter(struct op_metadata *metadata, bool is_last,
				 struct op_engine *engine)
{
	uint64_t total = 0;
	uint64_t entered = 0;
	OP_VEC_EACH(event, &metadata->events) {
		total += event->lost.total;
		entered += event->lost.entered;
	}
	/* With --switch-output, the totals also cover the files before this one. */
	const bool by_totals = is_last && total && !metadata->switches_output;
	uint64_t left = by_totals ? excess(total, entered) : UINT64_MAX;
	OP_VEC_EACH(event, &metadata->events) {
		struct op_perf_losses *lost = &event->lost;
		const uint64_t more = OP_MIN(
			left, excess(by_totals ? lost->total : lost->announced, lost->entered));
		OP_TRY(enter(engine, event->position, more));
		lost->entered += more;
		left -= more;
	}
	return is_last ? enter(engine, OP_NONE, metadata->simpleperf.dropped_samples) : NULL;
}
