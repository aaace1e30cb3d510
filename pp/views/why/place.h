/* A place is the stack at which a thread waited, ran or woke another. This reads what the names in
 * it tell, and writes it briefly. */
#pragma once

#include "pp/profile/waits.h"

enum op_place_sign {
	/* Of a wait. */
	OP_PLACE_MUTEX = 1 << 0,     /* it takes a lock, and does not wait for a condition */
	OP_PLACE_LOCK_NAME = 1 << 1, /* the program calls it a lock, whatever the kernel sees */
	OP_PLACE_FULL_PIPE = 1 << 2,
	OP_PLACE_FULL_SOCKET = 1 << 3,
	OP_PLACE_CHILD = 1 << 4,       /* it waits for a process or a thread to end */
	OP_PLACE_SHARED_LOCK = 1 << 5, /* one that an unlock can give to many */
	OP_PLACE_RESTING = 1 << 6,     /* it polls, or waits for a condition, as idle threads do */

	/* Of a waking. */
	OP_PLACE_TIMER = 1 << 8,
	OP_PLACE_DISK = 1 << 9,
	OP_PLACE_NETWORK = 1 << 10,
	OP_PLACE_LOOPBACK = 1 << 11, /* the sender's own thread delivers the packet, as a softirq */
	OP_PLACE_SIGNAL = 1 << 12,
};

struct op_wait_place {
	uint32_t key;           /* the leaf */
	uint32_t signs;         /* enum op_place_sign */
	enum op_wait_kind kind; /* by its user functions, for a wait that has no kernel frames */
};

/* Set the profile, and the rest to zero. */
struct op_places {
	struct op_profile *profile;
	OP_TABLE(struct op_wait_place) known;
	struct op_ids shown; /* the functions that have been written */
};

void op_places_release(struct op_places *places);

/* The leaf may be OP_NONE. */
OP_MUST_CHECK struct op_error *op_place_read(struct op_places *places, uint32_t leaf,
					     struct op_wait_place *out);

/* Appends "inner < outer", not escaped, with as many callers as fit in so many bytes. It leaves out
 * the insides of the kernel and of the C library, but for the innermost function that means
 * something. Nothing if the place is not known. */
OP_MUST_CHECK struct op_error *op_place_print(struct op_places *places, uint32_t leaf, size_t room,
					      struct op_buffer *out);
