/* Inside the engine: finds the mapped file and offset of each address in a sample or a burst, by
 * the mappings of the moment. It has the user stack unwound if the sample has a copy of it,
 * applies the image filter, and asks the host about each file that is sampled for the first
 * time. */
#pragma once

#include "libop/engine/processes.h"
#include "libop/engine/stack_demand.h"
#include "libop/unwind/unwind.h"

struct op_locator {
	struct op_processes *processes;
	struct op_space kernel;
	struct op_mapped_file *kernel_code; /* the application of kernel threads */
	struct op_mapped_file *unknown;
	struct op_mapped_file *guest;
	bool may_run_thumb;
	bool may_ask_about_kernel;
	OP_VEC(uint64_t) chain; /* of the sample being unwound */
	struct op_framed_sites *framed;
	struct op_stack_demand demand;
	OP_VEC(struct op_place) frames; /* these two are lent to the latest result */
	OP_VEC(struct op_located_branch) branches;
};

void op_locator_release(struct op_locator *locator);

/* The sample's process, as op_processes_get() gives it; NULL too if its mappings at that time are
 * not known. */
OP_MUST_CHECK struct op_error *op_locator_process(struct op_locator *locator,
						  const struct op_record *record,
						  struct op_process **out);

struct op_location {
	struct op_located located;
	bool filtered; /* the image filter leaves the sample out, and `located` is empty */
	const struct op_mapping *mapping; /* of the sampled address, if any; on loan */
	bool needs_identity;              /* the host has yet to answer about a handle */
	bool needs_rules;                 /* the stack stops short, for rules that have not come */
	uint64_t awaited;                 /* an address that they cover */
};

/* The result is on loan until the next call, or until a mapping changes. */
OP_MUST_CHECK struct op_error *op_locate(struct op_locator *locator, const struct op_record *record,
					 struct op_process *process,
					 const struct op_sample_labels *labels,
					 struct op_location *out);
OP_MUST_CHECK struct op_error *op_locate_burst(struct op_locator *locator,
					       const struct op_record *record,
					       struct op_process *process,
					       const struct op_sample_labels *labels,
					       struct op_location *out);

/* Whether the rules that a sample stopped short for have come: much quicker than locating it. */
OP_MUST_CHECK struct op_error *op_locator_has_rules(struct op_locator *locator,
						    const struct op_record *record,
						    struct op_process *process, uint64_t awaited,
						    bool *has);
