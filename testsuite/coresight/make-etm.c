/* make-etm OUTPUT [NAME[=NUMBER]...] PATH[@BIAS]...: the perf.data that a machine with trace units
 * would record while these programs run, each as a process. Prints the instructions and branches
 * that the trace shows. A PATH has a slash; one that ends in vmlinux is the kernel, which is then
 * traced too, and runs from end to end at each exception.
 *
 *	cpus=N		an area for each CPU, and threads told by context; otherwise perf's
 *--per-thread shared		all CPUs write to one sink, which does not stop when they switch
 *threads raw, ete	no frames; ETE, with source address packets version=N	of AUXTRACE_INFO (1)
 *	kind=N, magic=N	its kind of trace (3), and the byte that names the kind of unit
 *	vmid		the kernel is at EL2, so that the thread is in the VMID
 *	returns, broadcast, speculate	those features of a unit
 *	simpleperf	no rounds, and all trace at the end; with =2, as from its record -a -z
 *	pipe		perf record -o -
 *	snapshot=N	only the last N bytes are saved
 *	slice=N		instructions until a thread is switched out
 *	interrupt=N	instructions between interrupts
 *	window=N, gap=N	trace that many instructions, and then miss about that many
 *	overflow	gaps are overflows of the unit
 *	barrier		gaps are wraps of the sink's buffer
 *	exec		the programs follow each other in one process
 *	repeat=N	each program runs that often
 *	split=N		from that address on, the code is mapped from PATH.lib */
#include <elf.h>

#include "libop/base/cli.h"
#include "testsuite/coresight/encoder.h"
#include "testsuite/coresight/program.h"
#include "testsuite/coresight/recording.h"

#define KERNEL_BIAS UINT64_C(0xffff800008000000)

enum {
	FIRST_PID = 4000,
	SYNC_BYTES = 4096
};

struct thread {
	struct program program;
	uint32_t pid, tid;
	size_t next;  /* in program.ran */
	size_t shown; /* the trace tells of nothing from here on yet */
	uint64_t rounds;
	const struct step *source; /* a branch whose target has not been said */
};

static struct settings settings = { .version = 1, .kind = 3, .slice = 1000000, .repeat = 1 };
static struct recording recording = { .settings = &settings };
static struct etm units[MOST_CPUS];
static struct thread threads[4], kernel;
static size_t thread_count;

static struct step *step_at(const struct thread *thread, size_t position)
{
	const struct program *program = &thread->program;
	return &program->steps.items[program->ran.items[OP_MIN(position, program->ran.count - 1)]];
}

static struct etm_place place_of(const struct thread *thread, const struct step *step)
{
	return (struct etm_place){ step->key + thread->program.bias, step->thumb };
}

static void show(struct thread *thread)
{
	while (thread->shown < thread->next)
		step_at(thread, thread->shown++)->traced++;
}

static void show_edge(struct thread *thread, const struct step *from)
{
	const struct edge_key key = { from->key, step_at(thread, thread->next)->key };
	struct edge *edge = op_table_put(&thread->program.edges, &key);
	if (!edge)
		abort();
	edge->traced++;
	thread->source = NULL;
}

static void say_where(struct etm *etm, struct thread *thread, uint32_t tid)
{
	const struct etm_context context = {
		.tid = tid,
		.level = thread == &kernel ? 1U + !!settings.vmid : 0,
		.wide = thread->program.image.elf_machine == EM_AARCH64,
	};
	etm_address_and_context(etm, place_of(thread, step_at(thread, thread->next)), context);
	etm_timestamp(etm);
}

static bool is_taken(const struct thread *thread, size_t position)
{
	const struct step *step = step_at(thread, position);
	return step->always || step_at(thread, position + 1)->key != step->key + step->size;
}

static bool has_source_packet(const struct thread *thread, size_t position)
{
	const struct step *step = step_at(thread, position);
	return settings.ete && step->kind == STEP_DIRECT && step->key % 3 == 0 &&
	       is_taken(thread, position);
}

static void trace_branch(struct etm *etm, struct thread *thread, const struct step *step)
{
	const struct step *target = step_at(thread, thread->next);
	const bool taken = is_taken(thread, thread->next - 1);
	if (!taken && has_source_packet(thread, thread->next))
		return; /* which says that this one was not taken */
	if (has_source_packet(thread, thread->next - 1))
		etm_source(etm, place_of(thread, step));
	else
		etm_atom(etm, taken);
	show(thread);
	if (!taken)
		return;
	const bool guessed = step->kind == STEP_INDIRECT && !step->links && settings.returns &&
			     etm_pop_return(etm, target->key);
	if (step->links)
		etm_push_return(etm, step->key + step->size);
	if (step->kind == STEP_INDIRECT && !guessed) {
		thread->source = step;
		return;
	}
	show_edge(thread, step);
	if (settings.broadcast)
		etm_address(etm, place_of(thread, target));
}

