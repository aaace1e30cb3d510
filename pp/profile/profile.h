/* A profile is what every host tool reads: the samples, stacks and branches that a command line
 * chose from one or more sessions, sorted into columns. The sessions themselves are private to
 * pp/profile.
 *
 *	OP_TRY(op_profile_spec_parse(&words, &spec));
 *	const struct op_profile_request request = { .options = &common, .spec = &spec };
 *	OP_SCOPED(op_profile) profile = NULL;
 *	OP_TRY(op_profile_load(&request, &messages, &profile));
 *	OP_VEC_EACH(count, &profile->counts) ...
 *
 * and main() ends with op_profile_finish(). The rest of pp/profile works on a profile:
 *
 *	options/     the command line, parsed into a request
 *	load/        makes a profile from a request
 *	functions.h  names its addresses
 *	rows.h       adds its samples up
 *	timeline.h   says when they were taken
 *	calls/       finds callers and callees in its stacks
 *	messages/    the preamble of a report, and the warnings
 *
 * Names in a profile are untrusted, and are not escaped. */
#pragma once

#include "libop/model/session.h"
#include "pp/profile/notice.h"
#include "pp/profile/options/request.h"
#include "pp/profile/options/values.h"
#include "pp/profile/options/window.h"
#include "pp/symbols/binary.h"

/* An array that is borrowed and read-only. OP_VEC_EACH works on it. */
#define OP_SLICE(type)             \
	struct {                   \
		const type *items; \
		size_t count;      \
	}

/* Samples that may be added together. Events that share a name, count, unit mask and way of
 * sampling, as those of big and little cores do, make one column. */
struct op_column {
	struct op_column_key {
		uint32_t event;  /* equal for the columns of one event: see op_column_event() */
		uint32_t labels; /* those that were separated by the recording, and not merged */
	} key;
	char title[128];       /* "CPU_CYCLES:100000", "TIMER:0", "tid:7", "cpu:0" */
	enum op_weight weight; /* what its rows are ranked by, and its percentages made of */
	bool in_time;          /* it is of waits, whose number of samples means little */
	struct op_tally total;
};

/* An axis is a way in which columns differ: by event, or by OP_LABEL_BIT(key). */
#define OP_AXIS_EVENT OP_LABEL_BIT(OP_LABEL_KEY_COUNT)

/* When, on what event and for whom the samples with this context were taken. */
struct op_profile_context {
	const struct op_event *event;
	uint32_t span;
	uint32_t recording;
	uint32_t application; /* an image, or OP_NONE: see op_profile_application() */
	uint32_t labels;
	uint32_t column;   /* OP_NONE if it has no chosen sample or branch */
	uint32_t separate; /* for op_profile_owner() */
};

struct op_profile_image {
	const struct op_image *recorded;
	struct op_digest key; /* the same in every reading of the session */

	/* What reports call it: its path, except for anonymous memory and the vDSO. */
	char *full;
	bool shared;  /* another build has the same path, so the name ends in "#" and an id */
	bool reached; /* chosen samples, stacks or branches touch it */
	bool sampled; /* it is reached, or it is the owner of chosen samples */

	struct op_binary *binary; /* private: see op_profile_binary() */
};

/* An item of the ledger, with its total. Every known item has an entry, in order of item. */
struct op_ledger_entry {
	uint32_t item;      /* enum op_ledger_item, or a later version's */
	const char *name;   /* for scripts; NULL for an item that this version does not know */
	const char *label;  /* for people */
	const char *remedy; /* NULL if there is none */
	uint64_t value;
};

/* What overlaps --since and --until, each in order of time and not cut short: see timeline.h. */
struct op_profile_timeline {
	OP_SLICE(struct op_interval) intervals;
	OP_SLICE(struct op_timed) entries; /* the chosen ones */
	OP_SLICE(struct op_wait) waits;    /* those whose waiter is chosen */
	OP_SLICE(struct op_mark) marks;

	/* With request.unchosen, the rest. Their contexts may have no column. */
	OP_SLICE(struct op_timed) other_entries;
	OP_SLICE(struct op_wait) other_waits;
};

/* The chosen samples that a window took from the timeline, and that are not as they were counted.
 */
struct op_accuracy {
	uint64_t thinned;      /* their places were drawn from fewer samples, */
	double kept;           /* so many, */
	double margin_percent; /* so a share of the whole is good to this, 19 times in 20 */
	uint64_t only_names;   /* they have no place at all */
	uint64_t cut;          /* they are a share, by time, of a step that the window cuts; */
	uint64_t untimed;      /* or of a whole span, since they have no step */
};

/* Tools read the members, and change none. An id is a position in one of the arrays. */
struct op_profile {
	/* Only what was chosen. With request.stacks, every sample of the counts is also in exactly
	 * one stack, if only of one frame, and a folded stack looks like any other. */
	OP_SLICE(struct op_count) counts;
	OP_SLICE(struct op_stack) stacks;
	OP_SLICE(struct op_branch) branches;
	bool has_stacks;                     /* some stack was recorded, and read */
	struct op_profile_timeline timeline; /* empty without request.timeline */

	/* What those refer to. Some of these have no chosen samples. */
	OP_SLICE(struct op_frame) frames;
	OP_VEC(struct op_profile_context) contexts;
	OP_VEC(struct op_profile_image) images;
	OP_SLICE(struct op_span) spans;
	OP_SLICE(struct op_recording) recordings;
	const struct op_labels *labels;
	uint32_t recorded_labels; /* a mask of the keys that any recording has, chosen or not */

