/* One flush as one fragment: the form in which it is appended to a journal. A recorder also keeps
 * flushes in this form while the disk is away, since it takes a small part of the memory. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/model/offset_set.h"

/* Fills an empty buffer, and checks that the result can be read back. Leaves out the symbols and
 * contents in `held`, which may be NULL. */
OP_MUST_CHECK struct op_error *op_flush_encode(const struct op_session *flush,
					       const struct op_offset_set *held,
					       struct op_buffer *out);

/* The same, with nothing left out. Unpacking fills an empty session. */
OP_MUST_CHECK struct op_error *op_flush_pack(const struct op_session *flush, struct op_buffer *out);
OP_MUST_CHECK struct op_error *op_flush_unpack(const struct op_buffer *packed,
					       struct op_session *flush);
