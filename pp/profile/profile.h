/* The one model that every host tool reads: the samples that a specification chose, sorted into
 * columns. Names come from functions.h, stacks of names from calls.h, sums from rows.h.
 *
 *	OP_TRY(op_profile_spec_parse(&words, &spec));
 *	const struct op_profile_request request = { .options = &common, .spec = &spec };
 *	OP_SCOPED(op_profile) profile = NULL;
 *	OP_TRY(op_profile_load(&request, &messages, &profile));
 *	OP_VEC_EACH(count, &profile->session.counts) ...
 *
 * and main() ends with op_profile_finish(). */
#pragma once

#include "libop/model/session.h"
#include "pp/profile/options/common.h"
#include "pp/profile/options/spec.h"
#include "pp/profile/options/values.h"
#include "pp/symbols/demangle.h"

enum op_merge {
	OP_MERGE_CPU = 1,
	OP_MERGE_TID = 2,
	OP_MERGE_TGID = 4, /* implies OP_MERGE_TID */
	OP_MERGE_LIB = 8,
	OP_MERGE_UNIT_MASK = 16,
	OP_MERGE_ALL = 31,
};

struct op_profile_request {
	const struct op_profile_options *options;
	const struct op_profile_spec *spec;
	uint32_t merge;         /* enum op_merge; with OP_MERGE_ALL a column is an event */
	bool regroup;           /* group by `separate`, whatever the recordings say */
	uint32_t separate;      /* enum op_separate */
	bool exclude_dependent; /* keep only samples in the image that they are filed under */
	bool stacks;
	bool only_with_stacks; /* where some recordings have stacks, leave out those that have none
				*/
	bool by_build;         /* copies of a build are one image, whatever their paths */
	bool images_only;      /* the view shows nothing finer than an image */
	bool ledger_only;      /* it shows no rows at all */
	bool branches;
	bool by_span; /* as in op_read_options */
	enum op_demangling demangling;
	bool any_axes;    /* columns may differ in more than one way */
	bool allow_empty; /* a session with no samples is no error, and has no columns */
};

/* The ways in which columns differ. */
enum op_axis {
	OP_AXIS_EVENT = 1,
	OP_AXIS_TGID = 2,
	OP_AXIS_TID = 4,
	OP_AXIS_CPU = 8,
};

/* Samples that may be added together. Events that share a name, count, unit mask and way of
 * sampling, as those of big and little cores do, make one column. */
struct op_column {
	struct op_column_key {
		uint32_t event; /* the first of the session's events that are alike */
		uint32_t tgid;  /* these are OP_NONE where merged or not separated */
		uint32_t tid;
		uint32_t cpu;
	} key;
	char title[128]; /* "CPU_CYCLES:100000", "TIMER:0", "tid:7", "cpu:0" */
	bool weight;     /* the period varied, so shares go by it and not by samples */
	struct op_tally total;
};

struct op_symbolizer;

struct op_profile {
	/* Its counts, stacks and branches are only the chosen ones; the other tables are whole.
	 * With request.stacks, every sample of a count is in a stack, if only of one frame, and
	 * no stack has a reach. */
	struct op_session session;
	char *session_dir;               /* the parent of samples/ */
	struct op_strings session_paths; /* the directories that were read */
	bool windowed;                   /* --since or --until chose the spans */
	bool has_stacks;                 /* some stack was recorded, and read */

	OP_TABLE(struct op_column) columns; /* by event, tgid, tid and cpu */
	uint32_t axes;                      /* enum op_axis; 0 with one column */

	/* By context. OP_NONE for one with no chosen sample or branch. */
	uint32_t *context_columns;

	/* By image: what reports call it, which is its path but for anonymous memory and the vDSO.
	 * Builds that share a path are told apart by a suffix. */
	struct op_image_name {
		char *full;
		bool shared;  /* it has the suffix */
		bool reached; /* chosen samples, stacks or branches touch it */
		bool sampled; /* it is reached, or chosen samples are filed under it */
		char *brief;  /* without directories */
	} * image_names;

