/* Compares bursts with what a thread then really does, instruction by instruction.
 *
 *	truth step BURSTS PROGRAM [ARGUMENT...]    by single-stepping it
 *	truth replay SNAPSHOTS TRACE               with qemu-user's trace of `kinds KIND COUNT`
 *
 * With --unknown first, the emulator is given only what a perf sample has, and nonsense for the
 *rest. --unknown=all takes the thread pointer away too.
 *
 * Prints how many branches were confirmed. Fails at the first that is wrong or missing. */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "daemon/source/bursts/emulator/emulator.h"
#include "daemon/source/bursts/isa/table.h"
#include "daemon/source/bursts/target/scan.h"
#include "testsuite/branches/kinds.h"
#include "testsuite/branches/native.h"

#define IT_STATE 0x0600fc00U
#define ARM_FLAGS 0xf00f0000U

enum {
	BLOCKS = 300,
	MOST_STEPS_IN_A_ROUTINE = 5000,
};

static struct op_page_reader reader;
static struct op_emulator *emulator;
static struct op_run_result result;
static struct op_disassembler disassembler;
static struct op_maps maps;       /* of a live thread */
static uint64_t (*next_pc)(void); /* 0 when no more is known */
static uint64_t hidden;           /* enum op_unknown_state */
static unsigned bursts, confirmed, full, intercepts;

static uint64_t instruction_size(const struct op_registers *start, uint64_t pc, bool thumb)
{
	if (start->machine != EM_X86_64 && !thumb)
		return 4;
	static struct op_copied_page page;
	static uint8_t code[2 * OP_PAGE_BYTES];
	static uint64_t cached;
	const size_t at = pc % OP_PAGE_BYTES;
	for (size_t half = 0; cached != pc - at && half < sizeof code; half += OP_PAGE_BYTES) {
		reader.fetch(NULL, pc - at + half, &page);
		memcpy(code + half, page.bytes, OP_PAGE_BYTES);
	}
	cached = pc - at;
	if (thumb)
		return code[at + 1] >= 0xe8 ? 4 : 2;
	return op_isa_x86_64.examine(&disassembler, code + at, 15, pc, false).size;
}

/* False if the real run ends first. */
static bool confirm(const struct op_registers *start, const struct op_taken_branch *branch,
		    uint64_t pc)
{
	for (int steps = 0; !branch->from && pc != branch->to; steps++) {
		pc = next_pc();
		if (steps <= MOST_STEPS_IN_A_ROUTINE)
			continue;
		/* A clock tries again after each tick, so it never returns if steps are slow. */
		const struct op_maps_entry *mapping = maps.tid ? op_maps_find(&maps, pc) : NULL;
		if (mapping && !strcmp(mapping->path, "[vdso]"))
			return false;
		errx(1, "no return to %" PRIx64, branch->to);
	}
	while (branch->from) {
		const uint64_t next = next_pc();
		if (!next)
			return false;
		if (pc == branch->from && next == branch->to)
			break;
		if (pc == branch->from ||
		    (next != pc &&
		     next != pc + instruction_size(start, pc, branch->flags & OP_TAKEN_FROM_THUMB)))
			errx(1,
			     "burst %u from %" PRIx64 " has %" PRIx64 " -> %" PRIx64
			     ", but the thread went %" PRIx64 " -> %" PRIx64,
			     bursts, start->pc, branch->from, branch->to, pc, next);
		pc = next;
	}
	return true;
}

static void hide_state(struct op_registers *registers)
{
	registers->unknown = hidden;
	if (hidden & OP_UNKNOWN_THREAD_POINTER)
		registers->thread_pointer -= 64;
	memset(registers->vectors, 0x41, sizeof registers->vectors);
	memset(&registers->x87, 0, sizeof registers->x87);
	registers->fp_control = registers->fp_status = 0;
	if (registers->machine == EM_X86_64 ||
	    (registers->machine == EM_ARM && registers->flags & IT_STATE))
		return;
	registers->unknown |= OP_UNKNOWN_FLAGS;
	registers->flags ^= ARM_FLAGS;
}

