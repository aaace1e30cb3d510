/* Opens, reads and closes what attr.c plans. */
#include "daemon/source/rings/state.h"

#define MODE_FLAGS (OP_PERF_EXCLUDE_USER | OP_PERF_EXCLUDE_KERNEL | OP_PERF_EXCLUDE_HV)

enum {
	LONGEST_READING_WORDS = 16
};

bool op_channel_read(const struct op_sampler *sampler, const struct op_lane *lane,
		     const struct op_channel *channel, struct op_perf_reading *out)
{
	uint64_t words[LONGEST_READING_WORDS];
	const ssize_t size = sampler->kernel->read(channel->fd, words, sizeof words);
	const struct op_cursor bytes =
		op_cursor_over(words, size > 0 ? (size_t)size : 0, OP_HOST_BIG_ENDIAN);
	if (!op_perf_decode_reading(lane->layout.read_format, bytes, 0, out))
		return false;
	struct op_perf_reading counter;
	if (op_perf_decode_reading(lane->layout.read_format, bytes, 1, &counter))
		out->value = counter.value;
	return true;
}

bool op_lane_read(const struct op_sampler *sampler, const struct op_lane *lane,
		  struct op_perf_reading *out)
{
	struct op_perf_reading sum = { 0 };
	OP_VEC_EACH(channel, &lane->channels) {
		struct op_perf_reading reading;
		if (!op_channel_read(sampler, lane, channel, &reading))
			return false;
		sum.value += reading.value;
		sum.running_ns += reading.running_ns;
	}
	*out = sum;
	return true;
}

/* Some PMUs cannot tell modes apart, and some cannot count guests; they say so in three ways.
 * Leaves in *attr what was accepted. */
