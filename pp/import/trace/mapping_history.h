/* Finds what a thread had mapped at an address while a chunk of trace was being written.
 *
 * A chunk is decoded once it has ended, and does not say when each instruction ran. So this
 * remembers the mappings that an exec or another mapping replaced meanwhile, and an address that
 * may have held either of two things counts as unknown. It also knows which process each thread
 * is in. */
#pragma once

#include "libop/engine/engine.h"

/* How long after a chunk began its mappings are still known. */
#define OP_MAPPING_HISTORY_NS UINT64_C(60000000000)

struct op_former_mapping {
	struct op_mapping mapping;
	struct op_mapped_file *program; /* a reference, or NULL */
	uint64_t ended;                 /* a moment, as in aux_areas.h */
	uint64_t ended_ns;
};

struct op_former_mappings {
	uint32_t key; /* a pid */
	OP_VEC(struct op_former_mapping) mappings;
};

struct op_thread_owner {
	uint32_t key; /* a tid */
	uint32_t pid;
};

/* All zeroes is empty. */
struct op_mapping_history {
	OP_TABLE(struct op_thread_owner) owners;
	OP_TABLE(struct op_former_mappings) processes;
	uint64_t swept_ns;
};

void op_mapping_history_release(struct op_mapping_history *history);

/* Sees each record before the engine does. */
OP_MUST_CHECK struct op_error *op_mapping_history_note(struct op_mapping_history *history,
						       const struct op_engine *engine,
						       const struct op_record *record,
						       uint64_t moment);

OP_MUST_CHECK struct op_error *op_mapping_history_add_thread(struct op_mapping_history *history,
							     uint32_t pid, uint32_t tid);
uint32_t op_mapping_history_pid_of(const struct op_mapping_history *history, uint32_t tid);

/* Borrows its handles until the next record. */
struct op_traced_mapping {
	struct op_mapping mapping; /* no code if it is anonymous, in doubt, or not there */
	struct op_mapped_file *program;
	bool in_doubt;
};

struct op_traced_mapping op_mapping_history_find(const struct op_mapping_history *history,
						 const struct op_engine *engine, uint32_t pid,
						 bool in_kernel, uint64_t address, uint64_t since);
