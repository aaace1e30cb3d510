/* What a worker process can be asked to do (see worker.h).
 *
 * To add a job, give it an enumerator here and a row in op_worker_jobs. If it needs an argument or
 * a result of a new type, add a member to struct op_worker_call. */
#pragma once

#include "libop/elf/zip.h"
#include "libop/model/image.h"
#include "libop/names/jit.h"
#include "libop/unwind/rule.h"

enum op_worker_job {
	OP_WORKER_IDENTIFY, /* fills in `image` and `found`, as op_elf_identify_mapped() does */
	OP_WORKER_PERF_MAP, /* answers what it can of `queries`, from a perf map and `history`, */
	OP_WORKER_JITDUMP,  /* from a jitdump, */
	OP_WORKER_ELF,      /* or from an ELF file's symbols */
	OP_WORKER_RULES,    /* fills in `pages`; fails if the file is no longer `image` */
	OP_WORKER_JOB_COUNT
};

/* A job with its arguments and results, all borrowed. Those that the job does not use are zero. */
struct op_worker_call {
	enum op_worker_job job;
	int fd;                      /* the file to read; or -1, to read image->contents */
	struct op_zip_extent member; /* of that file, if it is an archive */
	uint64_t mapped_offset;
	struct op_zip_member *found; /* may be NULL if `mapped_offset` is 0 */
	struct op_image *image;
	struct op_queries *queries; /* sorted */
	const struct op_map_history *history;
	const char *path;             /* of the file, for finding its debug file */
	const uint64_t *page_offsets; /* in the file */
	struct op_rule_page *pages;
	size_t page_count;
};

struct op_worker_job_type {
	/* In the recorder. */
	void (*put_request)(const struct op_worker_call *call, struct op_buffer *request);

	/* In the worker. */
	struct op_error *(*work)(int fd, struct op_cursor *request, struct op_buffer *answer);

	/* In the recorder again. The file may have taken the worker over, so this checks every
	 * byte of the answer as it stores the results. */
	bool (*take_answer)(const struct op_worker_call *call, struct op_cursor *answer);

	size_t most_answer_bytes;
	unsigned most_seconds; /* after which the worker is killed */
};

extern const struct op_worker_job_type op_worker_jobs[OP_WORKER_JOB_COUNT];
