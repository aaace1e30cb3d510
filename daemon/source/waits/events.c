/* Opens and closes the rings and the perf events that the plan calls for. */
#include "daemon/source/waits/state.h"

#include <inttypes.h>

#include "libop/base/buffer.h"

#define IN_INTERRUPT "(common_flags & 24)"

enum {
	KERNEL_FRAMES = 32,
	WAKER_FRAMES = 28, /* enough to see that a loopback packet is delivered by its sender */
	SMALLEST_RING_BYTES = 32 << 10,
	TIMES_RING_BYTES = 512 << 10,
	CHAINS_RING_BYTES = 512 << 10,
	STACKS_RING_BYTES = 4 << 20,
	SHARE_OF_MEMORY = 128, /* the rings of one kind take at most one part in this many */
	ATTACH_ATTEMPTS = 4,
	MOST_TARGET_FDS = 128, /* for one event of stacks, if whole CPUs can be watched instead */
};

/* Attrs. */

static struct op_perf_attr base_attr(const struct op_switches *waits)
{
	const struct op_features *features = &waits->sampler->features;
	struct op_perf_attr attr = {
		.type = OP_PERF_TYPE_SOFTWARE,
		.config = features->dummy_event ? OP_PERF_SW_DUMMY : OP_PERF_SW_CPU_CLOCK,
		.sample_type = OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_TIME,
		.flags = OP_PERF_DISABLED | OP_PERF_SAMPLE_ID_ALL,
	};
	if (features->cgroup_ids)
		attr.sample_type |= OP_PERF_SAMPLE_CGROUP;
	if (features->monotonic_clock) {
		attr.flags |= OP_PERF_USE_CLOCKID;
		attr.clockid = CLOCK_MONOTONIC;
	}
	return attr;
}

static void limit_chain(const struct op_switches *waits, struct op_perf_attr *attr, uint32_t frames)
{
	const struct op_features *features = &waits->sampler->features;
	if (features->stack_limit)
		attr->sample_max_stack =
			(uint16_t)OP_MIN(OP_MIN(frames, features->max_stack_depth), UINT16_MAX);
}

/* All that write to a ring of times have one layout, so a chain that is not wanted is empty. */
static struct op_perf_attr tracepoint_attr(const struct op_switches *waits,
					   const struct op_sched_tracepoint *tracepoint)
{
	struct op_perf_attr attr = base_attr(waits);
	attr.type = OP_PERF_TYPE_TRACEPOINT;
	attr.config = tracepoint->id;
	attr.sample_period = 1;
	attr.sample_type |= OP_PERF_SAMPLE_CALLCHAIN | OP_PERF_SAMPLE_RAW;
	attr.flags |= OP_PERF_EXCLUDE_CHAIN_KERNEL | OP_PERF_EXCLUDE_CHAIN_USER;
	limit_chain(waits, &attr, WAKER_FRAMES);
	return attr;
}

static struct op_perf_attr times_attr(const struct op_switches *waits)
{
	if (waits->can.filters)
		return tracepoint_attr(waits, &waits->can.sched_switch);
	struct op_perf_attr attr = base_attr(waits);
	attr.flags |= OP_PERF_CONTEXT_SWITCH | OP_PERF_EXCLUDE_KERNEL;
	return attr;
}

static struct op_perf_attr stacks_attr(const struct op_switches *waits)
{
	const struct op_sampler *sampler = waits->sampler;
	struct op_perf_attr attr = base_attr(waits);
	if (waits->can.sched_switch.exists) {
		attr.type = OP_PERF_TYPE_TRACEPOINT;
		if (!waits->can.filters) /* for the thread's number in wakings */
			attr.sample_type |= OP_PERF_SAMPLE_RAW;
		attr.config = waits->can.sched_switch.id;
	} else {
		attr.config = OP_PERF_SW_CONTEXT_SWITCHES;
		attr.flags |= OP_PERF_EXCLUDE_IDLE;
	}
	attr.sample_period = 1;
	attr.sample_type |= OP_PERF_SAMPLE_CALLCHAIN;
	limit_chain(waits, &attr, KERNEL_FRAMES + sampler->stack_depth);
	op_sampler_ask_for_user_stack(sampler, &attr);
	return attr;
}

