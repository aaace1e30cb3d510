/* The files of a session directory, which are called its members. All code names, opens, makes and
 * removes them through these functions, which never follow a link inside the directory. */
#pragma once

#include "libop/model/image.h"

#define OP_MANIFEST_NAME "manifest"
#define OP_NEW_MANIFEST_NAME "manifest.new"
#define OP_SPOOL_NAME "import.new"
#define OP_UNFINISHED_NAME "unfinished"
#define OP_DISCARDED_NAME "discarded" /* with no manifest, it means that there is no session */

enum op_member_kind {
	OP_MEMBER_FOREIGN, /* not ours, and never touched */
	OP_MEMBER_SAMPLES,
	OP_MEMBER_SHARED, /* the samples of all images that have no file of their own */
	OP_MEMBER_STACKS,
	OP_MEMBER_RECENT, /* all that one journal held, until a full checkpoint sorts it by build */
	OP_MEMBER_TIMELINE,
	OP_MEMBER_JOURNAL,
	OP_MEMBER_MANIFEST,
	OP_MEMBER_TEMPORARY,
	OP_MEMBER_UNFINISHED,
	OP_MEMBER_DISCARDED,
	OP_MEMBER_OLD_FORMAT,
};

struct op_member {
	char name[96];
	enum op_member_kind kind;
	uint64_t generation;
};

struct op_members {
	struct op_member *items;
	size_t count;
	size_t capacity;
};

/* Anything that is not foreign is safe to use as a path. */
struct op_member op_member_parse(const char *name);

struct op_member op_member_journal(uint64_t generation);

/* A generation numbers the files of the timeline that it makes. */
struct op_member op_member_timeline(uint64_t number, uint64_t generation);

/* A file of stacks, a shared or recent file, or the samples of the build with that path and key. */
struct op_member op_member_listed(enum op_member_kind kind, const char *image_path,
				  const struct op_digest *image_key, uint64_t generation);

/* Borrows both members. */
struct op_directory {
	int fd; /* or -1, to find it by its path each time */
	const char *path;
};

/* ENOENT says that there is no session. */
OP_MUST_CHECK struct op_error *op_directory_open(const char *path, int *fd);

/* Takes the writer's lock. EBUSY if another writer has it. */
OP_MUST_CHECK struct op_error *op_directory_lock(struct op_directory dir);

/* True if no writer has the lock. Writers then wait until the descriptor is closed, so close it
 * soon. */
bool op_directory_lock_shared(int fd);

/* The members that are not foreign, sorted by name. */
OP_MUST_CHECK struct op_error *op_directory_list(struct op_directory dir, struct op_members *out);
void op_members_release(struct op_members *members);

/* Sets *fd to -1, with no error, if there is no regular file of that name. */
OP_MUST_CHECK struct op_error *op_directory_read(struct op_directory dir, const char *name, int *fd,
						 uint64_t *size);

/* The rest need the descriptor. */

/* Replaces what is there. The file is open for appending and reading. */
OP_MUST_CHECK struct op_error *op_directory_create(struct op_directory dir, const char *name,
						   int *fd);
OP_MUST_CHECK struct op_error *op_directory_create_empty(struct op_directory dir, const char *name);
OP_MUST_CHECK struct op_error *op_directory_write(struct op_directory dir, const char *name, int fd,
						  const struct op_buffer *bytes);
OP_MUST_CHECK struct op_error *op_directory_sync_file(struct op_directory dir, const char *name,
						      int fd);
OP_MUST_CHECK struct op_error *op_directory_sync(struct op_directory dir);

/* An absent file is no error. */
OP_MUST_CHECK struct op_error *op_directory_remove(struct op_directory dir, const char *name);

/* Syncs the entry of a directory that was made or renamed. */
OP_MUST_CHECK struct op_error *op_directory_sync_parent(struct op_directory dir);
