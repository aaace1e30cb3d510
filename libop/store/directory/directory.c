#include "libop/store/directory/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "libop/base/file.h"

#define FILE_MODE 0640
#define MOST_BASE_NAME 48
#define KEY_BYTES ((size_t)6)
#define MOST_GENERATION_DIGITS 18
#define LOCK_TIMEOUT_MS 5000

static const char safe_letters[] =
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+-";

/* Cuts ".GENERATION" off the end of a name. */
static bool cut_generation(char *name, uint64_t *generation)
{
	char *dot = strrchr(name, '.');
	if (!dot || dot[1] == '0' || strlen(dot + 1) > MOST_GENERATION_DIGITS ||
	    !op_text_to_u64(dot + 1, 10, generation))
		return false;
	*dot = '\0';
	return true;
}

static enum op_member_kind parse_numbered(char *stem, uint64_t *generation)
{
	const bool samples = op_text_ends_with(stem, ".ops");
	if (samples)
		*strrchr(stem, '.') = '\0';
	if (stem[0] == '.' || stem[strspn(stem, safe_letters)] || !cut_generation(stem, generation))
		return OP_MEMBER_FOREIGN;
	const char *dash = strrchr(stem, '-');
	if (samples)
		return dash && strlen(dash + 1) == 2 * KEY_BYTES ? OP_MEMBER_SAMPLES
								 : OP_MEMBER_FOREIGN;
	if (op_text_starts_with(stem, "timeline-"))
		return op_text_to_u64(dash + 1, 10, &(uint64_t){ 0 }) ? OP_MEMBER_TIMELINE
								      : OP_MEMBER_FOREIGN;
	if (!strcmp(stem, "stacks"))
		return OP_MEMBER_STACKS;
	if (!strcmp(stem, "recent"))
		return OP_MEMBER_RECENT;
	if (!strcmp(stem, "shared"))
		return OP_MEMBER_SHARED;
	return !strcmp(stem, "journal") ? OP_MEMBER_JOURNAL : OP_MEMBER_FOREIGN;
}

struct op_member op_member_parse(const char *name)
{
	static const struct op_member fixed[] = {
		{ OP_MANIFEST_NAME, OP_MEMBER_MANIFEST, 0 },
		{ OP_NEW_MANIFEST_NAME, OP_MEMBER_TEMPORARY, 0 },
		{ OP_SPOOL_NAME, OP_MEMBER_TEMPORARY, 0 },
		{ OP_UNFINISHED_NAME, OP_MEMBER_UNFINISHED, 0 },
		{ OP_DISCARDED_NAME, OP_MEMBER_DISCARDED, 0 },
		{ "{root}", OP_MEMBER_OLD_FORMAT, 0 },
		{ "{kern}", OP_MEMBER_OLD_FORMAT, 0 },
	};
	for (size_t i = 0; i < OP_COUNT_OF(fixed); i++)
		if (!strcmp(name, fixed[i].name))
			return fixed[i];

	struct op_member member = { .kind = OP_MEMBER_FOREIGN };
	const size_t length = strlen(name);
	if (length < sizeof member.name) {
		memcpy(member.name, name, length + 1);
		struct op_member stem = member;
		member.kind = parse_numbered(stem.name, &member.generation);
	}
	return member;
}

static struct op_member numbered(enum op_member_kind kind, const char *stem, uint64_t generation)
{
	struct op_member member = { .kind = kind, .generation = generation };
	(void)snprintf(member.name, sizeof member.name, "%.62s.%" PRIu64 "%s", stem, generation,
		       kind == OP_MEMBER_SAMPLES ? ".ops" : "");
	return member;
}

struct op_member op_member_journal(uint64_t generation)
{
	return numbered(OP_MEMBER_JOURNAL, "journal", generation);
}

struct op_member op_member_timeline(uint64_t number, uint64_t generation)
{
	char stem[32];
	OP_SET_TEXT(stem, "timeline-%" PRIu64, number);
	return numbered(OP_MEMBER_TIMELINE, stem, generation);
}

struct op_member op_member_listed(enum op_member_kind kind, const char *image_path,
				  const struct op_digest *image_key, uint64_t generation)
{
	if (kind == OP_MEMBER_RECENT)
		return numbered(kind, "recent", generation);
	if (kind != OP_MEMBER_SAMPLES)
		return numbered(kind, kind == OP_MEMBER_STACKS ? "stacks" : "shared", generation);
	char stem[MOST_BASE_NAME + 2 * KEY_BYTES + 2];
	size_t length = 0;
	for (const char *at = op_text_base_name(image_path); *at && length < MOST_BASE_NAME; at++) {
		const bool safe = strchr(safe_letters, *at) && (length || !strchr(".-", *at));
		if (safe)
			stem[length++] = *at;
		else if (*at != '[' && *at != ']')
			stem[length++] = '_';
	}
	if (!length)
		stem[length++] = '_';
	stem[length++] = '-';
	op_text_hex(image_key->bytes, KEY_BYTES, stem + length);
	return numbered(OP_MEMBER_SAMPLES, stem, generation);
}

struct op_error *op_directory_open(const char *path, int *fd)
{
	*fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (*fd >= 0)
		return NULL;
	struct op_error *err = op_error_sys(errno, "cannot open the session %s", path);
	if (err->errnum == EACCES)
		op_error_suggest(err, "a session shows what every user runs, so it is private: "
				      "run as its owner, or ask for a copy");
	return err;
}

