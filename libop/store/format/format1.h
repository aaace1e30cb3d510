/* Format 1 is read and never written. rows.c and decode.c turn its rows into today's model. This is
 * the one difference that can be made good only once a whole session has been read. */
#pragma once

#include "libop/model/session.h"

/* A file with a build-id has no digest of its contents. This takes it for the session's build with
 * the same id and layout, if there is just one. It is for reports: afterwards two images may have
 * one key, so no image can be added to the session. */
OP_MUST_CHECK struct op_error *op_format1_complete_identities(struct op_session *session);
