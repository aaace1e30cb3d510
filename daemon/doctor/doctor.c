#include "daemon/doctor/doctor.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>

#include "daemon/source/bursts/helper.h"
#include "daemon/source/rings/features.h"
#include "daemon/source/rings/probe.h"
#include "daemon/source/rings/sampler.h"
#include "daemon/source/waits/abilities.h"
#include "libop/arch/arch.h"
#include "libop/base/clock.h"
#include "libop/base/escape.h"
#include "libop/base/file.h"
#include "libop/base/terminal.h"

#define LONGEST_TRIAL_NS (250 * OP_MILLISECOND_NS) /* of CPU time */

enum {
	ENOUGH_SAMPLES = 10,
	STACK_DEPTH = 32,
	SPINS_A_CHECK = 200000,
	SYMBOLS_TO_TRY = 2000, /* per-CPU variables come first, and some are really at 0 */
	GRADE_COLUMNS = 9,
	SUBJECT_COLUMNS = 16,
	LINE_COLUMNS = 80
};

enum grade {
	GOOD,
	LIMITED,
	MISSING
};

struct doctor {
	const struct op_perf_kernel *kernel;
	const struct op_machine *machine;
	struct op_features features;
	struct op_buffer *findings;
	bool coloured; /* their grades, for a terminal */
};

/* The layout. A finding is a grade and a subject, and then wrapped sentences. */

static const struct {
	const char *word;
	const char *colour;
} grades[] = {
	[GOOD] = { "ok", OP_COLOUR_GOOD },
	[LIMITED] = { "limited", OP_COLOUR_DOUBTFUL },
	[MISSING] = { "missing", OP_COLOUR_BAD },
};

/* A command in backquotes counts as one word, so that it can be copied. */
static size_t word_length(const char *text)
{
	size_t length = 0;
	for (bool quoted = false; text[length] && (quoted || text[length] != ' '); length++)
		quoted ^= text[length] == '`';
	return length;
}

/* Takes the text, which is NULL if it could not be made. */
static void wrap(struct op_buffer *out, char *text)
{
	const int margin = GRADE_COLUMNS + SUBJECT_COLUMNS;
	OP_LOCAL(op_buffer) safe = { 0 };
	op_escape_text(&safe, text ? text : "");
	out->failed |= !text || safe.failed;
	free(text);

	size_t used = 0;
	for (const char *word = op_buffer_text(&safe); *word;) {
		const size_t length = word_length(word);
		if (used && used + 1 + length > (size_t)(LINE_COLUMNS - margin)) {
			op_buffer_printf(out, "\n%*s", margin, "");
			used = 0;
		}
		op_buffer_printf(out, "%s%.*s", used ? " " : "", (int)length, word);
		used += (used > 0) + length;
		word += length + strspn(word + length, " ");
	}
	op_buffer_u8(out, '\n');
}

OP_PRINTF(4)
static void report(const struct doctor *doctor, enum grade grade, const char *subject,
		   const char *format, ...)
{
	const char *word = grades[grade].word;
	const bool coloured = doctor->coloured;
	op_buffer_printf(doctor->findings, "%s%s%s%*s%-*s", coloured ? grades[grade].colour : "",
			 word, coloured ? OP_COLOUR_END : "", GRADE_COLUMNS - (int)strlen(word), "",
			 SUBJECT_COLUMNS, subject);
	wrap(doctor->findings, OP_FORMAT_ARGUMENTS(format));
}

/* What to do about the finding above. */
OP_PRINTF(2) static void advise(const struct doctor *doctor, const char *format, ...)
{
	op_buffer_printf(doctor->findings, "%*s", GRADE_COLUMNS + SUBJECT_COLUMNS, "-> ");
	wrap(doctor->findings, OP_FORMAT_ARGUMENTS(format));
}

static void report_error(const struct doctor *doctor, const char *subject,
			 const struct op_error *err)
{
	report(doctor, MISSING, subject, "%s", err->cause);
	if (err->remedy)
		advise(doctor, "%s", err->remedy);
}

/* The checks. */

struct trial {
	uint64_t samples;
	uint64_t with_user_chain; /* the kernel at least began a walk of our stack */
	uint64_t with_branches;
};

static struct op_error *count_sample(void *argument, const struct op_record *record)
{
	struct trial *trial = argument;
	if (record->kind != OP_RECORD_SAMPLE)
		return NULL;
	const struct op_sample_record *sample = &record->sample;
	trial->samples++;
	trial->with_branches += sample->branch_count > 0;
	for (uint32_t i = 0; i + 1 < sample->chain_length; i++)
		trial->with_user_chain += sample->chain[i] == OP_CHAIN_USER;
	return NULL;
}

