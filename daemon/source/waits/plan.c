#include "daemon/source/waits/plan.h"

double op_wait_plan_cost_ns(struct op_wait_plan plan, const struct op_wait_load *load,
			    const struct op_wait_costs *costs)
{
	if (plan.others == OP_DETAIL_POLLED)
		return 0;
	const double other_ns =
		costs->times_ns + (plan.others == OP_DETAIL_STACKS ? costs->stack_ns : 0);
	double cost_ns = load->other_waits * other_ns;
	for (size_t i = 0; i < load->busy_count; i++)
		if (i >= plan.polled)
			cost_ns += load->busy_waits[i] *
				   (i < plan.listed ? costs->times_ns : other_ns);
	if (plan.polled)
		cost_ns += load->switches * costs->filter_ns;
	return cost_ns + load->switches * costs->listed_ns * (double)plan.listed;
}

struct op_wait_plan op_wait_plan_choose(enum op_wait_detail best, const struct op_wait_load *load,
					const struct op_wait_costs *costs, double allowed_ns)
{
	struct op_wait_plan plan;
	for (plan.others = best; plan.others != OP_DETAIL_POLLED; plan.others++)
		for (plan.polled = 0; plan.polled <= load->busy_count; plan.polled++) {
			const size_t most =
				plan.others == OP_DETAIL_STACKS ? load->busy_count : plan.polled;
			for (plan.listed = plan.polled; plan.listed <= most; plan.listed++)
				if (op_wait_plan_cost_ns(plan, load, costs) <= allowed_ns)
					return plan;
		}
	return (struct op_wait_plan){ .others = OP_DETAIL_POLLED };
}
