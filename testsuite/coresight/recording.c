#include "testsuite/coresight/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <zstd.h>

#include "libop/base/file.h"
#include "libop/perf/abi.h"

enum {
	PMU_TYPE = 8,
	ATTR_BYTES = 128,
	EVENTS = 2, /* the trace, and the dummy that tracks processes */
	DATA_OFFSET = 104 + EVENTS * (8 + ATTR_BYTES + 16)
};

static void put_zeroes(struct op_buffer *out, size_t count)
{
	while (count--)
		op_buffer_u8(out, 0);
}

static void put_pair(struct op_buffer *out, uint32_t first, uint32_t second)
{
	op_buffer_le32(out, first);
	op_buffer_le32(out, second);
}

static void put_path(struct op_buffer *out, const char *path)
{
	op_buffer_append(out, path, strlen(path));
	put_zeroes(out, 8 - strlen(path) % 8);
}

static size_t open_record(struct op_buffer *out, uint32_t type, uint16_t misc)
{
	put_pair(out, type, misc);
	return out->size - 8;
}

static void close_record(struct op_buffer *out, size_t start)
{
	out->bytes[start + 6] = (uint8_t)(out->size - start);
	out->bytes[start + 7] = (uint8_t)((out->size - start) >> 8);
}

/* As with perf, a recording of one thread has no times, and before version 2 no CPUs. */
static bool tells_cpus(const struct settings *settings)
{
	return settings->cpus || settings->version > 1;
}

static void close_with_trailer(struct recording *recording, size_t start, uint32_t pid,
			       uint32_t tid, unsigned cpu)
{
	put_pair(&recording->data, pid, tid);
	if (recording->settings->cpus)
		op_buffer_le64(&recording->data, recording->now_ns += 1000);
	if (tells_cpus(recording->settings))
		op_buffer_le64(&recording->data, cpu);
	op_buffer_le64(&recording->data, 1);
	close_record(&recording->data, start);
}

uint8_t recording_trace_id(const struct settings *settings, unsigned cpu)
{
	if (settings->version < 2)
		return (uint8_t)(0x10 + 2 * cpu);
	return (uint8_t)(settings->shared ? 1 + cpu : 1);
}

static void put_unit(struct op_buffer *out, const struct settings *settings, unsigned cpu)
{
	const uint64_t magic = settings->magic ? settings->magic : settings->ete ? 0x50 : 0x40;
	op_buffer_le64(out, magic * UINT64_C(0x0101010101010101));
	op_buffer_le64(out, cpu);
	if (settings->version)
		op_buffer_le64(out, 7U + !!settings->ete + (settings->version > 1));
	const uint64_t thread = settings->vmid ? 0x8080 : 0x40;
	op_buffer_le64(out, (settings->cpus ? 0x800 | thread : 0) |
				    (settings->returns ? 0x1000 : 0) |
				    (settings->broadcast ? 0x8 : 0));
	op_buffer_le64(out, (0x10 + 2 * cpu) | (settings->version > 1 ? 1U << 31 : 0));
	op_buffer_le64(out, 0x28000ea1);
	op_buffer_le64(out, settings->ete ? 0x4100fff0 : 0x4100f422);
	op_buffer_le64(out, 0x20001088);
	op_buffer_le64(out, settings->speculate ? 32 : 0);
	op_buffer_le64(out, 0x8c);
	if (settings->ete)
		op_buffer_le64(out, 0x47705a13);
	if (settings->version > 1)
		op_buffer_le64(out, 1);
}

void recording_begin(struct recording *recording, uint32_t pid)
{
	const struct settings *settings = recording->settings;
	struct op_buffer *out = &recording->data;
	const unsigned units = recording_cpu_count(settings);
	recording->now_ns = 1000000000;
	size_t start = open_record(out, 70, 0);
	op_buffer_le64(out, settings->kind);
	op_buffer_le64(out, settings->version);
	put_pair(out, units, PMU_TYPE);
	op_buffer_le64(out, !!settings->snapshot);
	for (unsigned cpu = 0; cpu < units; cpu++)
		put_unit(out, settings, cpu);
	close_record(out, start);

	for (unsigned cpu = 0; settings->version > 1 && cpu < units; cpu++) {
		start = open_record(out, 21, 0);
		op_buffer_le64(out, UINT64_C(1) << 56 | (settings->shared ? 7 : 7 + cpu) << 8 |
					    recording_trace_id(settings, cpu));
		close_with_trailer(recording, start, pid, pid, cpu);
	}
}

