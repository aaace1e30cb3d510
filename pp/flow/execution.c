#include "pp/flow/execution.h"

void op_execution_release(struct op_execution *execution)
{
	OP_VEC_EACH(routine, &execution->routines) {
		op_listing_release(&routine->listing);
		free(routine->counts);
		free(routine->estimated);
	}
	op_table_release(&execution->routines);
	op_table_release(&execution->branches);
	op_table_release(&execution->edges);
	op_decoder_free(execution->decoder);
}

struct op_routine *op_execution_routine(const struct op_execution *execution, uint64_t vaddr)
{
	const struct op_symbol *symbol = op_binary_symbol_at(execution->binary, vaddr);
	return symbol ? op_table_find(&execution->routines, &symbol->vaddr) : NULL;
}

const struct op_instruction *op_execution_instruction(const struct op_execution *execution,
						      uint64_t vaddr)
{
	const struct op_routine *routine = op_execution_routine(execution, vaddr);
	return routine ? op_listing_at(&routine->listing, vaddr) : NULL;
}

bool op_symbol_is_cold_part(const struct op_symbol *symbol)
{
	return op_text_ends_with(symbol->name, ".cold") || strstr(symbol->name, ".cold.");
}

/* No machine that Linux runs on, but x86, has instructions at odd addresses. */
static struct op_error *list_opaque_words(struct op_binary *binary, struct op_routine *routine)
{
	size_t size = 0;
	if (!op_binary_code(binary, routine->key, &size))
		return NULL;
	for (uint64_t at = 0; at < OP_MIN(routine->symbol->size, size); at += 2)
		OP_TRY(op_vec_push(
			&routine->listing.instructions,
			(struct op_instruction){ .vaddr = routine->key + at, .size = 2 }));
	return NULL;
}

struct op_error *op_execution_decode(struct op_execution *execution, uint64_t vaddr)
{
	const struct op_symbol *symbol = op_binary_symbol_at(execution->binary, vaddr);
	if (!symbol)
		return NULL;
	struct op_routine *routine = op_table_put(&execution->routines, &symbol->vaddr);
	if (!routine)
		return op_error_no_memory();
	if (routine->symbol)
		return NULL;
	routine->symbol = symbol;
	OP_TRY(execution->decoder
		       ? op_listing_decode(execution->decoder,
					   op_binary_code_view(execution->binary), symbol->vaddr,
					   symbol->size, &routine->listing)
		       : list_opaque_words(execution->binary, routine));
	const size_t places = routine->listing.instructions.count + 1;
	routine->counts = calloc(places, sizeof *routine->counts);
	routine->estimated = calloc(places, sizeof *routine->estimated);
	return routine->counts && routine->estimated ? NULL : op_error_no_memory();
}

static int by_address(const void *a, const void *b)
{
	return OP_ORDER(((const struct op_routine *)a)->key, ((const struct op_routine *)b)->key);
}

static int by_branch(const void *left, const void *right)
{
	const struct op_branch_count_key *a = left;
	const struct op_branch_count_key *b = right;
	return a->from != b->from ? OP_ORDER(a->from, b->from) : OP_ORDER(a->to, b->to);
}

static int by_addresses(const void *left, const void *right)
{
	const struct op_branch_count_key *a = left;
	const struct op_branch_count_key *b = right;
	const int order = by_branch(a, b);
	return order ? order : OP_ORDER(a->run_end, b->run_end);
}

bool op_execution_has_branch(const struct op_execution *execution, uint64_t from, uint64_t to)
{
	const struct op_branch_count_key key = { .from = from, .to = to };
	return execution->branches.count &&
	       bsearch(&key, execution->branches.items, execution->branches.count,
		       sizeof *execution->branches.items, by_branch);
}

void op_branch_counts_sort(op_branch_counts *branches)
{
	op_vec_sort(branches, by_addresses);
	op_table_reindex(branches);
}

void op_execution_sort(struct op_execution *execution)
{
	op_vec_sort(&execution->routines, by_address);
	op_table_reindex(&execution->routines);
	op_branch_counts_sort(&execution->branches);
	op_branch_counts_sort(&execution->edges);
}
