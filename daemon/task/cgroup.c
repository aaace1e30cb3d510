#include "daemon/task/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <mntent.h>
#include <sys/statfs.h>

#include "libop/base/file.h"

#define USUAL_TOP "/sys/fs/cgroup"

enum {
	CGROUP1_MAGIC = 0x27e0eb,
	CGROUP2_MAGIC = 0x63677270,
	MOUNT_LINE_BYTES = 8192,
};

/* The order in which hierarchies are searched. */
enum rank {
	RANK_PERF_EVENT,
	RANK_VERSION_2,
	RANK_SYSTEMD,
	RANK_OTHER,
	RANK_NONE, /* it is not searched */
};

/* Some versions of musl's hasmntopt() find "cpu" in "cpuset". */
static bool has_option(const struct mntent *mount, const char *option)
{
	const size_t length = strlen(option);
	for (const char *at = mount->mnt_opts; *at; at += strspn(at, ",")) {
		if (strcspn(at, ",") == length && !strncmp(at, option, length))
			return true;
		at += strcspn(at, ",");
	}
	return false;
}

/* `controller` is NULL for any hierarchy, and "" for that of version 2. */
static enum rank rank_of(const struct mntent *mount, const char *controller)
{
	if (!strcmp(mount->mnt_type, "cgroup2"))
		return controller && *controller ? RANK_NONE : RANK_VERSION_2;
	if (strcmp(mount->mnt_type, "cgroup") != 0 ||
	    (controller && (!*controller || !has_option(mount, controller))))
		return RANK_NONE;
	if (has_option(mount, "perf_event"))
		return RANK_PERF_EVENT;
	return has_option(mount, "name=systemd") ? RANK_SYSTEMD : RANK_OTHER;
}

/* The absolute path of TOP/PATH if that is a cgroup, else NULL. */
static char *cgroup_at(const char *top, const char *path)
{
	OP_AUTO_FREE char *joined = op_text_format("%s%s", top, path);
	struct statfs system;
	struct stat status;
	if (!joined || statfs(joined, &system) || stat(joined, &status) ||
	    !S_ISDIR(status.st_mode) ||
	    (system.f_type != CGROUP1_MAGIC && system.f_type != CGROUP2_MAGIC))
		return NULL;
	return realpath(joined, NULL);
}

/* Sets *any_mounted if there was a hierarchy to search. */
static char *search_hierarchies(const char *controller, const char *path, bool *any_mounted)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	if (!mounts)
		return NULL;
	char *best = NULL;
	enum rank best_rank = RANK_NONE;
	char line[MOUNT_LINE_BYTES];
	for (struct mntent mount; getmntent_r(mounts, &mount, line, sizeof line);) {
		const enum rank rank = rank_of(&mount, controller);
		*any_mounted |= rank_of(&mount, NULL) != RANK_NONE;
		OP_AUTO_FREE char *top = op_text_format("%s/", mount.mnt_dir);
		char *found = top && rank < best_rank ? cgroup_at(top, path) : NULL;
		if (found) {
			free(best);
			best = found;
			best_rank = rank;
		}
	}
	endmntent(mounts);
	return best;
}

bool op_cgroup_name_parse(const char *name, struct op_cgroup_name *out)
{
	const size_t digits = strspn(name, "0123456789");
	const char *colon = digits && name[digits] == ':' ? strstr(name + digits + 1, ":/") : NULL;
	if (!colon)
		return false;
	const char *controllers = name + digits + 1;
	OP_SET_TEXT(out->controller, "%.*s", (int)strcspn(controllers, ",:"), controllers);
	out->path = colon + 1;
	return true;
}

static char *search(const char *name, bool *any_mounted)
{
	struct op_cgroup_name line;
	if (op_cgroup_name_parse(name, &line))
		return search_hierarchies(line.controller, line.path, any_mounted);

	char *found = cgroup_at("", name);
	if (found)
		return found;
	found = search_hierarchies(NULL, name, any_mounted);
	if (!found)
		found = cgroup_at(USUAL_TOP "/", name);
	if (!strcmp(name, ".") || op_text_starts_with(name, "./")) /* not the top of a hierarchy */
		free(OP_MOVE(found));
	return found;
}

struct op_error *op_cgroup_find(const char *name, char **directory)
{
	bool any_mounted = false;
	char *found = search(name, &any_mounted);
	if (found) {
		*directory = found;
		return NULL;
	}
	if (!any_mounted)
		return op_error_suggest(
			op_error_new("cannot find the cgroup %s: no cgroup file system is mounted",
				     name),
			"run `mount -t cgroup2 none " USUAL_TOP "`, or use --pid");
	return op_error_suggest(op_error_new("there is no cgroup %s", name),
				"give its whole path, as `cat /proc/PID/cgroup` shows it for one "
				"of its processes");
}

static struct op_error *each_own_process(const char *directory,
					 struct op_error *(*visit)(void *argument, uint32_t pid),
					 void *argument)
{
	OP_AUTO_FREE char *path = op_text_format("%s/cgroup.procs", directory);
	if (!path)
		return op_error_no_memory();
	OP_AUTO_FCLOSE FILE *list = fopen(path, "re");
	if (!list && errno != ENOENT && errno != ENODEV)
		return op_error_suggest(op_error_sys(errno, "cannot read %s", path), "run as root");
	for (char line[32]; list && fgets(line, sizeof line, list);) {
		uint64_t pid; /* 0 for a process outside our namespace */
		if (op_text_to_u64(op_text_trim(line), 10, &pid) && pid)
			OP_TRY(visit(argument, (uint32_t)pid));
	}
	return NULL;
}

static struct op_error *add_children(const char *directory, struct op_strings *list)
{
	DIR *listing = opendir(directory);
	if (!listing)
		return NULL;
	struct op_error *err = NULL;
	for (const struct dirent *entry; !err && (entry = readdir(listing));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			err = op_strings_addf(list, "%s/%s", directory, entry->d_name);
	closedir(listing);
	return err;
}

struct op_error *op_cgroup_each_process(const char *directory,
					struct op_error *(*visit)(void *argument, uint32_t pid),
					void *argument)
{
	OP_LOCAL(op_strings) tree = { 0 };
	OP_TRY(op_strings_add(&tree, directory));
	for (size_t i = 0; i < tree.count; i++) {
		OP_TRY(each_own_process(tree.items[i], visit, argument));
		OP_TRY(add_children(tree.items[i], &tree));
	}
	return NULL;
}