/* Runs one instruction. */
static const struct step *trace_step(struct etm *etm, struct thread *thread)
{
	if (thread->source) {
		etm_address(etm, place_of(thread, step_at(thread, thread->next)));
		show_edge(thread, thread->source);
	}
	const struct step *step = step_at(thread, thread->next++);
	if (step->kind == STEP_DIRECT || step->kind == STEP_INDIRECT) {
		trace_branch(etm, thread, step);
	} else if (step->kind == STEP_SYSTEM_CALL) {
		struct etm_place after = place_of(thread, step);
		after.address += step->size;
		etm_exception(etm, ETM_CALL, after, false);
		show(thread);
	} else if (step->kind != STEP_PLAIN) {
		etm_atom(etm, true);
		show(thread);
	}
	return step;
}

static void interrupt(struct etm *etm, struct thread *thread)
{
	etm_exception(etm, ETM_IRQ, place_of(thread, step_at(thread, thread->next)),
		      thread->source);
	if (thread->source)
		show_edge(thread, thread->source);
	show(thread);
}

static void return_to(struct etm *etm, struct thread *thread)
{
	if (!etm->bytes.size)
		etm_sync(etm);
	if (kernel.program.ran.count) {
		kernel.next = kernel.shown = 0;
		say_where(etm, &kernel, thread->tid);
		while (kernel.next < kernel.program.ran.count)
			trace_step(etm, &kernel);
	} else {
		etm_trace_on(etm);
	}
	say_where(etm, thread, thread->tid);
}

/* Gives the number of bytes that it added to the CPU's area. */
static size_t drain(unsigned cpu)
{
	struct op_buffer *area = &recording.areas[recording_area_of(&settings, cpu)];
	const size_t before = area->size;
	uint8_t ids[MOST_CPUS];
	for (unsigned i = 0; i < MOST_CPUS; i++) {
		ids[i] = recording_trace_id(&settings, i);
		etm_settle(&units[i]);
	}
	if (settings.raw) {
		op_buffer_append(area, units[cpu].bytes.bytes, units[cpu].bytes.size);
		op_buffer_truncate(&units[cpu].bytes, 0);
	} else {
		etm_format(units, ids, MOST_CPUS, area);
	}
	return area->size - before;
}

static size_t unannounced; /* bytes that are in an area, and in no chunk yet */

static void miss(unsigned cpu, struct thread *thread)
{
	static unsigned seed;
	struct etm *etm = &units[cpu];
	const size_t missed = settings.gap / 2 + (unsigned)rand_r(&seed) % (settings.gap + 1);
	thread->next = thread->shown = OP_MIN(thread->next + missed, thread->program.ran.count - 1);
	thread->source = NULL;
	if (settings.barrier) {
		unannounced += drain(cpu) + 16;
		for (int i = 0; i < 4; i++)
			op_buffer_le32(&recording.areas[recording_area_of(&settings, cpu)],
				       0x7fffffff);
	}
	if (settings.overflow)
		etm_overflow(etm);
	if (settings.overflow || settings.barrier)
		etm_sync(etm);
	else
		etm_trace_on(etm);
	say_where(etm, thread, thread->tid);
}

static void run_slice(unsigned cpu, struct thread *thread)
{
	struct etm *etm = &units[cpu];
	return_to(etm, thread);
	for (uint64_t ran = 1;; ran++) {
		const struct step *step = trace_step(etm, thread);
		if (thread->next == thread->program.ran.count) {
			thread->next = thread->shown = 0;
			thread->rounds++;
			return;
		}
		if (step->kind != STEP_PLAIN && thread->shown != thread->next)
			continue; /* nothing may come before that source packet */
		if (step->kind == STEP_SYSTEM_CALL) {
			return_to(etm, thread);
		} else if (ran >= settings.slice) {
			interrupt(etm, thread);
			return;
		} else if (settings.interrupt && ran % settings.interrupt == 0) {
			interrupt(etm, thread);
			return_to(etm, thread);
		} else if (settings.window && ran % settings.window == 0) {
			miss(cpu, thread);
		} else if (etm->bytes.size > etm->synced_at + SYNC_BYTES &&
			   thread->shown == thread->next && !thread->source) {
			etm_sync(etm);
			say_where(etm, thread, thread->tid);
		}
	}
}

static void end_chunk(unsigned cpu, const struct thread *thread)
{
	static unsigned chunks;
	const size_t size = unannounced + drain(cpu);
	unannounced = 0;
	if (size)
		recording_chunk(&recording, cpu, thread->pid, thread->tid, size);
	if (++chunks % 3 == 0 && !settings.simpleperf && !settings.snapshot)
		recording_round(&recording, threads[0].tid);
}

