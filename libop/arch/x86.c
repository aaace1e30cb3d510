/* x86-64 and i386. `classify` is told an instruction's length. */
#include "libop/arch/encoding.h"
#include "libop/arch/x86_effect.h"
#include "libop/base/vec.h"

enum {
	MOST_FUNCTION_BYTES = 4096 /* how far before an instruction its prologue is looked for */
};

struct opcode {
	uint8_t byte;
	uint8_t rex;
	bool repeat;
	bool narrow; /* 16-bit operands */
};

static struct opcode read_opcode(struct op_cursor *code, bool long_mode)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					    0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	struct opcode opcode = { 0 };
	for (;;) {
		opcode.byte = op_cursor_u8(code);
		if (long_mode && opcode.byte >> 4 == 4)
			opcode.rex = opcode.byte;
		else if (!memchr(prefixes, opcode.byte, sizeof prefixes))
			return opcode;
		opcode.repeat |= opcode.byte == 0xf3;
		opcode.narrow |= opcode.byte == 0x66;
	}
}

/* All that is left of the instruction, as a signed number. */
static uint64_t read_displacement(struct op_cursor *code)
{
	if (code->left == 1)
		return op_signed(op_cursor_u8(code), 8);
	if (code->left == 2)
		return op_signed(op_cursor_u16(code), 16);
	return op_signed(op_cursor_u32(code), 32);
}

static void branch(struct op_cursor *code, enum op_flow flow, struct op_instruction *out)
{
	const uint64_t mask = code->left == 2 ? UINT16_MAX : UINT64_MAX;
	op_set_direct(out, flow, (op_instruction_end(out) + read_displacement(code)) & mask);
}

static void classify_escaped(struct op_cursor *code, struct op_instruction *out)
{
	const uint8_t byte = op_cursor_u8(code);
	if (byte >> 4 == 8) {
		branch(code, OP_FLOW_JUMP, out);
		out->conditional = true;
	} else if (byte == 0x1f) {
		out->flow = OP_FLOW_NOP;
	} else if (byte == 0x0b || byte == 0xb9) { /* UD2, UD1 */
		out->flow = OP_FLOW_TRAP;
	}
}

/* Opcode FF. The form TABLE(,%reg,8) names its table. */
static void classify_indirect(struct op_cursor *code, struct op_instruction *out)
{
	const uint8_t modrm = op_cursor_u8(code);
	const uint32_t operation = op_bits(modrm, 3, 3);
	if (operation == 2 || operation == 3)
		out->flow = OP_FLOW_CALL;
	else if (operation == 4 || operation == 5)
		out->flow = OP_FLOW_JUMP;
	if (modrm == 0x24 && (op_cursor_u8(code) & 0xc7) == 0xc5)
		out->target = read_displacement(code);
}

static void classify(struct op_cursor code, bool long_mode, struct op_instruction *out)
{
	const struct opcode opcode = read_opcode(&code, long_mode);
	const uint8_t byte = opcode.byte;
	out->conditional = byte >> 4 == 7 || (byte & 0xfc) == 0xe0; /* Jcc; LOOP, JCXZ */
	if (out->conditional || byte == 0xe9 || byte == 0xeb)
		branch(&code, OP_FLOW_JUMP, out);
	else if (byte == 0xe8)
		branch(&code, OP_FLOW_CALL, out);
	else if (byte == 0x0f)
		classify_escaped(&code, out);
	else if (byte == 0xff)
		classify_indirect(&code, out);
	else if (OP_IS_ANY(byte, 0xc2, 0xc3, 0xca, 0xcb, 0xcf))
		out->flow = OP_FLOW_RETURN;
	else if (byte == 0xcc)
		out->flow = OP_FLOW_TRAP;
	else if (byte == 0x90 && !opcode.repeat && !(opcode.rex & 1)) /* not PAUSE, or XCHG %r8 */
		out->flow = OP_FLOW_NOP;
	else if (byte == 0x8d && opcode.rex && (op_cursor_u8(&code) & 0xc7) == 0x05) /* LEA %rip */
		out->target = op_instruction_end(out) + read_displacement(&code);
	if (!long_mode)
		out->target = (uint32_t)out->target;
}

static void classify_64(struct op_cursor *code, struct op_instruction *out)
{
	classify(*code, true, out);
}

static void classify_32(struct op_cursor *code, struct op_instruction *out)
{
	classify(*code, false, out);
}