/* Rings. */

static uint32_t affordable_bytes(const struct op_switches *waits, uint32_t wanted)
{
	const long pages = sysconf(_SC_PHYS_PAGES);
	const uint64_t memory = pages > 0 ? (uint64_t)pages * op_ring_page_bytes() : 0;
	const uint64_t share = memory / SHARE_OF_MEMORY / OP_MAX(waits->sampler->online.count, 2);
	while (wanted > share && wanted > 4 * SMALLEST_RING_BYTES)
		wanted /= 2;
	return wanted;
}

static struct op_error *map_ring(const struct op_switches *waits, uint32_t cpu, uint32_t bytes,
				 struct op_wait_ring *out)
{
	struct op_perf_attr owner = base_attr(waits);
	owner.flags |= OP_PERF_EXCLUDE_KERNEL;
	const pid_t pid = waits->can.whole_cpus ? -1 : 0;
	const int fd = waits->kernel->open(&owner, pid, (int)cpu, -1);
	if (fd < 0)
		return op_perf_refusal(waits->kernel, errno, OP_EVENT_NAME_WAIT, pid);
	if (!op_ring_map(&out->ring, waits->kernel, fd, bytes)) {
		waits->kernel->close(fd);
		return op_error_sys(ENOBUFS, "cannot map %u KiB for the switches of CPU %u",
				    bytes >> 10, cpu);
	}
	out->fd = fd;
	out->position = out->head = out->ring.tail;
	return NULL;
}

static void unmap_ring(const struct op_switches *waits, struct op_wait_ring *ring)
{
	if (!ring->ring.control)
		return;
	op_ring_unmap(&ring->ring, waits->kernel);
	waits->kernel->close(ring->fd);
}

static void unmap_rings_from(struct op_switches *waits, size_t first)
{
	while (waits->cpus.count > first) {
		struct op_wait_cpu *cpu = &waits->cpus.items[--waits->cpus.count];
		unmap_ring(waits, &cpu->times);
		unmap_ring(waits, &cpu->stacks);
	}
}

static bool has_rings(const struct op_switches *waits, uint32_t number)
{
	OP_VEC_EACH(cpu, &waits->cpus)
		if (cpu->number == number)
			return true;
	return false;
}

static struct op_error *add_cpus(struct op_switches *waits, uint32_t times_bytes,
				 uint32_t stacks_bytes)
{
	OP_VEC_EACH(number, &waits->sampler->online) {
		if (has_rings(waits, *number))
			continue;
		OP_TRY(op_vec_push(&waits->cpus, (struct op_wait_cpu){ .number = *number }));
		struct op_wait_cpu *cpu = &waits->cpus.items[waits->cpus.count - 1];
		struct op_error *err = map_ring(waits, *number, times_bytes, &cpu->times);
		if (!err && waits->best == OP_DETAIL_STACKS)
			err = map_ring(waits, *number, stacks_bytes, &cpu->stacks);
		if (err && err->errnum != ENODEV)
			return err;
		if (err) /* it has just gone offline */
			unmap_rings_from(waits, waits->cpus.count - 1);
		op_error_free(err);
	}
	return NULL;
}

static struct op_error *list_poll_set(struct op_switches *waits)
{
	waits->poll_set.count = 0;
	OP_VEC_EACH(cpu, &waits->cpus) {
		OP_TRY(op_vec_push(&waits->poll_set, (struct pollfd){ cpu->times.fd, POLLIN, 0 }));
		if (cpu->stacks.ring.control)
			OP_TRY(op_vec_push(&waits->poll_set,
					   (struct pollfd){ cpu->stacks.fd, POLLIN, 0 }));
	}
	return NULL;
}

/* Without root, locked memory is short, and the rings of samples have been served first. */
struct op_error *op_switches_map_rings(struct op_switches *waits)
{
	const struct op_perf_attr times = tracepoint_attr(waits, &waits->can.sched_waking),
				  stacks = stacks_attr(waits);
	waits->times_layout = op_perf_layout_of(&times);
	waits->stacks_layout = op_perf_layout_of(&stacks);

