/* What a source of samples tells the engine, whether it is a ring, a perf.data file or a burst.
 * Values are in this machine's byte order. A record borrows what it points to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libop/arch/arch.h"
#include "libop/model/ledger.h"

enum op_record_kind {
	OP_RECORD_SAMPLE,
	OP_RECORD_MAPPING, /* executable memory only */
	OP_RECORD_FORK,    /* a new process, or a new thread if parent_pid is pid */
	OP_RECORD_EXEC,
	OP_RECORD_EXIT,   /* of one thread */
	OP_RECORD_LEDGER, /* something that the source lost or left out */

	/* Only an importer's, which keeps them from the engine. */
	OP_RECORD_TRACE,
	OP_RECORD_USER_CHAIN, /* `sample` holds the rest of deferred chains, and their cookie as ip
			       */
	OP_RECORD_SWITCH_IN,  /* a thread is running again */
};

enum op_cpu_mode {
	OP_MODE_USER,
	OP_MODE_KERNEL,
	OP_MODE_OTHER, /* a guest or the hypervisor */
};

/* Entries of a call chain from here up are markers, not addresses. */
#define OP_CHAIN_FIRST_MARKER ((uint64_t)-4095)
#define OP_CHAIN_KERNEL ((uint64_t)-128)
#define OP_CHAIN_USER ((uint64_t)-512)
#define OP_CHAIN_USER_DEFERRED ((uint64_t)-640) /* a cookie follows, in place of the frames */

enum op_taken_flag {
	OP_TAKEN_PREDICTED = 1,
	OP_TAKEN_MISPREDICTED = 2,
	OP_TAKEN_FROM_THUMB = 4,
	OP_TAKEN_TO_THUMB = 8,
};

/* One entry of a branch stack. One that is all zeroes is a break in the history. */
struct op_taken_branch {
	uint64_t from;
	uint64_t to;
	uint64_t flags; /* enum op_taken_flag */
};

/* A thread's user side, to unwind from. It is never stored. */
struct op_user_stack {
	uint64_t registers[OP_USER_REGISTERS];
	const struct op_arch *arch;
	uint32_t size;
	const uint8_t *bytes; /* from the stack pointer up */
};

struct op_sample_record {
	uint32_t event; /* a position in the source's list of events */
	uint32_t cpu;
	enum op_cpu_mode mode;
	bool in_guest;   /* in a virtual machine, whose addresses mean nothing here */
	uint32_t weight; /* samples that it stands for: 1, but any number for a timer-led counter */
	uint64_t ip;
	uint64_t period; /* of an emulated event: how many times each branch counts */
	uint32_t chain_length;
	uint32_t branch_count;
	const uint64_t *chain;                  /* innermost first, with markers */
	const struct op_taken_branch *branches; /* newest first */
	const struct op_user_stack *user; /* if not NULL, the chain has only the kernel's frames */
};

/* How the source tells files apart. What it does not know is zero. */
struct op_file_id {
	uint64_t inode;
	uint64_t inode_generation;
	uint32_t device_major;
	uint32_t device_minor;
	uint32_t build_id_size;
	uint8_t build_id[20];
};

struct op_mapping_record {
	uint64_t start;
	uint64_t length;
	uint64_t file_offset;
	struct op_file_id file;
	const char *path; /* in the process's mount namespace; or "//anon", "[vdso]" and the like */
	bool not_program; /* the source knows that this is not the file that was executed */
};

struct op_ledger_record {
	uint32_t event; /* UINT32_MAX if it belongs to no one event */
	enum op_ledger_item item;
	uint64_t value;       /* filtered and lost samples also count as received */
	bool tracking_broken; /* forks or mappings may have gone unseen */
};

/* A trace unit has ended a stretch of bytes, perhaps an empty one, in its AUX area. */
struct op_trace_record {
	uint64_t offset;
	uint64_t size;
	uint64_t flags; /* the kernel's PERF_AUX_FLAG_* */
	uint32_t cpu;   /* UINT32_MAX if it is not known */
};

struct op_record {
	enum op_record_kind kind;
	uint32_t pid; /* the thread group */
	uint32_t tid;
	uint64_t time_ns;
	union {
		struct op_sample_record sample;
		struct op_mapping_record mapping;
		uint32_t parent_pid;
		struct op_ledger_record ledger;
		struct op_trace_record trace;
	};
};

/* A copy is one block of this size, a multiple of 8, with all that the record points to. */
size_t op_record_size(const struct op_record *record);
void op_record_copy(struct op_record *copy, const struct op_record *record);

/* A copy from malloc(), or NULL without memory. */
struct op_record *op_record_clone(const struct op_record *record);

/* Mends the pointers of a copy whose block has moved. */
void op_record_moved(struct op_record *copy);