static void check_burst(struct op_burst_run *run)
{
	if (hidden)
		hide_state(&run->registers);
	run->blocks = run->most_blocks = BLOCKS;
	if (!bursts) { /* all is new to the first, which carries it on */
		run->blocks = 1;
		run->extra_blocks = BLOCKS;
	}
	const struct op_error *failure = emulator ? NULL : op_emulator_new(reader, &emulator);
	if (failure ||
	    (failure = op_emulator_run(emulator, op_isa_of(run->registers.machine), run, &result)))
		errx(1, "%s", failure->cause);
	bursts++;
	if (result.end == OP_LEDGER_ENDED_LENGTH && result.blocks != BLOCKS)
		errx(1, "burst %u ran %" PRIu32 " blocks", bursts, result.blocks);
	full += result.end == OP_LEDGER_ENDED_LENGTH;
	if (result.end != OP_LEDGER_ENDED_LENGTH)
		warnx("burst from %" PRIx64 " ended as %" PRIu32 " after %" PRIx64,
		      run->registers.pc, result.end,
		      result.branch_count ? result.branches[result.branch_count - 1].to : 0);
	uint64_t pc = run->registers.pc;
	for (size_t i = 0;
	     i < result.branch_count && confirm(&run->registers, &result.branches[i], pc); i++) {
		pc = result.branches[i].to;
		confirmed++;
		intercepts += !result.branches[i].from;
	}
}

/* A live thread */

static pid_t child;
static struct op_code_scan fp_mode_changes;

static void fetch_live(void *self, uint64_t address, struct op_copied_page *out)
{
	(void)self;
	op_maps_fetch(&maps, address, out);
}

static uint64_t single_step(void)
{
	struct op_registers now;
	if (ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) || waitpid(child, NULL, 0) != child ||
	    !op_native_read(child, &now))
		err(1, "cannot step");
	return now.pc;
}

static void launch(char **argv)
{
	int ends[2];
	char byte;
	if (pipe2(ends, O_CLOEXEC) || (child = fork()) < 0)
		err(1, "cannot start %s", argv[0]);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(ends[1], STDOUT_FILENO);
		execv(argv[0], argv);
		err(1, "cannot run %s", argv[0]);
	}
	close(ends[1]);
	if (read(ends[0], &byte, 1))
		errx(1, "%s is not one of ours", argv[0]);
}

/* Other threads stand still in the copy, so they must here too. */
static void stop_siblings(bool stop)
{
	char path[64];
	OP_SET_TEXT(path, "/proc/%d/task", child);
	DIR *threads = opendir(path);
	for (const struct dirent *entry; threads && (entry = readdir(threads));) {
		const pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (!tid || tid == child)
			continue;
		if (!stop)
			ptrace(PTRACE_DETACH, tid, NULL, NULL);
		else if (!ptrace(PTRACE_SEIZE, tid, NULL, NULL) &&
			 !ptrace(PTRACE_INTERRUPT, tid, NULL, NULL))
			waitpid(tid, NULL, __WALL);
	}
	if (threads)
		closedir(threads);
}

/* The kernel's codes for a system call that it will restart. */
static bool is_inside_call(const struct op_registers *registers)
{
	return registers->machine == EM_X86_64 && -registers->general[0] - 512 <= 4;
}

static void step(unsigned count, char **argv)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET((size_t)sched_getcpu(), &one);
	sched_setaffinity(0, sizeof one, &one); /* steps are much cheaper so */
	launch(argv);
	reader.fetch = fetch_live;
	next_pc = single_step;
	while (bursts < count) {
		usleep(1000);
		struct op_burst_run run = { 0 };
		if (ptrace(PTRACE_SEIZE, child, NULL, NULL) ||
		    ptrace(PTRACE_INTERRUPT, child, NULL, NULL) ||
		    waitpid(child, NULL, 0) != child || !op_native_read(child, &run.registers))
			err(1, "cannot stop %s", argv[0]);
		stop_siblings(true);
		if (!op_maps_read(&maps, child, child))
			err(1, "cannot read the mappings of %s", argv[0]);
		op_fp_mode_search(&fp_mode_changes, &maps, op_isa_of(run.registers.machine));
		run.in_default_fp_mode = op_fp_mode_is_default(&fp_mode_changes, &maps);
		run.code_key = maps.code_key;
		run.constants_key = maps.constants_key;
		if (!is_inside_call(&run.registers))
			check_burst(&run);
		stop_siblings(false);
		ptrace(PTRACE_DETACH, child, NULL, NULL);
	}
	printf("%d default-mode\n", op_fp_mode_is_default(&fp_mode_changes, &maps));
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

