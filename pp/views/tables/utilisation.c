#include "pp/views/tables/utilisation.h"

#include "libop/perf/record.h"
#include "pp/profile/groups.h"

/* Of the samples that the kernel took, a report of the whole machine has at least this share. */
#define LEAST_SHARE_OF_WHOLE 0.99

/* Samples that cover this share of the CPUs' time show that all the CPUs were watched. */
#define LEAST_SHARE_OF_TIME 0.95

struct recording {
	bool has_event, has_idle;
	double sampled_seconds; /* idle or not */
	double capacity_seconds;
};

/* Our recorders watch every CPU, and have idle samples only if they watch every task. Others may
 * have been given just some of the CPUs. */
static bool watched_everything(const struct op_recording *recording, const struct recording *sums)
{
	const char *recorder = recording->recorder ? recording->recorder : "";
	if (op_text_starts_with(recorder, "oprofiled "))
		return true;
	return sums->has_idle &&
	       (op_text_starts_with(recorder, "operf ") || recording->cpu_count == 1 ||
		sums->sampled_seconds >= LEAST_SHARE_OF_TIME * sums->capacity_seconds);
}

/* Time that the kernel charged to a task and no sample saw has no mode, but is not idle. */
static bool may_be_idle(const struct op_profile *profile, const struct op_count *count)
{
	return op_profile_unknown_labels(profile, count->key.context,
					 OP_LABEL_BIT(OP_LABEL_MODE)) &&
	       strcmp(op_profile_image_name(profile, count->key.image, true),
		      OP_NAME_NOT_SAMPLED) != 0;
}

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
		recordings[context->recording].sampled_seconds += seconds;
		if (op_profile_is_idle(profile, count->key.context)) {
			recordings[context->recording].has_idle = true;
			continue;
		}
		op_tally_add(&use->busy, count->tally);
		use->busy_seconds += seconds;
		if (may_be_idle(profile, count))
			use->without_mode += count->tally.samples;
	}
}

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
	double lost = 0;
	OP_VEC_EACH(entry, &profile->ledger)
		lost += op_ledger_is_loss(entry->item) ? (double)entry->value : 0;
	const double received = (double)op_profile_ledger_total(profile, OP_LEDGER_RECEIVED);
	use->lost_many = lost > (1 - LEAST_SHARE_OF_WHOLE) * received;
	use->whole_machine = event->kernel && event->user && !use->lost_many &&
			     chosen >= LEAST_SHARE_OF_WHOLE * received;

	bool cpus_known = true;
	OP_VEC_EACH(span, &profile->spans) {
		if (!recordings[span->recording].has_event ||
		    span->end_boot_ns < span->start_boot_ns)
			continue;
		const uint32_t cpus = profile->recordings.items[span->recording].cpu_count;
		const double seconds = (double)(span->end_boot_ns - span->start_boot_ns) / 1e9;
		use->seconds += seconds;
		use->capacity_seconds += seconds * cpus;
		recordings[span->recording].capacity_seconds += seconds * cpus;
		cpus_known &= cpus > 0;
	}
	for (size_t id = 0; id < profile->recordings.count; id++)
		if (recordings[id].has_event)
			use->whole_machine &=
				watched_everything(&profile->recordings.items[id], &recordings[id]);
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
