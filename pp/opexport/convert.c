#include "pp/opexport/convert.h"

#include <inttypes.h>

#include "libop/base/terminal.h"
#include "pp/opexport/quality.h"
#include "pp/output/file.h"

static void op_conversion_release(struct op_conversion *conversion)
{
	op_strings_release(&conversion->advice);
	op_buffer_release(&conversion->next);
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
					     evidence->total, evidence->total == 1 ? "" : "s"),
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
	return op_quality_summarise(&conversion, &evidence, profile->messages);
}
