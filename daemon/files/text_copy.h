/* Some programs replace their code with a copy in huge pages. To the kernel that is anonymous
 * memory, just like generated code at the address of a library that was unloaded. This tells them
 * apart. It can hang on a network file system. */
#pragma once

#include "libop/engine/engine.h"

enum op_text_copy {
	OP_TEXT_IS_COPY,
	OP_TEXT_DIFFERS,
	OP_TEXT_UNREADABLE, /* the process has ended, or is not ours to read */
};

/* Compares parts of a process's mapping with the file, from that offset. */
enum op_text_copy op_text_compare(struct op_mapped_at where, int fd, uint64_t file_offset);
