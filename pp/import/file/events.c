/* Describes an event of a perf.data file as a session holds it. */
#include "pp/import/file/metadata.h"

#include <inttypes.h>

#include "libop/events/table.h"

#define PRECISE_LOW OP_PERF_FLAG(15)
#define PRECISE_HIGH OP_PERF_FLAG(16)

/* The first names that perf knows them by, which our tables do not always put first. */
static const char *const hardware_names[] = {
	"cycles",
	"instructions",
	"cache-references",
	"cache-misses",
	"branches",
	"branch-misses",
	"bus-cycles",
	"stalled-cycles-frontend",
	"stalled-cycles-backend",
	"ref-cycles",
};
static const char *const software_names[] = {
	"cpu-clock",    "task-clock",   "page-faults",      "context-switches", "cpu-migrations",
	"minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy",
};

/* On a machine with two kinds of core, the top half of a generic event's config is the PMU. */
static bool is_generic(const struct op_perf_attr *attr)
{
	return attr->type == OP_PERF_TYPE_HARDWARE || attr->type == OP_PERF_TYPE_HW_CACHE;
}

static bool append_cache_name(struct op_buffer *name, uint32_t config)
{
	OP_SCOPED(op_event_table) table = NULL;
	op_error_free(op_event_table_load("generic", &table));
	if (!table)
		return false;
	OP_VEC_EACH(event, &table->events)
		if (event->type == OP_PERF_TYPE_HW_CACHE && event->code == config) {
			op_buffer_append(name, event->names, strcspn(event->names, ","));
			return true;
		}
	return false;
}

static void append_base_name(struct op_buffer *name, const struct op_perf_attr *attr,
			     uint64_t config)
{
	if (attr->type == OP_PERF_TYPE_HARDWARE && config < OP_COUNT_OF(hardware_names))
		op_buffer_printf(name, "%s", hardware_names[config]);
	else if (attr->type == OP_PERF_TYPE_SOFTWARE && config < OP_COUNT_OF(software_names))
		op_buffer_printf(name, "%s", software_names[config]);
	else if (attr->type == OP_PERF_TYPE_RAW)
		op_buffer_printf(name, "r%" PRIx64, config);
	else if (attr->type != OP_PERF_TYPE_HW_CACHE || !append_cache_name(name, (uint32_t)config))
		op_buffer_printf(name, "type%" PRIu32 "/0x%" PRIx64 "/", attr->type, config);
}

/* perf's modifiers: those that differ from what the others before them imply. */
static void append_modifiers(struct op_buffer *name, uint64_t flags)
{
	const bool modes =
		flags & (OP_PERF_EXCLUDE_KERNEL | OP_PERF_EXCLUDE_USER | OP_PERF_EXCLUDE_HV);
	const int precise = (flags & PRECISE_LOW ? 1 : 0) + (flags & PRECISE_HIGH ? 2 : 0);
	const bool no_guest = flags & OP_PERF_EXCLUDE_GUEST;
	const bool machines = (flags & OP_PERF_EXCLUDE_HOST) || no_guest == (modes || precise);
	if (modes || precise || machines)
		op_buffer_printf(name, ":%s%s%s%.*s%s%s",
				 modes && !(flags & OP_PERF_EXCLUDE_KERNEL) ? "k" : "",
				 modes && !(flags & OP_PERF_EXCLUDE_USER) ? "u" : "",
				 modes && !(flags & OP_PERF_EXCLUDE_HV) ? "h" : "", precise, "ppp",
				 machines && !(flags & OP_PERF_EXCLUDE_HOST) ? "H" : "",
				 machines && !no_guest ? "G" : "");
}

static enum op_unit unit_of(const struct op_perf_attr *attr)
{
	if (attr->type == OP_PERF_TYPE_SOFTWARE && attr->config <= OP_PERF_SW_TASK_CLOCK)
		return OP_UNIT_NANOSECONDS;
	if (attr->type == OP_PERF_TYPE_HARDWARE && (uint32_t)attr->config == OP_PERF_HW_CPU_CYCLES)
		return OP_UNIT_CYCLES;
	if (attr->type == OP_PERF_TYPE_HARDWARE &&
	    (uint32_t)attr->config == OP_PERF_HW_INSTRUCTIONS)
		return OP_UNIT_INSTRUCTIONS;
	return OP_UNIT_EVENTS;
}

