/* instructions FORMS.so: runs each x86-64 instruction on this CPU and in the emulator, over awkward
 * operands. The emulator must get the same result or end the burst. Then each operand is made
 * unknown in turn, and whatever depends on it must be unknown too. Prints the instructions that end
 * the burst or go wrong. */
#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/source/bursts/emulator/emulator.h"
#include "daemon/source/bursts/isa/table.h"
#include "daemon/source/bursts/isa/x86.h"
#include "daemon/source/bursts/target/maps.h"
#include "libop/model/ledger.h"

enum {
	TRIALS = 100,
	TRIES_TO_CHANGE_A_RESULT = 16,
	WORDS = 18,
	FLAG_WORDS = 2, /* the last */
	DEFAULT_MXCSR = 0x1f80,
	ROUND_UP = 0x4000,
	FLUSH_RESULTS = 0x8000,
	FLUSH_OPERANDS = 0x40,
};

/* Memory, %xmm0, %xmm1, %rax, %rbx, %rcx, %rdx, the upper halves of %ymm0 and %ymm1, and flags, as
 * forms.s has them. */
struct state {
	_Alignas(32) uint64_t words[WORDS];
};

struct form {
	void *code;
	const char *text;
};

static void (*apply)(struct state *, void *code);
static struct state given, real;
static struct op_maps maps;
static struct op_run_result result;
static unsigned taint_checks;
static bool on_x87;        /* whose stack no real burst ever knows */
static sigjmp_buf refusal; /* by this CPU, of an instruction that it lacks or keeps to the kernel */
static volatile sig_atomic_t running_here;

static uint64_t awkward(unsigned short seed[3])
{
	static const uint64_t values[] = {
		0,
		1,
		7,
		32,
		64,
		0x80,
		0xffff,
		INT32_MAX,
		0x80000000,
		UINT32_MAX,
		INT64_MAX,
		0x8000000000000000,
		0x8000800080008000,
		0x6162006364616261,
		0x6162616261626162,
		/* As doubles: 1, -2.5, 2^31, 2^63, infinity. Then pairs of floats. */
		0x3ff0000000000000,
		0xc004000000000000,
		0x41e0000000000000,
		0x43e0000000000000,
		0x7ff0000000000000,
		0xfff8000000000000,
		0x3fc00000c0200000,
		0x4f0000007f800000,
		0x00800000ffc00000,
	};
	/* Signalling NaNs and the least normal numbers, as doubles and as floats. */
	static const uint64_t for_sse[] = { 0x7ff0000000000123, 0x0010000000000000,
					    0x7f80012300800000, 0x008000007f800456 };
	const uint64_t any = (uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed);
	if (!on_x87 && nrand48(seed) % 8 == 0)
		return for_sse[any % OP_COUNT_OF(for_sse)];
	return nrand48(seed) % 3 ? values[any % OP_COUNT_OF(values)] : any;
}

__attribute__((noipa)) static void differs(void)
{
}

/* Only the emulator runs this. */
static void compare(void *code)
{
	apply(&given, code);
	for (size_t i = 0; i < OP_COUNT_OF(given.words); i++)
		if (((volatile uint64_t *)given.words)[i] != real.words[i])
			differs();
	__asm__ volatile("syscall");
}

/* And this. %xmm15 is unknown, and holds the value that the word has already. */
static void branch_on_result(void *code, size_t input, size_t output)
{
	__asm__ volatile("movq %%xmm15, %0" : "=m"(given.words[input]));
	apply(&given, code);
	if (((volatile uint64_t *)given.words)[output])
		differs();
	__asm__ volatile("syscall");
}

static void fetch(void *self, uint64_t address, struct op_copied_page *out)
{
	(void)self;
	op_maps_fetch(&maps, address, out);
}

static void refuse(int number)
{
	if (!running_here)
		abort();
	running_here = false;
	siglongjmp(refusal, number);
}

static bool run_here(const struct form *form, unsigned mxcsr)
{
	real = given;
	if (sigsetjmp(refusal, 1))
		return false;
	running_here = true;
	__builtin_ia32_ldmxcsr(mxcsr);
	apply(&real, form->code);
	__builtin_ia32_ldmxcsr(DEFAULT_MXCSR);
	running_here = false;
	return true;
}

static void run_ahead(struct op_emulator *emulator, const struct form *form,
		      struct op_registers registers)
{
	static _Alignas(16) uint64_t stack[256];
	registers.machine = EM_X86_64;
	registers.general[4] = (uintptr_t)&stack[255];
	registers.general[7] = (uintptr_t)form->code;
	registers.x87.control = 0x37f;
	registers.x87.tags = 0xffff;
	const struct op_burst_run run = { .registers = registers,
					  .blocks = 1000,
					  .most_blocks = 1000 };
	const struct op_error *failure = op_emulator_run(emulator, &op_isa_x86_64, &run, &result);
	if (failure)
		errx(1, "%s", failure->cause);
}

static bool went_wrong(void)
{
	for (size_t i = 0; i < result.branch_count; i++)
		if (result.branches[i].to == (uintptr_t)differs)
			return true;
	return false;
}

