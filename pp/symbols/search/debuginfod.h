/* Fetching files by build-id from the servers in DEBUGINFOD_URLS. libdebuginfod brings some thirty
 * libraries with it, so it is loaded only when there is something to ask. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

enum op_download {
	OP_DOWNLOAD_DEBUG_FILE,
	OP_DOWNLOAD_BINARY,
};

struct op_debuginfod;

/* Whether the user has named any server. */
bool op_debuginfod_is_wanted(void);

OP_MUST_CHECK struct op_error *op_debuginfod_new(struct op_debuginfod **out);
void op_debuginfod_free(struct op_debuginfod *debuginfod);

/* Gives the path of a copy in the client's cache, which the caller frees and must still check.
 * ENOENT means that no server has it. */
OP_MUST_CHECK struct op_error *op_debuginfod_fetch(struct op_debuginfod *debuginfod,
						   enum op_download what, const uint8_t *build_id,
						   uint8_t size, char **path);
