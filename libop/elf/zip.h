/* Finds a file that is stored uncompressed in a zip archive. Android maps libraries straight from
 * an APK in that way, and writes their paths as "ARCHIVE!/MEMBER", as we do.
 *
 * It reads with pread() only, in bounded memory, so the archive may be hostile or shrinking. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/base/error.h"

#define OP_ZIP_SEPARATOR "!/"

/* Where a member's bytes lie in its archive. All zeroes stands for a file that is in none. */
struct op_zip_extent {
	uint64_t offset;
	uint64_t size;
};

struct op_zip_member {
	struct op_zip_extent extent;
	char name[512];
};

/* Each is false if the file is no zip archive, or has no such member. */
bool op_zip_member_at(int fd, uint64_t offset, struct op_zip_member *out);
bool op_zip_member_named(int fd, const char *name, struct op_zip_member *out);
