/* Replays a made-up machine through the order queue and the engine, prints the CPU nanoseconds
 * that a sample cost, and stores the session.
 *
 *	scale PROGRAM CPUS PROCESSES ADDRESSES DIRECTORY
 *
 * Every process runs PROGRAM and has twenty more files mapped. Each CPU runs one for 4 ms at a
 * time, at 10 kHz, and after one slice in a hundred that process ends and another starts. */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>

#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/elf/identify.h"
#include "libop/engine/engine.h"
#include "libop/model/log_timeline.h"
#include "libop/store/store.h"

#define PERIOD_NS 100000
#define BASE UINT64_C(0x10000000)
#define MAPPING_BYTES UINT64_C(0x10000000)

enum {
	SAMPLES = 10000000,
	SAMPLES_A_SLICE = 40,
	SLICES_A_READ = 25,
	SLICES_A_LIFE = 100,
	MAPPINGS = 21
};

struct machine {
	const char *program;
	uint64_t cpus, processes, addresses;
	struct op_image image;
	struct op_segment code;

	uint64_t random, now_ns, samples;
	uint32_t last_pid;
	OP_VEC(uint32_t) pids;
	struct op_order order;
	struct op_engine *engine;
};

static void machine_release(struct machine *machine)
{
	op_engine_free(machine->engine);
	op_order_release(&machine->order);
	op_vec_release(&machine->pids);
	op_image_release(&machine->image);
}

static uint64_t below(struct machine *machine, uint64_t bound)
{
	machine->random = machine->random * UINT64_C(6364136223846793005) + 1;
	return (machine->random >> 32) * bound >> 32;
}

static struct op_error *identify(void *machine, struct op_mapped_file *code,
				 struct op_mapped_at where)
{
	(void)where;
	return op_engine_identified(code, &((struct machine *)machine)->image, 0);
}

static struct op_error *start_process(struct machine *machine, uint64_t time_ns, uint32_t *pid)
{
	*pid = ++machine->last_pid;
	struct op_record record = { OP_RECORD_EXEC, *pid, *pid, time_ns, { { 0 } } };
	OP_TRY(op_order_push(&machine->order, &record));
	record.kind = OP_RECORD_MAPPING;
	for (uint64_t i = 0; i < MAPPINGS; i++) {
		record.mapping = (struct op_mapping_record){
			.start = BASE + i * MAPPING_BYTES,
			.length = MAPPING_BYTES,
			.file.inode = 1 + i,
			.path = i ? "/lib/library.so" : machine->program,
		};
		OP_TRY(op_order_push(&machine->order, &record));
	}
	return NULL;
}

static struct op_error *run_slice(struct machine *machine, uint32_t cpu, uint64_t time_ns)
{
	uint32_t *pid = &machine->pids.items[below(machine, machine->processes)];
	struct op_record record = { .pid = *pid, .tid = *pid };
	const uint64_t step = machine->code.file_size / machine->addresses;
	for (unsigned i = 0; i < SAMPLES_A_SLICE; i++) {
		const uint64_t place = below(machine, 1 + below(machine, machine->addresses));
		record.time_ns = time_ns += PERIOD_NS;
		record.sample = (struct op_sample_record){
			.cpu = cpu,
			.samples = 1,
			.ip = BASE + machine->code.file_offset + place * step,
			.period = PERIOD_NS,
		};
		OP_TRY(op_order_push(&machine->order, &record));
	}
	machine->samples += SAMPLES_A_SLICE;
	if (below(machine, SLICES_A_LIFE))
		return NULL;
	record.kind = OP_RECORD_EXIT;
	OP_TRY(op_order_push(&machine->order, &record));
	return start_process(machine, machine->now_ns, pid);
}

/* One ring after another, as the recorder reads them. */
static struct op_error *read_rings(struct machine *machine)
{
	const uint64_t slice_ns = (uint64_t)SAMPLES_A_SLICE * PERIOD_NS;
	for (uint32_t cpu = 0; cpu < machine->cpus; cpu++)
		for (unsigned slice = 0; slice < SLICES_A_READ; slice++)
			OP_TRY(run_slice(machine, cpu, machine->now_ns + slice * slice_ns));
	machine->now_ns += SLICES_A_READ * slice_ns;
	OP_TRY(op_engine_advance(machine->engine, machine->now_ns));
	return op_order_deliver(&machine->order, UINT64_MAX, op_engine_consume, machine->engine);
}

static struct op_error *boot(struct machine *machine)
{
	OP_AUTO_CLOSE int fd = open(machine->program, O_RDONLY | O_CLOEXEC);
	OP_TRY(op_elf_identify(fd, machine->program, &machine->image));
	OP_VEC_EACH(segment, &machine->image.segments)
		if (segment->flags & PF_X)
			machine->code = *segment;
	if (machine->code.file_size < machine->addresses)
		return op_error_new("%s has too little code", machine->program);

	const struct op_engine_config config = { .host = { machine, identify },
						 .files_never_change = true,
						 .logs_samples = true };
	OP_TRY(op_engine_new(&config, &machine->engine));
	OP_TRY(op_engine_add_event(machine->engine,
				   &(struct op_event){ .name = "TIMER",
						       .count = PERIOD_NS,
						       .sampling = OP_SAMPLING_TIMER },
				   NULL));
	for (uint32_t pid; machine->pids.count < machine->processes;) {
		OP_TRY(start_process(machine, 0, &pid));
		OP_TRY(op_vec_push(&machine->pids, pid));
	}
	OP_TRY(op_order_deliver(&machine->order, UINT64_MAX, op_engine_consume, machine->engine));
	machine->order.shortcut = (struct op_shortcut){ op_engine_consume, machine->engine };
	return NULL;
}

/* With the timeline that the daemon would make. */
static struct op_error *cut(struct machine *machine, struct op_session *session)
{
	OP_TRY(op_engine_cut(machine->engine, &(struct op_recording){ .uuid.bytes = { 1 } },
			     &(struct op_span){ .end_boot_ns = machine->now_ns }, session));
	return op_log_to_timeline(session, OP_THINNING_SOME, SIZE_MAX);
}

static struct op_error *store(const struct machine *machine, const struct op_session *session,
			      const char *path)
{
	OP_SCOPED(op_store) store = NULL;
	if (op_session_ledger_total(session, OP_LEDGER_STORED) != machine->samples ||
	    op_session_ledger_total(session, OP_LEDGER_UNMAPPED))
		return op_error_new("samples went astray");
	OP_TRY(op_store_open(path, &(struct op_store_options){ 0 }, &store));
	OP_TRY(op_store_append(store, session));
	return op_store_checkpoint(store);
}

static struct op_error *run(int argc, const char **argv)
{
	OP_LOCAL(machine) machine = { .program = argv[1] };
	uint64_t *const numbers[] = { &machine.cpus, &machine.processes, &machine.addresses };
	for (int i = 0; i < 3; i++)
		if (argc != 6 || !op_text_to_u64(argv[2 + i], 10, numbers[i]) || !*numbers[i])
			return op_error_new(
				"usage: scale PROGRAM CPUS PROCESSES ADDRESSES DIRECTORY");
	OP_TRY(boot(&machine));
	const uint64_t before_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	while (machine.samples < SAMPLES)
		OP_TRY(read_rings(&machine));
	OP_LOCAL(op_session) session = { 0 };
	OP_TRY(cut(&machine, &session));
	printf("%f\n", (double)(op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns) /
			       (double)machine.samples);
	return store(&machine, &session, argv[5]);
}

int main(int argc, const char **argv)
{
	return op_cli_finish("scale", run(argc, argv));
}