void recording_name(struct recording *recording, uint32_t pid, uint32_t tid, bool exec)
{
	const size_t start = open_record(&recording->data, 3, exec ? 1 << 13 : 0);
	put_pair(&recording->data, pid, tid);
	put_path(&recording->data, "traced");
	close_with_trailer(recording, start, pid, pid, 0);
}

void recording_fork(struct recording *recording, uint32_t pid, uint32_t tid, bool ends)
{
	const size_t start = open_record(&recording->data, ends ? 4 : 7, 0);
	put_pair(&recording->data, pid, pid);
	put_pair(&recording->data, tid, pid);
	op_buffer_le64(&recording->data, recording->settings->cpus ? recording->now_ns : 0);
	close_with_trailer(recording, start, pid, tid, 0);
}

static void put_build_id(struct op_buffer *out, const struct op_image *image, uint16_t mode)
{
	const size_t start = open_record(out, 67, 1 << 15 | mode);
	op_buffer_le32(out, UINT32_MAX);
	op_buffer_append(out, image->identity.build_id, 20);
	op_buffer_le32(out, image->identity.build_id_size);
	put_path(out, mode == OP_PERF_MISC_KERNEL ? "[kernel.kallsyms]" : image->paths.items[0]);
	close_record(out, start);
}

void recording_map(struct recording *recording, uint32_t pid, const struct op_image *image,
		   uint64_t start, uint64_t end, uint64_t offset)
{
	struct op_buffer *out = &recording->data;
	const uint16_t mode = pid == UINT32_MAX ? OP_PERF_MISC_KERNEL : OP_PERF_MISC_USER;
	put_build_id(recording->settings->pipe ? out : &recording->build_ids, image, mode);
	const size_t record = open_record(out, 10, mode);
	put_pair(out, pid, pid);
	op_buffer_le64(out, start);
	op_buffer_le64(out, end - start);
	op_buffer_le64(out, offset);
	put_pair(out, 8, 1);
	op_buffer_le64(out, image->identity.build_id[0] + 1U); /* an inode */
	op_buffer_le64(out, 0);
	put_pair(out, 5, 2);
	put_path(out, pid == UINT32_MAX ? "[kernel.kallsyms]_text" : image->paths.items[0]);
	close_with_trailer(recording, record, pid, pid, 0);
}

void recording_set_aside(struct recording *recording, size_t start)
{
	op_buffer_append(&recording->early, recording->data.bytes + start,
			 recording->data.size - start);
	op_buffer_truncate(&recording->data, start);
}

static void put_trace(struct op_buffer *out, const uint8_t *bytes, size_t size, bool compressed)
{
	if (compressed) {
		uint8_t *room = op_buffer_extend(out, ZSTD_compressBound(size));
		op_buffer_truncate(out, ZSTD_compress(room, out->size, bytes, size, 1));
	} else {
		op_buffer_append(out, bytes, size);
	}
	put_zeroes(out, -out->size % 8);
}

void recording_chunk(struct recording *recording, unsigned cpu, uint32_t pid, uint32_t tid,
		     uint64_t size)
{
	const struct settings *settings = recording->settings;
	const size_t start = open_record(&recording->data, 11, 0);
	uint64_t *head = &recording->heads[recording_area_of(settings, cpu)];
	*head += size;
	op_buffer_le64(&recording->data, *head - (settings->snapshot ? 0 : size));
	op_buffer_le64(&recording->data, size);
	op_buffer_le64(&recording->data,
		       (settings->raw ? 0x100U : 0) | (settings->snapshot ? 2 : 0));
	close_with_trailer(recording, start, pid, tid, cpu);
}

void recording_round(struct recording *recording, uint32_t tid)
{
	const struct settings *settings = recording->settings;
	struct op_buffer *out = &recording->data;
	for (unsigned cpu = 0; cpu < MOST_CPUS; cpu++) {
		struct op_buffer *area = &recording->areas[cpu];
		const size_t size =
			settings->snapshot ? OP_MIN(area->size, settings->snapshot) : area->size;
		if (!size)
			continue;
		OP_LOCAL(op_buffer) trace = { 0 };
		put_trace(&trace, area->bytes + area->size - size, size, settings->simpleperf > 1);
		op_buffer_le64(&recording->index, DATA_OFFSET + out->size);
		op_buffer_le64(&recording->index, 48);
		const size_t start = open_record(out, 71, 0);
		op_buffer_le64(out, trace.size);
		op_buffer_le64(out, recording->heads[cpu] - size);
		op_buffer_le64(out, recording->index.size); /* a reference */
		put_pair(out, cpu, settings->cpus ? UINT32_MAX : tid);
		put_pair(out, settings->cpus ? cpu : UINT32_MAX, 0);
		close_record(out, start);
		op_buffer_append(out, trace.bytes, trace.size);
		op_buffer_truncate(area, 0);
	}
	if (!settings->simpleperf)
		close_record(out, open_record(out, 68, 0));
}

