/* Labels say who a sample belongs to, beyond its application. As in pprof, a label is a key with a
 * value, which is a number or a text.
 *
 * Sets of labels are interned in a struct op_labels, of which each session has one. A set is known
 * by its id there, so two sets are equal if their ids are. Sets never change: the functions that
 * seem to change one replace the id with that of another.
 *
 *	uint32_t set = OP_NO_LABELS;
 *	OP_TRY(op_labels_add(&session->labels, &set, (struct op_label){ OP_LABEL_CPU, 3, NULL }));
 *
 * To add a key, add a row to the end of OP_LABEL_KEYS, and give it a value in
 * libop/engine/labeller.c. The store keeps, merges and folds any key, even one of a later release
 * that is not in the table. */
#pragma once

#include "libop/base/digest.h"
#include "libop/base/table.h"

/* What a recording keeps apart on request. The application is always recorded, so LIB and KERNEL
 * only choose how reports group samples. */
enum op_separate {
	OP_SEPARATE_LIB = 1,
	OP_SEPARATE_KERNEL = 2,
	OP_SEPARATE_THREAD = 4,
	OP_SEPARATE_CPU = 8,
};

/* Each row is an enumerator and the members of its struct op_label_type. A key is stored as its
 * position, so rows are never moved or removed.
 *
 * OP_LABEL_CODE_TIME is when a sample in generated code was taken, roughly, in nanoseconds. It
 * tells which of the functions that an address has held was running, and goes once that is known.
 *
 * OP_LABEL_COMMAND is the name that a process got at exec, and OP_LABEL_THREAD the one that the
 * thread had when it was sampled. A sample lacks any label whose value is not known.
 *
 * OP_LABEL_WAIT is the kind of a wait (wait_kind.h). Waits have it in place of OP_LABEL_MODE. */
/* clang-format off */
#define OP_LABEL_KEYS(KEY) \
	KEY(OP_LABEL_TGID, .name = "tgid", .heading = "Processes with a thread group ID of", \
	    .separate = OP_SEPARATE_THREAD) \
	KEY(OP_LABEL_TID, .name = "tid", .heading = "Processes with a thread ID of", \
	    .separate = OP_SEPARATE_THREAD) \
	KEY(OP_LABEL_CPU, .name = "cpu", .heading = "Samples on CPU", .separate = OP_SEPARATE_CPU) \
	KEY(OP_LABEL_CODE_TIME, .of_address = true) \
	KEY(OP_LABEL_COMMAND, .name = "command", .is_text = true) \
	KEY(OP_LABEL_THREAD, .name = "thread", .is_text = true) \
	KEY(OP_LABEL_CGROUP, .name = "cgroup", .is_text = true) \
	KEY(OP_LABEL_MODE, .name = "mode", .is_text = true) \
	KEY(OP_LABEL_WAIT, .name = "wait", .is_text = true)
/* clang-format on */

/* The values of OP_LABEL_MODE. */
#define OP_MODE_NAME_USER "user"
#define OP_MODE_NAME_KERNEL "kernel"
#define OP_MODE_NAME_IRQ "irq"
#define OP_MODE_NAME_SOFTIRQ "softirq"
#define OP_MODE_NAME_IDLE "idle"

struct op_label_type {
	const char *name;    /* in specifications, titles and exports; NULL if users never see it */
	const char *heading; /* above a report's columns, before the list of their values */
	uint32_t separate;   /* the enum op_separate that records it; 0 if it needs none */
	bool is_text;
	bool of_address; /* it says what the sample's addresses mean, and is folded with them */
};

#define OP_LABEL_ENUMERATOR(key, ...) key,
enum op_label_key {
	OP_LABEL_KEYS(OP_LABEL_ENUMERATOR) OP_LABEL_KEY_COUNT
};

extern const struct op_label_type op_label_types[OP_LABEL_KEY_COUNT];

/* Keys, known or not, are below this, so that a mask of keys is a uint32_t. */
#define OP_MOST_LABELS 32
#define OP_LABEL_BIT(key) (UINT32_C(1) << (key))
#define OP_ALL_LABELS UINT32_MAX

