/* Opens, reads and closes the ring and the perf events of one CPU, as attr.c plans them. */
#include "daemon/source/rings/state.h"

#define MODE_FLAGS (OP_PERF_EXCLUDE_USER | OP_PERF_EXCLUDE_KERNEL | OP_PERF_EXCLUDE_HV)

#define LONGEST_READING_WORDS 16

bool op_event_fd_read(const struct op_sampler *sampler, const struct op_cpu_event *cpu_event,
		      const struct op_event_fd *event_fd, struct op_perf_reading *out)
{
	uint64_t words[LONGEST_READING_WORDS];
	const ssize_t size = sampler->kernel->read(event_fd->fd, words, sizeof words);
	const struct op_cursor bytes =
		op_cursor_over(words, size > 0 ? (size_t)size : 0, OP_HOST_BIG_ENDIAN);
	if (!op_perf_decode_reading(cpu_event->layout.read_format, bytes, 0, out))
		return false;
	struct op_perf_reading counter;
	if (op_perf_decode_reading(cpu_event->layout.read_format, bytes, 1, &counter))
		out->value = counter.value;
	return true;
}

bool op_cpu_event_read(const struct op_sampler *sampler, const struct op_cpu_event *cpu_event,
		       struct op_perf_reading *out)
{
	struct op_perf_reading sum = { 0 };
	OP_VEC_EACH(event_fd, &cpu_event->fds) {
		struct op_perf_reading reading;
		if (!op_event_fd_read(sampler, cpu_event, event_fd, &reading))
			return false;
		sum.value += reading.value;
		sum.running_ns += reading.running_ns;
	}
	*out = sum;
	return true;
}

/* One CPU event being opened. */
struct opening {
	struct op_sampler *sampler;
	struct op_cpu *cpu;
	struct op_cpu_event *cpu_event;
	struct op_event_plan plan;
	const char *name;
};

static int open_event(const struct opening *opening, const struct op_perf_attr *attr, pid_t tid,
		      int group_fd)
{
	const struct op_sampler *sampler = opening->sampler;
	const int cpu = (int)opening->cpu->number;
	if (!opening->cpu_event->in_cgroup)
		return sampler->kernel->open(attr, tid, cpu, group_fd);
	const int fd = op_perf_open_in_cgroup(attr, sampler->cgroup.fd, cpu, group_fd);
	if (fd < 0 && errno == ENOENT)
		errno = op_cgroup_target_is_removed(sampler) ? ESRCH : ENOENT;
	return fd;
}

/* Some PMUs cannot tell modes apart, and some cannot count guests; they refuse with one of three
 * errors. Leaves in *attr what was accepted. */
static int open_adapting(const struct opening *opening, struct op_perf_attr *attr, pid_t tid)
{
	const uint64_t asked = attr->flags;
	const uint64_t choices[] = { asked, asked | OP_PERF_EXCLUDE_GUEST, asked & ~MODE_FLAGS };
	int errnum = 0;
	for (size_t i = 0; i < OP_COUNT_OF(choices); i++) {
		if (i && choices[i] == asked)
			continue;
		attr->flags = choices[i];
		const int fd = open_event(opening, attr, tid, -1);
		if (fd >= 0)
			return fd;
		const bool adaptable = errno == EINVAL || errno == EOPNOTSUPP || errno == EPERM;
		/* A refusal of the flags that we changed says nothing about the event. */
		if (!i || (adaptable ? !(choices[i] & ~asked) : errno != EACCES))
			errnum = errno;
		if (!adaptable)
			break;
	}
	attr->flags = asked;
	errno = errnum;
	return -1;
}

/* Which events can be precise, and how much, is known only by asking. Gives -1 if none is. */
static int open_precisely(const struct opening *opening, struct op_event_plan *plan, pid_t tid)
{
	for (; plan->most_precise; plan->most_precise--) {
		struct op_perf_attr attr = plan->sampling;
		attr.flags |= OP_PERF_PRECISE_IP(plan->most_precise);
		const int fd = open_event(opening, &attr, tid, -1);
		if (fd >= 0)
			return fd;
	}
	return -1;
}

static struct op_error *map_ring(struct op_sampler *sampler, struct op_cpu *cpu, int fd)
{
	if (op_ring_map(&cpu->ring, sampler->kernel, fd, sampler->ring_bytes))
		return NULL;
	struct op_error *err = op_error_sys(errno, "cannot map %u KiB for the samples of CPU %u",
					    sampler->ring_bytes >> 10, cpu->number);
	if (err->errnum == EPERM)
		op_error_suggest(err, "stop other profilers, or raise the limit on locked memory "
				      "with `ulimit -l 8192` or `sysctl "
				      "kernel.perf_event_mlock_kb=2048`");
	if (err != op_error_no_memory() && (err->errnum == EPERM || err->errnum == ENOMEM))
		err->errnum = ENOBUFS;
	return err;
}

