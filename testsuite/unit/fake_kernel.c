#include "testsuite/unit/fake_kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "testsuite/unit/unit.h"

#define STEP_NS 10000
#define TICK_NS UINT64_C(4000000)
#define CHAIN_FRAMES 10
#define MODE_FLAGS (OP_PERF_EXCLUDE_USER | OP_PERF_EXCLUDE_KERNEL | OP_PERF_EXCLUDE_HV)

enum {
	FIRST_FD = 1 << 24,
	MOST_EVENTS = 4096,
	MISC_GUEST_KERNEL = 4,
};

struct ring {
	struct op_perf_control_page *control;
	uint32_t size;
	uint64_t lost;
};

struct event {
	struct op_perf_attr attr;
	pid_t pid;
	int cpu;
	bool open, enabled, unplugged, without_counter, stuck;
	struct event *member, *leader;
	struct ring own_ring, *ring;
	uint64_t count, next_sample, running_ns, lost;
	uint64_t tick, in_tick; /* the samples since the last tick */
};

struct fake_machine fake;

static struct event events[MOST_EVENTS];
static size_t event_count;
static bool is_online[FAKE_CPUS];
static uint64_t now_ns = OP_SECOND_NS;
static uint64_t suspended_ns;
static size_t locked_bytes;
static struct op_perf_kernel kernel;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares e */
#define EACH_EVENT(e) for (struct event *e = events; (e) < events + event_count; (e)++)

static struct event *event_of(int fd)
{
	fake.calls++;
	if (fd < FIRST_FD || (size_t)(fd - FIRST_FD) >= event_count || !events[fd - FIRST_FD].open)
		ck_abort_msg("descriptor %d is not open", fd);
	return &events[fd - FIRST_FD];
}

static uint64_t id_of(const struct event *event)
{
	return 100 + (uint64_t)(event - events);
}

static bool is_hardware(const struct op_perf_attr *attr)
{
	return attr->type != OP_PERF_TYPE_SOFTWARE;
}

static enum fake_pmu pmu_of(int cpu)
{
	return cpu < 0 && fake.hidden_from_probes ? FAKE_PMU_WORKS : fake.pmu[cpu < 0 ? 0 : cpu];
}

/* Records. */

struct record {
	uint64_t words[128];
	size_t count;
};

static void put(struct record *record, uint64_t word)
{
	record->words[record->count++] = word;
}

static void put_pair(struct record *record, uint32_t first, uint32_t second)
{
	const uint32_t pair[] = { first, second };
	memcpy(&record->words[record->count++], pair, sizeof pair);
}

static void put_trailer(struct record *record, const struct event *event, pid_t tid)
{
	put_pair(record, (uint32_t)tid, (uint32_t)tid);
	put(record, now_ns);
	put(record, id_of(event));
}

static void put_reading(struct record *record, const struct event *event)
{
	const uint64_t format = event->attr.read_format;
	const bool group = format & OP_PERF_FORMAT_GROUP;
	put(record, group ? 1 + !!event->member : event->count);
	if (format & OP_PERF_FORMAT_TIME_RUNNING)
		put(record, event->running_ns);
	for (; event; event = group ? event->member : NULL) {
		if (group)
			put(record, fake.counters_wrap ? (uint32_t)event->count : event->count);
		if (format & OP_PERF_FORMAT_ID)
			put(record, id_of(event));
		if (format & OP_PERF_FORMAT_LOST)
			put(record, event->lost);
	}
}

static void copy_to_ring(struct ring *ring, uint32_t type, uint16_t misc, const struct record *body)
{
	uint8_t *data = (uint8_t *)ring->control + sysconf(_SC_PAGESIZE);
	uint32_t *head = &ring->control->data_head[OP_PERF_LOW_WORD];
	const struct op_perf_header header = { type, misc, (uint16_t)(8 + 8 * body->count) };
	for (size_t i = 0; i <= body->count; i++, *head += 8)
		memcpy(data + *head % ring->size, i ? (const void *)&body->words[i - 1] : &header,
		       8);
}

static void output(struct event *event, uint32_t type, uint16_t misc, const struct record *body)
{
	struct ring *ring = event->ring;
	if (!ring)
		return;
	struct record lost = { .count = 0 };
	if (ring->lost) {
		put(&lost, id_of(event));
		put(&lost, ring->lost);
		put_trailer(&lost, event, 0);
	}
	const uint32_t used = ring->control->data_head[OP_PERF_LOW_WORD] -
			      ring->control->data_tail[OP_PERF_LOW_WORD];
	if (used + 8 * (body->count + 1 + lost.count + !!lost.count) >= ring->size) {
		ring->lost++;
		event->lost++;
		return;
	}
	if (ring->lost)
		copy_to_ring(ring, OP_PERF_RECORD_LOST, 0, &lost);
	ring->lost = 0;
	copy_to_ring(ring, type, misc, body);
}

