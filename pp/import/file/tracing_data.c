#include "pp/import/file/tracing_data.h"

#include "libop/base/text.h"
#include "libop/perf/record.h"

#define MAGIC "\027\010\104tracing"

enum {
	MOST_FORMAT_BYTES = 16384
};

/* The way to print a switch lists the bits of its state, each as { 0x02, "D" }. */
static void read_state_bits(const char *text, struct op_sched_formats *formats)
{
	formats->blocked = formats->uninterruptible = formats->idle = formats->dead = 0;
	for (text = strstr(text, "\nprint fmt:"); text && (text = strchr(text, '{'));) {
		char *end;
		const uint64_t bit = strtoull(++text, &end, 0);
		const char *letter = end + strspn(end, ", ");
		if (letter[0] != '"' || !letter[1] || letter[2] != '"')
			continue;
		formats->blocked |= bit;
		if (letter[1] == 'D')
			formats->uninterruptible |= bit;
		if (letter[1] == 'I' || letter[1] == 'N')
			formats->idle |= bit;
		if (strchr("XZx", letter[1]))
			formats->dead |= bit;
	}
}

static void read_format(struct op_cursor bytes, struct op_sched_formats *formats)
{
	static const char *const first_lines[OP_TRACEPOINT_COUNT] = {
		[OP_TRACEPOINT_SWITCH] = "name: sched_switch\n",
		[OP_TRACEPOINT_WAKING] = "name: sched_waking\n",
		[OP_TRACEPOINT_WAKEUP] = "name: sched_wakeup\n",
	};
	char text[MOST_FORMAT_BYTES];
	const size_t size = OP_MIN(bytes.left, sizeof text - 1);
	op_cursor_copy(&bytes, text, size);
	text[size] = '\0';
	for (enum op_traced_event which = 0; which < OP_TRACEPOINT_COUNT; which++) {
		if (!op_text_starts_with(text, first_lines[which]))
			continue;
		struct op_sched_format *format = &formats->of[which];
		const bool is_switch = which == OP_TRACEPOINT_SWITCH;
		format->exists =
			op_trace_format_id(text, &format->id) &&
			op_trace_format_field(text, "common_flags", &format->flags) &&
			op_trace_format_field(text, "common_pid", &format->own_tid) &&
			op_trace_format_field(text, is_switch ? "next_pid" : "pid",
					      &format->other_tid) &&
			(!is_switch || op_trace_format_field(text, "prev_state", &format->state));
		if (is_switch)
			read_state_bits(text, formats);
	}
}

static struct op_cursor take_file(struct op_cursor *in)
{
	return op_cursor_split(in, op_cursor_u64(in));
}

bool op_tracing_data_read(struct op_cursor in, struct op_sched_formats *formats)
{
	const uint8_t *magic = op_cursor_take(&in, sizeof MAGIC - 1);
	if (!magic || memcmp(magic, MAGIC, sizeof MAGIC - 1) != 0)
		return false;
	op_cursor_string(&in); /* the version */
	in.swap = (op_cursor_u8(&in) != 0) != OP_HOST_BIG_ENDIAN;
	op_cursor_take(&in, 1 + sizeof(uint32_t));   /* the sizes of a long and of a page */
	for (int header = 0; header < 2; header++) { /* those of ftrace's own buffers */
		op_cursor_string(&in);
		take_file(&in);
	}
	for (uint32_t left = op_cursor_u32(&in); left && !in.failed;
	     left--) /* and its own events */
		take_file(&in);
	for (uint32_t systems = op_cursor_u32(&in); systems && !in.failed; systems--) {
		const bool is_scheduler = !strcmp(op_cursor_string(&in), "sched");
		for (uint32_t left = op_cursor_u32(&in); left && !in.failed; left--) {
			const struct op_cursor format = take_file(&in);
			if (is_scheduler && format.left)
				read_format(format, formats);
		}
	}
	return !in.failed;
}

uint16_t op_sched_formats_state(const struct op_sched_formats *formats, uint64_t state)
{
	if (!formats->blocked)
		return 0;
	if (!(state & formats->blocked))
		return OP_SCHED_RUNNABLE;
	if (state & formats->dead)
		return OP_SCHED_DEAD;
	return (state & formats->uninterruptible) && !(state & formats->idle)
		       ? OP_SCHED_BLOCKED | OP_SCHED_UNINTERRUPTIBLE
		       : OP_SCHED_BLOCKED;
}
