/* What users are told of the trace that was not counted. */
#include <inttypes.h>

#include "pp/import/trace/auxtrace.h"

enum {
	MOST_NAMED = 10 /* in one error */
};

/* NULL for the kind that is decoded. */
static struct op_error *refuse_kind(const struct op_auxtrace *auxtrace)
{
	static const struct {
		const char *name, *itrace;
	} kinds[] = {
		[OP_TRACE_UNDESCRIBED] = { "hardware", "i100000il" },
		[OP_TRACE_CORESIGHT] = { "CoreSight", "i100000il" },
		[OP_TRACE_OLD_CORESIGHT] = { "ETMv3 or PTM", "i100000il" },
		[OP_TRACE_INTEL_PT] = { "Intel PT", "i100000il" },
		[OP_TRACE_INTEL_BTS] = { "Intel BTS", "b" },
		[OP_TRACE_ARM_SPE] = { "Arm SPE", "i1i" },
		[OP_TRACE_OTHER] = { "hardware", "i100000il" },
	};
	const enum op_trace_kind kind = auxtrace->units.kind;
	if (auxtrace->decodes)
		return NULL;
	const bool unbuilt = kind == OP_TRACE_CORESIGHT;
	const char *name = auxtrace->replay->input->name;
	const bool plain = name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789"
					     "ABCDEFGHIJKLMNOPQRSTUVWXYZ./_-+")] == '\0';
	return op_error_suggest(
		op_error_new("it holds %s trace%s", kinds[kind].name,
			     unbuilt ? ", and this opimport was built without OpenCSD"
				     : " of a kind that opimport does not decode"),
		"%srun perf inject --itrace=%s --strip -i %s -o samples.data, and import that",
		unbuilt ? "build it again with libopencsd-dev installed; or " : "",
		kinds[kind].itrace, plain ? name : "FILE");
}

static bool is_missing(const struct op_traced_file *file)
{
	return file->skipped && !file->block_decoder && file->code->image.kind != OP_IMAGE_UNKNOWN;
}

static const char *why_missing(const struct op_traced_file *file)
{
	if (!file->binary)
		return "a module's file is not the code that ran.";
	const char *warning = op_binary_warning(file->binary);
	return warning ? warning : "no file with its Arm code was found.";
}

static struct op_error *warn_of_file(const struct op_traced_file *file, struct op_strings *warnings)
{
	const char *path = op_mapped_file_path(file->code);
	const struct op_image *image = &file->code->image;
	const bool needs_naming =
		image->kind == OP_IMAGE_FILE && !op_identity_is_known(&image->identity);
	if (is_missing(file))
		return op_strings_addf(warnings, "%" PRIu64 " branches in %s were skipped: %s%s",
				       file->skipped, path, why_missing(file),
				       needs_naming
					       ? " With no build-id in the recording, it is used "
						 "only if -p names the file itself."
					       : "");
	if (file->block_decoder && op_binary_warning(file->binary))
		OP_TRY(op_strings_add(warnings, op_binary_warning(file->binary)));
	if (file->contradicted)
		return op_strings_addf(warnings,
				       "the trace contradicts the code of %s %" PRIu64
				       " times, so counts there may be wrong, and %" PRIu64
				       " branches were skipped: the code was patched as it ran, or "
				       "the trace is damaged",
				       path, file->contradicted, file->skipped);
	if (!file->skipped)
		return NULL;
	return op_strings_addf(warnings, "%" PRIu64 " branches were skipped in %s", file->skipped,
			       strcmp(path, OP_NAME_UNKNOWN) != 0
				       ? path
				       : "generated code, or at addresses that are not known");
}

/* Those that are known as soon as they happen, and are no one binary's. */
static struct op_error *warn_of_gaps(const struct op_auxtrace *auxtrace,
				     struct op_strings *warnings)
{
	const struct {
		uint64_t count;
		const char *words;
	} gaps[] = {
		{ auxtrace->shared.skipped_in_doubt,
		  "branches were skipped at addresses that held two binaries in turn" },
		{ auxtrace->faults.overflows, "gaps in the trace are overflows of a trace unit" },
		{ auxtrace->areas.overruns,
		  "gaps in the trace are from a full buffer: record with a larger -m ,SIZE" },
		{ auxtrace->faults.damaged, "gaps in the trace are packets that make no sense" },
		{ auxtrace->areas.absent_bytes,
		  "bytes of trace were written, but are not in the file" },
	};
	for (size_t i = 0; i < OP_COUNT_OF(gaps); i++)
		if (gaps[i].count)
			OP_TRY(op_strings_addf(warnings, "%" PRIu64 " %s", gaps[i].count,
					       gaps[i].words));
	return NULL;
}

