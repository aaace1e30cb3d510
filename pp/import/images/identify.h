/* Answers the engine when it asks which build a file of an imported recording was. perf keeps a
 * build-id at most, so the report tools take the rest from a file. A file can keep its build-id
 * and change its layout, as under patchelf, so the image also gets the mapping that shows which
 * layout ran. */
#pragma once

#include "libop/elf/mapping.h"
#include "libop/engine/engine.h"
#include "pp/import/file/metadata.h"

struct op_file_mapping {
	struct op_digest key; /* of the path, and the inode or build-id */
	struct op_image_mapping widest;
	bool is_in_use; /* by an image, so it may not change */
};

/* All zeroes is empty. */
struct op_identifier {
	OP_TABLE(struct op_file_mapping) files;
};

/* Each user mapping, before it is played. */
OP_MUST_CHECK struct op_error *op_identifier_note(struct op_identifier *identifier,
						  const struct op_mapping_record *mapping);

/* Answers the engine, about code that was sampled at now_ns. */
OP_MUST_CHECK struct op_error *op_identifier_answer(struct op_identifier *identifier,
						    const struct op_metadata *metadata,
						    struct op_mapped_file *code,
						    struct op_mapped_at where, uint64_t now_ns);
