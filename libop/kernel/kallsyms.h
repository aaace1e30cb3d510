/* Parses /proc/kallsyms, and saves in each flush the kernel's symbols that were sampled.
 *
 * Reading the whole file costs the kernel tens of milliseconds, and keeping it would take
 * megabytes. So it is streamed, and only when a flush has offsets that have no symbol yet. */
#pragma once

#include <stdio.h>

#include "libop/model/session.h"

#define OP_KALLSYMS_PATH "/proc/kallsyms"

/* One line, which it borrows. */
struct op_kallsym {
	uint64_t address; /* 0 when the kernel hides it */
	char type;
	const char *name;
	const char *module; /* NULL for the kernel's own */
};

/* Whether it is a name like _etext, which a linker script puts after the last byte of some code. */
bool op_symbol_marks_an_end(const char *name);

bool op_kallsym_is_code(const struct op_kallsym *symbol);

/* False if its address is hidden or it names nothing, like Arm's $a and $x. */
bool op_kallsym_is_usable(const struct op_kallsym *symbol);

/* Cuts up "ADDRESS TYPE NAME", and a tab and "[MODULE]", in place. False for any other line. */
bool op_kallsyms_parse(char *line, struct op_kallsym *out);

/* Reads the next symbol, with getline()'s `line` and `capacity`. False at the end. */
bool op_kallsyms_next(FILE *kallsyms, char **line, size_t *capacity, struct op_kallsym *out);

/* Where the kernel or a module is, or was, loaded. Never stored. */
struct op_kernel_place {
	struct op_digest image_key;
	uint64_t base;
	uint64_t size;
};

struct op_kernel_places {
	struct op_kernel_place *items;
	size_t count;
	size_t capacity;
};

/* Gives the kernel and module images of `flush` the symbols of their sampled offsets. `cache` keeps
 * those found before, so that the file at `path` is read only for offsets that are new; and not at
 * all if that is NULL. */
OP_MUST_CHECK struct op_error *op_kallsyms_attach(const char *path,
						  const struct op_kernel_places *places,
						  struct op_session *cache,
						  struct op_session *flush);
