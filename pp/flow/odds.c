#include "pp/flow/odds.h"

enum state_kind {
	STATE_START,
	STATE_BRANCH,
	STATE_AFTER_CALL, /* at the call's address */
	STATE_EXIT,       /* of a routine that a walk leaves without having seen it called */
};

/* A branch costs this many instructions. */
enum {
	BRANCH_COST = 2
};

/* The odds of a move that must be made, although nothing saw it. */
static const double UNSEEN_WEIGHT = 1e-3;

/* How often one instruction ended a run, and ran on by estimate. */
struct branch_tally {
	uint64_t key;
	double runs_ended;
	double ran_on;
	bool called; /* it starts a routine that some transition enters */
};

struct builder {
	struct op_execution *execution;
	struct op_odds *odds;
	op_branch_counts taken; /* recorded and estimated, without their runs, and sorted */
	OP_TABLE(struct branch_tally) tallies;
	double records_a_count; /* on average, since bursts are weighted */
};

static void builder_release(struct builder *builder)
{
	op_table_release(&builder->taken);
	op_table_release(&builder->tallies);
}

void op_odds_release(struct op_odds *odds)
{
	op_markov_release(&odds->chain);
	op_table_release(&odds->states);
	op_vec_release(&odds->moves);
}

static struct op_error *tally(struct builder *builder, struct branch_tally more)
{
	struct branch_tally *row = op_table_put(&builder->tallies, &more.key);
	if (!row)
		return op_error_no_memory();
	row->runs_ended += more.runs_ended;
	row->ran_on += more.ran_on;
	row->called |= more.called;
	return NULL;
}

static struct branch_tally tally_at(const struct builder *builder, uint64_t vaddr)
{
	const struct branch_tally *row = op_table_find(&builder->tallies, &vaddr);
	return row ? *row : (struct branch_tally){ 0 };
}

/* A PLT counts as another binary. */
static const struct op_symbol *own_symbol(const struct builder *builder, uint64_t vaddr)
{
	const struct op_symbol *symbol = op_binary_symbol_at(builder->execution->binary, vaddr);
	return symbol && !symbol->plt ? symbol : NULL;
}

static struct op_error *note_taken(struct builder *builder, const struct op_branch_count *record,
				   bool recorded)
{
	const uint64_t from = own_symbol(builder, record->key.from) ? record->key.from : OP_OUTSIDE;
	const struct op_branch_count_key key = { from, record->key.to, OP_OUTSIDE };
	OP_TRY(op_branch_counts_add(&builder->taken, key, record->count, 0));
	struct op_branch_count *row = op_table_find(&builder->taken, &key);
	if (row && recorded)
		row->recorded += (double)record->count;
	return NULL;
}

static struct op_error *gather(struct builder *builder)
{
	double counted = 0;
	OP_VEC_EACH(record, &builder->execution->branches) {
		counted += (double)record->count;
		OP_TRY(note_taken(builder, record, true));
		OP_TRY(tally(builder,
			     (struct branch_tally){ .key = record->key.run_end,
						    .runs_ended = (double)record->count }));
	}
	OP_VEC_EACH(edge, &builder->execution->edges)
		OP_TRY(edge->key.run_end == OP_OUTSIDE
			       ? note_taken(builder, edge, false)
			       : tally(builder,
				       (struct branch_tally){ .key = edge->key.to,
							      .ran_on = (double)edge->count }));
	op_branch_counts_sort(&builder->taken);
	builder->records_a_count = builder->execution->used / OP_MAX(counted, 1);
	return NULL;
}

static struct op_error *state_of(struct builder *builder, enum state_kind kind, uint64_t vaddr,
				 uint32_t *id)
{
	const struct op_code_state_key key = { vaddr, kind };
	const size_t before = builder->odds->states.count;
	struct op_odds_state *state = op_table_put(&builder->odds->states, &key);
	if (!state)
		return op_error_no_memory();
	if (builder->odds->states.count > before)
		state->not_taken = state->escape = OP_NONE;
	*id = op_table_id(&builder->odds->states, state);
	return NULL;
}

