/* Reads what /proc/cpuinfo and Arm's MIDR registers say about the processors. machine.c reads the
 * file once with op_cpuinfo_read(), and then asks it for each CPU's model and speed. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/vec.h"

/* An Arm core's identity. */
struct op_core_id {
	bool known;
	uint32_t implementer;
	uint32_t part;
};

struct op_cpuinfo_line {
	const char *key;
	const char *value;
	uint32_t cpu; /* that of the last "processor" line */
};

struct op_cpuinfo {
	const char *root; /* borrowed */
	struct op_buffer text;
	OP_VEC(struct op_cpuinfo_line) lines;
};

/* A file that cannot be read has no lines. */
OP_MUST_CHECK struct op_error *op_cpuinfo_read(const char *root, struct op_cpuinfo *out);
void op_cpuinfo_release(struct op_cpuinfo *info);

/* The first value with that key, or NULL. */
const char *op_cpuinfo_value(const struct op_cpuinfo *info, const char *key);

/* The processor's name in the kernel's words, or NULL. */
const char *op_cpuinfo_model(const struct op_cpuinfo *info);

struct op_core_id op_cpuinfo_id(const struct op_cpuinfo *info, uint32_t cpu);
uint32_t op_cpuinfo_speed_khz(const struct op_cpuinfo *info, uint32_t cpu); /* 0 if unknown */
