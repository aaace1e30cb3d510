/* The C library's string routines, done here on the copy. glibc picks versions written in AVX,
 * AVX-512 or SVE, which are slow to pass one instruction at a time, or cannot be passed at all. */
#include "daemon/source/bursts/emulator/calls.h"

enum {
	MOST_BYTES = 1 << 17,
	WIDE = 4,                      /* bytes in a wchar_t */
	LOCALE_LOWER_CASE_TABLE = 112, /* where 64-bit glibc's locale_t has __ctype_tolower */
};

/* Reads on from an address, a byte at a time. After a failure it gives zeroes. */
struct scan {
	struct op_emulated_call *call;
	uint64_t address;
	const uint8_t *at, *taint;
	size_t count;
	bool failed;
};

static uint8_t next(struct scan *scan)
{
	if (!scan->at || scan->address % OP_PAGE_BYTES == 0) {
		scan->at = op_memory_at(scan->call->memory, scan->address, OP_PAGE_READ);
		scan->taint = op_memory_taint_at(scan->call->memory, scan->address);
	}
	if (scan->taint)
		scan->call->taint |= *scan->taint++;
	scan->failed |= !scan->at || scan->count++ > MOST_BYTES;
	scan->address++;
	return scan->failed ? 0 : *scan->at++;
}

static bool length_of(struct op_emulated_call *call, uint64_t text, uint64_t limit,
		      uint64_t *length)
{
	struct scan scan = { .call = call, .address = text };
	for (*length = 0; *length < limit && next(&scan);)
		++*length;
	return !scan.failed;
}

/* Each byte takes its taint along. */
static bool move(struct op_emulated_call *call, uint64_t to, uint64_t from, uint64_t wanted)
{
	const size_t size = (size_t)wanted;
	OP_AUTO_FREE uint8_t *bytes = wanted <= MOST_BYTES ? malloc(2 * size + 1) : NULL;
	if (!bytes || !op_memory_read(call->memory, from, bytes, size))
		return false;
	uint8_t *taint = bytes + size;
	const bool tainted = op_memory_taint(call->memory, from, size);
	for (size_t i = 0; tainted && i < size; i++)
		taint[i] = (uint8_t)op_memory_taint(call->memory, from + i, 1);
	if (!op_call_store(call, to, bytes, size, 0))
		return false;
	for (size_t i = 0; tainted && i < size; i++)
		op_memory_set_taint(call->memory, to + i, 1, taint[i]);
	return true;
}

static bool fill(struct op_emulated_call *call, uint64_t to, uint8_t value, uint64_t size)
{
	OP_AUTO_FREE uint8_t *bytes = size <= MOST_BYTES ? malloc((size_t)size + 1) : NULL;
	return bytes &&
	       op_call_store(call, to, memset(bytes, value, (size_t)size), (size_t)size, 0);
}

static bool load(struct op_emulated_call *call, uint64_t address, void *out, size_t size)
{
	const bool done = op_memory_read(call->memory, address, out, size);
	call->taint |= op_memory_taint(call->memory, address, size);
	return done;
}

/* glibc's result is the difference of the bytes, and programs do use more than its sign. With the
 * address of a `table`, bytes that differ are first looked up in that. */
static bool compare(struct op_emulated_call *call, const uint64_t *argument, uint64_t limit,
		    bool as_text, const uint64_t *table, uint64_t *result)
{
	struct scan left = { .call = call, .address = argument[0] };
	struct scan right = { .call = call, .address = argument[1] };
	*result = 0;
	for (uint64_t i = 0; i < limit && !*result && !left.failed && !right.failed; i++) {
		const uint8_t byte = next(&left);
		uint32_t a = byte;
		uint32_t b = next(&right);
		if (table && a != b &&
		    (!load(call, *table + a * sizeof a, &a, sizeof a) ||
		     !load(call, *table + b * sizeof b, &b, sizeof b)))
			return false;
		*result = a - b;
		if (as_text && !byte)
			break;
	}
	return !left.failed && !right.failed;
}

