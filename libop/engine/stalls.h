/* Inside the engine: tells a stall from a thread's usual waits, so that the timeline can keep every
 * sample around it. An event loop with nothing to do also waits for long, but does so all the time.
 * Reports judge for themselves, with the whole session at hand. */
#pragma once

#include <stdbool.h>

#include "libop/base/clock.h"
#include "libop/base/vec.h"

/* Of one thread's recent waits. Both figures halve each minute. All zeroes is none. */
struct op_usual_waits {
	uint64_t longest_ns;
	uint64_t halved_ns;
	uint32_t count;
};

/* Adds a wait that has ended, and says whether it was a stall. */
static inline bool op_usual_waits_add(struct op_usual_waits *usual, uint64_t length_ns,
				      uint64_t start_ns)
{
	const uint64_t half_life_ns = 60 * OP_SECOND_NS;
	if (start_ns > usual->halved_ns + half_life_ns) {
		const uint64_t halvings = OP_MIN((start_ns - usual->halved_ns) / half_life_ns, 31);
		*usual = (struct op_usual_waits){ usual->longest_ns >> halvings, start_ns,
						  usual->count >> halvings };
	}
	const bool is_stall = length_ns >= 50 * OP_MILLISECOND_NS && usual->count >= 8 &&
			      length_ns / 2 >= usual->longest_ns;
	usual->longest_ns = OP_MAX(usual->longest_ns, length_ns);
	usual->count++;
	return is_stall;
}
