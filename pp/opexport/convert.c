#include "pp/opexport/convert.h"

#include <inttypes.h>
#include <math.h>

#include "libop/base/terminal.h"
#include "pp/opexport/quality.h"
#include "pp/output/file.h"

static void op_conversion_release(struct op_conversion *conversion)
{
	op_strings_release(&conversion->advice);
	op_buffer_release(&conversion->next);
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
		op_quality_amount(conversion), evidence->total,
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

static double share_folded(const struct op_evidence *evidence)
{
	return (double)evidence->folded / (double)evidence->total;
}

static struct op_error *say_what_is_missing(const struct op_conversion *conversion,
					    const struct op_evidence *evidence,
					    struct op_strings *lines)
{
	const struct op_execution *execution = conversion->execution;
	const double placed = (execution->used + execution->contradicted) / (double)evidence->total;
	if (placed + share_folded(evidence) < 1 - OP_MOST_MISSING)
		OP_TRY(op_strings_addf(
			lines,
			"  warning: %.0f%% of what ran is not in the code of a known "
			"function; is this copy stripped?",
			100 * (1 - placed - share_folded(evidence))));
	double decoded = 0;
	OP_VEC_EACH(routine, &execution->routines)
		decoded += routine->symbol->plt ? 0 : routine->evidence;
	if (conversion->evidence < decoded * (1 - OP_MOST_MISSING))
		OP_TRY(op_strings_addf(lines, "  warning: %.0f%% of what ran %s",
				       100 * (1 - conversion->evidence / decoded),
				       conversion->lack));
	return NULL;
}

static struct op_error *summarise(const struct op_conversion *conversion,
				  const struct op_evidence *evidence, struct op_strings *lines)
{
	OP_TRY(say_what_was_used(conversion, evidence, lines));
	OP_TRY(op_quality_describe(conversion, evidence, lines));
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
	OP_TRY(evidence->branches.count
		       ? op_execution_count(execution, evidence)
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

/* Counts from bursts are corrected by the samples, or, if too poor, replaced by an estimate from
 * the samples alone. */
static struct op_error *find_best_counts(const struct op_profile *profile,
					 struct op_binary *const *binaries,
					 struct op_conversion *conversion,
					 struct op_evidence *evidence,
					 struct op_execution *execution)
{
	OP_TRY(op_evidence_gather(profile, binaries, conversion->settings->addresses_only,
				  evidence));
	OP_SCOPED(op_error) err = find_counts(conversion, evidence, execution);
	if (!evidence->emulated || (err && (err->errnum || !evidence->spare_samples)))
		return OP_MOVE(err);
	if (!err && !op_quality_prefers_addresses(execution))
		return op_execution_correct(execution, evidence);

	conversion->bursts_set_aside = true;
	op_strings_release(&conversion->advice);
	op_evidence_release(evidence);
	op_execution_release(execution);
	conversion->advice = (struct op_strings){ 0 };
	*evidence = (struct op_evidence){ 0 };
	*execution = (struct op_execution){ .binary = conversion->binary };
	OP_TRY(op_evidence_gather(profile, binaries, true, evidence));
	return find_counts(conversion, evidence, execution);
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
	OP_TRY(find_best_counts(profile, binaries, &conversion, &evidence, &execution));
	conversion.unseen_is_cold = op_quality_unseen_is_cold(&execution, &evidence);
	OP_TRY(settings->format->write_binary(&conversion, &contents));
	OP_TRY(op_output_write(output_path, &contents));
	return summarise(&conversion, &evidence, profile->messages);
}
