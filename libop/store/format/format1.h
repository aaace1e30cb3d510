/* What differs in format 1, which is read and never written. The reader calls these for a fragment
 * of that version, and everything after the reader sees only today's model. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/model/session.h"

/* An event's row has no weight and no skid. Call this once the rest has been read. */
void op_format1_complete_event(struct op_event *event);

/* A context has an optional process, thread and CPU in place of labels. Returns their number.
 */
size_t op_format1_get_labels(struct op_cursor *in, struct op_label *out);

/* Stacks were never folded into ranges, so a row has only the reason why it ends. */
void op_format1_get_stack_end(struct op_cursor *in, struct op_stack_key *key);

/* A symbol of generated code has no address of its own. Gives the one that its offset implies. */
uint64_t op_format1_symbol_address(const struct op_image *image, uint64_t offset);

/* A file with a build-id has no digest of its contents. This takes it for the session's build with
 * the same id and layout, if there is just one. It is for reports: afterwards two images may have
 * one key, so no image can be added to the session. */
OP_MUST_CHECK struct op_error *op_format1_complete_identities(struct op_session *session);
