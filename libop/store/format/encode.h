/* From a session in memory to the chunks of one fragment. */
#pragma once

#include "libop/model/offset_set.h"
#include "libop/store/format/chunks.h"

struct op_encode_request {
	const struct op_session *head; /* recordings, spans, events and the ledger */
	const struct op_session *body; /* all else; its contexts refer to the head */
	bool whole_head;               /* otherwise only what the body needs, and no ledger */
	const struct op_places *held;  /* symbols to leave out, and contents at OP_OFFSET_OTHER */
};

/* Appends the chunks alone. */
OP_MUST_CHECK struct op_error *op_encode_chunks(const struct op_encode_request *request,
						struct op_buffer *out);

/* Appends a whole fragment. */
OP_MUST_CHECK struct op_error *op_encode(const struct op_encode_request *request,
					 struct op_buffer *out);