	OP_TABLE(struct op_column) columns; /* in order of event, and then of each label */
	uint32_t axes;                      /* 0 with one column */

	OP_VEC(struct op_ledger_entry) ledger; /* of all the spans, whatever else was chosen */
	char *session_dir;                     /* the parent of samples/ */
	struct op_strings session_paths;       /* the directories that were read */
	bool windowed;                         /* --since or --until chose and cut the spans */
	struct op_accuracy estimate;           /* all zeroes if every figure is exact */
	struct op_strings *messages;           /* borrowed: lines for standard error */

	struct op_profile_internal *internal;
};

void op_profile_free(struct op_profile *profile);
OP_DEFINE_SCOPED(op_profile)

/* Images */

static inline const struct op_image *op_profile_image(const struct op_profile *profile,
						      uint32_t image)
{
	return profile->images.items[image].recorded;
}

/* Unless `full`, without its directories. */
static inline const char *op_profile_image_name(const struct op_profile *profile, uint32_t image,
						bool full)
{
	const char *name = profile->images.items[image].full;
	return full || !*op_text_base_name(name) ? name : op_text_base_name(name);
}

/* The program that ran a sample. If the session does not say, it is the sample's own image. */
static inline uint32_t op_profile_application(const struct op_profile *profile, uint32_t context,
					      uint32_t image)
{
	const uint32_t application = profile->contexts.items[context].application;
	return application == OP_NONE ? image : application;
}

static inline uint32_t op_profile_stack_application(const struct op_profile *profile,
						    const struct op_stack *stack)
{
	return op_profile_application(profile, stack->key.context,
				      profile->frames.items[stack->key.leaf].key.image);
}

/* A sample's owner is the image that reports list it under. With --separate=lib or kernel that is
 * its application; otherwise it is the sample's own image. */
uint32_t op_profile_owner(const struct op_profile *profile, uint32_t context, uint32_t image);

/* Columns and labels */

static inline uint32_t op_profile_column_of(const struct op_profile *profile, uint32_t context)
{
	return profile->contexts.items[context].column;
}

const struct op_event *op_column_event(const struct op_profile *profile,
				       const struct op_column *column);

static inline bool op_column_is_first_of_event(const struct op_profile *profile,
					       const struct op_column *column)
{
	return column == profile->columns.items || column[-1].key.event != column->key.event;
}

static inline uint64_t op_column_weight(const struct op_column *column, struct op_tally tally)
{
	return op_tally_weight(tally, column->weight);
}

/* The figure that reports show beside a percentage, and its unit. */
static inline uint64_t op_column_amount(const struct op_column *column, struct op_tally tally)
{
	return column->in_time ? (tally.period + 500000) / 1000000 : tally.samples;
}

static inline const char *op_column_unit(const struct op_column *column)
{
	return column->in_time ? "ms" : "samples";
}

/* 0 to 100; 0 if the whole is empty. */
static inline double op_column_percent(const struct op_column *column, struct op_tally part,
				       struct op_tally whole)
{
	const uint64_t all = op_column_weight(column, whole);
	return all ? 100.0 * (double)op_column_weight(column, part) / (double)all : 0;
}

/* A numeric label of a column or context, or OP_NONE if it has none. */
static inline uint32_t op_profile_label(const struct op_profile *profile, uint32_t labels,
					enum op_label_key key)
{
	return (uint32_t)op_labels_number(profile->labels, labels, key, OP_NONE);
}

/* Those keys of the mask whose value a context lacks, or has lost to folding. */
uint32_t op_profile_unknown_labels(const struct op_profile *profile, uint32_t context,
				   uint32_t keys);

/* What to do about a session without this label, as the remedy of an error. */
const char *op_label_recording_advice(uint32_t key);

/* Appends the value of a column's label, or "all" if it has none. */
void op_column_print_label(const struct op_profile *profile, const struct op_column *column,
			   uint32_t key, struct op_buffer *out);

/* Orders columns, which may be of two profiles, by each label in turn. A missing one is last. */
int op_columns_compare_labels(const struct op_profile *profile_a, const struct op_column *a,
			      const struct op_profile *profile_b, const struct op_column *b);

/* Recordings, time and the ledger */

/* The recording that describes the machine: the last one with chosen samples, else the last one.
 * NULL if there is none. */
const struct op_recording *op_profile_recording(const struct op_profile *profile);

/* The time that the spans cover: its length, and "from A to B". */
double op_profile_seconds(const struct op_profile *profile);
void op_profile_describe_time(const struct op_profile *profile, struct op_buffer *out);

uint64_t op_profile_ledger_total(const struct op_profile *profile, enum op_ledger_item item);

/* Adds each recording's part of that to totals[its id]. */
void op_profile_ledger_by_recording(const struct op_profile *profile, enum op_ledger_item item,
				    uint64_t *totals);

/* Messages */

/* Adds a line to the messages, as printf() would format it, unless it is there already. */
#define op_profile_warn(profile, ...) op_add_line_once((profile)->messages, __VA_ARGS__)

/* Prints and releases the messages, and then calls op_cli_finish(). A cause that starts with
 * "error: " is printed without the program's name, because scripts match that line. */
int op_profile_finish(const char *program, struct op_strings *messages, struct op_error *err);