static bool find(struct op_emulated_call *call, uint64_t start, uint8_t wanted, uint64_t size,
		 bool last, uint64_t *result)
{
	struct scan scan = { .call = call, .address = start };
	*result = 0;
	for (uint64_t i = 0; i < size && !scan.failed && (last || !*result); i++)
		if (next(&scan) == wanted)
			*result = start + i;
	return !scan.failed;
}

#define ROUTINE(name)                                                                  \
	static bool do_##name(struct op_emulated_call *call, const uint64_t *argument, \
			      uint64_t *result)

ROUTINE(memmove)
{
	*result = argument[0];
	return move(call, argument[0], argument[1], argument[2]);
}

ROUTINE(mempcpy)
{
	*result = argument[0] + argument[2];
	return move(call, argument[0], argument[1], argument[2]);
}

ROUTINE(memset)
{
	*result = argument[0];
	return fill(call, argument[0], (uint8_t)argument[1], argument[2]);
}

ROUTINE(memcmp)
{
	return compare(call, argument, argument[2], false, NULL, result);
}

ROUTINE(strcmp)
{
	return compare(call, argument, UINT64_MAX, true, NULL, result);
}

ROUTINE(strncmp)
{
	return compare(call, argument, argument[2], true, NULL, result);
}

ROUTINE(strlen)
{
	return length_of(call, argument[0], UINT64_MAX, result);
}

ROUTINE(strnlen)
{
	return length_of(call, argument[0], argument[1], result);
}

ROUTINE(memchr)
{
	return find(call, argument[0], (uint8_t)argument[1], argument[2], false, result);
}

ROUTINE(rawmemchr)
{
	return find(call, argument[0], (uint8_t)argument[1], UINT64_MAX, false, result);
}

ROUTINE(memrchr)
{
	return find(call, argument[0], (uint8_t)argument[1], argument[2], true, result);
}

ROUTINE(strchrnul)
{
	struct scan scan = { .call = call, .address = argument[0] };
	for (uint8_t byte = next(&scan); byte && byte != (uint8_t)argument[1];)
		byte = next(&scan);
	*result = scan.address - 1;
	return !scan.failed;
}

ROUTINE(strchr)
{
	return do_strchrnul(call, argument, result) &&
	       find(call, *result, (uint8_t)argument[1], 1, false, result);
}

ROUTINE(strrchr)
{
	return do_strlen(call, argument, result) &&
	       find(call, argument[0], (uint8_t)argument[1], *result + 1, true, result);
}

ROUTINE(stpcpy)
{
	uint64_t length;
	if (!length_of(call, argument[1], UINT64_MAX, &length))
		return false;
	*result = argument[0] + length;
	return move(call, argument[0], argument[1], length + 1);
}

ROUTINE(strcpy)
{
	*result = argument[0];
	return do_stpcpy(call, argument, &(uint64_t){ 0 });
}

ROUTINE(stpncpy)
{
	uint64_t length;
	if (!length_of(call, argument[1], argument[2], &length))
		return false;
	*result = argument[0] + length;
	return move(call, argument[0], argument[1], length) &&
	       fill(call, *result, 0, argument[2] - length);
}

ROUTINE(strncpy)
{
	*result = argument[0];
	return do_stpncpy(call, argument, &(uint64_t){ 0 });
}

ROUTINE(strcat)
{
	uint64_t length;
	*result = argument[0];
	return do_strlen(call, argument, &length) &&
	       do_stpcpy(call, (const uint64_t[3]){ argument[0] + length, argument[1] }, &length);
}

ROUTINE(strncat)
{
	uint64_t length, more;
	*result = argument[0];
	return do_strlen(call, argument, &length) &&
	       length_of(call, argument[1], argument[2], &more) &&
	       move(call, argument[0] + length, argument[1], more) &&
	       fill(call, argument[0] + length + more, 0, 1);
}

static bool compare_caseless(struct op_emulated_call *call, const uint64_t *argument,
			     uint64_t limit, uint64_t locale, uint64_t *result)
{
	uint64_t table;
	return load(call, locale + LOCALE_LOWER_CASE_TABLE, &table, sizeof table) &&
	       compare(call, argument, limit, true, &table, result);
}

