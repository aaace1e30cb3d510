/* Who a sample belongs to. Its labels follow from that, and from what the host and records other
 * than samples have said: see labeller.h. Equal owners therefore have equal labels until the next
 * such record or op_engine_advance(), which the mapping cache relies on. */
#pragma once

#include "libop/model/labels.h"
#include "libop/perf/record.h"

struct op_owner {
	uint32_t pid, tid, cpu; /* UINT32_MAX if it is not known */
	enum op_cpu_mode mode;
	uint64_t cgroup; /* its id; 0 if it is not known */
};

static inline struct op_owner op_owner_of_sample(const struct op_record *record)
{
	return (struct op_owner){ record->pid, record->tid, record->sample.cpu, record->sample.mode,
				  record->sample.cgroup };
}

/* cpu_mask is all ones if CPUs are told apart, and otherwise 0. */
static inline bool op_owner_equal(struct op_owner a, struct op_owner b, uint32_t cpu_mask)
{
	return a.pid == b.pid && a.tid == b.tid && !((a.cpu ^ b.cpu) & cpu_mask) &&
	       a.mode == b.mode && a.cgroup == b.cgroup;
}
