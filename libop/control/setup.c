#include "libop/control/setup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "libop/base/file.h"
#include "libop/control/daemonrc.h"

static const char *const file_names[] = {
	[OP_SETUP_LIVE] = "daemonrc", [OP_SETUP_NEXT] = "daemonrc_new"
};

/* Root's is fixed, so that sudo, cron and init scripts agree whatever they do to $HOME. */
char *op_setup_path(const char *name)
{
	const char *chosen = getenv("OPROFILE_SETUP_DIR");
	if (chosen && *chosen)
		return op_text_format("%s/%s", chosen, name);
	const char *home = geteuid() ? getenv("HOME") : "/root";
	return op_text_format("%s/.oprofile/%s", home ? home : "", name);
}

static bool is_absent(const char *path)
{
	/* An ordinary user may have been left with root's environment. */
	return access(path, R_OK) && (errno == ENOENT || errno == ENOTDIR || errno == EACCES);
}

struct op_error *op_setup_load(enum op_setup_file file, struct op_settings *settings,
			       struct op_strings *warnings)
{
	OP_TRY(op_settings_init(settings));
	for (int at = (int)file; at >= OP_SETUP_LIVE; at--) {
		OP_AUTO_FREE char *path = op_setup_path(file_names[at]);
		if (!path)
			return op_error_no_memory();
		if (is_absent(path))
			continue;
		OP_LOCAL(op_buffer) text = { 0 };
		struct op_error *err = op_file_read(AT_FDCWD, path, OP_DAEMONRC_MAX_BYTES, &text);
		if (err)
			return op_error_suggest(err, "delete it to get the defaults");
		return op_daemonrc_parse(&text, path, settings, warnings);
	}
	return NULL;
}

struct op_error *op_setup_store(enum op_setup_file file, const struct op_settings *settings)
{
	OP_LOCAL(op_buffer) text = { 0 };
	OP_TRY(op_daemonrc_format(settings, &text));
	OP_AUTO_FREE char *path = op_setup_path(file_names[file]);
	OP_AUTO_FREE char *dir = op_setup_path("");
	struct op_error *err = path && dir ? op_file_make_dirs(dir, 0700) : op_error_no_memory();
	if (!err)
		err = op_file_replace(path, path, 0600, &text);
	return err ? op_error_suggest(err,
				      "set OPROFILE_SETUP_DIR to a directory that can be written")
		   : NULL;
}

struct op_error *op_setup_promote(void)
{
	OP_AUTO_FREE char *next = op_setup_path(file_names[OP_SETUP_NEXT]);
	OP_AUTO_FREE char *live = op_setup_path(file_names[OP_SETUP_LIVE]);
	if (!next || !live)
		return op_error_no_memory();
	if (!is_absent(next) && rename(next, live) && errno != ENOENT)
		return op_error_sys(errno, "cannot rename %s", next);
	return NULL;
}

int op_setup_lock(void)
{
	OP_AUTO_FREE char *dir = op_setup_path("");
	if (!dir)
		return -1;
	(void)mkdir(dir, 0700);
	const int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		(void)flock(fd, LOCK_EX);
	return fd;
}
