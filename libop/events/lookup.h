/* Finds how one kind of core encodes a named event, by trying each place that spec.h lists. Code
 * outside this folder uses spec.h. */
#pragma once

#include "libop/base/text.h"
#include "libop/events/spec.h"

struct op_found_event {
	struct op_encoding encoding; /* less what the spec's count and modes add */
	uint64_t code;               /* its number in the processor's manual */
	uint64_t minimum;
	uint64_t usual;
};

/* A name that this core lacks is no error: out->encoding.available is then false. */
OP_MUST_CHECK struct op_error *op_event_lookup(const struct op_machine *machine,
					       const struct op_core *core, const char *name,
					       const char *unit_mask, struct op_found_event *out);

/* The event on the first core that has it, with the highest minimum of any. */
OP_MUST_CHECK struct op_error *op_event_lookup_any(const struct op_machine *machine,
						   const char *name, const char *unit_mask,
						   struct op_found_event *out);
