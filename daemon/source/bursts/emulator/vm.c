#include "daemon/source/bursts/emulator/vm.h"

#include <sys/mman.h>

enum {
	MOST_BLOCKS = 50000, /* about 40 MB of translations */
	MOST_STEPS = 8 * MOST_BLOCKS,
	LONGEST_BLOCK = 2 * OP_PAGE_BYTES,
};

#if defined __GLIBC__ && defined __LP64__
/* Unicorn 2.0 maps a gigabyte for its translations, has no setting for that, and exits when a board
 * with less memory refuses. It maps through this name, which we take over; we use little of it. */
void *op_map_unreserved(void *address, size_t size, int protection, int flags, int fd,
			off_t offset) __asm__("mmap64");

void *op_map_unreserved(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	return mmap(address, size, protection, flags | MAP_NORESERVE, fd, offset);
}
#endif

static void free_state(const struct op_isa_state *kind, void *state)
{
	if (state)
		kind->release(state);
	free(state);
}

/* False without memory. */
static bool make_state(const struct op_isa_state *kind, void **state)
{
	return *state || !kind->bytes || (*state = calloc(1, kind->bytes));
}

void op_code_cache_release(struct op_code_cache *cache)
{
	op_disassembler_release(&cache->disassemblers[0]);
	op_disassembler_release(&cache->disassemblers[1]);
	op_table_release(&cache->libraries.entries);
	op_table_release(&cache->decoded);
	op_vec_release(&cache->steps);
	if (cache->isa)
		free_state(&cache->isa->shared_state, OP_MOVE(cache->own));
	cache->isa = NULL;
}

bool op_code_cache_is_full(const struct op_code_cache *cache)
{
	return cache->decoded.count >= MOST_BLOCKS || cache->steps.count >= MOST_STEPS ||
	       (cache->own && cache->isa->shared_state.is_full(cache->own));
}

static void number_registers(struct op_vm *vm)
{
	for (const struct op_register_range *range = vm->isa->registers; range->count; range++) {
		const size_t first = (range->offset - offsetof(struct op_registers, general)) / 8;
		for (int i = 0; first < OP_COUNT_OF(vm->general_ids) && i < range->count; i++)
			vm->general_ids[first + (size_t)i] = range->first + i;
	}
}

struct op_error *op_vm_new(const struct op_isa *isa, uint64_t code_key, struct op_code_cache *cache,
			   struct op_page_reader reader, struct op_vm **out)
{
	OP_SCOPED(op_vm) vm = calloc(1, sizeof *vm);
	if (!vm)
		return op_error_no_memory();
	vm->isa = cache->isa = isa;
	vm->code_key = code_key;
	vm->cache = cache;
	if (!make_state(&isa->vm_state, &vm->own) || !make_state(&isa->shared_state, &cache->own))
		return op_error_no_memory();
	number_registers(vm);

	uc_err failure = uc_open(isa->unicorn_arch, isa->unicorn_mode, &vm->engine);
	if (!failure)
		failure = uc_ctl_set_cpu_model(vm->engine, vm->isa->cpu_model);
	if (!failure) /* with no exits, no address ends a run, and none is translated afresh */
		failure = uc_ctl_exits_enable(vm->engine);
	if (!failure)
		failure = uc_context_alloc(vm->engine, &vm->pristine);
	if (!failure)
		failure = uc_context_save(vm->engine, vm->pristine);
	if (failure)
		return op_error_new("cannot start Unicorn: %s", uc_strerror(failure));
	vm->memory = (struct op_memory){ .engine = vm->engine, .reader = reader };
	*out = OP_MOVE(vm);
	return NULL;
}

void op_vm_free(struct op_vm *vm)
{
	if (!vm)
		return;
	if (vm->pristine)
		uc_context_free(vm->pristine);
	if (vm->engine)
		uc_close(vm->engine);
	op_memory_release(&vm->memory);
	op_table_release(&vm->intercepts.table);
	op_vec_release(&vm->intercepts.bases);
	op_table_release(&vm->blocks);
	free_state(&vm->isa->vm_state, vm->own);
	free(vm);
}

bool op_vm_is_full(const struct op_vm *vm)
{
	return vm->blocks.count >= MOST_BLOCKS || op_memory_is_full(&vm->memory);
}

uint64_t op_vm_register(const struct op_vm *vm, int id)
{
	uint64_t value = 0;
	uc_reg_read(vm->engine, id, &value);
	return value;
}

uint64_t op_vm_general(const struct op_vm *vm, unsigned number)
{
	return op_vm_register(vm, vm->general_ids[number]);
}

void op_vm_set_general(struct op_vm *vm, unsigned number, uint64_t value)
{
	uc_reg_write(vm->engine, vm->general_ids[number], &value);
}

bool op_vm_note_load(struct op_vm *vm, uint64_t address, size_t size)
{
	return op_taint_load(&vm->taint, op_memory_taint(&vm->memory, address, size));
}

void op_vm_note_store(struct op_vm *vm, uint64_t address, size_t size)
{
	unsigned bits = vm->taint.result;
	if (vm->taint.flow->keeps & OP_PLACE_MEMORY)
		bits |= op_memory_taint(&vm->memory, address, size);
	op_memory_set_taint(&vm->memory, address, size, bits);
}

