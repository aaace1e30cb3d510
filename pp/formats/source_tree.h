/* A binary's counts by source position, nested as its calls were inlined. The profiles of clang and
 * GCC both have this shape: each format builds the tree, with a struct op_dialect for what differs,
 * and writes it out as op_source_tree_next() walks it.
 *
 * A position is a line, counted from its function's declaration, and a discriminator. Its count is
 * the largest among its instructions in one routine; copies in other routines add to it. */
#pragma once

#include "pp/formats/format.h"

/* In the order in which a node's children come. */
enum op_source_node_kind {
	OP_NODE_POSITION, /* under a function */
	OP_NODE_FUNCTION, /* at the top, or inlined at a position of its parent */
	OP_NODE_TARGET,   /* under a position: a function that was called from there */
};

struct op_source_node {
	struct op_source_node_key {
		uint32_t parent; /* OP_NONE at the top */
		uint32_t kind;
		uint32_t line;
		uint32_t discriminator;
		uint32_t name; /* in `names`; 0, which is "", for a position */
	} key;
	uint64_t count;  /* of a function: its entries */
	uint64_t weight; /* of a function: count times bytes, with all that is inlined into it */
	uint32_t depth;
	uint32_t children[3]; /* how many, by kind */
	uint32_t first_child; /* these two are OP_NONE if there is none */
	uint32_t next_sibling;
};

struct op_source_name {
	struct op_digest key;
	char *text;
};

/* The parts of a DWARF discriminator. */
struct op_discriminator {
	uint32_t base;
	uint32_t factor; /* one run of the instruction stands for this many of the line */
	uint32_t copy;   /* the counts of different copies add up */
};

/* Where the compilers differ. */
struct op_dialect {
	/* `producer` is the compilation unit's, or "". */
	struct op_discriminator (*decode)(uint32_t stored, const char *producer);
	bool (*can_write)(const char *name); /* NULL if the format holds any */
	bool direct_calls;                   /* their targets are listed too */
	bool cut_names;                      /* at the first dot */
	bool no_entries;                     /* functions get no count of their own */

	/* The reader scales a function's counts to its entry count, so one that ran has at least 1.
	 */
	bool scales_to_entries;

	/* An instruction keeps its line when it is moved to a hotter block. Branches are not moved,
	 * so where a line has some, they give its count. */
	bool hoists_lines;
};

/* All zeroes is an empty one. */
struct op_source_tree {
	OP_TABLE(struct op_source_node) nodes;
	OP_TABLE(struct op_source_name) names;
	uint32_t first; /* of the functions at the top, which come hottest first */
	uint32_t functions;
	bool has_discriminators; /* the debug information has some, whatever became of them */
};

void op_source_tree_release(struct op_source_tree *tree);

/* Tells the conversion's summary how much is in the tree. Fails, saying what the binary lacks,
 * rather than give a tree with no counts. A name that the dialect cannot write leaves its code out.
 */
OP_MUST_CHECK struct op_error *op_source_tree_build(struct op_conversion *conversion,
						    const struct op_dialect *dialect,
						    struct op_source_tree *tree);

/* Walks the tree with parents before children. Start with NULL; NULL comes at the end. */
const struct op_source_node *op_source_tree_next(const struct op_source_tree *tree,
						 const struct op_source_node *node);

/* The producer of the hottest routine that has one, on loan from the binary; or "". */
OP_MUST_CHECK struct op_error *op_execution_producer(const struct op_execution *execution,
						     const char **producer);
