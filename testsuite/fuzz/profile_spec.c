/* A line is a word of a profile specification; the first two are also --since and --until. What
 * parses must choose by its own values, and lay its window over any span. */
#include "libop/base/buffer.h"
#include "pp/profile/options/spec.h"
#include "pp/profile/options/window.h"

static void try_spec(const struct op_profile_spec *spec)
{
	for (enum op_tag tag = 0; tag < OP_TAG_TOTAL; tag++) {
		OP_VEC_EACH(value, &spec->values[tag])
			if (!**value || !op_profile_spec_matches(spec, tag, *value))
				abort();
		if (!op_profile_spec_allows_number(spec, tag, true, 70) && !spec->values[tag].count)
			abort();
	}
}

static void try_window(const struct op_strings *words, const uint8_t *bytes, size_t size)
{
	struct op_recording recording = { 0 };
	struct op_span span = { .wall_clock_set = size % 2 };
	uint64_t times[3] = { 0 };
	memcpy(times, bytes + size - OP_MIN(size, sizeof times), OP_MIN(size, sizeof times));
	span.start_boot_ns = times[0];
	span.end_boot_ns = times[1];
	span.wall_offset_ns = (int64_t)times[2];
	struct op_mark marks[] = { { 0, times[0], (char[]){ "a" } },
				   { 0, times[1], (char[]){ "a" } },
				   { 0, times[2], (char[]){ "a#1-2s" } } };
	const struct op_session session = { .recordings = { &recording, 1, 1 },
					    .spans = { &span, 1, 1 },
					    .timeline.marks = { marks, 3, 3 } };

	OP_LOCAL(op_window) window = { 0 };
	OP_SCOPED(op_error) err = op_window_parse(
		words->items[0], words->count > 1 ? words->items[1] : NULL, &window);
	if (!err)
		err = op_window_anchor(&window, &session);
	if (!err) {
		op_window_range(&window, op_clock_of(&session, &span));
		op_boots_time_text(&window.boots, op_clock_of(&session, &span), times[1]);
	}
	OP_LOCAL(op_buffer) text = { 0 };
	op_describe_session_time(&session, size % 3, &text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	OP_LOCAL(op_buffer) input = { 0 };
	OP_LOCAL(op_strings) words = { 0 };
	op_buffer_append(&input, bytes, size);
	OP_SCOPED(op_error) err = op_strings_split(&words, op_buffer_text(&input), '\n');
	if (err || !words.count)
		return 0;
	try_window(&words, bytes, size);

	OP_LOCAL(op_profile_specs) specs = { 0 };
	err = op_profile_specs_parse(&words, &specs);
	if (err && !err->remedy)
		abort();
	try_spec(&specs.spec);
	try_spec(&specs.baseline);
	return 0;
}