/* Sends the descriptor's records to the CPU's ring, and learns the id that they will carry. */
static struct op_error *connect_fd(struct opening *opening, const struct op_event_fd *event_fd)
{
	struct op_cpu *cpu = opening->cpu;
	if (!cpu->ring.control)
		OP_TRY(map_ring(opening->sampler, cpu, event_fd->fd));
	else if (opening->sampler->kernel->ioctl(event_fd->fd, OP_PERF_IOC_SET_OUTPUT,
						 (unsigned long)cpu->tracking.fds.items[0].fd))
		return op_error_sys(errno, "cannot send %s to the ring of CPU %u", opening->name,
				    cpu->number);

	struct op_perf_reading reading;
	if (!op_event_fd_read(opening->sampler, opening->cpu_event, event_fd, &reading))
		return op_error_sys(EIO, "cannot read event %s", opening->name);
	struct op_route *route = op_table_put(&cpu->routes, &reading.id);
	if (!route)
		return op_error_no_memory();
	route->cpu_event = opening->cpu_event;
	return NULL;
}

static struct op_error *open_fd(struct opening *opening, pid_t tid)
{
	const struct op_perf_kernel *kernel = opening->sampler->kernel;
	struct op_cpu_event *cpu_event = opening->cpu_event;
	OP_TRY(op_vec_reserve(&cpu_event->fds, 1));

	int fd = open_precisely(opening, &opening->plan, tid);
	if (fd < 0)
		fd = open_adapting(opening, &opening->plan.sampling, tid);
	if (fd < 0) /* a thread may end, and a cgroup be removed, at any time */
		return errno == ESRCH ? NULL : op_perf_refusal(kernel, errno, opening->name, tid);
	struct op_event_fd *event_fd = &cpu_event->fds.items[cpu_event->fds.count++];
	*event_fd = (struct op_event_fd){ .fd = fd, .counter_fd = -1 };
	if (cpu_event->timer_led) {
		event_fd->counter_fd = open_event(opening, &opening->plan.counter, tid, fd);
		if (event_fd->counter_fd < 0)
			return op_perf_refusal(kernel, errno, opening->name, tid);
	}
	return connect_fd(opening, event_fd);
}

static struct op_error *open_fds(struct opening *opening)
{
	struct op_cpu_event *cpu_event = opening->cpu_event;
	cpu_event->layout = op_perf_layout_of(&opening->plan.sampling);
	cpu_event->whole_cpu = !(opening->plan.sampling.flags & OP_PERF_INHERIT);
	cpu_event->picks = cpu_event->whole_cpu && opening->sampler->request.pid;
	if (opening->sampler->request.cgroup && cpu_event != &opening->cpu->tracking) {
		/* SuperH would restart a timer-led counter at each switch between cgroups. */
		cpu_event->in_cgroup = opening->sampler->cgroup.has_events && !cpu_event->timer_led;
		cpu_event->picks = !cpu_event->in_cgroup;
	}
	if (cpu_event->whole_cpu)
		return open_fd(opening, -1);

	/* Inheritance covers only the threads that are made later. */
	OP_VEC_EACH(thread, &opening->sampler->thread_set.threads)
		if (op_target_thread_is_alive(thread))
			OP_TRY(open_fd(opening, (pid_t)thread->key));
	if (!cpu_event->fds.count)
		return op_perf_refusal(opening->sampler->kernel, ESRCH, opening->name,
				       opening->sampler->request.pid);
	return NULL;
}

/* CPUs of one kind share an entry. */
static struct op_error *list_event(struct op_sampler *sampler, const struct op_event *event,
				   uint32_t *position)
{
	for (*position = 0; *position < sampler->events.count; ++*position) {
		const struct op_event *listed = &sampler->events.items[*position];
		if (!strcmp(listed->name, event->name) && !strcmp(listed->pmu, event->pmu) &&
		    listed->config == event->config && listed->config1 == event->config1 &&
		    listed->unit_mask == event->unit_mask && listed->count == event->count &&
		    listed->kernel == event->kernel && listed->user == event->user &&
		    listed->sampling == event->sampling && listed->skid == event->skid)
			return NULL;
	}
	return op_vec_push(&sampler->events, *event);
}

