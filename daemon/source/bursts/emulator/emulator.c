#include "daemon/source/bursts/emulator/emulator.h"

#include "daemon/source/bursts/emulator/vm.h"

enum {
	MOST_VMS = sizeof(void *) == 8 ? 4 : 2,
	QUIET_BLOCKS = 32, /* with no store, between looks for a spin */
	SMALLEST_PAGE = 1024,
};

/* A thread that comes back to the same registers with no store on the way is waiting. */
struct spin_watch {
	uint32_t quiet_blocks;
	uint64_t address;
	uint64_t fingerprint;
};

/* Of the run that is in progress. */
struct state {
	struct op_vm *vm;
	struct op_run_result *result;
	uint32_t blocks, extra_blocks, most_blocks; /* as in the run; the first grows */
	struct op_emulated_block block; /* the one that is running; all zeroes before the first */
	const struct op_emulated_step *step, *steps_end; /* those of it that have not begun */
	uint64_t access_start, access_size; /* of the running instruction, if worked out */
	uint64_t resumes_at;                /* where Unicorn has been told to go on, or 0 */
	bool counted;                       /* what it goes on with is the rest of a block */
	bool answered;                      /* the block's system call */
	struct spin_watch spin;
};

struct op_emulator {
	struct op_page_reader reader;
	struct op_code_cache caches[2]; /* for 32-bit code, and for 64-bit */
	struct op_vm *vms[MOST_VMS];    /* the latest used first */
	struct state state;
	struct op_run_result other_result; /* under another floating-point mode */
};

/* Unicorn does not stop at once, so every hook first checks whether the run has ended. */
static void end(struct state *state, enum op_ledger_item why)
{
	if (!state->result->end)
		state->result->end = state->vm->memory.too_late ? OP_LEDGER_ENDED_TIME : why;
	uc_emu_stop(state->vm->engine);
}

static void add_branch(struct state *state, uint64_t from, uint64_t to, uint64_t flags)
{
	state->result->branches[state->result->branch_count++] =
		(struct op_taken_branch){ from, to, flags };
}

/* Records the branch, if any, that led here from the last block. False if that block could not have
 * led here. */
static bool note_arrival(struct state *state, const struct op_emulated_block_key *to)
{
	const struct op_emulated_block *from = &state->block;
	const bool is_next =
		to->address == from->key.address + from->key.size && to->thumb == from->key.thumb;
	if (!from->key.size || (is_next && from->kind != OP_STEP_JUMP))
		return true;
	if (from->kind != OP_STEP_BRANCH && from->kind != OP_STEP_JUMP)
		return from->kind == OP_STEP_REPEAT && to->address == from->last;
	add_branch(state, from->last, to->address,
		   (from->key.thumb ? OP_TAKEN_FROM_THUMB : 0U) |
			   (to->thumb ? OP_TAKEN_TO_THUMB : 0U));
	return true;
}

static bool is_spinning(struct state *state, uint64_t address)
{
	struct spin_watch *spin = &state->spin;
	if (++spin->quiet_blocks % QUIET_BLOCKS == 0) {
		spin->address = address;
		spin->fingerprint = op_vm_fingerprint(state->vm);
		return false;
	}
	if (address != spin->address)
		return false;
	spin->address = 0;
	return spin->fingerprint == op_vm_fingerprint(state->vm);
}

static void on_block(uc_engine *engine, uint64_t address, uint32_t size, void *argument)
{
	struct state *state = argument;
	if (state->result->end) {
		uc_emu_stop(engine);
		return;
	}
	const struct op_code_cache *cache = state->vm->cache;
	const size_t known = cache->decoded.count;
	const struct op_emulated_block *block = op_vm_block(state->vm, address, size);
	if (cache->decoded.count != known)
		state->blocks = OP_MAX(state->blocks, state->result->blocks + state->extra_blocks);
	if (!block || (state->resumes_at && state->resumes_at != address) ||
	    !note_arrival(state, &block->key)) {
		end(state, OP_LEDGER_ENDED_INSTRUCTION);
		return;
	}
	state->block = *block;
	state->step = cache->steps.items + block->first_step;
	state->steps_end = state->step + block->step_count;
	state->result->blocks += !state->counted;
	state->resumes_at = 0;
	state->counted = state->answered = false;
	if (state->result->blocks >= OP_MIN(state->blocks, state->most_blocks))
		end(state, OP_LEDGER_ENDED_LENGTH);
	else if (block->kind == OP_STEP_WAIT || is_spinning(state, address))
		end(state, OP_LEDGER_ENDED_WAITING);
}

