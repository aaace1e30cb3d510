#include "libop/engine/owner.h"

static void give(struct op_sample_labels *labels, uint32_t wanted, enum op_label_key key,
		 uint32_t value)
{
	if ((wanted & OP_LABEL_BIT(key)) && value != UINT32_MAX)
		op_sample_labels_set(labels, key, value);
}

void op_owner_label(const struct op_owner *owner, uint32_t wanted, struct op_sample_labels *labels)
{
	give(labels, wanted, OP_LABEL_TGID, owner->pid);
	give(labels, wanted, OP_LABEL_TID, owner->tid);
	give(labels, wanted, OP_LABEL_CPU, owner->cpu);
}
