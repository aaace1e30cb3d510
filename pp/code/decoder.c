#include "pp/code/decoder.h"

#include <dis-asm.h>
#include <inttypes.h>

#include "libop/base/escape.h"

struct op_decoder {
	const struct op_arch *arch;
	disassembler_ftype disassemble;
	struct disassemble_info info;
	bool big_endian_code;
	bool big_endian_data;

	struct op_instruction last; /* an IT block may reach from it to the next */

	struct op_buffer *text; /* NULL while only a length is wanted */
	const struct op_code_view *names;
};

__attribute__((format(printf, 2, 0))) static int append(struct op_decoder *decoder,
							const char *format, va_list args)
{
	char piece[256];
	if (!decoder->text || vsnprintf(piece, sizeof piece, format, args) < 0)
		return 0;
	for (char *tab = piece; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	op_buffer_append(decoder->text, piece, strlen(piece));
	return (int)strlen(piece);
}

OP_PRINTF(2) static int on_text(void *decoder, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	const int length = append(decoder, format, args);
	va_end(args);
	return length;
}

#ifdef HAVE_STYLED_DISASSEMBLY
OP_PRINTF(3)
static int on_styled_text(void *decoder, enum disassembler_style style, const char *format, ...)
{
	(void)style;
	va_list args;
	va_start(args, format);
	const int length = append(decoder, format, args);
	va_end(args);
	return length;
}
#endif

static void on_address(bfd_vma vaddr, struct disassemble_info *info)
{
	const struct op_decoder *decoder = info->stream;
	if (!decoder->text)
		return;
	op_buffer_printf(decoder->text, "%" PRIx64, (uint64_t)vaddr);
	const struct op_code_view *names = decoder->names;
	uint64_t start = 0;
	const char *name =
		names && names->symbol ? names->symbol(names->binary, vaddr, &start) : NULL;
	if (!name)
		return;
	op_buffer_printf(decoder->text, " <");
	op_escape_text(decoder->text, name);
	if (vaddr != start)
		op_buffer_printf(decoder->text, "+0x%" PRIx64, (uint64_t)vaddr - start);
	op_buffer_printf(decoder->text, ">");
}

static void on_unreadable(int status, bfd_vma vaddr, struct disassemble_info *info)
{
	(void)status, (void)vaddr, (void)info;
}

/* The default says that every address has a symbol, which ends the search for an IT block. */
static asymbol *no_symbol_at(bfd_vma vaddr, struct disassemble_info *info)
{
	(void)vaddr, (void)info;
	return NULL;
}

static void set_up_info(struct op_decoder *decoder, const bfd_arch_info_type *variant)
{
	struct disassemble_info *info = &decoder->info;
#ifdef HAVE_STYLED_DISASSEMBLY
	init_disassemble_info(info, decoder, on_text, on_styled_text);
#else
	init_disassemble_info(info, decoder, on_text);
#endif
	info->arch = variant->arch;
	info->mach = variant->mach;
	info->endian = decoder->big_endian_code ? BFD_ENDIAN_BIG : BFD_ENDIAN_LITTLE;
	info->endian_code = info->endian;
	info->print_address_func = on_address;
	info->memory_error_func = on_unreadable;
	info->symbol_at_address_func = no_symbol_at;
	disassemble_init_for_target(info);
}

struct op_error *op_decoder_new(struct op_target target, struct op_decoder **out)
{
	const struct op_arch *arch = op_arch_of_elf(target.elf_machine);
	if (!arch->classify)
		return op_error_new("cannot decode the instructions of ELF machine %u: only those "
				    "of " OP_ARCH_CLASSIFIED_NAMES,
				    target.elf_machine);

	const bool big_endian_code = target.big_endian && !arch->code_is_little_endian &&
				     !(target.elf_flags & arch->little_endian_code_flag);
	const bfd_arch_info_type *variant = bfd_scan_arch(arch->bfd_machine);
	const disassembler_ftype disassemble =
		variant ? disassembler(variant->arch, big_endian_code, variant->mach, NULL) : NULL;
	if (!disassemble)
		return op_error_suggest(
			op_error_new("this libopcodes was built without ELF machine %u",
				     target.elf_machine),
			"install binutils-multiarch-dev, and configure and build OProfile again");

	struct op_decoder *decoder = calloc(1, sizeof *decoder);
	if (!decoder)
		return op_error_no_memory();
	decoder->arch = arch;
	decoder->disassemble = disassemble;
	decoder->big_endian_code = big_endian_code;
	decoder->big_endian_data = target.big_endian;
	set_up_info(decoder, variant);
	*out = decoder;
	return NULL;
}

void op_decoder_free(struct op_decoder *decoder)
{
	if (decoder)
		disassemble_free_target(&decoder->info);
	free(decoder);
}

const struct op_arch *op_decoder_arch(const struct op_decoder *decoder)
{
	return decoder->arch;
}

static int run_libopcodes(struct op_decoder *decoder, const struct op_code_bytes *code,
			  uint64_t vaddr)
{
	decoder->info.buffer = (bfd_byte *)code->bytes;
	decoder->info.buffer_length = code->size;
	decoder->info.buffer_vma = code->vaddr;
	return decoder->disassemble(vaddr, &decoder->info);
}

static struct op_cursor cursor_at(const struct op_code_bytes *code, uint64_t vaddr, bool big_endian)
{
	const size_t skipped = (size_t)(vaddr - code->vaddr);
	return op_cursor_over(code->bytes + skipped, code->size - skipped, big_endian);
}

/* Data goes in aligned words where it can. */
static struct op_instruction data_at(uint64_t vaddr, size_t left)
{
	uint8_t size = 4;
	while (size > left || vaddr % size)
		size /= 2;
	return (struct op_instruction){ .vaddr = vaddr, .size = size, .flow = OP_FLOW_DATA };
}

struct op_instruction op_decoder_decode(struct op_decoder *decoder,
					const struct op_code_bytes *code, uint64_t vaddr,
					enum op_code_kind kind)
{
	struct op_cursor cursor = cursor_at(code, vaddr, decoder->big_endian_code);
	const size_t left = cursor.left;
	const struct op_arch *arch = decoder->arch;
	struct op_instruction instruction = { .vaddr = vaddr,
					      .thumb = kind == OP_CODE_THUMB && arch->has_thumb };
	if (kind == OP_CODE_DATA)
		return data_at(vaddr, left);

	if (arch->classify_needs_size) {
		const int size = run_libopcodes(decoder, code, vaddr);
		if (size <= 0 || (size_t)size > left)
			return data_at(vaddr, 1);
		instruction.size = (uint8_t)size;
		cursor.left = instruction.size;
		arch->classify(&cursor, &instruction);
		return instruction;
	}

	if (instruction.thumb && vaddr == op_instruction_end(&decoder->last))
		instruction.guarded = decoder->last.guarded;
	arch->classify(&cursor, &instruction);
	if (cursor.failed)
		return data_at(vaddr, left);
	instruction.size = (uint8_t)(left - cursor.left);
	return decoder->last = instruction;
}

static void print_data(struct op_cursor cursor, uint8_t size, struct op_buffer *out)
{
	if (size == 4)
		op_buffer_printf(out, ".word 0x%08" PRIx32, op_cursor_u32(&cursor));
	else if (size == 2)
		op_buffer_printf(out, ".short 0x%04x", op_cursor_u16(&cursor));
	else
		op_buffer_printf(out, ".byte 0x%02x", op_cursor_u8(&cursor));
}

void op_decoder_print(struct op_decoder *decoder, const struct op_code_bytes *code,
		      const struct op_instruction *instruction, const struct op_code_view *names,
		      struct op_buffer *out)
{
	if (instruction->flow == OP_FLOW_DATA) {
		print_data(cursor_at(code, instruction->vaddr, decoder->big_endian_data),
			   instruction->size, out);
		return;
	}
	if (decoder->arch->has_thumb)
		decoder->info.disassembler_options =
			instruction->thumb ? "force-thumb" : "no-force-thumb";
	const size_t start = out->size;
	decoder->text = out;
	decoder->names = names;
	run_libopcodes(decoder, code, instruction->vaddr);
	decoder->text = NULL;
	while (out->size > start && out->bytes[out->size - 1] == ' ')
		op_buffer_truncate(out, out->size - 1);
}
