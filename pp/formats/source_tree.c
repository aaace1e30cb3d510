#include "pp/formats/source_tree.h"

/* A position's count in one copy of it in the present routine. */
struct maximum {
	struct maximum_key {
		uint32_t node;
		uint32_t copy;
	} key;
	uint64_t count;
	bool of_branch; /* only its calls, jumps and returns count */
};

/* Where an address is in the tree. */
struct location {
	uint32_t root;     /* OP_NONE if it has no usable source, */
	uint32_t function; /* the innermost */
	uint32_t position; /* OP_NONE on line 0, which is the compiler's own code */
	struct op_discriminator discriminator;
};

struct builder {
	const struct op_execution *execution;
	const struct op_dialect *dialect;
	struct op_source_tree *tree;
	double evidence; /* that of the routines which have source */
	struct op_inline_chain chain;
	OP_TABLE(struct maximum) maxima;
	bool met_unreadable_lines;

	/* The function that the present routine is taken for. */
	struct op_symbol symbol;
	struct op_icf_group *icf; /* borrowed; NULL unless the routine is the code of several */
	size_t which;
};

static void builder_release(struct builder *builder)
{
	op_inline_chain_release(&builder->chain);
	op_table_release(&builder->maxima);
}

void op_source_tree_release(struct op_source_tree *tree)
{
	OP_VEC_EACH(name, &tree->names)
		free(name->text);
	op_table_release(&tree->names);
	op_table_release(&tree->nodes);
}

static struct op_error *add_name(struct op_source_tree *tree, const char *text, size_t length,
				 uint32_t *id)
{
	const struct op_digest key = op_digest_of(text, length);
	struct op_source_name *name = op_table_put(&tree->names, &key);
	if (name && !name->text)
		name->text = strndup(text, length);
	if (!name || !name->text)
		return op_error_no_memory();
	*id = op_table_id(&tree->names, name);
	return NULL;
}

/* g++ gives a function of internal linkage no linkage name, but its symbol has one. `symbol` is
 * NULL for an inlined frame. */
static const char *name_of(const struct op_source_frame *frame, const struct op_symbol *symbol)
{
	const bool by_symbol = symbol && op_text_starts_with(symbol->name, "_Z") && frame->name &&
			       !op_text_starts_with(frame->name, "_Z");
	return by_symbol ? symbol->name : frame->name;
}

static bool is_usable(const struct builder *builder, const struct op_source_frame *frame,
		      const struct op_symbol *symbol)
{
	const char *name = name_of(frame, symbol);
	return frame->declaration_line && name && *name && *name != '.' &&
	       (!builder->dialect->can_write || builder->dialect->can_write(name));
}

static struct op_error *name_frame(struct builder *builder, const struct op_source_frame *frame,
				   const struct op_symbol *symbol, uint32_t *id)
{
	const char *text = name_of(frame, symbol);
	const bool cut = text != frame->name || builder->dialect->cut_names;
	return add_name(builder->tree, text, cut ? strcspn(text, ".") : strlen(text), id);
}

static struct op_error *add_node(struct op_source_tree *tree, const struct op_source_node_key *key,
				 uint32_t *id)
{
	struct op_source_node *node = op_table_put(&tree->nodes, key);
	if (!node)
		return op_error_no_memory();
	node->depth = key->parent == OP_NONE ? 0 : tree->nodes.items[key->parent].depth + 1;
	*id = op_table_id(&tree->nodes, node);
	return NULL;
}

/* GCC splits a function after it has read the profile, and may inline the part again. That looks
 * like a call of the function from its own declaration. */
static bool calls_own_part(const struct op_inline_chain *chain, const struct op_source_frame *frame)
{
	const struct op_source_frame *inner = frame + 1;
	return inner < chain->frames.items + chain->frames.count && inner->name &&
	       frame->position.line == frame->declaration_line &&
	       !strcmp(inner->name, frame->name) && chain->producer &&
	       op_text_starts_with(chain->producer, "GNU ");
}

