/* Sampled addresses in search of a name, as a recorder and its worker pass them to and fro. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"
#include "libop/base/vec.h"

#define OP_MOST_NAME_BYTES 1024

struct op_query {
	uint64_t address; /* in a file, an offset */
	uint64_t time_ns; /* code loaded later is not the answer; UINT64_MAX if it is not known */

	/* The answer. */
	char *name; /* NULL if there is none */
	uint64_t start;
	uint64_t size;
	uint64_t ordinal; /* of the record that gave the name */
	bool in_doubt;    /* other code had the address too, and nothing says which of them ran */
};

/* All zeroes is empty. */
struct op_queries {
	struct op_query *items;
	size_t count;
	size_t capacity;
};

void op_queries_release(struct op_queries *queries);

/* By address and time, without twins. The rest of this interface needs that order. */
void op_queries_sort(struct op_queries *queries);

/* The first query at or after an address and time; the end if there is none. */
struct op_query *op_queries_from(const struct op_queries *queries, uint64_t address,
				 uint64_t time_ns);

struct op_named_code {
	const char *name;
	uint64_t start;
	uint64_t size;
	uint64_t loaded_ns;
	uint64_t ordinal;
	bool may_be_too_late; /* it may have been loaded after the samples */
};

/* Makes this code the answer to every query that it could have been, in place of earlier ones. */
OP_MUST_CHECK struct op_error *op_queries_offer(struct op_queries *queries,
						const struct op_named_code *code);

void op_queries_encode(const struct op_queries *queries, struct op_buffer *out);
OP_MUST_CHECK struct op_error *op_queries_decode(struct op_cursor *in, struct op_queries *queries);

/* Answers that do not fit their queries are an error, and those before them stand. */
void op_queries_encode_answers(const struct op_queries *queries, struct op_buffer *out);
OP_MUST_CHECK struct op_error *op_queries_decode_answers(struct op_cursor *in,
							 struct op_queries *queries);