	const uint32_t least = OP_MAX(SMALLEST_RING_BYTES, op_ring_page_bytes());
	uint32_t times_bytes = affordable_bytes(waits, TIMES_RING_BYTES);
	uint32_t stacks_bytes = affordable_bytes(
		waits, waits->sampler->by_tables ? STACKS_RING_BYTES : CHAINS_RING_BYTES);
	for (const size_t had = waits->cpus.count;;) {
		struct op_error *err = add_cpus(waits, times_bytes, stacks_bytes);
		if (!err)
			return list_poll_set(waits);
		unmap_rings_from(waits, had);
		if (err->errnum != ENOBUFS || stacks_bytes <= least)
			return err;
		op_error_free(err);
		stacks_bytes /= 2;
		times_bytes = OP_MIN(times_bytes, stacks_bytes);
	}
}

/* Closing. The last close of a tracepoint waits for the kernel's RCU, often for a tenth of a
 * second, so another thread does it. */

struct closing {
	struct op_job job;
	const struct op_perf_kernel *kernel;
	struct op_fds fds;
};

static void close_fds(const struct op_perf_kernel *kernel, struct op_fds *fds)
{
	OP_VEC_EACH(fd, fds)
		kernel->close(*fd);
	op_vec_release(fds);
}

static void do_closing(void *argument, struct op_job *job)
{
	(void)argument;
	struct closing *closing = (struct closing *)job;
	close_fds(closing->kernel, &closing->fds);
}

static void discard_closing(struct op_job *job)
{
	do_closing(NULL, job);
	free(job);
}

/* They write nothing once this returns. A disabled event still costs each switch a little. */
static void retire(struct op_switches *waits, struct op_fds *fds)
{
	if (!fds->count)
		return;
	OP_VEC_EACH(fd, fds)
		waits->kernel->ioctl(*fd, OP_PERF_IOC_DISABLE, 0);
	if (!waits->closer)
		op_error_free(op_thread_pool_new(1, do_closing, NULL, &waits->closer));
	struct closing *closing = waits->closer ? malloc(sizeof *closing) : NULL;
	if (!closing) {
		close_fds(waits->kernel, fds);
		return;
	}
	for (struct op_job *done; (done = op_thread_pool_take(waits->closer));)
		free(done);
	*closing = (struct closing){ .kernel = waits->kernel, .fds = *fds };
	*fds = (struct op_fds){ 0 };
	op_thread_pool_submit(waits->closer, &closing->job);
}

void op_switches_close_events(struct op_switches *waits)
{
	retire(waits, &waits->times_fds);
	retire(waits, &waits->stacks_fds);
	op_meter_close(&waits->meter, waits->kernel);
}

void op_switches_release_events(struct op_switches *waits)
{
	close_fds(waits->kernel, &waits->times_fds);
	close_fds(waits->kernel, &waits->stacks_fds);
	op_meter_close(&waits->meter, waits->kernel);
	op_thread_pool_stop(waits->closer, discard_closing);
	unmap_rings_from(waits, 0);
	op_vec_release(&waits->cpus);
	op_vec_release(&waits->poll_set);
}

/* Opening. */

/* One event, being opened on every CPU. */
struct opening {
	struct op_switches *waits;
	struct op_perf_attr attr;
	const char *filter; /* may be empty */
	bool for_stacks;
	struct op_fds *fds;
	OP_TABLE(struct { uint32_t key; }) attached; /* the threads that have it */
};

static struct op_error *open_on_cpus(struct opening *opening, pid_t tid)
{
	const struct op_perf_kernel *kernel = opening->waits->kernel;
	OP_VEC_EACH(cpu, &opening->waits->cpus) {
		OP_TRY(op_vec_reserve(opening->fds, 1));
		const int fd = kernel->open(&opening->attr, tid, (int)cpu->number, -1);
		if (fd < 0 && (errno == ESRCH || errno == ENODEV))
			continue; /* the thread has ended, or the CPU is offline */
		if (fd < 0)
			return op_perf_refusal(kernel, errno, OP_EVENT_NAME_WAIT, tid);
		opening->fds->items[opening->fds->count++] = fd;
		const int ring_fd = opening->for_stacks ? cpu->stacks.fd : cpu->times.fd;
		if (kernel->ioctl(fd, OP_PERF_IOC_SET_OUTPUT, (unsigned long)ring_fd) ||
		    (*opening->filter &&
		     kernel->ioctl(fd, OP_PERF_IOC_SET_FILTER, (unsigned long)opening->filter)) ||
		    kernel->ioctl(fd, OP_PERF_IOC_ENABLE, 0))
			return op_error_sys(errno, "cannot record the switches of CPU %u",
					    cpu->number);
	}
	return NULL;
}