/* Samples `event` in this process, with call chains or branch stacks, so that the findings say what
 * really arrives and not only what opens. It spins until a few samples have come. */
static struct op_error *run_trial(const struct op_perf_kernel *kernel, const char *event,
				  bool branch_stacks, struct trial *out)
{
	OP_LOCAL(op_strings) events = { 0 };
	OP_TRY(op_strings_add(&events, event));
	const struct op_live_request request = {
		.events = events,
		.stack_depth = branch_stacks ? 0 : STACK_DEPTH,
		.unwind = OP_SETTING_UNWIND_FP,
		.pid = getpid(),
		.branches = branch_stacks ? OP_BRANCHES_HARDWARE : OP_BRANCHES_NONE,
		.kernel = kernel,
	};
	OP_SCOPED(op_sampler) sampler = NULL;
	OP_TRY(op_sampler_open(&request, &sampler));
	OP_TRY(op_sampler_start(sampler));

	OP_LOCAL(op_order) order = { 0 };
	struct trial trial = { 0 };
	const uint64_t end_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + LONGEST_TRIAL_NS;
	while (trial.samples < ENOUGH_SAMPLES && op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
		for (volatile unsigned spins = 0; spins < SPINS_A_CHECK; spins++)
			;
		OP_TRY(op_sampler_drain(sampler, &order));
		OP_TRY(op_order_deliver(&order, UINT64_MAX, count_sample, &trial));
	}
	*out = trial;
	return NULL;
}

static void check_cores(const struct doctor *doctor)
{
	OP_VEC_EACH(core, &doctor->machine->cores) {
		OP_LOCAL(op_buffer) cpus = { 0 };
		op_cpus_print(&core->cpus, &cpus);
		if (core->pmu[0])
			report(doctor, GOOD, "PMU", "%s on CPU %s: %s (%s)", core->pmu,
			       op_buffer_text(&cpus), core->name, core->cpu_type);
		else
			report(doctor, MISSING, "PMU", "the kernel offers none on CPU %s",
			       op_buffer_text(&cpus));
	}
	if (!doctor->machine->has_pmu)
		advise(doctor,
		       "the timer needs none. For hardware events, have the hypervisor pass "
		       "the PMU on; on a board, enable CONFIG_HW_PERF_EVENTS and the device "
		       "tree's pmu node");
}

static enum op_probe_result probe_cpu(const struct doctor *doctor, uint32_t cpu)
{
	cpu_set_t before;
	cpu_set_t only;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (sched_getaffinity(0, sizeof before, &before) ||
	    sched_setaffinity(0, sizeof only, &only))
		return OP_PROBE_UNKNOWN;
	const enum op_probe_result result = op_probe_cycles(doctor->kernel, doctor->machine, cpu);
	sched_setaffinity(0, sizeof before, &before);
	return result;
}

static const struct diagnosis {
	enum grade grade;
	const char *finding;
	const char *advice;
} diagnoses[] = {
	[OP_PROBE_WORKS] = { GOOD, "count and interrupt", NULL },
	[OP_PROBE_NO_INTERRUPT] = { LIMITED,
				    "count, but have no interrupt, so they are read on a timer "
				    "and profiles are estimates",
				    "if the chip has one, name it in the device tree's pmu "
				    "node" },
	[OP_PROBE_SILENT] = { LIMITED,
			      "count, but the interrupt never comes, so they are read on a timer "
			      "and profiles are estimates",
			      "correct interrupts and interrupt-affinity in the device tree's "
			      "pmu node" },
	[OP_PROBE_DEAD] = { MISSING, "open, but stay at 0",
			    "have the firmware allow non-secure counting (on i.MX6, add "
			    "secure-reg-access to the device tree's pmu node)" },
	[OP_PROBE_ABSENT] = { MISSING, "are not offered", "use --event=TIMER to see every CPU" },
	[OP_PROBE_UNKNOWN] = { LIMITED, "could not be tried",
			       "run as root, outside any CPU set, with no other profiler" },
};

