/* Inside the unwinder: the state of one walk, and the ways to step from a frame to its caller's.
 *
 *	walk.c           by a rule, with the checks that every step gets
 *	details.c        by its expressions
 *	frame_pointer.c  by frame records, in code with no table or along the kernel's own chain
 *	link_register.c  where the tables are right only at calls */
#pragma once

#include "libop/unwind/unwind.h"

struct op_walk_frame {
	uint64_t registers[OP_USER_REGISTERS];
	bool interrupted; /* the pc is not a return address, and the link register is live */
	bool is_planted;  /* the pc was put there in place of a return address, as by makecontext()
			   */
	bool sp_is_wrong; /* it may be too low, since the callee's frame was of unknown size */
};

/* What is known of the code at an address. */
struct op_walk_location {
	const struct op_mapping *mapping;
	const struct op_rule_page *page; /* NULL in anonymous memory, or if it is pending */
	uint64_t offset;
};

struct op_walk {
	const struct op_user_stack *stack;
	struct op_unwinding *unwinding;
	const struct op_frame_layout *layout;
	unsigned word_bytes;
	uint64_t address_mask;
	uint64_t latest_offset;          /* into the stack, of a load */
	bool outside_copy;               /* a load has failed since this was last cleared */
	struct op_walk_location last;    /* of the latest call for rules */
	const struct op_rule_page *page; /* that the present frame's rule is in */
	uint32_t sure_length;   /* of the chain, where the rest depends on a guess; else 0 */
	struct op_error *error; /* from asking for rules; it leaves the unwinding pending */
	bool joined;            /* the rest was taken from the kernel's chain */

	/* The present frame's. Following them costs time, so a walk at first drops them after one
	 * step. If it then wants one, it is begun again, and follows them into `restored`. */
	const struct op_general_registers *general;
	struct op_general_registers restored;
	bool wants_general, follows_general;
};

/* A word of the copy. Outside it this gives 0, and sets outside_copy. */
uint64_t op_walk_load(struct op_walk *walk, uint64_t address);

/* An address inside the call that a return address follows. */
uint64_t op_walk_call_site(const struct op_walk *walk, uint64_t return_address);

/* If the rules have not come, the unwinding becomes pending. */
struct op_walk_location op_walk_look_up(struct op_walk *walk, uint64_t address);
const struct op_rule *op_walk_rule_of(const struct op_walk_location *where); /* or NULL */
uint64_t op_walk_prologue_bytes(const struct op_walk_location *where); /* with no rule; or 0 */
bool op_walk_follows_call(const struct op_walk_location *where);
enum op_stack_end op_walk_why_no_rule(const struct op_walk_location *where);
bool op_walk_points_to_code(const struct op_walk *walk, uint64_t value);

/* A register of the present frame, as a column of expression.h. False if it is not known. */
bool op_walk_column(struct op_walk *walk, const struct op_walk_frame *frame, unsigned column,
		    uint64_t *value);

/* For OP_RULE_COMPUTED. The caller comes with the CFA as its stack pointer. */
bool op_walk_compute_cfa(struct op_walk *walk, const struct op_walk_frame *frame,
			 struct op_cursor details, uint64_t *cfa);
bool op_walk_compute_caller(struct op_walk *walk, const struct op_walk_frame *frame,
			    struct op_cursor details, struct op_walk_frame *caller);

/* Sets `restored` to the caller's general registers. */
void op_walk_restore_general(struct op_walk *walk, const struct op_walk_frame *frame,
			     struct op_cursor details, const struct op_walk_frame *caller);

/* Each of these moves to the caller and returns OP_STACK_UNCHECKED, or says why it cannot. */
enum op_stack_end op_walk_try_rule(struct op_walk *walk, struct op_walk_frame *frame,
				   const struct op_rule *rule);
enum op_stack_end op_walk_step_switched(struct op_walk *walk, struct op_walk_frame *frame,
					const struct op_rule *rule);
enum op_stack_end op_walk_step_inexact(struct op_walk *walk, struct op_walk_frame *frame,
				       const struct op_walk_location *where);
enum op_stack_end op_walk_step_by_frame_pointer(struct op_walk *walk, struct op_walk_frame *frame,
						const struct op_walk_location *where);

/* Mends a wrong stack pointer by the frame pointer. False if the function keeps no frame record. */
bool op_walk_place_frame(const struct op_walk *walk, struct op_walk_frame *frame,
			 const struct op_rule *rule);

/* Whether the kernel's chain goes on from this frame; and taking the rest of the stack from it. */
bool op_walk_meets_kernel_chain(struct op_walk *walk, const struct op_walk_frame *frame,
				const struct op_walk_location *where);
enum op_stack_end op_walk_join_kernel_chain(struct op_walk *walk);

/* For a frame that lies beyond the copy: goes on by the kernel's spare chain, if that is possible.
 */
enum op_stack_end op_walk_leave_copy(struct op_walk *walk, const struct op_walk_frame *frame,
				     const struct op_rule *rule);
