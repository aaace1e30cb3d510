#include "daemon/source/bursts/emulator/calls.h"

#include "daemon/source/bursts/emulator/vm.h"

bool op_call_store(struct op_emulated_call *call, uint64_t address, const void *bytes, size_t size,
		   unsigned taint)
{
	if (!op_memory_write(call->memory, address, bytes, size))
		return false;
	op_memory_set_taint(call->memory, address, size, taint);
	return true;
}

static bool read_known(struct op_vm *vm, unsigned number, uint64_t *out)
{
	const struct op_place_set places = { .general = vm->isa->register_places << number };
	*out = op_vm_general(vm, number);
	return op_taint_allows(&vm->taint, op_taint_of(&vm->taint, places));
}

static enum op_ledger_item run(struct op_vm *vm, const struct op_emulated_routine *routine)
{
	const struct op_isa *isa = vm->isa;
	uint64_t argument[OP_MOST_ARGUMENTS] = { 0 };
	for (size_t i = 0; i < routine->argument_count; i++)
		if (!read_known(vm, isa->arguments[i], &argument[i]))
			return OP_LEDGER_ENDED_UNKNOWN;
	struct op_emulated_call call = { .memory = &vm->memory,
					 .clocks = &vm->clocks,
					 .word_bytes = isa->arch->word_bytes };
	uint64_t result = 0;
	const bool done = routine->run(&call, argument, &result);
	if (!op_taint_allows(&vm->taint, call.taint))
		return OP_LEDGER_ENDED_UNKNOWN;
	if (!done)
		return OP_LEDGER_ENDED_MEMORY;
	op_vm_set_general(vm, isa->result, result);
	op_taint_apply(
		&vm->taint,
		(struct op_data_flow){ .reads.general = call.result_unknown ? OP_PLACE_MACHINE : 0,
				       .writes.general = isa->register_places << isa->result });
	return 0;
}

static enum op_ledger_item take_return_address(struct op_vm *vm, uint64_t *out)
{
	const struct op_isa *isa = vm->isa;
	if (isa->link)
		return read_known(vm, isa->link, out) ? 0 : OP_LEDGER_ENDED_UNKNOWN;
	uint64_t stack;
	if (!read_known(vm, isa->stack_pointer, &stack))
		return OP_LEDGER_ENDED_UNKNOWN;
	if (!op_memory_read(&vm->memory, stack, out, sizeof *out))
		return OP_LEDGER_ENDED_MEMORY;
	if (!op_taint_allows(&vm->taint, op_memory_taint(&vm->memory, stack, sizeof *out)))
		return OP_LEDGER_ENDED_UNKNOWN;
	op_vm_set_general(vm, isa->stack_pointer, stack + sizeof *out);
	return 0;
}

enum op_ledger_item op_call_routine(struct op_vm *vm, const struct op_emulated_routine *routine,
				    uint64_t *caller)
{
	const enum op_ledger_item why = run(vm, routine);
	return why ? why : take_return_address(vm, caller);
}

bool op_call_system(struct op_vm *vm)
{
	const struct op_isa *isa = vm->isa;
	uint64_t number;
	if (!read_known(vm, isa->call_number, &number))
		return false;
	const struct op_answered_call *call = isa->answered_calls;
	while (call->routine && call->number != number)
		call++;
	if (!call->routine || run(vm, call->routine))
		return false;
	vm->taint.unknown.general |= isa->call_clobbers;
	return true;
}
