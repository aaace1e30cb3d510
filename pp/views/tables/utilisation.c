#include "pp/views/tables/utilisation.h"

#include "pp/profile/groups.h"

/* Of the samples that the kernel took, a report of the whole machine has at least this share. */
#define LEAST_SHARE_OF_WHOLE 0.99

struct recording {
	bool has_event, has_idle;
};

/* 0 if the event does not tell. */
static double seconds_of(const struct op_profile *profile, const struct op_count *count,
			 uint32_t *cpu_khz)
{
	const struct op_profile_context *context = &profile->contexts.items[count->key.context];
	const uint32_t khz = profile->recordings.items[context->recording].cpu_khz;
	const double period = (double)count->tally.period;
	if (context->event->unit == OP_UNIT_NANOSECONDS)
		return period / 1e9;
	if (context->event->unit != OP_UNIT_CYCLES || !khz)
		return 0;
	*cpu_khz = khz;
	return period / (khz * 1e3);
}

static void add_up(const struct op_profile *profile, struct recording *recordings,
		   struct op_utilisation *use)
{
	OP_VEC_EACH(count, &profile->counts) {
		const struct op_profile_context *context =
			&profile->contexts.items[count->key.context];
		if (context->column != use->column)
			continue;
		const double seconds = seconds_of(profile, count, &use->cpu_khz);
		if (op_profile_is_idle(profile, count->key.context)) {
			recordings[context->recording].has_idle = true;
			continue;
		}
		op_tally_add(&use->busy, count->tally);
		use->busy_seconds += seconds;
		if (op_profile_unknown_labels(profile, count->key.context,
					      OP_LABEL_BIT(OP_LABEL_MODE)))
			use->without_mode += count->tally.samples;
	}
}

/* Only a recording of the whole machine can have idle samples. */
static void measure_time(const struct op_profile *profile, struct recording *recordings,
			 struct op_utilisation *use)
{
	const struct op_event *event =
		op_column_event(profile, &profile->columns.items[use->column]);
	OP_VEC_EACH(context, &profile->contexts)
		recordings[context->recording].has_event |=
			!strcmp(context->event->name, event->name) &&
			context->event->count == event->count &&
			context->event->frequency_hz == event->frequency_hz;
	double chosen = 0;
	OP_VEC_EACH(column, &profile->columns)
		chosen += (double)column->total.samples;
	use->whole_machine = event->kernel && event->user &&
			     chosen >= LEAST_SHARE_OF_WHOLE * (double)op_profile_ledger_total(
								      profile, OP_LEDGER_RECEIVED);

	bool cpus_known = true;
	OP_VEC_EACH(span, &profile->spans) {
		if (!recordings[span->recording].has_event ||
		    span->end_boot_ns < span->start_boot_ns)
			continue;
		const uint32_t cpus = profile->recordings.items[span->recording].cpu_count;
		const double seconds = (double)(span->end_boot_ns - span->start_boot_ns) / 1e9;
		use->seconds += seconds;
		use->capacity_seconds += seconds * cpus;
		use->whole_machine &= recordings[span->recording].has_idle;
		cpus_known &= cpus > 0;
	}
	if (!cpus_known)
		use->capacity_seconds = 0;
}

struct op_error *op_utilisation_find(const struct op_profile *profile, struct op_utilisation *out)
{
	for (uint32_t column = 0; column < profile->columns.count; column++) {
		OP_AUTO_FREE struct recording *recordings =
			calloc(profile->recordings.count + 1, sizeof *recordings);
		if (!recordings)
			return op_error_no_memory();
		struct op_utilisation use = { .column = column };
		add_up(profile, recordings, &use);
		measure_time(profile, recordings, &use);
		if (!column || use.busy_seconds > out->busy_seconds)
			*out = use;
	}
	return NULL;
}
