#include "pp/opexport/quality.h"

#include <inttypes.h>

static const double FEWEST_SAMPLES = 1000;
static const double FEWEST_BRANCHES = 20000;

/* Fewer samples than this cannot say how much of the time the records reach. */
static const double FEWEST_TO_CHECK = 100;

/* Shares of the time: that no burst reaches, and that correcting moved. */
static const double UNREACHED_FOR_ADDRESSES = 0.5;
static const double MOST_UNREACHED = 0.2;
static const double MOST_UNREACHED_FOR_COLD = 0.03;
static const double MOST_MOVED = 0.4;
static const double MOST_MOVED_FOR_COLD = 0.2;

static double share_unreached(const struct op_execution *execution)
{
	return execution->gaps.samples > 0 ? execution->gaps.filled / execution->gaps.samples : 0;
}

/* The Good-Turing estimate: the share of the evidence that was seen just once is about the share of
 * the running time spent in code that was never seen. A burst repeats its loop, so its records are
 * not independent, as the estimate assumes; so it is also made for the samples, and the larger one
 * counts. */
static double share_unseen(const struct op_execution *execution)
{
	const double unseen = execution->seen_once / execution->used;
	return execution->gaps.samples > 0
		       ? OP_MAX(unseen, execution->gaps.alone / execution->gaps.samples)
		       : unseen;
}

bool op_quality_prefers_addresses(const struct op_execution *execution)
{
	return execution->gaps.samples >= FEWEST_TO_CHECK &&
	       share_unreached(execution) > UNREACHED_FOR_ADDRESSES;
}

/* Folding takes the rare records, which are the very ones that say how much was never seen. */
bool op_quality_unseen_is_cold(const struct op_execution *execution,
			       const struct op_evidence *evidence)
{
	if (evidence->emulated && execution->gaps.samples < FEWEST_SAMPLES)
		return false;
	return !evidence->folded && !evidence->spare_folded && execution->from_branches &&
	       execution->used >= FEWEST_BRANCHES && share_unseen(execution) <= OP_MOST_MISSING &&
	       share_unreached(execution) <= MOST_UNREACHED_FOR_COLD &&
	       execution->moved <= MOST_MOVED_FOR_COLD;
}

double op_quality_amount(const struct op_conversion *conversion)
{
	const struct op_execution *execution = conversion->execution;
	return execution->from_branches ? execution->used : conversion->evidence;
}

static struct op_error *say_folded(uint64_t folded, uint64_t total, struct op_strings *lines)
{
	return op_strings_addf(lines,
			       "  warning: not to be trusted: %" PRIu64
			       " rare records (%.1f%%) were folded to keep the session inside its "
			       "budget, so code that ran looks cold; record again with a greater "
			       "--max-disk",
			       folded, 100 * (double)folded / (double)total);
}

static struct op_error *say_trust(const struct op_conversion *conversion,
				  const struct op_evidence *evidence, double fewest,
				  struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	const double unseen = share_unseen(execution);
	const bool checked = execution->gaps.samples >= FEWEST_TO_CHECK;
	if (evidence->folded)
		return say_folded(evidence->folded, evidence->total, lines);
	if (evidence->spare_folded)
		return say_folded(evidence->spare_folded, evidence->spare_samples, lines);
	if (op_quality_amount(conversion) < fewest)
		return op_strings_addf(lines, "  warning: too thin to trust: record %.0f or more",
				       fewest);
	if (unseen > OP_MOST_MISSING)
		return op_strings_addf(
			lines,
			"  warning: too thin to trust: about %.0f%% of its time is in "
			"code that was never seen; record for longer",
			100 * unseen);
	if (evidence->emulated && !checked)
		return op_strings_addf(
			lines,
			"  warning: too thin to trust: checking bursts takes %.0f or "
			"more samples of time, cycles or instructions",
			FEWEST_TO_CHECK);
	if (checked && share_unreached(execution) > MOST_UNREACHED)
		return op_strings_addf(
			lines,
			"  warning: too thin to trust: the records miss the code that "
			"takes %.0f%% of its time; record for longer",
			100 * share_unreached(execution));
	if (execution->moved > MOST_MOVED)
		return op_strings_add(
			lines, "  warning: rough: the bursts and the samples disagree widely; "
			       "opreport --stats says what ended the bursts");
	return op_strings_addf(
		lines, "  enough data: about %.1f%% of its time is in code that was never seen",
		100 * unseen);
}

struct op_error *op_quality_describe(const struct op_conversion *conversion,
				     const struct op_evidence *evidence, struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	const double fewest = execution->from_branches ? FEWEST_BRANCHES : FEWEST_SAMPLES;
	OP_TRY(say_trust(conversion, evidence, fewest, lines));
	if ((op_quality_amount(conversion) < fewest || share_unseen(execution) > OP_MOST_MISSING) &&
	    (double)evidence->spare_samples >= FEWEST_SAMPLES)
		OP_TRY(op_strings_addf(lines,
				       "  --addresses would use its %" PRIu64 " samples instead",
				       evidence->spare_samples));
	if (!evidence->follows_time)
		OP_TRY(op_strings_add(lines, "  warning: this event does not say how often code "
					     "runs; record cycles, instructions or TIMER"));
	return NULL;
}
