#include "libop/engine/held_places.h"

#include "libop/base/clock.h"

/* An ended process is forgotten after a quarter of a second at the soonest. */
#define MOST_UNLOCATED_NS (200 * OP_MILLISECOND_NS)
#define USUAL_RECORD_BYTES ((size_t)640) /* with 40 frames, and no stack bytes */
#define MOST_UNLOCATED_BYTES (1 << 20)
#define MOST_RETRY_BYTES (4 << 20)

#define LIST_ADD(list, place) \
	((place)->position = (uint32_t)(list)->count, (list)->items[(list)->count++] = (place))

#define LIST_REMOVE(list, place)                                            \
	((list)->items[(place)->position] = (list)->items[--(list)->count], \
	 (list)->items[(place)->position]->position = (place)->position)

static void *take_block(struct op_spare_blocks *spares, size_t size)
{
	return spares->count ? spares->items[--spares->count] : malloc(size);
}

static void give_back(struct op_spare_blocks *spares, void *block)
{
	if (spares->count < OP_COUNT_OF(spares->items))
		spares->items[spares->count++] = block;
	else
		free(block);
}

static void spares_release(struct op_spare_blocks *spares)
{
	while (spares->count)
		free(spares->items[--spares->count]);
}

void op_held_places_release(struct op_held_places *places)
{
	spares_release(&places->spare_places);
	spares_release(&places->spare_records);
	op_shared_stacks_release(&places->stacks);
	op_vec_release(&places->unlocated);
	op_vec_release(&places->located);
	op_mapped_file_free(places->no_stack);
}

static void set_bytes(struct op_held_places *places, struct op_held_place *place, size_t bytes)
{
	places->unlocated_bytes += bytes - place->bytes;
	place->bytes = bytes;
}

static void drop_record(struct op_held_places *places, struct op_held_place *place)
{
	if (place->record && place->bytes == USUAL_RECORD_BYTES)
		give_back(&places->spare_records, place->record);
	else
		free(place->record);
	place->record = NULL;
	set_bytes(places, place, 0);
}

/* In place of the one that it has, which `record` may point into. False without memory. */
static bool copy_record(struct op_held_places *places, struct op_held_place *place,
			const struct op_record *record)
{
	const size_t size = OP_MAX(op_record_size(record), USUAL_RECORD_BYTES);
	struct op_record *copy = size == USUAL_RECORD_BYTES
					 ? take_block(&places->spare_records, size)
					 : malloc(size);
	if (!copy)
		return false;
	op_record_copy(copy, record);
	if (place->record)
		drop_record(places, place);
	place->record = copy;
	set_bytes(places, place, size);
	return true;
}

/* Leaves the kernel's frames, and so many of the user's. */
static void cut_user_side(struct op_sample_record *sample, uint32_t frames)
{
	uint32_t length = 0;
	while (length < sample->chain_length && sample->chain[length] != OP_CHAIN_USER)
		length++;
	sample->chain_length = OP_MIN(sample->chain_length, frames ? length + 1 + frames : length);
	sample->user = NULL;
}

struct op_held_place *op_held_place_new(struct op_held_places *places,
					const struct op_record *record)
{
	struct op_record own = *record;
	own.sample.event = places->event;
	own.sample.branch_count = 0;
	if (own.sched.flags & OP_SCHED_IN_INTERRUPT) /* the user code is only a bystander */
		cut_user_side(&own.sample, 0);
	else if (!places->locator->processes->config->stack_depth)
		cut_user_side(&own.sample, 1);
	if (!own.sample.ip)
		own.sample = (struct op_sample_record){ .event = places->event,
							.cpu = own.sample.cpu,
							.mode = OP_MODE_OTHER,
							.cgroup = own.sample.cgroup };

	struct op_error *err = op_vec_reserve(&places->unlocated, 1);
	if (err) {
		op_error_free(err);
		return NULL;
	}
	struct op_held_place *place = take_block(&places->spare_places, sizeof *place);
	if (!place)
		return NULL;
	*place = (struct op_held_place){ .references = 1,
					 .has_address = own.sample.ip,
					 .thread = { own.pid, own.tid } };
	if (!copy_record(places, place, &own)) {
		free(place);
		return NULL;
	}
	LIST_ADD(&places->unlocated, place);
	return place;
}

