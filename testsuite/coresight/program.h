/* A binary, what objdump says of its instructions, and the order in which they ran. */
#pragma once

#include "libop/base/table.h"
#include "libop/model/image.h"

enum step_kind {
	STEP_PLAIN = '.',
	STEP_DIRECT = 'd',
	STEP_INDIRECT = 'i',
	STEP_BARRIER = 'b',
	STEP_SYSTEM_CALL = 's',
	STEP_EXCEPTION_RETURN = 'e',
};

struct step {
	uint64_t key; /* its link-time address */
	unsigned size;
	enum step_kind kind;
	bool thumb, links, always;
	uint64_t traced; /* times that the trace shows it to have run */
};

struct edge {
	struct edge_key {
		uint64_t from, to;
	} key;
	uint64_t traced;
};

struct program {
	struct op_image image;
	uint64_t bias;
	OP_TABLE(struct step) steps;
	OP_VEC(uint32_t) ran; /* positions in `steps` */
	OP_TABLE(struct edge) edges;
};

/* Reads PATH, PATH.steps and PATH.ran, as lib.sh makes them. */
struct op_error *program_load(struct program *program, const char *path);

struct op_error *program_identify(struct op_image *image, const char *path);

/* Prints what was traced, as list-session would. */
void program_print(const struct program *program);
