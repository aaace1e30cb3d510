#include "daemon/source/rings/state.h"

#include <sys/utsname.h>

enum {
	ATTACH_ATTEMPTS = 4
};

struct op_error *op_sampler_note(struct op_sampler *sampler, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	OP_AUTO_FREE char *note = op_text_vformat(format, args);
	va_end(args);
	if (!note)
		return op_error_no_memory();
	return op_strings_contain(&sampler->notes, note) ? NULL
							 : op_strings_add(&sampler->notes, note);
}

struct op_error *op_sampler_list_poll_set(struct op_sampler *sampler)
{
	sampler->poll_set.count = 0;
	OP_EACH_STATION(station, sampler) {
		if (station->polled == station->tracking.channels.count)
			continue;
		const int fd = station->tracking.channels.items[station->polled].fd;
		OP_TRY(op_vec_push(&sampler->poll_set,
				   (struct pollfd){ .fd = fd, .events = POLLIN }));
	}
	return NULL;
}

uint32_t op_sampler_speed_khz(const struct op_sampler *sampler)
{
	if (sampler->machine->speed_khz)
		return sampler->machine->speed_khz;
	return sampler->measured_khz ? sampler->measured_khz : OP_GUESSED_SPEED_KHZ;
}

static struct op_error *add_stream(struct op_sampler *sampler, const struct op_spec *spec)
{
	struct op_stream stream = { .spec = *spec,
				    .rung = OP_RUNG_OVERFLOW,
				    .one_mode = !spec->kernel || !spec->user,
				    .slowdown = 1 };
	struct op_encoding encoding;
	OP_TRY(op_spec_resolve(sampler->machine, spec, sampler->online.items[0], &encoding));
	if (encoding.available && encoding.event.sampling == OP_SAMPLING_TIMER)
		stream.rung = OP_RUNG_TIMER;
	return op_vec_push(&sampler->streams, stream);
}

static struct op_error *parse_events(struct op_sampler *sampler)
{
	OP_LOCAL_VEC(struct op_spec) specs = { 0 };
	OP_VEC_EACH(text, &sampler->request->events) {
		struct op_spec spec;
		OP_TRY(op_spec_parse(sampler->machine, *text, &sampler->rules, &spec));
		OP_TRY(op_vec_push(&specs, spec));
	}
	if (!specs.count)
		OP_TRY(op_vec_push(&specs, op_spec_default(sampler->machine, &sampler->rules)));
	OP_TRY(op_specs_check(sampler->machine, specs.items, specs.count));
	OP_VEC_EACH(spec, &specs)
		OP_TRY(add_stream(sampler, spec));
	return NULL;
}

static struct op_error *fit_unwinding(struct op_sampler *sampler)
{
	const enum op_unwind wanted = sampler->request->unwind;
	struct utsname system = { 0 };
	uname(&system);
	if (op_text_starts_with(system.machine, "sh"))
		OP_TRY(op_sampler_note(
			sampler,
			"SuperH kernels give no user stacks, so user code has no callers."));
#ifdef HAVE_DW
	/* The kernel's walk on 32-bit Arm is of another frame layout, which tables cannot mend. */
	if (sampler->features.user_stacks &&
	    (wanted != OP_UNWIND_FP || !op_text_starts_with(system.machine, "arm")))
		sampler->registers = op_unwinding_arch(system.machine);
#endif
	if (wanted == OP_UNWIND_FP)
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
	if (wanted == OP_UNWIND_TABLES)
		return op_error_suggest(op_error_new("cannot unwind by tables: %s", why),
					"use --unwind=fp");
	return op_text_starts_with(system.machine, "sh")
		       ? NULL
		       : op_sampler_note(sampler, "Call stacks follow frame pointers, since %s.",
					 why);
}

static struct op_error *fit_limits(struct op_sampler *sampler)
{
	const uint32_t wanted = sampler->request->stack_depth;
	sampler->stack_depth =
		OP_MIN(wanted, OP_MIN(sampler->features.max_stack_depth, UINT16_MAX));
	if (wanted)
		OP_TRY(fit_unwinding(sampler));
	if (sampler->stack_depth < wanted && !sampler->by_tables)
		OP_TRY(op_sampler_note(sampler,
				       "Call stacks were cut at %u frames. For more, run `sysctl "
				       "kernel.perf_event_max_stack=%u`.",
				       sampler->stack_depth, wanted));
	OP_VEC_EACH(stream, &sampler->streams)
		OP_TRY(op_stream_fit(sampler, stream));
	return NULL;
}

static void close_stations(struct op_sampler *sampler)
{
	while (sampler->stations)
		op_station_close(sampler, sampler->stations);
}

static struct op_error *open_stations(struct op_sampler *sampler)
{
	OP_VEC_EACH(cpu, &sampler->online) {
		struct op_station *station;
		OP_TRY(op_station_open(sampler, *cpu, &station));
	}
	if (!sampler->stations)
		return op_perf_refusal(sampler->kernel, ENODEV, sampler->streams.items[0].spec.name,
				       -1);
	return NULL;
}