static struct op_error *warn_of_losses(const struct op_auxtrace *auxtrace,
				       struct op_strings *warnings)
{
	OP_VEC_EACH(file, &auxtrace->shared.blocks.files)
		OP_TRY(warn_of_file(file, warnings));
	OP_TRY(warn_of_gaps(auxtrace, warnings));
	const uint64_t unclaimed = op_areas_unclaimed_bytes(&auxtrace->areas);
	if (!unclaimed)
		return NULL;
	return op_strings_addf(
		warnings,
		"%" PRIu64 " bytes of trace were left out: the kernel's records of them are lost",
		unclaimed);
}

static struct op_error *note_file(const struct op_traced_file *file, struct op_strings *notes)
{
	if (!is_missing(file) && !file->contradicted)
		return NULL;
	OP_AUTO_FREE char *note = op_text_format(
		"the trace through %s %s.", op_mapped_file_path(file->code),
		is_missing(file) ? "is not counted: its code was not at hand for opimport"
				 : "contradicts its code, so counts there may be wrong");
	return note ? op_strings_add_once(notes, note) : op_error_no_memory();
}

struct op_error *op_auxtrace_add_notes(const struct op_auxtrace *auxtrace)
{
	struct op_strings *notes = &auxtrace->replay->metadata.recording.notes;
	bool partial = false;
	OP_VEC_EACH(file, &auxtrace->shared.blocks.files) {
		OP_TRY(note_file(file, notes));
		partial |= file->skipped && !is_missing(file) && !file->contradicted;
	}
	OP_LOCAL(op_strings) gaps = { 0 };
	OP_TRY(warn_of_gaps(auxtrace, &gaps));
	return (partial || gaps.count) && auxtrace->packets
		       ? op_strings_add_once(
				 notes, "some of the trace was lost or could not be followed, so "
					"more ran than is counted.")
		       : NULL;
}

/* The warnings are not shown after an error, so it takes them in. */
static struct op_error *refuse_empty(const struct op_auxtrace *auxtrace,
				     const struct op_strings *warnings)
{
	OP_LOCAL(op_buffer) reasons = { 0 };
	for (size_t i = 0; i < OP_MIN(warnings->count, MOST_NAMED); i++)
		op_buffer_printf(&reasons, "%s %s", i ? ";" : ":", warnings->items[i]);
	bool any_missing = false;
	bool any_found = false;
	OP_VEC_EACH(file, &auxtrace->shared.blocks.files) {
		any_missing |= is_missing(file);
		any_found |= file->block_decoder != NULL;
	}
	struct op_error *err = op_error_new("its trace gave 0 samples%s", op_buffer_text(&reasons));
	if (any_found && auxtrace->options->itrace.period)
		return op_error_suggest(err, "give --itrace a shorter period");
	return op_error_suggest(err, any_missing ? "give -p or --root the very binaries that ran"
						 : "see what it holds with --list-trace");
}

struct op_error *op_auxtrace_conclude(void *self)
{
	const struct op_auxtrace *auxtrace = self;
	struct op_strings *warnings = auxtrace->replay->warnings;
	const bool has_samples = auxtrace->replay->sample_records;
	const bool has_trace = auxtrace->has_pieces || auxtrace->areas.absent_bytes;
	if (!has_trace && auxtrace->options->listing)
		return op_error_suggest(op_error_new("it holds no hardware trace"),
					"leave out --list-trace to import its samples");
	if (!has_trace)
		return auxtrace->options->itrace.period
			       ? op_strings_add(warnings,
						"it holds no trace for --itrace to decode")
			       : NULL;
	OP_SCOPED(op_error) refusal = refuse_kind(auxtrace);
	if (refusal && has_samples)
		return op_strings_addf(warnings, "%s: %s", refusal->cause, refusal->remedy);
	if (refusal)
		return OP_MOVE(refusal);
	OP_TRY(warn_of_losses(auxtrace, warnings));
	const bool was_of_use = auxtrace->options->listing ? auxtrace->packets != NULL
							   : auxtrace->shared.counts.samples > 0;
	auxtrace->replay->has_other_result |= was_of_use;
	return has_samples || was_of_use ? NULL : refuse_empty(auxtrace, warnings);
}
