/* A session in memory, as flat tables. The engine counts into one, the store writes and reads them,
 * and reports start from one. A flush is a small session of one span.
 *
 * Samples are added up in `counts`, `stacks` and `branches`. Each such row names a context, which
 * says when its samples were taken (a span of a recording), on what event, and for whom. The ledger
 * accounts for all samples, also those that were lost.
 *
 * Rows refer to each other by position, which is called their id. Add them with the functions at
 * the end of this file; that moves a table's rows, but changes no id. A session owns all that it
 * points to, and all zeroes is an empty one. The numbers of the enumerators are stored on disk. */
#pragma once

#include "libop/base/table.h"
#include "libop/model/event.h"
#include "libop/model/image.h"
#include "libop/model/labels.h"
#include "libop/model/ledger.h"
#include "libop/model/timeline.h"

/* No such row. */
#define OP_NONE UINT32_MAX

struct op_uuid {
	uint8_t bytes[16];
};

/* One run of a recorder, or one imported file. Any of the strings may be NULL. */
struct op_recording {
	struct op_uuid uuid;
	struct op_uuid boot_id;
	char *recorder; /* "oprofiled 2.0.0" */
	char *hostname;
	char *kernel_release;
	char *architecture; /* as uname -m */
	char *cpu_type;     /* "arm/armv7-ca9", "timer" */
	char *cpu_name;     /* for the "CPU:" line of reports */
	uint32_t cpu_khz;   /* 0 when not known */
	uint32_t cpu_count;
	uint32_t separate;       /* enum op_separate */
	uint32_t stack_depth;    /* 0 without call graphs */
	struct op_strings notes; /* what the recorder had to do without, as sentences */
};

/* Initialises an array with the addresses of its strings, in the order in which they are stored. */
#define OP_RECORDING_TEXTS(r)                                                             \
	{                                                                                 \
		&(r)->recorder, &(r)->hostname, &(r)->kernel_release, &(r)->architecture, \
			&(r)->cpu_type, &(r)->cpu_name                                    \
	}

/* The samples of flushes first_sequence to last_sequence of one recording. A recorder numbers
 * its flushes without gaps, and never uses a number for two different flushes. */
struct op_span {
	uint32_t recording;
	uint64_t first_sequence;
	uint64_t last_sequence;
	uint64_t start_boot_ns; /* CLOCK_BOOTTIME */
	uint64_t end_boot_ns;
	int64_t wall_offset_ns; /* wall clock minus boot time, at the end */
	bool wall_clock_set;    /* false on a board that still thinks it is 1970 */
};

/* When, on what event and for whom a sample was taken. */
struct op_context {
	uint32_t span;
	uint32_t event;
	uint32_t application; /* the image that was executed; the kernel's for kernel threads */
	uint32_t labels;      /* a set in the session's `labels` */
};

/* Every stored sample is in exactly one count. */
struct op_count {
	struct op_count_key {
		uint64_t offset;
		uint32_t image;
		uint32_t context;
	} key;
	struct op_tally tally;
};

/* A node of the trie of call stacks. A parent comes before its children. A caller's offset is
 * inside its call instruction, not at the return address, so it is looked up as it stands. */
struct op_frame {
	struct op_frame_key {
		uint64_t offset;
		uint32_t image;
		uint32_t parent; /* the caller, or OP_NONE */
	} key;
};

/* Why a stack has no further caller. */
enum op_stack_end {
	OP_STACK_UNCHECKED = 0, /* the kernel's chain ended, and it does not say why */
	OP_STACK_COMPLETE = 1,
	OP_STACK_DEPTH_LIMIT = 2,
	OP_STACK_NO_TABLES = 3,      /* the outermost frame's image has no rule for it */
	OP_STACK_COPY_EXHAUSTED = 4, /* deeper than the bytes of stack that were sampled */
	OP_STACK_BAD_FRAME = 5,      /* the next caller was not believable */
	OP_STACK_FOLDED = 6,         /* format 1 only: cut down to its leaf, for a budget */
	OP_STACK_RULES_LATE = 7,     /* the recorder was still reading the unwind tables */
	OP_STACK_UNREAD = 8,         /* it could not read the outermost frame's image */
};

/* A call stack. Its samples are also in `counts`, at the image and offset of its leaf. Samples of a
 * count that are in no stack have no known caller.
 *
 * A folded stack has lost its inner frames to a budget, so it does not say which counts hold its
 * samples. If its leaf is at OP_OFFSET_OTHER, the leaf stands for the lost frames, and names the
 * image that was sampled. Its innermost frame with an address stands for a range of `reach` bytes
 * that starts there. */
struct op_stack {
	struct op_stack_key {
		uint32_t leaf; /* a frame */
		uint32_t context;
		uint32_t end;   /* enum op_stack_end */
		uint32_t reach; /* 0 for a stack that is not folded */
	} key;
	struct op_tally tally;
};

static inline bool op_stack_is_folded(const struct op_stack *stack)
{
	return stack->key.reach;
}

enum op_branch_flag {
	OP_BRANCH_FROM_THUMB = 1,
	OP_BRANCH_TO_THUMB = 2,
	OP_BRANCH_HAS_RUN = 4,      /* run_end is known; otherwise it is 0 */
	OP_BRANCH_HAS_CALLER = 128, /* the same for `caller` */
};