/* Leaves the rest of the block. On 32-bit Arm, the low bit of `pc` selects Thumb. */
static void resume_at(struct state *state, uint64_t pc)
{
	state->resumes_at = op_arch_code_address(state->vm->isa->arch, pc);
	state->block = (struct op_emulated_block){ 0 };
	state->step = state->steps_end;
	uc_reg_write(state->vm->engine, state->vm->isa->pc, &pc);
}

static void intercept(struct state *state)
{
	uint64_t caller;
	const enum op_ledger_item why = op_call_routine(state->vm, state->block.intercept, &caller);
	if (why) {
		end(state, why);
		return;
	}
	resume_at(state, caller);
	add_branch(state, 0, state->resumes_at,
		   caller != state->resumes_at ? OP_TAKEN_TO_THUMB : 0U);
	state->spin = (struct spin_watch){ 0 };
}

static void pass(struct state *state, uint64_t pc)
{
	const struct op_isa *isa = state->vm->isa;
	const enum op_ledger_item why =
		isa->pass ? isa->pass(state->vm, &pc) : OP_LEDGER_ENDED_INSTRUCTION;
	if (why) {
		end(state, why);
		return;
	}
	resume_at(state, pc);
	state->counted = true;
}

/* If it is answered, Unicorn then runs the instruction to no effect. */
static void make_system_call(struct state *state, uint64_t next)
{
	const struct op_isa *isa = state->vm->isa;
	const uint64_t number = op_vm_general(state->vm, isa->call_number);
	state->answered = op_call_system(state->vm);
	if (state->answered)
		return;
	if (number != isa->exec_calls[0] && number != isa->exec_calls[1])
		state->result->resume_pc = next;
	state->result->resume_sp = op_vm_general(state->vm, isa->stack_pointer);
	end(state, OP_LEDGER_ENDED_SYSTEM_CALL);
}

/* A conditional instruction may not touch the memory, so a refusal is left to on_access(). */
static bool note_access(struct state *state, const struct op_access *access)
{
	struct op_vm *vm = state->vm;
	state->access_size = access->size;
	if (!access->size)
		return true;
	state->access_start =
		op_access_address(access, op_vm_general(vm, access->base),
				  access->index_form ? op_vm_general(vm, access->index) : 0,
				  vm->isa->arch->word_bytes);
	if (access->loads &&
	    op_memory_touch(&vm->memory, state->access_start, access->size, OP_PAGE_READ) &&
	    !op_vm_note_load(vm, state->access_start, access->size))
		return false;
	if (access->stores &&
	    op_memory_touch(&vm->memory, state->access_start, access->size, OP_PAGE_WRITE))
		op_vm_note_store(vm, state->access_start, access->size);
	return true;
}

/* Unicorn leaves out the instructions of a Thumb IT block whose condition fails. */
static const struct op_emulated_step *step_at(struct state *state, uint64_t address)
{
	while (state->step < state->steps_end) {
		const struct op_emulated_step *step = state->step++;
		if (state->block.key.address + step->offset == address)
			return step;
	}
	return NULL;
}

static void on_instruction(uc_engine *engine, uint64_t address, uint32_t size, void *argument)
{
	(void)engine, (void)size;
	struct state *state = argument;
	const struct op_emulated_step *step = state->result->end ? NULL : step_at(state, address);
	if (!step) {
		end(state, OP_LEDGER_ENDED_INSTRUCTION);
		return;
	}
	state->vm->clocks.blocks = state->result->blocks;
	const bool must_pass = step->notes && state->vm->isa->before_step(state->vm, step);
	if (state->block.intercept && address == state->block.last)
		intercept(state);
	else if (step->kind == OP_STEP_UNKNOWN || must_pass)
		pass(state, address);
	else if (step->kind == OP_STEP_SYSTEM_CALL)
		make_system_call(state, address + step->size);
	else if (!op_taint_step(&state->vm->taint, &step->flow) ||
		 !note_access(state, &step->access))
		end(state, OP_LEDGER_ENDED_UNKNOWN);
}

