#include "libop/base/escape.h"

#include <string.h>

static bool is_printable(uint32_t code)
{
	const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	const bool surrogate = code >= 0xd800 && code < 0xe000;
	const bool reorders =
		(code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	return !control && !surrogate && !reorders && code != 0xfffe && code != 0xffff &&
	       code <= 0x10ffff;
}

size_t op_escape_printable_length(const char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	if (bytes[0] < 0x80)
		return is_printable(bytes[0]);
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;

	const size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t code = bytes[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	return code >= least[length] && is_printable(code) ? length : 0;
}

void op_escape_text(struct op_buffer *out, const char *text)
{
	while (*text) {
		const char *run = text;
		for (size_t length; (length = op_escape_printable_length(text));)
			text += length;
		op_buffer_append(out, run, (size_t)(text - run));
		if (*text)
			op_buffer_printf(out, "\\x%02x", (unsigned char)*text++);
	}
}

void op_escape_glob(struct op_buffer *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("*?[\\", *text))
			op_buffer_u8(out, '\\');
		op_buffer_u8(out, (uint8_t)*text);
	}
}