static void sample(struct event *event, const struct fake_work *work, uint64_t period)
{
	const uint64_t type = event->attr.sample_type;
	struct record record = { .count = 0 };
	put(&record, work->ip);
	put_trailer(&record, event, work->tid);
	if (type & OP_PERF_SAMPLE_PERIOD)
		put(&record, period);
	if (type & OP_PERF_SAMPLE_READ)
		put_reading(&record, event);
	if (type & OP_PERF_SAMPLE_CALLCHAIN) {
		const unsigned most = event->attr.sample_max_stack;
		const unsigned frames = most && most < CHAIN_FRAMES ? most : CHAIN_FRAMES;
		put(&record, 1 + frames);
		put(&record, (uint64_t)-512);
		for (unsigned i = 0; i < frames; i++)
			put(&record, work->ip + i);
	}
	if (type & OP_PERF_SAMPLE_BRANCH_STACK) {
		put(&record, 1);
		put(&record, work->ip - 8);
		put(&record, work->ip - 4);
		put(&record, OP_PERF_FLAG(0));
	}
	if (type & OP_PERF_SAMPLE_REGS_USER) /* no registers, and no stack */
		put(&record, 0);
	if (type & OP_PERF_SAMPLE_STACK_USER)
		put(&record, 0);
	if (type & OP_PERF_SAMPLE_CGROUP) /* the root */
		put(&record, 1);
	const uint16_t mode = work->in_kernel ? OP_PERF_MISC_KERNEL : OP_PERF_MISC_USER;
	if (!work->in_guest)
		output(event, OP_PERF_RECORD_SAMPLE, mode, &record);
	else if (!fake_precision(&event->attr) && !(event->attr.flags & OP_PERF_EXCLUDE_GUEST))
		output(event, OP_PERF_RECORD_SAMPLE, MISC_GUEST_KERNEL, &record);
}

/* Time. */

static bool watches(const struct event *event, uint32_t cpu, pid_t ancestor)
{
	return event->open && event->enabled && !event->unplugged && !event->without_counter &&
	       !event->leader && event->cpu == (int)cpu &&
	       (event->pid == -1 || event->pid == ancestor);
}

static void count(struct event *event, uint64_t ns)
{
	const bool hardware = is_hardware(&event->attr);
	const uint64_t before_ns = event->running_ns;
	event->running_ns += ns;
	if (event->stuck)
		return;
	if (hardware && event->attr.config == FAKE_RARE_EVENT)
		event->count += event->running_ns / 1000000 - before_ns / 1000000;
	else if (!hardware || pmu_of(event->cpu) != FAKE_PMU_DEAD)
		event->count += ns;
}

static void throttle(struct event *event, pid_t tid)
{
	struct record record = { .count = 0 };
	put(&record, now_ns);
	put(&record, id_of(event));
	put(&record, id_of(event));
	put_trailer(&record, event, tid);
	output(event, OP_PERF_RECORD_THROTTLE, 0, &record);
}

/* As the kernel does: so many samples after a tick, and then none until the next. */
static void overflow(struct event *event, const struct fake_work *work, uint64_t period)
{
	if (event->tick != now_ns / TICK_NS)
		event->in_tick = 0;
	event->tick = now_ns / TICK_NS;
	const uint64_t most = fake.max_rate_hz * TICK_NS / OP_SECOND_NS;
	if (!most || ++event->in_tick <= most)
		sample(event, work, period);
	if (most && event->in_tick == most)
		throttle(event, work->tid);
}

static void advance(struct event *event, const struct fake_work *work, uint64_t ns)
{
	const struct op_perf_attr *attr = &event->attr;
	if (attr->flags & (work->in_kernel ? OP_PERF_EXCLUDE_KERNEL : OP_PERF_EXCLUDE_USER)) {
		event->running_ns += ns;
		return;
	}
	count(event, ns);
	if (event->member)
		count(event->member, ns);
	if (!attr->sample_period || (is_hardware(attr) && pmu_of(event->cpu) != FAKE_PMU_WORKS))
		return;
	const uint64_t period = attr->flags & OP_PERF_FREQ ? OP_SECOND_NS / attr->sample_period
							   : attr->sample_period;
	for (; event->count >= event->next_sample + period; event->next_sample += period)
		overflow(event, work, period);
}

