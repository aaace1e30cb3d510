#include "daemon/source/bursts/emulator/emulator.h"

#include "daemon/source/bursts/emulator/calls.h"
#include "daemon/source/bursts/emulator/vm.h"
#include "daemon/source/bursts/isa/x86_go.h"

enum {
	MOST_REPLICAS = sizeof(void *) == 8 ? 4 : 2,
	QUIET_BLOCKS = 32, /* with no store, between looks for a spin */
	SMALLEST_PAGE = 1024,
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
	const struct op_emulated_step *step, *steps_end; /* those of it that have not begun */
	uint64_t access_start,
		access_size; /* of the running instruction, if they were worked out */
	uint64_t resumes_at; /* where Unicorn has been told to go on, or 0 */
	bool counted;        /* what it goes on with is the rest of a block */
	bool answered;       /* the block's system call */
	struct spin_watch spin;
};

struct op_emulator {
	struct op_page_source source;
	struct op_lore lore;
	struct op_replica *replicas[MOST_REPLICAS]; /* the latest used first */
	struct run run;
	struct op_trail *other_trail; /* under another floating-point mode */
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

static void on_block(uc_engine *engine, uint64_t address, uint32_t size, void *argument)
{
	struct run *run = argument;
	if (run->trail->end) {
		uc_emu_stop(engine);
		return;
	}
	const struct op_lore *lore = run->replica->lore;
	const size_t known = lore->verdicts.count;
	const struct op_emulated_block *block = op_replica_block(run->replica, address, size);
	if (lore->verdicts.count != known)
		run->blocks = OP_MAX(run->blocks, run->trail->blocks + run->curiosity);
	if (!block || (run->resumes_at && run->resumes_at != address) ||
	    !note_arrival(run, &block->key)) {
		end(run, OP_LEDGER_ENDED_INSTRUCTION);
		return;
	}
	run->block = *block;
	run->step = lore->steps.items + block->first_step;
	run->steps_end = run->step + block->step_count;
	run->trail->blocks += !run->counted;
	run->resumes_at = 0;
	run->counted = run->answered = false;
	if (run->trail->blocks >= OP_MIN(run->blocks, run->most_blocks))
		end(run, OP_LEDGER_ENDED_LENGTH);
	else if (block->kind == OP_STEP_WAIT || is_spinning(run, address))
		end(run, OP_LEDGER_ENDED_WAITING);
}

/* Leaves the rest of the block. On 32-bit Arm, the low bit of `pc` selects Thumb. */
static void resume_at(struct run *run, uint64_t pc)
{
	run->resumes_at = run->replica->isa_id == OP_SET_ARM ? pc & ~UINT64_C(1) : pc;
	run->block = (struct op_emulated_block){ 0 };
	run->step = run->steps_end;
	uc_reg_write(run->replica->engine, run->replica->isa->pc, &pc);
}

static void stand_in(struct run *run)
{
	uint64_t caller;
	const enum op_ledger_item why = op_call_routine(run->replica, run->block.stand_in, &caller);
	if (why) {
		end(run, why);
		return;
	}
	resume_at(run, caller);
	add_branch(run, 0, run->resumes_at, caller != run->resumes_at ? OP_TAKEN_TO_THUMB : 0U);
	run->spin = (struct spin_watch){ 0 };
}

static void pass(struct run *run, uint64_t pc)
{
	const struct op_instruction_set *isa = run->replica->isa;
	const enum op_ledger_item why =
		isa->pass ? isa->pass(run->replica, &pc) : OP_LEDGER_ENDED_INSTRUCTION;
	if (why) {
		end(run, why);
		return;
	}
	resume_at(run, pc);
	run->counted = true;
}

/* If it is answered, Unicorn then runs the instruction to no effect. */
static void make_system_call(struct run *run, uint64_t next)
{
	const struct op_instruction_set *isa = run->replica->isa;
	const uint64_t number = op_replica_general(run->replica, isa->call_number);
	run->answered = op_call_system(run->replica);
	if (run->answered)
		return;
	if (number != isa->exec_calls[0] && number != isa->exec_calls[1])
		run->trail->resume_pc = next;
	run->trail->resume_sp = op_replica_general(run->replica, isa->stack_pointer);
	end(run, OP_LEDGER_ENDED_SYSTEM_CALL);
}

/* A conditional instruction may not touch the memory, so a refusal is left to on_access(). */
static bool note_access(struct run *run, const struct op_access *access)
{
	struct op_replica *replica = run->replica;
	run->access_size = access->size;
	if (!access->size)
		return true;
	run->access_start = op_access_address(
		access, op_replica_general(replica, access->base),
		access->index_form ? op_replica_general(replica, access->index) : 0,
		replica->isa->word_bytes);
	if (access->loads &&
	    op_memory_touch(&replica->memory, run->access_start, access->size, OP_PAGE_READ) &&
	    !op_replica_note_load(replica, run->access_start, access->size))
		return false;
	if (access->stores &&
	    op_memory_touch(&replica->memory, run->access_start, access->size, OP_PAGE_WRITE))
		op_replica_note_store(replica, run->access_start, access->size);
	return true;
}

/* Unicorn leaves out the instructions of a Thumb IT block whose condition fails. */
static const struct op_emulated_step *step_at(struct run *run, uint64_t address)
{
	while (run->step < run->steps_end) {
		const struct op_emulated_step *step = run->step++;
		if (run->block.key.address + step->offset == address)
			return step;
	}
	return NULL;
}

static void on_instruction(uc_engine *engine, uint64_t address, uint32_t size, void *argument)
{
	(void)engine, (void)size;
	struct run *run = argument;
	const struct op_emulated_step *step = run->trail->end ? NULL : step_at(run, address);
	if (!step) {
		end(run, OP_LEDGER_ENDED_INSTRUCTION);
		return;
	}
	run->replica->clocks.blocks = run->trail->blocks;
	if (step->is_go_prologue)
		op_go_enter_function(run->replica);
	if (run->block.stand_in && address == run->block.last)
		stand_in(run);
	else if (step->kind == OP_STEP_UNKNOWN ||
		 (step->is_sse_float && op_x86_needs_cpu(run->replica, step)))
		pass(run, address);
	else if (step->kind == OP_STEP_SYSTEM_CALL)
		make_system_call(run, address + step->size);
	else if (!op_taint_step(&run->replica->taint, &step->flow) ||
		 !note_access(run, &step->access))
		end(run, OP_LEDGER_ENDED_UNKNOWN);
}

static void on_exception(uc_engine *engine, uint32_t number, void *argument)
{
	(void)engine, (void)number;
	struct run *run = argument;
	if (!run->answered)
		end(run, OP_LEDGER_ENDED_INSTRUCTION);
	run->answered = false;
}

/* Unicorn widens an access that crosses one of its pages to whole words. */
static bool was_foreseen(const struct run *run, uint64_t address, size_t size)
{
	const uint64_t start = run->access_start;
	const uint64_t stop = start + run->access_size;
	const uint64_t slack = start / SMALLEST_PAGE != (stop - 1) / SMALLEST_PAGE ? 7 : 0;
	return address >= start - slack && address + size <= stop + slack;
}

static void on_access(uc_engine *engine, uc_mem_type type, uint64_t address, int bytes,
		      int64_t value, void *argument)
{
	(void)engine, (void)value;
	struct run *run = argument;
	const size_t size = (size_t)bytes;
	const bool store = type == UC_MEM_WRITE;
	if (store)
		run->spin = (struct spin_watch){ 0 };
	if (run->trail->end)
		return;
	if (!op_memory_touch(&run->replica->memory, address, size,
			     store ? OP_PAGE_WRITE : OP_PAGE_READ))
		end(run, OP_LEDGER_ENDED_MEMORY);
	else if (run->access_size) {
		if (!was_foreseen(run, address, size))
			end(run, OP_LEDGER_ENDED_INSTRUCTION);
	} else if (store)
		op_replica_note_store(run->replica, address, size);
	else if (!op_replica_note_load(run->replica, address, size))
		end(run, OP_LEDGER_ENDED_UNKNOWN);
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
		{ UC_HOOK_CODE, on_instruction },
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

/* Where to go on after Unicorn has stopped by itself. The copy has no keys, so a return address
 * that the real thread signed is still signed. */
static uint64_t go_on(struct run *run)
{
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

static void forget_code(struct op_emulator *emulator)
{
	for (size_t i = 0; i < MOST_REPLICAS; i++)
		op_replica_free(OP_MOVE(emulator->replicas[i]));
	op_lore_release(&emulator->lore);
}

static struct op_error *choose_replica(struct op_emulator *emulator, const struct op_leg *leg)
{
	if (!leg->after_system_call && op_lore_is_full(&emulator->lore))
		forget_code(emulator);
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

static void run_in_mode(struct op_emulator *emulator, const struct op_leg *leg, size_t fp_mode,
			struct op_trail *out)
{
	memset(out, 0, offsetof(struct op_trail, branches));
	struct run *run = &emulator->run;
	*run = (struct run){ .replica = emulator->replicas[0],
			     .trail = out,
			     .blocks = leg->blocks,
			     .curiosity = leg->curiosity,
			     .most_blocks = OP_MIN(leg->most_blocks, OP_BURST_MOST_BLOCKS) };
	uint64_t pc = op_replica_load(run->replica, &leg->registers, fp_mode);
	if (leg->registers.isa == OP_SET_X86_64 &&
	    (leg->registers.unknown & OP_UNKNOWN_THREAD_POINTER))
		op_go_find_thread_pointer(run->replica);
	while (!out->end) {
		uc_emu_start(run->replica->engine, pc, 0, 0, 0);
		if (!out->end)
			pc = go_on(run);
	}
}

static void keep_common_start(struct op_trail *trail, const struct op_trail *other)
{
	size_t same = 0;
	while (same < trail->branch_count && same < other->branch_count &&
	       !memcmp(&trail->branches[same], &other->branches[same], sizeof *trail->branches))
		same++;
	if (same < trail->branch_count)
		trail->blocks =
			(uint32_t)((trail->blocks * (uint64_t)same + trail->branch_count - 1) /
				   trail->branch_count);
	else if (!trail->resume_pc ||
		 (other->resume_pc == trail->resume_pc && other->branch_count == same))
		return;
	trail->branch_count = same;
	trail->resume_pc = 0;
	trail->end = other->end == OP_LEDGER_ENDED_TIME ? other->end : OP_LEDGER_ENDED_UNKNOWN;
}

/* The thread's floating-point mode is not known, so only what it does in every mode is certain. */
static struct op_error *try_other_modes(struct op_emulator *emulator, struct op_leg leg,
					struct op_trail *trail)
{
	if (!emulator->other_trail && !(emulator->other_trail = malloc(sizeof *trail)))
		return op_error_no_memory();
	for (size_t mode = 1; mode < OP_FP_MODE_COUNT; mode++) {
		leg.blocks = leg.most_blocks = trail->blocks + 1;
		op_memory_rewind(&emulator->replicas[0]->memory);
		run_in_mode(emulator, &leg, mode, emulator->other_trail);
		keep_common_start(trail, emulator->other_trail);
	}
	return NULL;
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
	struct op_replica *replica = emulator->replicas[0];
	op_memory_begin_leg(&replica->memory, leg);
	op_clocks_read(&replica->clocks, leg);
	run_in_mode(emulator, leg, 0, out);
	out->tried_fp_modes = replica->taint.guess_mattered && !leg->in_default_fp_mode;
	return out->tried_fp_modes ? try_other_modes(emulator, *leg, out) : NULL;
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
	forget_code(emulator);
	free(emulator->other_trail);
	free(emulator);
}
