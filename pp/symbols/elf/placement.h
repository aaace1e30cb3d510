/* Works out where each code section of a file lies in the recorded image, and sets the section's
 * `placed` and `vaddr`. The addresses in a file need not be the image's: prelink moves libraries,
 * and a module has none until it is loaded. */
#pragma once

#include "pp/symbols/elf/file.h"

/* These two return NULL, or a phrase that says why the file cannot be the image. `segments` are
 * those of the file that ran, if they are known. */
const char *op_place_program(struct op_elf_file *file, const struct op_image *segments,
			     const struct op_elf_file *code);
const char *op_place_module(struct op_elf_file *file, const struct op_image *image);

void op_place_shifted(struct op_elf_file *file, uint64_t shift);

/* The address in a vmlinux of the image's offset 0. False if it lacks the anchor symbol. */
bool op_kernel_base(const struct op_elf_file *file, const struct op_image *image, uint64_t *vaddr);

/* The symbol that a kernel's offsets are measured from. */
struct op_anchor op_kernel_anchor(const struct op_image *image);
