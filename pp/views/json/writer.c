#include "pp/views/json/writer.h"

#include <inttypes.h>

#include "libop/base/escape.h"

static void begin_member(struct op_json *json, const char *name)
{
	if (json->in_script && json->has_member)
		op_buffer_u8(json->out, ',');
	if (json->depth && !json->in_script)
		op_buffer_printf(json->out, "%s\n%*s", json->has_member ? "," : "",
				 (int)json->depth, "");
	if (name)
		op_buffer_printf(json->out, "\"%s\": ", name);
	json->has_member = true;
}

void op_json_open(struct op_json *json, const char *name, char bracket)
{
	begin_member(json, name);
	op_buffer_u8(json->out, (uint8_t)bracket);
	json->depth++;
	json->has_member = false;
}

void op_json_close(struct op_json *json, char bracket)
{
	json->depth--;
	if (json->has_member && !json->in_script)
		op_buffer_printf(json->out, "\n%*s", (int)json->depth, "");
	op_buffer_printf(json->out, "%c%s", bracket, json->depth ? "" : "\n");
	json->has_member = true;
}

void op_json_string(struct op_json *json, const char *name, const char *text)
{
	struct op_buffer *out = json->out;
	begin_member(json, name);
	if (!text) {
		op_buffer_printf(out, "null");
		return;
	}
	op_buffer_u8(out, '"');
	while (*text) {
		const size_t length =
			json->in_script && *text == '<' ? 0 : op_escape_printable_length(text);
		const uint8_t byte = (uint8_t)*text;
		if (byte == '"' || byte == '\\')
			op_buffer_u8(out, '\\');
		if (length)
			op_buffer_append(out, text, length);
		else
			op_buffer_printf(out, byte < 0x80 ? "\\u%04x" : "\\\\x%02x", byte);
		text += length ? length : 1;
	}
	op_buffer_u8(out, '"');
}

void op_json_strings(struct op_json *json, const char *name, const struct op_strings *strings)
{
	op_json_open(json, name, '[');
	OP_VEC_EACH(text, strings)
		op_json_string(json, NULL, *text);
	op_json_close(json, ']');
}

void op_json_integer(struct op_json *json, const char *name, uint64_t value)
{
	begin_member(json, name);
	op_buffer_printf(json->out, "%" PRIu64, value);
}

void op_json_hex(struct op_json *json, const char *name, const char *prefix, uint64_t value)
{
	begin_member(json, name);
	op_buffer_printf(json->out, "\"%s%" PRIx64 "\"", prefix, value);
}

void op_json_real(struct op_json *json, const char *name, double value)
{
	begin_member(json, name);
	op_buffer_printf(json->out, "%.9g", value);
}

void op_json_boolean(struct op_json *json, const char *name, bool value)
{
	begin_member(json, name);
	op_buffer_printf(json->out, "%s", value ? "true" : "false");
}
