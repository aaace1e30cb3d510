/* Describes the machine: its kinds of core, and for each its PMU and its event table. A program
 * calls op_machine_detect() once, and passes the result to spec.h to parse events.
 *
 * Detection only reads /proc and /sys. Whether a counter really works is for the sampler to find.
 * A machine is for one thread at a time: libpfm4 is started at the first name that needs it. */
#pragma once

#include "libop/events/cpus.h"

struct op_event_table;

/* One kind of core. A machine with big and little cores has several. */
struct op_core {
	char cpu_type[64];      /* "arm/armv7-ca9"; "timer" if the kernel offers no PMU for it */
	char name[96];          /* for reports: "ARM Cortex-A9" */
	char pmu[32];           /* its directory in sysfs; "" if there is none */
	uint32_t pmu_type;      /* what perf_event_open() calls that PMU */
	unsigned counters;      /* with a dedicated cycle counter; 0 if unknown */
	bool cycle_counter;     /* CPU_CYCLES has a counter of its own */
	bool extended;          /* its events include those that sysfs and libpfm4 list */
	struct op_cpus cpus;    /* those known to be of this kind; some may be offline */
	uint64_t greatest_code; /* that the PMU's driver passes on whole */
	struct op_event_table *table; /* NULL without a PMU */
};

struct op_machine {
	char *root;
	char cpu_type[64];  /* that of the first core with a PMU, or "timer" */
	char name[160];     /* for reports: the cores' names, joined with " + " */
	uint32_t speed_khz; /* of the fastest core; 0 if unknown */
	bool has_pmu;       /* false: the default event is TIMER */
	bool several_pmus;  /* the cores have more than one between them */
	bool described;     /* made by op_machine_of_type(): not the machine that we run on */
	OP_VEC(struct op_core) cores;   /* never empty; in the order of their first CPUs */
	struct op_event_table *timer;   /* the kernel's software events */
	struct op_event_table *generic; /* perf's names for hardware events; NULL without a PMU */
};

/* Looks at the /proc and /sys under `root`, which is "" on a real machine. A machine that shows
 * nothing is a "timer"; the errors are a faulty table in $OPROFILE_EVENTS_DIR, and no memory.
 * A CPU that is offline may hide its kind, so detect again when one comes online. */
OP_MUST_CHECK struct op_error *op_machine_detect(const char *root, struct op_machine **out);

/* A machine with one core of the given cpu type, whatever the host is. */
OP_MUST_CHECK struct op_error *op_machine_of_type(const char *cpu_type, struct op_machine **out);

void op_machine_free(struct op_machine *machine);
OP_DEFINE_SCOPED(op_machine)

/* The kind of that CPU; the first kind if it is not known. */
const struct op_core *op_machine_core(const struct op_machine *machine, uint32_t cpu);
