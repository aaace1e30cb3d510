/* Works out where each code section of a file lies in the recorded image, and sets the section's
 * `placed` and `vaddr`. The addresses in a file need not be the image's: prelink moves libraries,
 * and a module has none until it is loaded. */
#pragma once

#include "pp/symbols/elf/file.h"

/* Each of these places the file's sections of code, or appends why it cannot and returns false. */

/* `segments` are those of the file that ran, if they are known. */
bool op_place_program(struct op_elf_file *file, const struct op_image *segments,
		      const struct op_elf_file *code, struct op_buffer *reason);
bool op_place_module(struct op_elf_file *file, const struct op_image *image,
		     struct op_buffer *reason);

/* Keeps vmlinux at its link-time addresses. *base_vaddr is the address of the image's offset 0. */
bool op_place_kernel(struct op_elf_file *file, const struct op_image *image, uint64_t *base_vaddr,
		     struct op_buffer *reason);
void op_place_shifted(struct op_elf_file *file, uint64_t shift);

/* The symbol that a kernel's offsets are measured from. */
struct op_anchor op_kernel_anchor(const struct op_image *image);
