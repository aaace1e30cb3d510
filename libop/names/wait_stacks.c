#include "libop/names/wait_stacks.h"

#include "libop/model/sample_log.h"
#include "libop/names/wait_functions.h"

/* The C library makes its system calls through a wrapper or two. */
enum {
	MOST_USER_FRAMES = 4
};

struct refiner {
	struct op_session *flush;
	op_frame_name_fn *user_name;
	void *argument;
	OP_TABLE(struct judged {
		uint64_t key; /* the address of a symbol's name */
		struct op_wait_evidence evidence;
	}) judged;
};

static void refiner_release(struct refiner *refiner)
{
	op_table_release(&refiner->judged);
}

static bool is_in_kernel(const struct op_session *flush, const struct op_frame_key *frame)
{
	const enum op_image_kind kind = flush->images.items[frame->image].kind;
	return kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE;
}

static struct op_wait_evidence evidence_at(struct refiner *refiner,
					   const struct op_frame_key *frame)
{
	const struct op_session *flush = refiner->flush;
	const struct op_saved_symbol *symbol =
		is_in_kernel(flush, frame)
			? op_image_symbol_at(&flush->images.items[frame->image], frame->offset)
			: NULL;
	if (!symbol)
		return (struct op_wait_evidence){ .kind = OP_WAIT_KIND_UNKNOWN };
	const uint64_t key = (uintptr_t)symbol->name;
	struct judged *row = op_table_find(&refiner->judged, &key);
	if (row)
		return row->evidence;
	const struct op_wait_evidence evidence = op_wait_evidence_of_kernel(symbol->name);
	if ((row = op_table_put(&refiner->judged, &key)))
		row->evidence = evidence;
	return evidence;
}

/* Moves *leaf out of the plumbing, and returns the kind. The innermost function to show one counts:
 * a page fault may wait for a lock, and a futex for a page. */
static enum op_wait_kind read_stack(struct refiner *refiner, enum op_wait_kind recorded,
				    uint32_t *leaf)
{
	enum op_wait_kind shown = OP_WAIT_KIND_UNKNOWN;
	enum op_wait_kind hinted = OP_WAIT_KIND_UNKNOWN;
	for (uint32_t at = *leaf; at != OP_NONE && (at == *leaf || !shown);) {
		const struct op_frame_key *frame = &refiner->flush->frames.items[at].key;
		const struct op_wait_evidence evidence = evidence_at(refiner, frame);
		const bool is_dropped = at == *leaf && evidence.is_plumbing;
		if (evidence.is_weak)
			hinted = hinted ? hinted : evidence.kind;
		/* The way back to user mode is also the way to a signal that stops the thread. */
		else if (!shown && (is_dropped || !evidence.is_plumbing))
			shown = evidence.kind;
		if (is_dropped && frame->parent != OP_NONE)
			*leaf = frame->parent;
		at = frame->parent;
	}
	if (recorded == OP_WAIT_KIND_CPU)
		return recorded;
	return shown ? shown : recorded ? recorded : hinted;
}

static enum op_wait_kind read_user_frames(const struct refiner *refiner, uint32_t at)
{
	const struct op_session *flush = refiner->flush;
	enum op_wait_kind kind = OP_WAIT_KIND_UNKNOWN;
	for (uint32_t seen = 0; at != OP_NONE && !kind && seen < MOST_USER_FRAMES;) {
		const struct op_frame_key *frame = &flush->frames.items[at].key;
		const bool is_in_file = flush->images.items[frame->image].kind == OP_IMAGE_FILE;
		const char *name = is_in_file ? refiner->user_name(refiner->argument, frame) : NULL;
		kind = name ? op_wait_kind_of_user(name) : OP_WAIT_KIND_UNKNOWN;
		seen += !is_in_kernel(flush, frame);
		at = frame->parent;
	}
	return kind;
}

static bool is_wait(const struct op_session *flush, uint32_t context)
{
	return context != OP_NONE &&
	       op_event_is_wait(&flush->events.items[flush->contexts.items[context].key.event]);
}

