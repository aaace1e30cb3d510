/* What pp/code needs to know of a binary. pp/code opens no files and reads no symbol tables:
 * op_binary_code_view() makes one of these from a real binary, and a test can make one from an
 * array. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a binary was built for. */
struct op_target {
	uint16_t elf_machine; /* EM_*, or 0 when not known */
	uint8_t word_bytes;   /* 4, 8, or 0 when not known */
	bool big_endian;
	uint16_t elf_type;  /* ET_*, or 0 without a file */
	uint32_t elf_flags; /* e_flags, or 0 without a file */
	bool bolted;        /* the file is an output of BOLT */
};

enum op_code_kind {
	OP_CODE_NATIVE, /* on 32-bit Arm, the Arm instruction set */
	OP_CODE_THUMB,
	OP_CODE_DATA, /* a literal pool or a table */
};

/* Passed by value. It borrows the binary. */
struct op_code_view {
	void *binary;

	/* The bytes from an address to the end of its section, of code or of data; or NULL. */
	const uint8_t *(*bytes)(void *binary, uint64_t vaddr, size_t *size);

	/* What is at an address, and where that may next change. If NULL, all is OP_CODE_NATIVE. */
	enum op_code_kind (*kind)(void *binary, uint64_t vaddr, uint64_t *end_vaddr);

	/* The name and the start of the symbol that holds an address, or NULL. Optional. */
	const char *(*symbol)(void *binary, uint64_t vaddr, uint64_t *start_vaddr);
};
