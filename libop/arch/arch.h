/* What we know of each CPU architecture: one constant descriptor, in a file of its own.
 *
 * Other code names no machine. It finds the descriptor by ELF machine or by uname, and reads the
 * member that it needs:
 *
 *	const struct op_arch *arch = op_arch_of_elf(image->elf_machine);
 *	if (!arch->classify)
 *		return op_error_new("cannot decode ...");
 *
 * A member that is zero means "it has none" or "we do not know", and whoever needs it does without
 * or says so. Nothing is borrowed from another architecture. A machine with no file here gets
 * op_arch_unknown, which has only a name; its samples are still counted and named.
 * doc/porting.md lists what a new architecture needs. */
#pragma once

#include "libop/arch/frame.h"
#include "libop/arch/instruction.h"

/* Which names are mapping symbols: "$a", "$t", "$d" and "$x" say what kind of bytes follow. */
enum op_mapping_symbols {
	OP_MAPPING_SYMBOLS_NONE,
	OP_MAPPING_SYMBOLS_DOTTED,     /* alone, or with a suffix that starts with a dot */
	OP_MAPPING_SYMBOLS_ANY_SUFFIX, /* as RISC-V's "$xrv64i2p1" */
};

/* How to recognise a PLT entry, and the slot of the global offset table that it jumps through.
 * libbfd knows only the layouts that GNU ld makes (it names nothing in lld's Arm PLT), and reads
 * every dynamic relocation first. Reading the jump itself works for any linker. */
struct op_plt_format {
	uint8_t alignment;
	uint8_t most_bytes;
	uint32_t irelative; /* the relocation of an indirect function's slot */

	/* `code` is little-endian and starts at `vaddr`. If an entry starts there, reads past its
	 * jump and returns true; the caller checks whether the cursor failed. `got_vaddr` is what
	 * i386 keeps in %ebx. */
	bool (*read_entry)(struct op_cursor *code, uint64_t vaddr, uint64_t got_vaddr,
			   uint64_t *slot_vaddr);
};

/* Where a kernel puts a thread's registers in PERF_SAMPLE_REGS_USER. */
struct op_perf_registers {
	const struct op_arch *arch;        /* of the thread */
	int8_t numbers[OP_USER_REGISTERS]; /* or OP_NO_REGISTER */
};

struct op_arch {
	const char *name;        /* for messages */
	const char *machines[3]; /* patterns for what uname -m says under such a kernel */
	uint16_t elf_machine;
	uint8_t word_bytes; /* 0 if this descriptor serves both widths */

	/* The kernel */
	uint32_t only_page_bytes; /* 0 if the size of a page is chosen when a kernel is built */
	bool lacks_user_stacks;   /* its call chains end where user mode begins */
	bool needs_smp_to_wake;   /* without SMP, a ring's reader is woken only at the next tick */
	struct op_perf_registers threads[2]; /* 32-bit, then 64-bit; none if we cannot unwind */
	uint64_t all_perf_registers;         /* a mask of every one that a sample can hold */

	/* ELF files */
	bool has_mode_bit; /* the low bit of a function's address selects an instruction set */
	bool has_thumb;    /* and that set is Thumb */
	enum op_mapping_symbols mapping_symbols;
	uint8_t gap_byte; /* lld's filler between code. Stored digests depend on it. */
	bool bolt_rewrites;
	struct op_plt_format plt; /* without `read_entry`, libbfd names the entries */

	/* Instructions */
	const char *bfd_machine;    /* as for objdump -m */
	const char *bfd_formats[2]; /* objdump's file format after "elfNN-": little, big-endian */
	uint8_t instruction_alignment;
	bool code_is_little_endian;       /* even in a big-endian file; */
	uint32_t little_endian_code_flag; /* or only in one that has this bit in e_flags */

	/* Says where control goes after an instruction. The caller sets `vaddr`, `thumb` and the
	 * previous one's `guarded`, and zeroes the rest. It takes the size from what was read, and
	 * the bytes as data if the cursor failed. If `classify_needs_size`, the caller sets `size`
	 * too, from a disassembler, and the cursor holds exactly the instruction. */
	void (*classify)(struct op_cursor *code, struct op_instruction *instruction);
	bool classify_needs_size;

	/* Whether an instruction compares something with a constant, as the range check of a switch
	 * statement does. Without it, jump tables are not read. */
	bool (*compares_with)(struct op_cursor instruction, uint32_t *constant);

	/* Stack frames; all zeroes if we cannot unwind */
	struct op_frame_layout frames;
};

extern const struct op_arch op_arch_aarch64, op_arch_arm, op_arch_i386, op_arch_mips, op_arch_riscv,
	op_arch_sh, op_arch_x86_64, op_arch_unknown;

/* Those that have `classify`, as a list for a message. */
#define OP_ARCH_CLASSIFIED_NAMES "x86, AArch64, Arm and SH"

/* None of these returns NULL. */
const struct op_arch *op_arch_of_elf(unsigned elf_machine);
const struct op_arch *op_arch_of_uname(const char *machine); /* which may be NULL */
const struct op_arch *op_arch_of_this_kernel(void);
const struct op_arch *op_arch_of_this_program(void);

static inline bool op_arch_can_unwind(const struct op_arch *arch)
{
	return arch->threads[0].arch || arch->threads[1].arch;
}

/* Whether any program under such a kernel can have Thumb code. */
bool op_arch_runs_thumb(const struct op_arch *kernel);

/* Where the code is that a function's symbol or a pointer leads to. */
static inline uint64_t op_arch_code_address(const struct op_arch *arch, uint64_t pointer)
{
	return pointer & ~(uint64_t)arch->has_mode_bit;
}

bool op_arch_is_mapping_symbol(const struct op_arch *arch, const char *name);