static struct op_taint first_taint(const struct op_isa *isa, uint64_t unknown)
{
	static const struct op_data_flow nothing;
	struct op_taint taint = { .unknown = { OP_PLACE_MACHINE, isa->unread_vectors },
				  .flow = &nothing };
	if (unknown & OP_UNKNOWN_VECTORS) {
		taint.unknown.general |= OP_PLACE_FP_STATUS | OP_PLACE_FP_FLAGS;
		taint.unknown.vectors = UINT64_MAX;
		taint.guessed.general = OP_PLACE_FP_MODE;
	}
	if (unknown & OP_UNKNOWN_THREAD_POINTER)
		taint.unknown.general |= OP_PLACE_THREAD_POINTER;
	if (unknown & OP_UNKNOWN_FLAGS)
		taint.unknown.general |= OP_PLACE_FLAGS | OP_PLACE_CARRY | OP_PLACE_LANE_FLAGS;
	if (unknown & OP_UNKNOWN_GS_BASE)
		taint.unknown.general |= OP_PLACE_GS_BASE;
	return taint;
}

/* Starting from the pristine state clears Arm's exclusive monitor, as stopping the thread did. */
uint64_t op_vm_load(struct op_vm *vm, const struct op_registers *registers, size_t fp_mode)
{
	const struct op_isa *isa = vm->isa;
	struct op_registers from = *registers;
	if (from.unknown & OP_UNKNOWN_VECTORS) {
		memset(&from.x87, 0, sizeof from.x87);
		from.x87.control = isa->fp_modes[fp_mode].x87_control;
		from.fp_control = isa->fp_modes[fp_mode].fp_control;
	}
	uc_context_restore(vm->engine, vm->pristine);
	const uint64_t start = isa->prepare(vm->engine, &from);
	for (const struct op_register_range *range = isa->registers; range->count; range++)
		for (int i = 0; i < range->count; i++)
			uc_reg_write(vm->engine, range->first + i,
				     (const char *)&from + range->offset +
					     (size_t)i * range->stride);
	vm->taint = first_taint(isa, from.unknown);
	if (isa->before_run)
		isa->before_run(vm);
	return start;
}

uint64_t op_vm_fingerprint(const struct op_vm *vm)
{
	struct op_registers now = { 0 };
	for (const struct op_register_range *range = vm->isa->registers; range->count; range++)
		for (int i = 0; i < range->count; i++)
			uc_reg_read(vm->engine, range->first + i,
				    (char *)&now + range->offset + (size_t)i * range->stride);
	return op_checksum_of(&now, sizeof now);
}

static void find_intercepts(struct op_vm *vm)
{
	struct op_memory *memory = &vm->memory;
	while (memory->new_code.count && !memory->too_late) {
		const struct op_code_page page = memory->new_code.items[--memory->new_code.count];
		op_error_free(page.file ? op_libraries_find(&vm->cache->libraries, vm->isa, memory,
							    vm->cache->disassemblers, page,
							    &vm->intercepts)
					: op_vdso_find(memory, page.address, &vm->intercepts));
		if (memory->too_late) /* for the next burst */
			op_error_free(op_vec_push(&memory->new_code, page));
	}
}

static bool decode_block(struct op_vm *vm, const struct op_emulated_block_key *key,
			 const uint8_t *code, struct op_decoded_block *decoded)
{
	struct op_code_cache *cache = vm->cache;
	struct op_disassembler *disassembler = &cache->disassemblers[key->thumb];
	decoded->first_step = (uint32_t)cache->steps.count;
	for (uint32_t at = 0; at < key->size;) {
		struct op_emulated_step step = vm->isa->examine(
			disassembler, code + at, key->size - at, key->address + at, key->thumb);
		step.offset = (uint16_t)at;
		OP_SCOPED(op_error) err = op_vec_push(&cache->steps, step);
		if (err)
			return false;
		if (step.kind != OP_STEP_PLAIN && step.kind != OP_STEP_BRANCH &&
		    step.kind != OP_STEP_JUMP && step.kind != OP_STEP_REPEAT)
			break;
		at += step.size;
	}
	decoded->step_count = (uint32_t)cache->steps.count - decoded->first_step;
	return true;
}

/* A block that cannot be examined is left with no steps. */
static void examine(struct op_vm *vm, struct op_emulated_block *block)
{
	const struct op_emulated_block_key *key = &block->key;
	uint8_t code[LONGEST_BLOCK];
	if (!key->size || key->size > sizeof code ||
	    !op_memory_read(&vm->memory, key->address, code, key->size))
		return;
	struct op_code_cache *cache = vm->cache;
	const struct op_decoded_block_key bytes = { op_digest_of(code, key->size), key->thumb };
	struct op_decoded_block *decoded = op_table_put(&cache->decoded, &bytes);
	if (!decoded || (!decoded->step_count && !decode_block(vm, key, code, decoded)))
		return;
	block->first_step = decoded->first_step;
	while (block->step_count < decoded->step_count && !block->intercept) {
		const struct op_emulated_step *step =
			&cache->steps.items[block->first_step + block->step_count++];
		block->last = key->address + step->offset;
		block->kind = step->kind;
		const struct op_intercept *found =
			op_table_find(&vm->intercepts.table, &block->last);
		block->intercept = found ? found->routine : NULL;
	}
}

const struct op_emulated_block *op_vm_block(struct op_vm *vm, uint64_t address, uint32_t size)
{
	size_t mode = 0;
	if (vm->isa->arch->has_thumb)
		uc_query(vm->engine, UC_QUERY_MODE, &mode);
	const struct op_emulated_block_key key = { address, size, !!(mode & UC_MODE_THUMB) };
	struct op_emulated_block *block = op_table_find(&vm->blocks, &key);
	if (block && block->confirmed_in == vm->memory.run)
		return block;
	if (!op_memory_touch(&vm->memory, address, OP_MAX(size, 1U), OP_PAGE_CODE))
		return NULL;
	if (block) {
		block->confirmed_in = vm->memory.run;
		return block;
	}
	find_intercepts(vm);
	if (vm->memory.too_late || !(block = op_table_put(&vm->blocks, &key)))
		return NULL;
	examine(vm, block);
	return block;
}
