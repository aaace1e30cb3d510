/* The functions of store.h that discard, move, copy and measure whole sessions. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/store/writer.h"

#define COPY_STEP_BYTES 65536
#define STAT_BLOCK_BYTES 512

struct op_error *op_store_empty(struct op_store *store)
{
	/* The rename is the moment of discarding, and needs no room on a full disk. */
	const struct op_directory dir = op_store_directory(store);
	if (renameat(dir.fd, OP_MANIFEST_NAME, dir.fd, OP_DISCARDED_NAME)) {
		if (errno != ENOENT)
			return op_error_sys(errno, "cannot discard %s", dir.path);
		if (faccessat(dir.fd, OP_DISCARDED_NAME, F_OK, 0))
			OP_TRY(op_directory_create_empty(dir, OP_DISCARDED_NAME));
	}
	OP_TRY(op_directory_sync(dir));
	return op_manifest_remove_unlisted(&(struct op_manifest){ 0 }, dir);
}

struct op_error *op_store_discard(const char *path)
{
	OP_SCOPED(op_store) store = NULL;
	OP_SCOPED(op_error) absent = op_store_lock(path, false, &store);
	if (absent)
		return absent->errnum == ENOENT ? NULL : OP_MOVE(absent);
	OP_LOCAL(op_union) all = { 0 };
	OP_SCOPED(op_error) err = op_store_read_own(store, &all);
	if (err && err->errnum != ENOENT && err->errnum != EBADMSG)
		return OP_MOVE(err);
	OP_TRY(op_store_empty(store));
	rmdir(path); /* it stays if it is a mount point, or holds someone else's files */
	return NULL;
}

static struct op_error *name_taken(const char *path)
{
	struct op_error *err = op_error_new("session %s already exists", path);
	if (!err->errnum)
		err->errnum = EEXIST;
	return op_error_suggest(err, "choose another name, or remove it first");
}

static struct op_error *rename_session(const char *path, const char *new_path)
{
	OP_SCOPED(op_store) store = NULL;
	OP_TRY(op_store_lock(path, false, &store));
	if (renameat(AT_FDCWD, path, AT_FDCWD, new_path))
		return op_error_sys(errno, "cannot rename %s to %s", path, new_path);
	/* It is renamed, and is whole under either name whatever happens to the sync. */
	op_error_free(op_directory_sync_parent(op_store_directory(store)));
	return NULL;
}

struct op_error *op_store_move(const char *path, const char *new_path)
{
	OP_SCOPED(op_error) err = rename_session(path, new_path);
	const int failure = err ? err->errnum : 0;
	/* A directory at new_path may hold only other people's files; the copy finds that out. */
	if (failure != EXDEV && failure != EBUSY && failure != ENOTEMPTY && failure != EEXIST)
		return OP_MOVE(err);
	OP_SCOPED(op_store) writer = NULL;
	OP_TRY(op_store_lock(path, false, &writer)); /* EBUSY may also mean that there is one */
	op_store_free(OP_MOVE(writer));

	OP_TRY(op_store_copy(path, new_path));
	OP_SCOPED(op_error) kept = op_store_discard(path);
	OP_AUTO_FREE char *manifest = op_text_format("%s/" OP_MANIFEST_NAME, path);
	/* The copy is taken back only if the original is certainly still there. */
	if (!kept || !manifest || access(manifest, F_OK))
		return NULL;
	op_error_free(op_store_discard(new_path));
	return OP_MOVE(kept);
}

static struct op_error *prepare_to_save(const char *path)
{
	OP_SCOPED(op_store) store = NULL;
	OP_TRY(op_store_lock(path, false, &store));
	OP_LOCAL(op_union) all = { 0 };
	OP_TRY(op_store_read_own(store, &all));
	if (!all.inputs.items[0].snapshot.manifest.head.spans.count)
		return op_error_sys(ENOENT, "there are no samples in %s", store->path);
	/* A session is as good with its journal, so a full disk need not stop the saving. */
	OP_SCOPED(op_error) err = op_store_checkpoint(store);
	return err && err->errnum != ENOSPC && err->errnum != EDQUOT ? OP_MOVE(err) : NULL;
}

struct op_error *op_store_save_as(const char *path, const char *new_path)
{
	struct stat status;
	if (!lstat(new_path, &status))
		return name_taken(new_path);
	OP_TRY(prepare_to_save(path));
	return op_store_move(path, new_path);
}