static struct op_transition transition_from(uint32_t state, double count)
{
	return (struct op_transition){ .from = state,
				       .to = OP_NO_STATE,
				       .pushes = OP_NO_STATE,
				       .cost = BRANCH_COST,
				       .weight = OP_MAX(count, UNSEEN_WEIGHT) };
}

/* Leads a transition to the first branch from an address on, if there is one. */
static struct op_error *run_from(struct builder *builder, uint64_t vaddr,
				 struct op_transition *transition)
{
	const struct op_symbol *symbol = own_symbol(builder, vaddr);
	if (!symbol)
		return NULL;
	OP_TRY(op_execution_decode(builder->execution, vaddr));
	const struct op_listing *listing =
		&op_execution_routine(builder->execution, vaddr)->listing;
	const struct op_instruction *at = op_listing_at(listing, vaddr);
	for (; at && at < listing->instructions.items + listing->instructions.count; at++) {
		/* In assembly, one symbol may lie inside another. */
		if (op_instruction_branches(at))
			return own_symbol(builder, at->vaddr) == symbol
				       ? state_of(builder, STATE_BRANCH, at->vaddr, &transition->to)
				       : NULL;
		if (!op_instruction_goes_on(at))
			break;
		transition->cost++;
	}
	return NULL;
}

static struct op_error *add_move(struct builder *builder, struct op_transition transition,
				 struct op_move move)
{
	if (move.first != OP_NO_STATE)
		builder->odds->cost += move.counted * transition.cost;
	OP_TRY(op_vec_push(&builder->odds->chain.transitions, transition));
	return op_vec_push(&builder->odds->moves, move);
}

static struct op_move *last_move(const struct builder *builder)
{
	return &builder->odds->moves.items[builder->odds->moves.count - 1];
}

/* A transition that is nothing in the code. */
static struct op_error *add_link(struct builder *builder, struct op_transition transition)
{
	return add_move(
		builder, transition,
		(struct op_move){ .from = OP_OUTSIDE, .to = OP_OUTSIDE, .first = OP_NO_STATE });
}

/* A walk that leaves the routine at `entry` with an empty stack goes on as its callers do. */
static struct op_error *add_caller(struct builder *builder, uint64_t entry, uint32_t goes_on,
				   double count)
{
	const uint64_t start = own_symbol(builder, entry)->vaddr;
	struct op_transition link = transition_from(0, count);
	OP_TRY(state_of(builder, STATE_EXIT, start, &link.from));
	link.to = goes_on;
	link.cost = 1;
	OP_TRY(tally(builder, (struct branch_tally){ .key = start, .called = true }));
	return add_link(builder, link);
}

/* What follows a call of one of these is other code, often a handler of exceptions. */
static bool never_returns(const struct builder *builder, uint64_t callee)
{
	static const char *const names[] = {
		"__cxa_throw", "__cxa_rethrow", "_Unwind_Resume", "longjmp",
		"_longjmp",    "siglongjmp",    "__longjmp_chk",  "exit",
		"_exit",       "abort",         "pthread_exit",   "__assert_fail",
	};
	const struct op_symbol *symbol = op_binary_symbol_at(builder->execution->binary, callee);
	if (!symbol)
		return false;
	const size_t length = strcspn(symbol->name, "@");
	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		if (strlen(names[i]) == length && !strncmp(names[i], symbol->name, length))
			return true;
	return op_text_starts_with(symbol->name, "_ZSt") && strstr(symbol->name, "__throw_");
}

static struct op_error *lead_call(struct builder *builder, uint64_t from, uint64_t to,
				  struct op_transition *transition)
{
	uint32_t after = OP_NO_STATE;
	transition->clears = never_returns(builder, to);
	if (!transition->clears)
		OP_TRY(state_of(builder, STATE_AFTER_CALL, from, &after));
	if (transition->to == OP_NO_STATE) {
		transition->to = after;
		return NULL;
	}
	transition->pushes = after;
	return add_caller(builder, to, after, transition->weight);
}

