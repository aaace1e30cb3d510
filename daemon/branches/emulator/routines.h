/* The C library's string routines, done here on the copy. glibc on x86-64 picks versions written in
 * AVX or AVX-512, which would end nearly every burst. */
#pragma once

#include "daemon/branches/emulator/memory.h"

struct op_string_routine {
	const char *name;

	/* False if memory was refused, or the work is too much for one burst. */
	bool (*run)(struct op_memory *memory, const uint64_t argument[3], uint64_t *result);
};

extern const struct op_string_routine op_string_routines[];
extern const size_t op_string_routine_count;