/* The answer holds for the addresses up to builder->chain.end_vaddr. */
static struct op_error *locate(struct builder *builder, uint64_t vaddr, struct location *location)
{
	const struct op_symbol *symbol = &builder->symbol;
	struct op_inline_chain *chain = &builder->chain;
	*location = (struct location){ .root = OP_NONE, .function = OP_NONE, .position = OP_NONE };
	OP_TRY(builder->icf ? op_icf_group_chain(builder->icf, builder->which, vaddr, chain)
			    : op_binary_inline_chain(builder->execution->binary, vaddr, chain));
	if (chain->frames.count && chain->lines_unreadable) {
		builder->met_unreadable_lines = true;
		return NULL;
	}

	struct op_source_node_key key = { .parent = OP_NONE, .kind = OP_NODE_FUNCTION };
	bool has_line = false;
	OP_VEC_EACH(frame, &chain->frames) {
		const bool outermost = key.parent == OP_NONE;
		if (!is_usable(builder, frame, outermost ? symbol : NULL))
			return NULL;
		if (calls_own_part(chain, frame))
			continue;
		OP_TRY(name_frame(builder, frame, outermost ? symbol : NULL, &key.name));
		OP_TRY(add_node(builder->tree, &key, &location->function));
		if (outermost)
			location->root = location->function;
		builder->tree->has_discriminators |= frame->position.discriminator != 0;
		location->discriminator = builder->dialect->decode(
			frame->position.discriminator, chain->producer ? chain->producer : "");
		key.parent = location->function;
		key.line = (frame->position.line - frame->declaration_line) & 0xffff;
		key.discriminator = location->discriminator.base;
		has_line = frame->position.line;
	}
	key.kind = OP_NODE_POSITION;
	key.name = 0;
	return has_line ? add_node(builder->tree, &key, &location->position) : NULL;
}

static struct op_error *add_instruction(struct builder *builder, const struct location *location,
					uint64_t count, const struct op_instruction *instruction)
{
	count *= location->discriminator.factor;
	struct op_source_node *nodes = builder->tree->nodes.items;
	for (uint32_t id = location->function; count && id != OP_NONE; id = nodes[id].key.parent)
		nodes[id].weight += count * instruction->size;
	if (location->position == OP_NONE || (!count && !op_instruction_branches(instruction)))
		return NULL;

	const struct maximum_key key = { location->position, location->discriminator.copy };
	struct maximum *maximum = op_table_put(&builder->maxima, &key);
	if (!maximum)
		return op_error_no_memory();
	const struct op_execution *execution = builder->execution;
	const bool raw = !execution->from_branches && execution->estimate >= OP_ESTIMATE_MAXIMUM;
	const bool branch =
		builder->dialect->hoists_lines && !raw && op_instruction_branches(instruction);
	if (raw && execution->estimate == OP_ESTIMATE_SUM)
		maximum->count += count;
	else if (branch == maximum->of_branch)
		maximum->count = OP_MAX(maximum->count, count);
	else if (branch)
		maximum->count = count;
	maximum->of_branch |= branch;
	return NULL;
}

/* GCC's partial inlining moves the rest of a function into NAME.part.N. */
static bool is_entry(const struct op_symbol *symbol)
{
	return !symbol->plt && !op_symbol_is_cold_part(symbol) && !strstr(symbol->name, ".part.");
}

static struct op_error *add_function(struct builder *builder, const struct op_routine *routine)
{
	struct op_source_tree *tree = builder->tree;
	struct location location = { 0 };
	uint32_t root = OP_NONE;
	builder->chain.end_vaddr = 0;
	OP_VEC_EACH(instruction, &routine->listing.instructions) {
		if (instruction->flow == OP_FLOW_DATA)
			continue;
		if (instruction->vaddr >= builder->chain.end_vaddr)
			OP_TRY(locate(builder, instruction->vaddr, &location));
		if (root == OP_NONE)
			root = location.root;
		const uint32_t at = op_listing_position(&routine->listing, instruction);
		OP_TRY(add_instruction(builder, &location, routine->counts[at], instruction));
	}

