/* Follows one thread on and off the CPU, through perf events alone.
 *
 * A trigger is a timer or a breakpoint that fires once, in user mode, samples the registers and
 * wakes us. If the thread next leaves its CPU with those same registers, it has run no further, and
 * is `parked`. It stays so until the kernel writes that it has entered a CPU again, which comes
 * before its next instruction. So whatever is read while it is parked is of one moment.
 *
 * The events send no signal and are not inherited. They end with our descriptors. */
#pragma once

#include "daemon/source/bursts/emulator/thread.h"
#include "daemon/source/rings/ring.h"

enum {
	OP_WATCH_MOST_RANGES = 32
};

/* As a perf sample gives them: the general ones and the program counter, and on x86-64 the flags.
 * It has no padding, so two can be compared as bytes. */
struct op_sampled_registers {
	uint64_t abi;        /* 1 for a 32-bit thread, and 2 for a 64-bit one */
	uint64_t values[33]; /* those of `all_perf_registers`, in order; then zeroes */
};

enum op_watch_state {
	OP_WATCH_ARMED,     /* the trigger has not fired */
	OP_WATCH_TRIGGERED, /* it has, and the thread is still on its CPU */
	OP_WATCH_PARKED,
	OP_WATCH_ARRIVING,     /* it was parked, and has entered a CPU */
	OP_WATCH_PARKED_AGAIN, /* and has left that one, with the same registers */
	OP_WATCH_MOVED_ON,     /* it has run since the trigger, or may have */
	OP_WATCH_GONE,         /* it has ended, or runs another program */
};

struct op_watch {
	pid_t tid;
	int switches, timer, breakpoint; /* descriptors, or -1 */
	struct op_ring ring;

	enum op_watch_state state;
	struct op_sampled_registers registers; /* at the trigger */
	uint32_t cpu;                          /* of the trigger, or where it is parked */
	bool preempted;                        /* it last left its CPU while it could have run */

	/* What the thread has mapped or protected since the owner zeroed the count. A count beyond
	 * the array stands for everything. */
	size_t remapped_count;
	struct {
		uint64_t start, size;
	} remapped[OP_WATCH_MOST_RANGES];

	struct op_ring_spill spill;
};

/* The timer will fire after `delay_ns` of the thread's time. Returns 0 or an errno; close the watch
 * either way. */
int op_watch_open(struct op_watch *watch, pid_t tid, uint64_t delay_ns);
void op_watch_close(struct op_watch *watch);

bool op_watch_arm_timer(struct op_watch *watch);

/* Takes one of the CPU's debug registers until the next arming. False if there is none. */
bool op_watch_arm_breakpoint(struct op_watch *watch, uint64_t address, bool thumb);

/* Sleeps until the trigger fires or the thread goes; false if the monotonic deadline comes first.
 */
bool op_watch_await(struct op_watch *watch, uint64_t deadline_ns);

/* Brings the watch up to date, without a system call. */
void op_watch_update(struct op_watch *watch);

bool op_watch_was_remapped(const struct op_watch *watch, uint64_t address);

/* The registers at the trigger, with all that a sample lacks marked as unknown. Does not tell Arm
 * code from Thumb: see thumb.h. False for a thread that cannot be emulated, such as 32-bit x86. */
bool op_watch_registers(const struct op_watch *watch, struct op_registers *out);