struct op_error *op_directory_lock(struct op_directory dir)
{
	/* NFS cannot lock a directory, and that is no reason not to record. */
	for (int waited_ms = 0; flock(dir.fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
	     waited_ms++) {
		const bool only_readers = op_directory_lock_shared(dir.fd);
		flock(dir.fd, LOCK_UN);
		if (!only_readers || waited_ms == LOCK_TIMEOUT_MS)
			return op_error_suggest(
				op_error_sys(EBUSY, "another program is writing to %s", dir.path),
				"wait for it to end, or choose another --session-dir");
		poll(NULL, 0, 1);
	}
	return NULL;
}

bool op_directory_lock_shared(int fd)
{
	return !flock(fd, LOCK_SH | LOCK_NB);
}

static int compare_members(const void *a, const void *b)
{
	return strcmp(((const struct op_member *)a)->name, ((const struct op_member *)b)->name);
}

struct op_error *op_directory_list(struct op_directory dir, struct op_members *out)
{
	OP_AUTO_CLOSE int fd = openat(dir.fd < 0 ? AT_FDCWD : dir.fd, dir.fd < 0 ? dir.path : ".",
				      O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	if (!stream)
		return op_error_sys(errno, "cannot list %s", dir.path);
	op_move_fd(&fd);
	struct op_error *err = NULL;
	while (!err) {
		errno = 0;
		const struct dirent *entry = readdir(stream);
		if (!entry) {
			err = errno ? op_error_sys(errno, "cannot list %s", dir.path) : NULL;
			break;
		}
		const struct op_member member = op_member_parse(entry->d_name);
		if (member.kind != OP_MEMBER_FOREIGN)
			err = op_vec_push(out, member);
	}
	closedir(stream);
	op_vec_sort(out, compare_members);
	return err;
}

void op_members_release(struct op_members *members)
{
	op_vec_release(members);
}

struct op_error *op_directory_read(struct op_directory dir, const char *name, int *fd,
				   uint64_t *size)
{
	OP_AUTO_CLOSE int own = -1;
	if (dir.fd < 0) {
		OP_TRY(op_directory_open(dir.path, &own));
		dir.fd = own;
	}
	*fd = -1;
	*size = 0;

	/* Check the type first: merely opening a device can have effects. */
	struct stat status;
	if (!fstatat(dir.fd, name, &status, AT_SYMLINK_NOFOLLOW) && !S_ISREG(status.st_mode))
		return NULL;
	OP_AUTO_CLOSE int file =
		openat(dir.fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (file < 0 || fstat(file, &status))
		return errno == ENOENT ? NULL
				       : op_error_sys(errno, "cannot open %s/%s", dir.path, name);
	if (S_ISREG(status.st_mode)) {
		*fd = op_move_fd(&file);
		*size = (uint64_t)status.st_size;
	}
	return NULL;
}

static struct op_error *with_advice(struct op_error *err)
{
	if (err && (err->errnum == ENOSPC || err->errnum == EDQUOT))
		op_error_suggest(err, "make room on that file system; what was stored is safe");
	else if (err && (err->errnum == EROFS || err->errnum == EACCES))
		op_error_suggest(err, "choose a writable place with --session-dir");
	return err;
}

struct op_error *op_directory_create(struct op_directory dir, const char *name, int *fd)
{
	const int flags = O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC;
	*fd = openat(dir.fd, name, flags, FILE_MODE);
	if (*fd < 0 && errno == EEXIST) {
		OP_TRY(op_directory_remove(dir, name));
		*fd = openat(dir.fd, name, flags, FILE_MODE);
	}
	return *fd < 0 ? with_advice(op_error_sys(errno, "cannot create %s/%s", dir.path, name))
		       : NULL;
}

struct op_error *op_directory_create_empty(struct op_directory dir, const char *name)
{
	OP_AUTO_CLOSE int fd = -1;
	return op_directory_create(dir, name, &fd);
}

struct op_error *op_directory_write(struct op_directory dir, const char *name, int fd,
				    const struct op_buffer *bytes)
{
	OP_AUTO_FREE char *path = op_text_format("%s/%s", dir.path, name);
	return with_advice(op_file_write(fd, path ? path : name, bytes->bytes, bytes->size));
}

struct op_error *op_directory_sync_file(struct op_directory dir, const char *name, int fd)
{
	if (fdatasync(fd))
		return with_advice(op_error_sys(errno, "cannot write %s/%s", dir.path, name));
	return NULL;
}

struct op_error *op_directory_sync(struct op_directory dir)
{
	/* Some file systems have no way to sync a directory. */
	if (fsync(dir.fd) && errno != EINVAL)
		return with_advice(op_error_sys(errno, "cannot write %s", dir.path));
	return NULL;
}

struct op_error *op_directory_remove(struct op_directory dir, const char *name)
{
	if (unlinkat(dir.fd, name, 0) && errno != ENOENT)
		return op_error_sys(errno, "cannot remove %s/%s", dir.path, name);
	return NULL;
}

struct op_error *op_directory_sync_parent(struct op_directory dir)
{
	OP_AUTO_CLOSE int parent = openat(dir.fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return parent < 0 ? NULL : op_directory_sync((struct op_directory){ parent, dir.path });
}