/* Locked memory is one budget for all of a user's rings, so they shrink together. */
static struct op_error *open_everything(struct op_sampler *sampler)
{
	struct op_error *err;
	while ((err = open_stations(sampler))) {
		if (err->errnum != ENOBUFS || sampler->ring_bytes <= op_ring_page_bytes())
			return err;
		op_error_free(err);
		close_stations(sampler);
		sampler->ring_bytes /= 2;
	}
	OP_VEC_EACH(stream, &sampler->streams)
		OP_TRY(op_ladder_open(sampler, stream));
	return NULL;
}

/* A thread born while we attach may have inherited all of our events, some or none, and there is
 * no telling which. Starting again settles it. */
static struct op_error *attach_to_process(struct op_sampler *sampler)
{
	const struct op_sampler_request *request = sampler->request;
	const char *root = sampler->kernel->root;
	bool grew;
	OP_TRY(op_thread_set_add_process(&sampler->thread_set, root, request->pid, &grew));
	OP_TRY(op_descendants_add_target(&sampler->descendants,
					 op_process_of_thread(root, (uint32_t)request->pid),
					 request->start_on_exec));
	for (int attempt = 1;; attempt++) {
		OP_TRY(open_everything(sampler));
		OP_TRY(op_thread_set_add_process(&sampler->thread_set, root, request->pid, &grew));
		if (!grew || !op_sampler_has_task_lanes(sampler))
			return NULL;
		if (attempt == ATTACH_ATTEMPTS)
			return op_sampler_note(
				sampler,
				"Process %d kept starting threads as sampling began, "
				"and those may be missing. To see them all, start "
				"it under operf.",
				(int)request->pid);
		close_stations(sampler);
	}
}

struct op_error *op_sampler_open(const struct op_sampler_request *request, struct op_sampler **out)
{
	OP_SCOPED(op_sampler) sampler = calloc(1, sizeof *sampler);
	if (!sampler)
		return op_error_no_memory();
	sampler->request = request;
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
	OP_TRY(op_ladder_try_hardware(sampler));
	OP_VEC_EACH(stream, &sampler->streams)
		OP_TRY(op_rate_fit(sampler, stream));
	sampler->suspended_ns = sampler->kernel->suspended_ns();
	sampler->has_guests = op_features_has_guests(sampler->kernel);
	sampler->may_scan = true;

	sampler->ring_bytes = op_ring_bytes_wanted(sampler);
	OP_TRY(request->pid ? attach_to_process(sampler) : open_everything(sampler));
	OP_TRY(op_sampler_list_poll_set(sampler));
	*out = OP_MOVE(sampler);
	return NULL;
}

void op_sampler_free(struct op_sampler *sampler)
{
	if (!sampler)
		return;
	close_stations(sampler);
	op_machine_free(sampler->machine);
	op_vec_release(&sampler->streams);
	op_vec_release(&sampler->events);
	op_vec_release(&sampler->poll_set);
	op_cpus_release(&sampler->online);
	op_thread_set_release(&sampler->thread_set);
	op_descendants_release(&sampler->descendants);
	op_vec_release(&sampler->unsampled);
	op_strings_release(&sampler->notes);
	free(sampler);
}

/* Only now does the kernel say whether the events fit the counters that are free. The default
 * event is left for op_sampler_monitor() to step down. */
static struct op_error *check_counters_suffice(const struct op_sampler *sampler,
					       struct op_station *station)
{
	OP_VEC_EACH(stream, &sampler->streams) {
		const struct op_lane *lane = op_lane_of(sampler, station, stream);
		struct op_perf_reading reading;
		if (lane->hardware && !op_ladder_can_mend(sampler, stream, OP_FAULT_NO_COUNTER) &&
		    !op_lane_read(sampler, lane, &reading))
			return op_ladder_explain(stream, OP_FAULT_NO_COUNTER, station->cpu);
	}
	return NULL;
}

static struct op_error *enable_stations(struct op_sampler *sampler)
{
	/* Tracking first and everywhere, so that no sample lacks a mapping made on another CPU. */
	OP_EACH_STATION(station, sampler)
		OP_TRY(op_lane_enable(sampler, &station->tracking));
	OP_EACH_STATION(station, sampler) {
		OP_TRY(op_station_enable(sampler, station));
		OP_TRY(check_counters_suffice(sampler, station));
	}
	if (!sampler->request->pid)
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
	struct op_error *err = enable_stations(sampler);
	if (err)
		op_sampler_stop(sampler);
	return err;
}

void op_sampler_stop(struct op_sampler *sampler)
{
	if (!sampler->running)
		return;
	OP_EACH_STATION(station, sampler)
		op_station_disable(sampler, station);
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
		if (!op_strings_contain(&recording->notes, *note))
			OP_TRY(op_strings_add(&recording->notes, *note));
	return NULL;
}

bool op_sampler_has_monotonic_time(const struct op_sampler *sampler)
{
	return sampler->features.monotonic_clock;
}

size_t op_sampler_poll_set(const struct op_sampler *sampler, const struct pollfd **out)
{
	*out = sampler->poll_set.items;
	return sampler->poll_set.count;
}
