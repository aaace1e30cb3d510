/* Finds a binary's separate debug file, for its .debug_frame, in the places where gdb looks: by
 * build-id under /usr/lib/debug; and by debuglink beside the binary, in .debug there, and under
 * /usr/lib/debug. The file must have the binary's build-id, or if there is none, the debuglink's
 * checksum. */
#pragma once

#include <gelf.h>

/* The first section of that name, or NULL. */
Elf_Scn *op_section_called(Elf *elf, const char *wanted, GElf_Shdr *header);

/* NULL if there is no such file that has the section. `path` is the binary's, or NULL. `known`, if
 * not NULL, is a file that the caller has matched, and no other is tried. The caller ends the
 * result. */
Elf *op_debug_frame_file_open(Elf *binary, const char *path, const char *known);
