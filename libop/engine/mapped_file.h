/* A mapped file is the engine's handle for something that holds code: a file, the vDSO, the
 * kernel, a module, or a process's anonymous memory. It starts with only a path. At its first
 * sample the engine asks the host for its identity, which may arrive later, or never.
 *
 * Handles are reference-counted, and only for the engine's thread. */
#pragma once

#include "libop/base/table.h"
#include "libop/elf/zip.h"
#include "libop/model/image.h"
#include "libop/perf/record.h"
#include "libop/unwind/python.h"

enum op_mapped_state {
	OP_MAPPED_UNASKED, /* not sampled yet, so nobody has looked */
	OP_MAPPED_ASKED,
	OP_MAPPED_IDENTIFIED,
	OP_MAPPED_UNIDENTIFIED,
};

/* An image's position in the session being counted into, valid while `serial` is that session's. */
struct op_image_slot {
	uint64_t serial;
	uint32_t id;
};

/* Counts the handles that need something which the host keeps, such as an open descriptor. */
struct op_mapped_file_claim {
	size_t count;
};

/* Why one mapping may hold generated code although it seems to be of a file. Its handle is shared
 * with no other mapping, and the host decides when it is asked for the identity. */
enum op_mapped_doubt {
	OP_DOUBT_NONE,
	OP_DOUBT_UNLINKED, /* a memfd or a deleted file, which may be no binary at all */

	/* Anonymous memory where the file was mapped: a copy of its code, as in huge pages, unless
	 * the file was unmapped. No record tells of that, but a program never is. */
	OP_DOUBT_OVER_PROGRAM,
	OP_DOUBT_OVER_LIBRARY,
};

/* The generated code that a process was forked with. */
struct op_inheritance {
	struct op_mapped_file *parent; /* a reference to the parent's anonymous memory, or NULL */
	uint64_t forked_ns;
	uint32_t depth; /* the number of such ancestors */
};

struct op_mapped_file {
	struct op_image image;      /* only a kind and a path until it is identified */
	struct op_digest image_key; /* once a file is identified */
	struct op_file_id file;
	enum op_mapped_state state;
	bool listed; /* in the image filter */

	/* A file can be rewritten in place, keeping its inode. What was read describes samples
	 * from its last change on, and mappings made before it was asked for. */
	uint64_t valid_from_ns;
	uint64_t asked_ns;
	uint32_t asked_pid;
	uint32_t attempts;

	/* A library may be mapped from inside a zip archive. Offsets are then the archive's until
	 * they are counted. `mapped_offset` is that of the mapping if this is possible, or if there
	 * is a doubt; else 0. */
	uint64_t mapped_offset;
	struct op_zip_extent member;
	char *archive_path;

	enum op_mapped_doubt doubt;
	bool is_generated;                /* the host's answer: it is not the file's code */
	uint64_t mapped_address;          /* of `mapped_offset` */
	struct op_mapped_file *anonymous; /* takes the samples that were waiting for that answer */

	/* For anonymous memory. */
	struct op_inheritance inherited;
	struct op_python_stubs stubs; /* the host sets this */
	uint64_t started_ns;          /* when its process did; 0 if that is not known */

	struct op_image_slot slot, unidentified_slot;
	size_t references;
	struct op_mapped_file_claim *claim; /* the host sets and counts it; freeing uncounts it */
	struct op_mapped_file_pool *pool;   /* NULL if no further mapping may share it */
	struct op_digest pool_key;
};

struct op_pooled_file {
	struct op_digest key;
	struct op_mapped_file *code;
};

/* Lets mappings of one file share a handle. It holds no references, and outlives the handles. */
struct op_mapped_file_pool {
	OP_TABLE(struct op_pooled_file) codes;
	bool files_never_change;
};

/* Each gives a new reference, or NULL without memory. */
struct op_mapped_file *op_mapped_file_new(enum op_image_kind kind, const char *path);
struct op_mapped_file *op_mapped_file_of_image(const struct op_image *image);
struct op_mapped_file *op_mapped_file_share(struct op_mapped_file_pool *pool,
					    enum op_image_kind kind, const char *path,
					    const struct op_file_id *file, uint64_t mapped_offset,
					    uint64_t mapped_ns);

/* A BPF program or a trampoline: an image of its own, with one symbol. */
struct op_mapped_file *
op_mapped_file_of_kernel_symbol(const struct op_kernel_symbol_record *symbol);

/* Both accept NULL. */
struct op_mapped_file *op_mapped_file_hold(struct op_mapped_file *code);
void op_mapped_file_free(struct op_mapped_file *code);
OP_DEFINE_SCOPED(op_mapped_file)

/* Makes *owner a reference to code, and drops the one that it was. */
void op_mapped_file_assign(struct op_mapped_file **owner, struct op_mapped_file *code);

/* Makes a handle that is about to be identified stand for a member of the archive at its path. */
OP_MUST_CHECK struct op_error *op_mapped_file_set_member(struct op_mapped_file *code,
							 const struct op_zip_member *member);

static inline const char *op_mapped_file_path(const struct op_mapped_file *code)
{
	return code->image.paths.items[0];
}

/* The path at which `file` can be opened. */
static inline const char *op_mapped_file_disk_path(const struct op_mapped_file *code)
{
	return code->archive_path ? code->archive_path : op_mapped_file_path(code);
}