static struct op_error *attach_to_thread(void *argument, uint32_t tid)
{
	struct opening *opening = argument;
	if (op_table_find(&opening->attached, &tid))
		return NULL;
	if (!op_table_put(&opening->attached, &tid))
		return op_error_no_memory();
	struct op_error *err = open_on_cpus(opening, (pid_t)tid);
	if (!err || (err->errnum != EACCES && err->errnum != EPERM))
		return err;
	op_error_free(err); /* it has run a set-uid program, of which the rings' note tells */
	return NULL;
}

/* A thread that is born meanwhile may not have inherited the event, so the threads are listed until
 * none is new. One that gets it twice has its switches reported twice, which does no harm. */
static struct op_error *attach_to_target(struct opening *opening)
{
	opening->attr.flags |= OP_PERF_INHERIT;
	for (int attempt = 0; attempt < ATTACH_ATTEMPTS; attempt++) {
		const size_t before = opening->attached.count;
		OP_VEC_EACH(process, &opening->waits->sampler->descendants.processes)
			if (process->until_ns == UINT64_MAX)
				OP_TRY(op_each_thread(process->key, attach_to_thread, opening));
		if (opening->attached.count == before)
			break;
	}
	return NULL;
}

static struct op_error *open_event(struct op_switches *waits, struct op_perf_attr attr,
				   struct op_buffer *filter, bool for_stacks)
{
	OP_TRY(op_buffer_check(filter));
	struct opening opening = { .waits = waits,
				   .attr = attr,
				   .filter = op_buffer_text(filter),
				   .for_stacks = for_stacks,
				   .fds = for_stacks ? &waits->stacks_fds : &waits->times_fds };
	const bool on_cpus = waits->can.whole_cpus && !(for_stacks && waits->stacks_of_target);
	struct op_error *err = on_cpus ? open_on_cpus(&opening, -1) : attach_to_target(&opening);
	op_table_release(&opening.attached);
	return err;
}

/* Appends a test that the field is not `first`, nor a thread with so little detail or less. */
static void append_none_of(const struct op_switches *waits, struct op_buffer *filter,
			   const char *field, uint32_t first, enum op_wait_detail detail)
{
	op_buffer_printf(filter, "(%s != %" PRIu32, field, first);
	OP_VEC_EACH(thread, &waits->threads)
		if (thread->listed >= detail)
			op_buffer_printf(filter, " && %s != %" PRIu32, field, thread->key);
	op_buffer_printf(filter, ")");
}

/* Appends tests that the field is any thread that is listed with only times. */
static void append_or_any_of(const struct op_switches *waits, struct op_buffer *filter,
			     const char *field)
{
	OP_VEC_EACH(thread, &waits->threads)
		if (thread->listed == OP_DETAIL_TIMES)
			op_buffer_printf(filter, " || %s == %" PRIu32, field, thread->key);
}

static struct op_error *count_thread(void *count, uint32_t tid)
{
	(void)tid;
	++*(size_t *)count;
	return NULL;
}

/* A stack costs as much as a dozen other records, and those of other programs are of no use. New
 * processes inherit an event, but those that are moved to a cgroup do not. */
static struct op_error *choose_whose_stacks(struct op_switches *waits)
{
	waits->stacks_of_target = false;
	if (!waits->can.filters || !waits->live->request->pid)
		return NULL;
	size_t threads = 0;
	OP_VEC_EACH(process, &waits->sampler->descendants.processes)
		if (process->until_ns == UINT64_MAX)
			OP_TRY(op_each_thread(process->key, count_thread, &threads));
	waits->stacks_of_target = threads * waits->cpus.count <= MOST_TARGET_FDS;
	return NULL;
}

