/* Lists every event that a machine offers, for ophelp and for suggestions in error messages. */
#pragma once

#include "libop/base/text.h"
#include "libop/events/pfm.h"
#include "libop/events/spec.h"

/* On loan for the length of a visit. */
struct op_listed_event {
	const char *name;
	const char *aliases; /* between commas; "" if there are none */
	const char *description;
	uint64_t minimum;
	uint32_t counter_mask; /* the counters that can take it; 0 if it needs none, or any */
	op_pfm_mask_list masks;
};

typedef struct op_error *op_event_visitor(void *context, const struct op_listed_event *event);

/* Visits the events of a core's PMU or, if core is NULL, those that need none. */
OP_MUST_CHECK struct op_error *op_events_visit(const struct op_machine *machine,
					       const struct op_core *core, op_event_visitor *visit,
					       void *context);

/* Adds every name and alias. */
OP_MUST_CHECK struct op_error *op_events_names(const struct op_machine *machine,
					       struct op_strings *names);

/* Appends the list that ophelp prints. */
OP_MUST_CHECK struct op_error *op_events_list(const struct op_machine *machine,
					      struct op_buffer *out);
