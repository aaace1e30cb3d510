#include "libop/model/timeline.h"

#include "libop/base/text.h"

void op_timeline_release(struct op_timeline *timeline)
{
	OP_VEC_EACH(mark, &timeline->marks)
		free(mark->text);
	op_vec_release(&timeline->intervals);
	op_vec_release(&timeline->entries);
	op_vec_release(&timeline->marks);
	op_vec_release(&timeline->waits);
}

struct op_error *op_timeline_add_mark(struct op_timeline *timeline, struct op_mark mark)
{
	const char *const text = OP_MOVE(mark.text);
	OP_TRY(op_vec_reserve(&timeline->marks, 1));
	OP_TRY(op_text_set(&mark.text, text));
	timeline->marks.items[timeline->marks.count++] = mark;
	return NULL;
}

uint64_t op_wait_ns_within(const struct op_wait *wait, uint64_t start_ns, uint64_t end_ns)
{
	if (start_ns <= wait->start_ns && wait->end_ns <= end_ns)
		return op_wait_ns(wait);
	start_ns = OP_MAX(start_ns, wait->start_ns);
	end_ns = OP_MIN(end_ns, wait->end_ns);
	if (start_ns >= end_ns)
		return 0;
	if (!(wait->flags & OP_WAIT_JOINED))
		return end_ns - start_ns;
	return (uint64_t)((double)(end_ns - start_ns) / (double)(wait->end_ns - wait->start_ns) *
			  (double)wait->joined_ns);
}
