#include "pp/profile/options/values.h"

#include "libop/base/buffer.h"

struct op_error *op_comma_list_split(const char *text, struct op_strings *parts)
{
	OP_LOCAL(op_buffer) part = { 0 };
	for (;; text++) {
		if (*text && *text != ',') {
			text += text[0] == '\\' && text[1] == ',';
			op_buffer_u8(&part, (uint8_t)*text);
			continue;
		}
		OP_TRY(op_buffer_check(&part));
		if (part.size)
			OP_TRY(op_strings_add(parts, op_buffer_text(&part)));
		if (!*text)
			return NULL;
		op_buffer_truncate(&part, 0);
	}
}

struct op_error *op_option_split(char *const *values, struct op_strings *words)
{
	for (; values && *values; values++)
		OP_TRY(op_comma_list_split(*values, words));
	return NULL;
}

void op_option_free(char **values)
{
	for (char **value = values; value && *value; value++)
		free(*value);
	free(values);
}

struct op_error *op_option_choose(const char *option, const char *word,
				  const struct op_option_word *choices, uint32_t *value)
{
	OP_LOCAL(op_buffer) names = { 0 };
	for (; choices->name; choices++) {
		if (!strcmp(word, choices->name)) {
			*value = choices->value;
			return NULL;
		}
		op_buffer_printf(&names, "%s%s", names.size ? ", " : "", choices->name);
	}
	return op_error_suggest(op_error_new("%s does not take \"%s\"", option, word),
				"choose from %s", op_buffer_text(&names));
}

struct op_error *op_option_flags(const char *option, char *const *values,
				 const struct op_option_word *choices, uint32_t *flags)
{
	OP_LOCAL(op_strings) words = { 0 };
	OP_TRY(op_option_split(values, &words));
	if (values && !words.count)
		return op_option_choose(option, "", choices, flags);
	uint32_t all = 0;
	OP_VEC_EACH(word, &words) {
		uint32_t value = 0;
		OP_TRY(op_option_choose(option, *word, choices, &value));
		all |= value;
	}
	*flags = all;
	return NULL;
}

struct op_error *op_option_threshold(const char *text, double *percent)
{
	if (!text)
		text = "0";
	char *end;
	const double value = strtod(text, &end);
	if (end == text || (*end && strcmp(end, "%") != 0) || !(value >= 0 && value <= 100))
		return op_error_suggest(op_error_new("--threshold does not take \"%s\"", text),
					"give a percentage from 0 to 100");
	*percent = value;
	return NULL;
}
