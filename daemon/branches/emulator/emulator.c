#include "daemon/branches/emulator/emulator.h"

#include "daemon/branches/emulator/replica.h"

enum {
	MOST_REPLICAS = sizeof(void *) == 8 ? 4 : 2,
	QUIET_BLOCKS = 32, /* with no store, between looks for a spin */
};

/* A thread that comes back to the same registers with no store on the way is waiting. */
struct spin_watch {
	uint32_t quiet_blocks;
	uint64_t address;
	uint64_t fingerprint;
};

struct run {
	struct op_replica *replica;
	struct op_trail *trail;
	uint32_t blocks, curiosity, most_blocks; /* as in the leg; the first grows */
	struct op_emulated_block block; /* the one that is running; all zeroes before the first */
	struct spin_watch spin;
};

struct op_emulator {
	struct op_page_source source;
	struct op_lore lore;
	struct op_replica *replicas[MOST_REPLICAS]; /* the latest used first */
	struct run run;
};

/* Unicorn may run on a little, so every hook looks at the trail's end first. */
static void end(struct run *run, enum op_ledger_item why)
{
	if (!run->trail->end)
		run->trail->end = run->replica->memory.too_late ? OP_LEDGER_ENDED_TIME : why;
	uc_emu_stop(run->replica->engine);
}

static void add_branch(struct run *run, uint64_t from, uint64_t to, uint64_t flags)
{
	run->trail->branches[run->trail->branch_count++] =
		(struct op_taken_branch){ from, to, flags };
}

/* False if nothing explains how the last block led to this one. */
static bool note_arrival(struct run *run, const struct op_emulated_block_key *to)
{
	const struct op_emulated_block *from = &run->block;
	const bool is_next =
		to->address == from->key.address + from->key.size && to->thumb == from->key.thumb;
	if (!from->key.size || (is_next && from->kind != OP_STEP_JUMP))
		return true;
	if (from->kind != OP_STEP_BRANCH && from->kind != OP_STEP_JUMP)
		return from->kind == OP_STEP_REPEAT && to->address == from->last;
	add_branch(run, from->last, to->address,
		   (from->key.thumb ? OP_TAKEN_FROM_THUMB : 0U) |
			   (to->thumb ? OP_TAKEN_TO_THUMB : 0U));
	return true;
}

static bool is_spinning(struct run *run, uint64_t address)
{
	struct spin_watch *spin = &run->spin;
	if (++spin->quiet_blocks % QUIET_BLOCKS == 0) {
		spin->address = address;
		spin->fingerprint = op_replica_fingerprint(run->replica);
		return false;
	}
	if (address != spin->address)
		return false;
	spin->address = 0;
	return spin->fingerprint == op_replica_fingerprint(run->replica);
}

static void end_at_system_call(struct run *run)
{
	const struct op_instruction_set *isa = run->replica->isa;
	const uint64_t number = op_replica_register(run->replica, isa->call_number);
	if (number != isa->exec_calls[0] && number != isa->exec_calls[1])
		run->trail->resume_pc = run->block.key.address + run->block.key.size;
	end(run, OP_LEDGER_ENDED_SYSTEM_CALL);
}

static void on_block(uc_engine *engine, uint64_t address, uint32_t size, void *argument)
{
	struct run *run = argument;
	if (run->trail->end || run->block.stand_in) {
		uc_emu_stop(engine);
		return;
	}
	if (run->block.kind == OP_STEP_SYSTEM_CALL) {
		end_at_system_call(run);
		return;
	}
	const size_t known = run->replica->lore->verdicts.count;
	const struct op_emulated_block *block = op_replica_block(run->replica, address, size);
	if (run->replica->lore->verdicts.count != known)
		run->blocks = OP_MAX(run->blocks, run->trail->blocks + run->curiosity);
	if (!block || !note_arrival(run, &block->key)) {
		end(run, OP_LEDGER_ENDED_INSTRUCTION);
		return;
	}
	run->block = *block;
	if (++run->trail->blocks >= OP_MIN(run->blocks, run->most_blocks))
		end(run, OP_LEDGER_ENDED_LENGTH);
	else if (block->stand_in)
		uc_emu_stop(engine);
	else if (block->kind == OP_STEP_UNKNOWN)
		end(run, OP_LEDGER_ENDED_INSTRUCTION);
	else if (block->kind == OP_STEP_WAIT || is_spinning(run, address))
		end(run, OP_LEDGER_ENDED_WAITING);
}

static void on_exception(uc_engine *engine, uint32_t number, void *argument)
{
	(void)engine, (void)number;
	struct run *run = argument;
	if (run->block.kind == OP_STEP_SYSTEM_CALL && !run->trail->end)
		end_at_system_call(run);
	else
		end(run, OP_LEDGER_ENDED_INSTRUCTION);
}

static void on_access(uc_engine *engine, uc_mem_type type, uint64_t address, int size,
		      int64_t value, void *argument)
{
	(void)engine, (void)value;
	struct run *run = argument;
	const bool store = type == UC_MEM_WRITE;
	if (store)
		run->spin = (struct spin_watch){ 0 };
	if (!run->trail->end && !op_memory_touch(&run->replica->memory, address, (size_t)size,
						 store ? OP_PAGE_WRITE : OP_PAGE_READ))
		end(run, OP_LEDGER_ENDED_MEMORY);
}

/* For memory in no chunk yet, and for each piece of code that is translated. */
static bool on_fault(uc_engine *engine, uc_mem_type type, uint64_t address, int size, int64_t value,
		     void *argument)
{
	(void)engine, (void)value;
	struct run *run = argument;
	const bool code = type == UC_MEM_FETCH_PROT || type == UC_MEM_FETCH_UNMAPPED;
	if (run->trail->end || (code && (address & run->replica->isa->signature_bits)))
		return false;
	if (op_memory_touch(&run->replica->memory, address, (size_t)size,
			    code ? OP_PAGE_CODE : OP_PAGE_READ))
		return true;
	end(run, code ? OP_LEDGER_ENDED_GENERATED_CODE : OP_LEDGER_ENDED_MEMORY);
	return false;
}

