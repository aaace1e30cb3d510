/* The trace units (ETMv4 or ETE, one for each CPU) of the recorded machine. It reads their
 * registers from the AUXTRACE_INFO record, and says what those mean for decoding. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/base/vec.h"

/* From OP_TRACE_INTEL_PT to OP_TRACE_ARM_SPE, these are perf's numbers. */
enum op_trace_kind {
	OP_TRACE_UNDESCRIBED,
	OP_TRACE_INTEL_PT,
	OP_TRACE_INTEL_BTS,
	OP_TRACE_CORESIGHT, /* ETMv4 or ETE: the only kind that is decoded */
	OP_TRACE_ARM_SPE,
	OP_TRACE_OLD_CORESIGHT,
	OP_TRACE_OTHER,
};

struct op_trace_unit {
	uint32_t cpu;
	bool is_ete;
	uint32_t configr, idr0, idr1, idr2, idr8, devarch; /* Arm's TRCCONFIGR and so on */

	/* What those mean. A kernel at EL2 puts the thread's id where the unit looks for a virtual
	 * machine's. WFI and WFE may have atoms, as branches do, since ETMv4.3. */
	bool has_return_stack, tells_threads, has_thread_in_vmid, traces_waits;

	/* What marks its bytes among those of the other units of its sink. */
	uint8_t trace_id;
	uint32_t sink;
	bool announced; /* by the kernel, which from Linux 6.4 chooses ids as it goes */
};

/* All zeroes is empty. */
struct op_trace_units {
	enum op_trace_kind kind;
	uint32_t pmu_type;
	OP_VEC(struct op_trace_unit) list;
	bool any_announced;  /* the others' ids then mean nothing */
	uint64_t generation; /* changes with any id */
};

/* From the body of an AUXTRACE_INFO record of any kind. Only the first counts. */
OP_MUST_CHECK struct op_error *op_trace_units_read(struct op_trace_units *units,
						   struct op_cursor body);

/* From the payload of an AUX_OUTPUT_HW_ID record. */
void op_trace_units_announce(struct op_trace_units *units, uint32_t cpu, uint64_t hardware_id);

/* The first unit, if the CPU is not known. There is at least one. */
struct op_trace_unit *op_trace_unit_of(const struct op_trace_units *units, uint32_t cpu);