static int open_adapting(const struct op_perf_kernel *kernel, struct op_perf_attr *attr, pid_t pid,
			 uint32_t cpu)
{
	const uint64_t asked = attr->flags;
	const uint64_t choices[] = { asked, asked | OP_PERF_EXCLUDE_GUEST, asked & ~MODE_FLAGS };
	int errnum = 0;
	for (size_t i = 0; i < OP_COUNT_OF(choices); i++) {
		if (i && choices[i] == asked)
			continue;
		attr->flags = choices[i];
		const int fd = kernel->open(attr, pid, (int)cpu, -1);
		if (fd >= 0)
			return fd;
		const bool adaptable = errno == EINVAL || errno == EOPNOTSUPP || errno == EPERM;
		/* A refusal of our own amendments says nothing about the event. */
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
static int open_precisely(const struct op_perf_kernel *kernel, struct op_plan *plan, pid_t pid,
			  uint32_t cpu)
{
	for (; plan->most_precise; plan->most_precise--) {
		struct op_perf_attr attr = plan->sampling;
		attr.flags |= OP_PERF_PRECISE_IP(plan->most_precise);
		const int fd = kernel->open(&attr, pid, (int)cpu, -1);
		if (fd >= 0)
			return fd;
	}
	return -1;
}

/* One lane being opened. */
struct opening {
	struct op_sampler *sampler;
	struct op_station *station;
	struct op_lane *lane;
	struct op_plan plan;
	const char *name;
};

static struct op_error *map_ring(struct op_sampler *sampler, struct op_station *station, int fd)
{
	if (op_ring_map(&station->ring, sampler->kernel, fd, sampler->ring_bytes))
		return NULL;
	struct op_error *err = op_error_sys(errno, "cannot map %u KiB for the samples of CPU %u",
					    sampler->ring_bytes >> 10, station->cpu);
	if (err->errnum == EPERM)
		op_error_suggest(err, "stop other profilers, or raise the limit on locked memory "
				      "with `ulimit -l 8192` or `sysctl "
				      "kernel.perf_event_mlock_kb=2048`");
	if (err != op_error_no_memory() && (err->errnum == EPERM || err->errnum == ENOMEM))
		err->errnum = ENOBUFS;
	return err;
}

/* Sends the channel's records to the station's ring, and learns the id that they will carry. */
static struct op_error *connect_channel(struct opening *opening, const struct op_channel *channel)
{
	struct op_station *station = opening->station;
	if (!station->ring.control)
		OP_TRY(map_ring(opening->sampler, station, channel->fd));
	else if (opening->sampler->kernel->ioctl(
			 channel->fd, OP_PERF_IOC_SET_OUTPUT,
			 (unsigned long)station->tracking.channels.items[0].fd))
		return op_error_sys(errno, "cannot send %s to the ring of CPU %u", opening->name,
				    station->cpu);

	struct op_perf_reading reading;
	if (!op_channel_read(opening->sampler, opening->lane, channel, &reading))
		return op_error_sys(EIO, "cannot read event %s", opening->name);
	struct op_route *route = op_table_put(&station->routes, &reading.id);
	if (!route)
		return op_error_no_memory();
	route->lane = opening->lane;
	return NULL;
}

static struct op_error *open_channel(struct opening *opening, pid_t tid)
{
	const struct op_perf_kernel *kernel = opening->sampler->kernel;
	const uint32_t cpu = opening->station->cpu;
	struct op_lane *lane = opening->lane;
	OP_TRY(op_vec_reserve(&lane->channels, 1));

	int fd = open_precisely(kernel, &opening->plan, tid, cpu);
	if (fd < 0)
		fd = open_adapting(kernel, &opening->plan.sampling, tid, cpu);
	if (fd < 0) /* a thread may end at any time */
		return errno == ESRCH ? NULL : op_perf_refusal(kernel, errno, opening->name, tid);
	struct op_channel *channel = &lane->channels.items[lane->channels.count++];
	*channel = (struct op_channel){ .fd = fd, .counter_fd = -1 };
	if (lane->timer_led) {
		channel->counter_fd = kernel->open(&opening->plan.counter, tid, (int)cpu, fd);
		if (channel->counter_fd < 0)
			return op_perf_refusal(kernel, errno, opening->name, tid);
	}
	return connect_channel(opening, channel);
}

static struct op_error *open_channels(struct opening *opening)
{
	struct op_lane *lane = opening->lane;
	lane->layout = op_perf_layout_of(&opening->plan.sampling);
	lane->whole_cpu = !(opening->plan.sampling.flags & OP_PERF_INHERIT);
	lane->picks = lane->whole_cpu && opening->sampler->request->pid;
	if (lane->whole_cpu)
		return open_channel(opening, -1);

	/* Inheritance covers only the threads that are made later. */
	OP_VEC_EACH(thread, &opening->sampler->thread_set.threads)
		if (op_target_thread_is_alive(thread))
			OP_TRY(open_channel(opening, (pid_t)thread->key));
	if (!lane->channels.count)
		return op_perf_refusal(opening->sampler->kernel, ESRCH, opening->name,
				       opening->sampler->request->pid);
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

struct op_error *op_lane_open(struct op_sampler *sampler, struct op_station *station,
			      const struct op_stream *stream)
{
	const struct op_spec *spec = &stream->spec;
	struct op_encoding encoding;
	OP_TRY(op_spec_resolve(sampler->machine, spec, station->cpu, &encoding));
	if (!encoding.available)
		return op_perf_refusal(sampler->kernel, ENOENT, spec->name, -1);

	struct op_lane *lane = op_lane_of(sampler, station, stream);
	*lane = (struct op_lane){
		.hardware = encoding.hardware,
		.timer_led = stream->rung == OP_RUNG_TIMER_LED,
		.keep = { [OP_MODE_USER] = spec->user,
			  [OP_MODE_KERNEL] = spec->kernel,
			  [OP_MODE_OTHER] = spec->kernel },
		.meter = { .count = spec->count },
		.pulse = { .total_known = true, .moved_known = true },
	};
	struct opening opening = { sampler, station, lane,
				   op_stream_plan(sampler, stream, &encoding), spec->name };
	struct op_error *err = open_channels(&opening);
	lane->weight = opening.plan.weight;
	lane->precise = opening.plan.most_precise;
	/* Level 1 promises only a skid that is constant. */
	if (lane->hardware)
		opening.plan.event.skid =
			opening.plan.most_precise >= 2 ? OP_SKID_NONE : OP_SKID_POSSIBLE;
	if (!err)
		err = list_event(sampler, &opening.plan.event, &lane->event);
	if (err)
		op_lane_close(sampler, station, lane);
	return err;
}

void op_lane_close(struct op_sampler *sampler, struct op_station *station, struct op_lane *lane)
{
	OP_VEC_EACH(channel, &lane->channels) {
		if (channel->counter_fd >= 0)
			sampler->kernel->close(channel->counter_fd);
		sampler->kernel->close(channel->fd);
	}
	for (size_t i = station->routes.count; i-- > 0;) {
		const struct op_route route = station->routes.items[i];
		if (route.lane == lane)
			op_table_remove(&station->routes, &route.key);
	}
	op_vec_release(&lane->channels);
	*lane = (struct op_lane){ 0 };
}

struct op_error *op_lane_enable(struct op_sampler *sampler, struct op_lane *lane)
{
	if (sampler->awaiting_exec && !lane->whole_cpu)
		return NULL;
	lane->meter.state = OP_METER_UNSET; /* SuperH clears a counter when it starts */
	OP_VEC_EACH(channel, &lane->channels)
		if (sampler->kernel->ioctl(channel->fd, OP_PERF_IOC_ENABLE, 0))
			return op_error_sys(errno, "cannot start sampling");
	return NULL;
}

void op_lane_disable(struct op_sampler *sampler, struct op_lane *lane)
{
	OP_VEC_EACH(channel, &lane->channels)
		sampler->kernel->ioctl(channel->fd, OP_PERF_IOC_DISABLE, 0);
}

struct op_error *op_station_open(struct op_sampler *sampler, uint32_t cpu, struct op_station **out)
{
	struct op_station *station =
		calloc(1, sizeof *station + sampler->streams.count * sizeof *station->lanes);
	if (!station)
		return op_error_no_memory();
	station->cpu = cpu;
	station->tracking.event = OP_NONE;
	struct op_station **link = &sampler->stations;
	while (*link && (*link)->cpu < cpu)
		link = &(*link)->next;
	station->next = *link;
	*link = station;

	struct opening opening = { sampler,
				   station,
				   &station->tracking,
				   { .sampling = op_tracking_attr(sampler) },
				   sampler->streams.items[0].spec.name };
	struct op_error *err = open_channels(&opening);
	if (err) {
		op_station_close(sampler, station);
		if (err->errnum != ENODEV)
			return err;
		op_error_free(err);
		station = NULL;
	}
	*out = station;
	return NULL;
}

void op_station_close(struct op_sampler *sampler, struct op_station *station)
{
	struct op_station **link = &sampler->stations;
	while (*link != station)
		link = &(*link)->next;
	*link = station->next;

	for (size_t i = 0; i < sampler->streams.count; i++)
		op_lane_close(sampler, station, &station->lanes[i]);
	op_ring_unmap(&station->ring, sampler->kernel);
	op_lane_close(sampler, station, &station->tracking);
	op_table_release(&station->routes);
	free(station);
}

struct op_error *op_station_enable(struct op_sampler *sampler, struct op_station *station)
{
	station->running_read_at_ns = 0;
	OP_TRY(op_lane_enable(sampler, &station->tracking));
	for (size_t i = 0; i < sampler->streams.count; i++)
		OP_TRY(op_lane_enable(sampler, &station->lanes[i]));
	return NULL;
}

void op_station_disable(struct op_sampler *sampler, struct op_station *station)
{
	for (size_t i = 0; i < sampler->streams.count; i++)
		op_lane_disable(sampler, &station->lanes[i]);
	op_lane_disable(sampler, &station->tracking);
}
