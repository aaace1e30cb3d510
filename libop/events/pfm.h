/* Asks libpfm4 for the names, unit masks and encodings of events on the CPU that we run on. In a
 * build without the library there are no such events. Returned text lasts until the program ends.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/vec.h"

struct op_pfm_mask {
	const char *name;
	const char *description;
	uint64_t value;
	bool is_default;
};

struct op_pfm_event {
	const char *name;
	const char *description;
	uint64_t code;
	int index;
};

typedef OP_VEC(struct op_pfm_event) op_pfm_event_list;
typedef OP_VEC(struct op_pfm_mask) op_pfm_mask_list;

struct op_pfm_encoding {
	uint32_t type;
	uint64_t config;
	uint64_t config1;
	uint64_t unit_mask;
	const char *mask_description; /* "" unless it is one mask's */
};

/* The events of the cores' PMUs, and one event's masks. The caller releases the vectors. */
OP_MUST_CHECK struct op_error *op_pfm_list(op_pfm_event_list *events);
OP_MUST_CHECK struct op_error *op_pfm_masks(const struct op_pfm_event *event,
					    op_pfm_mask_list *masks);

/* `mask` is "0" for the event's default, a number, or names joined by '+'. */
OP_MUST_CHECK struct op_error *op_pfm_encode(const struct op_pfm_event *event, const char *mask,
					     struct op_pfm_encoding *out);
