/* Prints the waits of a session that has threads apart, for awk. Times are in milliseconds.
 *
 *	total TID KIND TIME         where the kind of every other event is "running"
 *	long TID KIND START END FLAGS WAKER HOLDER FUNCTION */
#include <stdio.h>

#include "libop/base/cli.h"
#include "libop/model/wait_kind.h"
#include "libop/store/directory/reader.h"

static const char *kind_of(const struct op_session *session, uint32_t id)
{
	const struct op_context *context = &session->contexts.items[id].key;
	return op_event_is_wait(&session->events.items[context->event])
		       ? op_wait_kind_names[op_wait_kind_of_labels(&session->labels,
								   context->labels)]
		       : "running";
}

/* Only the kernel's are saved with a session. */
static const char *function_of(const struct op_session *session, uint32_t id)
{
	const struct op_frame_key *frame = &session->frames.items[id].key;
	const struct op_saved_symbol *symbol =
		op_image_symbol_at(&session->images.items[frame->image], frame->offset);
	return symbol ? symbol->name : "-";
}

static struct op_error *run(const char *path)
{
	OP_LOCAL(op_session) session = { 0 };
	OP_TRY(op_session_read(&session, path, &(struct op_read_options){ .waits = true }, NULL));
	OP_VEC_EACH(count, &session.counts) {
		const uint32_t labels = session.contexts.items[count->key.context].key.labels;
		printf("total %d %s %.6f\n",
		       (int)op_labels_number(&session.labels, labels, OP_LABEL_TID, OP_NONE),
		       kind_of(&session, count->key.context), (double)count->tally.period / 1e6);
	}
	OP_VEC_EACH(wait, &session.timeline.waits)
		printf("long %d %s %.3f %.3f %u %d %d %s\n", (int)wait->waiter.thread.tid,
		       kind_of(&session, wait->waiter.context), (double)wait->start_ns / 1e6,
		       (double)wait->end_ns / 1e6, wait->flags, (int)wait->waker.thread.tid,
		       (int)wait->cpu_holder.thread.tid, function_of(&session, wait->waiter.leaf));
	return NULL;
}

int main(int argc, char **argv)
{
	return op_cli_finish("list-waits",
			     argc == 2 ? run(argv[1]) : op_error_new("usage: list-waits SESSION"));
}
