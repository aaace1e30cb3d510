/* Reads session directories into memory. This is where every report starts. It changes nothing on
 * disk, and a recorder may be writing to the directory meanwhile. */
#pragma once

#include "libop/store/format/decode_timeline.h"

struct op_read_options {
	bool ledger_only; /* no counts: recordings, spans, events, the ledger, and any timeline */
	bool stacks;
	bool branches;

	/* Without this, counts of one recording add up under its first span that was taken, so that
	 * memory does not grow with the time recorded. Spans and the ledger are always exact. */
	bool by_span;

	/* If set, only the spans that it accepts are taken. */
	bool (*take_span)(const struct op_span *span, const struct op_recording *recording,
			  void *argument);

	/* If set, each span that it accepts keeps its own counts, as with by_span. */
	bool (*keep_apart)(const struct op_span *span, const struct op_recording *recording,
			   void *argument);

	/* The timeline comes settled, under its true spans, and with the saved symbols of its
	 * frames.
	 *
	 * A row may be from before its span, so take_span has no say in it. A span that was
	 * refused, and that a row needs, is added after the others, with no counts and no ledger.
	 */
	enum op_timeline_part timeline;
	bool waits;

	/* If set, only the intervals and waits that it accepts are taken, each whole; and every
	 * mark. It must accept any time that contains one that it accepts. */
	bool (*take_time)(const struct op_span *span, const struct op_recording *recording,
			  uint64_t start_ns, uint64_t end_ns, void *argument);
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
