/* opgprof: one binary's samples and call arcs as a gmon.out. */
#include <inttypes.h>

#include "libop/base/cli.h"
#include "libop/base/terminal.h"
#include "pp/opgprof/gmon.h"
#include "pp/output/file.h"
#include "pp/profile/calls/calls.h"
#include "pp/profile/load/load.h"
#include "pp/profile/messages/preamble.h"
#include "pp/profile/rows.h"

struct conversion {
	/* As typed. */
	char *output, *typed_threshold;
	struct op_profile_options common;
	struct op_strings words;

	double threshold;
	struct op_profile *profile;
	uint32_t image;
	struct op_binary *binary;
	struct op_gmon gmon;
};

static void conversion_release(struct conversion *conversion)
{
	op_gmon_release(&conversion->gmon);
	op_profile_free(conversion->profile);
	free(conversion->output);
	free(conversion->typed_threshold);
	op_profile_options_release(&conversion->common);
	op_strings_release(&conversion->words);
}

static struct op_error *parse(int argc, const char **argv, struct conversion *c, bool *answered)
{
	const struct poptOption table[] = {
		{ "output-filename", 'o', POPT_ARG_STRING, &c->output, 0,
		  "write this file, not gmon.out", "FILE" },
		{ "threshold", 't', POPT_ARG_STRING, &c->typed_threshold, 0,
		  "leave out the samples of smaller functions", "PERCENT" },
		OP_PROFILE_OPTIONS(&c->common),
		POPT_TABLEEND
	};
	const struct op_cli cli = { .program = "opgprof",
				    .arguments = "[OPTION...] [PROFILE SPECIFICATION] BINARY",
				    .table = table };
	return op_cli_parse(&cli, argc, argv, &c->words, answered);
}

/* A program's name also chooses the samples in its libraries, but the user means the program. */
static struct op_error *choose_image(const struct op_profile *profile, uint32_t *image)
{
	const struct op_count_key first = profile->counts.items[0].key;
	const uint32_t application = op_profile_application(profile, first.context, first.image);
	bool one_image = true;
	bool one_application = true;
	OP_VEC_EACH(count, &profile->counts) {
		one_image &= count->key.image == first.image;
		one_application &= op_profile_application(profile, count->key.context,
							  count->key.image) == application;
	}
	if (!one_image && !one_application)
		return op_error_suggest(op_error_new("the samples are of several binaries, and "
						     "gprof reads those of one"),
					"name one of those that opreport -f lists");
	*image = one_image ? first.image : application;
	return NULL;
}

/* gprof passes over most local symbols with a dot in their names, and which it keeps varies. */
static bool gprof_knows(const struct op_symbol *symbol)
{
	return !symbol->plt &&
	       (symbol->binding != OP_BINDING_LOCAL || !strpbrk(symbol->name, ".$"));
}

/* NULL where gprof has no symbol. It ignores sizes, and would credit the function before. */
static const struct op_symbol *symbol_at(const struct conversion *conversion, uint32_t image,
					 uint64_t offset, uint64_t *vaddr)
{
	if (image != conversion->image || !op_binary_vaddr(conversion->binary, offset, vaddr))
		return NULL;
	const struct op_symbol *symbol = op_binary_symbol_at(conversion->binary, *vaddr);
	return symbol && gprof_knows(symbol) ? symbol : NULL;
}

static struct op_row_key key_of(const struct op_symbol *symbol)
{
	return (struct op_row_key){ symbol->vaddr, OP_NONE, OP_NONE };
}

/* gprof gives a bin that two functions share to the second, so the first keeps out of it. */
static struct op_gmon_key bin_of(const struct op_symbol *symbol, uint64_t vaddr)
{
	if (vaddr - symbol->vaddr == symbol->size - 1 && vaddr > symbol->vaddr &&
	    vaddr % OP_GMON_BIN_BYTES == 0)
		vaddr--;
	return (struct op_gmon_key){ vaddr - vaddr % OP_GMON_BIN_BYTES, 0 };
}

