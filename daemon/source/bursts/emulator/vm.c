#include "daemon/source/bursts/emulator/vm.h"

#include <sys/mman.h>

#include "daemon/source/bursts/emulator/vdso.h"

enum {
	MOST_BLOCKS = 50000, /* about 40 MB of translations */
	MOST_STEPS = 8 * MOST_BLOCKS,
	LONGEST_BLOCK = 2 * OP_PAGE_BYTES,
};

static const struct op_instruction_set *const isas[OP_SET_COUNT] = {
	[OP_SET_X86_64] = &op_set_x86_64,
	[OP_SET_AARCH64] = &op_set_aarch64,
	[OP_SET_ARM] = &op_set_arm,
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

void op_lore_release(struct op_lore *lore)
{
	for (size_t i = 0; i < OP_SET_COUNT; i++) {
		op_reader_release(&lore->readers[i][0]);
		op_reader_release(&lore->readers[i][1]);
	}
	op_table_release(&lore->libraries.entries);
	op_table_release(&lore->verdicts);
	op_vec_release(&lore->steps);
	op_x86_stubs_release(&lore->stubs);
}

bool op_lore_is_full(const struct op_lore *lore)
{
	return lore->verdicts.count >= MOST_BLOCKS || lore->steps.count >= MOST_STEPS ||
	       op_x86_stubs_are_full(&lore->stubs);
}

static void number_registers(struct op_replica *replica)
{
	for (const struct op_register_run *run = replica->isa->registers; run->count; run++) {
		const size_t first = (run->offset - offsetof(struct op_registers, general)) / 8;
		for (int i = 0; first < OP_COUNT_OF(replica->general_ids) && i < run->count; i++)
			replica->general_ids[first + (size_t)i] = run->first + i;
	}
}

struct op_error *op_replica_new(const struct op_leg *leg, struct op_lore *lore,
				struct op_page_source source, struct op_replica **out)
{
	OP_SCOPED(op_replica) replica = calloc(1, sizeof *replica);
	if (!replica)
		return op_error_no_memory();
	replica->isa_id = (enum op_set_id)leg->registers.isa;
	replica->isa = isas[replica->isa_id];
	replica->code_key = leg->code_key;
	replica->lore = lore;
	number_registers(replica);

	uc_err failure = uc_open(replica->isa->arch, replica->isa->mode, &replica->engine);
	if (!failure)
		failure = uc_ctl_set_cpu_model(replica->engine, replica->isa->cpu_model);
	if (!failure) /* with no exits, no address ends a run, and none is translated afresh */
		failure = uc_ctl_exits_enable(replica->engine);
	if (!failure)
		failure = uc_context_alloc(replica->engine, &replica->pristine);
	if (!failure)
		failure = uc_context_save(replica->engine, replica->pristine);
	if (failure)
		return op_error_new("cannot start Unicorn: %s", uc_strerror(failure));
	replica->memory = (struct op_memory){ .engine = replica->engine, .source = source };
	*out = OP_MOVE(replica);
	return NULL;
}

void op_replica_free(struct op_replica *replica)
{
	if (!replica)
		return;
	if (replica->pristine)
		uc_context_free(replica->pristine);
	if (replica->engine)
		uc_close(replica->engine);
	op_memory_release(&replica->memory);
	op_table_release(&replica->stand_ins.table);
	op_vec_release(&replica->stand_ins.bases);
	op_table_release(&replica->blocks);
	op_table_release(&replica->x86.instructions);
	free(replica);
}

bool op_replica_is_full(const struct op_replica *replica)
{
	return replica->blocks.count >= MOST_BLOCKS || op_memory_is_full(&replica->memory);
}

uint64_t op_replica_register(const struct op_replica *replica, int id)
{
	uint64_t value = 0;
	uc_reg_read(replica->engine, id, &value);
	return value;
}

uint64_t op_replica_general(const struct op_replica *replica, unsigned number)
{
	return op_replica_register(replica, replica->general_ids[number]);
}

void op_replica_set_general(struct op_replica *replica, unsigned number, uint64_t value)
{
	uc_reg_write(replica->engine, replica->general_ids[number], &value);
}

bool op_replica_note_load(struct op_replica *replica, uint64_t address, size_t size)
{
	return op_taint_load(&replica->taint, op_memory_taint(&replica->memory, address, size));
}

void op_replica_note_store(struct op_replica *replica, uint64_t address, size_t size)
{
	unsigned bits = replica->taint.result;
	if (replica->taint.flow->keeps & OP_PLACE_MEMORY)
		bits |= op_memory_taint(&replica->memory, address, size);
	op_memory_set_taint(&replica->memory, address, size, bits);
}

static struct op_taint first_taint(const struct op_instruction_set *isa, uint64_t unknown)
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
uint64_t op_replica_load(struct op_replica *replica, const struct op_registers *registers,
			 size_t fp_mode)
{
	const struct op_instruction_set *isa = replica->isa;
	struct op_registers from = *registers;
	if (from.unknown & OP_UNKNOWN_VECTORS) {
		memset(&from.x87, 0, sizeof from.x87);
		from.x87.control = isa->fp_modes[fp_mode].x87_control;
		from.fp_control = isa->fp_modes[fp_mode].fp_control;
	}
	uc_context_restore(replica->engine, replica->pristine);
	const uint64_t start = isa->prepare(replica->engine, &from);
	for (const struct op_register_run *run = isa->registers; run->count; run++)
		for (int i = 0; i < run->count; i++)
			uc_reg_write(replica->engine, run->first + i,
				     (const char *)&from + run->offset + (size_t)i * run->stride);
	replica->taint = first_taint(isa, from.unknown);
	return start;
}

uint64_t op_replica_fingerprint(const struct op_replica *replica)
{
	struct op_registers now = { 0 };
	for (const struct op_register_run *run = replica->isa->registers; run->count; run++)
		for (int i = 0; i < run->count; i++)
			uc_reg_read(replica->engine, run->first + i,
				    (char *)&now + run->offset + (size_t)i * run->stride);
	return op_checksum_of(&now, sizeof now);
}

static void find_stand_ins(struct op_replica *replica)
{
	struct op_memory *memory = &replica->memory;
	while (memory->new_code.count && !memory->too_late) {
		const struct op_code_page page = memory->new_code.items[--memory->new_code.count];
		op_error_free(page.file ? op_libraries_find(&replica->lore->libraries, replica->isa,
							    memory,
							    replica->lore->readers[replica->isa_id],
							    page, &replica->stand_ins)
					: op_vdso_find(memory, page.address, &replica->stand_ins));
		if (memory->too_late) /* for the next burst */
			op_error_free(op_vec_push(&memory->new_code, page));
	}
}

static bool judge(struct op_replica *replica, const struct op_emulated_block_key *key,
		  const uint8_t *code, struct op_block_verdict *verdict)
{
	struct op_lore *lore = replica->lore;
	struct op_reader *reader = &lore->readers[replica->isa_id][key->thumb];
	verdict->first_step = (uint32_t)lore->steps.count;
	for (uint32_t at = 0; at < key->size;) {
		struct op_emulated_step step = replica->isa->examine(
			reader, code + at, key->size - at, key->address + at, key->thumb);
		step.offset = (uint16_t)at;
		OP_SCOPED(op_error) err = op_vec_push(&lore->steps, step);
		if (err)
			return false;
		if (step.kind != OP_STEP_PLAIN && step.kind != OP_STEP_BRANCH &&
		    step.kind != OP_STEP_JUMP && step.kind != OP_STEP_REPEAT)
			break;
		at += step.size;
	}
	verdict->step_count = (uint32_t)lore->steps.count - verdict->first_step;
	return true;
}

/* A block that cannot be examined is left with no steps. */
static void examine(struct op_replica *replica, struct op_emulated_block *block)
{
	const struct op_emulated_block_key *key = &block->key;
	uint8_t code[LONGEST_BLOCK];
	if (!key->size || key->size > sizeof code ||
	    !op_memory_read(&replica->memory, key->address, code, key->size))
		return;
	struct op_lore *lore = replica->lore;
	const struct op_block_verdict_key bytes = { op_digest_of(code, key->size), replica->isa_id,
						    key->thumb };
	struct op_block_verdict *verdict = op_table_put(&lore->verdicts, &bytes);
	if (!verdict || (!verdict->step_count && !judge(replica, key, code, verdict)))
		return;
	block->first_step = verdict->first_step;
	while (block->step_count < verdict->step_count && !block->stand_in) {
		const struct op_emulated_step *step =
			&lore->steps.items[block->first_step + block->step_count++];
		block->last = key->address + step->offset;
		block->kind = step->kind;
		const struct op_stand_in *found =
			op_table_find(&replica->stand_ins.table, &block->last);
		block->stand_in = found ? found->routine : NULL;
	}
}

const struct op_emulated_block *op_replica_block(struct op_replica *replica, uint64_t address,
						 uint32_t size)
{
	size_t mode = 0;
	if (replica->isa_id == OP_SET_ARM)
		uc_query(replica->engine, UC_QUERY_MODE, &mode);
	const struct op_emulated_block_key key = { address, size, !!(mode & UC_MODE_THUMB) };
	struct op_emulated_block *block = op_table_find(&replica->blocks, &key);
	if (block && block->confirmed_in == replica->memory.leg)
		return block;
	if (!op_memory_touch(&replica->memory, address, OP_MAX(size, 1U), OP_PAGE_CODE))
		return NULL;
	if (block) {
		block->confirmed_in = replica->memory.leg;
		return block;
	}
	find_stand_ins(replica);
	if (replica->memory.too_late || !(block = op_table_put(&replica->blocks, &key)))
		return NULL;
	examine(replica, block);
	return block;
}
