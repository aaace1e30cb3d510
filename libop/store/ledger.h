/* The account of every sample: received = stored + each cause of loss. Numbers are stored, and a
 * reader keeps those that it does not know. */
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
		69, /* records of forks and mappings that the ring had no room for */
};

static inline bool op_ledger_is_filter(uint32_t item)
{
	return item >= 2 && item < 16;
}

static inline bool op_ledger_is_loss(uint32_t item)
{
	return item >= 16 && item < 64;
}
