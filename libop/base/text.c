#include "libop/base/text.h"

#include <ctype.h>
#include <errno.h>

char *op_text_vformat(const char *format, va_list args)
{
	char *text;
	return vasprintf(&text, format, args) < 0 ? NULL : text;
}

char *op_text_format(const char *format, ...)
{
	return OP_FORMAT_ARGUMENTS(format);
}

struct op_error *op_text_set(char **owner, const char *text)
{
	char *copy = text ? strdup(text) : NULL;
	if (text && !copy)
		return op_error_no_memory();
	free(*owner);
	*owner = copy;
	return NULL;
}

bool op_text_starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool op_text_ends_with(const char *text, const char *suffix)
{
	const size_t length = strlen(text);
	const size_t tail = strlen(suffix);
	return length >= tail && !strcmp(text + length - tail, suffix);
}

const char *op_text_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

char *op_text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	return text;
}

bool op_text_to_u64(const char *text, int base, uint64_t *out)
{
	if (!isxdigit((unsigned char)text[0])) /* strtoull would take a space or a sign */
		return false;
	if (!base)
		base = text[0] == '0' && tolower((unsigned char)text[1]) == 'x' ? 16 : 10;
	char *end;
	errno = 0;
	const uint64_t value = strtoull(text, &end, base);
	if (errno || *end)
		return false;
	*out = value;
	return true;
}

bool op_text_to_duration_ns(const char *text, int64_t *ns)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = { { "ms", 1e-3 }, { "min", 60 }, { "s", 1 },
		      { "m", 60 },    { "h", 3600 }, { "d", 86400 } };
	double seconds = 0;
	do {
		char *end;
		const double number = strtod(text, &end);
		if (!isdigit((unsigned char)*text) || end != text + strspn(text, "0123456789."))
			return false;
		size_t unit = 0;
		while (unit < OP_COUNT_OF(units) && !op_text_starts_with(end, units[unit].name))
			unit++;
		if (unit == OP_COUNT_OF(units))
			return false;
		seconds += number * units[unit].seconds;
		text = end + strlen(units[unit].name);
	} while (*text);
	if (seconds > OP_MOST_SECONDS)
		return false;
	*ns = (int64_t)(seconds * 1e9);
	return true;
}

void op_text_hex(const uint8_t *bytes, size_t size, char *out)
{
	static const char digits[] = "0123456789abcdef";
	for (size_t i = 0; i < size; i++) {
		*out++ = digits[bytes[i] >> 4];
		*out++ = digits[bytes[i] & 15];
	}
	*out = '\0';
}

/* Takes the text, which is NULL if it could not be made. */
static struct op_error *adopt(struct op_strings *list, char *text)
{
	struct op_error *err = text ? op_vec_push(list, text) : op_error_no_memory();
	if (err)
		free(text);
	return err;
}

struct op_error *op_strings_add(struct op_strings *list, const char *text)
{
	return adopt(list, strdup(text));
}

struct op_error *op_strings_add_once(struct op_strings *list, const char *text)
{
	return op_strings_contain(list, text) ? NULL : op_strings_add(list, text);
}

struct op_error *op_strings_addf(struct op_strings *list, const char *format, ...)
{
	return adopt(list, OP_FORMAT_ARGUMENTS(format));
}

struct op_error *op_strings_split(struct op_strings *list, const char *text, char separator)
{
	while (*text) {
		const char *end = strchrnul(text, separator);
		if (end > text)
			OP_TRY(adopt(list, strndup(text, (size_t)(end - text))));
		text = *end ? end + 1 : end;
	}
	return NULL;
}

bool op_strings_contain(const struct op_strings *list, const char *text)
{
	OP_VEC_EACH(item, list)
		if (!strcmp(*item, text))
			return true;
	return false;
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void op_strings_sort_from(struct op_strings *list, size_t first)
{
	if (list->count > first)
		qsort(list->items + first, list->count - first, sizeof *list->items,
		      compare_strings);
}

void op_strings_release(struct op_strings *list)
{
	OP_VEC_EACH(item, list)
		free(*item);
	op_vec_release(list);
}