	OP_VEC_EACH(maximum, &builder->maxima)
		tree->nodes.items[maximum->key.node].count += maximum->count;
	op_table_release(&builder->maxima);
	if (root == OP_NONE)
		return NULL;
	builder->evidence += builder->which ? 0 : routine->evidence;
	const bool must_have_one = builder->dialect->scales_to_entries && routine->evidence > 0;
	if (is_entry(routine->symbol) && !builder->dialect->no_entries)
		tree->nodes.items[root].count += OP_MAX(routine->entries, must_have_one);
	return NULL;
}

static struct op_error *add_call(struct builder *builder, const struct op_branch_count *branch)
{
	const struct op_execution *execution = builder->execution;
	const struct op_symbol *callee = op_binary_symbol_at(execution->binary, branch->key.to);
	if (!callee || callee->vaddr != branch->key.to || !is_entry(callee))
		return NULL;
	const struct op_instruction *call = op_execution_instruction(execution, branch->key.from);
	if (!call || call->flow == OP_FLOW_RETURN ||
	    (call->direct && !builder->dialect->direct_calls))
		return NULL;

	struct location location;
	OP_TRY(locate(builder, call->vaddr, &location));
	OP_TRY(op_binary_inline_chain(execution->binary, callee->vaddr, &builder->chain));
	if (location.position == OP_NONE || !builder->chain.frames.count ||
	    !is_usable(builder, builder->chain.frames.items, callee))
		return NULL;
	struct op_source_node_key key = { .parent = location.position, .kind = OP_NODE_TARGET };
	uint32_t target = 0;
	OP_TRY(name_frame(builder, builder->chain.frames.items, callee, &key.name));
	OP_TRY(add_node(builder->tree, &key, &target));
	builder->tree->nodes.items[target].count += branch->count;
	return NULL;
}

/* The branches are sorted. */
static struct op_error *add_calls(struct builder *builder, const struct op_routine *routine,
				  const op_branch_counts *branches)
{
	const struct op_branch_count *rows = branches->items;
	for (size_t at = OP_COUNT_LEADING(i, branches->count, rows[i].key.from < routine->key);
	     at < branches->count && rows[at].key.from - routine->key < routine->symbol->size; at++)
		if (op_execution_routine(builder->execution, rows[at].key.from) == routine)
			OP_TRY(add_call(builder, &rows[at]));
	return NULL;
}

/* After identical code folding nothing tells which function ran, so each gets all the counts. */
static struct op_error *add_routine(struct builder *builder, const struct op_routine *routine)
{
	OP_SCOPED(op_icf_group) icf = NULL;
	OP_TRY(op_binary_icf_group(builder->execution->binary, routine->key, &icf));
	builder->icf = icf;
	builder->symbol = *routine->symbol;
	for (builder->which = 0; !builder->which || icf; builder->which++) {
		if (icf && !(builder->symbol.name = op_icf_group_symbol(icf, builder->which)))
			break;
		if (routine->evidence > 0)
			OP_TRY(add_function(builder, routine));
		OP_TRY(add_calls(builder, routine, &builder->execution->branches));
		OP_TRY(add_calls(builder, routine, &builder->execution->edges));
	}
	return NULL;
}

static int by_place(const void *left, const void *right, void *tree_pointer)
{
	const struct op_source_tree *tree = tree_pointer;
	const struct op_source_node *a = &tree->nodes.items[*(const uint32_t *)left];
	const struct op_source_node *b = &tree->nodes.items[*(const uint32_t *)right];
	const int orders[] = {
		OP_ORDER(a->key.parent, b->key.parent),
		OP_ORDER(a->key.kind, b->key.kind),
		OP_ORDER(a->key.line, b->key.line),
		OP_ORDER(a->key.discriminator, b->key.discriminator),
		OP_ORDER(b->weight, a->weight),
		OP_ORDER(b->count, a->count),
	};
	for (size_t i = 0; i < OP_COUNT_OF(orders); i++)
		if (orders[i])
			return orders[i];
	return strcmp(tree->names.items[a->key.name].text, tree->names.items[b->key.name].text);
}

