/* Who a sample belongs to, and the labels that follow from that. This is the one place where a
 * label gets its value: the rest of the engine carries and compares labels without naming a key.
 *
 * A value may depend on the owner, and on what records other than samples have said. Equal owners
 * therefore have equal labels until the next such record, which the mapping cache relies on.
 * Owners differ by CPU only under --separate=cpu, so a key whose value depends on the CPU must have
 * OP_SEPARATE_CPU. */
#pragma once

#include "libop/model/labels.h"
#include "libop/perf/record.h"

/* What is not known is UINT32_MAX. */
struct op_owner {
	uint32_t pid, tid, cpu;
	enum op_cpu_mode mode;
};

static inline struct op_owner op_owner_of_sample(const struct op_record *record)
{
	return (struct op_owner){ record->pid, record->tid, record->sample.cpu,
				  record->sample.mode };
}

/* cpu_mask is all ones if CPUs are told apart, and otherwise 0. */
static inline bool op_owner_equal(struct op_owner a, struct op_owner b, uint32_t cpu_mask)
{
	return a.pid == b.pid && a.tid == b.tid && !((a.cpu ^ b.cpu) & cpu_mask) &&
	       a.mode == b.mode;
}

static inline void op_owner_give(struct op_sample_labels *labels, uint32_t wanted,
				 enum op_label_key key, uint32_t value)
{
	if ((wanted & OP_LABEL_BIT(key)) && value != UINT32_MAX)
		op_sample_labels_set(labels, key, value);
}

/* Adds the owner's labels to an empty set, as far as their keys are in the mask `wanted`. */
static inline void op_owner_label(const struct op_owner *owner, uint32_t wanted,
				  struct op_sample_labels *labels)
{
	op_owner_give(labels, wanted, OP_LABEL_TGID, owner->pid);
	op_owner_give(labels, wanted, OP_LABEL_TID, owner->tid);
	op_owner_give(labels, wanted, OP_LABEL_CPU, owner->cpu);
}
