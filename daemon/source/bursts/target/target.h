/* The thread that a burst runs ahead of. This joins the rest of the folder: it holds the thread
 * (hold.h), completes the state that a perf sample lacks (tls.h, thumb.h), and gives the emulator
 * each page as it was at the latest stop (maps.h, snapshot.h).
 *
 * Open it, stop the thread with op_hold_stop(), prepare a run, and fetch pages until that ends. */
#pragma once

#include "daemon/source/bursts/target/hold.h"
#include "daemon/source/bursts/target/scan.h"
#include "daemon/source/bursts/target/snapshot.h"

/* Set `images`, `hold.emulator` and `hold.guards`, and leave the rest zero. It serves one thread
 * after another. */
struct op_burst_target {
	const struct op_strings *images; /* if any, no other process is touched */
	pid_t pid, tid;
	struct op_hold hold;
	uint64_t deadline_ns; /* of the present run's hold; 0 once that has been released for it */
	struct op_maps maps;
	bool maps_are_of_this_hold;
	uint64_t maps_version; /* how often they have been read */
	uint64_t thread_pointer;
	struct op_code_scan thread_pointer_writes;
	bool shares_clocks;

	struct op_page_snapshot snapshot;
	unsigned runs_kept; /* since a hold was last lost */
};

void op_burst_target_release(struct op_burst_target *target);

/* Returns 0, or OP_LEDGER_SKIPPED_... Close the hold either way. */
enum op_ledger_item op_burst_target_open(struct op_burst_target *target, pid_t pid, pid_t tid,
					 uint64_t delay_ns);

/* On 32-bit Arm, marks the registers as those of Thumb code if they are; `thumb` is NULL unless the
 * caller knows. False if no burst can start there. */
bool op_burst_target_settle_arm_state(const struct op_burst_target *target,
				      struct op_registers *registers, const bool *thumb);

/* Completes a run whose registers are those of the present hold. False if the thread has gone. */
bool op_burst_target_prepare_run(struct op_burst_target *target, struct op_burst_run *run);

/* The page as it was at the stop, or else OP_PAGE_TOO_LATE. */
void op_burst_target_fetch(struct op_burst_target *target, uint64_t address,
			   struct op_copied_page *out);

/* The CPU time of all the threads of a process; 0 if the kernel does not say. */
uint64_t op_process_cpu_ns(pid_t pid);
