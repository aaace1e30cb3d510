#include "pp/opexport/quality.h"

#include <inttypes.h>
#include <math.h>

/* The share of anything that can be missing without a warning. */
static const double MOST_MISSING = 0.1;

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
	       execution->used >= FEWEST_BRANCHES && share_unseen(execution) <= MOST_MISSING &&
	       share_unreached(execution) <= MOST_UNREACHED_FOR_COLD &&
	       execution->moved <= MOST_MOVED_FOR_COLD;
}

/* The branches or samples that are in the profile. */
static double amount_used(const struct op_conversion *conversion)
{
	const struct op_execution *execution = conversion->execution;
	return execution->from_branches ? execution->used : conversion->evidence;
}

static struct op_error *say_trust(const struct op_conversion *conversion,
				  const struct op_evidence *evidence, double fewest,
				  struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	const double unseen = share_unseen(execution);
	const bool checked = execution->gaps.samples >= FEWEST_TO_CHECK;
	const uint64_t folded = evidence->folded ? evidence->folded : evidence->spare_folded;
	const uint64_t total = evidence->folded ? evidence->total : evidence->spare_samples;
	if (folded)
		return op_strings_addf(
			lines,
			"  warning: not to be trusted: %" PRIu64
			" rare records (%.1f%%) were folded to keep the session inside its budget, "
			"so code that ran looks cold; record again with a greater --max-disk",
			folded, 100 * (double)folded / (double)total);
	if (amount_used(conversion) < fewest)
		return op_strings_addf(lines, "  warning: too thin to trust: record %.0f or more",
				       fewest);
	if (unseen > MOST_MISSING)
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

static const char *plural(double count)
{
	return count == 1 ? "" : "s";
}

static struct op_error *say_what_was_used(const struct op_conversion *conversion,
					  const struct op_evidence *evidence,
					  struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	OP_LOCAL(op_buffer) events = { 0 };
	OP_VEC_EACH(name, &evidence->events)
		op_buffer_printf(&events, "%s%s", events.size ? ", " : "", *name);
	const char *basis = "estimated from addresses alone";
	if (execution->from_branches)
		basis = evidence->emulated ? "from emulated branch records" : "from branch records";

	size_t symbols = 0;
	op_binary_symbols(conversion->binary, &symbols);
	OP_TRY(op_strings_addf(lines, "%s: %s of %s, %s", conversion->output_path, conversion->kind,
			       conversion->path, basis));
	OP_TRY(op_strings_addf(
		lines, "  used %.0f of %" PRIu64 " %s (%s), in %zu of %zu function%s",
		amount_used(conversion), evidence->total,
		execution->from_branches ? "branches" : "samples", op_buffer_text(&events),
		conversion->functions, symbols, plural((double)symbols)));
	if (execution->contradicted > 0)
		OP_TRY(op_strings_addf(
			lines, "  left out all or part of %.0f record%s that the code rules out",
			execution->contradicted, plural(execution->contradicted)));
	const struct op_gaps *gaps = &execution->gaps;
	if (gaps->routines)
		OP_TRY(op_strings_addf(lines,
				       "  the records miss %.1f%% of its time, in %zu function%s: "
				       "that is estimated from %.0f sample%s",
				       100 * gaps->filled / gaps->samples, gaps->routines,
				       plural((double)gaps->routines), gaps->filled,
				       plural(round(gaps->filled))));
	if (execution->moved > 0)
		OP_TRY(op_strings_addf(
			lines,
			"  correcting the bursts by %.0f sample%s moved %.0f%% of the counts",
			gaps->samples, plural(round(gaps->samples)), 100 * execution->moved));
	if (conversion->bursts_set_aside)
		OP_TRY(op_strings_add(lines, "  its bursts miss most of the code that takes its "
					     "time, so the samples are the better evidence"));
	return NULL;
}

static struct op_error *say_what_is_missing(const struct op_conversion *conversion,
					    const struct op_evidence *evidence,
					    struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	const double folded = (double)evidence->folded / (double)evidence->total;
	const double placed = (execution->used + execution->contradicted) / (double)evidence->total;
	if (placed + folded < 1 - MOST_MISSING)
		OP_TRY(op_strings_addf(
			lines,
			"  warning: %.0f%% of what ran is not in the code of a known "
			"function; is this copy stripped?",
			100 * (1 - placed - folded)));
	double decoded = 0;
	OP_VEC_EACH(routine, &execution->routines)
		decoded += routine->symbol->plt ? 0 : routine->evidence;
	if (conversion->evidence < decoded * (1 - MOST_MISSING))
		OP_TRY(op_strings_addf(lines, "  warning: %.0f%% of what ran %s",
				       100 * (1 - conversion->evidence / decoded),
				       conversion->lack));
	return NULL;
}

struct op_error *op_quality_summarise(const struct op_conversion *conversion,
				      const struct op_evidence *evidence, struct op_strings *lines)
{
	OP_TRY(say_what_was_used(conversion, evidence, lines));
	const double fewest =
		conversion->execution->from_branches ? FEWEST_BRANCHES : FEWEST_SAMPLES;
	OP_TRY(say_trust(conversion, evidence, fewest, lines));
	if ((amount_used(conversion) < fewest ||
	     share_unseen(conversion->execution) > MOST_MISSING) &&
	    (double)evidence->spare_samples >= FEWEST_SAMPLES)
		OP_TRY(op_strings_addf(lines,
				       "  --addresses would use its %" PRIu64 " samples instead",
				       evidence->spare_samples));
	if (!evidence->follows_time)
		OP_TRY(op_strings_add(lines, "  warning: this event does not say how often code "
					     "runs; record cycles, instructions or TIMER"));
	OP_TRY(say_what_is_missing(conversion, evidence, lines));
	OP_VEC_EACH(sentence, &conversion->advice)
		OP_TRY(op_strings_addf(lines, "  warning: %s", *sentence));
	return op_strings_addf(lines, "  next: %s", op_buffer_text(&conversion->next));
}
