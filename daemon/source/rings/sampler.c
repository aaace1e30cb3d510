#include "daemon/source/rings/state.h"

enum {
	ATTACH_ATTEMPTS = 4
};

struct op_error *op_sampler_note(struct op_sampler *sampler, const char *format, ...)
{
	OP_AUTO_FREE char *note = OP_FORMAT_ARGUMENTS(format);
	return note ? op_strings_add_once(&sampler->notes, note) : op_error_no_memory();
}

struct op_error *op_sampler_list_poll_set(struct op_sampler *sampler)
{
	sampler->poll_set.count = 0;
	OP_EACH_CPU(cpu, sampler) {
		if (cpu->polled == cpu->tracking.fds.count)
			continue;
		const int fd = cpu->tracking.fds.items[cpu->polled].fd;
		OP_TRY(op_vec_push(&sampler->poll_set,
				   (struct pollfd){ .fd = fd, .events = POLLIN }));
	}
	return NULL;
}

struct op_error *op_sampler_number_events(struct op_sampler *sampler)
{
	while (sampler->numbers.count < sampler->events.count) {
		uint32_t number = (uint32_t)sampler->numbers.count;
		if (sampler->engine)
			OP_TRY(op_engine_add_event(sampler->engine, &sampler->events.items[number],
						   &number));
		OP_TRY(op_vec_push(&sampler->numbers, number));
	}
	return NULL;
}

uint32_t op_sampler_speed_khz(const struct op_sampler *sampler)
{
	if (sampler->machine->speed_khz)
		return sampler->machine->speed_khz;
	return sampler->measured_khz ? sampler->measured_khz : OP_GUESSED_SPEED_KHZ;
}

static struct op_error *add_evsel(struct op_sampler *sampler, const struct op_spec *spec)
{
	struct op_evsel evsel = { .spec = *spec,
				  .rung = OP_RUNG_OVERFLOW,
				  .one_mode = !spec->kernel || !spec->user,
				  .slowdown = 1 };
	struct op_encoding encoding;
	OP_TRY(op_spec_resolve(sampler->machine, spec, sampler->online.items[0], &encoding));
	if (encoding.available && encoding.event.sampling == OP_SAMPLING_TIMER)
		evsel.rung = OP_RUNG_TIMER;
	return op_vec_push(&sampler->evsels, evsel);
}

static struct op_error *parse_events(struct op_sampler *sampler)
{
	OP_LOCAL_VEC(struct op_spec) specs = { 0 };
	OP_VEC_EACH(text, &sampler->request.events) {
		struct op_spec spec;
		OP_TRY(op_spec_parse(sampler->machine, *text, &sampler->rules, &spec));
		OP_TRY(op_vec_push(&specs, spec));
	}
	if (!specs.count)
		OP_TRY(op_vec_push(&specs, op_spec_default(sampler->machine, &sampler->rules)));
	OP_TRY(op_specs_check(sampler->machine, specs.items, specs.count));
	OP_VEC_EACH(spec, &specs)
		OP_TRY(add_evsel(sampler, spec));
	return NULL;
}

static struct op_error *fit_unwinding(struct op_sampler *sampler)
{
	const enum op_setting_unwind wanted = sampler->request.unwind;
	const struct op_arch *arch = op_arch_of_this_kernel();
	if (arch->lacks_user_stacks)
		OP_TRY(op_sampler_note(
			sampler, "%s kernels give no user stacks, so user code has no callers.",
			arch->name));
#ifdef HAVE_DW
	/* The kernel's walk on 32-bit Arm is of another frame layout, which tables cannot mend. */
	if (sampler->features.user_stacks && op_arch_can_unwind(arch) &&
	    (wanted != OP_SETTING_UNWIND_FP || arch->frames.record.exists))
		sampler->registers = arch;
#endif
	if (wanted == OP_SETTING_UNWIND_FP)
		return NULL;
	sampler->by_tables = sampler->registers;
	if (sampler->by_tables)
		return NULL;
#ifdef HAVE_DW
	const char *why = "this kernel does not give user registers and stacks";
	if (sampler->features.user_stacks)
		why = "this architecture is not supported";
#else
	const char *why = "this program was built without libdw";
#endif
	if (wanted == OP_SETTING_UNWIND_TABLES)
		return op_error_suggest(op_error_new("cannot unwind by tables: %s", why),
					"use --unwind=fp");
	return arch->lacks_user_stacks
		       ? NULL
		       : op_sampler_note(sampler, "Call stacks follow frame pointers, since %s.",
					 why);
}