struct op_error *op_cpu_event_open(struct op_sampler *sampler, struct op_cpu *cpu,
				   const struct op_evsel *evsel)
{
	const struct op_spec *spec = &evsel->spec;
	struct op_encoding encoding;
	OP_TRY(op_spec_resolve(sampler->machine, spec, cpu->number, &encoding));
	if (!encoding.available)
		return op_perf_refusal(sampler->kernel, ENOENT, spec->name, -1);

	struct op_cpu_event *cpu_event = op_cpu_event_of(sampler, cpu, evsel);
	*cpu_event = (struct op_cpu_event){
		.hardware = encoding.hardware,
		.timer_led = evsel->rung == OP_RUNG_TIMER_LED,
		.keep = { [OP_MODE_USER] = spec->user,
			  [OP_MODE_KERNEL] = spec->kernel,
			  [OP_MODE_OTHER] = spec->kernel },
		.led = { .count = spec->count },
		.liveness = { .total_known = true, .moved_known = true },
	};
	struct opening opening = { sampler, cpu, cpu_event,
				   op_evsel_plan(sampler, evsel, &encoding), spec->name };
	struct op_error *err = open_fds(&opening);
	cpu_event->multiple = opening.plan.multiple;
	cpu_event->precise = opening.plan.most_precise;
	/* Level 1 promises only a skid that is constant. */
	if (cpu_event->hardware)
		opening.plan.event.skid =
			opening.plan.most_precise >= 2 ? OP_SKID_NONE : OP_SKID_POSSIBLE;
	if (!err)
		err = list_event(sampler, &opening.plan.event, &cpu_event->listed);
	if (!err && cpu_event->picks && sampler->request.cgroup)
		err = op_cgroup_target_use_lists(sampler);
	if (err)
		op_cpu_event_close(sampler, cpu, cpu_event);
	return err;
}

void op_cpu_event_close(struct op_sampler *sampler, struct op_cpu *cpu,
			struct op_cpu_event *cpu_event)
{
	OP_VEC_EACH(event_fd, &cpu_event->fds) {
		if (event_fd->counter_fd >= 0)
			sampler->kernel->close(event_fd->counter_fd);
		sampler->kernel->close(event_fd->fd);
	}
	for (size_t i = cpu->routes.count; i-- > 0;) {
		const struct op_route route = cpu->routes.items[i];
		if (route.cpu_event == cpu_event)
			op_table_remove(&cpu->routes, &route.key);
	}
	op_vec_release(&cpu_event->fds);
	*cpu_event = (struct op_cpu_event){ 0 };
}

struct op_error *op_cpu_event_enable(struct op_sampler *sampler, struct op_cpu_event *cpu_event)
{
	/* Numbered only now, since an event is unlisted again if its rung fails on a later CPU. */
	OP_TRY(op_sampler_number_events(sampler));
	if (cpu_event->event != OP_NONE)
		cpu_event->event = sampler->numbers.items[cpu_event->listed];
	if (sampler->awaiting_exec && !cpu_event->whole_cpu)
		return NULL;
	cpu_event->led.state = OP_LED_UNSET; /* SuperH clears a counter when it starts */
	OP_VEC_EACH(event_fd, &cpu_event->fds)
		if (sampler->kernel->ioctl(event_fd->fd, OP_PERF_IOC_ENABLE, 0))
			return op_error_sys(errno, "cannot start sampling");
	return NULL;
}

void op_cpu_event_disable(struct op_sampler *sampler, struct op_cpu_event *cpu_event)
{
	OP_VEC_EACH(event_fd, &cpu_event->fds)
		sampler->kernel->ioctl(event_fd->fd, OP_PERF_IOC_DISABLE, 0);
}

struct op_error *op_cpu_open(struct op_sampler *sampler, uint32_t number, struct op_cpu **out)
{
	struct op_cpu *cpu = calloc(1, sizeof *cpu + sampler->evsels.count * sizeof *cpu->events);
	if (!cpu)
		return op_error_no_memory();
	cpu->number = number;
	cpu->tracking.event = OP_NONE;
	struct op_cpu **link = &sampler->cpus;
	while (*link && (*link)->number < number)
		link = &(*link)->next;
	cpu->next = *link;
	*link = cpu;

	struct opening opening = { sampler,
				   cpu,
				   &cpu->tracking,
				   { .sampling = op_tracking_attr(sampler) },
				   sampler->evsels.items[0].spec.name };
	struct op_error *err = open_fds(&opening);
	if (err) {
		op_cpu_close(sampler, cpu);
		if (err->errnum != ENODEV)
			return err;
		op_error_free(err);
		cpu = NULL;
	}
	*out = cpu;
	return NULL;
}

void op_cpu_close(struct op_sampler *sampler, struct op_cpu *cpu)
{
	struct op_cpu **link = &sampler->cpus;
	while (*link != cpu)
		link = &(*link)->next;
	*link = cpu->next;

	for (size_t i = 0; i < sampler->evsels.count; i++)
		op_cpu_event_close(sampler, cpu, &cpu->events[i]);
	op_ring_unmap(&cpu->ring, sampler->kernel);
	op_cpu_event_close(sampler, cpu, &cpu->tracking);
	op_table_release(&cpu->routes);
	free(cpu);
}

struct op_error *op_cpu_enable(struct op_sampler *sampler, struct op_cpu *cpu)
{
	cpu->running_read_at_ns = 0;
	OP_TRY(op_cpu_event_enable(sampler, &cpu->tracking));
	for (size_t i = 0; i < sampler->evsels.count; i++)
		OP_TRY(op_cpu_event_enable(sampler, &cpu->events[i]));
	return NULL;
}
