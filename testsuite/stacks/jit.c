/* A tiny JIT compiler for x86-64, which names its code in a perf map or a jitdump.
 *
 *	jit map|dump reuse FILLERS   old_code runs for 300 ms; so many other pieces are announced;
 *	                             then new_code runs for 600 ms at the first one's address
 *	jit map|dump frames MS       generated code and assembly, with frames and without
 *	jit none crowd COUNT         so many children, each with a little code that has no name */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

#define FRAME static __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

/* Each piece counts down from its first argument, or calls its second. */
typedef void code_fn(long count, void *next, void *after);
#define COUNT_DOWN "\x48\xff\xcf\x75\xfb"
#define ENTER "\x55\x48\x89\xe5"
#define CALL_NEXT "\x48\x89\xf0\x48\x89\xd6\xff\xd0"

static FILE *list;
static int is_dump;

static uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void open_list(void)
{
	char path[64];
	(void)snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	list = fopen(path, "w+");
	if (!list)
		abort();
	puts(path);
	const uint32_t header[10] = { 0x4a695444, 1, sizeof header, 62, 0, (uint32_t)getpid() };
	if (is_dump && (fwrite(header, sizeof header, 1, list) != 1 || fflush(list) ||
			mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE, fileno(list), 0) == MAP_FAILED))
		abort();
}

static code_fn *load(char *place, const char *name, const char *code)
{
	static uint64_t index;
	const size_t size = strlen(code);
	memcpy(place, code, size); /* NOLINT(bugprone-not-null-terminated-result) */
	if (is_dump) {
		const uint64_t fields[] = { now_ns(),         0,    (uintptr_t)place,
					    (uintptr_t)place, size, index++ };
		const uint32_t head[] = { 0,
					  (uint32_t)(8 + sizeof fields + strlen(name) + 1 + size) };
		(void)fwrite(head, sizeof head, 1, list);
		(void)fwrite(fields, sizeof fields, 1, list);
		(void)fprintf(list, "%s%c%s", name, 0, code);
	} else if (list) {
		(void)fprintf(list, "%p\t%zx\t%s\n", (void *)place, size, name);
	}
	if (list)
		(void)fflush(list);
	return (code_fn *)place;
}

FRAME void run(code_fn *code, void *next, void *after, double ms)
{
	for (const double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)
		code(500000, next, after);
}

/* With a frame pointer, which is what a frameless callee is then left holding. */
FRAME void framed_caller(long count, void *next, void *after)
{
	((code_fn *)next)(count, after, NULL);
	NO_TAIL_CALL();
}

FRAME void compiled_leaf(long count)
{
	while (count--)
		__asm__ volatile("" : "+r"(count));
}

code_fn assembly_leaf, assembly_stub;
__asm__(".text\n"
	".type assembly_leaf, @function\n"
	"assembly_leaf: push %rbx; push %r12; 1: dec %rdi; jnz 1b; pop %r12; pop %rbx; ret\n"
	".size assembly_leaf, . - assembly_leaf\n"
	".type assembly_stub, @function\n"
	"assembly_stub: sub $40, %rsp; call *%rsi; add $40, %rsp; ret\n"
	".size assembly_stub, . - assembly_stub\n");

static void run_frames(char *memory, double ms)
{
	code_fn *outer = load(memory, "jit_outer", ENTER CALL_NEXT "\x5d\xc3");
	code_fn *const inner[] = {
		load(memory + 32, "jit_framed", ENTER COUNT_DOWN "\x5d\xc3"),
		load(memory + 64, "jit_leaf", COUNT_DOWN "\xc3"),
		load(memory + 96, "jit_prologue", "\x55" COUNT_DOWN "\x48\x89\xe5\x5d\xc3"),
		load(memory + 128, "jit_epilogue", ENTER "\x5d" COUNT_DOWN "\xc3"),
		load(memory + 160, "jit_stub", "\x50" CALL_NEXT "\x58\xc3"),
		assembly_leaf,
		assembly_stub,
	};
	const size_t count = sizeof inner / sizeof inner[0];
	for (size_t i = 0; i < count; i++) {
		run(outer, inner[i], compiled_leaf, ms / (double)(2 * count));
		run(framed_caller, inner[i], compiled_leaf, ms / (double)(2 * count));
	}
}

int main(int argc, char **argv)
{
	char *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (argc != 4 || memory == MAP_FAILED)
		return 2;
	const long number = strtol(argv[3], NULL, 10);
	is_dump = !strcmp(argv[1], "dump");
	if (strcmp(argv[1], "none") != 0)
		open_list();
	if (!strcmp(argv[2], "frames"))
		run_frames(memory, (double)number);
	if (!strcmp(argv[2], "reuse")) {
		run(load(memory, "old_code", COUNT_DOWN "\xc3"), NULL, NULL, 300);
		usleep(200000);
		for (long i = 0; i < number; i++)
			load(memory + 64, "filler", "\xc3");
		code_fn *code = load(memory, "new_code", COUNT_DOWN "\xc3");
		usleep(200000);
		run(code, NULL, NULL, 600);
	}
	/* The children stay until the recorder has looked at them. */
	for (long i = 0; !strcmp(argv[2], "crowd") && i < number; i++)
		if (!fork()) {
			run(load(memory, "", COUNT_DOWN "\xc3"), NULL, NULL, 2);
			_exit((int)sleep(1));
		}
	while (wait(NULL) > 0)
		;
	return 0;
}