/* A function at the top that never ran is left out: not seen is not the same as cold. */
static struct op_error *link_nodes(struct op_source_tree *tree)
{
	OP_LOCAL_VEC(uint32_t) order = { 0 };
	OP_VEC_EACH(node, &tree->nodes) {
		node->first_child = OP_NONE;
		if (node->key.parent != OP_NONE || node->weight)
			OP_TRY(op_vec_push(&order, op_table_id(&tree->nodes, node)));
	}
	if (order.count)
		qsort_r(order.items, order.count, sizeof *order.items, by_place, tree);

	tree->first = OP_NONE;
	while (order.count) {
		const uint32_t id = order.items[--order.count];
		struct op_source_node *node = &tree->nodes.items[id];
		struct op_source_node *parent =
			node->depth ? &tree->nodes.items[node->key.parent] : NULL;
		uint32_t *first = parent ? &parent->first_child : &tree->first;
		node->next_sibling = *first;
		*first = id;
		++*(parent ? &parent->children[node->key.kind] : &tree->functions);
	}
	return NULL;
}

/* A cause is fatal if no function has counts, and otherwise a warning. */
static struct op_error *explain(struct op_conversion *conversion, const char *subject,
				const char *fault, const char *remedy)
{
	if (!conversion->functions)
		return op_error_suggest(op_error_new("%s %s", subject, fault), "%s", remedy);
	return op_strings_addf(&conversion->advice, "%s %s; %s", subject, fault, remedy);
}

static struct op_error *explain_lack(struct op_conversion *conversion, bool unreadable_lines)
{
	/* libdw refuses a whole table for one discriminator of more than 24 bits. */
	conversion->lack = "has no known lines";
	if (unreadable_lines)
		return explain(conversion, "a table of its lines", "cannot be read",
			       "build it without -enable-fs-discriminator and record again; or, if "
			       "the file is damaged, name a whole copy");

	conversion->lack = "has no debug information";
	OP_LOCAL(op_companions) companions = { 0 };
	OP_TRY(op_binary_companions(conversion->binary, &companions));
	for (size_t i = 0; i < companions.names.count; i++)
		if (!*companions.paths.items[i])
			return explain(
				conversion, companions.names.items[i], "is missing",
				"put the .dwo files where they were built, or beside the binary");

	conversion->lack = "was built without -g, or is assembly";
	if (conversion->functions)
		return NULL;
	return op_error_suggest(
		op_error_new("the code that ran has no debug information about its functions"),
		"name the unstripped copy, or find its debug file with -p; or build with -g "
		"(for clang, and -fdebug-info-for-profiling) and record again");
}

struct op_error *op_source_tree_build(struct op_conversion *conversion,
				      const struct op_dialect *dialect, struct op_source_tree *tree)
{
	const struct op_execution *execution = conversion->execution;
	OP_LOCAL(builder) builder = { .execution = execution, .dialect = dialect, .tree = tree };
	uint32_t nameless = 0;
	OP_TRY(add_name(tree, "", 0, &nameless));
	OP_VEC_EACH(routine, &execution->routines)
		OP_TRY(add_routine(&builder, routine));
	OP_TRY(link_nodes(tree));
	conversion->functions = tree->functions;
	conversion->evidence = builder.evidence;
	return explain_lack(conversion, builder.met_unreadable_lines);
}

const struct op_source_node *op_source_tree_next(const struct op_source_tree *tree,
						 const struct op_source_node *node)
{
	uint32_t id = node ? node->first_child : tree->first;
	while (id == OP_NONE && node) {
		id = node->next_sibling;
		node = node->depth ? &tree->nodes.items[node->key.parent] : NULL;
	}
	return id == OP_NONE ? NULL : &tree->nodes.items[id];
}

struct op_error *op_execution_producer(const struct op_execution *execution, const char **producer)
{
	OP_LOCAL(op_inline_chain) chain = { 0 };
	double most = 0;
	*producer = "";
	OP_VEC_EACH(routine, &execution->routines) {
		if (routine->evidence <= most)
			continue;
		OP_TRY(op_binary_inline_chain(execution->binary, routine->key, &chain));
		if (chain.frames.count && chain.producer &&
		    !op_text_starts_with(chain.producer, "GNU AS")) {
			*producer = chain.producer;
			most = routine->evidence;
		}
	}
	return NULL;
}
