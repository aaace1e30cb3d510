/* The Callgrind format, version 1, as Valgrind's manual specifies it. */
#include <ctype.h>
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/formats/dictionary.h"
#include "pp/formats/format.h"
#include "pp/profile/calls/calls.h"
#include "pp/profile/messages/preamble.h"
#include "pp/profile/rows.h"

/* Readers take a function's total from the calls to it, so every stack starts with a call from its
 * application. That caller's id is this flag with the image's. */
#define APPLICATION (UINT64_C(1) << 32)

struct writer {
	struct op_profile *profile;
	struct op_buffer *out;

	/* Callers; under each, offsets, whose owner is the function called there or OP_NONE. */
	struct op_rows costs;
	struct op_children below;
	struct op_dictionary objects, files, functions;
};

static void writer_release(struct writer *writer)
{
	op_rows_release(&writer->costs);
	op_children_release(&writer->below);
	op_dictionary_release(&writer->objects);
	op_dictionary_release(&writer->files);
	op_dictionary_release(&writer->functions);
}

static struct op_error *add_cost(struct writer *writer, uint64_t caller, uint64_t offset,
				 uint32_t callee, const struct op_stack *stack)
{
	const uint32_t column = op_profile_column_of(writer->profile, stack->key.context);
	uint32_t row = OP_NONE;
	OP_TRY(op_rows_add(&writer->costs, (struct op_row_key){ caller, OP_NONE, OP_NONE }, column,
			   stack->tally, &row));
	return op_rows_add(&writer->costs, (struct op_row_key){ offset, callee, row }, column,
			   stack->tally, NULL);
}

/* Only the outermost call of a function bears the cost, or recursion would count it again. */
static struct op_error *add_stack(struct writer *writer, struct op_calls *calls,
				  const struct op_stack *stack)
{
	const struct op_profile *profile = writer->profile;
	const uint64_t application = APPLICATION | op_profile_stack_application(profile, stack);
	OP_TRY(op_calls_trace(calls, stack));
	for (size_t at = calls->path.count; profile->has_stacks && at--;) {
		const struct op_call *call = &calls->path.items[at];
		const uint64_t caller = call->caller == OP_NONE ? application : call->caller;
		if (!call->recursive)
			OP_TRY(add_cost(writer, caller, call->site, call->function, stack));
	}
	const uint64_t sampled = profile->frames.items[stack->key.leaf].key.offset;
	return add_cost(writer, calls->path.items[0].function, sampled, OP_NONE, stack);
}

static void put_name(struct writer *writer, const char *key, struct op_dictionary *names,
		     const char *name)
{
	const size_t known = names->entries.count;
	const uint32_t number = op_dictionary_number(names, name && *name ? name : "???");
	op_buffer_printf(writer->out, "%s=(%" PRIu32 ")", key, number + 1);
	if (names->entries.count > known)
		op_buffer_printf(writer->out, " %s",
				 op_buffer_text(&names->entries.items[number].text));
	op_buffer_u8(writer->out, '\n');
	writer->out->failed |= names->failed;
}

static void put_function(struct writer *writer, uint32_t function, bool called)
{
	struct op_profile *profile = writer->profile;
	const uint32_t image = op_profile_function(profile, function)->key.image;
	put_name(writer, called ? "cob" : "ob", &writer->objects,
		 op_profile_image_name(profile, image, true));
	put_name(writer, called ? "cfi" : "fl", &writer->files,
		 op_profile_function_position(profile, function).file);
	put_name(writer, called ? "cfn" : "fn", &writer->functions,
		 op_profile_function_name(profile, function));
}

static struct op_error *put_application(struct writer *writer, uint32_t image)
{
	OP_AUTO_FREE char *name =
		op_text_format("[%s]", op_profile_image_name(writer->profile, image, false));
	if (!name)
		return op_error_no_memory();
	put_name(writer, "ob", &writer->objects,
		 op_profile_image_name(writer->profile, image, true));
	put_name(writer, "fl", &writer->files, NULL);
	put_name(writer, "fn", &writer->functions, name);
	return NULL;
}

