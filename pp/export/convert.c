#include "pp/export/convert.h"

#include <inttypes.h>
#include <math.h>

#include "libop/base/terminal.h"
#include "pp/output/whole.h"

/* By Good and Turing's rule, the share of the evidence that was seen just once is about the share
 * of the running time that went to code which was never seen. */
static const double MOST_UNSEEN = 0.1;
static const double FEWEST_SAMPLES = 1000;
static const double FEWEST_BRANCHES = 20000;

static void op_conversion_release(struct op_conversion *conversion)
{
	op_strings_release(&conversion->advice);
	op_buffer_release(&conversion->next);
}

static const char *plural(double count)
{
	return count == 1 ? "" : "s";
}

/* In branches or samples. */
static double amount_kept(const struct op_conversion *conversion)
{
	const struct op_execution *execution = conversion->execution;
	return execution->from_branches ? execution->used : conversion->evidence;
}

static struct op_error *say_what_was_used(const struct op_conversion *conversion,
					  const struct op_evidence *evidence,
					  struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	OP_LOCAL(op_buffer) events = { 0 };
	OP_VEC_EACH(name, &evidence->events)
		op_buffer_printf(&events, "%s%s", events.size ? ", " : "", *name);
	const char *source = "estimated from addresses alone";
	if (execution->from_branches)
		source =
			evidence->emulated ? "from emulated branch records" : "from branch records";

	size_t symbols = 0;
	op_binary_symbols(conversion->binary, &symbols);
	OP_TRY(op_strings_addf(lines, "%s: %s of %s, %s", conversion->output_path, conversion->kind,
			       conversion->path, source));
	OP_TRY(op_strings_addf(
		lines, "  used %.0f of %" PRIu64 " %s (%s), in %zu of %zu function%s",
		amount_kept(conversion), evidence->total,
		execution->from_branches ? "branches" : "samples", op_buffer_text(&events),
		conversion->functions, symbols, plural((double)symbols)));
	if (execution->contradicted > 0)
		OP_TRY(op_strings_addf(
			lines, "  left out all or part of %.0f record%s that the code rules out",
			execution->contradicted, plural(execution->contradicted)));
	const struct op_gaps *gaps = &execution->gaps;
	if (gaps->routines)
		OP_TRY(op_strings_addf(lines,
				       "  no record reaches %.1f%% of its time, in %zu function%s: "
				       "that is estimated from %.0f sample%s",
				       100 * gaps->filled / gaps->samples, gaps->routines,
				       plural((double)gaps->routines), gaps->filled,
				       plural(round(gaps->filled))));
	return NULL;
}

static double share_unseen(const struct op_execution *execution)
{
	const double unseen = execution->seen_once / execution->used;
	/* A burst repeats its loop, so its records are not the independent draws that the rule
	 * needs. */
	return execution->gaps.samples > 0
		       ? OP_MAX(unseen, execution->gaps.alone / execution->gaps.samples)
		       : unseen;
}

static double share_folded(const struct op_evidence *evidence)
{
	return (double)evidence->folded / (double)evidence->total;
}

/* Folding takes the rare records, which are the very ones that say how much was never seen. */
static bool has_enough_branches(const struct op_execution *execution,
				const struct op_evidence *evidence)
{
	return !evidence->folded && execution->from_branches &&
	       execution->used >= FEWEST_BRANCHES && share_unseen(execution) <= MOST_UNSEEN;
}

static struct op_error *say_how_far_to_trust(const struct op_conversion *conversion,
					     const struct op_evidence *evidence,
					     struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	const double unseen = share_unseen(execution);
	const double fewest = execution->from_branches ? FEWEST_BRANCHES : FEWEST_SAMPLES;
	const double kept = amount_kept(conversion);
	if (evidence->folded)
		OP_TRY(op_strings_addf(
			lines,
			"  warning: not to be trusted: %" PRIu64
			" rare records (%.1f%%) were folded to "
			"keep the session inside its budget, so code that ran looks cold; record "
			"again with a greater --max-disk",
			evidence->folded, 100 * share_folded(evidence)));
	else if (kept < fewest)
		OP_TRY(op_strings_addf(lines, "  warning: too thin to trust: record %.0f or more",
				       fewest));
	else if (unseen > MOST_UNSEEN)
		OP_TRY(op_strings_addf(
			lines,
			"  warning: too thin to trust: about %.0f%% of its time is in "
			"code that was never seen; record for longer",
			100 * unseen));
	else
		OP_TRY(op_strings_addf(
			lines,
			"  enough data: about %.1f%% of its time is in code that was "
			"never seen",
			100 * unseen));

	if ((kept < fewest || unseen > MOST_UNSEEN) &&
	    (double)evidence->spare_samples >= FEWEST_SAMPLES)
		OP_TRY(op_strings_addf(lines,
				       "  --addresses would use its %" PRIu64 " samples instead",
				       evidence->spare_samples));
	if (!evidence->follows_time)
		OP_TRY(op_strings_add(lines, "  warning: this event does not say how often code "
					     "runs; record cycles, instructions or TIMER"));
	return NULL;
}

