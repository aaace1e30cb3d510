#include "libop/unwind/derive/state.h"

/* No real frame is so large, and sums of smaller offsets cannot overflow. */
#define LARGEST_OFFSET (1 << 28)

static int32_t add(int32_t offset, int32_t addend)
{
	const int64_t sum = (int64_t)offset + addend;
	return offset == OP_STATE_UNKNOWN || sum < -LARGEST_OFFSET || sum > LARGEST_OFFSET
		       ? OP_STATE_UNKNOWN
		       : (int32_t)sum;
}

struct op_frame_state op_state_at_entry(const struct op_frame_layout *layout)
{
	return (struct op_frame_state){ .sp = -layout->pushed_bytes,
					.saved_at[OP_SAVED_RETURN] = -layout->pushed_bytes };
}

bool op_state_is_empty(const struct op_frame_state *state, const struct op_frame_layout *layout)
{
	return state->sp == -layout->pushed_bytes &&
	       state->saved_at[OP_SAVED_RETURN] == -layout->pushed_bytes;
}

/* A register's offset from the CFA, or OP_STATE_UNKNOWN. */
static int32_t value_of(const struct op_frame_state *state, const struct op_frame_layout *layout,
			int number)
{
	if (number == op_number_of(layout, OP_USER_SP))
		return state->sp;
	for (unsigned i = 0; i < state->copy_count; i++)
		if (state->copy_registers[i] == number)
			return state->copy_offsets[i];
	return OP_STATE_UNKNOWN;
}

static void forget_copies(struct op_frame_state *state, uint32_t registers)
{
	if (!(state->copy_mask & registers))
		return;
	unsigned kept = 0;
	for (unsigned i = 0; i < state->copy_count; i++)
		if (!(registers >> state->copy_registers[i] & 1)) {
			state->copy_registers[kept] = state->copy_registers[i];
			state->copy_offsets[kept++] = state->copy_offsets[i];
		}
	state->copy_count = (uint8_t)kept;
	state->copy_mask &= ~registers;
}

/* The oldest copies stay, since a frame pointer is set first. */
static void add_copy(struct op_frame_state *state, unsigned number, int32_t offset)
{
	if (state->copy_count == OP_STATE_COPIES)
		forget_copies(state, UINT32_C(1) << state->copy_registers[OP_STATE_COPIES - 1]);
	state->copy_registers[state->copy_count] = (uint8_t)number;
	state->copy_offsets[state->copy_count++] = offset;
	state->copy_mask |= UINT32_C(1) << number;
}

/* Its enum op_saved_register, or -1. */
static int saved_index(const struct op_frame_layout *layout, int number)
{
	return number == layout->effects->link_register ? OP_SAVED_RETURN
	       : number == layout->dwarf[OP_USER_FP]    ? OP_SAVED_FP
	       : number == layout->dwarf[OP_USER_FP2]   ? OP_SAVED_FP2
							: -1;
}

/* What an instruction's loads and stores come to. */
struct moves {
	enum op_state_change change;
	bool loads_return;  /* into the pc */
	bool restores_link; /* or into the link register */
	int reloaded;       /* the register that it loads from the spill, or -1 */
};

static void store(struct op_frame_state *state, const struct op_frame_layout *layout,
		  const struct op_stack_effect *effect, unsigned which, struct moves *moves)
{
	const int number = effect->moved[which].number;
	const int index = saved_index(layout, number);
	const int32_t at = add(value_of(state, layout, effect->base), effect->moved[which].offset);
	const int32_t value = value_of(state, layout, number);
	const bool is_original = index >= 0 && !state->saved_at[index] && value == OP_STATE_UNKNOWN;
	if (at != OP_STATE_UNKNOWN) {
		if (state->is_inner && number == state->outer_register && !state->outer_at)
			state->outer_at = at;
		if (is_original && at < 0)
			state->saved_at[index] = at;
		if (is_original && at < 0 && index == OP_SAVED_RETURN)
			moves->change = OP_CHANGE_SAVES_RETURN;
	} else if (effect->base == op_number_of(layout, OP_USER_SP)) {
		if (is_original && index != OP_SAVED_FP2)
			state->saved_at[index] = OP_STATE_UNKNOWN;
		if (value != OP_STATE_UNKNOWN && !state->has_spill) {
			state->has_spill = true;
			state->spill_at = effect->moved[which].offset;
			state->spill_offset = value;
		}
	}
}

static void load(struct op_frame_state *state, const struct op_frame_layout *layout,
		 const struct op_stack_effect *effect, unsigned which, struct moves *moves)
{
	const int number = effect->moved[which].number;
	const int index = number == OP_EFFECT_PC ? OP_SAVED_RETURN : saved_index(layout, number);
	const int32_t at = add(value_of(state, layout, effect->base), effect->moved[which].offset);
	if (index >= 0 && at != OP_STATE_UNKNOWN && at < 0 && at == state->saved_at[index]) {
		state->saved_at[index] = 0;
		moves->loads_return |= number == OP_EFFECT_PC;
		moves->restores_link |= index == OP_SAVED_RETURN;
	} else if (state->has_spill && effect->base == op_number_of(layout, OP_USER_SP) &&
		   effect->moved[which].offset == state->spill_at && number != OP_EFFECT_PC) {
		moves->reloaded = number;
	}
}

