/* The input stands in for each kind of file of a session in turn, with its checksums made right,
 * and then for a manifest followed by its files.
 * A session that reads must hold the same samples after a checkpoint, folded or not. */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>

#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/model/intervals.h"
#include "libop/store/directory/directory.h"
#include "libop/store/directory/reader.h"
#include "libop/store/format/format.h"
#include "libop/store/retention/stages.h"
#include "libop/store/store.h"

static char path[PATH_MAX];
static int dir_fd = -1;

/* Nothing here has to outlast a power cut. */
int fsync(int fd)
{
	return fd < 0;
}

int fdatasync(int fildes)
{
	return fildes < 0;
}

static void empty_directory(void)
{
	OP_LOCAL(op_members) members = { 0 };
	op_error_free(op_directory_list((struct op_directory){ dir_fd, path }, &members));
	OP_VEC_EACH(member, &members)
		unlinkat(dir_fd, member->name, 0);
}

static void remove_directory(void)
{
	empty_directory();
	rmdir(path);
}

static void make_directory(void)
{
	const char *temporary = getenv("TMPDIR");
	(void)snprintf(path, sizeof path, "%s/op-fuzz.XXXXXX", temporary ? temporary : "/tmp");
	if (!mkdtemp(path) || op_directory_open(path, &dir_fd) || atexit(remove_directory))
		abort();
}

static void mend_checksums(uint8_t *bytes, size_t size)
{
	const size_t framing = OP_FORMAT_HEADER_BYTES + OP_FORMAT_CHECKSUM_BYTES;
	while (size >= framing) {
		uint32_t stored;
		uint8_t *const size_field = bytes + OP_FORMAT_HEADER_BYTES - sizeof stored;
		memcpy(&stored, size_field, sizeof stored);
		const size_t chunks = OP_MIN(le32toh(stored), size - framing);
		stored = htole32((uint32_t)chunks);
		memcpy(size_field, &stored, sizeof stored);
		const uint64_t sum =
			htole64(op_checksum_of(bytes, OP_FORMAT_HEADER_BYTES + chunks));
		memcpy(bytes + OP_FORMAT_HEADER_BYTES + chunks, &sum, sizeof sum);
		bytes += framing + chunks;
		size -= framing + chunks;
	}
}

/* A tally has 63 bits for its samples, so the totals are compared in as many. */
static bool count_samples(uint64_t *samples)
{
	OP_LOCAL(op_session) session = { 0 };
	const struct op_read_options options = {
		.stacks = true, .branches = true, .timeline = OP_TIMELINE_SAMPLES, .waits = true
	};
	OP_SCOPED(op_error) err = op_session_read(&session, path, &options, NULL);
	OP_LOCAL(op_session) totals = { 0 };
	op_error_free(op_session_read(
		&totals, path,
		&(struct op_read_options){ .ledger_only = true, .timeline = OP_TIMELINE_TOTALS },
		NULL));
	OP_VEC_EACH(row, &session.counts)
		*samples += row->tally.samples << 1;
	return !err;
}

static void put_file(const char *name, const uint8_t *bytes, size_t size)
{
	OP_AUTO_CLOSE int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (op_file_write(fd, name, bytes, size))
		abort();
}

static void try_session(uint64_t budget)
{
	uint64_t before = 0;
	uint64_t after = 0;
	if (!count_samples(&before))
		return;
	OP_SCOPED(op_store) store = NULL;
	OP_SCOPED(op_error) err =
		op_store_open(path, &(struct op_store_options){ .max_disk_bytes = budget }, &store);
	if (!err)
		op_error_free(op_store_checkpoint(store));
	if (!count_samples(&after) || after != before)
		abort();
}

/* Any budget leads to just one stage, so each is tried here. Until intervals go, no sample does. */
static void try_ageing(const struct op_buffer *bytes, unsigned stage)
{
	OP_LOCAL(op_session) flush = { 0 };
	OP_SCOPED(op_error) err = op_flush_unpack(bytes, &flush);
	err = err ? err : op_timeline_settle(&flush);
	uint64_t samples = 0;
	OP_VEC_EACH(entry, &flush.timeline.entries)
		samples += entry->tally.samples;
	err = err ? err : op_timeline_age(&flush, stage, NULL);
	if (err)
		return;
	OP_VEC_EACH(entry, &flush.timeline.entries)
		samples -= entry->tally.samples;
	OP_LOCAL(op_buffer) packed = { 0 };
	op_error_free(op_flush_pack(&flush, &packed));
	if (samples && stage < OP_STAGE_ONLY_MARKS)
		abort();
}

static void try_as(const char *name, const struct op_buffer *bytes, uint64_t budget)
{
	empty_directory();
	put_file(name, bytes->bytes, bytes->size);
	try_session(budget);
}

/* A fragment for each file, under the names that the seeds' manifest lists. With no journal the
 * session needs repair, and so is rewritten. */
static void try_as_whole(const struct op_buffer *bytes, uint64_t budget)
{
	static const char *const names[] = { OP_MANIFEST_NAME, "app-06d1ccb7af55.2.ops", "stacks.2",
					     "journal.2", "timeline-0.2" };
	struct op_cursor in = op_cursor_over(bytes->bytes, bytes->size, false);
	empty_directory();
	for (size_t i = 0; i < OP_COUNT_OF(names); i++) {
		const uint8_t *const start = in.at;
		op_cursor_take(&in, OP_FORMAT_HEADER_BYTES - sizeof(uint32_t));
		op_cursor_take(&in, op_cursor_u32(&in));
		op_cursor_take(&in, OP_FORMAT_CHECKSUM_BYTES);
		if (in.failed)
			break;
		put_file(names[i], start, (size_t)(in.at - start));
	}
	try_session(budget);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (dir_fd < 0)
		make_directory();
	OP_LOCAL(op_buffer) bytes = { 0 };
	op_buffer_append(&bytes, data, size);
	mend_checksums(bytes.bytes, bytes.size);
	try_as("journal.1", &bytes, size % 4 ? 0 : 8192);
	try_as("x-0123456789ab.1.ops", &bytes, 0);
	try_as("timeline-0.1", &bytes, size % 2 ? 0 : 65536);
	try_as("recent.1", &bytes, 0);
	try_ageing(&bytes, size % OP_STAGE_GONE);
	try_as_whole(&bytes, size % 4 ? 0 : 8192);
	return 0;
}
