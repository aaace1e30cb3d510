/* Loads an event table, in the format of oprofile-events(5), and finds its events by name. */
#pragma once

#include "libop/events/table_text.h"
#include "libop/model/event.h"

enum {
	OP_HARDWARE_MINIMUM = 500,
	OP_HARDWARE_USUAL = 10000,
	OP_CYCLES_USUAL = 100000,
};

struct op_table_event {
	const char *names; /* its name, then any aliases, between commas */
	const char *description;
	uint64_t code;
	uint32_t type; /* enum op_perf_type; raw means the core's own PMU */
	enum op_unit unit;
	uint64_t minimum;
	uint64_t usual; /* the count when none is given */
	bool cycle_counter;
	unsigned file; /* tells the files that went into a table apart */
};

typedef OP_VEC(struct op_table_event) op_table_events;

/* Its text lives as long as it does. */
struct op_event_table {
	const char *name;         /* for reports; NULL in a file that is only for including */
	const char *default_name; /* of the default event */
	unsigned counters;        /* 0 if unknown */
	bool extended;            /* sysfs and libpfm4 add to its events */
	op_table_events events;
	OP_VEC(struct op_buffer) texts;
};

/* ENOENT if there is no table of that name. */
OP_MUST_CHECK struct op_error *op_event_table_load(const char *name, struct op_event_table **out);
void op_event_table_free(struct op_event_table *table);
OP_DEFINE_SCOPED(op_event_table)

/* The event with this name or alias in any letter case, or NULL. If `spelling` is not NULL it is
 * pointed at the strlen(name) characters that matched. */
const struct op_table_event *op_event_table_find(const struct op_event_table *table,
						 const char *name, const char **spelling);

/* Adds the name of every table that is a cpu type, the user's among them. */
OP_MUST_CHECK struct op_error *op_event_table_names(struct op_strings *names);

/* A code as tables write it: hexadecimal, with 0x. */
bool op_event_table_code(const char *text, uint64_t *out);
