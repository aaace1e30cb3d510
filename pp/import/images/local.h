/* If a recording was made on this machine, in this boot, the files that ran and their perf maps
 * may still be here. This decides whether it was, and reads them. That matters because perf
 * leaves out build-ids when it compresses, writes to a pipe or is killed. */
#pragma once

#include "libop/engine/mapped_file.h"
#include "libop/names/generations.h"
#include "pp/import/file/metadata.h"

/* Whether the hostname, the kernel's release and the times fit, as far as the recording has them.
 * record_ns is any record's time. */
bool op_local_may_be_this_boot(const struct op_metadata *metadata, uint64_t record_ns);

/* The same, for a recording that also names this host or has the running kernel's addresses. */
bool op_local_is_this_boot(const struct op_metadata *metadata, uint64_t record_ns);

/* What the file at a handle's path has to do with the one that ran. */
enum op_local_file {
	OP_LOCAL_UNKNOWN,
	OP_LOCAL_RAN, /* the recorded device, inode and generation, unchanged since record_ns */
	OP_LOCAL_REPLACED, /* it took that one's place before the recording ended */
};

/* Fills in an image from that file, unless the answer is OP_LOCAL_UNKNOWN. */
enum op_local_file op_local_identify(const struct op_metadata *metadata,
				     const struct op_mapped_file *code, uint64_t record_ns,
				     struct op_image *image, struct op_zip_member *member);

/* Saves the names of generated code from /tmp/perf-PID.map. A map that cannot be read is no
 * error. `generations` lasts for the whole import. Ids in the flush may change. */
OP_MUST_CHECK struct op_error *op_local_name_jit(const struct op_metadata *metadata,
						 uint64_t record_ns,
						 struct op_generations *generations,
						 struct op_session *flush);
