#include "pp/symbols/symtab/plt_entry.h"

#include <elf.h>

#include "libop/base/cursor.h"
#include "libop/base/scope.h"

/* Instructions are little-endian on all of these machines, even where data is not. */
static struct op_cursor instructions(const struct op_plt_bytes *plt)
{
	return op_cursor_over(plt->bytes, plt->size, false);
}

/* Steps over the bytes if they come next. */
static bool accept(struct op_cursor *code, const char *bytes)
{
	const size_t size = strlen(bytes);
	return code->left >= size && !memcmp(code->at, bytes, size) && op_cursor_take(code, size);
}

static size_t length_read(const struct op_plt_bytes *plt, const struct op_cursor *code)
{
	return code->failed ? 0 : plt->size - code->left;
}

static size_t decode_x86_64(const struct op_plt_bytes *plt, uint64_t *slot_vaddr)
{
	struct op_cursor code = instructions(plt);
	accept(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
	accept(&code, "\xf2");             /* bnd */
	if (!accept(&code, "\xff\x25"))    /* jmp *disp(%rip) */
		return 0;
	const int64_t displacement = (int32_t)op_cursor_u32(&code);
	*slot_vaddr = plt->vaddr + length_read(plt, &code) + (uint64_t)displacement;
	return length_read(plt, &code);
}

static size_t decode_i386(const struct op_plt_bytes *plt, uint64_t *slot_vaddr)
{
	struct op_cursor code = instructions(plt);
	accept(&code, "\xf3\x0f\x1e\xfb"); /* endbr32 */
	if (accept(&code, "\xff\x25"))     /* jmp *address */
		*slot_vaddr = op_cursor_u32(&code);
	else if (accept(&code, "\xff\xa3")) /* jmp *disp(%ebx) */
		*slot_vaddr = (uint32_t)(plt->got_vaddr + op_cursor_u32(&code));
	else
		return 0;
	return length_read(plt, &code);
}

static size_t decode_aarch64(const struct op_plt_bytes *plt, uint64_t *slot_vaddr)
{
	struct op_cursor code = instructions(plt);
	accept(&code, "\x5f\x24\x03\xd5"); /* bti c */
	const uint64_t page = (plt->vaddr + length_read(plt, &code)) & ~UINT64_C(0xfff);
	const uint32_t adrp = op_cursor_u32(&code);
	const uint32_t load = op_cursor_u32(&code);
	/* adrp x16, page; ldr x17, [x16, #offset] */
	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;
	const uint64_t sign = 1 << 20;
	const uint64_t pages = (((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) ^ sign) - sign;
	*slot_vaddr = page + (pages << 12) + (uint64_t)(load >> 10 & 0xfff) * 8;
	return length_read(plt, &code);
}

static uint32_t arm_immediate(uint32_t instruction)
{
	const uint32_t value = instruction & 0xff;
	const uint32_t rotation = 2 * (instruction >> 8 & 0xf);
	return value >> rotation | value << (32 - rotation) % 32;
}

static size_t decode_arm(const struct op_plt_bytes *plt, uint64_t *slot_vaddr)
{
	struct op_cursor code = instructions(plt);
	if (accept(&code, "\x78\x47")) /* bx pc and padding, for callers in Thumb */
		op_cursor_take(&code, 2);
	uint32_t slot = (uint32_t)(plt->vaddr + length_read(plt, &code) + 8);
	uint32_t instruction = op_cursor_u32(&code);
	if (instruction >> 12 != 0xe28fc) /* add ip, pc, #imm */
		return 0;
	do {
		slot += arm_immediate(instruction);
		instruction = op_cursor_u32(&code);
	} while (instruction >> 12 == 0xe28cc); /* add ip, ip, #imm */
	if (instruction >> 12 != 0xe5bcf)       /* ldr pc, [ip, #imm]! */
		return 0;
	*slot_vaddr = slot + (instruction & 0xfff);
	return length_read(plt, &code);
}

const struct op_plt_decoder *op_plt_decoder_for(uint16_t elf_machine)
{
	static const struct op_plt_decoder decoders[] = {
		{ EM_X86_64, 8, 16, R_X86_64_IRELATIVE, decode_x86_64 },
		{ EM_386, 8, 16, R_386_IRELATIVE, decode_i386 },
		{ EM_AARCH64, 4, 24, R_AARCH64_IRELATIVE, decode_aarch64 },
		{ EM_ARM, 4, 20, R_ARM_IRELATIVE, decode_arm },
	};
	for (size_t i = 0; i < OP_COUNT_OF(decoders); i++)
		if (decoders[i].elf_machine == elf_machine)
			return &decoders[i];
	return NULL;
}
