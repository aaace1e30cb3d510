/* Inside the engine: where a thread was when it stopped, or when it woke another.
 *
 * Most of these are never needed, since their waits turn out to be short and are not chosen. So a
 * place begins as a copy of its record, which may still borrow its stack from the ring. It is
 * located, and its stack unwound, only once it is wanted or has been held for a while. From then on
 * it takes a few hundred bytes, and no longer depends on its process. */
#pragma once

#include "libop/engine/labeller.h"
#include "libop/engine/shared_stacks.h"
#include "libop/engine/waiting.h"

struct op_held_place {
	uint32_t references;
	uint32_t position; /* in its list */
	bool has_address;  /* otherwise it is only a thread, and is counted under [no stack] */
	bool is_open;      /* of a wait that is going on; whoever holds it sets this */
	bool is_located;   /* for good: `record` is gone */
	bool filtered;     /* the image filter leaves it out, and `located` has no frames */
	struct op_thread_id thread;

	struct op_record *record;
	struct op_unwind_queued *retry; /* while the stack stops short, for want of unwind rules */
	size_t bytes;                   /* of both */

	/* Valid after op_held_place_locate(). It holds its application, and its frames are those of
	 * `stack`. */
	struct op_located located;
	struct op_shared_stack *stack;
};

/* Set the first three members. */
struct op_held_places {
	struct op_locator *locator;
	struct op_labeller *labeller;
	uint32_t event;
	struct op_mapped_file *no_stack;
	OP_VEC(struct op_held_place *) unlocated, located;
	size_t unlocated_bytes;
	struct op_shared_stacks stacks;

	/* Blocks to use again, so that a switch needs no allocation. */
	struct op_spare_blocks {
		void *items[64];
		size_t count;
	} spare_places, spare_records;
};

/* Every place must have been dropped. */
void op_held_places_release(struct op_held_places *places);

/* From a record for which op_record_is_sched(). NULL without memory. */
struct op_held_place *op_held_place_new(struct op_held_places *places,
					const struct op_record *record);

/* Makes *owner a reference to `place`, and drops the one that it was. Either may be NULL. */
void op_held_place_assign(struct op_held_places *places, struct op_held_place **owner,
			  struct op_held_place *place);

/* Fills in `located`, as far as the unwind rules at hand allow. */
OP_MUST_CHECK struct op_error *op_held_place_locate(struct op_held_places *places,
						    struct op_held_place *place);

/* Whether it is located, and the host has answered about all of its files. */
bool op_held_place_is_ready(const struct op_held_place *place);

/* A copy of `located`, to be counted at once. */
struct op_located op_held_place_located(const struct op_held_place *place);

/* Ends the loan of stacks. Locates the places of waits that have gone on since long_ns or before,
 * and any that are old or take too much memory. */
OP_MUST_CHECK struct op_error *op_held_places_settle(struct op_held_places *places, uint64_t now_ns,
						     uint64_t long_ns);

/* Locates those of a process whose mappings are about to go. */
OP_MUST_CHECK struct op_error *op_held_places_locate_process(struct op_held_places *places,
							     uint32_t pid);

/* Goes on with stacks whose rules have come. Those from before give_up_ns stay as they are. */
OP_MUST_CHECK struct op_error *op_held_places_retry(struct op_held_places *places,
						    uint64_t give_up_ns);

void op_held_places_keep_texts(const struct op_held_places *places, struct op_text_pool *pool);