static void check_counters(const struct doctor *doctor)
{
	OP_LOCAL(op_cpus) online = { 0 };
	OP_SCOPED(op_error) err = op_cpus_online(doctor->kernel->root, &online);
	struct op_cpus with[OP_COUNT_OF(diagnoses)] = { 0 };
	for (size_t i = 0; i < online.count && !err; i++)
		err = op_cpus_add(&with[probe_cpu(doctor, online.items[i])], online.items[i]);

	for (size_t result = 0; result < OP_COUNT_OF(diagnoses); result++) {
		const struct diagnosis *diagnosis = &diagnoses[result];
		OP_LOCAL(op_cpus) cpus = with[result];
		OP_LOCAL(op_buffer) list = { 0 };
		if (!cpus.count)
			continue;
		op_cpus_print(&cpus, &list);
		report(doctor, diagnosis->grade, "Counters", "those of CPU %s %s",
		       op_buffer_text(&list), diagnosis->finding);
		if (diagnosis->advice)
			advise(doctor, "%s", diagnosis->advice);
	}
	if (err)
		report_error(doctor, "Counters", err);
}

/* Opens what `opcontrol --start` would, without starting it. */
static void check_whole_system(const struct doctor *doctor)
{
	const struct op_live_request request = { .kernel = doctor->kernel };
	OP_SCOPED(op_sampler) sampler = NULL;
	OP_LOCAL(op_recording) recording = { 0 };
	OP_SCOPED(op_error) err = op_sampler_open(&request, &sampler);
	if (!err)
		err = op_sampler_describe(sampler, &recording);
	if (err) {
		report_error(doctor, "Whole system", err);
		return;
	}
	const struct op_event *event = op_sampler_event(sampler, 0);
	report(doctor, recording.notes.count ? LIMITED : GOOD, "Whole system",
	       "`opcontrol --start` will sample %s on %" PRIu32 " CPU%s", event->name,
	       recording.cpu_count, recording.cpu_count == 1 ? "" : "s");
	OP_VEC_EACH(note, &recording.notes)
		advise(doctor, "%s", *note);
}

static void check_one_program(const struct doctor *doctor)
{
	if (doctor->features.kernel_mode) {
		report(doctor, GOOD, "One program", "operf may sample user and kernel code");
		return;
	}
	report(doctor, LIMITED, "One program", "operf may sample user code only");
	advise(doctor, "run as root, or run `sysctl kernel.perf_event_paranoid=1`");
}

static void check_timer(const struct doctor *doctor, const struct trial *trial)
{
	const struct op_features *features = &doctor->features;
	if (!trial->samples) {
		report(doctor, MISSING, "Timer", "it opens, but no sample came");
	} else if (features->timer_resolution_ns >= OP_MILLISECOND_NS) {
		report(doctor, LIMITED, "Timer",
		       "samples come only at the tick, %" PRIu64 " a second",
		       OP_SECOND_NS / features->timer_resolution_ns);
		advise(doctor, "build the kernel with CONFIG_HIGH_RES_TIMERS=y");
	} else {
		report(doctor, GOOD, "Timer",
		       "samples arrive; the kernel allows %" PRIu32 " a second",
		       features->max_rate_hz);
	}
}

static void check_stacks(const struct doctor *doctor, const struct trial *trial)
{
#ifdef HAVE_DW
	if (trial->with_user_chain && doctor->features.user_stacks &&
	    op_arch_can_unwind(op_arch_of_this_kernel())) {
		report(doctor, GOOD, "Call stacks",
		       "by unwind tables; or by frame pointers, up to %" PRIu32 " frames",
		       doctor->features.max_stack_depth);
		return;
	}
#endif
	if (trial->with_user_chain)
		report(doctor, GOOD, "Call stacks",
		       "the kernel follows frame pointers, up to %" PRIu32 " frames",
		       doctor->features.max_stack_depth);
	else
		report(doctor, MISSING, "Call stacks", "%s",
		       trial->samples ? "this kernel does not walk user stacks"
				      : "there was no sample to judge by");
}

static void check_emulation(const struct doctor *doctor)
{
	OP_AUTO_FREE char *path = NULL;
	OP_SCOPED(op_error) err = op_helper_find(&path);
	if (!err)
		err = op_helper_check_access();
	OP_SCOPED(op_error) limitation = err ? NULL : op_helper_check_priority();
	if (limitation)
		report(doctor, LIMITED, "Branch records", "no LBR or BRBE, and %s: %s",
		       limitation->cause, limitation->remedy);
	else if (err)
		report_error(doctor, "Branch records", err);
	else
		report(doctor, LIMITED, "Branch records",
		       "no LBR or BRBE, so --branches runs ahead in an emulator");
}

static void check_branch_records(const struct doctor *doctor)
{
	struct trial trial = { 0 };
	OP_SCOPED(op_error) err = run_trial(doctor->kernel, "default", true, &trial);
	if (err && err->errnum != OP_SAMPLER_NO_BRANCH_STACKS)
		report_error(doctor, "Branch records", err);
	else if (trial.with_branches)
		report(doctor, GOOD, "Branch records", "the hardware records taken branches");
	else
		check_emulation(doctor);
}