static struct op_error *fit_limits(struct op_sampler *sampler)
{
	const uint32_t wanted = sampler->request.stack_depth;
	sampler->stack_depth =
		OP_MIN(wanted, OP_MIN(sampler->features.max_stack_depth, UINT16_MAX));
	if (wanted)
		OP_TRY(fit_unwinding(sampler));
	if (sampler->stack_depth < wanted && !sampler->by_tables)
		OP_TRY(op_sampler_note(sampler,
				       "Call stacks were cut at %u frames. For more, run `sysctl "
				       "kernel.perf_event_max_stack=%u`.",
				       sampler->stack_depth, wanted));
	OP_VEC_EACH(evsel, &sampler->evsels)
		OP_TRY(op_evsel_fit(sampler, evsel));
	return NULL;
}

static void close_cpus(struct op_sampler *sampler)
{
	while (sampler->cpus)
		op_cpu_close(sampler, sampler->cpus);
}

static struct op_error *open_cpus(struct op_sampler *sampler)
{
	OP_VEC_EACH(number, &sampler->online) {
		struct op_cpu *cpu;
		OP_TRY(op_cpu_open(sampler, *number, &cpu));
	}
	if (!sampler->cpus)
		return op_perf_refusal(sampler->kernel, ENODEV, sampler->evsels.items[0].spec.name,
				       -1);
	return NULL;
}

/* Locked memory is one budget for all of a user's rings, so they shrink together. */
static struct op_error *open_everything(struct op_sampler *sampler)
{
	struct op_error *err;
	while ((err = open_cpus(sampler))) {
		if (err->errnum != ENOBUFS || sampler->ring_bytes <= op_ring_page_bytes())
			return err;
		op_error_free(err);
		close_cpus(sampler);
		sampler->ring_bytes /= 2;
	}
	OP_VEC_EACH(evsel, &sampler->evsels)
		OP_TRY(op_ladder_open(sampler, evsel));
	return NULL;
}

static pid_t target_pid(const struct op_live_request *request, size_t position)
{
	return position ? request->more_pids[position - 1] : request->pid;
}

static struct op_error *add_target(struct op_sampler *sampler, pid_t pid)
{
	const char *root = sampler->kernel->root;
	bool grew;
	OP_TRY(op_thread_set_add_process(&sampler->thread_set, root, pid, &grew));
	/* Per-task events leave it to the kernel to refuse a process that is not this user's. */
	if (pid != sampler->request.pid &&
	    !op_features_may_watch(sampler->kernel, pid, sampler->online.items[0]))
		sampler->features.whole_cpus = false;
	return op_descendants_add_target(&sampler->descendants,
					 op_process_of_thread(root, (uint32_t)pid),
					 sampler->request.start_on_exec);
}

/* Sets *grown to a target that has new threads, if there is one. */
static struct op_error *add_new_threads(struct op_sampler *sampler, pid_t *grown)
{
	const struct op_live_request *request = &sampler->request;
	for (size_t i = 0; i <= request->more_pid_count; i++) {
		bool grew = false;
		OP_SCOPED(op_error) err = op_thread_set_add_process(
			&sampler->thread_set, sampler->kernel->root, target_pid(request, i), &grew);
		if (err && (err->errnum != ESRCH || !request->more_pid_count))
			return OP_MOVE(err);
		if (grew)
			*grown = target_pid(request, i);
	}
	return NULL;
}

/* A thread born while we attach may have inherited all of our events, some or none, and there is
 * no telling which. Starting again settles it. */
static struct op_error *attach_to_processes(struct op_sampler *sampler)
{
	for (size_t i = 0; i <= sampler->request.more_pid_count; i++)
		OP_TRY(add_target(sampler, target_pid(&sampler->request, i)));
	for (int attempt = 1;; attempt++) {
		OP_TRY(open_everything(sampler));
		pid_t grown = 0;
		OP_TRY(add_new_threads(sampler, &grown));
		if (!grown || !op_sampler_has_task_events(sampler))
			return NULL;
		if (attempt == ATTACH_ATTEMPTS)
			return op_sampler_note(
				sampler,
				"Process %d kept starting threads as sampling began, "
				"and those may be missing. To see them all, start "
				"it under operf.",
				(int)grown);
		close_cpus(sampler);
	}
}

struct op_error *op_sampler_open(const struct op_live_request *request, struct op_sampler **out)
{
	OP_SCOPED(op_sampler) sampler = calloc(1, sizeof *sampler);
	if (!sampler)
		return op_error_no_memory();
	sampler->request = *request;
	sampler->branch_stacks = request->branches == OP_BRANCHES_HARDWARE;
	sampler->kernel = request->kernel ? request->kernel : &op_perf_real_kernel;
	sampler->awaiting_exec = request->pid && request->start_on_exec;
	sampler->rules = (struct op_spec_rules){ .frequency_hz = request->frequency_hz,
						 .callgraph = request->stack_depth > 0 };

