/* Slices are pairs of "B" and "E" events. Those can be written as they come, and their order in the
 * file says how they nest where their times are equal.
 *
 * speedscope makes a slice's arguments part of its name, so slices have none. It also takes a file
 * for Chrome's own if the first event has a category and any is called "Profile", as a function may
 * be, so events have no category. */
#include "pp/formats/trace_events.h"

#include <inttypes.h>

#include "libop/base/escape.h"

static void put_text(struct op_buffer *out, const char *text)
{
	op_buffer_u8(out, '"');
	while (*text) {
		const size_t length = op_escape_printable_length(text);
		if (!length || *text == '"' || *text == '\\')
			op_buffer_u8(out, '\\');
		if (length)
			op_buffer_append(out, text, length);
		else
			op_buffer_printf(out, "\\x%02x", (unsigned char)*text);
		text += OP_MAX(length, 1);
	}
	op_buffer_u8(out, '"');
}

static void put_arguments(struct op_buffer *out, const char *member,
			  const struct op_trace_argument *arguments)
{
	op_buffer_printf(out, ",\"%s\":{", member);
	for (const struct op_trace_argument *each = arguments; each->name; each++) {
		op_buffer_printf(out, "%s\"%s\":", each == arguments ? "" : ",", each->name);
		put_text(out, each->text);
	}
	op_buffer_u8(out, '}');
}

/* The format's unit is the microsecond. The caller closes the brace. */
static void open_event(struct op_buffer *out, const char *before, char phase,
		       const struct op_trace_track *track, uint64_t time_ns, const char *name)
{
	op_buffer_printf(
		out, "%s\n{\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"ts\":%" PRIu64,
		before, phase, track->pid, track->tid, time_ns / 1000);
	if (time_ns % 1000)
		op_buffer_printf(out, ".%03" PRIu64, time_ns % 1000);
	op_buffer_printf(out, ",\"name\":");
	put_text(out, name);
}

static void put_name(struct op_buffer *out, const char *before, const struct op_trace_track *track,
		     const char *what, const char *name)
{
	open_event(out, before, 'M', track, 0, what);
	put_arguments(out, "args", (struct op_trace_argument[]){ { "name", name }, { 0 } });
	op_buffer_u8(out, '}');
}

void op_trace_begin(struct op_buffer *out, uint32_t pid, const char *name)
{
	put_name(out, "{\"traceEvents\":[", &(struct op_trace_track){ .pid = pid, .tid = pid },
		 "process_name", name);
}

void op_trace_end(struct op_buffer *out, const struct op_trace_argument *about)
{
	op_buffer_printf(out, "\n]");
	put_arguments(out, "otherData", about);
	op_buffer_printf(out, "}\n");
}

void op_trace_name_process(struct op_buffer *out, uint32_t pid, const char *name)
{
	put_name(out, ",", &(struct op_trace_track){ .pid = pid, .tid = pid }, "process_name",
		 name);
}

void op_trace_name_track(struct op_buffer *out, const struct op_trace_track *track,
			 const char *name)
{
	put_name(out, ",", track, "thread_name", name);
}

static void close_to(struct op_buffer *out, struct op_trace_track *track, size_t depth)
{
	while (track->open.count > depth) {
		open_event(out, ",", 'E', track, track->end_ns,
			   track->open.items[--track->open.count]);
		op_buffer_u8(out, '}');
	}
}

void op_trace_close(struct op_buffer *out, struct op_trace_track *track)
{
	close_to(out, track, 0);
}

static bool is_open_from(const struct op_trace_track *track, size_t depth, const char *name)
{
	for (; depth < track->open.count; depth++)
		if (!strcmp(track->open.items[depth], name))
			return true;
	return false;
}

struct op_error *op_trace_show(struct op_buffer *out, struct op_trace_track *track,
			       const op_trace_stack *stack, uint64_t start_ns, uint64_t end_ns)
{
	start_ns = OP_MAX(start_ns, track->end_ns);
	if (end_ns <= start_ns + 1)
		return NULL;
	size_t shared = 0;
	if (start_ns == track->end_ns) {
		while (shared < OP_MIN(stack->count, track->open.count) &&
		       !strcmp(stack->items[shared], track->open.items[shared]))
			shared++;
		/* speedscope reads an end and a beginning of one name at one time as an empty
		 * slice, and loses its place in the stack. */
		if (shared < stack->count && is_open_from(track, shared, stack->items[shared]))
			start_ns++;
	}
	close_to(out, track, shared);
	for (size_t depth = shared; depth < stack->count; depth++) {
		OP_TRY(op_vec_push(&track->open, stack->items[depth]));
		open_event(out, ",", 'B', track, start_ns, stack->items[depth]);
		op_buffer_u8(out, '}');
	}
	track->end_ns = end_ns;
	return NULL;
}

void op_trace_instant(struct op_buffer *out, const struct op_trace_track *track, const char *name,
		      uint64_t time_ns, const struct op_trace_argument *arguments)
{
	open_event(out, ",", 'i', track ? track : &(struct op_trace_track){ 0 }, time_ns, name);
	op_buffer_printf(out, ",\"s\":\"%c\"", track ? 't' : 'g');
	put_arguments(out, "args", arguments);
	op_buffer_u8(out, '}');
}
