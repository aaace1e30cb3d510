/* Loads and stores a user's settings, in $OPROFILE_SETUP_DIR or else ~/.oprofile. Changes made
 * while a daemon runs go to a second file, which takes over once that daemon has ended. */
#pragma once

#include "libop/control/settings.h"

enum op_setup_file {
	OP_SETUP_LIVE, /* daemonrc */
	OP_SETUP_NEXT, /* daemonrc_new, which waits for the daemon to end */
};

/* The path of a file in the directory, which the caller frees. NULL without memory. */
char *op_setup_path(const char *name);

/* Sets up `settings`, which the caller releases even after an error. An absent daemonrc_new gives
 * daemonrc, and an absent daemonrc the defaults. */
OP_MUST_CHECK struct op_error *op_setup_load(enum op_setup_file file, struct op_settings *settings,
					     struct op_strings *warnings);

/* Replaces the file, whole or not at all. */
OP_MUST_CHECK struct op_error *op_setup_store(enum op_setup_file file,
					      const struct op_settings *settings);

/* Lets daemonrc_new, if there is one, take over. */
OP_MUST_CHECK struct op_error *op_setup_promote(void);

/* Waits until no other process is changing the settings. Closing the descriptor lets the next one
 * in. -1 if the directory cannot be had, in which case nobody can change them. */
int op_setup_lock(void);