static struct op_error *refine(struct refiner *refiner, uint32_t *context_id, uint32_t *leaf)
{
	struct op_session *flush = refiner->flush;
	struct op_context context = flush->contexts.items[*context_id].key;
	const enum op_wait_kind recorded = op_wait_kind_of_labels(&flush->labels, context.labels);
	enum op_wait_kind kind = read_stack(refiner, recorded, leaf);
	if (!kind && refiner->user_name)
		kind = read_user_frames(refiner, *leaf);
	if (kind == recorded)
		return NULL;
	OP_TRY(op_labels_add(&flush->labels, &context.labels,
			     (struct op_label){ OP_LABEL_WAIT, 0, op_wait_kind_names[kind] }));
	return op_session_add_context(flush, &context, context_id);
}

static struct op_count_key count_key_of(const struct op_session *flush, struct op_stack_key stack)
{
	const struct op_frame_key *leaf = &flush->frames.items[stack.leaf].key;
	return (struct op_count_key){ leaf->offset, leaf->image, stack.context };
}

static struct op_error *refine_stack(struct refiner *refiner, size_t at)
{
	struct op_session *flush = refiner->flush;
	const struct op_stack old = flush->stacks.items[at];
	if (!is_wait(flush, old.key.context) || op_stack_is_folded(&old))
		return NULL;
	struct op_stack moved = old;
	OP_TRY(refine(refiner, &moved.key.context, &moved.key.leaf));
	if (moved.key.context == old.key.context && moved.key.leaf == old.key.leaf)
		return NULL;

	/* So that both move, or neither. */
	if (!op_table_reserve(&flush->stacks, 1) || !op_table_reserve(&flush->counts, 1))
		return op_error_no_memory();
	const struct op_count_key key = count_key_of(flush, old.key);
	struct op_count *count = op_table_find(&flush->counts, &key);
	if (!count || count->tally.samples < old.tally.samples)
		return NULL;
	count->tally.samples -= old.tally.samples;
	count->tally.period -= old.tally.period;
	flush->stacks.items[at].tally = (struct op_tally){ 0 };
	OP_TRY(op_session_add_count(
		flush, &(struct op_count){ count_key_of(flush, moved.key), old.tally }));
	return op_session_add_stack(flush, &moved);
}

static struct op_error *refine_wait(struct refiner *refiner, struct op_wait *wait)
{
	const struct op_session *flush = refiner->flush;
	read_stack(refiner, OP_WAIT_KIND_UNKNOWN, &wait->waker.leaf);
	if (!is_wait(flush, wait->waiter.context))
		return NULL;
	OP_TRY(refine(refiner, &wait->waiter.context, &wait->waiter.leaf));
	if (wait->woken_ns)
		return NULL;

	/* Before Linux 4.17 only the stack tells that a thread was preempted. */
	const uint32_t labels = flush->contexts.items[wait->waiter.context].key.labels;
	if (op_wait_kind_of_labels(&flush->labels, labels) == OP_WAIT_KIND_CPU) {
		wait->flags |= OP_WAIT_PREEMPTED;
		wait->woken_ns = wait->start_ns;
	} else {
		wait->cpu_holder = (struct op_party){ { OP_NONE, OP_NONE }, OP_NONE, OP_NONE };
	}
	return NULL;
}

static struct op_error *refine_rows(struct refiner *refiner)
{
	struct op_session *flush = refiner->flush;
	for (size_t at = 0, end = flush->stacks.count; at < end; at++)
		OP_TRY(refine_stack(refiner, at));
	if (flush->log)
		OP_VEC_EACH(key, &flush->log->stacks)
			if (is_wait(flush, key->context))
				OP_TRY(refine(refiner, &key->context, &key->leaf));
	OP_VEC_EACH(entry, &flush->timeline.entries)
		if (entry->leaf != OP_NONE && is_wait(flush, entry->context))
			OP_TRY(refine(refiner, &entry->context, &entry->leaf));
	OP_VEC_EACH(wait, &flush->timeline.waits)
		OP_TRY(refine_wait(refiner, wait));
	return NULL;
}

struct op_error *op_wait_stacks_refine(struct op_session *flush, op_frame_name_fn *user_name,
				       void *argument)
{
	bool has_waits = false;
	OP_VEC_EACH(event, &flush->events)
		has_waits |= op_event_is_wait(event);
	if (!has_waits)
		return NULL;
	OP_LOCAL(refiner) refiner = { .flush = flush,
				      .user_name = user_name,
				      .argument = argument };
	struct op_error *err = refine_rows(&refiner);
	op_session_drop_empty_rows(flush);
	return err;
}