	struct op_strings *messages; /* borrowed: lines for standard error */

	/* Private. */
	uint32_t verbose;
	uint32_t *context_separations;
	struct op_search search; /* borrows the options' root and image paths */
	struct op_finder *finder;
	struct op_symbolizer *symbolizer;
};

/* Asks a live daemon for a dump if that is allowed, reads the sessions, and chooses. Lines for
 * standard error (the directory in use, losses, later the binaries that cannot be found) are added
 * to `messages`, also on failure. The options and messages must outlive the profile. */
OP_MUST_CHECK struct op_error *op_profile_load(const struct op_profile_request *request,
					       struct op_strings *messages,
					       struct op_profile **out);
void op_profile_free(struct op_profile *profile);
OP_DEFINE_SCOPED(op_profile)

/* The program that ran a sample. A session need not say, and then the sample's image stands in. */
static inline uint32_t op_profile_application(const struct op_profile *profile, uint32_t context,
					      uint32_t image)
{
	const uint32_t application = profile->session.contexts.items[context].key.application;
	return application == OP_NONE ? image : application;
}

static inline uint32_t op_profile_stack_application(const struct op_profile *profile,
						    const struct op_stack *stack)
{
	return op_profile_application(profile, stack->key.context,
				      profile->session.frames.items[stack->key.leaf].key.image);
}

/* The image that a sample is filed under: its application, or the image itself where library or
 * kernel samples are not separated. */
uint32_t op_profile_owner(const struct op_profile *profile, uint32_t context, uint32_t image);

static inline const char *op_profile_image_name(const struct op_profile *profile, uint32_t image,
						bool full)
{
	return full ? profile->image_names[image].full : profile->image_names[image].brief;
}

static inline const struct op_event *op_column_event(const struct op_profile *profile,
						     const struct op_column *column)
{
	return &profile->session.events.items[column->key.event];
}

/* Whether a column is the first of its event. */
static inline bool op_column_is_first_of_event(const struct op_profile *profile,
					       const struct op_column *column)
{
	return column == profile->columns.items || column[-1].key.event != column->key.event;
}

/* The recording that describes the machine: the last one with chosen samples, else the last one.
 * NULL if there is none. */
const struct op_recording *op_profile_recording(const struct op_profile *profile);

/* As on the "CPU:" line. */
const char *op_profile_cpu_name(const struct op_profile *profile);

/* What shares are made of. */
static inline uint64_t op_column_weight(const struct op_column *column, struct op_tally tally)
{
	return column->weight ? tally.period : tally.samples;
}

/* 0 to 100; 0 if the whole is empty. */
static inline double op_column_percent(const struct op_column *column, struct op_tally part,
				       struct op_tally whole)
{
	const uint64_t all = op_column_weight(column, whole);
	return all ? 100.0 * (double)op_column_weight(column, part) / (double)all : 0;
}

/* Adds a line to the messages, unless it is there already. */
OP_MUST_CHECK OP_PRINTF(2) struct op_error *op_profile_warn(const struct op_profile *profile,
							    const char *format, ...);

/* The lines that open a report: the CPU, the events, the columns, the window, the recorder's
 * notes. Like all names in a profile, they are not escaped. */
OP_MUST_CHECK struct op_error *op_profile_preamble(const struct op_profile *profile,
						   struct op_strings *lines);

/* The last of those alone: what a reader must know to take the figures rightly. */
OP_MUST_CHECK struct op_error *op_profile_notes(const struct op_profile *profile,
						struct op_strings *lines);

/* Prints and releases the messages, and then is op_cli_finish(), but that a cause which starts with
 * "error: " stands alone, as scripts expect. */
int op_profile_finish(const char *program, struct op_strings *messages, struct op_error *err);
