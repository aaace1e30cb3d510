/* A record is what a source (the kernel's rings, bursts, a perf.data file) tells the engine: a
 * sample, a change to a process, or a loss. Values are in this machine's byte order. A record
 * borrows what it points to, so whoever keeps one makes a copy with the functions at the end. */
#pragma once

#include "libop/arch/arch.h"
#include "libop/base/error.h"
#include "libop/model/ledger.h"
#include "libop/model/wait_kind.h"

enum op_record_kind {
	OP_RECORD_SAMPLE,
	OP_RECORD_BURST,
	OP_RECORD_UNSAMPLED,
	OP_RECORD_MAPPING, /* executable memory only */
	OP_RECORD_FORK,    /* a new process, or a new thread if parent_pid is pid */
	OP_RECORD_EXEC,
	OP_RECORD_EXIT,          /* of one thread */
	OP_RECORD_RENAME,        /* of one thread; before Linux 3.16, an exec too */
	OP_RECORD_CGROUP,        /* gives the path of one; it belongs to no task */
	OP_RECORD_KERNEL_SYMBOL, /* whichever task caused it, it is for all */
	OP_RECORD_LEDGER,        /* something that the source lost or left out */

	/* Only a perf.data file has these. The importer acts on them, and the engine does not. */
	OP_RECORD_AUX,
	OP_RECORD_USER_CHAIN,
	OP_RECORD_LOST,
	OP_RECORD_THREAD, /* thread `tid` belongs to process `pid` */

	/* From here on each has a struct op_sched_record, and tells of waits. */
	OP_RECORD_SWITCH_IN,     /* a thread is running again */
	OP_RECORD_SWITCH_OUT,    /* it has left its CPU */
	OP_RECORD_SWITCH_SAMPLE, /* the place of a SWITCH_OUT that follows without one */
	OP_RECORD_WAKING,        /* it, or an interrupt, has made another thread runnable */

	/* It was seen to be off its CPU, as in /proc. This gives a place or a kind to a wait that
	 * lacks one; or else, unless the thread is known to be running, begins a wait `period` ns
	 * ago. The time is from before the source looked. */
	OP_RECORD_ASLEEP,

	/* It spent `period` ns in `samples` waits, whose times are not known. */
	OP_RECORD_WAIT_TOTAL,

	/* From this time some of the records above are missing: they were lost, or the source has
	 * stopped. No wait is counted beyond it, unless an ASLEEP confirms it. With a `tid` it is
	 * only about that thread. Otherwise all switches in the next `period` ns are ignored. */
	OP_RECORD_SWITCHES_END,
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
	bool is_swapped;      /* they are not in this machine's byte order */
	bool chain_is_spare;  /* the kernel's user frames are only for where the copy gives out */
	struct op_general_registers general;
};

struct op_sample_record {
	uint32_t event; /* from op_engine_add_event(), as in every record */
	uint32_t cpu;
	enum op_cpu_mode mode;
	bool in_guest;    /* in a virtual machine, whose addresses mean nothing here */
	uint32_t samples; /* that it stands for: 1, but any number for a timer-led counter */
	uint64_t ip;
	uint64_t period; /* of all those samples together, in the event's unit */
	uint64_t cgroup; /* its id; 0 if the sample does not say */
	uint32_t chain_length;
	uint32_t branch_count;
	const uint64_t *chain;                  /* innermost first, with markers */
	const struct op_taken_branch *branches; /* newest first */
	const struct op_user_stack *user; /* if not NULL, the chain has only the kernel's frames */
};

enum op_sched_flag {
	/* The thread is not part of the profile. It may wake others and hold a CPU. */
	OP_SCHED_OUTSIDER = 1,
	/* Of a switch out or an ASLEEP. With none of these three, its state is not known. */
	OP_SCHED_RUNNABLE = 2, /* it was preempted, or gave way */
	OP_SCHED_BLOCKED = 4,
	OP_SCHED_DEAD = 8,
	OP_SCHED_UNINTERRUPTIBLE =
		16, /* with BLOCKED: state D, but not that of idle kernel threads */

	OP_SCHED_HAS_NEXT = 32, /* of a switch out: it is also the switch in of `other_tid` */
	/* Of a switch out: there are no switches in, but every switch out on this CPU is reported.
	 * So the thread has been running since the one before. */
	OP_SCHED_NO_SWITCH_IN = 64,
	OP_SCHED_IN_INTERRUPT = 128, /* of a waking: a hard or a soft one */
	OP_SCHED_SAME_WAIT = 256,    /* of an ASLEEP: it has not run since the last SWITCHES_END */

