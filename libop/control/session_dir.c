#include "libop/control/session_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/file.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/control/client.h"

#define MAX_LINK_DEPTH 8
#define CLAIM_TIMEOUT_MS 15000
#define CLAIM_RETRY_MS 5
#define ANOTHER_PLACE "choose another directory with --session-dir"

/* Whoever became root through sudo can do all that root can. */
static bool is_sudo_caller(const char *variable, uint64_t id)
{
	const char *text = getenv(variable);
	uint64_t caller;
	return !geteuid() && text && op_text_to_u64(text, 10, &caller) && caller == id;
}

static bool is_trusted_user(uid_t uid)
{
	struct stat root; /* in a user namespace, the real root has some other number */
	return !uid || uid == geteuid() || is_sudo_caller("SUDO_UID", uid) ||
	       (geteuid() && !stat("/", &root) && uid == root.st_uid);
}

static bool others_can_write(const struct stat *status)
{
	const gid_t gid = status->st_gid;
	const bool own_group = !gid || gid == getegid() || is_sudo_caller("SUDO_GID", gid);
	return status->st_mode & S_IWOTH || (status->st_mode & S_IWGRP && !own_group);
}

static struct op_error *refuse_writable(const char *path)
{
	return op_error_suggest(
		op_error_new("refusing to use %s: other users can write to it", path),
		"run chmod go-w on it, or " ANOTHER_PLACE);
}

static struct op_error *prepare_path(const char *path, mode_t mode, unsigned depth);

static struct op_error *prepare_link(const char *path, unsigned depth)
{
	char target[PATH_MAX];
	const ssize_t length = readlink(path, target, sizeof target - 1);
	if (length < 0 || depth == MAX_LINK_DEPTH)
		return op_error_sys(length < 0 ? errno : ELOOP, "cannot follow %s", path);
	target[length] = '\0';
	const int kept = *target == '/' ? 0 : (int)(op_text_base_name(path) - path);
	OP_AUTO_FREE char *followed = op_text_format("%.*s%s", kept, path, target);
	return followed ? prepare_path(followed, 0, depth + 1) : op_error_no_memory();
}

/* The parent directory has been checked, so no other user can change what this finds. A mode of 0
 * creates nothing. */
static struct op_error *prepare_step(const char *path, mode_t mode, unsigned depth)
{
	struct stat status;
	if (mode && lstat(path, &status) && errno == ENOENT && mkdir(path, mode) && errno != EEXIST)
		return op_error_sys(errno, "cannot create the directory %s", path);
	if (lstat(path, &status))
		return op_error_sys(errno, "cannot use %s", path);
	if (!is_trusted_user(status.st_uid))
		return op_error_suggest(
			op_error_new("refusing to use %s: it belongs to another user (uid %u)",
				     path, (unsigned)status.st_uid),
			ANOTHER_PLACE);
	if (S_ISLNK(status.st_mode))
		return prepare_link(path, depth);
	if (!S_ISDIR(status.st_mode))
		return op_error_sys(ENOTDIR, "cannot use %s", path);
	return others_can_write(&status) && !(status.st_mode & S_ISVTX) ? refuse_writable(path)
									: NULL;
}

static struct op_error *prepare_path(const char *path, mode_t mode, unsigned depth)
{
	OP_AUTO_FREE char *prefix = strdup(path);
	if (!prefix)
		return op_error_no_memory();
	for (char *end = prefix; *end;) {
		end = strchrnul(end + 1, '/');
		const char kept = *end;
		*end = '\0';
		OP_TRY(prepare_step(prefix, mode, depth));
		*end = kept;
	}
	return NULL;
}

/* A sticky directory such as /tmp may be on the way, but others could plant files in it. */
static struct op_error *prepare_own(const char *path, mode_t mode)
{
	struct op_error *err = prepare_path(path, mode, 0);
	if (err)
		return err->remedy ? err : op_error_suggest(err, ANOTHER_PLACE);
	struct stat status;
	return stat(path, &status) || others_can_write(&status) ? refuse_writable(path) : NULL;
}