static void put_cost(struct writer *writer, uint32_t row, uint64_t vaddr, uint32_t line)
{
	struct op_profile *profile = writer->profile;
	const struct op_row *cost = &writer->costs.rows.items[row];
	const uint32_t callee = cost->key.owner;
	if (callee != OP_NONE) {
		put_function(writer, callee, true);
		op_buffer_printf(writer->out, "calls=%" PRIu64 " 0x%" PRIx64 " %" PRIu32 "\n",
				 cost->samples, op_profile_function(profile, callee)->vaddr,
				 op_profile_function_position(profile, callee).line);
	}
	op_buffer_printf(writer->out, "0x%" PRIx64 " %" PRIu32, vaddr, line);
	for (uint32_t i = 0; i < profile->columns.count; i++)
		op_buffer_printf(writer->out, " %" PRIu64,
				 op_column_weight(&profile->columns.items[i],
						  op_rows_tally(&writer->costs, row, i)));
	op_buffer_u8(writer->out, '\n');
}

static struct op_error *put_caller(struct writer *writer, uint32_t row)
{
	const uint64_t caller = writer->costs.rows.items[row].key.subject;
	const uint32_t id = (uint32_t)caller;
	struct op_binary *binary = NULL;
	const char *file = NULL;
	op_buffer_u8(writer->out, '\n');
	if (caller & APPLICATION) {
		OP_TRY(put_application(writer, id));
	} else {
		OP_TRY(op_profile_binary(writer->profile,
					 op_profile_function(writer->profile, id)->key.image,
					 &binary));
		put_function(writer, id, false);
		file = op_profile_function_position(writer->profile, id).file;
	}
	const struct op_row_ids costs = op_children_of(&writer->below, row);
	op_rows_sort_by_subject(&writer->costs, costs);
	OP_VEC_EACH(cost, &costs) {
		uint64_t vaddr = 0;
		struct op_source_position position = { 0 };
		if (binary &&
		    op_binary_vaddr(binary, writer->costs.rows.items[*cost].key.subject, &vaddr)) {
			op_binary_position(binary, vaddr, &position);
			vaddr = op_binary_shown_vaddr(binary, vaddr);
		}
		if (position.file && (!file || strcmp(position.file, file) != 0)) {
			file = position.file;
			put_name(writer, "fi", &writer->files, file);
		}
		put_cost(writer, *cost, vaddr, position.line);
	}
	return NULL;
}

static struct op_error *put_header(const struct op_profile *profile, struct op_buffer *out)
{
	op_buffer_printf(out, "# callgrind format\nversion: 1\ncreator: opexport\n");
	OP_LOCAL(op_strings) lines = { 0 };
	OP_TRY(op_profile_preamble(profile, &lines));
	OP_VEC_EACH(line, &lines) {
		op_buffer_printf(out, "desc: Profile: ");
		op_escape_text(out, *line);
		op_buffer_u8(out, '\n');
	}
	op_buffer_printf(out, "positions: instr line\nevents:");
	OP_VEC_EACH(column, &profile->columns) {
		op_buffer_u8(out, ' ');
		for (const char *at = column->title; *at; at++)
			op_buffer_u8(out, isalnum((unsigned char)*at) ? (uint8_t)*at : '_');
	}
	op_buffer_printf(out, "\nsummary:");
	OP_VEC_EACH(column, &profile->columns)
		op_buffer_printf(out, " %" PRIu64, op_column_weight(column, column->total));
	op_buffer_u8(out, '\n');
	return NULL;
}

struct op_error *op_format_callgrind(struct op_profile *profile,
				     const struct op_export_settings *settings,
				     struct op_buffer *out)
{
	(void)settings;
	OP_LOCAL(writer) writer = { .profile = profile, .out = out };
	OP_LOCAL(op_calls) calls = { .quiet = true };
	OP_TRY(op_calls_build(profile, false, &calls));
	OP_VEC_EACH(stack, &profile->stacks)
		OP_TRY(add_stack(&writer, &calls, stack));
	OP_TRY(op_children_build(&writer.costs, writer.costs.rows.count, &writer.below));
	OP_TRY(put_header(profile, out));
	const struct op_row_ids callers = op_children_of(&writer.below, OP_NONE);
	OP_VEC_EACH(caller, &callers)
		OP_TRY(put_caller(&writer, *caller));
	return NULL;
}