static void drop_location(struct op_held_place *place)
{
	op_shared_stack_free(place->stack);
	op_mapped_file_free(place->located.application);
}

static void drop_retry(struct op_held_place *place)
{
	if (place->retry)
		op_unwind_queued_release(place->retry);
	free(OP_MOVE(place->retry));
}

static void drop_place(struct op_held_places *places, struct op_held_place *place)
{
	drop_location(place);
	drop_retry(place);
	drop_record(places, place);
	if (place->is_located)
		LIST_REMOVE(&places->located, place);
	else
		LIST_REMOVE(&places->unlocated, place);
	give_back(&places->spare_places, place);
}

void op_held_place_assign(struct op_held_places *places, struct op_held_place **owner,
			  struct op_held_place *place)
{
	if (place)
		place->references++;
	if (*owner && !--(*owner)->references)
		drop_place(places, *owner);
	*owner = place;
}

/* The record becomes one that borrows nothing. */
static struct op_error *end_loan(struct op_held_places *places, struct op_held_place *place)
{
	if (!(place->record->sched.flags & OP_SCHED_STACK_LENT) || !place->record->sample.user)
		return NULL;
	struct op_record own = *place->record;
	own.sched.flags &= (uint16_t)~OP_SCHED_STACK_LENT;
	if (copy_record(places, place, &own))
		return NULL;
	place->record->sample.user = NULL;
	return op_error_no_memory();
}

/* Locating. */

static struct op_error *keep_location(struct op_held_places *places, struct op_held_place *place,
				      const struct op_location *location)
{
	const struct op_located *located = &location->located;
	const struct op_place nowhere = { .code = places->no_stack };
	struct op_shared_stack *stack =
		op_shared_stack_of(&places->stacks, place->has_address ? located->frames : &nowhere,
				   located->frame_count);
	if (!stack)
		return op_error_no_memory();
	op_mapped_file_hold(located->application);
	drop_location(place);
	place->stack = stack;
	place->located = *located;
	place->located.frames = stack->frames;
	place->located.has_stack = true;
	place->filtered = location->filtered;
	return NULL;
}

static struct op_error *finish(struct op_held_places *places, struct op_held_place *place)
{
	OP_TRY(op_vec_reserve(&places->located, 1));
	LIST_REMOVE(&places->unlocated, place);
	LIST_ADD(&places->located, place);
	drop_retry(place);
	drop_record(places, place);
	place->is_located = true;
	return NULL;
}

static struct op_error *label(struct op_held_places *places, const struct op_record *record,
			      const struct op_process *process, struct op_sample_labels *out)
{
	struct op_owner owner = op_owner_of_sample(record);
	owner.mode = OP_MODE_OTHER; /* which gives no label */
	OP_TRY(op_labeller_label(places->labeller, &owner, process, out));
	if (record->sched.flags & OP_SCHED_IN_INTERRUPT)
		op_sample_labels_set_text(out, OP_LABEL_MODE, OP_MODE_NAME_IRQ);
	return NULL;
}

/* False if there is no room for it to wait for rules. */
static bool await_rules(struct op_held_places *places, struct op_held_place *place,
			const struct op_process *process, const struct op_sample_labels *labels,
			uint64_t awaited)
{
	if (places->unlocated_bytes > MOST_RETRY_BYTES ||
	    !(place->retry = malloc(sizeof *place->retry)))
		return false;
	struct op_record own = *place->record;
	own.sched.flags &= (uint16_t)~OP_SCHED_STACK_LENT;
	if (!op_unwind_queued_init(place->retry, &own, process, labels, awaited)) {
		free(OP_MOVE(place->retry));
		return false;
	}
	drop_record(places, place);
	set_bytes(places, place, place->retry->bytes);
	return true;
}

