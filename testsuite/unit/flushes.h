/* Made-up flushes from a seed, and ways to compare the sessions that they end up in. */
#pragma once

#include "libop/store/directory/reader.h"
#include "libop/store/import.h"
#include "testsuite/unit/unit.h"

/* Check's assertions write to a file even when they hold, which is too slow for each row. */
#define MUST(call)                              \
	do {                                    \
		struct op_error *err_ = (call); \
		if (err_)                       \
			ck_ok(err_);            \
	} while (0)

#define FLUSH_SAMPLES 200

/* Which flush to make. The same request always gives the same flush. */
struct flush {
	unsigned recording;
	uint64_t sequence;
	uint64_t seconds; /* that each flush lasts; 0 for a minute */
	unsigned samples; /* 0 for FLUSH_SAMPLES */
	unsigned spread;  /* addresses in each image; 0 for a few */
	bool timeline;    /* with every sample on it, a mark and some waits */
};

/* Adds it, with counts, stacks, branches, saved symbols and a ledger. */
void make_flush(struct op_session *session, struct flush flush);

/* Each of these is for sequences `flush.sequence` up to `end`, which is left out. */
void make_flushes(struct op_session *session, struct flush flush, uint64_t end);
void append_flushes(struct op_store *store, struct flush flush, uint64_t end);
void write_session(const char *path, struct flush flush, uint64_t end, bool checkpoint);

/* A name in the scratch directory. The last few stay valid. */
const char *scratch(const char *name);

/* The first file in a directory whose name matches, as a path. */
const char *file_like(const char *directory, const char *pattern);

extern const struct op_read_options everything;

/* Reads everything, and fails on any warning. */
void read_cleanly(struct op_session *session, const char *path);

/* Equal if the samples are, whatever their ids, order and spans. */
uint64_t fingerprint(const struct op_session *session);
uint64_t fingerprint_on_disk(const char *path);
uint64_t fingerprint_of_flushes(struct flush flush, uint64_t end);

/* The ledger adds up and agrees with the counts, and every stack has its count. Returns the
 * samples stored. */
uint64_t check_accounts(const struct op_session *session);