/* A jump to another binary is a tail call, and ends as a return does. */
static struct op_error *lead_jump(struct builder *builder, uint64_t from, uint64_t to,
				  struct op_transition *transition)
{
	const struct op_symbol *origin = own_symbol(builder, from);
	const struct op_symbol *target = own_symbol(builder, to);
	if (target &&
	    (target == origin || (target->vaddr != to && !op_symbol_is_cold_part(target))))
		return NULL;
	uint32_t exit = OP_NO_STATE;
	OP_TRY(state_of(builder, STATE_EXIT, origin->vaddr, &exit));
	if (target)
		return add_caller(builder, to, exit, transition->weight);
	transition->to = exit;
	transition->pops = true;
	return NULL;
}

static struct op_error *add_taken(struct builder *builder, uint32_t state,
				  const struct op_instruction *branch, uint64_t to, double count)
{
	struct op_transition transition = transition_from(state, count);
	OP_TRY(run_from(builder, to, &transition));
	const struct op_move move = { branch->vaddr, to, transition.to, true, .counted = count };
	OP_TRY(branch->flow == OP_FLOW_CALL ? lead_call(builder, branch->vaddr, to, &transition)
					    : lead_jump(builder, branch->vaddr, to, &transition));
	return add_move(builder, transition, move);
}

static struct op_error *add_not_taken(struct builder *builder, uint32_t state,
				      const struct op_instruction *branch, double count)
{
	struct op_transition transition = transition_from(state, count);
	OP_TRY(run_from(builder, op_instruction_end(branch), &transition));
	builder->odds->states.items[state].not_taken = (uint32_t)builder->odds->moves.count;
	return add_move(builder, transition,
			(struct op_move){ branch->vaddr, OP_OUTSIDE, transition.to, true,
					  .counted = count });
}

static double count_at(const struct builder *builder, uint64_t vaddr, bool recorded_only)
{
	const struct op_routine *routine = op_execution_routine(builder->execution, vaddr);
	const struct op_instruction *instruction =
		op_execution_instruction(builder->execution, vaddr);
	if (!instruction)
		return 0;
	const uint32_t at = op_listing_position(&routine->listing, instruction);
	return recorded_only && routine->estimated[at] ? 0 : (double)routine->counts[at];
}

static struct op_error *add_escape(struct builder *builder, uint32_t state,
				   const struct op_instruction *branch)
{
	OP_TRY(add_taken(builder, state, branch, OP_OUTSIDE, 0));
	builder->odds->states.items[state].escape = (uint32_t)builder->odds->moves.count - 1;
	return NULL;
}

/* The position of a branch's first row in `taken`, and after its last. */
static size_t find_taken(const struct builder *builder, uint64_t from, size_t *end)
{
	const struct op_branch_count *rows = builder->taken.items;
	*end = OP_COUNT_LEADING(at, builder->taken.count, rows[at].key.from <= from);
	return OP_COUNT_LEADING(at, *end, rows[at].key.from < from);
}

/* A burst has no run before its first branch, but that branch shows that the code ran. */
static double count_from(const struct builder *builder, uint64_t vaddr)
{
	const struct op_instruction *at = op_execution_instruction(builder->execution, vaddr);
	while (at && !op_instruction_branches(at) && op_instruction_goes_on(at))
		at = op_execution_instruction(builder->execution, op_instruction_end(at));
	double taken = 0;
	size_t end = 0;
	for (size_t row = at ? find_taken(builder, at->vaddr, &end) : 0; row < end; row++)
		taken += (double)builder->taken.items[row].count;
	const double count = count_at(builder, vaddr, false);
	return count > 0 || !at || count_at(builder, at->vaddr, false) > 0 ? count : taken;
}