struct op_error *op_held_place_locate(struct op_held_places *places, struct op_held_place *place)
{
	if (!place->record)
		return NULL;
	if (!places->no_stack &&
	    !(places->no_stack = op_mapped_file_new(OP_IMAGE_UNKNOWN, OP_NAME_NO_STACK)))
		return op_error_no_memory();
	struct op_locator *locator = places->locator;
	struct op_process *process;
	struct op_sample_labels labels;
	struct op_location location;
	OP_TRY(op_locator_process(locator, place->record, &process));
	OP_TRY(label(places, place->record, process, &labels));
	OP_TRY(op_locate(locator, place->record, process, &labels, &location));
	if (process && process->command && !process->program && locator->kernel_code)
		location.located.application = locator->kernel_code;
	OP_TRY(keep_location(places, place, &location));
	if (location.needs_rules && await_rules(places, place, process, &labels, location.awaited))
		return NULL;
	return finish(places, place);
}

bool op_held_place_is_ready(const struct op_held_place *place)
{
	if (!place->is_located || place->located.application->state == OP_MAPPED_ASKED)
		return false;
	return op_shared_stack_is_fixed(place->stack, place->located.time_ns) ||
	       op_located_is_answered(&place->located);
}

struct op_located op_held_place_located(const struct op_held_place *place)
{
	struct op_located located = place->located;
	if (op_shared_stack_is_fixed(place->stack, located.time_ns))
		located.callers = &place->stack->callers;
	return located;
}

/* These go through the list backwards, since a place that is located leaves it. */

struct op_error *op_held_places_settle(struct op_held_places *places, uint64_t now_ns,
				       uint64_t long_ns)
{
	struct op_error *first = NULL;
	for (size_t i = places->unlocated.count; i--;) {
		struct op_held_place *place = places->unlocated.items[i];
		if (!place->record)
			continue;
		const uint64_t time_ns = place->record->time_ns;
		if (!first && ((place->is_open && time_ns <= long_ns) ||
			       time_ns + MOST_UNLOCATED_NS < now_ns ||
			       places->unlocated_bytes > MOST_UNLOCATED_BYTES))
			first = op_held_place_locate(places, place);
		struct op_error *err = place->record ? end_loan(places, place) : NULL;
		if (first)
			op_error_free(err);
		else
			first = err;
	}
	return first;
}

struct op_error *op_held_places_locate_process(struct op_held_places *places, uint32_t pid)
{
	for (size_t i = places->unlocated.count; i--;)
		if (places->unlocated.items[i]->thread.pid == pid)
			OP_TRY(op_held_place_locate(places, places->unlocated.items[i]));
	return NULL;
}

struct op_error *op_held_places_retry(struct op_held_places *places, uint64_t give_up_ns)
{
	for (size_t i = places->unlocated.count; i--;) {
		struct op_held_place *place = places->unlocated.items[i];
		if (!place->retry)
			continue;
		struct op_location location;
		bool again;
		OP_TRY(op_unwind_queued_locate(places->locator, place->retry,
					       place->retry->record->time_ns >= give_up_ns,
					       &location, &again));
		if (again)
			continue;
		OP_TRY(keep_location(places, place, &location));
		OP_TRY(finish(places, place));
	}
	return NULL;
}

void op_held_places_keep_texts(const struct op_held_places *places, struct op_text_pool *pool)
{
	OP_VEC_EACH(place, &places->unlocated)
		op_text_pool_keep_labels(pool, &(*place)->located.labels);
	OP_VEC_EACH(place, &places->located)
		op_text_pool_keep_labels(pool, &(*place)->located.labels);
}