static struct op_error *say_what_is_missing(const struct op_conversion *conversion,
					    const struct op_evidence *evidence,
					    struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	const double placed = (execution->used + execution->contradicted) / (double)evidence->total;
	if (placed + share_folded(evidence) < 1 - MOST_UNSEEN)
		OP_TRY(op_strings_addf(
			lines,
			"  warning: %.0f%% of what ran is not in the code of a known "
			"function; is this copy stripped?",
			100 * (1 - placed - share_folded(evidence))));
	double decoded = 0;
	OP_VEC_EACH(routine, &execution->routines)
		decoded += routine->symbol->plt ? 0 : routine->evidence;
	if (conversion->evidence < decoded * (1 - MOST_UNSEEN))
		OP_TRY(op_strings_addf(lines, "  warning: %.0f%% of what ran %s",
				       100 * (1 - conversion->evidence / decoded),
				       conversion->lack));
	return NULL;
}

static struct op_error *summarise(const struct op_conversion *conversion,
				  const struct op_evidence *evidence, struct op_strings *lines)
{
	OP_TRY(say_what_was_used(conversion, evidence, lines));
	OP_TRY(say_how_far_to_trust(conversion, evidence, lines));
	OP_TRY(say_what_is_missing(conversion, evidence, lines));
	OP_VEC_EACH(sentence, &conversion->advice)
		OP_TRY(op_strings_addf(lines, "  warning: %s", *sentence));
	return op_strings_addf(lines, "  next: %s", op_buffer_text(&conversion->next));
}

static struct op_error *find_counts(struct op_conversion *conversion,
				    const struct op_evidence *evidence,
				    struct op_execution *execution)
{
	enum op_estimate estimate = conversion->settings->estimate;
	OP_SCOPED(op_error) undecodable =
		op_decoder_new(op_binary_target(execution->binary), &execution->decoder);
	if (undecodable && undecodable->errnum)
		return OP_MOVE(undecodable);
	if (undecodable) {
		estimate = OP_MAX(estimate, OP_ESTIMATE_MAXIMUM);
		OP_TRY(op_strings_addf(&conversion->advice, "the records are taken as they are: %s",
				       undecodable->cause));
	}
	OP_TRY(evidence->traces.count ? op_execution_count(execution, evidence)
				      : op_execution_estimate(execution, evidence, estimate,
							      conversion->settings->format->scale));
	if (execution->used > 0)
		return execution->from_branches ? op_execution_fill_gaps(execution, evidence)
						: NULL;
	if (evidence->folded == evidence->total)
		return op_error_suggest(op_error_new("all its records were folded to keep the "
						     "session inside its budget"),
					"record again with a greater --max-disk");
	if (execution->contradicted > 0)
		return op_error_suggest(op_error_new("its code rules out every branch record"),
					"use --addresses");
	if (execution->from_branches)
		return op_error_suggest(
			op_error_new("none of its branch records shows a known function running"),
			"name the unstripped copy, or use --addresses");
	return op_error_suggest(op_error_new("none of its %" PRIu64 " sample%s is in the code of a "
					     "known function",
					     evidence->total, plural((double)evidence->total)),
				"name the unstripped copy, with both its symbols and its code");
}

struct op_error *op_convert(const struct op_profile *profile,
			    const struct op_export_settings *settings,
			    struct op_binary *const *binaries, const char *path,
			    const char *output_path)
{
	struct op_binary *const *first = binaries;
	while (!*first)
		first++;
	if (op_binary_target(*first).bolted)
		return op_error_suggest(op_error_new("it is an output of BOLT, whose addresses fit "
						     "neither the original nor the source"),
					"record the binary that BOLT was given");
	op_progress_step("Converting the profile of %s", op_text_base_name(path));
	OP_SCOPED(op_linkage) linkage = NULL;
	OP_TRY(op_linkage_open(path, &linkage));
	OP_LOCAL(op_evidence) evidence = { 0 };
	OP_TRY(op_evidence_gather(profile, binaries, settings->addresses_only, &evidence));

	OP_LOCAL(op_execution) execution = { .binary = *first };
	OP_LOCAL(op_conversion) conversion = {
		.settings = settings,
		.path = path,
		.output_path = output_path,
		.binary = *first,
		.linkage = linkage,
		.execution = &execution,
	};
	OP_LOCAL(op_buffer) contents = { 0 };
	OP_TRY(find_counts(&conversion, &evidence, &execution));
	conversion.unseen_is_cold = has_enough_branches(&execution, &evidence);
	OP_TRY(settings->format->write_binary(&conversion, &contents));
	OP_TRY(op_output_write(output_path, &contents));
	return summarise(&conversion, &evidence, profile->messages);
}
