/* Parses the events that users name, as name[:count[:unitmask[:kernel[:user]]]]. op_spec_parse()
 * checks one, and op_spec_resolve() then gives what perf_event_open() needs on a given CPU.
 *
 * A name is looked up, in any letter case, in: the core's table; the timer's table; perf's
 * generic names; raw codes (r11, 0x11); sysfs (msr/tsc/); and libpfm4. A tracepoint's name has a
 * colon of its own: sched:sched_switch[:count...]. */
#pragma once

#include <errno.h>

#include "libop/events/machine.h"
#include "libop/model/event.h"
#include "libop/perf/abi.h"

/* Plain data: copy it freely. */
struct op_spec {
	char name[96];      /* in the table's own spelling */
	char unit_mask[96]; /* a number or a mask's name; "0" if none was given */
	uint64_t count; /* events a sample; 0 with a frequency, when counting, and for TIMER:0 */
	uint32_t frequency_hz;
	bool kernel;
	bool user;
	bool is_default; /* the user named no event, so the timer may stand in for it */
};

/* How the event will be used. All zeroes is plain sampling. */
struct op_spec_rules {
	uint32_t frequency_hz; /* if not 0, the rate for a spec whose count is absent or 0 */
	bool callgraph;        /* samples cost more, so minimum and usual counts are higher */
	bool any_count;        /* no minimum applies */
	bool counting;         /* ocount's form, which has no count field */
};

/* The errnum of the error for a name that is unknown on a machine with no counters. */
#define OP_SPEC_NO_COUNTERS ENXIO

/* Checks text against the machine: some core must have the event. "default" is the default event.
 * With neither count nor frequency, the event's usual count is filled in. */
OP_MUST_CHECK struct op_error *op_spec_parse(const struct op_machine *machine, const char *text,
					     const struct op_spec_rules *rules,
					     struct op_spec *out);

/* CPU_CYCLES at op_spec_cycles_count(), or TIMER:0:0:1:1 on a machine with no PMU. */
struct op_spec op_spec_default(const struct op_machine *machine, const struct op_spec_rules *rules);

#define OP_GUESSED_SPEED_KHZ 2000000 /* for a machine that does not tell its speed */

/* A count of cycles that gives about 1,000 samples a second on a busy CPU of that speed. With call
 * graphs it is at least 1.5 million, since copying stacks can take all of a slow CPU. */
uint64_t op_spec_cycles_count(uint32_t speed_khz, const struct op_spec_rules *rules);

/* A prime within a sixth of `wanted`, which no loop stays in step with. There are few to choose
 * from, so a speed that is read a little differently mostly gives the same event. */
uint64_t op_spec_count_near(uint64_t wanted);

/* All five fields, which op_spec_parse() reads back. The frequency is not among them. */
struct op_spec_text {
	char text[224];
};
struct op_spec_text op_spec_print(const struct op_spec *spec);

/* Adds each spec of "SPEC,SPEC" to the list. Commas inside pmu/a=1,b=2/ do not separate. */
struct op_strings;
OP_MUST_CHECK struct op_error *op_spec_split(struct op_strings *list, const char *text);

/* An event on one kind of core. */
struct op_encoding {
	bool available; /* false if this core lacks the event; nothing else is then set */
	bool hardware;  /* it needs one of the core's counters */
	bool dedicated; /* and that is the cycle counter */

	/* For perf_event_attr. A PMU's number varies by boot, so `event` has other values. */
	uint32_t type;
	uint64_t config;
	uint64_t config1;
	uint64_t config2;

	/* Sampled by overflow, or for TIMER by the timer; the sampler amends that. */
	struct op_event event;
};

OP_MUST_CHECK struct op_error *op_spec_resolve(const struct op_machine *machine,
					       const struct op_spec *spec, uint32_t cpu,
					       struct op_encoding *out);

/* The same for one of the machine's cores. */
OP_MUST_CHECK struct op_error *op_spec_encode(const struct op_machine *machine,
					      const struct op_spec *spec,
					      const struct op_core *core, struct op_encoding *out);

/* Refuses a set with an event given twice, or with more events than some core has counters. */
OP_MUST_CHECK struct op_error *op_specs_check(const struct op_machine *machine,
					      const struct op_spec *specs, size_t count);

/* Whether it is one of the kernel's timers, and not a tracepoint that counts time. */
static inline bool op_event_is_clock(const struct op_event *event)
{
	return event->type == OP_PERF_TYPE_SOFTWARE && event->unit == OP_UNIT_NANOSECONDS;
}
