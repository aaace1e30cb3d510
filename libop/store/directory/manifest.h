/* The manifest is the file that says what a session held at its last checkpoint: its spans and
 * ledger, and the files that hold its samples. A checkpoint takes effect at the moment when a new
 * manifest is renamed into place. All zeroes is an empty one. */
#pragma once

#include "libop/store/directory/directory.h"
#include "libop/store/format/fragment.h"

struct op_listed_file {
	struct op_digest key; /* its build's, or one of those below */
	struct op_member member;
	uint64_t size;
	uint64_t samples;
};

/* The lowest key and the highest, so that the stacks sort first and the shared file last. */
static inline struct op_digest op_stacks_file_key(void)
{
	return (struct op_digest){ 0 };
}

static inline struct op_digest op_shared_file_key(void)
{
	struct op_digest key;
	memset(&key, 0xff, sizeof key);
	return key;
}

struct op_digest op_recent_file_key(uint64_t generation);

/* OP_MEMBER_STACKS, OP_MEMBER_SHARED, OP_MEMBER_RECENT or OP_MEMBER_SAMPLES. */
enum op_member_kind op_file_key_kind(struct op_digest key);

/* Flushes of an old recording that was merged into a span of another. They are remembered so that
 * an older copy of the session does not count them again. */
struct op_part {
	struct op_flush_range range;
	uint32_t span;
};

/* A stretch of the timeline. It stays as it was written until a budget makes it thinner. */
struct op_timeline_file {
	struct op_listed_file listed; /* with no key and no samples */
	uint32_t stage;               /* how far it has been thinned: see retention/stages.h */
	uint32_t span;                /* its newest, */
	uint64_t end_ns;              /* and where that ended when the file was written */
};

struct op_manifest {
	uint64_t generation;    /* also the journal's */
	uint64_t stamp;         /* tells it from that of an earlier session in the same place */
	struct op_session head; /* recordings, spans, events and the ledger */
	OP_TABLE(struct op_listed_file) files;
	OP_VEC(struct op_timeline_file) timeline;
	OP_VEC(struct op_part) parts; /* the oldest first */
};

void op_manifest_release(struct op_manifest *manifest);

OP_MUST_CHECK struct op_error *op_manifest_add_file(struct op_manifest *manifest,
						    const struct op_listed_file *file);
OP_MUST_CHECK struct op_error *op_manifest_encode(const struct op_manifest *manifest,
						  struct op_buffer *out);
OP_MUST_CHECK struct op_error *op_manifest_decode(struct op_fragment *fragment,
						  struct op_manifest *out);

/* Writes it beside the present one, and renames it into place. The directory is synced before the
 * rename but not after it, so a failure has changed nothing. */
OP_MUST_CHECK struct op_error *op_manifest_install(struct op_directory dir,
						   const struct op_buffer *bytes);

/* Removes every file of ours that the manifest does not name; OP_UNFINISHED_NAME only if the
 * manifest is empty. */
OP_MUST_CHECK struct op_error *op_manifest_remove_unlisted(const struct op_manifest *manifest,
							   struct op_directory dir);