	/* The bytes of the user stack stay where they are until op_engine_caught_up() is called
	 * after this record, so the queue and the engine need not copy them. */
	OP_SCHED_STACK_LENT = 512,

	OP_SCHED_ONE_WAIT = 1024, /* of a WAIT_TOTAL: it is a single wait, which has just ended */
	OP_SCHED_AT_NO_TIME =
		2048, /* or it could be from any time, so the timeline cannot have it */

	/* Of a switch out with no place: the source gives one for every so many of this thread's
	 * switches, and those may stand for this one. */
	OP_SCHED_PASSED_OVER = 4096,
};

/* A switch, a waking, or other news of a wait. All that is not known is 0. */
struct op_sched_record {
	/* Where the thread was; with `ip` 0 that is not known. Always set `cpu`, to UINT32_MAX if
	 * need be. It is also the record's `sample`. */
	struct op_sample_record place;
	uint16_t flags; /* enum op_sched_flag */
	uint16_t kind;  /* enum op_wait_kind, if the source knows it */

	/* Tracepoints number threads as the outermost PID namespace does. */
	uint32_t other_tid;  /* the thread that was woken, or that comes next */
	uint32_t traced_tid; /* the record's own, which tells the engine how the numbers differ */
};

/* The branches that a thread took from `ip` on. It is not a sample, and adds none. */
struct op_burst_record {
	uint32_t event;
	uint32_t branch_count;
	uint64_t ip;
	uint64_t scale; /* how many executions each of the branches stands for */
	const struct op_taken_branch *branches; /* newest first */
};

/* What the target did where its event could not sample. It is counted in the pseudo-image below,
 * so that every other row keeps its true share. */
struct op_unsampled_record {
	uint32_t event;
	uint64_t samples; /* that it would have had */
	uint64_t period;
};
#define OP_NAME_NOT_SAMPLED "[not sampled]"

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

struct op_cgroup_record {
	uint64_t id;
	const char *path;
};

struct op_ledger_record {
	uint32_t event; /* UINT32_MAX if it belongs to no one event */
	enum op_ledger_item item;
	uint64_t value;       /* filtered and lost samples also count as received */
	bool tracking_broken; /* forks or mappings may have gone unseen */
};

/* PERF_RECORD_AUX: a trace unit has finished a chunk, perhaps an empty one, of its AUX area. */
struct op_aux_record {
	uint64_t offset;
	uint64_t size;
	uint64_t flags; /* the kernel's PERF_AUX_FLAG_* */
	uint32_t cpu;   /* UINT32_MAX if it is not known */
};

/* The user frames of every sample whose chain ends in OP_CHAIN_USER_DEFERRED and this cookie. */
struct op_user_chain_record {
	uint64_t cookie;
	uint32_t length;
	const uint64_t *frames;
};

/* PERF_RECORD_KSYMBOL: code that the kernel has generated, such as a BPF program. */
struct op_kernel_symbol_record {
	uint64_t start;
	uint64_t length;
	const char *name; /* empty if the code is gone */
};

/* PERF_RECORD_LOST, which the totals at the end of the file may yet correct. */
struct op_lost_record {
	uint32_t attr; /* a position in the file's list of events */
	uint64_t count;
};

struct op_record {
	enum op_record_kind kind;
	uint32_t pid; /* the thread group */
	uint32_t tid;
	uint64_t time_ns;
	union {
		struct op_sample_record sample;
		struct op_sched_record sched;
		struct op_burst_record burst;
		struct op_unsampled_record unsampled;
		struct op_mapping_record mapping;
		struct {
			uint32_t parent_pid, parent_tid; /* of a fork */
			const char *name;                /* of an exec or a rename; may be NULL */
		};
		struct op_cgroup_record cgroup;
		struct op_ledger_record ledger;
		struct op_aux_record aux;
		struct op_user_chain_record user_chain;
		struct op_kernel_symbol_record kernel_symbol;
		struct op_lost_record lost;
	};
};

static inline bool op_record_is_sched(const struct op_record *record)
{
	return record->kind >= OP_RECORD_SWITCH_IN;
}

/* Whoever takes records, one at a time. */
typedef struct op_error *op_record_fn(void *argument, const struct op_record *record);

/* A copy is one block of this size, a multiple of 8, with all that the record points to but a
 * stack that is lent. */
size_t op_record_size(const struct op_record *record);
void op_record_copy(struct op_record *copy, const struct op_record *record);

/* A copy from malloc(), or NULL without memory. */
struct op_record *op_record_clone(const struct op_record *record);

/* Corrects the pointers of a copy whose block has moved. */
void op_record_moved(struct op_record *copy);