static bool compares_with(struct op_cursor code, uint32_t *constant)
{
	const struct opcode opcode = read_opcode(&code, true);
	const bool grouped = opcode.byte == 0x80 || opcode.byte == 0x81 || opcode.byte == 0x83;
	if (grouped ? op_bits(op_cursor_u8(&code), 3, 3) != 7 : (opcode.byte & 0xfe) != 0x3c)
		return false;
	size_t bytes = 1;
	if (opcode.byte == 0x81 || opcode.byte == 0x3d)
		bytes = opcode.narrow ? 2 : 4;
	op_cursor_take(&code, code.left - bytes);
	*constant = 0;
	for (size_t i = 0; i < bytes; i++)
		*constant |= (uint32_t)op_cursor_u8(&code) << 8 * i;
	return !code.failed;
}

static bool read_plt_entry_64(struct op_cursor *code, uint64_t vaddr, uint64_t got_vaddr,
			      uint64_t *slot_vaddr)
{
	(void)got_vaddr;
	const size_t size = code->left;
	op_skip_bytes(code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
	op_skip_bytes(code, "\xf2");             /* bnd */
	if (!op_skip_bytes(code, "\xff\x25"))    /* jmp *disp(%rip) */
		return false;
	const uint64_t displacement = op_signed(op_cursor_u32(code), 32);
	*slot_vaddr = vaddr + (size - code->left) + displacement;
	return true;
}

static bool read_plt_entry_32(struct op_cursor *code, uint64_t vaddr, uint64_t got_vaddr,
			      uint64_t *slot_vaddr)
{
	(void)vaddr;
	op_skip_bytes(code, "\xf3\x0f\x1e\xfb");               /* endbr32 */
	const bool absolute = op_skip_bytes(code, "\xff\x25"); /* jmp *address */
	if (!absolute && !op_skip_bytes(code, "\xff\xa3"))     /* jmp *disp(%ebx) */
		return false;
	*slot_vaddr = (uint32_t)((absolute ? 0 : got_vaddr) + op_cursor_u32(code));
	return true;
}

/* Of rbx, or r12 to r15. */
static bool skip_push(struct op_cursor *code)
{
	return op_skip_bytes(code, "\x53") || op_skip_bytes(code, "\x41\x54") ||
	       op_skip_bytes(code, "\x41\x55") || op_skip_bytes(code, "\x41\x56") ||
	       op_skip_bytes(code, "\x41\x57");
}

/* FP - SP from the first of these bytes on, given what it was before; 0 if it is not known. */
static int32_t frame_bytes_from(struct op_cursor code, int32_t before)
{
	if (op_skip_bytes(&code, "\xc9\xc3") || op_skip_bytes(&code, "\x5d\xc3") ||
	    op_skip_bytes(&code, "\x5d\xe9"))
		return 0; /* leave or pop, and ret or jmp: another function may follow */
	if (!op_skip_bytes(&code, "\x55\x48\x89\xe5")) /* push %rbp; mov %rsp, %rbp */
		return before;
	uint32_t size = 0;
	while (size < 64 && skip_push(&code))
		size += 8;
	if (op_skip_bytes(&code, "\x48\x83\xec")) /* sub $n, %rsp */
		size += op_cursor_u8(&code);
	else if (op_skip_bytes(&code, "\x48\x81\xec"))
		size += op_cursor_u32(&code);
	return (int32_t)(size & 0xfffff);
}

/* Code with no table often has the compilers' usual frame, whose size the prologue gives. A frame
 * pointer at just that distance from the stack pointer is the function's own. This goes a byte at a
 * time, and is quickest for one address after another. */
static void add_frame_size(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule)
{
	if (vaddr - code->scanned_vaddr > MOST_FUNCTION_BYTES) {
		code->scanned_frame_bytes = 0;
		code->scanned_vaddr =
			vaddr - OP_MIN(vaddr - code->start_vaddr, MOST_FUNCTION_BYTES);
	}
	for (struct op_cursor rest = code->bytes_at(code, code->scanned_vaddr);
	     code->scanned_vaddr <= vaddr; code->scanned_vaddr++, op_cursor_take(&rest, 1))
		code->scanned_frame_bytes = frame_bytes_from(rest, code->scanned_frame_bytes);
	rule->cfa_offset = code->scanned_frame_bytes;
}

static bool starts_with(struct op_cursor code, const char *bytes, size_t size)
{
	return code.left >= size && !memcmp(code.at, bytes, size);
}

#define STARTS_WITH(code, bytes) starts_with((code), (bytes), sizeof(bytes) - 1)

/* Whether it is in the last bytes of "xor %ebp, %ebp; pop %rdi; call *%r9", with which musl's
 * clone() starts a thread. */
static bool starts_thread(const struct op_frame_code *code, uint64_t vaddr)
{
	for (unsigned back = 2; back <= 5; back++)
		if (STARTS_WITH(code->bytes_at(code, vaddr - back), "\x31\xed\x5f\x41\xff\xd1"))
			return true;
	return false;
}

/* A signal handler returns to "mov $15, %rax; syscall", with a ucontext on the stack. */
static void amend_rule_64(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
			  uint64_t *end_vaddr)
{
	enum {
		REGISTERS_AT = 40
	};
	if (STARTS_WITH(code->bytes_at(code, vaddr), "\x48\xc7\xc0\x0f\0\0\0\x0f\x05")) {
		*rule = (struct op_rule){ .kind = OP_RULE_SIGNAL,
					  .base = OP_USER_SP,
					  .lr_at = REGISTERS_AT + 8 * 8,
					  .fp_at = REGISTERS_AT + 10 * 8,
					  .fp2_at = REGISTERS_AT + 11 * 8,
					  .cfa_offset = REGISTERS_AT + 15 * 8,
					  .return_at = REGISTERS_AT + 16 * 8 };
		*end_vaddr = vaddr + 9;
	} else if (rule->kind == OP_RULE_NONE && starts_thread(code, vaddr)) {
		rule->kind = OP_RULE_OUTERMOST;
	} else if (rule->kind == OP_RULE_NONE) {
		add_frame_size(code, vaddr, rule);
	}
}

/* The start-up files' "mov (%esp), %reg; ret" has no tables, and all of a program may share it. */
static void add_pc_thunk(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
			 uint64_t *end_vaddr)
{
	struct op_cursor bytes = code->bytes_at(code, vaddr);
	if ((op_cursor_u32(&bytes) & 0xffffc7ff) == 0xc324048b) {
		*rule = op_rule_of_leaf(4);
		*end_vaddr = vaddr + 4;
	}
}

/* x86 has no link register, but glibc's vfork() keeps its return address in rdi, which is taken as
 * one. ld.so's resolver hangs its frame on rbx, which is taken as the second frame pointer.
 * A kernel that calls itself i686 may be a 64-bit one under a 32-bit personality. */
#define I386_REGISTERS 8, 7, 6, OP_NO_REGISTER, OP_NO_REGISTER
#define X86_64_REGISTERS 8, 7, 6, 1, 5

const struct op_arch op_arch_x86_64 = {
	.name = "x86-64",
	.machines = { "x86_64" },
	.elf_machine = EM_X86_64,
	.word_bytes = 8,
	.only_page_bytes = 4096,
	.threads = { { &op_arch_i386, { I386_REGISTERS } },
		     { &op_arch_x86_64, { X86_64_REGISTERS } } },
	.all_perf_registers = 0xff0fff, /* AX to SS, then R8 to R15 */
	.gap_byte = 0xcc,
	.bolt_rewrites = true,
	.plt = { 8, 16, R_X86_64_IRELATIVE, read_plt_entry_64 },
	.bfd_machine = "i386:x86-64",
	.bfd_formats = { "x86-64", "x86-64" },
	.instruction_alignment = 1,
	.classify = classify_64,
	.classify_needs_size = true,
	.compares_with = compares_with,
	.frames = { .dwarf = { OP_NO_REGISTER, 7, 6, 3, 5 },
		    .pushed_bytes = 8,
		    .general = { 16, 0xf048,
				 (const uint8_t[]){ 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21,
						    22, 23 } },
		    .call_alignment = 16,
		    .entry_bytes = 22,
		    .record.exists = true,
		    .effects = &op_x86_64_effects,
		    .amend_rule = amend_rule_64,
		    .mark_returns = op_x86_mark_returns },
};

const struct op_arch op_arch_i386 = {
	.name = "i386",
	.machines = { "*86*" },
	.elf_machine = EM_386,
	.word_bytes = 4,
	.only_page_bytes = 4096,
	.threads = { { &op_arch_i386, { I386_REGISTERS } },
		     { &op_arch_x86_64, { X86_64_REGISTERS } } },
	.gap_byte = 0xcc,
	.plt = { 8, 16, R_386_IRELATIVE, read_plt_entry_32 },
	.bfd_machine = "i386",
	.bfd_formats = { "i386", "i386" },
	.instruction_alignment = 1,
	.classify = classify_32,
	.classify_needs_size = true,
	.frames = { .dwarf = { OP_NO_REGISTER, 4, 5, OP_NO_REGISTER, OP_NO_REGISTER },
		    .pushed_bytes = 4,
		    .general = { 8, 0xe8, (const uint8_t[]){ 0, 2, 3, 1, 7, 6, 4, 5 } },
		    .record.exists = true,
		    .amend_rule = add_pc_thunk },
};
