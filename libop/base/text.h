/* Making and taking apart strings. Whatever is returned without const is the caller's to free,
 * and is NULL without memory. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "libop/base/vec.h"

OP_PRINTF(1) char *op_text_format(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *op_text_vformat(const char *format, va_list args);

/* In a function like printf(): the text that its format and its further arguments make. */
#define OP_FORMAT_ARGUMENTS(format)                             \
	__extension__({                                         \
		va_list args_;                                  \
		va_start(args_, format);                        \
		char *text_ = op_text_vformat((format), args_); \
		va_end(args_);                                  \
		text_;                                          \
	})

/* Formats into an array, and cuts off what does not fit. */
#define OP_SET_TEXT(array, ...) ((void)snprintf((array), sizeof(array), __VA_ARGS__))

/* Replaces *owner with a copy of text, which may be NULL. */
OP_MUST_CHECK struct op_error *op_text_set(char **owner, const char *text);

bool op_text_starts_with(const char *text, const char *prefix);
bool op_text_ends_with(const char *text, const char *suffix);

/* What follows the last slash. */
const char *op_text_base_name(const char *path);

/* Cuts white space off the end, in place, and returns what follows that at the start. */
char *op_text_trim(char *text);

/* The whole text as a number without a sign. Base 0 takes hex after 0x, and otherwise decimal:
 * a leading zero does not mean octal. */
bool op_text_to_u64(const char *text, int base, uint64_t *out);

/* The whole text as a length of time with units, such as 90s, 1.5h or 1h30m. */
bool op_text_to_duration_ns(const char *text, int64_t *ns);
#define OP_MOST_SECONDS 4e9 /* sums of two such times still fit in 64 bits of nanoseconds */

/* Writes 2 * size lower-case digits and a NUL. */
void op_text_hex(const uint8_t *bytes, size_t size, char *out);

/* A list that owns its strings. All zeroes is an empty one. */
struct op_strings {
	char **items;
	size_t count;
	size_t capacity;
};

OP_MUST_CHECK struct op_error *op_strings_add(struct op_strings *list, const char *text);
OP_MUST_CHECK struct op_error *op_strings_add_once(struct op_strings *list, const char *text);
OP_MUST_CHECK OP_PRINTF(2) struct op_error *op_strings_addf(struct op_strings *list,
							    const char *format, ...);

/* Adds each part between separators that is not empty. */
OP_MUST_CHECK struct op_error *op_strings_split(struct op_strings *list, const char *text,
						char separator);
bool op_strings_contain(const struct op_strings *list, const char *text);

/* Sorts by bytes, whatever the locale, leaving those before `first` as they are. */
void op_strings_sort_from(struct op_strings *list, size_t first);

void op_strings_release(struct op_strings *list);
