/* Parses and prints lists of CPU numbers, as the kernel and users write them: "0-3,8". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/buffer.h"
#include "libop/base/vec.h"

#define OP_CPU_LIMIT 8192 /* the most that Linux can be built for */

/* Ascending and without repeats. All zeroes is an empty list. */
struct op_cpus {
	uint32_t *items;
	size_t count;
	size_t capacity;
};

void op_cpus_release(struct op_cpus *cpus);
bool op_cpus_contain(const struct op_cpus *cpus, uint32_t cpu);
OP_MUST_CHECK struct op_error *op_cpus_add(struct op_cpus *cpus, uint32_t cpu);

/* Adds the CPUs that text names. Blank text names none. */
OP_MUST_CHECK struct op_error *op_cpus_parse(struct op_cpus *cpus, const char *text);
void op_cpus_print(const struct op_cpus *cpus, struct op_buffer *out);

/* Replaces the list with the CPUs that are online now, by the /sys under `root` ("" on a real
 * machine), or failing that by its /proc/stat. Never empty: with neither, it is CPU 0. */
OP_MUST_CHECK struct op_error *op_cpus_online(const char *root, struct op_cpus *cpus);