static void on_exception(uc_engine *engine, uint32_t number, void *argument)
{
	(void)engine, (void)number;
	struct state *state = argument;
	if (!state->answered)
		end(state, OP_LEDGER_ENDED_INSTRUCTION);
	state->answered = false;
}

/* Unicorn widens an access that crosses one of its pages to whole words. */
static bool was_foreseen(const struct state *state, uint64_t address, size_t size)
{
	const uint64_t start = state->access_start;
	const uint64_t stop = start + state->access_size;
	const uint64_t slack = start / SMALLEST_PAGE != (stop - 1) / SMALLEST_PAGE ? 7 : 0;
	return address >= start - slack && address + size <= stop + slack;
}

static void on_access(uc_engine *engine, uc_mem_type type, uint64_t address, int bytes,
		      int64_t value, void *argument)
{
	(void)engine, (void)value;
	struct state *state = argument;
	const size_t size = (size_t)bytes;
	const bool store = type == UC_MEM_WRITE;
	if (store)
		state->spin = (struct spin_watch){ 0 };
	if (state->result->end)
		return;
	if (!op_memory_touch(&state->vm->memory, address, size,
			     store ? OP_PAGE_WRITE : OP_PAGE_READ))
		end(state, OP_LEDGER_ENDED_MEMORY);
	else if (state->access_size) {
		if (!was_foreseen(state, address, size))
			end(state, OP_LEDGER_ENDED_INSTRUCTION);
	} else if (store)
		op_vm_note_store(state->vm, address, size);
	else if (!op_vm_note_load(state->vm, address, size))
		end(state, OP_LEDGER_ENDED_UNKNOWN);
}

/* For memory in no chunk yet, and for each piece of code that is translated. */
static bool on_fault(uc_engine *engine, uc_mem_type type, uint64_t address, int size, int64_t value,
		     void *argument)
{
	(void)engine, (void)value;
	struct state *state = argument;
	const bool code = type == UC_MEM_FETCH_PROT || type == UC_MEM_FETCH_UNMAPPED;
	if (state->result->end || (code && (address & state->vm->isa->signature_bits)))
		return false;
	if (op_memory_touch(&state->vm->memory, address, (size_t)size,
			    code ? OP_PAGE_CODE : OP_PAGE_READ))
		return true;
	end(state, code ? OP_LEDGER_ENDED_GENERATED_CODE : OP_LEDGER_ENDED_MEMORY);
	return false;
}

static struct op_error *add_hooks(uc_engine *engine, struct state *state)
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
			uc_hook_add(engine, &hook, hooks[i].type, hooks[i].callback, state, 1, 0);
		if (failure)
			return op_error_new("cannot hook Unicorn: %s", uc_strerror(failure));
	}
	return NULL;
}

/* Where to go on after Unicorn has stopped by itself. The copy has no keys, so a return address
 * that the real thread signed is still signed. */
static uint64_t go_on(struct state *state)
{
	const struct op_isa *isa = state->vm->isa;
	const uint64_t pc = op_vm_register(state->vm, isa->pc);
	if (!(pc & isa->signature_bits))
		end(state, OP_LEDGER_ENDED_INSTRUCTION);
	return pc & ~isa->signature_bits;
}

static bool is_stale(const struct op_vm *vm)
{
	return vm && vm->memory.stale;
}

static bool fits(const struct op_vm *vm, const struct op_burst_run *run)
{
	return vm && !is_stale(vm) && vm->code_key == run->code_key &&
	       vm->isa->arch->elf_machine == run->registers.machine;
}

static void forget_code(struct op_emulator *emulator)
{
	for (size_t i = 0; i < MOST_VMS; i++)
		op_vm_free(OP_MOVE(emulator->vms[i]));
	for (size_t i = 0; i < OP_COUNT_OF(emulator->caches); i++)
		op_code_cache_release(&emulator->caches[i]);
}

