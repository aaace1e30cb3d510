#include "pp/import/trace/packets/units.h"

#include <inttypes.h>

#define MAGIC_ETM3 UINT64_C(0x3030303030303030)
#define MAGIC_ETM4 UINT64_C(0x4040404040404040)
#define MAGIC_ETE UINT64_C(0x5050505050505050)

enum {
	NEWEST_VERSION = 2,
	VERSION_0_REGISTERS = 7,
	TRACE_ID_MASK = 0x7f
};

/* From version 1 a unit says how many registers it has, and later ones may be added. */
static struct op_trace_unit take_unit(struct op_cursor *in, uint64_t version, bool is_ete)
{
	struct op_trace_unit unit = { .cpu = (uint32_t)op_cursor_u64(in), .is_ete = is_ete };
	const uint64_t count = version ? op_cursor_u64(in) : VERSION_0_REGISTERS;
	struct op_cursor registers =
		op_cursor_split(in, OP_MIN(count, UINT16_MAX) * sizeof(uint64_t));
	unit.configr = (uint32_t)op_cursor_u64(&registers);
	unit.trace_id = op_cursor_u64(&registers) & TRACE_ID_MASK;
	unit.idr0 = (uint32_t)op_cursor_u64(&registers);
	unit.idr1 = (uint32_t)op_cursor_u64(&registers);
	unit.idr2 = (uint32_t)op_cursor_u64(&registers);
	unit.idr8 = (uint32_t)op_cursor_u64(&registers);
	op_cursor_u64(&registers); /* TRCAUTHSTATUS */
	if (is_ete)
		unit.devarch = (uint32_t)op_cursor_u64(&registers);
	unit.has_return_stack = unit.configr & 1 << 12;
	unit.has_thread_in_vmid = unit.configr & (1 << 7 | 1 << 15);
	unit.tells_threads = unit.has_thread_in_vmid || unit.configr & 1 << 6;
	unit.traces_waits = unit.idr2 >> 31 && (is_ete || (unit.idr1 >> 4 & 0xf) >= 3);
	if (registers.failed)
		op_cursor_fail(in);
	return unit;
}

struct op_error *op_trace_units_read(struct op_trace_units *units, struct op_cursor body)
{
	if (units->kind != OP_TRACE_UNDESCRIBED)
		return NULL;
	const uint32_t type = op_cursor_u32(&body);
	units->kind = type && type <= OP_TRACE_ARM_SPE ? (enum op_trace_kind)type : OP_TRACE_OTHER;
	if (units->kind != OP_TRACE_CORESIGHT)
		return NULL;
	op_cursor_u32(&body);
	const uint64_t version = op_cursor_u64(&body);
	const uint64_t type_and_count = op_cursor_u64(&body);
	op_cursor_u64(&body); /* whether it is a snapshot, which each chunk says too */
	units->pmu_type = (uint32_t)(type_and_count >> 32);

	for (uint32_t left = (uint32_t)type_and_count; left && !body.failed; left--) {
		const uint64_t magic = op_cursor_u64(&body);
		if (!body.failed &&
		    (version > NEWEST_VERSION || (magic != MAGIC_ETM4 && magic != MAGIC_ETE))) {
			units->kind = magic == MAGIC_ETM3 ? OP_TRACE_OLD_CORESIGHT : OP_TRACE_OTHER;
			return NULL;
		}
		OP_TRY(op_vec_push(&units->list, take_unit(&body, version, magic == MAGIC_ETE)));
	}
	if (body.failed || !units->list.count)
		return op_error_suggest(
			op_error_new("its description of the trace units is damaged"),
			"copy it again");
	return NULL;
}

struct op_trace_unit *op_trace_unit_of(const struct op_trace_units *units, uint32_t cpu)
{
	OP_VEC_EACH(unit, &units->list)
		if (unit->cpu == cpu)
			return unit;
	return units->list.items;
}

/* The id is in bits 0 to 7, the sink (from Linux 6.12) in 8 to 39, and a version from 60. */
void op_trace_units_announce(struct op_trace_units *units, uint32_t cpu, uint64_t hardware_id)
{
	struct op_trace_unit *unit = op_trace_unit_of(units, cpu);
	const uint8_t trace_id = hardware_id & TRACE_ID_MASK;
	const uint32_t sink = (uint32_t)(hardware_id >> 8);
	if (!unit || unit->cpu != cpu || hardware_id >> 60 ||
	    (unit->announced && unit->trace_id == trace_id && unit->sink == sink))
		return;
	unit->trace_id = trace_id;
	unit->sink = sink;
	unit->announced = units->any_announced = true;
	units->generation++;
}
