#include "pp/symbols/search/debuginfod.h"

#include <dlfcn.h>

#define LIBRARY "libdebuginfod.so.1"

struct op_debuginfod {
	void *client;
	void (*end)(void *client);
	int (*find[2])(void *client, const unsigned char *build_id, int size, char **path);
};

bool op_debuginfod_is_wanted(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");
	return urls && *urls;
}

struct op_error *op_debuginfod_new(struct op_debuginfod **out)
{
	/* Never closed: libcurl's clean-up handlers must outlive us. */
	void *library = dlopen(LIBRARY, RTLD_LAZY);
	if (!library)
		return op_error_new("%s is not installed", LIBRARY);
	OP_AUTO_FREE struct op_debuginfod *debuginfod = calloc(1, sizeof *debuginfod);
	if (!debuginfod)
		return op_error_no_memory();

	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	debuginfod->end = dlsym(library, "debuginfod_end");
	debuginfod->find[OP_DOWNLOAD_DEBUG_FILE] = dlsym(library, "debuginfod_find_debuginfo");
	debuginfod->find[OP_DOWNLOAD_BINARY] = dlsym(library, "debuginfod_find_executable");
	if (begin && debuginfod->end && debuginfod->find[0] && debuginfod->find[1])
		debuginfod->client = begin();
	if (!debuginfod->client)
		return op_error_new("%s does not start", LIBRARY);
	*out = OP_MOVE(debuginfod);
	return NULL;
}

void op_debuginfod_free(struct op_debuginfod *debuginfod)
{
	if (debuginfod)
		debuginfod->end(debuginfod->client);
	free(debuginfod);
}

struct op_error *op_debuginfod_fetch(struct op_debuginfod *debuginfod, enum op_download what,
				     const uint8_t *build_id, uint8_t size, char **path)
{
	const int fd = debuginfod->find[what](debuginfod->client, build_id, size, path);
	if (fd < 0)
		return op_error_sys(-fd, "the download failed");
	close(fd);
	return NULL;
}
