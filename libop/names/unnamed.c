#include "libop/names/unnamed.h"

#include "libop/names/save.h"

enum {
	MOST_BYTES = 512 << 10
};

void op_unnamed_release(struct op_unnamed *unnamed)
{
	op_buffer_release(&unnamed->steps);
	op_image_release(&unnamed->image);
	op_vec_release(&unnamed->named);
}

struct reader {
	struct op_cursor steps;
	uint64_t address; /* UINT64_MAX after the last */
};

static void advance(struct reader *reader)
{
	reader->address = reader->steps.left ? reader->address + op_cursor_varint(&reader->steps)
					     : UINT64_MAX;
}

static struct reader first_of(const struct op_unnamed *unnamed)
{
	struct reader reader = { op_cursor_over(unnamed->steps.bytes, unnamed->steps.size, false),
				 0 };
	advance(&reader);
	return reader;
}

struct writer {
	struct op_buffer steps;
	uint64_t address;
};

static void writer_release(struct writer *writer)
{
	op_buffer_release(&writer->steps);
}

static void put(struct writer *writer, uint64_t address)
{
	if (address > writer->address)
		op_buffer_varint(&writer->steps, address - writer->address);
	writer->address = address;
}

struct op_error *op_unnamed_add(struct op_unnamed *unnamed, const struct op_image *image,
				const struct op_queries *queries)
{
	OP_LOCAL(writer) merged = { 0 };
	struct reader old = first_of(unnamed);
	uint64_t since_ns = unnamed->steps.size ? unnamed->since_ns : UINT64_MAX;
	OP_VEC_EACH(query, queries) {
		if (query->answer || query->past_limit)
			continue;
		for (; old.address < query->address; advance(&old))
			put(&merged, old.address);
		put(&merged, query->address);
		since_ns = OP_MIN(since_ns, query->from_ns);
	}
	if (!merged.steps.size)
		return op_buffer_check(&merged.steps);
	for (; old.address != UINT64_MAX; advance(&old))
		put(&merged, old.address);
	OP_TRY(op_buffer_check(&merged.steps));
	unnamed->overflowed = merged.steps.size > MOST_BYTES;
	if (unnamed->overflowed)
		return NULL;
	OP_SWAP(unnamed->steps, merged.steps);
	unnamed->since_ns = since_ns;
	struct op_image bare = *image;
	bare.symbols.count = 0;
	return op_image_absorb(&unnamed->image, &bare);
}

bool op_unnamed_is_covered(const struct op_unnamed *unnamed, uint64_t address)
{
	const struct op_unnamed_range *const named = unnamed->named.items;
	const size_t next = OP_COUNT_LEADING(at, unnamed->named.count, named[at].start <= address);
	return next && address < named[next - 1].end;
}

struct op_error *op_unnamed_queries(const struct op_unnamed *unnamed, struct op_queries *out)
{
	for (struct reader at = first_of(unnamed); at.address != UINT64_MAX; advance(&at))
		OP_TRY(op_vec_push(out, (struct op_query){ .address = at.address,
							   .from_ns = unnamed->since_ns,
							   .to_ns = UINT64_MAX }));
	return NULL;
}

/* The part of the code that is around the address and has no symbol yet becomes one. */
static struct op_error *save_symbol(struct op_unnamed *unnamed, const struct op_query *query,
				    struct op_image *image)
{
	OP_TRY(op_vec_reserve(&unnamed->named, 1));
	struct op_unnamed_range *const named = unnamed->named.items;
	const size_t next =
		OP_COUNT_LEADING(at, unnamed->named.count, named[at].start <= query->address);
	const uint64_t low = next ? named[next - 1].end : 0;
	const uint64_t high =
		next < unnamed->named.count ? named[next].start : op_generation_start(1);
	if (low > query->address)
		return NULL;
	const struct op_name_answer *answer = query->answer;
	const struct op_unnamed_range range = { OP_MAX(answer->start, low),
						answer->start + OP_MIN(answer->size,
								       high - answer->start) };
	op_vec_splice(&unnamed->named, next, 0, 1);
	named[next] = range;
	return op_image_add_symbol(image, range.start, range.end - range.start,
				   query->in_doubt ? OP_NAME_REUSED : answer->name);
}

struct op_error *op_unnamed_save(struct op_unnamed *unnamed, const struct op_queries *queries,
				 struct op_session *flush, bool *any)
{
	OP_LOCAL(writer) rest = { 0 };
	uint32_t id = OP_NONE;
	OP_VEC_EACH(query, queries) {
		if (!query->answer) {
			put(&rest, query->address);
			continue;
		}
		if (id == OP_NONE)
			OP_TRY(op_session_add_image(flush, &unnamed->image, &id));
		OP_TRY(save_symbol(unnamed, query, &flush->images.items[id]));
		*any = true;
	}
	OP_TRY(op_buffer_check(&rest.steps));
	OP_SWAP(unnamed->steps, rest.steps);
	return NULL;
}
