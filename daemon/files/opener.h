/* Finds out the identity of mapped files, on other threads. Called from the ring reader's. */
#pragma once

#include "daemon/names/file_cache.h"

struct op_file_opener;

OP_MUST_CHECK struct op_error *op_file_opener_new(struct op_file_opener **out);

/* Lets go of every handle that has not been answered. */
void op_file_opener_free(struct op_file_opener *opener);

/* Does the work of op_engine_host.identify, and of generated_code, which alone has a `jitdump`.
 * now_ns is on the records' clock. */
OP_MUST_CHECK struct op_error *op_file_opener_ask(struct op_file_opener *opener,
						  struct op_mapped_file *code,
						  const struct op_mapped_file *jitdump,
						  struct op_mapped_at where, uint64_t now_ns);

/* Readable when there are answers, which op_file_opener_collect() gives to their handles. The
 * keeper gets what could name their code later. */
int op_file_opener_fd(const struct op_file_opener *opener);
OP_MUST_CHECK struct op_error *op_file_opener_collect(struct op_file_opener *opener,
						      struct op_name_file_cache *name_files);
