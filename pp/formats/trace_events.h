/* Writes Trace Event JSON, in the part of the format that both Perfetto and speedscope read.
 *
 * A track is one thread's row in a viewer. The caller says which stack a track shows from when to
 * when, in order of time, and this makes nested slices of that: a frame that the next stack shares
 * stays open. Times are nanoseconds. Names may hold any bytes, and are borrowed until the track is
 * closed. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/vec.h"

/* Outermost first. */
typedef OP_VEC(const char *) op_trace_stack;

/* Set pid and tid, and the rest to zero. */
struct op_trace_track {
	uint32_t pid;
	uint32_t tid;
	uint64_t end_ns; /* of what it has shown so far */
	op_trace_stack open;
};

struct op_trace_argument {
	const char *name; /* trusted; NULL ends a list */
	const char *text;
};

/* The document begins with the name of one process. */
void op_trace_begin(struct op_buffer *out, uint32_t pid, const char *name);
void op_trace_end(struct op_buffer *out, const struct op_trace_argument *about);

void op_trace_name_process(struct op_buffer *out, uint32_t pid, const char *name);
void op_trace_name_track(struct op_buffer *out, const struct op_trace_track *track,
			 const char *name);

/* Leaves out any part that is before track->end_ns. */
OP_MUST_CHECK struct op_error *op_trace_show(struct op_buffer *out, struct op_trace_track *track,
					     const op_trace_stack *stack, uint64_t start_ns,
					     uint64_t end_ns);

/* Ends the slices that are open. */
void op_trace_close(struct op_buffer *out, struct op_trace_track *track);

/* An instant on a track, or with no track across the whole trace. speedscope ignores these. */
void op_trace_instant(struct op_buffer *out, const struct op_trace_track *track, const char *name,
		      uint64_t time_ns, const struct op_trace_argument *arguments);