/* A snapshot */

static struct snapshot snapshot;
static uint8_t *areas[3];
static FILE *trace;
static uint64_t traced_pc;

static void fetch_saved(void *self, uint64_t address, struct op_copied_page *out)
{
	(void)self;
	*out = (struct op_copied_page){ 0 };
	for (size_t i = 0; i < OP_COUNT_OF(areas); i++) {
		const uint64_t start = OP_MAX(address, snapshot.areas[i].start);
		const uint64_t end = OP_MIN(address + OP_PAGE_BYTES, snapshot.areas[i].end);
		if (start >= end)
			continue;
		out->access = OP_PAGE_READ | (i ? OP_PAGE_WRITE : OP_PAGE_CODE);
		memcpy(out->bytes + (start - address), areas[i] + (start - snapshot.areas[i].start),
		       (size_t)(end - start));
	}
}

/* "Trace 0: 0x7f0000000100 [00000000/00010418/00000480/00000201] main" */
static uint64_t read_trace(void)
{
	for (char line[4096]; fgets(line, sizeof line, trace);)
		if (op_text_starts_with(line, "Trace") && strchr(line, '/'))
			return traced_pc = strtoull(strchr(line, '/') + 1, NULL, 16);
	errx(1, "the trace ends too soon");
}

static uint64_t next_traced(void)
{
	return read_trace() == snapshot.handler ? 0 : traced_pc;
}

static void replay(const char *snapshots_path, const char *trace_path)
{
	FILE *snapshots = fopen(snapshots_path, "re");
	if (!snapshots || !(trace = fopen(trace_path, "re")))
		err(1, "cannot read the run");
	reader.fetch = fetch_saved;
	next_pc = next_traced;
	while (fread(&snapshot, sizeof snapshot, 1, snapshots)) {
		for (size_t i = 0; i < OP_COUNT_OF(areas); i++) {
			const size_t size =
				(size_t)(snapshot.areas[i].end - snapshot.areas[i].start);
			free(areas[i]);
			if (!(areas[i] = malloc(size)) || !fread(areas[i], size, 1, snapshots))
				errx(1, "a snapshot is cut short");
		}
		while (traced_pc != snapshot.handler)
			read_trace();
		while (traced_pc != snapshot.last_call)
			read_trace();
		while (traced_pc != snapshot.registers.pc)
			read_trace();
		check_burst(&(struct op_burst_run){ .registers = snapshot.registers });
	}
	(void)fclose(snapshots);
}

int main(int argc, char **argv)
{
	if (argc > 1 && op_text_starts_with(argv[1], "--unknown")) {
		hidden = OP_UNKNOWN_VECTORS | OP_UNKNOWN_GS_BASE;
		if (!strcmp(argv[1], "--unknown=all"))
			hidden |= OP_UNKNOWN_THREAD_POINTER;
		argc--;
		argv++;
	}
	if (argc >= 4 && !strcmp(argv[1], "step"))
		step((unsigned)strtoul(argv[2], NULL, 10), argv + 3);
	else if (argc == 4 && !strcmp(argv[1], "replay"))
		replay(argv[2], argv[3]);
	else
		errx(2, "use step BURSTS PROGRAM [ARGUMENT...], or replay SNAPSHOTS TRACE");
	printf("%u bursts\n%u full\n%u confirmed\n%u stand-ins\n", bursts, full, confirmed,
	       intercepts);
	op_emulator_free(emulator);
	return 0;
}
