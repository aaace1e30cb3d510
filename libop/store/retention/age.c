#include "libop/store/retention/age.h"

#include "libop/base/clock.h"

#define MINUTE UINT64_C(60)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define WEEK (7 * DAY)
#define EVER UINT64_MAX

static const uint64_t widths[] = { MINUTE, HOUR, DAY, WEEK, 4 * WEEK, EVER };

/* By pressure: up to what age, in seconds, spans have each width but the last. */
static const uint64_t age_limits[][OP_COUNT_OF(widths) - 1] = {
	{ 2 * HOUR, 2 * DAY, EVER, EVER, EVER },
	{ 30 * MINUTE, DAY, 2 * WEEK, 12 * WEEK, EVER },
	{ 10 * MINUTE, 6 * HOUR, WEEK, 4 * WEEK, 52 * WEEK },
	{ 5 * MINUTE, 2 * HOUR, 2 * DAY, 2 * WEEK, 8 * WEEK },
};

/* At this pressure each recording becomes one span, and old recordings are merged. */
#define JOIN_ALL_PRESSURE (OP_MOST_PRESSURE - 1)
_Static_assert(OP_COUNT_OF(age_limits) == JOIN_ALL_PRESSURE, "each lower pressure has its limits");

struct ageing {
	const struct op_manifest *exact;
	const struct op_age_rules *rules;
	struct op_aged *out;
	struct op_ids *buckets;
	uint64_t *ages; /* by exact span: seconds from its end to the session's */
};

void op_aged_release(struct op_aged *aged)
{
	op_manifest_release(&aged->manifest);
	op_vec_release(&aged->ages);
	aged->renamed = false;
}

static uint64_t wall_ns(const struct op_span *span, uint64_t boot_ns)
{
	return boot_ns + (uint64_t)span->wall_offset_ns;
}

static uint64_t seconds_between(uint64_t earlier_ns, uint64_t later_ns)
{
	return later_ns > earlier_ns ? (later_ns - earlier_ns) / OP_SECOND_NS : 0;
}

/* Within a recording age goes by boot time, which never jumps. Between recordings it goes by the
 * wall clock if both had one, and otherwise only the time recorded counts. */
static void find_ages(const struct op_session *head, uint64_t *ages)
{
	const struct op_span *last = NULL; /* of the recording at hand */
	uint64_t last_age = 0;
	for (size_t i = head->spans.count; i--;) {
		const struct op_span *span = &head->spans.items[i];
		if (last && last->recording != span->recording) {
			const struct op_span *next = span + 1;
			last_age +=
				span->wall_clock_set && last->wall_clock_set
					? seconds_between(wall_ns(span, span->end_boot_ns),
							  wall_ns(last, last->end_boot_ns))
					: seconds_between(next->start_boot_ns, last->end_boot_ns);
			last = NULL;
		}
		last = last ? last : span;
		ages[i] = last_age + seconds_between(span->end_boot_ns, last->end_boot_ns);
	}
}

static uint64_t width_at(const struct op_age_rules *rules, uint64_t age)
{
	if (rules->only)
		return MINUTE;
	if (rules->pressure >= JOIN_ALL_PRESSURE)
		return EVER;
	const uint64_t *limits = age_limits[rules->pressure];
	size_t step = 0;
	while (step < OP_COUNT_OF(age_limits[0]) && age >= limits[step])
		step++;
	return widths[step];
}

/* Whether the exact span `next` joins the one before it. */
static bool joins(const struct ageing *ageing, size_t next)
{
	const struct op_age_rules *rules = ageing->rules;
	const struct op_span *later = &ageing->exact->head.spans.items[next];
	const struct op_span *span = later - 1;
	if (later->recording != span->recording ||
	    (rules->only &&
	     (rules->only->items[next] == OP_NONE || rules->only->items[next - 1] == OP_NONE)))
		return false;
	const uint64_t width = width_at(rules, ageing->ages[next]);
	if (width == EVER)
		return true;

	/* A span across a gap would shut out the missing flushes, which another copy may have. */
	return later->first_sequence == span->last_sequence + 1 &&
	       wall_ns(span, span->start_boot_ns) / OP_SECOND_NS / width ==
		       wall_ns(later, later->start_boot_ns) / OP_SECOND_NS / width;
}

static struct op_error *add_run(struct ageing *ageing, size_t first)
{
	const struct op_session *head = &ageing->exact->head;
	struct op_span span = head->spans.items[first];
	size_t end = first + 1;
	for (; end < head->spans.count && joins(ageing, end); end++)
		op_span_extend(&span, &head->spans.items[end]);
	uint32_t id = 0;
	OP_TRY(op_session_copy_span(&ageing->out->manifest.head, head, span, &id));
	for (size_t i = first; i < end; i++)
		ageing->buckets->items[i] = id;
	return op_vec_push(&ageing->out->ages, ageing->ages[end - 1]);
}

