/* A virtual machine: one Unicorn engine, with the memory and the examined blocks of one layout of
 * code. Processes that have the same code at the same addresses share one, and so share Unicorn's
 * translations. emulator.c runs it, and the instruction sets' hooks work on it. */
#pragma once

#include "daemon/source/bursts/emulator/library.h"
#include "libop/base/digest.h"

/* The steps of a block, found by its bytes and not by its address. So they outlast the process, as
 * Unicorn's translations do not. */
struct op_decoded_block {
	struct op_decoded_block_key {
		struct op_digest code;
		uint64_t thumb;
	} key;
	uint32_t first_step, step_count; /* up to the first that Unicorn must not run */
};

/* What the VMs of one instruction set share. All zeroes is an empty one. */
struct op_code_cache {
	const struct op_isa *isa;                /* NULL while it is empty */
	struct op_disassembler disassemblers[2]; /* the second is for Thumb */
	struct op_libraries libraries;
	OP_TABLE(struct op_decoded_block) decoded;
	OP_VEC(struct op_emulated_step) steps;
	void *own; /* the instruction set's `shared_state` */
};

/* Its VMs must be freed first. It is then all zeroes again. */
void op_code_cache_release(struct op_code_cache *cache);

bool op_code_cache_is_full(const struct op_code_cache *cache);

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
	const struct op_emulated_routine *intercept; /* that begins at `last` */
	uint32_t confirmed_in; /* the latest run in which its code was found unchanged */
};

struct op_vm {
	const struct op_isa *isa;
	uint64_t code_key;
	uc_engine *engine;
	uc_context *pristine;
	struct op_code_cache *cache;
	struct op_memory memory;
	struct op_intercepts intercepts;
	OP_TABLE(struct op_emulated_block) blocks;
	int general_ids[32]; /* Unicorn's */

	/* The thread's state, beside what Unicorn holds. */
	struct op_taint taint;
	struct op_clocks clocks;
	void *own; /* the instruction set's `vm_state` */
};

OP_MUST_CHECK struct op_error *op_vm_new(const struct op_isa *isa, uint64_t code_key,
					 struct op_code_cache *cache, struct op_page_reader reader,
					 struct op_vm **out);
void op_vm_free(struct op_vm *vm);
OP_DEFINE_SCOPED(op_vm)

bool op_vm_is_full(const struct op_vm *vm);

/* Takes on the thread's registers, and returns the address to start at. `fp_mode` is the guess to
 * make if the thread's is unknown. */
uint64_t op_vm_load(struct op_vm *vm, const struct op_registers *registers, size_t fp_mode);

uint64_t op_vm_general(const struct op_vm *vm, unsigned number);
void op_vm_set_general(struct op_vm *vm, unsigned number, uint64_t value);

/* Carries taint between memory and the instruction that is running. False if that needs what it
 * loads, and it is unknown. */
bool op_vm_note_load(struct op_vm *vm, uint64_t address, size_t size);
void op_vm_note_store(struct op_vm *vm, uint64_t address, size_t size);

uint64_t op_vm_register(const struct op_vm *vm, int id);

/* Equal for equal registers. */
uint64_t op_vm_fingerprint(const struct op_vm *vm);

/* The block that is about to run, on loan until the next call. NULL without memory, or if its
 * code is not known to be the thread's. */
const struct op_emulated_block *op_vm_block(struct op_vm *vm, uint64_t address, uint32_t size);
