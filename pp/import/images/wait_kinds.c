#include "pp/import/images/wait_kinds.h"

#include "libop/names/wait_stacks.h"
#include "pp/symbols/binary.h"

struct namer {
	const struct op_search *search;
	const struct op_session *flush;
	struct op_finder *finder;
	OP_TABLE(struct opened {
		uint32_t key;             /* the image */
		struct op_binary *binary; /* NULL if it could not be opened */
	}) opened;
};

static void namer_release(struct namer *namer)
{
	OP_VEC_EACH(row, &namer->opened)
		op_binary_free(row->binary);
	op_table_release(&namer->opened);
	op_finder_free(namer->finder);
}

static const struct op_binary *binary_of(struct namer *namer, uint32_t image)
{
	static const struct op_search usual;
	struct opened *row = op_table_find(&namer->opened, &image);
	if (row || !(row = op_table_put(&namer->opened, &image)))
		return row ? row->binary : NULL;
	if (!namer->finder)
		op_error_free(
			op_finder_new(namer->search ? namer->search : &usual, &namer->finder));
	if (namer->finder)
		op_error_free(op_binary_open(namer->finder, &namer->flush->images.items[image],
					     &row->binary));
	return row->binary;
}

static const char *name_at(void *argument, const struct op_frame_key *frame)
{
	const struct op_binary *binary = binary_of(argument, frame->image);
	uint64_t vaddr;
	const struct op_symbol *symbol = binary && op_binary_vaddr(binary, frame->offset, &vaddr)
						 ? op_binary_symbol_at(binary, vaddr)
						 : NULL;
	return symbol ? symbol->name : NULL;
}

struct op_error *op_imported_waits_refine(const struct op_search *search, struct op_session *flush)
{
	OP_LOCAL(namer) namer = { .search = search, .flush = flush };
	return op_wait_stacks_refine(flush, name_at, &namer);
}