/* Masks of the keys whose `separate` is one of these, and of those that are `of_address`. */
uint32_t op_label_keys_separated_by(uint32_t separate);
uint32_t op_label_keys_of_address(void);

struct op_label {
	uint32_t key;
	uint64_t number;  /* in a text that is read from a set, its position in `texts` */
	const char *text; /* borrowed; NULL if the value is the number */
};

/* The empty set, in any struct op_labels. */
#define OP_NO_LABELS 0

/* All zeroes holds only the empty set. */
struct op_labels {
	/* A set is its label with the highest key, and the set of the rest. Its id is its position
	 * plus one. Sets that begin alike share rows, as stacks share frames. */
	OP_TABLE(struct op_label_node {
		struct op_label_node_key {
			uint64_t value; /* a number, or a position in `texts` */
			uint32_t rest;
			uint32_t type; /* twice the key, plus one for a text */
		} key;
	}) nodes;
	OP_TABLE(struct op_label_text {
		struct op_digest key;
		char *text;
	}) texts;
	uint64_t text_bytes; /* of all the texts */
};

void op_labels_release(struct op_labels *labels);

/* Each of these replaces *set, and allocates nothing if the new set has been seen before. */

/* Adds a label, in place of any with its key. Quickest in the order of the keys. Copies a text. */
OP_MUST_CHECK struct op_error *op_labels_add(struct op_labels *labels, uint32_t *set,
					     struct op_label label);

/* From a set of `from` to the one of `into` with those of its labels whose keys are in the mask.
 * The two may be the same. */
OP_MUST_CHECK struct op_error *op_labels_copy(struct op_labels *into, const struct op_labels *from,
					      uint32_t keys, uint32_t *set);

/* Fills `out` in the order of the keys, and returns how many there are. Texts live as long as
 * `labels` does. */
size_t op_labels_list(const struct op_labels *labels, uint32_t set,
		      struct op_label out[OP_MOST_LABELS]);

/* False if the set has no such key. */
bool op_labels_find(const struct op_labels *labels, uint32_t set, uint32_t key,
		    struct op_label *out);

/* The key's number, or `otherwise` if the set has none. */
uint64_t op_labels_number(const struct op_labels *labels, uint32_t set, uint32_t key,
			  uint64_t otherwise);

/* Whether its mode is OP_MODE_NAME_IDLE. */
bool op_labels_are_idle(const struct op_labels *labels, uint32_t set);

/* The mask of the set's keys. */
uint32_t op_labels_keys(const struct op_labels *labels, uint32_t set);

/* The labels of one sample on its way to a session: plain data of a fixed size, for the keys in the
 * table. All zeroes is none. Texts are borrowed, and compared by address. */
struct op_sample_labels {
	uint64_t keys; /* a mask; as wide as the values, so that there is no padding */
	union op_label_value {
		uint64_t number;
		const char *text;
	} values[OP_LABEL_KEY_COUNT]; /* 0 where the key is absent */
};

static inline void op_sample_labels_set(struct op_sample_labels *own, enum op_label_key key,
					uint64_t number)
{
	own->keys |= OP_LABEL_BIT(key);
	own->values[key].number = number;
}

static inline void op_sample_labels_set_text(struct op_sample_labels *own, enum op_label_key key,
					     const char *text)
{
	op_sample_labels_set(own, key, 0);
	own->values[key].text = text;
}

/* Not memcmp(), whose wide loads stall on values that have only just been stored. */
static inline bool op_sample_labels_equal(const struct op_sample_labels *a,
					  const struct op_sample_labels *b)
{
	if (a->keys != b->keys)
		return false;
#pragma GCC unroll 8
	for (size_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if (a->values[key].number != b->values[key].number)
			return false;
	return true;
}

OP_MUST_CHECK struct op_error *op_labels_intern(struct op_labels *labels,
						const struct op_sample_labels *own, uint32_t *set);
