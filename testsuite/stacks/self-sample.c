/* Writes a recording of itself, as perf record --call-graph dwarf -o - would on Arm or AArch64. It
 * runs under QEMU, which has no perf events, so its one sample comes from a signal. Link it
 * statically. */
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

#ifdef __aarch64__
#define MACHINE "aarch64"
#define REGISTERS(context) (context).regs /* and then sp and pc */
enum {
	COUNT = 33,
	SP = 31,
	PC = 32
};
#else
#define MACHINE "armv7l"
#define REGISTERS(context) ((unsigned long *)&(context) + 3) /* arm_r0, and the rest */
enum {
	COUNT = 16,
	SP = 13,
	PC = 15
};
#endif

enum {
	TOOL_ATTR = 64,
	TOOL_FEATURE = 80,
	FEATURE_ARCH = 6,
	STACK_BYTES = 8192
};

extern char __executable_start[], etext[];
static char **arguments;

static void put(uint32_t type, const void *body, size_t size)
{
	const struct perf_event_header header = { type, PERF_RECORD_MISC_USER,
						  sizeof header + size };
	if (write(1, &header, sizeof header) < 0 || write(1, body, size) < 0)
		_exit(1);
}

static void put_head(void)
{
	if (write(1, "PERFILE2\20\0\0\0\0\0\0\0", 16) < 0)
		_exit(1);
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof attr,
		.sample_period = 1000000,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CALLCHAIN |
			       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.exclude_callchain_user = 1,
		.sample_regs_user = (1ULL << COUNT) - 1,
		.sample_stack_user = STACK_BYTES,
	};
	put(TOOL_ATTR, &attr, sizeof attr);
	const struct {
		uint64_t id;
		uint32_t size;
		char text[12];
	} arch = { FEATURE_ARCH, sizeof arch.text, MACHINE };
	put(TOOL_FEATURE, &arch, sizeof arch);
	struct {
		uint32_t pid, tid;
		uint64_t start, length, offset;
		char path[64];
	} mapping = { 1, 1, (uintptr_t)__executable_start, etext - __executable_start, 0, "/bin/" };
	strncat(mapping.path, basename(arguments[0]), 32);
	put(PERF_RECORD_MMAP, &mapping, sizeof mapping);
}

static void take_sample(int signal, siginfo_t *information, void *context)
{
	static struct {
		uint64_t ip;
		uint32_t pid, tid;
		uint64_t chain_length, abi, registers[COUNT], room;
		char stack[STACK_BYTES];
		uint64_t copied;
	} sample = { .pid = 1, .tid = 1, .abi = sizeof(long) / 4, .room = STACK_BYTES };
	const unsigned long *volatile registers =
		(void *)REGISTERS(((ucontext_t *)context)->uc_mcontext);
	for (int i = 0; i < COUNT; i++)
		sample.registers[i] = registers[i];
	sample.ip = registers[PC];
	sample.copied = (uintptr_t)arguments - registers[SP];
	memcpy(sample.stack, (void *)registers[SP], sample.copied);
	put_head();
	put(PERF_RECORD_SAMPLE, &sample, sizeof sample);
	_exit(0);
}

KEPT int leaf(volatile int *nowhere)
{
	return *nowhere + 1;
}

KEPT int middle(int size)
{
	volatile int *volatile room[size];
	room[0] = NULL;
	return leaf(room[0]) + size;
}

KEPT int outer(int size)
{
	return middle(size + 10) * 3;
}

int main(int argc, char **argv)
{
	arguments = argv;
	sigaction(SIGSEGV,
		  &(struct sigaction){ .sa_sigaction = take_sample, .sa_flags = SA_SIGINFO }, NULL);
	return outer(argc) + 1;
}
