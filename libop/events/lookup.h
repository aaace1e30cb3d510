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

/* Whether the core's events include those that sysfs and libpfm4 list. */
bool op_event_lookup_extends(const struct op_machine *machine, const struct op_core *core);

/* An event's own minimum or usual count, raised where the rules make its samples cost more. */
uint64_t op_event_scale_count(uint64_t count, bool hardware, const struct op_spec_rules *rules);
