#include "pp/formats/format.h"

/* What every format for an optimiser takes. */
#define OPTIMISER (OP_TAKES_ALL | OP_TAKES_ADDRESSES | OP_TAKES_ESTIMATE)

static const struct op_format formats[] = {
	{ "bolt", .write_binary = op_format_bolt, .takes = OPTIMISER | OP_TAKES_BOLT_VERSION,
	  .suffix = ".fdata" },
	{ "bolt-preagg", .write_binary = op_format_bolt_preagg,
	  .takes = OPTIMISER | OP_TAKES_BOLT_VERSION, .suffix = ".preagg" },
	{ "llvm", .write_binary = op_format_llvm, .takes = OPTIMISER, .suffix = ".prof" },
	/* Before version 16, GCC takes every count over 1 as hot. */
	{ "gcc", .write_binary = op_format_gcc,
	  .takes = OPTIMISER | OP_TAKES_ENTRY_COUNTS | OP_TAKES_GCC_VERSION, .suffix = ".afdo",
	  .scale = 10 },
	{ "folded", .write_profile = op_format_folded, .takes = OP_TAKES_BY },
	{ "pprof", .write_profile = op_format_pprof, .labels = OP_ALL_LABELS },
	{ "callgrind", .write_profile = op_format_callgrind },
	{ "trace", .write_timeline = op_format_trace, .labels = OP_ALL_LABELS },
};

void op_format_list(struct op_buffer *out)
{
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++)
		op_buffer_printf(out, "%s%s", i ? "|" : "", formats[i].name);
}

struct op_error *op_format_find(const char *name, const struct op_format **out)
{
	for (size_t i = 0; name && i < OP_COUNT_OF(formats); i++) {
		if (!strcmp(name, formats[i].name)) {
			*out = &formats[i];
			return NULL;
		}
	}
	OP_LOCAL(op_buffer) names = { 0 };
	op_format_list(&names);
	return op_error_suggest(name ? op_error_new("there is no format called \"%s\"", name)
				     : op_error_new("no format was chosen"),
				"use --format=%s", op_buffer_text(&names));
}

struct op_error *op_format_check_option(const struct op_format *format,
					enum op_format_option option, const char *name)
{
	if (format->takes & option)
		return NULL;
	OP_LOCAL(op_buffer) takers = { 0 };
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++)
		if (formats[i].takes & option)
			op_buffer_printf(&takers, "%s%s",
					 takers.size ? " and " : "--format=", formats[i].name);
	return op_error_suggest(
		op_error_new("%s cannot be used with --format=%s", name, format->name),
		"leave it out: it is for %s",
		option & OPTIMISER ? "the formats for optimisers" : op_buffer_text(&takers));
}
