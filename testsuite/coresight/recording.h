/* Writes the perf.data file around made-up trace. */
#pragma once

#include "libop/model/image.h"

enum {
	MOST_CPUS = 8
};

/* What make-etm was asked for: its first comment explains each. */
struct settings {
	uint64_t cpus, shared, raw, ete, version, vmid, returns, broadcast, speculate;
	uint64_t simpleperf, pipe, snapshot, barrier, kind, magic;
	uint64_t slice, interrupt, window, gap, overflow, exec, repeat, split;
};

struct recording {
	const struct settings *settings;
	struct op_buffer data, build_ids, index, early;
	struct op_buffer areas[MOST_CPUS]; /* what has not been saved yet */
	uint64_t heads[MOST_CPUS];
	uint64_t now_ns;
};

/* A single thread moves between two CPUs, and has one area. */
static inline unsigned recording_cpu_count(const struct settings *settings)
{
	return settings->cpus ? (unsigned)settings->cpus : 2;
}

static inline unsigned recording_area_of(const struct settings *settings, unsigned cpu)
{
	return settings->cpus ? cpu : 0;
}

/* The one in the frames, which from version 2 is not the one in the header. */
uint8_t recording_trace_id(const struct settings *settings, unsigned cpu);

void recording_begin(struct recording *recording, uint32_t pid);
void recording_name(struct recording *recording, uint32_t pid, uint32_t tid, bool exec);
void recording_fork(struct recording *recording, uint32_t pid, uint32_t tid, bool ends);

/* A pid of UINT32_MAX is the kernel. */
void recording_map(struct recording *recording, uint32_t pid, const struct op_image *image,
		   uint64_t start, uint64_t end, uint64_t offset);

/* Moves the records since `start` to where simpleperf keeps those of running processes. */
void recording_set_aside(struct recording *recording, size_t start);

/* The last `size` bytes of the CPU's area are one chunk of trace. */
void recording_chunk(struct recording *recording, unsigned cpu, uint32_t pid, uint32_t tid,
		     uint64_t size);

/* Saves the areas, as the recorder does each time that it wakes. */
void recording_round(struct recording *recording, uint32_t tid);

struct op_error *recording_write(struct recording *recording, const char *path);
