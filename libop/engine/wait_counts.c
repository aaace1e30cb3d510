#include "libop/engine/wait_counts.h"

enum {
	MOST_QUEUED = 8192
};

static void drop_places(struct op_wait_counts *counts, struct op_wait_part *part)
{
	op_held_place_assign(counts->places, &part->place, NULL);
	op_held_place_assign(counts->places, &part->waker, NULL);
	op_held_place_assign(counts->places, &part->cpu_holder, NULL);
}

void op_wait_counts_release(struct op_wait_counts *counts)
{
	OP_VEC_EACH(part, &counts->queue)
		drop_places(counts, part);
	op_vec_release(&counts->queue);
}

static struct op_error *describe_party(struct op_tallies *tallies,
				       const struct op_held_place *place, struct op_party *out)
{
	*out = (struct op_party){ { OP_NONE, OP_NONE }, OP_NONE, OP_NONE };
	if (!place)
		return NULL;
	out->thread = place->thread;
	struct op_located located = op_held_place_located(place);
	if (!place->has_address)
		located.frame_count = 0;
	return op_tallies_intern(tallies, &located, &out->context, &out->leaf);
}

static void set_kind(struct op_located *located, enum op_wait_kind kind)
{
	op_sample_labels_set_text(&located->labels, OP_LABEL_WAIT, op_wait_kind_names[kind]);
}

static struct op_error *add_row(struct op_tallies *tallies, const struct op_wait_part *part,
				struct op_located *located)
{
	struct op_wait row = part->row;
	row.stack_end = (uint16_t)located->stack_end;
	row.waiter.thread = part->place->thread;
	set_kind(located, part->kind);
	OP_TRY(op_tallies_intern(tallies, located, &row.waiter.context, &row.waiter.leaf));
	OP_TRY(describe_party(tallies, part->waker, &row.waker));
	OP_TRY(describe_party(tallies, part->cpu_holder, &row.cpu_holder));
	return op_vec_push(&tallies->session.timeline.waits, row);
}

static struct op_error *count_time(struct op_tallies *tallies, struct op_located *located,
				   enum op_wait_kind kind, uint64_t time_ns)
{
	if (!time_ns)
		return NULL;
	set_kind(located, kind);
	located->tally.period = time_ns;
	return op_tallies_count(tallies, located);
}

static struct op_error *count(struct op_wait_counts *counts, const struct op_wait_part *part)
{
	struct op_tallies *tallies = counts->tallies;
	if (part->place->filtered)
		return op_tallies_note(tallies, counts->places->event, OP_LEDGER_FILTERED_IMAGE,
				       part->samples);
	struct op_located located = op_held_place_located(part->place);
	located.tally.samples = part->samples;
	located.untimed = part->is_long || part->untimed;
	OP_TRY(count_time(tallies, &located, part->kind, part->blocked_ns));
	OP_TRY(count_time(tallies, &located, OP_WAIT_KIND_CPU, part->runnable_ns));
	return part->is_long ? add_row(tallies, part, &located) : NULL;
}

static bool is_ready(const struct op_wait_part *part)
{
	return op_held_place_is_ready(part->place) &&
	       (!part->waker || op_held_place_is_ready(part->waker)) &&
	       (!part->cpu_holder || op_held_place_is_ready(part->cpu_holder));
}

struct op_error *op_wait_counts_add(struct op_wait_counts *counts, const struct op_wait_part *part)
{
	struct op_held_place *const all[] = { part->place, part->waker, part->cpu_holder };
	for (size_t i = 0; i < OP_COUNT_OF(all); i++)
		if (all[i])
			OP_TRY(op_held_place_locate(counts->places, all[i]));
	if (is_ready(part) || counts->queue.count == MOST_QUEUED)
		return count(counts, part);
	OP_TRY(op_vec_push(&counts->queue, *part));
	for (size_t i = 0; i < OP_COUNT_OF(all); i++)
		if (all[i])
			all[i]->references++;
	return NULL;
}

struct op_error *op_wait_counts_retry(struct op_wait_counts *counts, uint64_t give_up_ns)
{
	struct op_error *err = NULL;
	size_t kept = 0;
	OP_VEC_EACH(part, &counts->queue) {
		if (err || (part->time_ns >= give_up_ns && !is_ready(part))) {
			counts->queue.items[kept++] = *part;
			continue;
		}
		err = count(counts, part);
		drop_places(counts, part);
	}
	counts->queue.count = kept;
	if (!kept)
		op_vec_release(&counts->queue);
	return err;
}

bool op_wait_counts_has_up_to(const struct op_wait_counts *counts, uint64_t time_ns)
{
	OP_VEC_EACH(part, &counts->queue)
		if (part->time_ns <= time_ns)
			return true;
	return false;
}
