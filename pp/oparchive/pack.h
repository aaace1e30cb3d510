/* The two halves of an archive: sessions.c copies the sessions, and binaries.c the files that their
 * reports need. With a NULL output, for --list-files, each prints the paths instead. */
#pragma once

#include "pp/oparchive/archive.h"
#include "pp/profile/profile.h"

/* Copies the profile's sessions whole, with the log, and adds the path of each copy to `copies`. */
OP_MUST_CHECK struct op_error *op_pack_sessions(const struct op_profile *profile,
						const struct op_archive *output,
						struct op_strings *copies);

/* Copies the files that describe each image with a chosen sample, caller or branch. */
OP_MUST_CHECK struct op_error *op_pack_binaries(struct op_profile *profile,
						const struct op_archive *output);

/* One line of --list-files. */
OP_MUST_CHECK struct op_error *op_pack_list(const char *path);
