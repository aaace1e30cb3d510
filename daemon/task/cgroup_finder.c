#include "daemon/task/cgroup_finder.h"

#include <dirent.h>
#include <fcntl.h>
#include <mntent.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/kernel/procfs.h"

#define EMPTY_CHECK_NS (OP_SECOND_NS / 2)

enum {
	MOST_LIST_BYTES = 64 * PATH_MAX,
	MOST_SEARCHED_A_SECOND = 2048,
	MOST_DEPTH = 32,
};

/* It has no paths if the thread is gone. */
static struct op_cgroup_list read_list(struct op_cgroup_finder *finder, uint32_t tid)
{
	op_buffer_truncate(&finder->text, 0);
	OP_AUTO_CLOSE int fd = op_procfs_open(tid, "cgroup", O_RDONLY);
	OP_SCOPED(op_error) err =
		fd < 0 ? NULL : op_file_read_fd(fd, "cgroup", MOST_LIST_BYTES, &finder->text);
	return err || !finder->text.size ? (struct op_cgroup_list){ 0 }
					 : op_cgroup_list_parse((char *)finder->text.bytes);
}

static bool has_entry(const char *directory, const char *name)
{
	OP_AUTO_FREE char *path = op_text_format("%s/%s", directory, name);
	return path && !access(path, F_OK);
}

/* A container may have only a part of a hierarchy mounted. That is the root only if the container
 * has a cgroup namespace. */
static bool shows_root(const struct op_cgroup_finder *finder, const struct mntent *mount,
		       enum op_hierarchy hierarchy)
{
	if (hierarchy == OP_HIERARCHY_V2)
		return !strcmp(mount->mnt_type, "cgroup2") &&
		       has_entry(mount->mnt_dir, "cgroup.controllers") &&
		       (finder->in_namespace || !has_entry(mount->mnt_dir, "cgroup.events"));
	if (strcmp(mount->mnt_type, "cgroup") != 0)
		return false;
	OP_AUTO_FREE char *options = op_text_format(",%s,", mount->mnt_opts);
	char option[32];
	OP_SET_TEXT(option, ",%s,", op_hierarchy_controllers[hierarchy]);
	return options && strstr(options, option) &&
	       has_entry(mount->mnt_dir, finder->in_namespace ? "tasks" : "release_agent");
}

static struct op_error *find_mounts(struct op_cgroup_finder *finder)
{
	OP_AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
	struct mntent mount;
	while (mounts && getmntent_r(mounts, &mount, finder->path, sizeof finder->path))
		for (enum op_hierarchy i = 0; i < OP_HIERARCHY_COUNT; i++)
			if (!finder->hierarchies[i].directory && shows_root(finder, &mount, i))
				OP_TRY(op_text_set(&finder->hierarchies[i].directory,
						   mount.mnt_dir));
	return NULL;
}

/* Init may mount a hierarchy after we have started. */
static struct op_error *find_hierarchies(struct op_cgroup_finder *finder)
{
	const struct op_cgroup_list own = read_list(finder, (uint32_t)getpid());
	bool has_new = false;
	for (enum op_hierarchy i = 0; i < OP_HIERARCHY_COUNT; i++) {
		has_new |= own.paths[i] && !finder->hierarchies[i].exists;
		finder->hierarchies[i].exists |= own.paths[i] != NULL;
	}
	return has_new ? find_mounts(finder) : NULL;
}

struct op_error *op_cgroup_finder_init(struct op_cgroup_finder *finder, bool samples_have_ids)
{
	finder->in_namespace = op_procfs_in_namespace("", OP_NAMESPACE_CGROUP);
	OP_TRY(find_hierarchies(finder));
	finder->sampled = finder->hierarchies[OP_HIERARCHY_PERF_EVENT].exists
				  ? OP_HIERARCHY_PERF_EVENT
				  : OP_HIERARCHY_V2;
	finder->by_id = samples_have_ids && finder->hierarchies[finder->sampled].directory;
	finder->by_thread = !access("/proc/self/cgroup", F_OK); /* even with no hierarchy yet */
	return NULL;
}

void op_cgroup_finder_release(struct op_cgroup_finder *finder)
{
	for (enum op_hierarchy i = 0; i < OP_HIERARCHY_COUNT; i++)
		free(finder->hierarchies[i].directory);
	op_buffer_release(&finder->text);
}

