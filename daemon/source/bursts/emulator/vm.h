/* One Unicorn engine with the memory and the blocks of one layout of code. Processes that have the
 * same code at the same addresses share a replica. */
#pragma once

#include "daemon/source/bursts/emulator/library.h"
#include "daemon/source/bursts/isa/x86.h"
#include "libop/base/digest.h"

/* What was made of a block's bytes, wherever they were. It outlasts the process, as translations do
 * not. */
struct op_block_verdict {
	struct op_block_verdict_key {
		struct op_digest code;
		uint32_t set, thumb;
	} key;
	uint32_t first_step, step_count; /* up to the first that Unicorn must not run */
};

/* What replicas share. All zeroes is a start. */
struct op_lore {
	struct op_reader readers[OP_SET_COUNT][2]; /* the second is for Thumb */
	struct op_libraries libraries;
	OP_TABLE(struct op_block_verdict) verdicts;
	OP_VEC(struct op_emulated_step) steps;
	struct op_x86_stubs stubs;
};

/* Its replicas must be freed first. It is then all zeroes again. */
void op_lore_release(struct op_lore *lore);

bool op_lore_is_full(const struct op_lore *lore);

/* Straight code as Unicorn divides it: only the last instruction can branch. */
struct op_emulated_block {
	struct op_emulated_block_key {
		uint64_t address;
		uint32_t size;
		uint32_t thumb;
	} key;
	uint64_t last;          /* the address of its last instruction */
	enum op_step_kind kind; /* of that one, or of the first that must not be run */
	uint32_t first_step, step_count;
	const struct op_emulated_routine *stand_in; /* that begins at `last` */
	uint32_t confirmed_in; /* the latest leg in which its code was found unchanged */
};

struct op_replica {
	const struct op_instruction_set *isa;
	enum op_set_id isa_id;
	uint64_t code_key;
	uc_engine *engine;
	uc_context *pristine;
	struct op_lore *lore;
	struct op_memory memory;
	struct op_stand_ins stand_ins;
	OP_TABLE(struct op_emulated_block) blocks;
	int general_ids[32]; /* Unicorn's */

	/* The thread's state, beside what Unicorn holds. */
	struct op_taint taint;
	struct op_clocks clocks;
	struct op_x86_state x86;
};

OP_MUST_CHECK struct op_error *op_replica_new(const struct op_leg *leg, struct op_lore *lore,
					      struct op_page_source source,
					      struct op_replica **out);
void op_replica_free(struct op_replica *replica);
OP_DEFINE_SCOPED(op_replica)

bool op_replica_is_full(const struct op_replica *replica);

/* Takes on the thread's registers, and returns the address to start at. `fp_mode` is the guess to
 * make if the thread's is unknown. */
uint64_t op_replica_load(struct op_replica *replica, const struct op_registers *registers,
			 size_t fp_mode);

uint64_t op_replica_general(const struct op_replica *replica, unsigned number);
void op_replica_set_general(struct op_replica *replica, unsigned number, uint64_t value);

/* Carries taint between memory and the instruction that is running. False if that needs what it
 * loads, and it is unknown. */
bool op_replica_note_load(struct op_replica *replica, uint64_t address, size_t size);
void op_replica_note_store(struct op_replica *replica, uint64_t address, size_t size);

uint64_t op_replica_register(const struct op_replica *replica, int id);

/* Equal for equal registers. */
uint64_t op_replica_fingerprint(const struct op_replica *replica);

/* The block that is about to run, on loan until the next call. NULL without memory, or if its
 * code is not known to be the thread's. */
const struct op_emulated_block *op_replica_block(struct op_replica *replica, uint64_t address,
						 uint32_t size);