static void put_attr(struct op_buffer *out, const struct settings *settings, bool dummy)
{
	const uint64_t thread = settings->vmid ? 1 << 15 : 1 << 14;
	put_pair(out, dummy ? OP_PERF_TYPE_SOFTWARE : PMU_TYPE, ATTR_BYTES);
	op_buffer_le64(out, dummy ? OP_PERF_SW_DUMMY : settings->cpus ? 1 << 28 | thread : 0);
	op_buffer_le64(out, 1);
	op_buffer_le64(out, OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_IDENTIFIER |
				    (settings->cpus ? OP_PERF_SAMPLE_TIME : 0) |
				    (tells_cpus(settings) ? OP_PERF_SAMPLE_CPU : 0));
	op_buffer_le64(out, OP_PERF_FORMAT_ID);
	op_buffer_le64(out, OP_PERF_SAMPLE_ID_ALL);
	put_zeroes(out, ATTR_BYTES - 48);
}

static void put_pipe_header(struct op_buffer *out, const struct settings *settings)
{
	op_buffer_le64(out, 16);
	for (unsigned event = 0; event < EVENTS; event++) {
		const size_t start = open_record(out, 64, 0);
		put_attr(out, settings, event);
		op_buffer_le64(out, event + 1);
		close_record(out, start);
	}
}

static void put_file_header(struct op_buffer *out, const struct recording *recording)
{
	const uint64_t words[] = { 104,
				   ATTR_BYTES + 16,
				   104 + EVENTS * 8,
				   (uint64_t)EVENTS * (ATTR_BYTES + 16),
				   DATA_OFFSET,
				   recording->data.size,
				   0,
				   0,
				   1 << 2 | 1 << 3 | 1 << 6 | 1 << 18,
				   0,
				   recording->early.size ? 1 << 6 : 0,
				   0,
				   1,
				   2 };
	for (size_t i = 0; i < OP_COUNT_OF(words); i++)
		op_buffer_le64(out, words[i]);
	for (unsigned event = 0; event < EVENTS; event++) {
		put_attr(out, recording->settings, event);
		op_buffer_le64(out, 104 + 8 * event);
		op_buffer_le64(out, 8);
	}
}

/* The build-ids, the hostname, the architecture, the index of the trace, and early records. */
static void put_features(struct op_buffer *out, const struct recording *recording)
{
	const uint64_t sizes[] = { recording->build_ids.size, 12, 12, 8 + recording->index.size,
				   recording->early.size };
	uint64_t offset = out->size + 16 * OP_COUNT_OF(sizes);
	for (size_t i = 0; i < OP_COUNT_OF(sizes); offset += sizes[i++]) {
		op_buffer_le64(out, offset);
		op_buffer_le64(out, sizes[i]);
	}
	op_buffer_append(out, recording->build_ids.bytes, recording->build_ids.size);
	op_buffer_le32(out, 8);
	put_path(out, "board");
	op_buffer_le32(out, 8);
	put_path(out, "aarch64");
	op_buffer_le64(out, recording->index.size / 16);
	op_buffer_append(out, recording->index.bytes, recording->index.size);
	op_buffer_append(out, recording->early.bytes, recording->early.size);
}

struct op_error *recording_write(struct recording *recording, const char *path)
{
	OP_LOCAL(op_buffer) out = { 0 };
	op_buffer_append(&out, "PERFILE2", 8);
	if (recording->settings->pipe)
		put_pipe_header(&out, recording->settings);
	else
		put_file_header(&out, recording);
	op_buffer_append(&out, recording->data.bytes, recording->data.size);
	if (!recording->settings->pipe)
		put_features(&out, recording);
	OP_TRY(op_buffer_check(&out));
	OP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	return fd < 0 ? op_error_sys(errno, "cannot create %s", path)
		      : op_file_write(fd, path, out.bytes, out.size);
}
