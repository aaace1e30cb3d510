/* A made-up trace unit: writes the packets of ETMv4 and ETE. It shares nothing with the importer.
 */
#pragma once

#include "libop/base/buffer.h"

enum etm_exception {
	ETM_CALL = 2,
	ETM_IRQ = 14
};

struct etm_place {
	uint64_t address;
	bool thumb;
};

struct etm_context {
	uint32_t tid;
	unsigned level;
	bool wide; /* AArch64 */
};

struct etm {
	bool speculates, has_timestamps, has_cid, has_vmid;
	struct op_buffer bytes;
	size_t synced_at; /* in `bytes` */

	uint32_t atoms;
	unsigned atom_count, uncommitted, turn;
	struct etm_place history[3];
	unsigned history_count;
	uint64_t returns[8]; /* the newest first */
	unsigned return_count;
};

/* Writes out, and commits, all that is held back. */
void etm_settle(struct etm *etm);

void etm_sync(struct etm *etm);
void etm_trace_on(struct etm *etm);
void etm_overflow(struct etm *etm);
void etm_timestamp(struct etm *etm);
void etm_atom(struct etm *etm, bool taken);
void etm_address(struct etm *etm, struct etm_place place);
void etm_address_and_context(struct etm *etm, struct etm_place place, struct etm_context context);

/* ETE: the branch at this place was taken, and none before it. */
void etm_source(struct etm *etm, struct etm_place place);

/* `is_target`: the place is also where the last branch led, which has not been said yet. */
void etm_exception(struct etm *etm, enum etm_exception type, struct etm_place place,
		   bool is_target);

void etm_push_return(struct etm *etm, uint64_t address);

/* False if that is not the newest address on the return stack. */
bool etm_pop_return(struct etm *etm, uint64_t address);

/* Appends what the units have written, in turns and in frames of 16 bytes, and empties them. */
void etm_format(struct etm *units, const uint8_t *ids, size_t count, struct op_buffer *out);