/* With no evidence on a branch itself, it goes to whichever sides are known to run. */
static struct op_error *add_unseen_branch(struct builder *builder, uint32_t state,
					  const struct op_instruction *branch)
{
	const uint64_t target = branch->direct ? branch->target : OP_OUTSIDE;
	if (!branch->conditional)
		return add_taken(builder, state, branch, target, 0);
	const double taken = count_from(builder, target);
	const double not_taken = count_from(builder, op_instruction_end(branch));
	const double sum = taken + not_taken;
	if (taken > 0)
		OP_TRY(add_taken(builder, state, branch, target, taken / sum));
	if (not_taken > 0)
		OP_TRY(add_not_taken(builder, state, branch, not_taken / sum));
	const uint64_t side = taken > 0 ? target : op_instruction_end(branch);
	const bool estimated = count_at(builder, side, false) > count_at(builder, side, true);
	return sum > 0 && (!estimated || (taken > 0 && not_taken > 0))
		       ? NULL
		       : add_escape(builder, state, branch);
}

static struct op_error *add_branch(struct builder *builder, uint32_t state, uint64_t vaddr)
{
	const struct op_instruction branch = *op_execution_instruction(builder->execution, vaddr);
	const struct branch_tally seen = tally_at(builder, vaddr);
	const struct op_branch_count *rows = builder->taken.items;
	double taken = 0;
	size_t end = 0;
	for (size_t at = find_taken(builder, vaddr, &end); at < end; at++) {
		taken += (double)rows[at].count;
		if (branch.flow == OP_FLOW_RETURN)
			continue;
		OP_TRY(add_taken(builder, state, &branch,
				 branch.direct ? branch.target : rows[at].key.to,
				 (double)rows[at].count));
		last_move(builder)->records = rows[at].recorded * builder->records_a_count;
	}
	if (branch.flow == OP_FLOW_RETURN && taken > 0)
		OP_TRY(add_taken(builder, state, &branch, OP_OUTSIDE, taken));
	const double not_taken = count_at(builder, vaddr, true) - seen.runs_ended + seen.ran_on;
	const bool runs_on = branch.conditional && not_taken > 0;
	if (taken <= 0 && (!runs_on || count_at(builder, vaddr, false) <= 0))
		return add_unseen_branch(builder, state, &branch);
	if (runs_on) {
		OP_TRY(add_not_taken(builder, state, &branch, not_taken));
		last_move(builder)->records =
			OP_MAX(not_taken - seen.ran_on, 0) * builder->records_a_count;
	}
	if (!branch.conditional || (runs_on && taken > 0) || count_at(builder, vaddr, true) > 0)
		return NULL;
	return add_escape(builder, state, &branch);
}

static struct op_error *add_return(struct builder *builder, uint32_t state, uint64_t call)
{
	const uint64_t next =
		op_instruction_end(op_execution_instruction(builder->execution, call));
	if (own_symbol(builder, next) != own_symbol(builder, call))
		return NULL;
	struct op_transition transition = transition_from(state, 0);
	OP_TRY(run_from(builder, next, &transition));
	return add_move(builder, transition,
			(struct op_move){ OP_OUTSIDE, next, transition.to, false,
					  .counted = count_at(builder, call, false) });
}

/* Gives each state from *done on its transitions, which may lead to new states. */
static struct op_error *expand(struct builder *builder, uint32_t *done)
{
	for (; *done < builder->odds->states.count; ++*done) {
		const struct op_code_state_key key = builder->odds->states.items[*done].key;
		if (key.kind == STATE_BRANCH)
			OP_TRY(add_branch(builder, *done, key.vaddr));
		else if (key.kind == STATE_AFTER_CALL)
			OP_TRY(add_return(builder, *done, key.vaddr));
	}
	return NULL;
}

/* Whether the instruction before this address reaches memory through a pointer, other than that of
 * the stack or the program counter. A timer's interrupt comes after the instruction that waited. */