static struct op_error *open_stacks(struct op_switches *waits)
{
	OP_TRY(choose_whose_stacks(waits));
	waits->stacks_are_stale = false;
	struct op_perf_attr attr = stacks_attr(waits);
	OP_LOCAL(op_buffer) unlisted = { 0 };
	if (waits->can.sched_switch.exists) {
		op_buffer_printf(&unlisted, "prev_pid != 0 && ");
		append_none_of(waits, &unlisted, "prev_pid", waits->own_pid, OP_DETAIL_TIMES);
	}
	if (waits->others == OP_DETAIL_TIMES)
		attr.sample_period = OP_THINNED_STACK_PERIOD;
	OP_TRY(open_event(waits, attr, &unlisted, true));
	if (waits->listed_count == waits->polled_count)
		return NULL;

	OP_LOCAL(op_buffer) listed = { 0 };
	op_buffer_printf(&listed, "prev_pid < 0");
	append_or_any_of(waits, &listed, "prev_pid");
	attr.sample_period = OP_THINNED_STACK_PERIOD;
	return open_event(waits, attr, &listed, true);
}

static struct op_error *open_switches(struct op_switches *waits)
{
	OP_LOCAL(op_buffer) filter = { 0 };
	if (waits->polled_count) {
		append_none_of(waits, &filter, "prev_pid", 0, OP_DETAIL_POLLED);
		op_buffer_printf(&filter, " || ");
		append_none_of(waits, &filter, "next_pid", 0, OP_DETAIL_POLLED);
	}
	return open_event(waits, times_attr(waits), &filter, false);
}

/* An interrupt's kernel chain tells a timer from a device. A thread that wakes another needs none:
 * its samples say what it was doing. */
static struct op_error *open_wakings(struct op_switches *waits)
{
	struct op_perf_attr attr = tracepoint_attr(waits, &waits->can.sched_waking);
	OP_LOCAL(op_buffer) chained = { 0 };
	OP_LOCAL(op_buffer) plain = { 0 };
	append_none_of(waits, &plain, "pid", waits->own_pid, OP_DETAIL_POLLED);
	if (waits->others != OP_DETAIL_STACKS || waits->without_chains)
		return open_event(waits, attr, &plain, false);

	op_buffer_printf(&chained, IN_INTERRUPT " && ");
	append_none_of(waits, &chained, "pid", waits->own_pid, OP_DETAIL_TIMES);
	op_buffer_printf(&plain, " && (!" IN_INTERRUPT);
	append_or_any_of(waits, &plain, "pid");
	op_buffer_printf(&plain, ")");
	OP_TRY(open_event(waits, attr, &plain, false));
	attr.flags &= ~OP_PERF_EXCLUDE_CHAIN_KERNEL;
	return open_event(waits, attr, &chained, false);
}

/* The kernel serves the newest event of a tracepoint first, so a stack comes before its switch. */
static struct op_error *open_missing(struct op_switches *waits)
{
	if (!waits->times_fds.count) {
		OP_VEC_EACH(cpu, &waits->cpus)
			cpu->last_switch = (struct op_switch){ OP_NONE, OP_NONE };
		OP_TRY(open_switches(waits));
		if (waits->can.sched_waking.exists)
			OP_TRY(open_wakings(waits));
	}
	return waits->best == OP_DETAIL_STACKS && !waits->stacks_fds.count ? open_stacks(waits)
									   : NULL;
}

struct op_error *op_switches_open_events(struct op_switches *waits, bool afresh)
{
	if (waits->others == OP_DETAIL_POLLED) {
		op_switches_close_events(waits);
		return NULL;
	}
	/* A process that is born while the target's events are replaced may get none. */
	const bool keeps_stacks = waits->stacks_of_target && !waits->stacks_are_stale && !afresh;

	/* An event's filter cannot be changed, so a new event takes over from it. */
	afresh |= waits->can.sched_switch.exists;
	struct op_fds old_times = { 0 }, old_stacks = { 0 };
	if (afresh)
		OP_SWAP(old_times, waits->times_fds);
	if (!keeps_stacks)
		OP_SWAP(old_stacks, waits->stacks_fds);
	struct op_error *err = open_missing(waits);
	retire(waits, &old_stacks);
	retire(waits, &old_times);
	op_vec_release(&old_stacks);
	op_vec_release(&old_times);
	OP_TRY(err);
	op_meter_open(&waits->meter, waits->kernel);
	return NULL;
}
