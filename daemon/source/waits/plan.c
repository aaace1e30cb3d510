#include "daemon/source/waits/plan.h"

#define FEWEST_MEASURED_RECORDS 100
#define MOST_RISE 1.25

static double wait_cost_ns(struct op_wait_plan plan, const struct op_wait_costs *costs,
			   bool is_listed, bool has_stacks)
{
	if (is_listed || plan.others != OP_DETAIL_STACKS)
		return costs->times_ns + (has_stacks ? costs->thinned_ns : 0);
	return costs->times_ns + (has_stacks ? costs->stack_ns : 0) +
	       (plan.without_chains ? 0 : costs->chain_ns);
}

double op_wait_plan_cost_ns(struct op_wait_plan plan, const struct op_wait_load *load,
			    const struct op_wait_costs *costs)
{
	if (plan.others == OP_DETAIL_POLLED)
		return 0;
	double cost_ns =
		load->other_waits * wait_cost_ns(plan, costs, false, true) +
		load->outside_waits * wait_cost_ns(plan, costs, false, !load->stacks_of_target);
	for (size_t i = plan.polled; i < load->busy_count; i++)
		cost_ns += load->busy_waits[i] *
			   wait_cost_ns(plan, costs, i < plan.listed,
					!load->stacks_of_target || i >= load->busy_outsiders);
	if (plan.polled)
		cost_ns += load->switches * costs->filter_ns;
	return cost_ns + load->switches * costs->listed_ns * (double)plan.listed;
}

struct choice {
	const struct op_wait_load *load;
	const struct op_wait_costs *costs;
	struct op_wait_allowance allowed;
};

/* Lists as few threads as will do, and at most so many. */
static bool list_threads(const struct choice *choice, size_t most, double allowed_ns,
			 struct op_wait_plan *plan)
{
	for (plan->listed = plan->polled; plan->listed <= most; plan->listed++)
		if (op_wait_plan_cost_ns(*plan, choice->load, choice->costs) <= allowed_ns)
			return true;
	return false;
}

/* With from `fewest` to `most` threads polled. */
static bool choose_detail(const struct choice *choice, enum op_wait_detail best, size_t fewest,
			  size_t most, struct op_wait_plan *plan)
{
	const struct op_wait_load *load = choice->load;
	*plan = (struct op_wait_plan){ .others = OP_DETAIL_STACKS };
	for (plan->polled = fewest; best == OP_DETAIL_STACKS && plan->polled <= most;
	     plan->polled++) {
		plan->without_chains = false;
		if (list_threads(choice, load->busy_count, choice->allowed.full_ns, plan))
			return true;
		/* Without this, all would step down to times, which has no chains either. */
		plan->without_chains = true;
		if (load->stacks_of_target &&
		    list_threads(choice, load->busy_count, choice->allowed.reduced_ns, plan))
			return true;
	}
	*plan = (struct op_wait_plan){ .others = OP_DETAIL_TIMES };
	for (plan->polled = fewest; plan->polled <= most; plan->polled++)
		if (list_threads(choice, plan->polled, choice->allowed.reduced_ns, plan))
			return true;
	return false;
}

struct op_wait_plan op_wait_plan_choose(enum op_wait_detail best, const struct op_wait_load *load,
					const struct op_wait_costs *costs,
					struct op_wait_allowance allowed)
{
	const struct choice choice = { load, costs, allowed };
	struct op_wait_plan plan;
	for (size_t polled = load->busy_outsiders;
	     best != OP_DETAIL_POLLED && polled <= load->busy_count; polled++)
		if (choose_detail(&choice, best, polled == load->busy_outsiders ? 0 : polled,
				  polled, &plan))
			return plan;
	return (struct op_wait_plan){ .others = OP_DETAIL_POLLED };
}

double op_wait_reading_cost_ns(double estimate_ns, double spent_ns, double records)
{
	if (records < FEWEST_MEASURED_RECORDS)
		return estimate_ns;
	const double latest_ns = spent_ns / records;
	return estimate_ns > 0 && latest_ns > estimate_ns * MOST_RISE ? estimate_ns * MOST_RISE
								      : latest_ns;
}
