/* The items of the ledger, which accounts for every sample: those received equal those stored, plus
 * those filtered out or lost for each cause. A session has a value for each span, event and item.
 * The numbers are stored on disk, and a reader keeps those that it does not know.
 * A new item gets its name in pp/profile/load/ledger.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum op_ledger_item {
	OP_LEDGER_RECEIVED = 0, /* taken by the kernel, whether or not it reached us */
	OP_LEDGER_STORED = 1,

	/* 2 to 15: left out because the user asked. */
	OP_LEDGER_FILTERED_IMAGE = 2, /* not in --image */
	OP_LEDGER_FILTERED_MODE = 3,  /* kernel or user mode, where the PMU could not exclude it */

	/* 16 to 63: lost. */
	OP_LEDGER_LOST_RING = 16,      /* the ring was full */
	OP_LEDGER_LOST_HARDWARE = 17,  /* dropped before the ring */
	OP_LEDGER_LOST_MALFORMED = 18, /* the record could not be decoded */
	OP_LEDGER_LOST_MEMORY = 19,    /* the recorder ran out of memory */
	OP_LEDGER_LOST_DAMAGE = 20,    /* in a file that turned out to be damaged */

	/* From 64: notes, which are not part of the sum. */
	OP_LEDGER_UNMAPPED = 64,     /* stored under [unknown] */
	OP_LEDGER_UNIDENTIFIED = 65, /* stored under a file that was gone before it could be read */
	OP_LEDGER_FOLDED = 66,       /* stored under [other], to stay inside a budget */
	OP_LEDGER_THROTTLES = 67, /* times that the kernel paused the event: gaps of unknown size */
	OP_LEDGER_GAPS = 68,      /* other gaps of unknown size: a killed recorder, a silent CPU */
	OP_LEDGER_LOST_TRACKING =
		69,                /* records of forks and mappings that the ring had no room for */
	OP_LEDGER_UNFINISHED = 70, /* copies made while recording; found on reading, never stored */
	OP_LEDGER_FOLDED_THREADS = 71, /* stored without their process, thread and CPU */
	OP_LEDGER_FOLDED_STACKS = 72,  /* stored without the inner end of their stacks */
	OP_LEDGER_FOLDED_NAMES = 73,   /* stored with [other] for the text of one label or more */
	OP_LEDGER_UNNAMED = 79, /* stored without a name that a limit of ours may have cost them */

	/* A run is what a recorder adds to one session from a start to the next stop or save. These
	 * are in its first and last flush, unless that is the same one: see unfinished.h. */
	OP_LEDGER_RUNS_BEGUN = 96,
	OP_LEDGER_RUNS_ENDED = 97,

	/* From 112: notes on waits. The times are those of the recording, not sums over threads. */
	OP_LEDGER_WAIT_GAPS = 112,          /* times that switches were lost */
	OP_LEDGER_WAIT_LOST_SWITCHES = 113, /* records of them that the ring had no room for */
	OP_LEDGER_WAIT_NO_STACKS_NS = 114,  /* during which stacks were given up, for the budget */
	OP_LEDGER_WAIT_POLLED_NS = 115,     /* during which switches were given up too */
	OP_LEDGER_WAIT_COST_NS = 116,       /* CPU time spent on waits, with the kernel's */

	/* From 128: notes on running ahead. Each attempt at a burst is either ended or skipped. */
	OP_LEDGER_BURST_BRANCHES = 128,
	OP_LEDGER_BURST_COST_NS = 129,    /* CPU time of the helper, and of the recorder for it */
	OP_LEDGER_BURST_TARGET_NS = 130,  /* CPU time of the programs, of which that is a share */
	OP_LEDGER_BURST_STOPPED_NS = 131, /* for which threads were held */
	OP_LEDGER_BURST_HOLDS = 132,
	OP_LEDGER_BURST_CALLS_PASSED = 133, /* real system calls after which a burst went on */

	OP_LEDGER_ENDED_LENGTH = 144,
	OP_LEDGER_ENDED_SYSTEM_CALL = 145,
	OP_LEDGER_ENDED_INSTRUCTION = 146, /* one that cannot be emulated */
	OP_LEDGER_ENDED_MEMORY = 147,
	OP_LEDGER_ENDED_GENERATED_CODE = 148,
	OP_LEDGER_ENDED_WAITING = 149, /* for another thread */
	OP_LEDGER_ENDED_TIME = 150,
	OP_LEDGER_ENDED_UNKNOWN =
		151, /* a branch or an address depends on a value that is not known */

	OP_LEDGER_SKIPPED_IDLE = 160,
	OP_LEDGER_SKIPPED_SIGNALS = 161,   /* only in older sessions */
	OP_LEDGER_SKIPPED_PROTECTED = 162, /* a real-time thread */
	OP_LEDGER_SKIPPED_REFUSED = 163,
	OP_LEDGER_SKIPPED_FOREIGN = 164,         /* an instruction set that is not emulated */
	OP_LEDGER_SKIPPED_FAILURE = 165,         /* of the helper */
	OP_LEDGER_SKIPPED_IGNORED_SIGNALS = 166, /* only in older sessions */
	OP_LEDGER_SKIPPED_WELL_KNOWN = 167,      /* every stop was in well-known code */
	OP_LEDGER_SKIPPED_MISSED = 168,   /* each time, the thread ran on before it could be held */
	OP_LEDGER_SKIPPED_PRIORITY = 169, /* the same, for want of real-time priority */
};

static inline bool op_ledger_is_burst_end(uint32_t item)
{
	return item >= 144 && item < 160;
}

static inline bool op_ledger_is_burst_skip(uint32_t item)
{
	return item >= 160 && item < 176;
}

static inline bool op_ledger_is_filter(uint32_t item)
{
	return item >= 2 && item < 16;
}

static inline bool op_ledger_is_loss(uint32_t item)
{
	return item >= 16 && item < 64;
}
