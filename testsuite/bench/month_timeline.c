#include "testsuite/bench/month_timeline.h"

#include <inttypes.h>
#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/model/thin.h"
#include "libop/store/directory/reader.h"

struct op_error *month_timeline_begin(struct op_session *flush)
{
	return op_vec_push(&flush->timeline.intervals,
			   (struct op_interval){ .start_ns = flush->spans.items->start_boot_ns,
						 .end_ns = flush->spans.items->end_boot_ns,
						 .step_ns = OP_SECOND_NS });
}

struct op_error *month_timeline_add(struct op_session *flush, const struct op_stack *stack,
				    uint32_t thread, uint32_t first, uint32_t seconds,
				    unsigned *seed)
{
	const uint64_t samples = stack->tally.samples;
	const uint64_t phase = (unsigned)rand_r(seed) % seconds;
	struct op_timed *last = NULL;
	for (uint64_t i = 0; i < samples; i++) {
		const struct op_timed entry = {
			.step = first + (uint32_t)((i * seconds + phase) / samples),
			.context = stack->key.context,
			.leaf = stack->key.leaf,
			.thread = { thread, thread },
			.has_stack = true,
			.stack_end = (uint16_t)stack->key.end,
		};
		if (!last || last->step != entry.step) {
			OP_TRY(op_vec_push(&flush->timeline.entries, entry));
			last = &flush->timeline.entries.items[flush->timeline.entries.count - 1];
		}
		last->kept++;
		op_tally_add(&last->tally, (struct op_tally){ 1, stack->tally.period / samples });
	}
	return NULL;
}

struct op_error *month_timeline_thin(struct op_session *flush, uint64_t *borrowed)
{
	struct op_thinning_limits limits = op_usual_limits(MONTH_CPUS, borrowed);
	limits.one_in =
		(uint32_t)(OP_SECOND_NS / flush->events.items->count / OP_SAMPLES_A_CPU_SECOND);
	return op_timeline_thin(flush, &limits);
}

/* Where the intervals of a span cover all of it, their entries have just its samples. */
static struct op_error *check_totals(const struct op_session *session)
{
	OP_AUTO_FREE struct op_tally *sums = calloc(session->spans.count + 1, sizeof *sums);
	if (!sums)
		return op_error_no_memory();
	const struct op_timeline *timeline = &session->timeline;
	OP_VEC_EACH(interval, &timeline->intervals)
		sums[interval->span].period += interval->end_ns - interval->start_ns;
	OP_VEC_EACH(entry, &timeline->entries)
		sums[timeline->intervals.items[entry->interval].span].samples +=
			entry->tally.samples;
	OP_VEC_EACH(row, &session->ledger) {
		const struct op_span *span = &session->spans.items[row->key.span];
		const struct op_tally sum = sums[row->key.span];
		if (row->key.item == OP_LEDGER_STORED && sum.samples != row->value &&
		    (sum.samples > row->value ||
		     sum.period == span->end_boot_ns - span->start_boot_ns))
			return op_error_new("a span of %" PRIu64 " samples has %" PRIu64
					    " on the timeline",
					    row->value, sum.samples);
	}
	return NULL;
}

struct op_error *month_timeline_report(const char *path)
{
	OP_LOCAL(op_session) session = { 0 };
	struct op_read_options options = { .ledger_only = true, .timeline = OP_TIMELINE_OUTLINE };
	const uint64_t start_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	OP_TRY(op_session_read(&session, path, &options, NULL));
	printf("CPU microseconds to read the marks: %" PRIu64 "\n",
	       (op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / 1000);
	op_session_release(&session);
	options.timeline = OP_TIMELINE_TOTALS;
	OP_TRY(op_session_read(&session, path, &options, NULL));

	uint64_t with_stacks_ns = 0;
	uint64_t unusual_ns = 0;
	uint64_t all_ns = 0;
	OP_VEC_EACH(interval, &session.timeline.intervals) {
		const uint64_t ns = interval->end_ns - interval->start_ns;
		all_ns += ns;
		if (interval->thinning != OP_THINNING_NAMES)
			*(interval->interest ? &unusual_ns : &with_stacks_ns) += ns;
	}
	printf("minutes of timeline: %" PRIu64 "\n", all_ns / OP_SECOND_NS / 60);
	printf("minutes with stacks: %" PRIu64 "\n", with_stacks_ns / OP_SECOND_NS / 60);
	printf("older seconds with stacks: %" PRIu64 "\n", unusual_ns / OP_SECOND_NS);
	printf("marks: %zu\n", session.timeline.marks.count);
	return check_totals(&session);
}