/* A cgroup's id is the number of its directory's inode. On a 32-bit kernel, its low half is. */
static bool has_id(int top, const char *path, uint64_t id)
{
	struct stat status;
	return !fstatat(top, path[1] ? path + 1 : ".", &status, 0) &&
	       (uint32_t)status.st_ino == (uint32_t)id;
}

/* Looks below the directory whose path is the first `length` bytes of finder->path. */
/* NOLINTNEXTLINE(misc-no-recursion): MOST_DEPTH bounds it */
static bool search(struct op_cgroup_finder *finder, int top, size_t length, unsigned depth,
		   uint64_t id)
{
	if (depth == MOST_DEPTH || finder->searched == MOST_SEARCHED_A_SECOND)
		return false;
	finder->searched++;
	const int fd =
		openat(top, length ? finder->path + 1 : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	if (!listing) {
		if (fd >= 0)
			close(fd);
		return false;
	}
	bool found = false;
	for (const struct dirent *entry; !found && (entry = readdir(listing));) {
		const char *name = entry->d_name;
		const size_t longer = length + 1 + strlen(name);
		if (entry->d_type != DT_DIR || !strcmp(name, ".") || !strcmp(name, "..") ||
		    longer >= sizeof finder->path)
			continue;
		finder->path[length] = '/';
		memcpy(finder->path + length + 1, name, longer - length);
		found = (uint32_t)entry->d_ino == (uint32_t)id ||
			search(finder, top, longer, depth + 1, id);
	}
	closedir(listing);
	return found;
}

const char *op_cgroup_finder_by_id(struct op_cgroup_finder *finder, uint64_t id, uint32_t tid)
{
	OP_AUTO_CLOSE int top = open(finder->hierarchies[finder->sampled].directory,
				     O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (top < 0)
		return NULL;
	if (has_id(top, "/", id))
		return "/";
	const char *listed = read_list(finder, tid).paths[finder->sampled];
	if (listed && has_id(top, listed, id))
		return listed;

	/* The thread has moved on, or ended. */
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (now_ns >= finder->second_ns + OP_SECOND_NS) {
		finder->second_ns = now_ns;
		finder->searched = 0;
	}
	return search(finder, top, 0, 0, id) ? finder->path : NULL;
}

/* Many machines mount hierarchies that they never use. One look at those saves one at each thread.
 * A directory has two links, and one more for each directory in it. */
static bool are_all_empty(struct op_cgroup_finder *finder, bool ids_work)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (finder->empty_checked_ns && now_ns < finder->empty_checked_ns + EMPTY_CHECK_NS)
		return finder->all_empty;
	finder->empty_checked_ns = now_ns;
	finder->all_empty = finder->by_id && !finder->in_namespace;
	if (finder->all_empty) /* one whose mount is not found counts as in use */
		op_error_free(find_hierarchies(finder));
	for (enum op_hierarchy i = 0; i < OP_HIERARCHY_COUNT && finder->all_empty; i++) {
		const struct op_hierarchy_mount *mount = &finder->hierarchies[i];
		struct stat status;
		if (mount->exists && !(ids_work && i == finder->sampled))
			finder->all_empty = mount->directory && !stat(mount->directory, &status) &&
					    status.st_nlink == 2;
	}
	return finder->all_empty;
}

const char *op_cgroup_finder_by_thread(struct op_cgroup_finder *finder, uint32_t tid,
				       const char *before, bool ids_work)
{
	if (are_all_empty(finder, ids_work))
		return "/";
	const struct op_cgroup_list list = read_list(finder, tid);
	const char *path = NULL;
	for (enum op_hierarchy i = 0; i < OP_HIERARCHY_COUNT; i++)
		if (list.paths[i] && !(ids_work && i == finder->sampled) && (!path || !path[1]))
			path = list.paths[i];
	if (!path || (before && !strcmp(path, before)) ||
	    (path[1] && !op_text_ends_with(path, " (deleted)")))
		return path;

	/* v1 lists a task that is ending as in the root, and v2 may add to its path. */
	struct op_process_stat stat;
	return op_process_stat_read("", tid, &stat) && !stat.exiting ? path : NULL;
}
