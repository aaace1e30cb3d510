#include "daemon/service/rotation.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "libop/base/cli.h"
#include "libop/store/directory/directory.h"
#include "libop/store/directory/reader.h"
#include "libop/store/store.h"

#define PATH_BYTES (PATH_MAX + sizeof "/samples/.displaced")

struct paths {
	char current[PATH_BYTES];
	char previous[PATH_BYTES];
	char displaced[PATH_BYTES]; /* the `previous` before that */
};

/* False if the directory has been deleted. */
static bool find_paths(const struct op_session_dir *directory, struct paths *paths)
{
	OP_AUTO_FREE char *top = op_session_dir_locate(directory);
	if (!top)
		return false;
	OP_SET_TEXT(paths->current, "%s/" OP_CURRENT_SESSION, top);
	OP_SET_TEXT(paths->previous, "%s/samples/previous", top);
	OP_SET_TEXT(paths->displaced, "%s/samples/.displaced", top);
	return true;
}

/* A session in a foreign or newer format is an error. */
static struct op_error *has_flushes(const char *path, bool *has)
{
	OP_LOCAL(op_session) session = { 0 };
	OP_SCOPED(op_error) err = op_session_read(
		&session, path, &(struct op_read_options){ .ledger_only = true }, NULL);
	*has = session.spans.count;
	return err && err->errnum != ENOENT ? OP_MOVE(err) : NULL;
}

static struct op_error *in_the_way(const char *path, const char *name)
{
	return op_error_suggest(op_error_new("%s%s%s is in the way of the last session", path,
					     *name ? "/" : "", name),
				"move it elsewhere, or use --append");
}

/* Only a session is ever discarded, so anything else there would be left under the hidden name. */
static struct op_error *check_holds_only_session(const char *path)
{
	struct stat status;
	if (lstat(path, &status))
		return NULL;
	DIR *listing = S_ISDIR(status.st_mode) ? opendir(path) : NULL;
	if (!listing)
		return in_the_way(path, "");
	struct op_error *err = NULL;
	for (const struct dirent *entry; !err && (entry = readdir(listing));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    op_member_parse(entry->d_name).kind == OP_MEMBER_FOREIGN)
			err = in_the_way(path, entry->d_name);
	closedir(listing);
	return err;
}

/* Finishes or takes back a rotation, wherever it stopped. */
static struct op_error *settle(const struct paths *paths)
{
	bool has_current = false;
	bool has_previous = false;
	bool has_displaced = false;
	OP_TRY(has_flushes(paths->current, &has_current));
	OP_TRY(has_flushes(paths->previous, &has_previous));
	OP_TRY(has_flushes(paths->displaced, &has_displaced));
	if (!has_current && has_previous) {
		OP_TRY(op_store_discard(paths->current));
		OP_TRY(op_store_move(paths->previous, paths->current));
		has_previous = false;
	}
	if (has_previous || !has_displaced)
		return op_store_discard(paths->displaced);
	OP_TRY(op_store_discard(paths->previous));
	return op_store_move(paths->displaced, paths->previous);
}

static struct op_error *rotate(const struct paths *paths)
{
	bool has_previous = false;
	OP_TRY(has_flushes(paths->previous, &has_previous));
	OP_TRY(check_holds_only_session(paths->previous));
	OP_TRY(has_previous ? op_store_move(paths->previous, paths->displaced)
			    : op_store_discard(paths->previous));
	struct op_error *err = op_store_move(paths->current, paths->previous);
	if (err && has_previous)
		op_error_free(op_store_move(paths->displaced, paths->previous));
	return err;
}

struct op_error *op_rotation_begin(const struct op_session_dir *directory,
				   struct op_rotation *rotation)
{
	struct paths paths;
	if (!find_paths(directory, &paths))
		return NULL;
	if (!access(paths.displaced, F_OK))
		OP_TRY(settle(&paths));
	bool has_current = false;
	OP_TRY(has_flushes(paths.current, &has_current));
	if (!has_current) /* it may still bear the mark of a run that was killed */
		return op_store_discard(paths.current);
	OP_TRY(rotate(&paths));
	rotation->directory = directory;
	return NULL;
}

void op_rotation_release(struct op_rotation *rotation)
{
	struct paths paths;
	if (!rotation->directory || !find_paths(rotation->directory, &paths))
		return;
	OP_SCOPED(op_error) err =
		rotation->recorded ? op_store_discard(paths.displaced) : settle(&paths);
	if (err)
		op_cli_say("warning: cannot put the earlier sessions in order: %s", err->cause);
}
