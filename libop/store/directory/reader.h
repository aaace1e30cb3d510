/* Reads session directories into memory. This is where every report starts. It changes nothing on
 * disk, and a recorder may be writing to the directory meanwhile. */
#pragma once

#include "libop/model/session.h"

struct op_read_options {
	bool ledger_only; /* recordings, spans, events and the ledger: opens no sample file */
	bool stacks;
	bool branches;

	/* Without this, counts of one recording add up under its first span that was taken, so that
	 * memory does not grow with the time recorded. Spans and the ledger are always exact. */
	bool by_span;

	/* If set, only the spans that it accepts are taken. */
	bool (*take_span)(const struct op_span *span, const struct op_recording *recording,
			  void *argument);
	void *argument;
};

/* Adds a directory's samples to `session`. A span that shares a flush with one that `session`
 * already holds is left out, with a warning if that loses anything.
 *
 * A damaged file costs only its own samples, which move to OP_LEDGER_LOST_DAMAGE, and is named in
 * `warnings`. ENOENT means that there is no session; a newer or foreign format is an error. */
OP_MUST_CHECK struct op_error *op_session_read(struct op_session *session, const char *path,
					       const struct op_read_options *options,
					       struct op_strings *warnings);

/* The same for several directories, and the better way to read them: where copies of a recording
 * have aged differently, it chooses the spans that hold the most flushes, each once. */
OP_MUST_CHECK struct op_error *op_session_read_all(struct op_session *session,
						   const struct op_strings *paths,
						   const struct op_read_options *options,
						   struct op_strings *warnings);