static void write_registers(struct op_frame_state *state, const struct op_frame_layout *layout,
			    const struct op_stack_effect *effect, struct moves *moves)
{
	const int sp = op_number_of(layout, OP_USER_SP);
	int to = moves->reloaded;
	int32_t value = to < 0 ? OP_STATE_UNKNOWN : state->spill_offset;
	if (effect->has_sum && to < 0) {
		to = effect->to;
		if (to == sp || effect->from != sp || (layout->effects->frame_registers >> to & 1))
			value = add(value_of(state, layout, effect->from), effect->addend);
	}
	forget_copies(state, effect->writes);
	if (to != sp && value != OP_STATE_UNKNOWN)
		add_copy(state, (unsigned)to, value);
	if (!(effect->writes >> sp & 1))
		return;

	const bool steps = effect->has_sum && effect->to == sp && effect->from == sp;
	if (steps && state->has_spill)
		state->spill_at = add(state->spill_at, (int32_t) - (uint32_t)effect->addend);
	state->has_spill &= steps && state->spill_at >= 0;
	const bool only_returns = moves->loads_return && layout->pushed_bytes;
	state->was_popped |= steps ? effect->addend > 0 && !only_returns : to == sp;
	state->sp = to == sp ? value : OP_STATE_UNKNOWN;
	if (!steps)
		moves->change = OP_CHANGE_MOVES_SP;
}

static enum op_state_change judge_return(const struct op_frame_state *state,
					 const struct op_frame_layout *layout,
					 const struct op_stack_effect *effect,
					 const struct moves *moves)
{
	if (layout->pushed_bytes && state->sp < 0) /* as when it has run into the next function */
		return OP_CHANGE_MISPLACED;
	if (effect->moved_count) /* an old Arm convention loads the stack pointer too */
		return moves->loads_return && (!state->sp || state->sp == OP_STATE_UNKNOWN)
			       ? OP_CHANGE_RETURNS
			       : OP_CHANGE_UNBALANCED;
	if (state->saved_at[OP_SAVED_RETURN])
		return OP_CHANGE_MISPLACED;
	return state->sp ? OP_CHANGE_UNBALANCED : OP_CHANGE_RETURNS;
}

static void follow_arguments(struct op_frame_state *state, const struct op_frame_layout *layout,
			     const struct op_stack_effect *effect)
{
	const int sp = op_number_of(layout, OP_USER_SP);
	const bool moves_sp = effect->writes >> sp & 1;
	const bool pushes = effect->has_sum && effect->to == sp && effect->from == sp &&
			    effect->addend == -layout->pushed_bytes;
	const bool reuses = effect->moved_count && !effect->loads && effect->base == sp &&
			    !effect->moved[0].offset;
	if (op_state_is_empty(state, layout))
		state->phase = OP_PHASE_PROLOGUE;
	else if (pushes)
		state->phase =
			state->phase == OP_PHASE_PROLOGUE ? OP_PHASE_PROLOGUE : OP_PHASE_PUSHING;
	else if (moves_sp || (reuses && state->phase == OP_PHASE_TO_POP))
		state->phase = OP_PHASE_BODY;
}

/* True if the instruction begins or ends an inner frame. */
static bool change_frames(struct op_frame_state *state, const struct op_frame_layout *layout,
			  const struct op_stack_effect *effect)
{
	const bool enters = effect->pushes_memory && !state->is_inner &&
			    state->sp == OP_STATE_UNKNOWN && !value_of(state, layout, effect->base);
	const bool leaves = state->is_inner && op_state_is_empty(state, layout) &&
			    effect->has_sum && effect->to == op_number_of(layout, OP_USER_SP) &&
			    effect->from == state->outer_register &&
			    effect->addend == -layout->pushed_bytes;
	if (!enters && !leaves)
		return false;
	const uint16_t function = state->function;
	*state = op_state_at_entry(layout);
	state->function = function;
	state->is_inner = enters;
	state->outer_register = enters ? effect->base : 0;
	state->was_popped = leaves;
	return true;
}

enum op_state_change op_state_apply(struct op_frame_state *state,
				    const struct op_frame_layout *layout,
				    const struct op_effect_reader *reader)
{
	const struct op_stack_effect *effect = &reader->effect;
	int32_t *return_at = &state->saved_at[OP_SAVED_RETURN];
	if (effect->saves_link && *return_at)
		return OP_CHANGE_MISPLACED;

	if (change_frames(state, layout, effect))
		return OP_CHANGE_PLAIN;

	struct moves moves = { .reloaded = -1 };
	for (unsigned i = 0; i < effect->moved_count; i++)
		(effect->loads ? load : store)(state, layout, effect, i, &moves);
	write_registers(state, layout, effect, &moves);
	if (layout->pushed_bytes)
		follow_arguments(state, layout, effect);
	if (reader->instruction.flow == OP_FLOW_RETURN)
		return judge_return(state, layout, effect, &moves);

	if (!*return_at && !moves.restores_link &&
	    (effect->writes >> layout->effects->link_register & 1))
		*return_at = OP_STATE_UNKNOWN;
	if (*return_at == OP_STATE_UNKNOWN)
		return OP_CHANGE_UNBALANCED;
	if (state->sp == OP_STATE_UNKNOWN ? !state->copy_count && !state->has_spill
					  : state->sp > *return_at)
		return OP_CHANGE_UNBALANCED;
	return moves.change;
}