/* A taken branch, and the straight run after it: from `to` to the start of the next taken branch,
 * at run_end in the same image. An end that is not known is in the image "[unknown]". */
struct op_branch {
	struct op_branch_key {
		uint64_t from;
		uint64_t to;
		uint64_t run_end;
		uint32_t from_image;
		uint32_t to_image;
		uint32_t context;
		uint32_t caller; /* a frame: the call of the function that holds `from` */
		uint32_t flags;  /* enum op_branch_flag */
		uint32_t zero;   /* keys are compared as bytes, so they have no padding */
	} key;
	uint64_t count;  /* how many times it was recorded */
	uint64_t taken;  /* how many executions those stand for: each counts as its own scale */
	uint64_t judged; /* of `taken`, how many are known to be predicted or mispredicted */
	uint64_t mispredicted;
};

/* The scale is above 1 where a source records only one in so many executions of some code. */
static inline void op_branch_set_count(struct op_branch *branch, uint64_t count, uint64_t scale)
{
	branch->count = count;
	branch->taken = count * scale;
}

struct op_ledger_row {
	struct op_ledger_key {
		uint32_t span;
		uint32_t event; /* OP_NONE for what belongs to no one event */
		uint32_t item;  /* enum op_ledger_item */
	} key;
	uint64_t value;
};

struct op_session {
	OP_VEC(struct op_recording) recordings;
	OP_VEC(struct op_span) spans;
	OP_VEC(struct op_event) events;
	OP_VEC(struct op_image) images;

	/* The keys by which recordings, spans and images are found, at the positions of their rows.
	 */
	OP_TABLE(struct op_recording_id { struct op_uuid key; }) recording_ids;
	OP_TABLE(struct op_span_id { uint64_t key[3]; }) span_ids; /* recording and sequences */
	OP_TABLE(struct op_image_id { struct op_digest key; }) image_ids; /* op_image_key() */

	struct op_labels labels;
	OP_TABLE(struct op_context_row { struct op_context key; }) contexts;
	OP_TABLE(struct op_count) counts;
	OP_TABLE(struct op_frame) frames;
	OP_TABLE(struct op_stack) stacks;
	OP_TABLE(struct op_branch) branches;
	OP_TABLE(struct op_ledger_row) ledger;
	struct op_timeline timeline;

	/* Only in a flush between the engine and its timeline: see sample_log.h. */
	struct op_sample_log *log;
};

/* A stack's innermost frame that has an address: the one that `reach` is for. May be OP_NONE. */
static inline uint32_t op_stack_innermost_code(const struct op_session *session,
					       const struct op_stack *stack)
{
	const struct op_frame_key *leaf = &session->frames.items[stack->key.leaf].key;
	return op_stack_is_folded(stack) && leaf->offset == OP_OFFSET_OTHER ? leaf->parent
									    : stack->key.leaf;
}

void op_recording_release(struct op_recording *recording);
void op_session_release(struct op_session *session);

/* About how much memory it holds, without its log. Takes time for each image and symbol, none for
 * other rows. */
uint64_t op_session_bytes(const struct op_session *session);

/* Each of these finds the equal row or adds a copy, and gives its position. Recordings are equal
 * by UUID, spans by recording and sequence range; an image that is found gains the new one's paths
 * and symbols. */
OP_MUST_CHECK struct op_error *op_session_add_recording(struct op_session *session,
							const struct op_recording *recording,
							uint32_t *id);
OP_MUST_CHECK struct op_error *op_session_add_span(struct op_session *session,
						   const struct op_span *span, uint32_t *id);
OP_MUST_CHECK struct op_error *op_session_add_event(struct op_session *session,
						    const struct op_event *event, uint32_t *id);
OP_MUST_CHECK struct op_error *op_session_add_image(struct op_session *session,
						    const struct op_image *image, uint32_t *id);
OP_MUST_CHECK struct op_error *
op_session_add_context(struct op_session *session, const struct op_context *context, uint32_t *id);
OP_MUST_CHECK struct op_error *op_session_add_frame(struct op_session *session,
						    const struct op_frame_key *frame, uint32_t *id);

/* Each of these adds to the row with that key. They allocate nothing if it is there. */
OP_MUST_CHECK struct op_error *op_session_add_count(struct op_session *session,
						    const struct op_count *count);
OP_MUST_CHECK struct op_error *op_session_add_stack(struct op_session *session,
						    const struct op_stack *stack);
OP_MUST_CHECK struct op_error *op_session_add_branch(struct op_session *session,
						     const struct op_branch *branch);
OP_MUST_CHECK struct op_error *op_session_add_to_ledger(struct op_session *session,
							const struct op_ledger_row *row);

/* Gives a span other sequence numbers, which no other span will have by the next look-up. */
void op_session_number_span(struct op_session *session, uint32_t id, uint64_t first, uint64_t last);

/* Drops the counts and stacks whose samples have all been moved to other rows. */
void op_session_drop_empty_rows(struct op_session *session);

/* Adds to an item that belongs to no one event, in the last span. Nothing if there is no span. */
OP_MUST_CHECK struct op_error *op_session_note_at_end(struct op_session *session,
						      enum op_ledger_item item, uint64_t value);

/* The item's sum over every span and event. */
uint64_t op_session_ledger_total(const struct op_session *session, enum op_ledger_item item);
