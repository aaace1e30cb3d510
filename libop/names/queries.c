#include "libop/names/queries.h"

#include "libop/base/digest.h"

/* A step is a look at one query, which takes a few nanoseconds. */
enum {
	MOST_STEPS = 1 << 28,
	STEPS_AN_OFFER = 16
};

static void drop_answer(struct op_name_answer *answer)
{
	if (answer && !--answer->references)
		free(answer);
}

void op_query_forget(struct op_query *query)
{
	drop_answer(query->answer);
	query->answer = NULL;
	query->in_doubt = query->announced_late = false;
}

void op_queries_forget(struct op_queries *queries)
{
	OP_VEC_EACH(query, queries)
		op_query_forget(query);
}

void op_query_give_up(struct op_query *query)
{
	op_query_forget(query);
	query->past_limit = true;
}

void op_queries_give_up(struct op_queries *queries)
{
	OP_VEC_EACH(query, queries)
		op_query_give_up(query);
}

void op_queries_release(struct op_queries *queries)
{
	op_queries_forget(queries);
	op_vec_release(queries);
}

struct op_query *op_queries_from(const struct op_queries *queries, uint64_t address)
{
	const size_t before =
		OP_COUNT_LEADING(at, queries->count, queries->items[at].address < address);
	return before ? queries->items + before : queries->items;
}

/* With one reference, which is the caller's. NULL without memory. */
static struct op_name_answer *new_answer(const struct op_named_code *code)
{
	const size_t length = strnlen(code->name, OP_MOST_NAME_BYTES);
	struct op_name_answer *answer = calloc(1, sizeof *answer + length + 1);
	if (!answer)
		return NULL;
	*answer = (struct op_name_answer){
		.references = 1, .start = code->start, .size = code->size, .ordinal = code->ordinal
	};
	const struct op_digest digest = op_digest_of(code->name, length);
	memcpy(&answer->name_hash, digest.bytes, sizeof answer->name_hash);
	memcpy(answer->name, code->name, length);
	return answer;
}

static void set_answer(struct op_query *query, struct op_name_answer *answer, bool in_doubt)
{
	answer->references++;
	op_query_forget(query);
	query->answer = answer;
	query->in_doubt = in_doubt;
}

void op_query_take_answer(struct op_query *query, const struct op_query *from)
{
	if (from->answer)
		set_answer(query, from->answer, from->in_doubt);
	query->past_limit = from->past_limit;
}

/* Makes *answer, with a reference for the caller, when a query first needs it. */
static struct op_error *offer_to_all(struct op_queries *queries, const struct op_named_code *code,
				     struct op_name_answer **answer)
{
	for (struct op_query *query = op_queries_from(queries, code->start);
	     query < queries->items + queries->count && query->address - code->start < code->size;
	     query++, queries->steps++) {
		if (code->earliest_ns > query->to_ns &&
		    (!code->may_have_run_before || (query->answer && !query->announced_late)))
			continue;
		if (!*answer && !(*answer = new_answer(code)))
			return op_error_no_memory();
		const struct op_name_answer *old = query->answer;
		const bool differs = old && *old->name && old->name_hash != (*answer)->name_hash;
		const bool surely_before = code->latest_ns <= query->from_ns;
		set_answer(query, *answer, !surely_before && (query->in_doubt || differs));
		query->announced_late = code->earliest_ns > query->to_ns;
	}
	queries->steps += STEPS_AN_OFFER;
	return queries->steps > MOST_STEPS ? op_error_new("too much code has been announced")
					   : NULL;
}

struct op_error *op_queries_offer(struct op_queries *queries, const struct op_named_code *code)
{
	struct op_name_answer *answer = NULL;
	struct op_error *err = queries->count ? offer_to_all(queries, code, &answer) : NULL;
	drop_answer(answer);
	if (err)
		op_queries_give_up(queries);
	return err;
}

void op_queries_encode(const struct op_queries *queries, struct op_buffer *out)
{
	OP_VEC_EACH(query, queries) {
		op_buffer_varint(out, query->address);
		op_buffer_varint(out, query->from_ns);
		op_buffer_varint(out, query->to_ns - query->from_ns);
	}
}

struct op_error *op_queries_decode(struct op_cursor *in, struct op_queries *queries)
{
	while (in->left) {
		struct op_query query = { .address = op_cursor_varint(in) };
		query.from_ns = op_cursor_varint(in);
		query.to_ns = query.from_ns + op_cursor_varint(in);
		OP_TRY(op_vec_push(queries, query));
	}
	return NULL;
}

/* Flags; an answer with none is absent. */
enum {
	ANSWERED = 1,
	NEW_CODE = 2, /* it follows; otherwise it is the code of the answer before */
	IN_DOUBT = 4,
	PAST_LIMIT = 8 /* alone */
};

void op_queries_encode_answers(const struct op_queries *queries, struct op_buffer *out)
{
	const struct op_name_answer *before = NULL;
	OP_VEC_EACH(query, queries) {
		const struct op_name_answer *answer = query->answer;
		const bool is_new = answer && (!before || before->ordinal != answer->ordinal);
		if (!answer || !*answer->name || (is_new && out->size > OP_MOST_ANSWER_BYTES)) {
			const bool given_up = answer ? *answer->name : query->past_limit;
			op_buffer_u8(out, given_up ? PAST_LIMIT : 0);
			continue;
		}
		op_buffer_u8(out, (uint8_t)(ANSWERED | (is_new ? NEW_CODE : 0) |
					    (query->in_doubt ? IN_DOUBT : 0)));
		if (is_new) {
			op_buffer_varint(out, answer->start);
			op_buffer_varint(out, answer->size);
			op_buffer_append(out, answer->name, strlen(answer->name) + 1);
		}
		before = answer;
	}
}

struct op_error *op_queries_decode_answers(struct op_cursor *in, struct op_queries *queries)
{
	struct op_named_code code = { .name = "" };
	struct op_name_answer *answer = NULL;
	OP_VEC_EACH(query, queries) {
		const uint8_t flags = op_cursor_u8(in);
		query->past_limit = flags == PAST_LIMIT;
		if (!flags || query->past_limit)
			continue;
		if (flags & NEW_CODE) {
			code.start = op_cursor_varint(in);
			code.size = op_cursor_varint(in);
			code.name = op_cursor_string(in);
			code.ordinal++;
		}
		if (in->failed || query->address < code.start ||
		    query->address - code.start >= code.size)
			return op_error_new("the worker's answer does not fit");
		if (flags & NEW_CODE)
			answer = new_answer(&code);
		if (!answer)
			return op_error_no_memory();
		set_answer(query, answer, flags & IN_DOUBT);
		if (flags & NEW_CODE)
			answer->references--; /* the query now holds it */
	}
	return NULL;
}
