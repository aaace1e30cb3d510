#include "libop/store/retention/fold.h"

#include "libop/model/intervals.h"
#include "libop/model/offset_set.h"
#include "libop/store/retention/ranking.h"
#include "libop/store/retention/stages.h"

/* In memory, the timeline is thinned down to one such share before any count is folded. It
 * gives up its seconds only for a larger one. */
#define TIMELINE_SHARES 4
#define TIMELINE_SHARES_BY_SECOND 2

static int count_rank(const struct op_ranking *ranking, const struct op_count *row)
{
	return op_ranking_rank(ranking, row->key.context, OP_DETAIL_COUNT,
			       op_ranking_weight(ranking, row->key.context, row->tally),
			       row->key.offset);
}

static int branch_rank(const struct op_ranking *ranking, const struct op_branch *row)
{
	return op_ranking_rank(ranking, row->key.context, OP_DETAIL_BRANCH, (double)row->taken,
			       row->key.from);
}

/* Copies every row, with all but the labels that go. */
static struct op_error *copy_rows(struct op_ranking *ranking)
{
	const struct op_session *from = ranking->transfer.from;
	struct op_session *into = ranking->transfer.into;
	OP_VEC_EACH(old, &from->counts) {
		struct op_count row = *old;
		OP_TRY(op_ranking_note_labels(ranking, &row));
		OP_TRY(op_ranking_transfer(ranking, into, true, &row.key.context, &row.key.image));
		OP_TRY(op_session_add_count(into, &row));
	}
	OP_VEC_EACH(old, &from->branches) {
		struct op_branch row = *old;
		OP_TRY(op_ranking_transfer(ranking, into, true, &row.key.context,
					   &row.key.from_image));
		OP_TRY(op_transfer_image(&ranking->transfer, &row.key.to_image));
		if (row.key.flags & OP_BRANCH_HAS_CALLER)
			OP_TRY(op_transfer_frame(&ranking->transfer, &row.key.caller));
		OP_TRY(op_session_add_branch(into, &row));
	}
	OP_VEC_EACH(old, &from->stacks) {
		struct op_stack row = *old;
		uint32_t image = from->frames.items[row.key.leaf].key.image;
		OP_TRY(op_ranking_transfer(ranking, into, true, &row.key.context, &image));
		OP_TRY(op_transfer_frame(&ranking->transfer, &row.key.leaf));
		OP_TRY(op_session_add_stack(into, &row));
	}
	return NULL;
}

/* Leaves `less` empty if no label goes. */
static struct op_error *drop_labels(const struct op_session *session,
				    const struct op_folding *folding, enum op_fold_step step,
				    struct op_session *less)
{
	OP_LOCAL(op_ranking)
	ranking = { .folding = folding,
		    .step = step,
		    .transfer = { .into = less, .from = session } };
	OP_TRY(op_ranking_begin(&ranking));
	return ranking.loses_labels ? copy_rows(&ranking) : NULL;
}

struct op_error *op_fold_weigh(const struct op_session *session, const struct op_folding *folding)
{
	OP_LOCAL(op_session) less = { 0 };
	OP_TRY(drop_labels(session, folding, OP_STEP_WEIGH_MINOR, &less));
	if (less.contexts.count)
		session = &less;
	OP_LOCAL(op_ranking)
	ranking = { .folding = folding, .step = OP_STEP_WEIGH, .transfer.from = session };
	OP_TRY(op_ranking_begin(&ranking));
	OP_TRY(op_ranking_charge_images(&ranking));
	OP_VEC_EACH(row, &session->counts)
		op_ranking_charge(&ranking, row->key.context, OP_DETAIL_COUNT,
				  count_rank(&ranking, row), row->key.image);
	OP_VEC_EACH(row, &session->branches)
		op_ranking_charge(&ranking, row->key.context, OP_DETAIL_BRANCH,
				  branch_rank(&ranking, row), OP_NONE);
	return op_fold_stacks(&ranking);
}

static struct op_session *destination(const struct op_ranking *ranking, bool image_goes)
{
	return image_goes && ranking->folding->other_rows ? ranking->folding->other_rows
							  : ranking->transfer.into;
}

static struct op_error *fold_count(struct op_ranking *ranking, struct op_count row)
{
	const struct op_session *from = ranking->transfer.from;
	const bool image_goes = op_ranking_image_goes(ranking, row.key.context, row.key.image);
	const bool stays = !image_goes &&
			   op_ranking_keeps(ranking, row.key.context, count_rank(ranking, &row));
	if (!stays && row.key.offset != OP_OFFSET_OTHER &&
	    from->images.items[row.key.image].kind != OP_IMAGE_UNKNOWN) {
		OP_TRY(op_ranking_note(ranking, row.key.context, OP_LEDGER_FOLDED,
				       row.tally.samples));
		row.key.offset = OP_OFFSET_OTHER;
	}
	OP_TRY(op_ranking_note_labels(ranking, &row));
	struct op_session *into = destination(ranking, image_goes);
	OP_TRY(op_ranking_transfer(ranking, into, stays, &row.key.context, &row.key.image));
	return op_session_add_count(into, &row);
}

static struct op_error *fold_branch(struct op_ranking *ranking, struct op_branch row)
{
	const bool image_goes = op_ranking_image_goes(ranking, row.key.context, row.key.from_image);
	const bool stays = !image_goes &&
			   op_ranking_keeps(ranking, row.key.context, branch_rank(ranking, &row));
	struct op_session *into = destination(ranking, image_goes);
	OP_TRY(op_ranking_transfer(ranking, into, stays, &row.key.context, &row.key.from_image));
	if (stays && (row.key.flags & OP_BRANCH_HAS_CALLER))
		OP_TRY(op_transfer_frame(&ranking->transfer, &row.key.caller));
	if (stays)
		OP_TRY(op_transfer_image(&ranking->transfer, &row.key.to_image));
	else
		row.key = (struct op_branch_key){ .from = OP_OFFSET_OTHER,
						  .to = OP_OFFSET_OTHER,
						  .from_image = row.key.from_image,
						  .to_image = row.key.from_image,
						  .context = row.key.context };
	return op_session_add_branch(into, &row);
}

