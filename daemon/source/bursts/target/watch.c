#include "daemon/source/bursts/target/watch.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>

#include "daemon/source/bursts/isa/table.h"
#include "daemon/source/bursts/switches.h"
#include "libop/base/clock.h"
#include "libop/base/vec.h"

enum {
	RING_BYTES = 32 << 10,
	LONGEST_RECORD_BYTES = PATH_MAX + 128,
	BREAK_ON_EXECUTION = 4,
	ABI_64 = 2,
};

#define NEVER_SAMPLED (OP_UNKNOWN_VECTORS | OP_UNKNOWN_THREAD_POINTER | OP_UNKNOWN_GS_BASE)

static void close_event(int *fd)
{
	if (*fd >= 0)
		close(op_move_fd(fd));
}

/* Its samples go to the ring of switches, so that all records are in one order. */
static int open_trigger(const struct op_watch *watch, struct op_perf_attr attr)
{
	attr.sample_type = op_switch_event().sample_type;
	attr.sample_regs_user = op_switch_event().sample_regs_user;
	attr.flags = OP_PERF_DISABLED | OP_PERF_EXCLUDE_KERNEL | OP_PERF_EXCLUDE_HV;
	attr.wakeup_watermark = 1;
	OP_AUTO_CLOSE int fd = op_perf_real_kernel.open(&attr, watch->tid, -1, -1);
	return fd < 0 || ioctl(fd, OP_PERF_IOC_SET_OUTPUT, watch->switches) ? -1 : op_move_fd(&fd);
}

int op_watch_open(struct op_watch *watch, pid_t tid, uint64_t delay_ns)
{
	memset(watch, 0, offsetof(struct op_watch, spill));
	watch->tid = tid;
	watch->timer = watch->breakpoint = -1;
	const struct op_perf_attr switches = op_switch_event();
	watch->switches = op_perf_real_kernel.open(&switches, tid, -1, -1);
	if (watch->switches < 0 || !op_ring_map(&watch->ring, &op_perf_real_kernel, watch->switches,
						OP_MAX(op_ring_page_bytes(), (uint32_t)RING_BYTES)))
		return errno;
	watch->timer = open_trigger(watch, (struct op_perf_attr){ .type = OP_PERF_TYPE_SOFTWARE,
								  .config = OP_PERF_SW_TASK_CLOCK,
								  .sample_period = delay_ns });
	return watch->timer < 0 ? errno : 0;
}

void op_watch_close(struct op_watch *watch)
{
	close_event(&watch->breakpoint);
	close_event(&watch->timer);
	op_ring_unmap(&watch->ring, &op_perf_real_kernel);
	close_event(&watch->switches);
}

static void enter(struct op_watch *watch, enum op_watch_state state)
{
	if (watch->state != OP_WATCH_GONE)
		watch->state = state;
}

/* NULL if the thread cannot be emulated. */
static const struct op_isa *isa_of(const struct op_sampled_registers *sample)
{
	const struct op_arch *arch = op_arch_of_this_program()->threads[sample->abi == ABI_64].arch;
	return arch ? op_isa_of(arch->elf_machine) : NULL;
}

/* From a sample's PERF_SAMPLE_REGS_USER. False if it holds none. */
static bool read_registers(struct op_cursor *sample, struct op_sampled_registers *out)
{
	*out = (struct op_sampled_registers){ .abi = op_cursor_u64(sample) };
	const int count = __builtin_popcountll(op_arch_of_this_program()->all_perf_registers);
	for (int i = 0; out->abi && i < count; i++)
		out->values[i] = op_cursor_u64(sample);
	const struct op_isa *isa = isa_of(out);
	if (isa)
		out->values[isa->sampled.flags] &= ~isa->sampled.unsteady_flags;
	return out->abi && !sample->failed;
}

static void take_sample(struct op_watch *watch, uint16_t misc, struct op_cursor body)
{
	const uint32_t cpu = op_cursor_u32(&body);
	op_cursor_u32(&body);
	struct op_sampled_registers registers;
	const bool whole = read_registers(&body, &registers);
	if ((misc & OP_PERF_MISC_MODE_MASK) == OP_PERF_MISC_USER) {
		watch->registers = registers;
		watch->cpu = cpu;
		enter(watch, whole ? OP_WATCH_TRIGGERED : OP_WATCH_MOVED_ON);
	} else if (watch->state == OP_WATCH_TRIGGERED || watch->state == OP_WATCH_ARRIVING) {
		const bool same = whole && !memcmp(&registers, &watch->registers, sizeof registers);
		const enum op_watch_state parked = watch->state == OP_WATCH_TRIGGERED
							   ? OP_WATCH_PARKED
							   : OP_WATCH_PARKED_AGAIN;
		watch->cpu = cpu;
		enter(watch, same ? parked : OP_WATCH_MOVED_ON);
	}
}

