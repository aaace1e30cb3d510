/* Writes a session in memory as one fragment, without the rows that nothing refers to. As in
 * decode.h, the session may be in two parts: a head and a body. */
#pragma once

#include "libop/model/offset_set.h"
#include "libop/store/format/chunks.h"

struct op_encode_request {
	const struct op_session *head;    /* recordings, spans, events and the ledger */
	const struct op_session *body;    /* all else; its contexts refer to the head */
	bool whole_head;                  /* otherwise only what the body needs, and no ledger */
	const struct op_offset_set *held; /* symbols and contents to leave out, or NULL */
};

/* Appends the chunks alone. */
OP_MUST_CHECK struct op_error *op_encode_chunks(const struct op_encode_request *request,
						struct op_buffer *out);

/* Appends a whole fragment. */
OP_MUST_CHECK struct op_error *op_encode(const struct op_encode_request *request,
					 struct op_buffer *out);
