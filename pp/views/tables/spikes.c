#include "pp/views/tables/spikes.h"

#include "libop/base/clock.h"
#include "pp/profile/groups.h"
#include "pp/profile/waits.h"

#define AROUND_NS (100 * OP_SECOND_NS)

/* A command, or one function of it. */
struct suspect {
	struct suspect_key {
		uint64_t command;  /* the address of its name, which is interned */
		uint64_t function; /* OP_NONE for the whole command */
	} key;
	const char *command;
	double during, around; /* weights */
};

struct inquiry {
	struct op_profile *profile;
	uint32_t column;
	const struct op_unusual *when;
	uint64_t from_ns, to_ns; /* the spike and the time around it */
	double around_share;     /* the spike's length, over that of the timeline around it */
	OP_TABLE(struct suspect) suspects;
};

static void inquiry_release(struct inquiry *inquiry)
{
	op_table_release(&inquiry->suspects);
}

void op_spikes_release(struct op_spikes *spikes)
{
	op_vec_release(&spikes->largest);
}

static uint64_t shared_ns(const struct inquiry *inquiry, const struct op_interval *in)
{
	const struct op_span *spans = inquiry->profile->spans.items;
	const uint64_t start_ns = OP_MAX(in->start_ns, inquiry->from_ns);
	const uint64_t end_ns = OP_MIN(in->end_ns, inquiry->to_ns);
	return spans[in->span].recording == spans[inquiry->when->span].recording &&
			       end_ns > start_ns
		       ? end_ns - start_ns
		       : 0;
}

static double weight_within(const struct inquiry *inquiry, const struct op_timed *entry,
			    uint64_t start_ns, uint64_t end_ns)
{
	return (double)op_column_weight(
		&inquiry->profile->columns.items[inquiry->column],
		op_profile_entry_within(inquiry->profile, entry, start_ns, end_ns));
}

static struct op_error *add_entry(struct inquiry *inquiry, const struct op_timed *entry)
{
	struct op_profile *profile = inquiry->profile;
	const double all = weight_within(inquiry, entry, inquiry->from_ns, inquiry->to_ns);
	const double during =
		weight_within(inquiry, entry, inquiry->when->start_ns, inquiry->when->end_ns);
	const struct op_frame_key *leaf =
		&profile->frames.items[op_profile_entry_leaf(profile, entry)].key;
	uint32_t functions[] = { OP_NONE, OP_NONE };
	OP_TRY(op_profile_function_at(profile, leaf->image, leaf->offset, &functions[1]));
	const char *command = op_profile_context_text(profile, entry->context, OP_LABEL_COMMAND);
	for (size_t i = 0; i < OP_COUNT_OF(functions); i++) {
		const struct suspect_key key = { (uintptr_t)command, functions[i] };
		struct suspect *suspect = op_table_put(&inquiry->suspects, &key);
		if (!suspect)
			return op_error_no_memory();
		suspect->command = command;
		suspect->during += during;
		suspect->around += all - during;
	}
	return NULL;
}

static double excess_of(const struct inquiry *inquiry, const struct suspect *suspect)
{
	return suspect->during - suspect->around * inquiry->around_share;
}

/* The command or function that gained most; of one command's functions, if `within` is given. */
static const struct suspect *find_gainer(const struct inquiry *inquiry,
					 const struct suspect *within)
{
	const struct suspect *best = NULL;
	OP_VEC_EACH(next, &inquiry->suspects)
		if (next->during > 0 &&
		    (!within || (next != within && next->key.command == within->key.command)) &&
		    (!best || excess_of(inquiry, next) > excess_of(inquiry, best)))
			best = next;
	return best;
}

static struct op_error *explain(struct op_profile *profile, uint32_t column, struct op_spike *spike)
{
	const struct op_unusual *when = &spike->when;
	OP_LOCAL(inquiry) inquiry = { profile, column, when,
				      .from_ns = when->start_ns - OP_MIN(when->start_ns, AROUND_NS),
				      .to_ns = when->end_ns + AROUND_NS };
	const double length_ns = (double)(when->end_ns - when->start_ns);
	double around_ns = -length_ns;
	OP_VEC_EACH(in, &profile->timeline.intervals)
		around_ns += (double)shared_ns(&inquiry, in);
	inquiry.around_share = around_ns > 0 ? length_ns / around_ns : 0;
	OP_VEC_EACH(entry, &profile->timeline.entries)
		if (op_profile_column_of(profile, entry->context) == column &&
		    shared_ns(&inquiry, &profile->timeline.intervals.items[entry->interval]) &&
		    !op_profile_is_idle(profile, entry->context))
			OP_TRY(add_entry(&inquiry, entry));

	const struct suspect *best = find_gainer(&inquiry, NULL);
	if (best && best->key.function == OP_NONE)
		best = find_gainer(&inquiry, best);
	spike->command = best ? best->command : NULL;
	spike->function = best ? (uint32_t)best->key.function : OP_NONE;
	return NULL;
}

static int compare_excesses(const void *left, const void *right)
{
	const struct op_unusual *a = left;
	const struct op_unusual *b = right;
	return a->excess != b->excess ? OP_ORDER(b->excess, a->excess)
				      : OP_ORDER(b->start_ns, a->start_ns);
}

struct op_error *op_spikes_find(struct op_profile *profile, uint32_t column, size_t most,
				struct op_spikes *spikes)
{
	OP_LOCAL(op_unusuals) all = { 0 };
	OP_TRY(op_profile_find_unusual(profile, &all));
	op_vec_sort(&all, compare_excesses);
	spikes->found = all.count;
	for (size_t i = 0; i < OP_MIN(most, all.count); i++) {
		struct op_spike spike = { .when = all.items[i] };
		OP_TRY(explain(profile, column, &spike));
		OP_TRY(op_vec_push(&spikes->largest, spike));
	}
	return NULL;
}