static void take_switch(struct op_watch *watch, uint16_t misc)
{
	watch->preempted = misc & OP_PERF_MISC_SWITCH_PREEMPTED;
	if ((misc & OP_PERF_MISC_SWITCH_OUT) || watch->state == OP_WATCH_ARMED)
		return;
	const bool parked =
		watch->state == OP_WATCH_PARKED || watch->state == OP_WATCH_PARKED_AGAIN;
	enter(watch, parked ? OP_WATCH_ARRIVING : OP_WATCH_MOVED_ON);
}

static void take_mapping(struct op_watch *watch, struct op_cursor body)
{
	const size_t at = watch->remapped_count++;
	if (at >= OP_WATCH_MOST_RANGES)
		return;
	op_cursor_u64(&body); /* the pid and tid */
	watch->remapped[at].start = op_cursor_u64(&body);
	watch->remapped[at].size = op_cursor_u64(&body);
}

void op_watch_update(struct op_watch *watch)
{
	/* What the caller has read of the thread's memory must be older than this look. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	struct op_ring *ring = &watch->ring;
	const uint32_t head = op_ring_head(ring);
	uint32_t position = ring->tail;
	if (position == head)
		return;
	struct op_perf_header header;
	struct op_cursor body;
	while (position != head &&
	       op_ring_read(ring, &position, head, &watch->spill, &header, &body)) {
		if (header.type == OP_PERF_RECORD_SAMPLE)
			take_sample(watch, header.misc, body);
		else if (header.type == OP_PERF_RECORD_SWITCH)
			take_switch(watch, header.misc);
		else if (header.type == OP_PERF_RECORD_MMAP)
			take_mapping(watch, body);
		else if (header.type == OP_PERF_RECORD_COMM &&
			 (header.misc & OP_PERF_MISC_COMM_EXEC))
			enter(watch, OP_WATCH_GONE);
	}
	/* The kernel tells of lost records only later, and one of them might have been an exec. */
	if (op_ring_release_to(ring, head) < LONGEST_RECORD_BYTES)
		enter(watch, OP_WATCH_GONE);
}

static bool arm(struct op_watch *watch, int trigger)
{
	op_watch_update(watch);
	enter(watch, OP_WATCH_ARMED);
	return watch->state == OP_WATCH_ARMED && !ioctl(trigger, OP_PERF_IOC_REFRESH, 1);
}

bool op_watch_arm_timer(struct op_watch *watch)
{
	close_event(&watch->breakpoint);
	return arm(watch, watch->timer);
}

bool op_watch_arm_breakpoint(struct op_watch *watch, uint64_t address, bool thumb)
{
	const uint64_t length = thumb ? 2 : op_isa_of_this_program()->breakpoint_bytes;
	close_event(&watch->breakpoint);
	watch->breakpoint =
		open_trigger(watch, (struct op_perf_attr){ .type = OP_PERF_TYPE_BREAKPOINT,
							   .breakpoint_type = BREAK_ON_EXECUTION,
							   .config1 = address,
							   .config2 = length,
							   .sample_period = 1 });
	return watch->breakpoint >= 0 && arm(watch, watch->breakpoint);
}

bool op_watch_await(struct op_watch *watch, uint64_t deadline_ns)
{
	for (;;) {
		op_watch_update(watch);
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		if (watch->state != OP_WATCH_ARMED || now_ns >= deadline_ns)
			return watch->state != OP_WATCH_ARMED;
		struct pollfd ring = { .fd = watch->switches, .events = POLLIN };
		const struct timespec limit = { .tv_nsec = (long)OP_MIN(deadline_ns - now_ns,
									OP_SECOND_NS - 1) };
		if (ppoll(&ring, 1, &limit, NULL) > 0 && (ring.revents & (POLLHUP | POLLERR)))
			enter(watch, OP_WATCH_GONE);
	}
}

bool op_watch_was_remapped(const struct op_watch *watch, uint64_t address)
{
	if (watch->state == OP_WATCH_GONE || watch->remapped_count > OP_WATCH_MOST_RANGES)
		return true;
	for (size_t i = 0; i < watch->remapped_count; i++)
		if (address - watch->remapped[i].start < watch->remapped[i].size)
			return true;
	return false;
}

bool op_watch_registers(const struct op_watch *watch, struct op_registers *out)
{
	const struct op_sampled_registers *sample = &watch->registers;
	const struct op_isa *isa = isa_of(sample);
	if (!isa)
		return false;
	const uint64_t mask = sample->abi == ABI_64 ? UINT64_MAX : UINT32_MAX;
	const uint8_t flags = isa->sampled.flags;
	*out = (struct op_registers){ .machine = isa->arch->elf_machine,
				      .unknown = NEVER_SAMPLED | (flags ? 0 : OP_UNKNOWN_FLAGS),
				      .pc = sample->values[isa->sampled.pc] & mask,
				      .flags = flags ? sample->values[flags] : 0 };
	for (size_t i = 0; i < isa->sampled.general_count; i++)
		out->general[i] =
			sample->values[isa->sampled.general ? isa->sampled.general[i] : i] & mask;
	return true;
}
