#include "pp/flow/markov.h"

/* 2^32 over the golden ratio. Its multiples cover the range more evenly than any other's. */
#define GOLDEN_STEP 2654435769U

struct op_markov_state {
	uint32_t first; /* of its choices */
	uint32_t count;
	uint32_t draw;
	double weight;
};

struct op_markov_choice {
	uint32_t last_draw; /* that leads to it */
	uint32_t transition;
};

void op_markov_release(struct op_markov *chain)
{
	op_vec_release(&chain->transitions);
	op_vec_release(&chain->stack);
	op_vec_release(&chain->path);
	free(chain->states);
	free(chain->choices);
}

static void share_out_draws(struct op_markov *chain, const struct op_markov_state *state)
{
	struct op_markov_choice *choices = &chain->choices[state->first];
	double sum = 0;
	for (uint32_t i = 0; i < state->count; i++) {
		sum += chain->transitions.items[choices[i].transition].weight;
		choices[i].last_draw = (uint32_t)(OP_MIN(sum / state->weight, 1) * UINT32_MAX);
	}
}

struct op_error *op_markov_index(struct op_markov *chain, size_t state_count)
{
	free(chain->states);
	free(chain->choices);
	chain->states = calloc(state_count + 1, sizeof *chain->states);
	chain->choices = calloc(chain->transitions.count + 1, sizeof *chain->choices);
	if (!chain->states || !chain->choices)
		return op_error_no_memory();
	OP_VEC_EACH(transition, &chain->transitions)
		chain->states[transition->from + 1].first++;
	for (size_t id = 1; id < state_count; id++)
		chain->states[id].first += chain->states[id - 1].first;
	for (uint32_t id = 0; id < chain->transitions.count; id++) {
		const struct op_transition *transition = &chain->transitions.items[id];
		struct op_markov_state *state = &chain->states[transition->from];
		chain->choices[state->first + state->count++].transition = id;
		state->weight += transition->weight;
	}
	for (uint32_t id = 0; id < state_count; id++) {
		share_out_draws(chain, &chain->states[id]);
		chain->states[id].draw = id * id * GOLDEN_STEP;
	}
	return NULL;
}

static uint32_t choose(const struct op_markov *chain, struct op_markov_state *state)
{
	const struct op_markov_choice *choices = &chain->choices[state->first];
	state->draw += GOLDEN_STEP;
	return choices[OP_COUNT_LEADING(at, state->count - 1, choices[at].last_draw < state->draw)]
		.transition;
}

struct op_error *op_markov_walk(struct op_markov *chain, uint32_t state, uint32_t length)
{
	chain->path.count = 0;
	OP_TRY(op_vec_reserve(&chain->stack, length));
	OP_TRY(op_vec_reserve(&chain->path, length));
	uint32_t *const stack = chain->stack.items;
	size_t depth = 0;
	for (uint64_t cost = 0;
	     cost < length && state != OP_NO_STATE && chain->states[state].count;) {
		const uint32_t id = choose(chain, &chain->states[state]);
		const struct op_transition *transition = &chain->transitions.items[id];
		chain->path.items[chain->path.count++] = id;
		cost += transition->cost;
		if (transition->clears)
			depth = 0;
		if (transition->pushes != OP_NO_STATE)
			stack[depth++] = transition->pushes;
		state = transition->pops && depth ? stack[--depth] : transition->to;
	}
	return NULL;
}