ROUTINE(strcasecmp_l)
{
	return compare_caseless(call, argument, UINT64_MAX, argument[2], result);
}

ROUTINE(strncasecmp_l)
{
	return compare_caseless(call, argument, argument[2], argument[3], result);
}

ROUTINE(strstr)
{
	uint64_t length;
	if (!length_of(call, argument[1], UINT64_MAX, &length))
		return false;
	struct scan text = { .call = call, .address = argument[0] };
	struct scan wanted = { .call = call, .address = argument[1] };
	const uint8_t first = next(&wanted);
	for (uint64_t work = 0; work < MOST_BYTES;) {
		*result = text.address;
		const uint8_t byte = next(&text);
		uint64_t difference = first && byte != first;
		if (!difference) {
			work += length;
			if (!compare(call, (const uint64_t[]){ *result, argument[1] }, length, true,
				     NULL, &difference))
				return false;
		}
		if (!difference || !byte) {
			*result = difference ? 0 : *result;
			return !text.failed;
		}
	}
	return false;
}

/* How many wide characters come before `wanted`, or before a zero if it is text; at most `limit`.
 */
static bool span_wide(struct op_emulated_call *call, uint64_t start, uint32_t wanted,
		      uint64_t limit, bool as_text, uint64_t *count)
{
	for (*count = 0; *count < limit; ++*count) {
		uint32_t found;
		if (*count > MOST_BYTES || !load(call, start + *count * WIDE, &found, WIDE))
			return false;
		if (found == wanted || (as_text && !found))
			break;
	}
	return true;
}

ROUTINE(wcslen)
{
	return span_wide(call, argument[0], 0, UINT64_MAX, true, result);
}

ROUTINE(wcsnlen)
{
	return span_wide(call, argument[0], 0, argument[1], true, result);
}

ROUTINE(wmemchr)
{
	uint64_t count;
	const bool done =
		span_wide(call, argument[0], (uint32_t)argument[1], argument[2], false, &count);
	*result = count < argument[2] ? argument[0] + count * WIDE : 0;
	return done;
}

ROUTINE(wcschr)
{
	uint64_t count;
	return span_wide(call, argument[0], (uint32_t)argument[1], UINT64_MAX, true, &count) &&
	       do_wmemchr(call, (const uint64_t[]){ argument[0] + count * WIDE, argument[1], 1 },
			  result);
}

/* strcasecmp(), strncasecmp() and the checked forms such as __memcpy_chk() run on into these. */
const struct op_emulated_routine op_string_routines[] = {
	{ "__memcmpeq", 3, do_memcmp },
	{ "memchr", 3, do_memchr },
	{ "memcmp", 3, do_memcmp },
	{ "memcpy", 3, do_memmove },
	{ "memmove", 3, do_memmove },
	{ "mempcpy", 3, do_mempcpy },
	{ "memrchr", 3, do_memrchr },
	{ "memset", 3, do_memset },
	{ "rawmemchr", 2, do_rawmemchr },
	{ "stpcpy", 2, do_stpcpy },
	{ "stpncpy", 3, do_stpncpy },
	{ "strcasecmp_l", 3, do_strcasecmp_l },
	{ "strcat", 2, do_strcat },
	{ "strchr", 2, do_strchr },
	{ "strchrnul", 2, do_strchrnul },
	{ "strcmp", 2, do_strcmp },
	{ "strcpy", 2, do_strcpy },
	{ "strlen", 1, do_strlen },
	{ "strncasecmp_l", 4, do_strncasecmp_l },
	{ "strncat", 3, do_strncat },
	{ "strncmp", 3, do_strncmp },
	{ "strncpy", 3, do_strncpy },
	{ "strnlen", 2, do_strnlen },
	{ "strrchr", 2, do_strrchr },
	{ "strstr", 2, do_strstr },
	{ "wcschr", 2, do_wcschr },
	{ "wcslen", 1, do_wcslen },
	{ "wcsnlen", 2, do_wcsnlen },
	{ "wmemchr", 3, do_wmemchr },
};

const size_t op_string_routine_count = OP_COUNT_OF(op_string_routines);