	OP_TRY(op_cpus_online(sampler->kernel->root, &sampler->online));
	OP_TRY(op_machine_detect(sampler->kernel->root, &sampler->machine));
	OP_TRY(parse_events(sampler));
	op_perf_raise_file_limit();
	OP_TRY(op_features_probe(sampler->kernel, request->pid ? request->pid : -1,
				 sampler->online.items[0], &sampler->features));
	OP_TRY(fit_limits(sampler));
	op_stack_size_fit(sampler);
	OP_TRY(op_ladder_try_hardware(sampler));
	OP_VEC_EACH(evsel, &sampler->evsels)
		OP_TRY(op_rate_fit(sampler, evsel));
	sampler->suspended_ns = sampler->kernel->suspended_ns();
	sampler->has_guests = op_features_has_guests(sampler->kernel);
	sampler->may_scan = true;

	sampler->ring_bytes = op_ring_bytes_wanted(sampler);
	if (request->cgroup)
		OP_TRY(op_cgroup_target_open(sampler));
	OP_TRY(request->pid ? attach_to_processes(sampler) : open_everything(sampler));
	OP_TRY(op_sampler_list_poll_set(sampler));
	*out = OP_MOVE(sampler);
	return NULL;
}

void op_sampler_free(struct op_sampler *sampler)
{
	if (!sampler)
		return;
	close_cpus(sampler);
	op_stack_pages_release(&sampler->stack_pages);
	op_machine_free(sampler->machine);
	op_vec_release(&sampler->evsels);
	op_vec_release(&sampler->events);
	op_vec_release(&sampler->poll_set);
	op_cpus_release(&sampler->online);
	op_thread_set_release(&sampler->thread_set);
	op_descendants_release(&sampler->descendants);
	op_cgroup_target_release(&sampler->cgroup);
	op_vec_release(&sampler->numbers);
	op_strings_release(&sampler->notes);
	free(sampler);
}

/* Only now does the kernel say whether the events fit the counters that are free. The default
 * event is left for op_sampler_monitor() to step down. */
static struct op_error *check_counters_suffice(const struct op_sampler *sampler, struct op_cpu *cpu)
{
	OP_VEC_EACH(evsel, &sampler->evsels) {
		const struct op_cpu_event *cpu_event = op_cpu_event_of(sampler, cpu, evsel);
		struct op_perf_reading reading;
		if (cpu_event->hardware &&
		    !op_ladder_can_mend(sampler, evsel, OP_FAULT_NO_COUNTER) &&
		    !op_cpu_event_read(sampler, cpu_event, &reading))
			return op_ladder_explain(evsel, OP_FAULT_NO_COUNTER, cpu->number);
	}
	return NULL;
}

static struct op_error *enable_cpus(struct op_sampler *sampler)
{
	/* Tracking first and everywhere, so that no sample lacks a mapping made on another CPU. */
	OP_EACH_CPU(cpu, sampler)
		OP_TRY(op_cpu_event_enable(sampler, &cpu->tracking));
	OP_EACH_CPU(cpu, sampler) {
		OP_TRY(op_cpu_enable(sampler, cpu));
		OP_TRY(check_counters_suffice(sampler, cpu));
	}
	if (!sampler->request.pid)
		return NULL;
	/* The target may have forked while no record could tell of it. */
	if (!sampler->awaiting_exec)
		OP_TRY(op_descendants_scan(&sampler->descendants, sampler->kernel->root));
	return op_unsampled_begin(sampler);
}

struct op_error *op_sampler_start(struct op_sampler *sampler)
{
	if (sampler->running)
		return NULL;
	sampler->running = true;
	op_stack_size_start(sampler);
	struct op_error *err = enable_cpus(sampler);
	if (err)
		op_sampler_stop(sampler);
	return err;
}

void op_sampler_stop(struct op_sampler *sampler)
{
	if (!sampler->running)
		return;
	OP_EACH_CPU(cpu, sampler) {
		for (size_t i = 0; i < sampler->evsels.count; i++)
			op_cpu_event_disable(sampler, &cpu->events[i]);
		op_cpu_event_disable(sampler, &cpu->tracking);
	}
	sampler->running = false;
	sampler->awaiting_exec = false;
}

size_t op_sampler_event_count(const struct op_sampler *sampler)
{
	return sampler->events.count;
}

const struct op_event *op_sampler_event(const struct op_sampler *sampler, size_t position)
{
	return &sampler->events.items[position];
}

struct op_error *op_sampler_describe(const struct op_sampler *sampler,
				     struct op_recording *recording)
{
	OP_TRY(op_text_set(&recording->cpu_type, sampler->machine->cpu_type));
	OP_TRY(op_text_set(&recording->cpu_name, sampler->machine->name));
	recording->cpu_khz = sampler->machine->speed_khz;
	recording->cpu_count = OP_MAX(recording->cpu_count, (uint32_t)sampler->online.count);
	OP_VEC_EACH(note, &sampler->notes)
		OP_TRY(op_strings_add_once(&recording->notes, *note));
	return NULL;
}