void fake_run(struct fake_work work)
{
	for (uint64_t ns = 0; ns < work.ms * OP_MILLISECOND_NS; ns += STEP_NS) {
		now_ns += STEP_NS;
		EACH_EVENT(event)
		if (watches(event, work.cpu, work.ancestor ? work.ancestor : work.tid))
			advance(event, &work, STEP_NS);
	}
}

void fake_fork(uint32_t cpu, pid_t ancestor, pid_t child)
{
	now_ns++;
	EACH_EVENT(event)
	{
		if (!watches(event, cpu, ancestor) || !(event->attr.flags & OP_PERF_TASK))
			continue;
		struct record record = { .count = 0 };
		put_pair(&record, (uint32_t)child, (uint32_t)ancestor);
		put_pair(&record, (uint32_t)child, (uint32_t)ancestor);
		put(&record, now_ns);
		put_trailer(&record, event, ancestor);
		output(event, OP_PERF_RECORD_FORK, 0, &record);
	}
}

void fake_map(uint32_t cpu, pid_t pid, const char *path)
{
	now_ns++;
	EACH_EVENT(event)
	{
		if (!watches(event, cpu, pid) || !(event->attr.flags & OP_PERF_MMAP))
			continue;
		const bool mmap2 = event->attr.flags & OP_PERF_MMAP2;
		struct record record = { .count = 0 };
		put_pair(&record, (uint32_t)pid, (uint32_t)pid);
		put(&record, 0x1000);
		put(&record, 0x2000);
		put(&record, 0);
		if (mmap2) {
			put_pair(&record, 8, 1);
			put(&record, 77);
			put(&record, 0);
			put_pair(&record, 5, 2);
		}
		memcpy(&record.words[record.count], path, strlen(path) + 1);
		record.count += strlen(path) / 8 + 1;
		put_trailer(&record, event, pid);
		/* With the bit that leaks from another profiler's session. */
		output(event, mmap2 ? OP_PERF_RECORD_MMAP2 : OP_PERF_RECORD_MMAP,
		       OP_PERF_MISC_USER | OP_PERF_MISC_MMAP_BUILD_ID, &record);
	}
}

void fake_throttle(uint32_t cpu, uint32_t pid)
{
	EACH_EVENT(event)
	{
		if (watches(event, cpu, 0) && event->attr.sample_period)
			throttle(event, (pid_t)pid);
	}
}

/* System calls. */

static int refusal_by_3_10(const struct op_perf_attr *attr)
{
	if (attr->sample_max_stack || attr->sample_regs_intr || attr->aux_watermark)
		return E2BIG;
	for (int bit = 23; bit < 64; bit++)
		if (attr->flags & OP_PERF_FLAG(bit))
			return EINVAL;
	if (attr->clockid || attr->sample_type >> 16 || attr->read_format >> 4)
		return EINVAL;
	return !is_hardware(attr) && attr->config >= OP_PERF_SW_DUMMY ? ENOENT : 0;
}

unsigned fake_precision(const struct op_perf_attr *attr)
{
	return (unsigned)((attr->flags & OP_PERF_PRECISE_IP(3)) / OP_PERF_PRECISE_IP(1));
}

static int refusal_by_pmu(const struct op_perf_attr *attr, int cpu)
{
	if (attr->sample_type & OP_PERF_SAMPLE_BRANCH_STACK &&
	    (!is_hardware(attr) || !fake.branch_stacks))
		return EOPNOTSUPP;
	if (!is_hardware(attr))
		return 0;
	if (attr->sample_type & OP_PERF_SAMPLE_BRANCH_STACK && fake.only_branch_event &&
	    (attr->config != fake.only_branch_event || attr->flags & OP_PERF_FREQ))
		return EINVAL;
	if (fake.must_exclude_guests && !(attr->flags & OP_PERF_EXCLUDE_GUEST))
		return EINVAL;
	if (fake_precision(attr) > fake.most_precise)
		return EOPNOTSUPP;
	if (pmu_of(cpu) == FAKE_PMU_NONE || (attr->type >= OP_PERF_TYPE_FIRST_DYNAMIC && cpu >= 0 &&
					     attr->type != fake.pmu_type[cpu]))
		return ENOENT;
	if (attr->flags & MODE_FLAGS && fake.exclude_errno)
		return fake.exclude_errno;
	return attr->sample_period && pmu_of(cpu) == FAKE_PMU_NO_INTERRUPT ? EOPNOTSUPP : 0;
}

