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
