#include "libop/model/wait_kind.h"

const char *const op_wait_kind_names[OP_WAIT_KIND_COUNT] = {
	[OP_WAIT_KIND_UNKNOWN] = "unknown", [OP_WAIT_KIND_CPU] = "cpu",
	[OP_WAIT_KIND_DISK] = "disk",       [OP_WAIT_KIND_LOCK] = "lock",
	[OP_WAIT_KIND_SLEEP] = "sleep",
};

struct op_event op_wait_event(uint64_t threshold_ns)
{
	return (struct op_event){ .name = OP_EVENT_NAME_WAIT,
				  .count = threshold_ns,
				  .weight = OP_WEIGHT_PERIOD,
				  .kernel = true,
				  .user = true,
				  .sampling = OP_SAMPLING_WAITS,
				  .unit = OP_UNIT_NANOSECONDS,
				  .description = "Time that threads spent off a CPU" };
}

enum op_wait_kind op_wait_kind_of_labels(const struct op_labels *labels, uint32_t set)
{
	struct op_label label;
	if (op_labels_find(labels, set, OP_LABEL_WAIT, &label) && label.text)
		for (enum op_wait_kind kind = 0; kind < OP_WAIT_KIND_COUNT; kind++)
			if (!strcmp(label.text, op_wait_kind_names[kind]))
				return kind;
	return OP_WAIT_KIND_UNKNOWN;
}