void op_state_pass_call(struct op_frame_state *state, const struct op_frame_layout *layout)
{
	forget_copies(state, ~layout->effects->kept_by_calls);
	state->phase = state->phase >= OP_PHASE_PUSHING ? OP_PHASE_TO_POP : OP_PHASE_BODY;
}

/* The oldest copy that is in a frame pointer, as an enum op_user_register; else OP_USER_SP. */
static enum op_user_register frame_pointer_of(const struct op_frame_state *state,
					      const struct op_frame_layout *layout)
{
	for (unsigned i = 0; i < state->copy_count; i++)
		for (unsigned base = OP_USER_FP; base <= OP_USER_FP2; base++)
			if (state->copy_registers[i] == op_number_of(layout, base))
				return base;
	return OP_USER_SP;
}

bool op_states_agree(const struct op_frame_state *a, const struct op_frame_state *b,
		     const struct op_frame_layout *layout)
{
	if (a->saved_at[OP_SAVED_RETURN] != b->saved_at[OP_SAVED_RETURN])
		return false;
	if (a->sp == b->sp)
		return true;
	const int number = op_number_of(layout, frame_pointer_of(a, layout));
	return number != op_number_of(layout, OP_USER_SP) &&
	       value_of(a, layout, number) == value_of(b, layout, number);
}

/* Sets the rule's kind and base, and how the CFA comes from that. False if nothing leads to it. */
static bool find_cfa(const struct op_frame_state *state, const struct op_frame_layout *layout,
		     bool sp_varies, struct op_rule *rule)
{
	/* As in a compiler's tables, a rule hangs on a frame record at the top of the frame. */
	const bool has_record =
		layout->record.exists && !layout->record.floats &&
		value_of(state, layout, layout->dwarf[OP_USER_FP]) == state->saved_at[OP_SAVED_FP];
	if (has_record)
		rule->base = OP_USER_FP;
	else if (sp_varies || state->sp == OP_STATE_UNKNOWN)
		rule->base = (uint8_t)frame_pointer_of(state, layout);
	for (; rule->base < OP_USER_REGISTERS; rule->base++) {
		const int32_t offset = value_of(state, layout, layout->dwarf[rule->base]);
		if (offset != OP_STATE_UNKNOWN) {
			rule->cfa_offset = -offset;
			return true;
		}
	}
	if (!state->has_spill && state->copy_count) {
		const int number = state->copy_registers[0];
		rule->base = (uint8_t)(OP_USER_REGISTERS + number);
		rule->cfa_offset = -value_of(state, layout, number);
		return true;
	}
	rule->kind = OP_RULE_SPILLED;
	rule->base = OP_USER_SP;
	rule->cfa_offset = state->spill_at;
	rule->addend = (int16_t)-state->spill_offset;
	return state->has_spill && rule->addend == -state->spill_offset;
}

/* Makes a rule for an inner frame lead to the true caller. */
static struct op_rule through_inner_frame(struct op_rule rule, int32_t outer_at)
{
	if (!outer_at || rule.base != OP_USER_FP || rule.fp_at != -rule.cfa_offset)
		return (struct op_rule){ .kind = OP_RULE_NONE };
	rule.kind = OP_RULE_REALIGNED;
	rule.fp_at = 0;
	if (rule.fp2_at != OP_RULE_KEPT)
		rule.fp2_at = (int16_t)(rule.fp2_at + rule.cfa_offset);
	rule.cfa_offset += outer_at;
	return rule;
}

struct op_rule op_state_rule(const struct op_frame_state *state,
			     const struct op_frame_layout *layout, bool sp_varies)
{
	struct op_rule rule = op_rule_of_leaf(0);
	rule.is_derived = true;
	if (state->is_unsure || !find_cfa(state, layout, sp_varies, &rule))
		return (struct op_rule){ .kind = OP_RULE_NONE };

	int16_t *const slots[] = { &rule.return_at, &rule.fp_at, &rule.fp2_at };
	for (unsigned i = 0; i < OP_SAVED_COUNT; i++) {
		if (state->saved_at[i] == OP_STATE_UNKNOWN)
			return (struct op_rule){ .kind = OP_RULE_NONE };
		if (state->saved_at[i] <= OP_RULE_KEPT)
			return (struct op_rule){ .kind = OP_RULE_TOO_LARGE };
		if (state->saved_at[i])
			*slots[i] = (int16_t)state->saved_at[i];
	}
	return state->is_inner ? through_inner_frame(rule, state->outer_at) : rule;
}
