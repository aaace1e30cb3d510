/* opannotate --assembly: each sampled function as objdump lists it, with samples before it. */
#include <inttypes.h>

#include "libop/arch/arch.h"
#include "libop/base/escape.h"
#include "pp/annotate/code.h"
#include "pp/opannotate/printer.h"

static void put_image(struct op_printer *printer, uint32_t image, struct op_target target)
{
	op_print_prefix(printer, OP_NO_SAMPLES);
	op_buffer_u8(&printer->text, '\n');
	op_print_prefix(printer, OP_NO_SAMPLES);
	op_escape_text(&printer->text,
		       op_profile_image_name(printer->annotation->profile, image, true));
	const char *format = op_arch_of_elf(target.elf_machine)->bfd_formats[target.big_endian];
	if (!format)
		format = target.big_endian ? "big" : "little";
	if (target.elf_type)
		op_buffer_printf(&printer->text, ":     file format elf%d-%s\n",
				 8 * target.word_bytes, format);
	else
		op_buffer_printf(&printer->text, ":     no file, so only addresses\n");
}

static struct op_error *put_source(struct op_printer *printer, struct op_line line, bool new_file)
{
	struct op_annotation *annotation = printer->annotation;
	OP_TRY(op_source_files_read(&annotation->sources, line.file, annotation->profile));
	const struct op_source_file *source = &annotation->sources.files.items[line.file];
	const bool has_text = line.number <= source->line_starts.count;
	if (new_file || !has_text) {
		op_print_prefix(printer, OP_NO_SAMPLES);
		op_escape_text(&printer->text, source->path);
		op_buffer_printf(&printer->text, ":%" PRIu32 "\n", line.number);
	}
	if (has_text) {
		op_print_prefix(printer, OP_NO_SAMPLES);
		op_print_source_line(printer, line);
		op_buffer_u8(&printer->text, '\n');
	}
	return NULL;
}

static void put_branch(struct op_buffer *text, const struct op_code_entry *entry)
{
	const uint64_t runs = entry->runs_ended + entry->runs_passed;
	if (runs)
		op_buffer_printf(text, " /* taken %.1f%% (%" PRIu64 " of %" PRIu64 ")",
				 100.0 * (double)entry->runs_ended / (double)runs,
				 entry->runs_ended, runs);
	else if (entry->taken)
		op_buffer_printf(text, " /* taken %" PRIu64, entry->taken);
	else
		return;
	if (entry->judged)
		op_buffer_printf(text, ", mispredicted %.1f%% when taken",
				 100.0 * (double)entry->mispredicted / (double)entry->judged);
	op_buffer_printf(text, " */");
}

static void put_entry(struct op_printer *printer, const struct op_annotated_code *code,
		      const struct op_code_entry *entry, const char *no_code)
{
	op_print_prefix(printer, (struct op_row_ref){ &code->tallies, entry->row });
	if (entry->vaddr == OP_OFFSET_OTHER)
		op_buffer_printf(&printer->text, "\t(no address)");
	else
		op_buffer_printf(&printer->text, "%8" PRIx64 ":\t%s", entry->vaddr,
				 entry->text ? entry->text : no_code);
	put_branch(&printer->text, entry);
	op_buffer_u8(&printer->text, '\n');
}

static struct op_error *put_function(struct op_printer *printer, uint32_t row,
				     const struct op_binary *binary)
{
	struct op_profile *profile = printer->annotation->profile;
	const uint32_t function = op_annotation_function(printer->annotation, row);
	OP_LOCAL(op_annotated_code) code = { 0 };
	OP_TRY(op_annotate_function(printer->annotation, row, printer->source, &code));

	op_print_prefix(printer, OP_NO_SAMPLES);
	op_buffer_printf(
		&printer->text, "\n%0*" PRIx64 " <",
		op_binary_target(binary).word_bytes == 4 ? 8 : 16,
		op_binary_shown_vaddr(binary, op_profile_function(profile, function)->vaddr));
	op_escape_text(&printer->text, op_profile_function_name(profile, function));
	op_buffer_printf(&printer->text, ">:");
	op_print_function_total(printer, row);
	op_buffer_u8(&printer->text, '\n');

	/* Time in the kernel is listed too, and often far below its image's heading. */
	const uint32_t image = op_profile_function(profile, function)->key.image;
	const bool lacks_vmlinux = op_profile_image(profile, image)->kind == OP_IMAGE_KERNEL &&
				   !op_binary_target(binary).elf_type;
	struct op_line last = { OP_NONE, 0 };
	OP_VEC_EACH(entry, &code.entries) {
		const struct op_line line = entry->line;
		if (entry->after_gap) {
			op_print_prefix(printer, OP_NO_SAMPLES);
			op_buffer_printf(&printer->text, "\t...\n");
		}
		if (line.number && (line.file != last.file || line.number != last.number)) {
			OP_TRY(put_source(printer, line, line.file != last.file));
			last = line;
		}
		put_entry(printer, &code, entry,
			  lacks_vmlinux ? "(kernel code, no vmlinux)" : "(no code)");
	}
	return op_printer_flush(printer);
}

struct op_error *op_print_assembly(struct op_printer *printer)
{
	const struct op_annotation *annotation = printer->annotation;
	OP_TRY(op_printer_warn_only_of_shown(printer));
	OP_TRY(op_print_heading(printer));
	bool any = false;
	const struct op_row_ids images = op_children_of(&annotation->code_below, OP_NONE);
	OP_VEC_EACH(image_row, &images) {
		const uint32_t image =
			(uint32_t)annotation->code.rows.items[*image_row].key.subject;
		struct op_binary *binary = NULL;
		const struct op_row_ids rows = op_children_of(&annotation->code_below, *image_row);
		OP_VEC_EACH(row, &rows) {
			if (!op_printer_shows(printer,
					      (struct op_row_ref){ &annotation->code, *row }))
				continue;
			if (!binary) {
				OP_TRY(op_profile_binary(annotation->profile, image, &binary));
				put_image(printer, image, op_binary_target(binary));
			}
			any = true;
			OP_TRY(put_function(printer, *row, binary));
		}
	}
	return any ? NULL
		   : op_error_suggest(op_error_new("no function is left to show"),
				      "lower --threshold");
}
