/* Fetching files by build-id from the servers in DEBUGINFOD_URLS. libdebuginfod brings some thirty
 * libraries with it, so it is loaded only when there is something to ask. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

/* All zeroes is a client that has not been started. */
struct op_debuginfod {
	void *library;
	void *client;
};

void op_debuginfod_release(struct op_debuginfod *debuginfod);

/* Gives the path of a copy of the binary, or else of its debug file, in the client's cache. The
 * caller frees the path, and must still check the file. ENOENT means that no server has it. */
OP_MUST_CHECK struct op_error *op_debuginfod_fetch(struct op_debuginfod *debuginfod, bool binary,
						   const uint8_t *build_id, uint8_t size,
						   char **path);
