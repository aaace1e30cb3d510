/* The table of opreport's views, and the choice of one for a command line. A row of the table says
 * which option asks for the view, what it needs of the profile, and which other options it takes.
 * It refuses the rest, since it would ignore them.
 *
 * To add a view, write its function in a file under pp/views, declare it in view.h, and give
 * it a row in views.c, above the last two. */
#pragma once

#include "pp/views/view.h"

#define OP_MOST_VIEWS 32

/* What a view needs of the profile. When several options are given, their needs add up. */
enum op_view_need {
	OP_NEEDS_SYMBOLS = 1 << 0,  /* it implies --symbols */
	OP_NEEDS_STACKS = 1 << 1,   /* whatever stacks there are */
	OP_NEEDS_CALLERS = 1 << 2,  /* only the recordings with stacks, and a warning if none has */
	OP_NEEDS_SPANS = 1 << 3,    /* each span of time kept apart */
	OP_NEEDS_BRANCHES = 1 << 4, /* the taken branches */
	OP_NEEDS_EVENTS = 1 << 5,   /* one column for each event, whatever was recorded apart */
	OP_ANY_COLUMNS = 1 << 6,    /* columns may differ in more than one way */
	OP_MAY_BE_EMPTY = 1 << 7,   /* a session with no samples is no error */
	OP_LEDGER_ONLY = 1 << 8,    /* it shows no rows of samples */
	OP_LOADS_ITSELF = 1 << 9,   /* it gets no profile, and does its own output */
	OP_NEEDS_NAMES = 1 << 10,   /* each sample's command, thread, cgroup and mode */
	OP_NEEDS_TIMELINE = 1 << 11, /* when the samples were taken, and the marks */
	OP_NEEDS_WAITS = 1 << 12,    /* the event WAIT, beside the others */
};

struct op_view {
	const char *name; /* as refusals call it; NULL for the two that stand in for no choice */
	op_view_writer *write;
	enum op_report_option option; /* what asks for it, if other code has to name that */

	/* A view with `help` gets `name` as a switch, at this place among such views in --help. */
	const char *help;
	unsigned help_place;

	uint32_t needs;     /* enum op_view_need */
	uint64_t takes;     /* a bit for each enum op_report_option */
	uint64_t yields_to; /* likewise: beside one of these, that one's row decides */
};

/* Appends a row for each view with `help` to a popt table that has room, and returns the table's
 * new end. popt will set the view's place in `asked`. */
struct poptOption *op_views_add_switches(int asked[OP_MOST_VIEWS], struct poptOption *rows);

/* Refuses options that do not go together. Otherwise adds the options that are implied, says in
 * options->request what to load, and gives the view, with the needs of all the options. */
OP_MUST_CHECK struct op_error *op_views_choose(const int asked[OP_MOST_VIEWS],
					       struct op_report_options *options,
					       struct op_view *chosen);
