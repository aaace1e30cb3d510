/* What the recorder and opbranches say to each other, over the latter's standard input and output.
 * One request is answered by one report before the next is given. Both are built from one source
 * for one machine, so structures go as they are. */
#pragma once

#include "libop/perf/record.h"

#define OP_BRANCHES_PROGRAM "opbranches"
#define OP_BRANCHES_PROTOCOL "3"

enum {
	OP_BURST_MOST_BLOCKS = 16384,
	OP_BURST_MOST_BRANCHES = 2 * OP_BURST_MOST_BLOCKS, /* into a routine, and out of it */
	OP_BRANCHES_PRIORITY = 2, /* the helper's under SCHED_FIFO, while it holds a thread */
};

struct op_burst_request {
	uint32_t pid;
	uint32_t tid;
	uint32_t blocks; /* more while it meets new code */
};

/* Followed by `branch_count` of struct op_taken_branch, oldest first. A source of 0 is a return
 * from a routine whose own branches were not seen. */
struct op_burst_report {
	uint64_t time_ns; /* when the thread stopped, on the monotonic clock */
	uint64_t ip;
	uint64_t stopped_ns;
	uint64_t holds;   /* which that time is the sum of */
	uint64_t cpu_ns;  /* that the helper has cost since it started */
	uint64_t weight;  /* how many bursts it stands for */
	uint32_t outcome; /* a ledger item: why the burst ended, or why there was none */
	uint32_t branch_count;
	uint32_t blocks;       /* that were run */
	uint32_t calls_passed; /* system calls after which it went on from the real thread */
};
