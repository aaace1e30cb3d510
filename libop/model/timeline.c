#include "libop/model/timeline.h"

void op_timeline_release(struct op_timeline *timeline)
{
	OP_VEC_EACH(mark, &timeline->marks)
		free(mark->text);
	op_vec_release(&timeline->intervals);
	op_vec_release(&timeline->entries);
	op_vec_release(&timeline->marks);
	op_vec_release(&timeline->waits);
}