/* Puts the rows of `less` in the place of the session's, and its notes in the ledger. */
static struct op_error *replace_rows(struct op_session *session, const struct op_folding *folding,
				     struct op_session *less)
{
	OP_LOCAL(op_transfer) transfer = { .into = less, .from = session };
	OP_TRY(op_transfer_begin(&transfer));
	OP_TRY(op_transfer_timeline(&transfer));

	/* Room first, so that a failure changes no total. */
	OP_VEC_EACH(row, &less->ledger)
		OP_TRY(op_session_add_to_ledger(folding->ledger,
						&(struct op_ledger_row){ .key = row->key }));
	OP_VEC_EACH(row, &less->ledger)
		OP_TRY(op_session_add_to_ledger(folding->ledger, row));
	OP_SWAP(session->images, less->images);
	OP_SWAP(session->image_ids, less->image_ids);
	OP_SWAP(session->labels, less->labels);
	OP_SWAP(session->contexts, less->contexts);
	OP_SWAP(session->counts, less->counts);
	OP_SWAP(session->frames, less->frames);
	OP_SWAP(session->stacks, less->stacks);
	OP_SWAP(session->branches, less->branches);
	OP_SWAP(session->timeline, less->timeline);
	return NULL;
}

struct op_error *op_fold_labels(struct op_session *session, const struct op_folding *folding)
{
	OP_LOCAL(op_session) less = { 0 };
	OP_TRY(drop_labels(session, folding, OP_STEP_FOLD_LABELS, &less));
	return less.contexts.count ? replace_rows(session, folding, &less) : NULL;
}

struct op_error *op_fold_rare(struct op_session *session, const struct op_folding *folding)
{
	OP_TRY(op_fold_labels(session, folding));
	OP_LOCAL(op_session) less = { 0 };
	OP_LOCAL(op_ranking)
	ranking = { .folding = folding,
		    .step = OP_STEP_FOLD,
		    .transfer = { .into = &less, .from = session } };
	OP_TRY(op_ranking_begin(&ranking));
	OP_VEC_EACH(row, &session->counts)
		OP_TRY(fold_count(&ranking, *row));
	OP_VEC_EACH(row, &session->branches)
		OP_TRY(fold_branch(&ranking, *row));
	OP_TRY(op_fold_stacks(&ranking));
	return replace_rows(session, folding, &less);
}

static struct op_error *fold_to(struct op_session *session, const struct op_folding *folding,
				uint64_t bytes)
{
	op_consumers_limit(folding->consumers, bytes);
	OP_TRY(op_fold_rare(session, folding));
	OP_LOCAL(op_offset_set) offsets = { 0 };
	OP_TRY(op_offset_set_add_rows(&offsets, session));
	return op_offset_set_prune(&offsets, session);
}

static bool has_timeline(const struct op_session *session)
{
	const struct op_timeline *timeline = &session->timeline;
	return timeline->intervals.count || timeline->marks.count || timeline->waits.count;
}

/* With the contexts and frames that it needs. */
static struct op_error *measure_timeline(const struct op_session *session, uint64_t *bytes)
{
	OP_LOCAL(op_session) alone = { 0 };
	OP_LOCAL(op_transfer) transfer = { .into = &alone, .from = session };
	OP_TRY(op_transfer_begin(&transfer));
	OP_TRY(op_transfer_timeline(&transfer));
	OP_VEC_EACH(image, &alone.images)
		op_image_release(image);
	alone.images.count = 0;
	*bytes = op_session_bytes(&alone);
	return NULL;
}

/* Until the session fits, or the timeline has no more than its share. */
static struct op_error *thin_timeline(struct op_session *session, uint64_t max_bytes)
{
	for (unsigned stage = 1; has_timeline(session) && op_session_bytes(session) > max_bytes;
	     stage++) {
		uint64_t bytes = 0;
		OP_TRY(measure_timeline(session, &bytes));
		if (bytes <= max_bytes / (stage == 1 ? TIMELINE_SHARES : TIMELINE_SHARES_BY_SECOND))
			break;
		OP_TRY(op_timeline_settle(session));
		OP_TRY(op_timeline_age(session, stage, NULL));
		OP_TRY(op_session_join_spans(
			session)); /* whose copy lacks what no row needs any more */
	}
	return NULL;
}

struct op_error *op_session_fold(struct op_session *session, uint64_t max_bytes)
{
	if (op_session_bytes(session) > max_bytes && session->spans.count > 1)
		OP_TRY(op_session_join_spans(session));
	OP_TRY(thin_timeline(session, max_bytes));
	if (op_session_bytes(session) <= max_bytes)
		return NULL;
	OP_LOCAL(op_consumers) consumers = { 0 };
	const struct op_folding folding = { .consumers = &consumers,
					    .seed = session->counts.count,
					    .ledger = session };
	OP_TRY(op_consumers_count(&consumers, session, session));
	OP_TRY(op_consumers_group(&consumers));
	OP_TRY(op_fold_weigh(session, &folding));
	for (uint64_t bytes = op_consumers_bytes(&consumers);
	     bytes && op_session_bytes(session) > max_bytes;) {
		bytes = op_consumers_next_limit(&consumers, bytes, bytes * 3 / 4);
		OP_TRY(fold_to(session, &folding, bytes));
	}
	return NULL;
}
