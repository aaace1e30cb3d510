/* Recognising PLT entries, and the slot of the global offset table that each one jumps through.
 *
 * libbfd knows only the layouts that GNU ld makes (it names nothing in lld's Arm PLT), and reads
 * every dynamic relocation first. Reading the jump itself works for any linker. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct op_plt_bytes {
	const uint8_t *bytes;
	size_t size;        /* to the end of the section */
	uint64_t vaddr;     /* of `bytes` */
	uint64_t got_vaddr; /* what i386 keeps in %ebx */
};

struct op_plt_decoder {
	uint16_t elf_machine;
	uint8_t alignment;
	uint8_t most_bytes;
	uint32_t irelative; /* the relocation of an indirect function's slot */

	/* If an entry starts here, the length that was read; otherwise 0. */
	size_t (*decode)(const struct op_plt_bytes *plt, uint64_t *slot_vaddr);
};

/* NULL for a machine that is left to libbfd. */
const struct op_plt_decoder *op_plt_decoder_for(uint16_t elf_machine);
