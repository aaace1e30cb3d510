#include "pp/symbols/search/debuginfod.h"

#include <dlfcn.h>

#define LIBRARY "libdebuginfod.so.1"

void op_debuginfod_release(struct op_debuginfod *debuginfod)
{
	void (*end)(void *) =
		debuginfod->client ? dlsym(debuginfod->library, "debuginfod_end") : NULL;
	if (end)
		end(debuginfod->client);
}

struct op_error *op_debuginfod_fetch(struct op_debuginfod *debuginfod, bool binary,
				     const uint8_t *build_id, uint8_t size, char **path)
{
	/* Never closed: libcurl's clean-up handlers must outlive us. */
	void *library = debuginfod->library = dlopen(LIBRARY, RTLD_LAZY);
	if (!library)
		return op_error_new("%s is not installed", LIBRARY);
	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	int (*find)(void *client, const unsigned char *build_id, int size, char **path) =
		dlsym(library, binary ? "debuginfod_find_executable" : "debuginfod_find_debuginfo");
	if (begin && !debuginfod->client)
		debuginfod->client = begin();
	if (!find || !debuginfod->client)
		return op_error_new("%s does not start", LIBRARY);

	const int fd = find(debuginfod->client, build_id, size, path);
	if (fd < 0)
		return op_error_sys(-fd, "the download failed");
	close(fd);
	return NULL;
}
