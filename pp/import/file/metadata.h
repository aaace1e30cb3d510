/* What a perf.data file says about its recording, apart from the kernel's records: its events,
 * its machine and its build-ids. A file has these in its header and feature sections, and a pipe
 * in records of their own; the functions here add either kind to a struct op_metadata. */
#pragma once

#include "libop/model/session.h"
#include "libop/perf/decode.h"
#include "pp/import/file/simpleperf.h"
#include "pp/import/file/tracing_data.h"

/* What only a recording by perf asks of the kernel. */
#define OP_PERF_WRITE_BACKWARD OP_PERF_FLAG(27)
#define OP_PERF_SW_BPF_OUTPUT 10

enum op_perf_feature {
	OP_FEATURE_TRACING_DATA = 1,
	OP_FEATURE_BUILD_ID = 2,
	OP_FEATURE_HOSTNAME = 3,
	OP_FEATURE_OS_RELEASE = 4,
	OP_FEATURE_VERSION = 5,
	OP_FEATURE_ARCH = 6,
	OP_FEATURE_CPU_COUNT = 7,
	OP_FEATURE_CPU_NAME = 8,
	OP_FEATURE_COMMAND_LINE = 11,
	OP_FEATURE_EVENT_NAMES = 12,
	OP_FEATURE_PMU_NAMES = 16,
	OP_FEATURE_SAMPLE_TIMES = 21,
	OP_FEATURE_DIRECTORY = 24,
	OP_FEATURE_CLOCK = 29,
	OP_FEATURE_META_INFO = 129, /* simpleperf's */
};

/* Records that an event lost: see enter_losses() in samples/source.c. */
struct op_perf_losses {
	uint64_t announced; /* in the LOST records played so far */
	uint64_t total;     /* by perf's closing count */
	uint64_t entered;   /* in the ledger */
};

struct op_perf_event {
	struct op_perf_attr attr; /* as this machine would hold it */
	struct op_perf_layout layout;
	char *name;        /* NULL if the file gives none */
	uint32_t number;   /* the engine's; OP_NONE until its first sample */
	uint32_t id_count; /* one for each CPU and thread that it was opened on */
	struct op_perf_losses lost;
};

struct op_perf_id {
	uint64_t key;
	uint32_t event;
};

struct op_perf_build_id {
	struct op_digest key;        /* of the path */
	struct op_identity identity; /* all zeroes if the path has several */
};

struct op_perf_pmu {
	uint32_t type;
	char name[32];
};

/* Whether a recording has PERF_RECORD_FINISHED_ROUND after each pass over the rings. */
enum op_rounds {
	OP_ROUNDS_UNKNOWN, /* in a pipe, until the first mark */
	OP_ROUNDS_MARKED,
	OP_ROUNDS_NONE, /* old perf; simpleperf and perf inject, which write in order */
};

/* All zeroes is empty. */
struct op_metadata {
	OP_VEC(struct op_perf_event) events;
	OP_TABLE(struct op_perf_id) ids;
	OP_TABLE(struct op_perf_build_id) build_ids;
	OP_VEC(struct op_perf_pmu) pmus;
	struct op_recording recording; /* without its UUID */
	uint64_t written_wall_ns;      /* no record is later */
	uint64_t last_sample_ns;       /* 0 if the header does not say */
	bool has_wall_clock;
	int64_t wall_offset_ns; /* the wall clock minus the records' clock */
	bool is_directory;      /* perf record --threads: most records are in other files */
	size_t part_count;      /* how many of those were found */
	enum op_rounds rounds;
	bool is_cut_short;
	bool switches_output;      /* it is one of a series of files */
	bool has_running_kernel;   /* at the addresses where this machine has it */
	bool has_all_threads;      /* it says that it is of whole CPUs */
	uint32_t online_cpu_count; /* 0 if it does not say */
	struct op_sched_formats sched_formats;
	struct op_simpleperf simpleperf;
};

void op_metadata_release(struct op_metadata *metadata);

/* `attr` is of any size, and `ids` is all of the event's ids. */
OP_MUST_CHECK struct op_error *op_metadata_add_event(struct op_metadata *metadata,
						     struct op_cursor attr, struct op_cursor ids);

/* Takes a record that adds to the metadata, as a pipe has them. Ignores any other. */
OP_MUST_CHECK struct op_error *op_metadata_add_record(struct op_metadata *metadata,
						      const struct op_perf_header *header,
						      struct op_cursor body);

/* Whether it is perf record --off-cpu's, whose periods are the times that threads slept. */
bool op_perf_event_is_off_cpu(const struct op_perf_event *event);

/* Whether op_metadata_add_feature() has any use for it. */
bool op_metadata_wants_feature(uint64_t feature);

/* Takes what it can of a damaged feature, and gives an error with no errnum. */
OP_MUST_CHECK struct op_error *op_metadata_add_feature(struct op_metadata *metadata,
						       uint64_t feature, struct op_cursor bytes);

/* All zeroes if there is none. */
struct op_identity op_metadata_identity(const struct op_metadata *metadata, const char *path);

/* Where the periods of an event's samples come from. */
enum op_period_kind {
	OP_PERIOD_SAMPLED, /* the attr, or each sample */
	OP_PERIOD_LEADER,  /* the increase of the counter that sampled */
	OP_PERIOD_MEMBER,  /* that of a counter which is read when its group's leader samples */
	OP_PERIOD_OFF_CPU, /* the time that a thread slept */
};

/* The event as a session holds it, under the name that perf gives it. first_period is that of its
 * first sample. */
struct op_event op_perf_event_describe(const struct op_metadata *metadata,
				       const struct op_perf_event *from, enum op_period_kind kind,
				       uint64_t first_period);