static int refusal(const struct op_perf_attr *attr, pid_t pid, int cpu)
{
	if (fake.open_errno)
		return fake.open_errno;
	if (fake.linux_3_10 && refusal_by_3_10(attr))
		return refusal_by_3_10(attr);
	if (fake.paranoid > 2 || (fake.paranoid > 0 && pid == -1) ||
	    (fake.paranoid > 1 && !(attr->flags & OP_PERF_EXCLUDE_KERNEL)))
		return EACCES;
	if (fake.most_files && fake_open_files() >= fake.most_files)
		return EMFILE;
	if (attr->flags & OP_PERF_INHERIT && attr->sample_type & OP_PERF_SAMPLE_READ)
		return EINVAL;
	if (pid == -1 && !is_online[cpu])
		return ENODEV;
	return refusal_by_pmu(attr, cpu);
}

static int fake_open(const struct op_perf_attr *attr, pid_t pid, int cpu, int group_fd)
{
	fake.calls++;
	errno = refusal(attr, pid, cpu);
	if (errno)
		return -1;
	if (event_count == MOST_EVENTS || attr->flags & OP_PERF_BUILD_ID)
		ck_abort_msg("too many events, or one that asks for build-ids");
	struct event *event = &events[event_count];
	*event = (struct event){ .attr = *attr, .pid = pid, .cpu = cpu, .open = true };
	event->enabled = !(attr->flags & OP_PERF_DISABLED);
	if (group_fd >= 0) {
		event->leader = event_of(group_fd);
		event->leader->member = event;
	}
	return FIRST_FD + (int)event_count++;
}

static bool holds_counter(const struct event *event)
{
	return is_hardware(&event->attr) || (event->member && is_hardware(&event->member->attr));
}

static int fake_ioctl(int fd, unsigned long request, unsigned long argument)
{
	struct event *event = event_of(fd);
	if (request == OP_PERF_IOC_SET_OUTPUT) {
		const struct event *owner = event_of((int)argument);
		if (owner->cpu != event->cpu || owner->attr.clockid != event->attr.clockid)
			ck_abort_msg("a ring was shared across CPUs or clocks");
		event->ring = owner->ring;
		return 0;
	}
	event->enabled = event->stuck = false;
	unsigned used = 0;
	EACH_EVENT(other)
	used += watches(other, (uint32_t)event->cpu, event->pid) && holds_counter(other);
	event->enabled = request == OP_PERF_IOC_ENABLE;
	event->without_counter = event->enabled && holds_counter(event) && used >= fake.counters;
	return 0;
}

static ssize_t fake_read(int fd, void *out, size_t size)
{
	struct event *event = event_of(fd);
	if (event->without_counter && event->attr.flags & OP_PERF_PINNED)
		return 0;
	if (event->pid == 0) /* the caller has been running */
		advance(event, &(struct fake_work){ 0 }, 5 * OP_MILLISECOND_NS);
	else if (event->pid == -1 && watches(event, (uint32_t)event->cpu, 0))
		advance(event, &(struct fake_work){ .in_kernel = true }, 1); /* to interrupt it */
	struct record reading = { .count = 0 };
	put_reading(&reading, event);
	if (8 * reading.count > size)
		ck_abort_msg("no room for a reading");
	memcpy(out, reading.words, 8 * reading.count);
	return (ssize_t)(8 * reading.count);
}

static int fake_close(int fd)
{
	event_of(fd)->open = false;
	return 0;
}

static void *fake_mmap(int fd, size_t size)
{
	struct event *event = event_of(fd);
	if (fake.lockable_bytes && locked_bytes + size > fake.lockable_bytes) {
		errno = EPERM;
		return NULL;
	}
	struct op_perf_control_page *control = calloc(1, size);
	if (!control)
		return NULL;
	locked_bytes += size;
	if (event->pid)
		control->data_head[OP_PERF_LOW_WORD] = control->data_tail[OP_PERF_LOW_WORD] =
			fake.first_head;
	event->own_ring = (struct ring){ control, (uint32_t)(size - sysconf(_SC_PAGESIZE)), 0 };
	event->ring = &event->own_ring;
	return control;
}

static int fake_munmap(void *map, size_t size)
{
	EACH_EVENT(event)
	if (event->ring && event->ring->control == map)
		event->ring = NULL;
	locked_bytes -= size;
	free(map);
	return 0;
}

static uint64_t fake_suspended_ns(void)
{
	return suspended_ns;
}

void fake_lose_pmu_state(uint32_t cpu)
{
	EACH_EVENT(event)
	event->stuck |= event->cpu == (int)cpu && is_hardware(&event->attr);
}

void fake_suspend(uint64_t ms)
{
	suspended_ns += ms * OP_MILLISECOND_NS;
	for (uint32_t cpu = 0; cpu < FAKE_CPUS; cpu++)
		fake_lose_pmu_state(cpu);
}