/* Copies up to `most` bytes. A file that is missing stays missing, for the reader to report. */
static struct op_error *copy_file(struct op_directory from, struct op_directory to,
				  const char *name, const char *new_name, uint64_t most)
{
	OP_AUTO_CLOSE int in = -1;
	OP_AUTO_CLOSE int out = -1;
	uint64_t size = 0;
	OP_TRY(op_directory_read(from, name, &in, &size));
	if (in < 0)
		return NULL;
	OP_TRY(op_directory_create(to, new_name, &out));
	OP_LOCAL(op_buffer) bytes = { 0 };
	size = OP_MIN(size, most);
	for (uint64_t done = 0; done < size; done += bytes.size) {
		op_buffer_truncate(&bytes, 0);
		if (!op_buffer_extend(&bytes, (size_t)OP_MIN(size - done, COPY_STEP_BYTES)))
			return op_error_no_memory();
		OP_TRY(op_file_pread(in, name, done, bytes.bytes, bytes.size));
		OP_TRY(op_directory_write(to, new_name, out, &bytes));
	}
	return op_directory_sync_file(to, new_name, out);
}

struct copying {
	struct op_directory from;
	struct op_store *to;
};

static struct op_error *copy_files(const struct copying *copying, struct op_snapshot *snapshot)
{
	const struct op_directory to = op_store_directory(copying->to);
	OP_TRY(op_snapshot_take(snapshot, copying->from));
	OP_TRY(op_store_empty(copying->to));
	OP_TRY(op_directory_create_empty(to, OP_DISCARDED_NAME));
	OP_VEC_EACH(file, &snapshot->manifest.files)
		OP_TRY(copy_file(copying->from, to, file->member.name, file->member.name,
				 file->size));
	OP_VEC_EACH(file, &snapshot->manifest.timeline)
		OP_TRY(copy_file(copying->from, to, file->listed.member.name,
				 file->listed.member.name, file->listed.size));
	OP_TRY(copy_file(copying->from, to, snapshot->journal.name, snapshot->journal.name,
			 snapshot->needs_repair || snapshot->torn ? UINT64_MAX
								  : snapshot->journal_end));
	if (snapshot->unfinished == OP_UNFINISHED_HERE)
		OP_TRY(op_unfinished_set(to, true));
	else if (snapshot->unfinished == OP_UNFINISHED_COPY)
		OP_TRY(copy_file(copying->from, to, OP_UNFINISHED_NAME, OP_UNFINISHED_NAME,
				 UINT64_MAX));
	return copy_file(copying->from, to, OP_MANIFEST_NAME, OP_NEW_MANIFEST_NAME, UINT64_MAX);
}

static struct op_error *attempt_copy(void *argument, bool *stale)
{
	const struct copying *copying = argument;
	const struct op_directory to = op_store_directory(copying->to);
	OP_LOCAL(op_snapshot) snapshot = { 0 };
	struct op_error *err = copy_files(copying, &snapshot);
	*stale = op_snapshot_is_stale(&snapshot);
	if (err || *stale)
		return err;
	OP_TRY(op_directory_sync(to));
	if (renameat(to.fd, OP_NEW_MANIFEST_NAME, to.fd, OP_MANIFEST_NAME) && errno != ENOENT)
		return op_error_sys(errno, "cannot write %s/%s", to.path, OP_MANIFEST_NAME);
	OP_TRY(op_directory_remove(to, OP_DISCARDED_NAME));
	return op_directory_sync(to);
}

struct op_error *op_store_copy(const char *path, const char *new_path)
{
	OP_SCOPED(op_store) store = NULL;
	OP_TRY(op_store_lock(new_path, true, &store));
	OP_LOCAL(op_union) all = { 0 };
	OP_SCOPED(op_error) absent = op_store_read_own(store, &all);
	if (!absent || absent->errnum != ENOENT)
		return absent ? OP_MOVE(absent) : name_taken(new_path);

	struct op_error *err =
		op_snapshot_retry(attempt_copy, &(struct copying){ { -1, path }, store });
	if (err) {
		op_error_free(op_store_empty(store));
		rmdir(new_path);
	}
	return err;
}

bool op_store_is_unfinished(const char *path)
{
	OP_AUTO_CLOSE int fd = -1;
	op_error_free(op_directory_open(path, &fd));
	return fd >= 0 && op_unfinished_read((struct op_directory){ fd, path }) != OP_UNFINISHED_NO;
}

static uint64_t measure(const char *path, bool in_blocks)
{
	OP_AUTO_CLOSE int fd = -1;
	OP_LOCAL(op_members) members = { 0 };
	op_error_free(op_directory_open(path, &fd));
	if (fd >= 0)
		op_error_free(op_directory_list((struct op_directory){ fd, path }, &members));
	uint64_t bytes = 0;
	OP_VEC_EACH(member, &members) {
		struct stat status;
		if (!fstatat(fd, member->name, &status, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(status.st_mode))
			bytes += in_blocks ? (uint64_t)status.st_blocks * STAT_BLOCK_BYTES
					   : (uint64_t)status.st_size;
	}
	return bytes;
}

uint64_t op_store_disk_bytes(const char *path)
{
	return measure(path, false);
}

uint64_t op_store_device_bytes(const char *path)
{
	return measure(path, true);
}