static struct op_error *choose_vm(struct op_emulator *emulator, const struct op_isa *isa,
				  const struct op_burst_run *run)
{
	struct op_code_cache *cache = &emulator->caches[isa->arch->word_bytes == 8];
	if ((cache->isa && cache->isa != isa) ||
	    (!run->after_system_call && op_code_cache_is_full(cache)))
		forget_code(emulator);
	struct op_vm **vms = emulator->vms;
	size_t at = 0;
	while (at < MOST_VMS - 1 && !fits(vms[at], run) && !is_stale(vms[at]))
		at++;
	struct op_vm *vm = vms[at];
	for (; at; at--)
		vms[at] = vms[at - 1];
	vms[0] = vm;
	if (fits(vm, run) && (run->after_system_call || !op_vm_is_full(vm)))
		return NULL;
	op_vm_free(OP_MOVE(vms[0]));
	OP_TRY(op_vm_new(isa, run->code_key, cache, emulator->reader, &vms[0]));
	return add_hooks(vms[0]->engine, &emulator->state);
}

static void run_in_mode(struct op_emulator *emulator, const struct op_burst_run *run,
			size_t fp_mode, struct op_run_result *out)
{
	memset(out, 0, offsetof(struct op_run_result, branches));
	struct state *state = &emulator->state;
	*state = (struct state){ .vm = emulator->vms[0],
				 .result = out,
				 .blocks = run->blocks,
				 .extra_blocks = run->extra_blocks,
				 .most_blocks = OP_MIN(run->most_blocks, OP_BURST_MOST_BLOCKS) };
	uint64_t pc = op_vm_load(state->vm, &run->registers, fp_mode);
	while (!out->end) {
		uc_emu_start(state->vm->engine, pc, 0, 0, 0);
		if (!out->end)
			pc = go_on(state);
	}
}

static void keep_common_start(struct op_run_result *result, const struct op_run_result *other)
{
	size_t same = 0;
	while (same < result->branch_count && same < other->branch_count &&
	       !memcmp(&result->branches[same], &other->branches[same], sizeof *result->branches))
		same++;
	if (same < result->branch_count)
		result->blocks =
			(uint32_t)((result->blocks * (uint64_t)same + result->branch_count - 1) /
				   result->branch_count);
	else if (!result->resume_pc ||
		 (other->resume_pc == result->resume_pc && other->branch_count == same))
		return;
	result->branch_count = same;
	result->resume_pc = 0;
	result->end = other->end == OP_LEDGER_ENDED_TIME ? other->end : OP_LEDGER_ENDED_UNKNOWN;
}

/* The thread's floating-point mode is not known, so only what it does in every mode is certain. */
static void try_other_modes(struct op_emulator *emulator, struct op_burst_run run,
			    struct op_run_result *result)
{
	for (size_t mode = 1; mode < OP_FP_MODE_COUNT; mode++) {
		run.blocks = run.most_blocks = result->blocks + 1;
		op_memory_rewind(&emulator->vms[0]->memory);
		run_in_mode(emulator, &run, mode, &emulator->other_result);
		keep_common_start(result, &emulator->other_result);
	}
}

static struct op_error *run_once(struct op_emulator *emulator, const struct op_isa *isa,
				 const struct op_burst_run *run, struct op_run_result *out)
{
	memset(out, 0, offsetof(struct op_run_result, branches));
	if (run->after_system_call && !fits(emulator->vms[0], run)) {
		out->end = OP_LEDGER_ENDED_SYSTEM_CALL; /* it changed the code */
		return NULL;
	}
	OP_TRY(choose_vm(emulator, isa, run));
	struct op_vm *vm = emulator->vms[0];
	op_memory_begin_run(&vm->memory, run);
	op_clocks_read(&vm->clocks, run);
	if (isa->read_counter)
		isa->read_counter(&vm->clocks);
	run_in_mode(emulator, run, 0, out);
	out->tried_fp_modes = vm->taint.guess_mattered && !run->in_default_fp_mode;
	if (out->tried_fp_modes)
		try_other_modes(emulator, *run, out);
	return NULL;
}

struct op_error *op_emulator_run(struct op_emulator *emulator, const struct op_isa *isa,
				 const struct op_burst_run *run, struct op_run_result *out)
{
	OP_TRY(run_once(emulator, isa, run, out));
	return is_stale(emulator->vms[0]) ? run_once(emulator, isa, run, out) : NULL;
}

struct op_error *op_emulator_new(struct op_page_reader reader, struct op_emulator **out)
{
	*out = calloc(1, sizeof **out);
	if (!*out)
		return op_error_no_memory();
	(*out)->reader = reader;
	return NULL;
}

void op_emulator_free(struct op_emulator *emulator)
{
	if (!emulator)
		return;
	forget_code(emulator);
	free(emulator);
}