static void check_waits(const struct doctor *doctor)
{
	const struct op_wait_abilities can =
		op_wait_abilities_probe(doctor->kernel, &doctor->features);
	OP_LOCAL(op_strings) lacks = { 0 };
	OP_SCOPED(op_error) err = op_wait_abilities_explain(&can, &doctor->features, &lacks);
	if (err)
		report_error(doctor, "Waits", err);
	else if (!lacks.count)
		report(doctor, GOOD, "Waits",
		       "--waits records each switch, its stack and its waker");
	else
		report(doctor, LIMITED, "Waits", "--waits %s",
		       op_wait_abilities_trace(&can) ? "records the time of each switch"
						     : "cannot record switches");
	OP_VEC_EACH(sentence, &lacks)
		advise(doctor, "%s", *sentence);
}

/* A kernel that hides its addresses lists them as zeroes. */
static bool shows_addresses(FILE *symbols)
{
	char line[512];
	for (int i = 0; i < SYMBOLS_TO_TRY && fgets(line, sizeof line, symbols); i++)
		if (strtoull(line, NULL, 16))
			return true;
	return false;
}

static void check_kernel_symbols(const struct doctor *doctor)
{
	char path[PATH_MAX];
	(void)snprintf(path, sizeof path, "%s/proc/kallsyms", doctor->kernel->root);
	OP_AUTO_FCLOSE FILE *symbols = fopen(path, "re");
	if (!symbols) {
		report(doctor, MISSING, "Kernel symbols", "/proc/kallsyms cannot be read");
		advise(doctor, "build the kernel with CONFIG_KALLSYMS=y, or give "
			       "--vmlinux and --kernel-range");
	} else if (shows_addresses(symbols)) {
		report(doctor, GOOD, "Kernel symbols", "/proc/kallsyms shows addresses");
	} else {
		report(doctor, MISSING, "Kernel symbols", "/proc/kallsyms hides its addresses");
		advise(doctor, "%s",
		       op_perf_sysctl(doctor->kernel, "kptr_restrict", 0) >= 2
			       ? "run `sysctl kernel.kptr_restrict=1`, and record as root"
			       : "record as root, with CAP_SYSLOG in a container");
	}
}

static void check_kernel_age(const struct doctor *doctor)
{
	const struct op_features *features = &doctor->features;
	if (features->mmap2 && features->comm_exec)
		return;
	report(doctor, LIMITED, "Tracking",
	       "this kernel names mapped files by path alone, or does not mark an exec");
	advise(doctor, "do not replace binaries while recording, or use Linux 3.16 "
		       "or later");
}

/* Fails if nothing can be sampled. */
static struct op_error *check_sampling(struct doctor *doctor)
{
	struct trial trial;
	struct op_error *err = op_features_probe(
		doctor->kernel, getpid(), (uint32_t)OP_MAX(sched_getcpu(), 0), &doctor->features);
	if (!err)
		err = run_trial(doctor->kernel, "TIMER", false, &trial);
	if (err) {
		report_error(doctor, "One program", err);
		return op_error_within(err, "nothing can be profiled");
	}
	if (doctor->machine->has_pmu)
		check_counters(doctor);
	check_timer(doctor, &trial);
	check_whole_system(doctor);
	check_one_program(doctor);
	check_stacks(doctor, &trial);
	check_branch_records(doctor);
	check_waits(doctor);
	check_kernel_age(doctor);
	return NULL;
}

struct op_error *op_doctor_examine(const struct op_perf_kernel *kernel, FILE *out)
{
	OP_SCOPED(op_machine) machine = NULL;
	OP_TRY(op_machine_detect(kernel->root, &machine));
	OP_LOCAL(op_buffer) findings = { 0 };
	struct doctor doctor = { .kernel = kernel,
				 .machine = machine,
				 .findings = &findings,
				 .coloured = op_terminal_takes_colour(fileno(out)) };

	op_progress_step("Trying this machine");
	check_cores(&doctor);
	OP_SCOPED(op_error) err = check_sampling(&doctor);
	check_kernel_symbols(&doctor);
	op_progress_end();
	OP_TRY(op_buffer_check(&findings));
	if (fputs(op_buffer_text(&findings), out) == EOF || fflush(out))
		return op_error_sys(errno, "cannot write the findings");
	return OP_MOVE(err);
}