static bool follows_access(struct builder *builder, uint64_t vaddr)
{
	static const char *const cached[] = {
		"lea", "nop", "%rip", "(%rsp", "(%esp", "[sp", "[pc"
	};
	const struct op_listing *listing =
		&op_execution_routine(builder->execution, vaddr)->listing;
	const struct op_instruction *before = op_listing_holding(listing, vaddr - 1);
	if (!before || before->flow != OP_FLOW_NEXT)
		return false;
	OP_LOCAL(op_buffer) printed = { 0 };
	op_decoder_print(builder->execution->decoder, &listing->code, before, NULL, &printed);
	const char *text = op_buffer_text(&printed);
	for (size_t i = 0; i < OP_COUNT_OF(cached); i++)
		if (strstr(text, cached[i]))
			return false;
	return strstr(text, "(%") || strchr(text, '[');
}

static struct op_error *add_samples(struct builder *builder, const struct op_evidence *evidence)
{
	OP_VEC_EACH(hit, &evidence->hits) {
		struct op_transition link = transition_from(OP_STATE_SAMPLED, hit->weight);
		OP_TRY(run_from(builder, hit->key, &link));
		if (link.to == OP_NO_STATE)
			continue;
		builder->odds->samples += hit->weight;
		OP_TRY(add_link(builder, link));
		last_move(builder)->follows_access = follows_access(builder, hit->key);
	}
	return NULL;
}

static bool follows_returning_call(const struct builder *builder, uint64_t vaddr)
{
	const struct op_routine *routine = op_execution_routine(builder->execution, vaddr);
	const struct op_instruction *before =
		routine ? op_listing_holding(&routine->listing, vaddr - 1) : NULL;
	return before && before->flow == OP_FLOW_CALL &&
	       !(before->direct && never_returns(builder, before->target));
}

/* Callbacks, a library's functions and handlers of exceptions. An estimate has such an entry for
 * any routine whose caller was not seen, but the chain may know that caller. */
static struct op_error *add_entry(struct builder *builder, const struct op_branch_count *entry)
{
	const uint64_t to = entry->key.to;
	const struct op_symbol *symbol = own_symbol(builder, to);
	if (!symbol || follows_returning_call(builder, to) ||
	    (count_at(builder, to, true) <= 0 && tally_at(builder, to).called))
		return NULL;
	const double count = (double)entry->count;
	struct op_transition transition = transition_from(OP_STATE_OUTSIDE, count);
	OP_TRY(run_from(builder, to, &transition));
	builder->odds->entries += count;
	if (to == symbol->vaddr)
		OP_TRY(add_caller(builder, to, OP_NO_STATE, count));
	return add_move(builder, transition,
			(struct op_move){ OP_OUTSIDE, to, transition.to, false, .counted = count });
}

static struct op_error *add_recorded_time(struct builder *builder)
{
	const struct op_odds *odds = builder->odds;
	for (size_t id = 0, count = odds->moves.count; id < count; id++) {
		const struct op_move move = odds->moves.items[id];
		struct op_transition link = transition_from(
			OP_STATE_RECORDED, move.counted * odds->chain.transitions.items[id].cost);
		link.to = move.first;
		if (move.counted > 0 && move.first != OP_NO_STATE)
			OP_TRY(add_link(builder, link));
	}
	return NULL;
}

struct op_error *op_odds_build(struct op_execution *execution, const struct op_evidence *evidence,
			       struct op_odds *odds)
{
	OP_LOCAL(builder) builder = { .execution = execution, .odds = odds };
	uint32_t id = 0;
	uint32_t done = 0;
	for (uint64_t start = OP_STATE_SAMPLED; start <= OP_STATE_OUTSIDE; start++)
		OP_TRY(state_of(&builder, STATE_START, start, &id));
	OP_TRY(gather(&builder));
	OP_TRY(add_samples(&builder, evidence));
	OP_VEC_EACH(branch, &builder.taken) {
		struct op_transition unused = { 0 };
		OP_TRY(run_from(&builder, branch->key.from, &unused));
		OP_TRY(run_from(&builder, branch->key.to, &unused));
	}
	OP_TRY(expand(&builder, &done));
	OP_VEC_EACH(branch, &builder.taken)
		if (branch->key.from == OP_OUTSIDE)
			OP_TRY(add_entry(&builder, branch));
	OP_TRY(expand(&builder, &done));
	return add_recorded_time(&builder);
}