static struct op_error *add_samples(struct conversion *conversion)
{
	const struct op_profile *profile = conversion->profile;
	OP_LOCAL(op_rows) functions = { 0 };
	struct op_tally whole = { 0 };
	uint64_t nameless = 0;
	uint64_t vaddr = 0;
	OP_VEC_EACH(count, &profile->counts) {
		const struct op_symbol *symbol =
			symbol_at(conversion, count->key.image, count->key.offset, &vaddr);
		if (symbol) {
			op_tally_add(&whole, count->tally);
			OP_TRY(op_rows_add(&functions, key_of(symbol), 0, count->tally, NULL));
		} else if (count->key.image == conversion->image) {
			nameless += count->tally.samples;
		}
	}
	OP_VEC_EACH(count, &profile->counts) {
		const struct op_symbol *symbol =
			symbol_at(conversion, count->key.image, count->key.offset, &vaddr);
		if (!symbol)
			continue;
		const struct op_tally own =
			op_rows_tally(&functions, op_rows_find(&functions, key_of(symbol)), 0);
		if (op_column_percent(profile->columns.items, own, whole) >= conversion->threshold)
			OP_TRY(op_gmon_add(&conversion->gmon.bins, bin_of(symbol, vaddr),
					   op_column_amount(profile->columns.items, count->tally)));
	}
	if (!nameless)
		return NULL;
	return op_profile_warn(profile,
			       "warning: %" PRIu64 " samples are in no function that gprof knows, "
			       "and were left out.",
			       nameless);
}

static struct op_error *add_arcs(struct conversion *conversion)
{
	struct op_profile *profile = conversion->profile;
	OP_LOCAL(op_calls) calls = { .only_image = &conversion->image, .quiet = true };
	OP_TRY(op_calls_build(profile, false, &calls));
	OP_VEC_EACH(stack, &profile->stacks) {
		OP_TRY(op_calls_trace(&calls, stack));
		OP_VEC_EACH(call, &calls.path) {
			const struct op_symbol *callee =
				op_profile_function(profile, call->function)->symbol;
			uint64_t site_vaddr = 0;
			if (call->caller == OP_NONE || !callee || !gprof_knows(callee) ||
			    !symbol_at(conversion, conversion->image, call->site, &site_vaddr))
				continue;
			const struct op_gmon_key arc = { site_vaddr, callee->vaddr };
			OP_TRY(op_gmon_add(&conversion->gmon.arcs, arc,
					   op_column_amount(profile->columns.items, stack->tally)));
		}
	}
	return NULL;
}

static struct op_error *convert(struct conversion *conversion, const char *output)
{
	struct op_profile *profile = conversion->profile;
	if (profile->columns.count > 1)
		return op_error_suggest(
			op_error_new("the samples are of several events, and gprof reads one"),
			"choose one, as with event:%s",
			op_column_event(profile, profile->columns.items)->name);
	if (profile->columns.items[0].in_time)
		OP_TRY(op_profile_warn(profile,
				       "Note: what gprof calls a sample is a millisecond."));
	OP_TRY(choose_image(profile, &conversion->image));
	OP_TRY(op_profile_binary(profile, conversion->image, &conversion->binary));
	const char *name = op_profile_image_name(profile, conversion->image, true);
	const char *path = op_binary_path(conversion->binary, OP_FILE_SYMBOLS);
	const struct op_target target = op_binary_target(conversion->binary);
	if (!path || !target.elf_type)
		return op_error_suggest(
			op_error_new("gprof needs a file with the symbols of %s", name),
			"name the directory of an unstripped copy with -p");
	OP_TRY(add_samples(conversion));
	if (!conversion->gmon.bins.count)
		return op_error_suggest(
			op_error_new("no function of %s has samples to write", name),
			"lower --threshold, or name another binary");
	OP_TRY(add_arcs(conversion));

	OP_LOCAL(op_buffer) contents = { 0 };
	op_gmon_encode(&conversion->gmon, target, &contents);
	OP_TRY(op_output_write(output, &contents));
	OP_TRY(op_profile_notes(profile, profile->messages));
	return op_profile_warn(profile, "Read it with: gprof %s%s %s",
			       conversion->gmon.arcs.count ? "" : "-p ", path, output);
}

static struct op_error *run(int argc, const char **argv, struct op_strings *messages)
{
	OP_LOCAL(conversion) c = { 0 };
	bool answered = false;
	OP_TRY(parse(argc, argv, &c, &answered));
	if (answered)
		return NULL;
	OP_TRY(op_option_threshold(c.typed_threshold, &c.threshold));
	OP_LOCAL(op_profile_spec) spec = { 0 };
	OP_TRY(op_profile_spec_parse(&c.words, &spec));
	const struct op_profile_request request = { .options = &c.common,
						    .spec = &spec,
						    .merge = OP_MERGE_ALL,
						    .stacks = true,
						    .by_build = true };
	OP_TRY(op_profile_load(&request, messages, &c.profile));
	return convert(&c, c.output ? c.output : "gmon.out");
}

int main(int argc, const char **argv)
{
	op_progress_begin();
	struct op_strings messages = { 0 };
	return op_profile_finish("opgprof", &messages, run(argc, argv, &messages));
}
