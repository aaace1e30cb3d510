#include "libop/names/queries.h"

#include "libop/base/text.h"

void op_queries_release(struct op_queries *queries)
{
	OP_VEC_EACH(query, queries)
		free(query->name);
	op_vec_release(queries);
}

static int by_address_and_time(const void *a, const void *b)
{
	const struct op_query *left = a;
	const struct op_query *right = b;
	return left->address != right->address ? OP_ORDER(left->address, right->address)
					       : OP_ORDER(left->time_ns, right->time_ns);
}

void op_queries_sort(struct op_queries *queries)
{
	op_vec_sort(queries, by_address_and_time);
	size_t kept = 0;
	OP_VEC_EACH(query, queries)
		if (!kept || by_address_and_time(&queries->items[kept - 1], query))
			queries->items[kept++] = *query;
	queries->count = kept;
}

struct op_query *op_queries_from(const struct op_queries *queries, uint64_t address,
				 uint64_t time_ns)
{
	const struct op_query wanted = { .address = address, .time_ns = time_ns };
	const size_t before = OP_COUNT_LEADING(
		at, queries->count, by_address_and_time(&queries->items[at], &wanted) < 0);
	return before ? queries->items + before : queries->items;
}

struct op_error *op_queries_offer(struct op_queries *queries, const struct op_named_code *code)
{
	if (!queries->count || !*code->name)
		return NULL;
	for (struct op_query *query = op_queries_from(queries, code->start, 0);
	     query < queries->items + queries->count && query->address - code->start < code->size;
	     query++) {
		if (code->loaded_ns > query->time_ns)
			continue;
		char *name = strndup(code->name, OP_MOST_NAME_BYTES);
		if (!name)
			return op_error_no_memory();
		query->in_doubt = code->may_be_too_late && query->name &&
				  (query->in_doubt || strcmp(query->name, name) != 0);
		free(query->name);
		query->name = name;
		query->start = code->start;
		query->size = code->size;
		query->ordinal = code->ordinal;
	}
	return NULL;
}

void op_queries_encode(const struct op_queries *queries, struct op_buffer *out)
{
	OP_VEC_EACH(query, queries) {
		op_buffer_varint(out, query->address);
		op_buffer_varint(out, query->time_ns);
	}
}

struct op_error *op_queries_decode(struct op_cursor *in, struct op_queries *queries)
{
	while (in->left) {
		const uint64_t address = op_cursor_varint(in);
		OP_TRY(op_vec_push(queries, (struct op_query){ .address = address,
							       .time_ns = op_cursor_varint(in) }));
	}
	return NULL;
}

enum answer_kind {
	NO_ANSWER,
	AS_BEFORE,
	SURE,
	IN_DOUBT
};

void op_queries_encode_answers(const struct op_queries *queries, struct op_buffer *out)
{
	const struct op_query *before = NULL;
	OP_VEC_EACH(query, queries) {
		if (!query->name) {
			op_buffer_u8(out, NO_ANSWER);
		} else if (before && before->ordinal == query->ordinal &&
			   before->in_doubt == query->in_doubt) {
			op_buffer_u8(out, AS_BEFORE);
		} else {
			op_buffer_u8(out, query->in_doubt ? IN_DOUBT : SURE);
			op_buffer_varint(out, query->start);
			op_buffer_varint(out, query->size);
			op_buffer_varint(out, query->ordinal);
			op_buffer_append(out, query->name, strlen(query->name) + 1);
			before = query;
		}
	}
}

struct op_error *op_queries_decode_answers(struct op_cursor *in, struct op_queries *queries)
{
	struct op_named_code code = { .name = "" };
	bool in_doubt = false;
	OP_VEC_EACH(query, queries) {
		const uint8_t kind = op_cursor_u8(in);
		if (kind == NO_ANSWER)
			continue;
		if (kind != AS_BEFORE) {
			in_doubt = kind == IN_DOUBT;
			code.start = op_cursor_varint(in);
			code.size = op_cursor_varint(in);
			code.ordinal = op_cursor_varint(in);
			code.name = op_cursor_string(in);
		}
		if (in->failed || query->address < code.start ||
		    query->address - code.start >= code.size ||
		    strlen(code.name) > OP_MOST_NAME_BYTES)
			return op_error_new("the worker's answer does not fit");
		OP_TRY(op_text_set(&query->name, code.name));
		query->start = code.start;
		query->size = code.size;
		query->ordinal = code.ordinal;
		query->in_doubt = in_doubt;
	}
	return NULL;
}
