/* What the conventions of Go 1.17 and later tell of an x86-64 thread, where a perf sample does not.
 * R14 points to the goroutine, which thread-local storage also holds, and XMM15 is zero. */
#include "daemon/source/bursts/isa/x86.h"

/* Offsets in the runtime's `g`, a goroutine, and `m`, a thread. */
enum {
	G_STACK_LOW = 0,
	G_STACK_HIGH = 8,
	G_THREAD = 48,
	M_SYSTEM_GOROUTINE = 0,
	M_FIRST_TLS = 0x80, /* m.tls is here or a word later, by version */
	M_LAST_TLS = 0x88,

	GOROUTINE_REGISTER = 14,
	ZERO_REGISTER = 15,
};

/* CMP 16(%r14), with %rsp or %r12. */
bool op_go_is_prologue(const uint8_t *instruction, size_t size)
{
	return size == 4 && (instruction[0] == 0x49 || instruction[0] == 0x4d) &&
	       !memcmp(instruction + 1, "\x3b\x66\x10", 3);
}

/* 0 if it is not known. The burst does not need the page, so a refusal does not end it. */
static uint64_t word_at(struct op_memory *memory, uint64_t address)
{
	const bool too_late = memory->too_late;
	uint64_t word;
	const bool known = address >= OP_PAGE_BYTES && address < UINT64_C(1) << 47 &&
			   op_memory_read(memory, address, &word, sizeof word) &&
			   !op_memory_taint(memory, address, sizeof word);
	memory->too_late = too_late;
	return known ? word : 0;
}

static bool names_goroutine_of(struct op_memory *memory, uint64_t thread, uint64_t field)
{
	return word_at(memory, word_at(memory, thread + field) + G_THREAD) == thread;
}

/* The `m` of the goroutine whose stack is in use; 0 if R14 points to none. */
static uint64_t find_thread(struct op_vm *vm)
{
	struct op_memory *memory = &vm->memory;
	const uint64_t goroutine = op_vm_general(vm, GOROUTINE_REGISTER);
	const uint64_t stack = op_vm_general(vm, OP_X86_RSP);
	if (goroutine % 8 || stack >= word_at(memory, goroutine + G_STACK_HIGH) ||
	    stack < word_at(memory, goroutine + G_STACK_LOW))
		return 0;
	const uint64_t thread = word_at(memory, goroutine + G_THREAD);
	return thread && names_goroutine_of(memory, thread, M_SYSTEM_GOROUTINE) ? thread : 0;
}

void op_go_enter_function(struct op_vm *vm)
{
	const uint64_t lanes = OP_X86_LANES(ZERO_REGISTER, 7);
	if (!(vm->taint.unknown.vectors & lanes) || !find_thread(vm))
		return;
	uc_reg_write(vm->engine, UC_X86_REG_XMM15, (const uint64_t[2]){ 0 });
	op_taint_apply(&vm->taint, (struct op_data_flow){ .writes.vectors = lanes });
}

/* With cgo, the C library owns the thread pointer, and m.tls stays empty. */
void op_go_find_thread_pointer(struct op_vm *vm)
{
	const uint64_t thread =
		vm->taint.unknown.general & OP_PLACE_THREAD_POINTER ? find_thread(vm) : 0;
	for (uint64_t field = M_FIRST_TLS; thread && field <= M_LAST_TLS; field += 8)
		if (names_goroutine_of(&vm->memory, thread, field)) {
			const uint64_t base = thread + field + 8;
			uc_reg_write(vm->engine, UC_X86_REG_FS_BASE, &base);
			vm->taint.unknown.general &= ~OP_PLACE_THREAD_POINTER;
			return;
		}
}
