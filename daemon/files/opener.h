/* Opens the files that were sampled, and finds their identities, without holding up the rings.
 *
 * The engine asks about a mapped file at its first sample. A thread of one pool opens the file,
 * and gets hold of whatever could name the code later (see name_file.h). Unless the file is known
 * and unchanged, a thread of a second pool then has a worker parse and hash it. That is slow, and a
 * deleted file can be opened only while its process lives, so opening never waits for it. All calls
 * are from the thread that reads the rings. */
#pragma once

#include "daemon/names/file_cache.h"

struct op_file_opener;

OP_MUST_CHECK struct op_error *op_file_opener_new(struct op_file_opener **out);

/* Also drops its references to the mapped files that have had no answer. */
void op_file_opener_free(struct op_file_opener *opener);
OP_DEFINE_SCOPED(op_file_opener)

/* Does the work of op_engine_host.identify, and of generated_code, which alone has a `jitdump`.
 * now_ns is on the records' clock. */
OP_MUST_CHECK struct op_error *op_file_opener_ask(struct op_file_opener *opener,
						  struct op_mapped_file *mapped,
						  const struct op_mapped_file *jitdump,
						  struct op_mapped_at where, uint64_t now_ns);

/* Readable when there are answers. op_file_opener_collect() gives the identities to the engine, and
 * the name files to the cache. */
int op_file_opener_fd(const struct op_file_opener *opener);
OP_MUST_CHECK struct op_error *op_file_opener_collect(struct op_file_opener *opener,
						      struct op_name_file_cache *name_files);
