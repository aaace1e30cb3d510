/* An event as it was really sampled, which may differ from what the user asked for. It is plain
 * data that can be copied freely. The numbers of the enumerators are stored on disk.
 *
 * Two events are the same only if all the members above `description` are, so timer, counter and
 * emulated counts are never added together. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum op_sampling {
	OP_SAMPLING_OVERFLOW = 1,  /* a counter or software event fired every `count` */
	OP_SAMPLING_TIMER = 2,     /* every `count` ns; 0 is the default timer, about 1 kHz */
	OP_SAMPLING_TIMER_LED = 3, /* a counter read on a timer: an estimate, in units of `count` */
	OP_SAMPLING_EMULATED = 4,  /* branches found by running ahead of a thread */
	OP_SAMPLING_TRACE = 5,     /* decoded from a trace unit */
	OP_SAMPLING_WAITS = 6,     /* time off a CPU: every wait of `count` ns, and some shorter */
};

enum op_unit {
	OP_UNIT_EVENTS = 0,
	OP_UNIT_NANOSECONDS = 1,
	OP_UNIT_CYCLES = 2,
	OP_UNIT_INSTRUCTIONS = 3,
};

/* What the samples of an event count for, in rankings, percentages and folding. */
enum op_weight {
	OP_WEIGHT_SAMPLES = 0, /* all alike */
	OP_WEIGHT_PERIOD = 1,  /* each its own period, in `unit` */
};

/* Whether a sample's address can be later than the instruction that caused it. */
enum op_skid {
	OP_SKID_UNKNOWN = 0, /* not recorded, or the event has no such instruction, as a timer */
	OP_SKID_POSSIBLE = 1,
	OP_SKID_NONE = 2,
};

struct op_event {
	char name[96]; /* "CPU_CYCLES", "TIMER", or perf's name for an imported one */
	char pmu[32];  /* as in sysfs; big and little cores give one event each, with one name */
	uint32_t type; /* perf_event_attr's; raw for a PMU whose number varies by boot */
	uint64_t config;
	uint64_t config1;
	uint64_t unit_mask;
	uint64_t count;        /* events a sample; 0 with `frequency_hz` */
	uint32_t frequency_hz; /* if not 0, the kernel varied the period to keep this rate */
	enum op_weight weight; /* stated by the source; read it with op_event_weight() */
	bool kernel;
	bool user;
	enum op_sampling sampling;
	enum op_unit unit; /* of periods: nanoseconds, or what a counter counts */

	char description[160];
	char unit_mask_description[64];
	enum op_skid skid; /* of two recordings, the worse is kept */
};

/* Whatever the source stated, sampling at a frequency makes periods differ. */
static inline enum op_weight op_event_weight(const struct op_event *event)
{
	return event->frequency_hz ? OP_WEIGHT_PERIOD : event->weight;
}

#define OP_EVENT_NAME_WAIT "WAIT"

static inline bool op_event_is_wait(const struct op_event *event)
{
	return event->sampling == OP_SAMPLING_WAITS;
}
