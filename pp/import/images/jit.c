#include "pp/import/images/jit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/names/jit.h"
#include "libop/names/save.h"
#include "pp/import/images/local.h"

/* Anyone can leave a file in /tmp, and one from an earlier boot is another process's. */
static bool is_credible(int fd)
{
	struct stat status;
	return !fstat(fd, &status) && S_ISREG(status.st_mode) &&
	       (!status.st_uid || status.st_uid == geteuid()) &&
	       op_timespec_ns(status.st_mtim) >= op_local_boot_wall_ns();
}

static void ask_map(void *argument, struct op_queries *queries)
{
	const struct op_image *image = argument;
	char path[32];
	(void)snprintf(path, sizeof path, "/tmp/perf-%" PRIu32 ".map", image->tgid);
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	OP_AUTO_FCLOSE FILE *map = fd >= 0 && is_credible(fd) ? fdopen(fd, "r") : NULL;
	if (!map)
		return;
	op_move_fd(&fd);
	op_error_free(op_read_perf_map(map, NULL, queries));
}

struct op_error *op_imported_jit_name(const struct op_metadata *metadata, uint64_t record_ns,
				      struct op_generations *generations, struct op_session *flush)
{
	if (!op_local_is_this_boot(metadata, record_ns))
		return NULL;
	OP_AUTO_FREE struct op_namer *namers = calloc(flush->images.count + 1, sizeof *namers);
	if (!namers)
		return op_error_no_memory();
	for (uint32_t id = 0; id < flush->images.count; id++)
		if (flush->images.items[id].kind == OP_IMAGE_ANON)
			namers[id] = (struct op_namer){ ask_map, &flush->images.items[id],
							generations, 0, 0 };
	return op_names_save(flush, namers);
}