unsigned fake_open_files(void)
{
	unsigned files = 0;
	EACH_EVENT(event)
	files += event->open;
	return files;
}

size_t fake_ring_bytes(uint32_t cpu)
{
	EACH_EVENT(event)
	if (event->open && event->cpu == (int)cpu && event->ring)
		return event->ring->size;
	return 0;
}

const struct op_perf_attr *fake_sampling_attr(uint32_t cpu)
{
	for (size_t i = event_count; i-- > 0;)
		if (events[i].open && events[i].cpu == (int)cpu && events[i].attr.sample_period)
			return &events[i].attr;
	ck_abort_msg("nothing samples CPU %u", cpu);
	return NULL;
}

/* Files. */

void fake_write_file(const char *path, const char *text)
{
	char whole[PATH_MAX];
	(void)snprintf(whole, sizeof whole, "%s%s", kernel.root, path);
	char *slash = strrchr(whole, '/');
	*slash = 0;
	ck_ok(op_file_make_dirs(whole, 0755));
	*slash = '/';
	OP_AUTO_CLOSE int fd = open(whole, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	ck_ok(op_file_write(fd, whole, text, strlen(text)));
}

void fake_add_thread(pid_t pid, pid_t tid)
{
	OP_AUTO_FREE char *path = op_text_format("/proc/%d/task/%d/stat", pid, tid);
	fake_write_file(path, "");
}

void fake_set_online(uint32_t cpu, bool online)
{
	is_online[cpu] = online;
	EACH_EVENT(event)
	event->unplugged |= !online && event->cpu == (int)cpu && event->pid == -1;
	OP_LOCAL(op_buffer) list = { 0 };
	for (int i = 0; i < FAKE_CPUS; i++)
		if (is_online[i])
			op_buffer_printf(&list, "%s%d", list.size ? "," : "", i);
	fake_write_file("/sys/devices/system/cpu/online", op_buffer_text(&list));
}

static void add_pair_of_cores(struct op_buffer *cpuinfo, uint32_t first, unsigned implementer,
			      unsigned part, enum fake_pmu pmu)
{
	if (!first) {
		fake = (struct fake_machine){ .paranoid = -1, .counters = 7 };
		kernel = (struct op_perf_kernel){ unit_scratch_dir(), fake_open,        fake_ioctl,
						  fake_read,          fake_close,       fake_mmap,
						  fake_munmap,        fake_suspended_ns };
		fake_write_file("/proc/sys/kernel/perf_event_paranoid", "2\n");
	}
	for (uint32_t cpu = first; cpu < first + 2; cpu++) {
		fake.pmu[cpu] = pmu;
		fake.pmu_type[cpu] = 8 + first;
		fake_set_online(cpu, true);
		op_buffer_printf(
			cpuinfo,
			"processor\t: %u\nCPU implementer\t: 0x%02x\nCPU architecture: %d\n"
			"CPU variant\t: 0x0\nCPU part\t: 0x%03x\nCPU revision\t: 4\n\n",
			cpu, implementer, part >> 8 == 0xc ? 7 : 8, part);
	}
	fake_write_file("/proc/cpuinfo", op_buffer_text(cpuinfo));
	if (pmu == FAKE_PMU_NONE)
		return;
	const char *directory = "/sys/bus/event_source/devices";
	const char *name = part == 0xc09 ? "armv7_cortex_a9"
			   : first       ? "armv8_pmuv3_1"
					 : "armv8_pmuv3_0";
	OP_AUTO_FREE char *type = op_text_format("%s/%s/type", directory, name);
	OP_AUTO_FREE char *cpus = op_text_format("%s/%s/cpus", directory, name);
	fake_write_file(type, first ? "10\n" : "8\n");
	fake_write_file(cpus, first ? "2-3\n" : "0-1\n");
}

const struct op_perf_kernel *fake_board(unsigned implementer, unsigned part, enum fake_pmu pmu)
{
	OP_LOCAL(op_buffer) cpuinfo = { 0 };
	add_pair_of_cores(&cpuinfo, 0, implementer, part, pmu);
	return &kernel;
}

const struct op_perf_kernel *fake_big_little_board(void)
{
	OP_LOCAL(op_buffer) cpuinfo = { 0 };
	add_pair_of_cores(&cpuinfo, 0, 0x41, 0xd03, FAKE_PMU_WORKS);
	add_pair_of_cores(&cpuinfo, 2, 0x41, 0xd08, FAKE_PMU_WORKS);
	return &kernel;
}
