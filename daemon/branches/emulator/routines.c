#include "daemon/branches/emulator/routines.h"

enum {
	MOST_BYTES = 1 << 17
};

/* Reads on from an address, a byte at a time. After a failure it gives zeroes. */
struct scan {
	struct op_memory *memory;
	uint64_t address;
	const uint8_t *at;
	size_t count;
	bool failed;
};

static uint8_t next(struct scan *scan)
{
	if (!scan->at || scan->address % OP_PAGE_BYTES == 0)
		scan->at = op_memory_at(scan->memory, scan->address, OP_PAGE_READ);
	scan->failed |= !scan->at || scan->count++ > MOST_BYTES;
	scan->address++;
	return scan->failed ? 0 : *scan->at++;
}

static bool length_of(struct op_memory *memory, uint64_t text, uint64_t limit, uint64_t *length)
{
	struct scan scan = { .memory = memory, .address = text };
	for (*length = 0; *length < limit && next(&scan);)
		++*length;
	return !scan.failed;
}

static bool move(struct op_memory *memory, uint64_t to, uint64_t from, uint64_t size)
{
	OP_AUTO_FREE uint8_t *bytes = size <= MOST_BYTES ? malloc((size_t)size + 1) : NULL;
	return bytes && op_memory_read(memory, from, bytes, (size_t)size) &&
	       op_memory_write(memory, to, bytes, (size_t)size);
}

static bool fill(struct op_memory *memory, uint64_t to, uint8_t value, uint64_t size)
{
	OP_AUTO_FREE uint8_t *bytes = size <= MOST_BYTES ? malloc((size_t)size + 1) : NULL;
	return bytes &&
	       op_memory_write(memory, to, memset(bytes, value, (size_t)size), (size_t)size);
}

/* glibc's result is the difference of the bytes, and programs do use more than its sign. */
static bool compare(struct op_memory *memory, const uint64_t *argument, uint64_t limit,
		    bool as_text, uint64_t *result)
{
	struct scan left = { .memory = memory, .address = argument[0] };
	struct scan right = { .memory = memory, .address = argument[1] };
	*result = 0;
	for (uint64_t i = 0; i < limit && !*result && !left.failed && !right.failed; i++) {
		const uint8_t byte = next(&left);
		*result = (uint32_t)(byte - next(&right));
		if (as_text && !byte)
			break;
	}
	return !left.failed && !right.failed;
}

static bool find(struct op_memory *memory, uint64_t start, uint8_t wanted, uint64_t size, bool last,
		 uint64_t *result)
{
	struct scan scan = { .memory = memory, .address = start };
	*result = 0;
	for (uint64_t i = 0; i < size && !scan.failed && (last || !*result); i++)
		if (next(&scan) == wanted)
			*result = start + i;
	return !scan.failed;
}

#define ROUTINE(name)                                                               \
	static bool do_##name(struct op_memory *memory, const uint64_t argument[3], \
			      uint64_t *result)

ROUTINE(memmove)
{
	*result = argument[0];
	return move(memory, argument[0], argument[1], argument[2]);
}

ROUTINE(mempcpy)
{
	*result = argument[0] + argument[2];
	return move(memory, argument[0], argument[1], argument[2]);
}

ROUTINE(memset)
{
	*result = argument[0];
	return fill(memory, argument[0], (uint8_t)argument[1], argument[2]);
}

ROUTINE(memcmp)
{
	return compare(memory, argument, argument[2], false, result);
}

ROUTINE(strcmp)
{
	return compare(memory, argument, UINT64_MAX, true, result);
}

ROUTINE(strncmp)
{
	return compare(memory, argument, argument[2], true, result);
}

ROUTINE(strlen)
{
	return length_of(memory, argument[0], UINT64_MAX, result);
}

ROUTINE(strnlen)
{
	return length_of(memory, argument[0], argument[1], result);
}

ROUTINE(memchr)
{
	return find(memory, argument[0], (uint8_t)argument[1], argument[2], false, result);
}

ROUTINE(rawmemchr)
{
	return find(memory, argument[0], (uint8_t)argument[1], UINT64_MAX, false, result);
}

ROUTINE(memrchr)
{
	return find(memory, argument[0], (uint8_t)argument[1], argument[2], true, result);
}

ROUTINE(strchrnul)
{
	struct scan scan = { .memory = memory, .address = argument[0] };
	for (uint8_t byte = next(&scan); byte && byte != (uint8_t)argument[1];)
		byte = next(&scan);
	*result = scan.address - 1;
	return !scan.failed;
}

ROUTINE(strchr)
{
	return do_strchrnul(memory, argument, result) &&
	       find(memory, *result, (uint8_t)argument[1], 1, false, result);
}

ROUTINE(strrchr)
{
	return do_strlen(memory, argument, result) &&
	       find(memory, argument[0], (uint8_t)argument[1], *result + 1, true, result);
}

ROUTINE(stpcpy)
{
	uint64_t length;
	if (!length_of(memory, argument[1], UINT64_MAX, &length))
		return false;
	*result = argument[0] + length;
	return move(memory, argument[0], argument[1], length + 1);
}

ROUTINE(strcpy)
{
	const bool done = do_stpcpy(memory, argument, result);
	*result = argument[0];
	return done;
}

ROUTINE(stpncpy)
{
	uint64_t length;
	if (!length_of(memory, argument[1], argument[2], &length))
		return false;
	*result = argument[0] + length;
	return move(memory, argument[0], argument[1], length) &&
	       fill(memory, *result, 0, argument[2] - length);
}

ROUTINE(strncpy)
{
	const bool done = do_stpncpy(memory, argument, result);
	*result = argument[0];
	return done;
}

ROUTINE(strcat)
{
	uint64_t length;
	const bool done =
		do_strlen(memory, argument, &length) &&
		do_stpcpy(memory, (const uint64_t[3]){ argument[0] + length, argument[1] }, result);
	*result = argument[0];
	return done;
}

const struct op_string_routine op_string_routines[] = {
	{ "memchr", do_memchr },   { "memcmp", do_memcmp },       { "memcpy", do_memmove },
	{ "memmove", do_memmove }, { "mempcpy", do_mempcpy },     { "memrchr", do_memrchr },
	{ "memset", do_memset },   { "stpcpy", do_stpcpy },       { "stpncpy", do_stpncpy },
	{ "strcat", do_strcat },   { "strchr", do_strchr },       { "strchrnul", do_strchrnul },
	{ "strcmp", do_strcmp },   { "strcpy", do_strcpy },       { "strlen", do_strlen },
	{ "strncmp", do_strncmp }, { "strncpy", do_strncpy },     { "strnlen", do_strnlen },
	{ "strrchr", do_strrchr }, { "rawmemchr", do_rawmemchr }, { "__memcmpeq", do_memcmp },
};

const size_t op_string_routine_count = OP_COUNT_OF(op_string_routines);