static struct op_error *add_hooks(uc_engine *engine, struct run *run)
{
	const struct {
		int type;
		void *callback;
	} hooks[] = {
		{ UC_HOOK_BLOCK, on_block },
		{ UC_HOOK_INTR, on_exception },
		{ UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE, on_access },
		{ UC_HOOK_MEM_UNMAPPED | UC_HOOK_MEM_FETCH_PROT, on_fault },
	};
	for (size_t i = 0; i < OP_COUNT_OF(hooks); i++) {
		uc_hook hook;
		const uc_err failure =
			uc_hook_add(engine, &hook, hooks[i].type, hooks[i].callback, run, 1, 0);
		if (failure)
			return op_error_new("cannot hook Unicorn: %s", uc_strerror(failure));
	}
	return NULL;
}

/* Does the work of the x86-64 routine that was just entered, and returns from it. */
static uint64_t stand_in(struct run *run)
{
	struct op_replica *replica = run->replica;
	const uint64_t argument[3] = { op_replica_register(replica, UC_X86_REG_RDI),
				       op_replica_register(replica, UC_X86_REG_RSI),
				       op_replica_register(replica, UC_X86_REG_RDX) };
	uint64_t stack = op_replica_register(replica, UC_X86_REG_RSP);
	uint64_t result;
	uint64_t caller;
	if (!run->block.stand_in->run(&replica->memory, argument, &result) ||
	    !op_memory_read(&replica->memory, stack, &caller, sizeof caller)) {
		end(run, OP_LEDGER_ENDED_MEMORY);
		return 0;
	}
	stack += sizeof caller;
	uc_reg_write(replica->engine, UC_X86_REG_RAX, &result);
	uc_reg_write(replica->engine, UC_X86_REG_RSP, &stack);
	add_branch(run, 0, caller, 0);
	run->block = (struct op_emulated_block){ 0 };
	run->spin = (struct spin_watch){ 0 };
	return caller;
}

/* Where to go on after Unicorn has stopped by itself. The copy has no keys, so a return address
 * that the real thread signed is still signed. */
static uint64_t go_on(struct run *run)
{
	if (run->block.stand_in)
		return stand_in(run);
	const struct op_instruction_set *isa = run->replica->isa;
	const uint64_t pc = op_replica_register(run->replica, isa->pc);
	if (!(pc & isa->signature_bits))
		end(run, OP_LEDGER_ENDED_INSTRUCTION);
	return pc & ~isa->signature_bits;
}

static bool is_stale(const struct op_replica *replica)
{
	return replica && replica->memory.stale;
}

static bool fits(const struct op_replica *replica, const struct op_leg *leg)
{
	return replica && !is_stale(replica) && replica->code_key == leg->code_key &&
	       replica->isa_id == leg->registers.isa;
}

static struct op_error *choose_replica(struct op_emulator *emulator, const struct op_leg *leg)
{
	struct op_replica **replicas = emulator->replicas;
	size_t at = 0;
	while (at < MOST_REPLICAS - 1 && !fits(replicas[at], leg) && !is_stale(replicas[at]))
		at++;
	struct op_replica *replica = replicas[at];
	for (; at; at--)
		replicas[at] = replicas[at - 1];
	replicas[0] = replica;
	if (fits(replica, leg) && (leg->after_system_call || !op_replica_is_full(replica)))
		return NULL;
	op_replica_free(OP_MOVE(replicas[0]));
	OP_TRY(op_replica_new(leg, &emulator->lore, emulator->source, &replicas[0]));
	return add_hooks(replicas[0]->engine, &emulator->run);
}

static struct op_error *run_leg(struct op_emulator *emulator, const struct op_leg *leg,
				struct op_trail *out)
{
	memset(out, 0, offsetof(struct op_trail, branches));
	if (leg->after_system_call && !fits(emulator->replicas[0], leg)) {
		out->end = OP_LEDGER_ENDED_SYSTEM_CALL; /* it changed the code */
		return NULL;
	}
	OP_TRY(choose_replica(emulator, leg));
	struct run *run = &emulator->run;
	*run = (struct run){ .replica = emulator->replicas[0],
			     .trail = out,
			     .blocks = leg->blocks,
			     .curiosity = leg->curiosity,
			     .most_blocks = OP_MIN(leg->most_blocks, OP_BURST_MOST_BLOCKS) };
	for (uint64_t pc = op_replica_load(run->replica, leg); !out->end;) {
		uc_emu_start(run->replica->engine, pc, 0, 0, 0);
		if (!out->end)
			pc = go_on(run);
	}
	return NULL;
}

struct op_error *op_emulator_run(struct op_emulator *emulator, const struct op_leg *leg,
				 struct op_trail *out)
{
	OP_TRY(run_leg(emulator, leg, out));
	return is_stale(emulator->replicas[0]) ? run_leg(emulator, leg, out) : NULL;
}

struct op_error *op_emulator_new(struct op_page_source source, struct op_emulator **out)
{
	*out = calloc(1, sizeof **out);
	if (!*out)
		return op_error_no_memory();
	(*out)->source = source;
	return NULL;
}

void op_emulator_free(struct op_emulator *emulator)
{
	if (!emulator)
		return;
	for (size_t i = 0; i < MOST_REPLICAS; i++)
		op_replica_free(emulator->replicas[i]);
	op_lore_release(&emulator->lore);
	free(emulator);
}
