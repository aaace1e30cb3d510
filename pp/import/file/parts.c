/* The directory of perf record --threads. Its file `data` has the header and what perf made up.
 * Each of perf's threads copies its rings to a file data.N, which has no header and no rounds. */
#include "pp/import/file/container.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

enum {
	MOST_PARTS = 16384,
	BATCH_RECORDS = 256,

	/* How far the merge reads past a time before it calls that time complete. A file with one
	 * ring is in order. One with several has a ring's worth of each in turn. */
	LAG_RECORDS = 16 << 10,
	SEVERAL_RINGS_LAG_RECORDS = 512 << 10,
};

struct part {
	char *path;
	uint64_t number;
	uint64_t time_ns; /* of the record last read */
	struct op_input input;
	struct op_record_stream stream;
};

struct parts {
	struct part *items;
	size_t count;
	size_t capacity;
};

static void parts_release(struct parts *parts)
{
	OP_VEC_EACH(part, parts) {
		op_record_stream_release(&part->stream);
		op_input_release(&part->input);
		free(part->path);
	}
	op_vec_release(parts);
}

static void close_directory(DIR **directory)
{
	if (*directory)
		closedir(*directory);
}

static int by_number(const void *a, const void *b)
{
	return OP_ORDER(((const struct part *)a)->number, ((const struct part *)b)->number);
}

static struct op_error *list_parts(const char *main_path, struct parts *parts)
{
	const char *base = op_text_base_name(main_path);
	if (strcmp(base, "data") != 0)
		return NULL;
	OP_AUTO_FREE char *folder = op_text_format("%.*s.", (int)(base - main_path), main_path);
	if (!folder)
		return op_error_no_memory();
	__attribute__((cleanup(close_directory))) DIR *directory = opendir(folder);
	if (!directory)
		return op_error_sys(errno, "cannot list its directory");
	for (const struct dirent *entry; (entry = readdir(directory));) {
		struct part part = { .input.fd = -1 };
		struct stat status;
		if (!op_text_starts_with(entry->d_name, "data.") ||
		    !op_text_to_u64(entry->d_name + strlen("data."), 10, &part.number) ||
		    fstatat(dirfd(directory), entry->d_name, &status, 0) ||
		    !S_ISREG(status.st_mode))
			continue;
		if (parts->count == MOST_PARTS)
			return op_error_new("its directory has more than %d files", MOST_PARTS);
		OP_TRY(op_vec_reserve(parts, 1));
		part.path = op_text_format("%s%s", main_path, entry->d_name + strlen("data"));
		if (!part.path)
			return op_error_no_memory();
		parts->items[parts->count++] = part;
	}
	op_vec_sort(parts, by_number);
	return NULL;
}

/* NULL once all have ended. */
static struct part *furthest_behind(const struct parts *parts)
{
	struct part *found = NULL;
	OP_VEC_EACH(part, parts)
		if (!part->stream.ended && (!found || part->time_ns < found->time_ns))
			found = part;
	return found;
}

static struct op_error *merge(const struct parts *parts, uint64_t lag_records,
			      const struct op_raw_sink *sink)
{
	uint64_t records = 0;
	uint64_t reached_ns = 0; /* by every part, `records` ago */
	for (struct part *part; (part = furthest_behind(parts));) {
		if (records >= lag_records) {
			OP_TRY(sink->complete_until(sink->self, OP_MIN(reached_ns, part->time_ns)));
			reached_ns = part->time_ns;
			records = 0;
		}
		const uint64_t before = part->stream.records;
		OP_TRY(op_error_within(op_record_stream_read(&part->stream, before + BATCH_RECORDS),
				       "%s", op_text_base_name(part->path)));
		records += part->stream.records - before;
		part->time_ns = *sink->time_ns;
	}
	return NULL;
}

static struct op_error *report_gaps(const struct parts *parts, struct op_metadata *metadata,
				    struct op_strings *warnings)
{
	const size_t told = warnings->count;
	uint64_t expected = 0;
	OP_VEC_EACH(part, parts) {
		if (part->number > expected)
			OP_TRY(op_strings_addf(warnings,
					       "data.%" PRIu64 " is missing, with its samples",
					       expected));
		if (part->stream.cut_short && !metadata->is_cut_short)
			OP_TRY(op_strings_addf(warnings,
					       "%s is cut short at byte %" PRIu64
					       ": the samples before that were imported",
					       op_text_base_name(part->path),
					       part->input.position));
		expected = part->number + 1;
	}
	metadata->is_cut_short |= warnings->count > told;
	return NULL;
}

struct op_error *op_parts_read(const struct op_record_stream *main_stream,
			       struct op_metadata *metadata, const struct op_raw_sink *sink,
			       struct op_strings *warnings)
{
	OP_LOCAL(parts) parts = { 0 };
	OP_TRY(list_parts(main_stream->input->name, &parts));
	metadata->part_count = parts.count;
	OP_VEC_EACH(part, &parts) {
		OP_TRY(op_error_within(op_input_open(&part->input, part->path), "%s",
				       op_text_base_name(part->path)));
		part->stream = (struct op_record_stream){ .input = &part->input,
							  .end = UINT64_MAX,
							  .big_endian = main_stream->big_endian,
							  .unfinished = main_stream->unfinished,
							  .is_part = true,
							  .take = sink->take,
							  .argument = sink->self };
		metadata->written_wall_ns =
			OP_MAX(metadata->written_wall_ns, part->input.modified_wall_ns);
	}
	const uint32_t cpus = metadata->recording.cpu_count;
	const bool one_ring_each = cpus && parts.count >= cpus;
	OP_TRY(merge(&parts, one_ring_each ? LAG_RECORDS : SEVERAL_RINGS_LAG_RECORDS, sink));
	return report_gaps(&parts, metadata, warnings);
}