static struct op_error *map(const struct thread *thread)
{
	const struct program *program = &thread->program;
	if (thread != &kernel)
		recording_name(&recording, thread->pid, thread->pid, true);
	OP_VEC_EACH(segment, &program->image.segments) {
		if (!(segment->flags & PF_X))
			continue;
		const uint64_t start = segment->vaddr + program->bias;
		const uint64_t end = start + segment->memory_size;
		const uint64_t split = settings.split ? settings.split + program->bias : end;
		recording_map(&recording, thread->pid, &program->image, start, split,
			      thread == &kernel ? program->bias + step_at(thread, 0)->key
						: segment->file_offset);
		if (!settings.split)
			continue;
		OP_LOCAL(op_image) library = { 0 };
		OP_AUTO_FREE char *path = op_text_format("%s.lib", program->image.paths.items[0]);
		OP_TRY(program_identify(&library, path));
		recording_map(&recording, thread->pid, &library, split, end,
			      segment->file_offset + split - start);
	}
	if (thread->tid != thread->pid && settings.simpleperf)
		recording_name(&recording, thread->pid, thread->tid, false);
	else if (thread->tid != thread->pid)
		recording_fork(&recording, thread->pid, thread->tid, false);
	return NULL;
}

static struct op_error *run_in_turn(void)
{
	const size_t start = recording.data.size;
	for (size_t i = 0; i < thread_count; i++)
		OP_TRY(map(&threads[i]));
	if (settings.simpleperf > 1)
		recording_set_aside(&recording, start);
	unsigned slices = 0;
	for (bool more = true; more;) {
		more = false;
		for (struct thread *thread = threads; thread < threads + thread_count; thread++) {
			if (thread->rounds == settings.repeat)
				continue;
			const unsigned cpu = slices++ % recording_cpu_count(&settings);
			run_slice(cpu, thread);
			if (!settings.shared || slices % 7 == 0)
				end_chunk(cpu, thread);
			more = true;
		}
	}
	return NULL;
}

static struct op_error *run_by_exec(void)
{
	for (struct thread *thread = threads; thread < threads + thread_count; thread++) {
		thread->pid = thread->tid = FIRST_PID;
		OP_TRY(map(thread));
		while (!thread->rounds) {
			run_slice(0, thread);
			if (!thread->rounds)
				end_chunk(0, thread);
		}
	}
	return NULL;
}

static struct op_error *take_setting(char *word)
{
#define SETTING(name)                 \
	{                             \
#name, &settings.name \
	}
	static const struct {
		const char *name;
		uint64_t *value;
	} table[] = {
		SETTING(cpus),    SETTING(shared),    SETTING(raw),       SETTING(ete),
		SETTING(version), SETTING(kind),      SETTING(magic),     SETTING(vmid),
		SETTING(returns), SETTING(broadcast), SETTING(speculate), SETTING(simpleperf),
		SETTING(pipe),    SETTING(snapshot),  SETTING(slice),     SETTING(interrupt),
		SETTING(window),  SETTING(gap),       SETTING(overflow),  SETTING(barrier),
		SETTING(exec),    SETTING(repeat),    SETTING(split),
	};
	const char *name = strsep(&word, "=");
	for (size_t i = 0; i < OP_COUNT_OF(table); i++)
		if (!strcmp(name, table[i].name) &&
		    op_text_to_u64(word ? word : "1", 0, table[i].value))
			return NULL;
	return op_error_new("cannot set %s", name);
}

static struct op_error *take_program(char *word)
{
	const char *path = strsep(&word, "@");
	if (op_text_ends_with(path, "vmlinux")) {
		kernel.pid = kernel.tid = UINT32_MAX;
		kernel.program.bias = KERNEL_BIAS;
		return program_load(&kernel.program, path);
	}
	if (thread_count == OP_COUNT_OF(threads))
		return op_error_new("too many programs");
	struct thread *thread = &threads[thread_count];
	thread->pid = FIRST_PID + 10 * (uint32_t)thread_count;
	thread->tid = thread->pid + (uint32_t)thread_count++; /* not always the first thread */
	thread->program.bias = word ? strtoull(word, NULL, 0) : 0;
	return program_load(&thread->program, path);
}

static struct op_error *run(int argc, char **argv)
{
	for (int i = 2; i < argc; i++)
		OP_TRY(strchr(argv[i], '/') ? take_program(argv[i]) : take_setting(argv[i]));
	if (!thread_count || settings.cpus > MOST_CPUS)
		return op_error_new("usage: make-etm OUTPUT [NAME[=NUMBER]...] PATH[@BIAS]...");
	for (unsigned cpu = 0; cpu < MOST_CPUS; cpu++)
		units[cpu] = (struct etm){ .speculates = settings.speculate,
					   .has_timestamps = settings.cpus,
					   .has_cid = settings.cpus && !settings.vmid,
					   .has_vmid = settings.cpus && settings.vmid };
	recording_begin(&recording, FIRST_PID);
	if (kernel.program.ran.count)
		OP_TRY(map(&kernel));
	OP_TRY(settings.exec ? run_by_exec() : run_in_turn());
	end_chunk(0, threads);
	for (size_t i = 0; i < thread_count; i++) {
		recording_fork(&recording, threads[i].pid, threads[i].tid, true);
		program_print(&threads[i].program);
	}
	if (kernel.program.ran.count)
		program_print(&kernel.program);
	recording_round(&recording, threads[0].tid);
	return recording_write(&recording, argv[1]);
}

int main(int argc, char **argv)
{
	return op_cli_finish("make-etm", run(argc, argv));
}
