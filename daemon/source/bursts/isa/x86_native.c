/* Unicorn 2.0 has no AVX, but an x86-64 thread is only ever profiled on the CPU that runs it. So
 * that CPU computes the instruction for us, on copies of its registers and its memory operand. */
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "daemon/source/bursts/isa/x86.h"

enum {
	MOST_STUBS = 32768,
	STUB_BYTES = 32,
	ARENA_BYTES = OP_PAGE_BYTES + MOST_STUBS * STUB_BYTES,
	DEFAULT_MXCSR = 0x1f80,
	RET = 0xc3,
	MODRM_REGISTER_FIELD = 0x38,
	MODRM_RIP_RELATIVE = 5,
};

#ifdef __x86_64__
_Static_assert(offsetof(struct op_x86_cpu, vectors) == 144, "as the assembly has it");

/* The stack holds the stub, our own MXCSR, and `cpu`. A CPU without AVX has only the lower halves.
 */
__asm__(".pushsection .text\n"
	".macro runner name, move, vector\n"
	".globl \\name\n .hidden \\name\n"
	".type \\name, @function\n"
	"\\name:\n"
	".irp r, rbx, rbp, r12, r13, r14, r15, rsi, rax, rdi\n push %\\r\n .endr\n"
	"stmxcsr 8(%rsp)\n"
	"ldmxcsr 136(%rsi)\n"
	".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
	"\\move 144+32*\\n(%rsi), %\\vector\\n\n"
	".endr\n"
	"pushq 128(%rsi)\n popfq\n"
	".irp n, 8,9,10,11,12,13,14,15\n mov 8*\\n(%rsi), %r\\n\n .endr\n"
	"mov (%rsi), %rax\n mov 8(%rsi), %rcx\n mov 16(%rsi), %rdx\n mov 24(%rsi), %rbx\n"
	"mov 40(%rsi), %rbp\n mov 56(%rsi), %rdi\n mov 48(%rsi), %rsi\n"
	"call *(%rsp)\n"
	"mov %rsi, (%rsp)\n mov 16(%rsp), %rsi\n"
	"pushfq\n popq 128(%rsi)\n"
	"mov %rax, (%rsi)\n mov %rcx, 8(%rsi)\n mov %rdx, 16(%rsi)\n mov %rbx, 24(%rsi)\n"
	"mov %rbp, 40(%rsi)\n mov %rdi, 56(%rsi)\n popq 48(%rsi)\n"
	".irp n, 8,9,10,11,12,13,14,15\n mov %r\\n, 8*\\n(%rsi)\n .endr\n"
	".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
	"\\move %\\vector\\n, 144+32*\\n(%rsi)\n"
	".endr\n"
	".ifc \\vector, ymm\n vzeroupper\n .endif\n"
	"ldmxcsr (%rsp)\n"
	".irp r, rax, rax, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n"
	"ret\n"
	".size \\name, . - \\name\n"
	".endm\n"
	"runner op_x86_run_with_avx, vmovdqu, ymm\n"
	"runner op_x86_run_with_sse, movdqu, xmm\n"
	".purgem runner\n"
	".popsection");

void op_x86_stub_run(const void *stub, struct op_x86_cpu *cpu)
{
	if (__builtin_cpu_supports("avx"))
		op_x86_run_with_avx(stub, cpu);
	else
		op_x86_run_with_sse(stub, cpu);
}
#else
void op_x86_stub_run(const void *stub, struct op_x86_cpu *cpu)
{
	(void)stub, (void)cpu;
	abort(); /* none is ever made */
}
#endif

static sigjmp_buf refusal;

static void on_refusal(int number)
{
	siglongjmp(refusal, number);
}

/* A program may try an instruction to learn whether the CPU has it. */
static bool cpu_accepts(const void *stub)
{
	struct sigaction old;
	if (sigaction(SIGILL, &(struct sigaction){ .sa_handler = on_refusal }, &old))
		return false;
	volatile bool accepted = false;
	if (!sigsetjmp(refusal, 1)) {
		op_x86_stub_run(stub, &(struct op_x86_cpu){ .mxcsr = DEFAULT_MXCSR });
		accepted = true;
	}
	sigaction(SIGILL, &old, NULL);
	return accepted;
}

static bool has_room(struct op_x86_stubs *stubs)
{
	if (!stubs->arena && op_arch_of_this_program() == &op_arch_x86_64) {
		void *arena = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		stubs->arena = arena == MAP_FAILED ? NULL : arena;
	}
	return stubs->arena && !op_x86_stubs_are_full(stubs);
}

const void *op_x86_stub_for(struct op_x86_stubs *stubs, const uint8_t *head, size_t head_size,
			    int immediate)
{
	struct op_x86_stub_key key = { 0 };
	int32_t distance = 0;
	const bool uses_memory = head[head_size - 1] < 0xc0;
	const size_t size = head_size + (uses_memory ? sizeof distance : 0) + (immediate >= 0);
	if (size >= OP_X86_LONGEST)
		return NULL;
	memcpy(key.bytes, head, head_size);
	if (uses_memory)
		key.bytes[head_size - 1] =
			(head[head_size - 1] & MODRM_REGISTER_FIELD) | MODRM_RIP_RELATIVE;
	if (immediate >= 0)
		key.bytes[size - 1] = (uint8_t)immediate;
	struct op_x86_stub *stub = op_table_find(&stubs->table, &key);
	if (stub)
		return stub->code;
	if (!has_room(stubs) || !(stub = op_table_put(&stubs->table, &key)))
		return NULL;

	uint8_t *code = stubs->arena + OP_PAGE_BYTES + (stubs->table.count - 1) * STUB_BYTES;
	memset(code, RET, STUB_BYTES);
	memcpy(code, key.bytes, size);
	distance = (int32_t)(stubs->arena - (code + size));
	if (uses_memory)
		memcpy(code + head_size, &distance, sizeof distance);
	stub->code = cpu_accepts(code) ? code : NULL;
	return stub->code;
}

bool op_x86_stubs_are_full(const void *self)
{
	const struct op_x86_stubs *stubs = self;
	return stubs->table.count >= MOST_STUBS;
}

void op_x86_stubs_release(void *self)
{
	struct op_x86_stubs *stubs = self;
	if (stubs->arena)
		munmap(stubs->arena, ARENA_BYTES);
	stubs->arena = NULL;
	op_table_release(&stubs->table);
}
