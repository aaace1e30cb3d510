#include "libop/events/tracepoint.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define LOWER_CASE_WORD "abcdefghijklmnopqrstuvwxyz0123456789_-"

enum {
	MOUNT_CLOEXEC = 1, /* for both fsopen() and fsmount() */
	MOUNT_CREATE = 6,  /* fsconfig()'s command */
	MOST_FILE_BYTES = 64 << 10,
	AS_DIRECTORY = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
};

static bool is_made_of(const char *word, const char *characters)
{
	return *word && !word[strspn(word, characters)];
}

bool op_tracepoint_is_name(const char *subsystem, const char *event)
{
	uint64_t number;
	return is_made_of(subsystem, LOWER_CASE_WORD) &&
	       is_made_of(event, LOWER_CASE_WORD "ABCDEFGHIJKLMNOPQRSTUVWXYZ") &&
	       !op_text_to_u64(event, 0, &number);
}

/* Containers and small systems seldom mount tracefs. Since Linux 5.2 root can have a mount that is
 * attached nowhere, and that ends when its last descriptor is closed. */
static int open_events_privately(void)
{
#ifdef SYS_fsopen
	OP_AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", MOUNT_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, MOUNT_CREATE, NULL, NULL, 0))
		return -1;
	OP_AUTO_CLOSE int top = (int)syscall(SYS_fsmount, context, MOUNT_CLOEXEC, 0);
	return top < 0 ? -1 : openat(top, "events", AS_DIRECTORY);
#else
	return -1;
#endif
}

static int open_events(const char *root)
{
	static const char *const places[] = { "tracing", "debug/tracing" };
	for (size_t i = 0; i < OP_COUNT_OF(places); i++) {
		char path[PATH_MAX];
		OP_SET_TEXT(path, "%s/sys/kernel/%s/events", root, places[i]);
		const int fd = open(path, AS_DIRECTORY);
		if (fd >= 0)
			return fd;
	}
	return *root ? -1 : open_events_privately();
}

static struct op_error *cannot_look_up(const char *name)
{
	return op_error_suggest(
		op_error_new("cannot look up the tracepoint %s: tracefs cannot be read", name),
		"%s",
		geteuid() ? "run as root"
			  : "run `mount -t tracefs none /sys/kernel/tracing`, on a kernel built "
			    "with CONFIG_EVENT_TRACING=y");
}

static struct op_error *no_such_tracepoint(const char *name)
{
	return op_error_suggest(op_error_new("No event or tracepoint named %s is available", name),
				"ophelp lists the events, and available_events in tracefs "
				"(/sys/kernel/tracing) the tracepoints");
}

static struct op_error *read_file(const char *root, const char *name, const char *file,
				  struct op_buffer *out)
{
	OP_AUTO_CLOSE int events = open_events(root);
	if (events < 0)
		return cannot_look_up(name);
	char path[PATH_MAX];
	OP_SET_TEXT(path, "%s/%s", name, file);
	path[strcspn(name, ":")] = '/';
	OP_SCOPED(op_error) err = op_file_read(events, path, MOST_FILE_BYTES, out);
	if (err && err->errnum == EACCES)
		return cannot_look_up(name);
	return err || !out->size ? no_such_tracepoint(name) : NULL;
}

struct op_error *op_tracepoint_id(const char *root, const char *name, uint64_t *out)
{
	OP_LOCAL(op_buffer) text = { 0 };
	OP_TRY(read_file(root, name, "id", &text));
	return op_text_to_u64(op_text_trim((char *)text.bytes), 10, out) ? NULL
									 : no_such_tracepoint(name);
}

struct op_error *op_tracepoint_format(const char *root, const char *name, struct op_buffer *out)
{
	return read_file(root, name, "format", out);
}