struct op_error *op_path_make_absolute(char **path)
{
	if (**path == '/')
		return NULL;
	OP_AUTO_FREE char *here = getcwd(NULL, 0);
	if (!here)
		return op_error_sys(errno, "cannot find the working directory");
	const char *rest = *path + (op_text_starts_with(*path, "./") ? 2 : 0);
	OP_AUTO_FREE char *whole = op_text_format("%s/%s", strcmp(here, "/") ? here : "", rest);
	return whole ? op_text_set(path, whole) : op_error_no_memory();
}

struct op_error *op_session_dir_prepare(const char *path)
{
	OP_AUTO_FREE char *top = NULL;
	OP_TRY(op_text_set(&top, path));
	OP_TRY(op_path_make_absolute(&top));
	OP_TRY(prepare_own(top, 0755));
	OP_AUTO_FREE char *samples = op_text_format("%s/samples", top);
	return samples ? prepare_own(samples, 0750) : op_error_no_memory();
}

static struct op_error *take_flock(const struct op_session_dir *directory)
{
	for (int waited_ms = 0; flock(directory->samples_fd, LOCK_EX | LOCK_NB);
	     waited_ms += CLAIM_RETRY_MS) {
		const bool has_flock = errno == EWOULDBLOCK;
		pid_t pid = 0;
		const bool live = op_control_is_live(directory->path, &pid);
		if (!has_flock && !live) /* on such a file system, only the daemon's lock tells */
			return NULL;
		if (live || waited_ms >= CLAIM_TIMEOUT_MS) {
			struct op_error *err =
				live ? op_error_new(
					       "a profiler (pid %d) is already recording in %s",
					       pid, directory->path)
				     : op_error_new("another program has locked %s/samples",
						    directory->path);
			err->errnum = err == op_error_no_memory() ? err->errnum : EBUSY;
			return op_error_suggest(err, "end it first, or " ANOTHER_PLACE);
		}
		poll(NULL, 0, CLAIM_RETRY_MS);
	}
	return NULL;
}

struct op_error *op_session_dir_claim(const char *path, struct op_session_dir **out)
{
	OP_TRY(op_session_dir_prepare(path));
	OP_SCOPED(op_session_dir) directory = malloc(sizeof *directory);
	if (!directory)
		return op_error_no_memory();
	*directory = (struct op_session_dir){ .fd = -1, .samples_fd = -1 };
	OP_TRY(op_text_set(&directory->path, path));
	OP_TRY(op_path_make_absolute(&directory->path));
	directory->current = op_text_format("%s/" OP_CURRENT_SESSION, directory->path);
	if (!directory->current)
		return op_error_no_memory();

	directory->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory->fd >= 0)
		directory->samples_fd =
			openat(directory->fd, "samples", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory->samples_fd < 0)
		return op_error_suggest(op_error_sys(errno, "cannot open %s/samples", path),
					ANOTHER_PLACE);
	OP_TRY(take_flock(directory));
	*out = OP_MOVE(directory);
	return NULL;
}

void op_session_dir_free(struct op_session_dir *directory)
{
	if (!directory)
		return;
	op_close_scoped(&directory->fd);
	op_close_scoped(&directory->samples_fd);
	free(directory->path);
	free(directory->current);
	free(directory);
}

char *op_session_dir_locate(const struct op_session_dir *directory)
{
	struct stat opened;
	const bool in_place =
		!fstat(directory->fd, &opened) && op_file_is_at(directory->path, &opened);
	return in_place ? strdup(directory->path) : op_file_path_of(directory->fd);
}

bool op_session_dir_unpublish(const struct op_session_dir *directory)
{
	const bool had_lock = !unlinkat(directory->fd, OP_LOCK_FILE, 0);
	unlinkat(directory->fd, OP_CONTROL_FILE, 0);
	return had_lock;
}

struct op_error *op_session_dir_check_name(const char *name)
{
	/* The store keeps its own work in progress under names that start with a dot. */
	if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > NAME_MAX)
		return op_error_suggest(op_error_new("\"%s\" cannot name a session", name),
					"give a file name, without a slash or a leading dot");
	return NULL;
}
