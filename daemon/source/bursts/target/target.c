#include "daemon/source/bursts/target/target.h"

#include <errno.h>

#include "daemon/source/bursts/target/thumb.h"
#include "daemon/source/bursts/target/tls.h"
#include "libop/base/file.h"

enum {
	/* After so many runs with no hold lost, snapshots are not worth their cost. */
	SAFE_AFTER_RUNS = 32
};

void op_burst_target_release(struct op_burst_target *target)
{
	op_maps_release(&target->maps);
	op_code_scan_release(&target->thread_pointer_writes);
}

/* The process may have become another program since it was sampled. */
static bool read_maps(struct op_burst_target *target)
{
	op_watch_update(&target->hold.watch);
	target->hold.watch.remapped_count = 0;
	target->maps_version++;
	return op_maps_read(&target->maps, target->pid, target->tid) &&
	       (!target->images->count || op_maps_runs(&target->maps, target->images));
}

static bool may_read_memory(pid_t tid)
{
	char byte;
	return op_thread_memory_read(tid, 0, &byte, 1) || errno != EPERM;
}

/* Whether the thread is in our time namespace. */
static bool shares_clocks(pid_t pid, pid_t tid)
{
	char path[64];
	struct stat ours;
	struct stat theirs;
	OP_SET_TEXT(path, "/proc/%d/task/%d/ns/time", pid, tid);
	return stat("/proc/self/ns/time", &ours) || /* a kernel without such namespaces */
	       (!stat(path, &theirs) && theirs.st_ino == ours.st_ino);
}

/* Exact while the thread is not running; 0 if the kernel does not say. */
static uint64_t thread_cpu_ns(pid_t pid, pid_t tid)
{
	char path[64];
	char line[96];
	OP_SET_TEXT(path, "/proc/%d/task/%d/schedstat", pid, tid);
	return op_file_first_line(path, line, sizeof line) ? strtoull(line, NULL, 10) : 0;
}

uint64_t op_process_cpu_ns(pid_t pid)
{
	clockid_t clock;
	return clock_getcpuclockid(pid, &clock) ? 0 : op_clock_ns(clock);
}

/* As much as possible is read before the thread is held. The watch tells if it changes. */
enum op_ledger_item op_burst_target_open(struct op_burst_target *target, pid_t pid, pid_t tid,
					 uint64_t delay_ns)
{
	target->pid = pid;
	target->tid = tid;
	const enum op_ledger_item why_not = op_hold_open(&target->hold, tid, delay_ns);
	if (why_not)
		return why_not;
	if (!may_read_memory(tid))
		return OP_LEDGER_SKIPPED_REFUSED;
	if (!read_maps(target))
		return OP_LEDGER_SKIPPED_IDLE;
	target->thread_pointer =
		op_thread_pointer_find(&target->thread_pointer_writes, &target->maps, pid);
	target->shares_clocks = shares_clocks(pid, tid);
	return 0;
}

bool op_burst_target_settle_arm_state(const struct op_burst_target *target,
				      struct op_registers *registers, const bool *thumb)
{
	if (!op_arch_of_elf((unsigned)registers->machine)->has_thumb)
		return true;
	uint32_t window[OP_THUMB_WINDOW_WORDS];
	const uint64_t start = registers->pc - registers->pc % sizeof *window - sizeof window / 2;
	enum op_arm_state state = OP_ARM_STATE_UNCLEAR;
	if (thumb)
		state = *thumb ? OP_ARM_STATE_THUMB : OP_ARM_STATE_ARM;
	else if (op_thread_memory_read(target->tid, start, window, sizeof window))
		state = op_arm_state_at(window, registers->pc);
	registers->flags = state == OP_ARM_STATE_THUMB ? OP_CPSR_THUMB : 0;
	return state != OP_ARM_STATE_UNCLEAR;
}

bool op_burst_target_prepare_run(struct op_burst_target *target, struct op_burst_run *run)
{
	target->deadline_ns = op_hold_guard(&target->hold);
	target->maps_are_of_this_hold = target->hold.watch.remapped_count;
	if (target->maps_are_of_this_hold && !read_maps(target))
		return false;
	struct op_registers *registers = &run->registers;
	registers->thread_pointer = target->thread_pointer;
	if (target->thread_pointer)
		registers->unknown &= ~(uint64_t)OP_UNKNOWN_THREAD_POINTER;
	if (!target->shares_clocks)
		registers->unknown |= OP_UNKNOWN_CLOCKS;
	run->code_key = target->maps.code_key;
	/* A page may have been made writable, changed, and protected again since the last run. */
	run->constants_key = target->maps.constants_key + target->maps_version;

	op_page_snapshot_clear(&target->snapshot);
	if (target->runs_kept < SAFE_AFTER_RUNS) {
		target->runs_kept++;
		op_page_snapshot_take(&target->snapshot, &target->maps, target->pid, registers);
	}
	run->thread_cpu_ns = thread_cpu_ns(target->pid, target->tid);
	run->process_cpu_ns = op_process_cpu_ns(target->pid);
	if (op_hold_is_intact(&target->hold))
		return true;
	target->runs_kept = 0;
	return false;
}

/* Another thread's mmap() and anyone's mremap() leave no record in the watch. */
static const struct op_maps_entry *find_mapping(struct op_burst_target *target, uint64_t address)
{
	if (!op_maps_find(&target->maps, address) && !target->maps_are_of_this_hold &&
	    op_hold_is_intact(&target->hold)) {
		target->maps_are_of_this_hold = true;
		if (!read_maps(target) || !op_hold_is_intact(&target->hold))
			target->maps.mappings.count = 0;
	}
	return op_maps_find(&target->maps, address);
}

/* The thread may start again at any time, so the hold is checked after a page has been read. */
void op_burst_target_fetch(struct op_burst_target *target, uint64_t address,
			   struct op_copied_page *out)
{
	address -= address % OP_PAGE_BYTES;
	const struct op_maps_entry *mapping = find_mapping(target, address);
	const bool fixed = mapping && mapping->fixed;
	if (mapping && !fixed)
		op_page_snapshot_want(&target->snapshot, target->pid, address);
	const uint8_t *copy = op_page_snapshot_find(&target->snapshot, address);
	const bool intact = op_hold_is_intact(&target->hold);
	if (!intact)
		target->runs_kept = 0;
	if (copy) {
		op_maps_describe(&target->maps, address, out);
		memcpy(out->bytes, copy, OP_PAGE_BYTES);
		return;
	}
	if (intact || fixed) {
		op_maps_fetch(&target->maps, address, out);
		if (op_hold_is_intact(&target->hold) ||
		    (fixed && out->access && !op_watch_was_remapped(&target->hold.watch, address)))
			return;
	}
	*out = (struct op_copied_page){ .access = OP_PAGE_TOO_LATE };
}