/* A tracepoint, a probe or a software event other than a clock. */
static bool is_counted_by_the_kernel(const struct op_perf_attr *attr, const char *pmu)
{
	return attr->type == OP_PERF_TYPE_TRACEPOINT || attr->type == OP_PERF_TYPE_BREAKPOINT ||
	       op_text_ends_with(pmu, "probe") ||
	       (attr->type == OP_PERF_TYPE_SOFTWARE && attr->config > OP_PERF_SW_TASK_CLOCK);
}

static void describe_periods(struct op_event *event, const struct op_perf_attr *attr,
			     enum op_period_kind kind, uint64_t first_period)
{
	if (kind == OP_PERIOD_OFF_CPU) {
		event->unit = OP_UNIT_NANOSECONDS;
		event->count = 1;
		event->weight = OP_WEIGHT_PERIOD;
	} else if (kind == OP_PERIOD_MEMBER || (attr->flags & OP_PERF_FREQ)) {
		event->frequency_hz = (uint32_t)OP_MAX(OP_MIN(attr->sample_period, UINT32_MAX), 1);
	} else {
		/* Asked for periods, the kernel samples each occurrence of what it counts itself,
		 * and gives the amount: for sched:sched_stat_runtime, nanoseconds. */
		event->count = attr->sample_period;
		if (kind == OP_PERIOD_LEADER || first_period != attr->sample_period ||
		    ((attr->sample_type & OP_PERF_SAMPLE_PERIOD) &&
		     is_counted_by_the_kernel(attr, event->pmu)))
			event->weight = OP_WEIGHT_PERIOD;
	}
}

/* The kernel's precise levels 2 and 3 ask for no skid, and 1 only for a constant one. */
static enum op_skid skid_of(const struct op_perf_attr *attr, const char *pmu)
{
	if (attr->type == OP_PERF_TYPE_SOFTWARE || is_counted_by_the_kernel(attr, pmu))
		return OP_SKID_UNKNOWN;
	return attr->flags & PRECISE_HIGH ? OP_SKID_NONE : OP_SKID_POSSIBLE;
}

struct op_event op_perf_event_describe(const struct op_metadata *metadata,
				       const struct op_perf_event *from, enum op_period_kind kind,
				       uint64_t first_period)
{
	const struct op_perf_attr *attr = &from->attr;
	const bool is_read = kind == OP_PERIOD_MEMBER;
	struct op_event event = {
		.type = attr->type < OP_PERF_TYPE_FIRST_DYNAMIC ? attr->type : OP_PERF_TYPE_RAW,
		.config = is_generic(attr) ? (uint32_t)attr->config : attr->config,
		.config1 = attr->config1,
		.kernel = !(attr->flags & OP_PERF_EXCLUDE_KERNEL),
		.user = !(attr->flags & OP_PERF_EXCLUDE_USER),
		.sampling = is_read ? OP_SAMPLING_TIMER_LED : OP_SAMPLING_OVERFLOW,
		.unit = unit_of(attr),
		.description = "imported",
	};

	const uint64_t pmu_type = is_generic(attr) ? attr->config >> 32 : attr->type;
	OP_VEC_EACH(pmu, &metadata->pmus)
		if (pmu->type == pmu_type)
			memcpy(event.pmu, pmu->name, sizeof event.pmu);
	describe_periods(&event, attr, kind, first_period);
	event.skid = is_read ? OP_SKID_UNKNOWN : skid_of(attr, event.pmu);

	OP_LOCAL(op_buffer) derived = { 0 };
	if (!from->name && op_perf_event_is_off_cpu(from)) {
		op_buffer_printf(&derived, "offcpu-time");
	} else if (!from->name &&
		   !op_simpleperf_event_name(&metadata->simpleperf, attr, &derived)) {
		append_base_name(&derived, attr, event.config);
		append_modifiers(&derived, attr->flags);
	}
	OP_SET_TEXT(event.name, "%s", from->name ? from->name : op_buffer_text(&derived));
	return event;
}