static bool same_text(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

static bool are_alike(const struct op_recording *a, const struct op_recording *b)
{
	return a->separate == b->separate && !a->stack_depth == !b->stack_depth &&
	       same_text(a->hostname, b->hostname) && same_text(a->architecture, b->architecture) &&
	       same_text(a->cpu_type, b->cpu_type);
}

/* A merged recording has one span, in wall-clock time, with as many flushes as went into it. */
static void merge_times(struct op_span *merged, const struct op_span *span)
{
	merged->start_boot_ns = OP_MIN(merged->start_boot_ns, wall_ns(span, span->start_boot_ns));
	merged->end_boot_ns = OP_MAX(merged->end_boot_ns, wall_ns(span, span->end_boot_ns));
	merged->wall_clock_set &= span->wall_clock_set;
	merged->last_sequence += span->last_sequence - span->first_sequence + 1;
	merged->last_sequence %= OP_MOST_SEQUENCE;
}

static struct op_error *add_part(struct op_manifest *manifest, struct op_part part)
{
	struct op_part *last =
		manifest->parts.count ? &manifest->parts.items[manifest->parts.count - 1] : NULL;
	if (!last || last->span != part.span ||
	    !op_flush_range_same_recording(&last->range, &part.range) ||
	    last->range.last + 1 != part.range.first)
		return op_vec_push(&manifest->parts, part);
	last->range.last = part.range.last;
	return NULL;
}

/* Makes one recording of all those below `kept` that are like that of the span `first`. */
static struct op_error *add_merged(struct ageing *ageing, size_t first, uint32_t kept)
{
	const struct op_session *head = &ageing->exact->head;
	struct op_manifest *manifest = &ageing->out->manifest;
	struct op_recording merged = head->recordings.items[head->spans.items[first].recording];
	struct op_span span = { .start_boot_ns = UINT64_MAX, .wall_clock_set = true };
	const uint32_t id = (uint32_t)manifest->head.spans.count;
	OP_LOCAL(op_buffer) name = { 0 };
	uint64_t age = 0;
	for (size_t i = first; i < head->spans.count && head->spans.items[i].recording < kept;
	     i++) {
		const struct op_span *part = &head->spans.items[i];
		if (!are_alike(&merged, &head->recordings.items[part->recording]))
			continue;
		const struct op_flush_range range = op_flush_range_of(head, part);
		op_buffer_append(&name, &range.uuid, sizeof range.uuid);
		op_buffer_le64(&name, range.last);
		OP_TRY(add_part(manifest, (struct op_part){ range, id }));
		merge_times(&span, part);
		ageing->buckets->items[i] = id;
		age = ageing->ages[i];
	}
	OP_TRY(op_buffer_check(&name));
	const struct op_digest digest = op_digest_of(name.bytes, name.size);
	memcpy(&merged.uuid, &digest, sizeof merged.uuid);
	merged.boot_id = (struct op_uuid){ 0 };
	OP_TRY(op_session_add_recording(&manifest->head, &merged, &span.recording));
	uint32_t added = 0;
	OP_TRY(op_session_add_span(&manifest->head, &span, &added));
	if (added != id) /* a stored recording has the UUID that was made here */
		return op_format_malformed();
	ageing->out->renamed = true;
	return op_vec_push(&ageing->out->ages, age);
}

/* The first recording that is not merged. Half go at once, since merging rewrites every file. */
static uint32_t first_kept(const struct ageing *ageing)
{
	const struct op_age_rules *rules = ageing->rules;
	const size_t count = ageing->exact->head.recordings.count;
	const size_t most = rules->pressure >= JOIN_ALL_PRESSURE ? 2 : rules->most_recordings;
	return rules->most_recordings && count > most ? (uint32_t)(count - most / 2) : 0;
}

static bool has_later_alike(const struct op_session *head, uint32_t recording, uint32_t kept)
{
	for (uint32_t other = recording + 1; other < kept; other++)
		if (are_alike(&head->recordings.items[recording], &head->recordings.items[other]))
			return true;
	return false;
}

/* Parts from earlier checkpoints are older than the new ones, and are forgotten first. */
static struct op_error *carry_parts(const struct ageing *ageing)
{
	struct op_manifest *manifest = &ageing->out->manifest;
	const size_t old = ageing->exact->parts.count;
	OP_TRY(op_vec_reserve(&manifest->parts, old));
	op_vec_splice(&manifest->parts, 0, 0, old);
	for (size_t i = 0; i < old; i++) {
		manifest->parts.items[i] = ageing->exact->parts.items[i];
		manifest->parts.items[i].span =
			ageing->buckets->items[manifest->parts.items[i].span];
	}
	if (ageing->out->renamed && manifest->parts.count > ageing->rules->most_parts)
		op_vec_splice(&manifest->parts, 0,
			      manifest->parts.count - ageing->rules->most_parts, 0);
	return NULL;
}

struct op_error *op_age(const struct op_manifest *exact, const struct op_age_rules *rules,
			struct op_aged *out, struct op_ids *buckets)
{
	OP_AUTO_FREE uint64_t *ages = calloc(exact->head.spans.count + 1, sizeof *ages);
	if (!ages)
		return op_error_no_memory();
	find_ages(&exact->head, ages);
	struct ageing ageing = { exact, rules, out, buckets, ages };
	OP_TRY(op_ids_reset(buckets, exact->head.spans.count));
	const uint32_t kept = first_kept(&ageing);
	for (size_t i = 0; i < buckets->count; i++)
		if (buckets->items[i] == OP_NONE)
			OP_TRY(has_later_alike(&exact->head, exact->head.spans.items[i].recording,
					       kept)
				       ? add_merged(&ageing, i, kept)
				       : add_run(&ageing, i));
	return carry_parts(&ageing);
}
