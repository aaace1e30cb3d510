/* A query asks for the name of the code that was at an address at some time. save.c makes a list
 * of them, sorted by address and time and without duplicates. A reader of a perf map, a jitdump
 * or a symbol table then offers each piece of code that it finds, and the queries take their
 * answers from the offers. The recorder has a worker do the reading, so queries and answers can
 * be encoded. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"
#include "libop/base/vec.h"

#define OP_MOST_NAME_BYTES (16 << 10)

/* Encoded answers name no more code once they are this large. */
#define OP_MOST_ANSWER_BYTES (32 << 20)

/* A piece of code, shared by the queries that it answers. */
struct op_name_answer {
	size_t references;
	uint64_t start;
	uint64_t size;
	uint64_t ordinal;
	uint64_t name_hash;
	char name[];
};

struct op_query {
	uint64_t address;        /* in a file, an offset */
	uint64_t from_ns, to_ns; /* when it was sampled; 0 and UINT64_MAX if that is not known */
	uint64_t samples;        /* that were taken there, for the ledger; it is not encoded */

	struct op_name_answer *answer; /* NULL if there is none */
	bool in_doubt;                 /* other code had the address too, and may be what ran */
	bool announced_late;           /* the answer was written after the sample */
	bool past_limit; /* it has no answer, but might have had one but for a limit of ours */
};

/* All zeroes is empty. */
struct op_queries {
	struct op_query *items;
	size_t count;
	size_t capacity;
	uint64_t steps; /* of work, in offers so far */
};

void op_queries_release(struct op_queries *queries);

/* The first query at or after an address; the end if there is none. */
struct op_query *op_queries_from(const struct op_queries *queries, uint64_t address);

struct op_named_code {
	const char *name; /* empty if whatever was there is gone */
	uint64_t start;
	uint64_t size;
	uint64_t ordinal;                /* of the record that gives it */
	uint64_t earliest_ns, latest_ns; /* when it was announced */
	bool may_have_run_before; /* it may have run before that, unless other code was there */
};

/* Makes this code the answer to every query that it could have been, in place of earlier ones.
 * Offers come in the order of their announcement. Past a second or two of work in all this fails,
 * and after any failure every query is given up, since a later offer might have replaced it. */
OP_MUST_CHECK struct op_error *op_queries_offer(struct op_queries *queries,
						const struct op_named_code *code);

/* Gives a query the answer, or lack of one, of another for the same address. */
void op_query_take_answer(struct op_query *query, const struct op_query *from);

void op_query_forget(struct op_query *query);
void op_queries_forget(struct op_queries *queries);

/* The same, and marks them `past_limit`. */
void op_query_give_up(struct op_query *query);
void op_queries_give_up(struct op_queries *queries);

void op_queries_encode(const struct op_queries *queries, struct op_buffer *out);
OP_MUST_CHECK struct op_error *op_queries_decode(struct op_cursor *in, struct op_queries *queries);

/* Answers that do not fit their queries are an error, and those before them stand. */
void op_queries_encode_answers(const struct op_queries *queries, struct op_buffer *out);
OP_MUST_CHECK struct op_error *op_queries_decode_answers(struct op_cursor *in,
							 struct op_queries *queries);
