/* Parsing other users' files without privileges. The recorder runs its own program again for each
 * file, so that the parser starts with no samples in memory and no descriptor but that file's. */
#pragma once

#include "libop/store/image.h"

/* The first call in the main() of a program that records. In a worker it does not return. */
void op_worker_serve_if_called(int argc, const char **argv);

/* As op_elf_identify() and op_elf_identify_bytes(). They wait for the worker, and give false if it
 * has no believable answer. */
bool op_worker_identify_file(int fd, struct op_image *image);
bool op_worker_identify_bytes(const struct op_buffer *bytes, struct op_image *image);