/* This CPU shows which results depend on one word of the input. One of them is tried. */
static bool passes_taint_on(struct op_emulator *emulator, const struct form *form, size_t input,
			    unsigned short seed[3])
{
	for (size_t i = 0; i < WORDS; i++)
		given.words[i] = awkward(seed);
	size_t outputs[WORDS];
	size_t count = 0;
	run_here(form, DEFAULT_MXCSR);
	const struct state first = real;
	for (int tries = 0; tries < TRIES_TO_CHANGE_A_RESULT && !count; tries++) {
		given.words[input] = awkward(seed);
		run_here(form, DEFAULT_MXCSR);
		for (size_t i = 0; i < WORDS; i++)
			if (real.words[i] != first.words[i] &&
			    (i != input || real.words[i] != given.words[i]))
				outputs[count++] = i;
	}
	if (!count)
		return true;
	const size_t output = outputs[(size_t)nrand48(seed) % count];
	struct op_registers registers = { .unknown = OP_UNKNOWN_VECTORS,
					  .pc = (uintptr_t)branch_on_result,
					  .general = { [6] = input, [2] = output } };
	memcpy(&registers.vectors[(size_t)15 * 16], &given.words[input], sizeof *given.words);
	run_ahead(emulator, form, registers);
	if (result.end == OP_LEDGER_ENDED_SYSTEM_CALL)
		printf("wrong: %s takes word %zu for known when %zu is not\n", form->text, output,
		       input);
	taint_checks += result.end == OP_LEDGER_ENDED_UNKNOWN;
	return result.end != OP_LEDGER_ENDED_SYSTEM_CALL;
}

enum decoded {
	RIGHT,
	DECLINED,
	WRONG,
};

static enum decoded try_form(struct op_emulator *emulator, const struct form *form)
{
	static const unsigned modes[] = { 0, ROUND_UP, FLUSH_RESULTS, 0, ROUND_UP, FLUSH_OPERANDS };
	unsigned short seed[3] = { 0 };
	enum decoded decoded = DECLINED;
	on_x87 = op_text_starts_with(form->text, "with_x87");
	for (unsigned trial = 0; trial < TRIALS; trial++) {
		const unsigned mxcsr =
			DEFAULT_MXCSR | modes[trial % (on_x87 ? 2 : OP_COUNT_OF(modes))];
		for (size_t i = 0; i < OP_COUNT_OF(given.words); i++)
			given.words[i] = awkward(seed);
		if (!run_here(form, mxcsr))
			break;
		run_ahead(emulator, form,
			  (struct op_registers){ .pc = (uintptr_t)compare, .fp_control = mxcsr });
		if (went_wrong()) {
			printf("wrong: %s, with MXCSR %x, on", form->text, mxcsr);
			for (size_t i = 0; i < OP_COUNT_OF(given.words) - 2; i++)
				printf(" %" PRIx64, given.words[i]);
			printf("\n");
			return WRONG;
		}
		if (result.end == OP_LEDGER_ENDED_SYSTEM_CALL)
			decoded = RIGHT;
	}
	for (size_t input = 0; decoded == RIGHT && input < WORDS - FLAG_WORDS; input++)
		if (!passes_taint_on(emulator, form, input, seed))
			return WRONG;
	if (decoded == DECLINED)
		printf("declined: %s\n", form->text);
	return decoded;
}

struct skipped_form {
	struct form form;
	uint64_t unknown_words;
};

/* This CPU may lack the instruction, so forms.s says what it writes. */
static bool is_skipped_rightly(struct op_emulator *emulator, const struct skipped_form *skipped)
{
	for (size_t output = 0; output < WORDS - 1; output++) {
		run_ahead(emulator, &skipped->form,
			  (struct op_registers){ .pc = (uintptr_t)branch_on_result,
						 .general = { [6] = WORDS - 1, [2] = output } });
		if (result.end != (skipped->unknown_words >> output & 1
					   ? OP_LEDGER_ENDED_UNKNOWN
					   : OP_LEDGER_ENDED_SYSTEM_CALL)) {
			printf("wrong: %s, about word %zu\n", skipped->form.text, output);
			return false;
		}
	}
	return true;
}

static bool runs_without_avx(void)
{
	static const uint8_t paddb_xmm15_to_xmm1[] = { 0x66, 0x41, 0x0f, 0xfc, 0xcf };
	OP_LOCAL(op_x86_stubs) stubs = { 0 };
	struct op_x86_cpu cpu = { .mxcsr = DEFAULT_MXCSR,
				  .vectors = { [1][15] = 2, [15][15] = 3 } };
	op_x86_run_with_sse(
		op_x86_stub_for(&stubs, paddb_xmm15_to_xmm1, sizeof paddb_xmm15_to_xmm1, -1), &cpu);
	return cpu.vectors[1][15] == 5;
}

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
	if (!library)
		errx(2, "name the library that was built from forms.s");
	apply = dlsym(library, "apply");
	(void)signal(SIGILL, refuse);
	(void)signal(SIGSEGV, refuse);
	OP_SCOPED(op_emulator) emulator = NULL;
	if (!op_maps_read(&maps, getpid(), getpid()) ||
	    op_emulator_new((struct op_page_reader){ .fetch = fetch }, &emulator))
		errx(1, "cannot start");
	unsigned counts[3] = { 0 };
	for (const struct form *form = dlsym(library, "forms"); form->code; form++)
		counts[try_form(emulator, form)]++;
	for (const struct skipped_form *each = dlsym(library, "skipped_forms"); each->form.code;
	     each++)
		counts[is_skipped_rightly(emulator, each) ? RIGHT : WRONG]++;
	counts[runs_without_avx() ? RIGHT : WRONG]++;
	printf("%u right\n%u declined\n%u wrong\n", counts[RIGHT], counts[DECLINED], counts[WRONG]);
	printf("%u unknown\n", taint_checks);
	return counts[WRONG] != 0;
}
