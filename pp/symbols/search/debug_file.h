/* A separate debug file holds no code to compare, and its build-id may be another build's too. */
#pragma once

#include "pp/symbols/elf/file.h"

/* Whether there is reason not to take it for the binary's on its build-id alone, so that the
 * checksum in the debuglink must decide. Both files have been placed. */
bool op_debug_file_is_suspect(const struct op_elf_file *code, const struct op_elf_file *debug);
