/* The engine turns records, in order of time, into the counts of a session. It follows processes
 * and their mappings, finds the image and offset of each address, and adds up the samples. Live
 * recording and import share it.
 *
 * Register the events, give it records with op_engine_consume(), tell it the time now and then
 * with op_engine_advance(), and take each span's counts with op_engine_cut(). source.h has the
 * way in which programs feed it.
 *
 * It makes no system calls: what it cannot learn from records it asks of its host. It is for a
 * single thread. A sample at an address already seen allocates nothing but, once in thousands, a
 * block of the log. */
#pragma once

#include "libop/engine/address_space.h"
#include "libop/engine/order.h"
#include "libop/engine/owner.h"
#include "libop/model/session.h"
#include "libop/unwind/rule.h"

/* The thread and the mapping in which a file was first sampled. The host can open it there. */
struct op_mapped_at {
	uint32_t pid;
	uint32_t tid;
	uint64_t start; /* of the mapping; both 0 for a process's program */
	uint64_t end;
};

#define OP_NAME_GUEST "[guest]" /* of kind UNKNOWN: code that ran in a virtual machine */

struct op_engine_host {
	void *self;

	/* Asks for the identity of a file or the vDSO. The host answers once with
	 * op_engine_identified(), from here or later, and holds the handle until then. Before that
	 * it may call op_mapped_file_set_member(), or for a handle in doubt set `is_generated`. */
	struct op_error *(*identify)(void *self, struct op_mapped_file *code,
				     struct op_mapped_at where);

	/* Optional. A process has its first sample in anonymous memory, which `code` stands for; or
	 * it has forked, and `where.tid` is the child. To have the samples wait, the host sets the
	 * state to OP_MAPPED_ASKED, and later back; if it finds a perf map, it sets the handle's
	 * `file` to that. Samples get the label OP_LABEL_CODE_TIME while they wait, and always with
	 * a perf map or a jitdump, so the host must pass each flush through op_names_save(). */
	struct op_error *(*generated_code)(void *self, struct op_mapped_file *code,
					   const struct op_mapped_file *jitdump,
					   struct op_mapped_at where);

	/* Optional. Describes a running process: a FORK and a RENAME for each thread, an EXEC
	 * with its command, then its mappings, the program's first. Says nothing if it is gone. */
	struct op_error *(*read_process)(void *self, uint32_t pid, op_record_fn *emit,
					 void *argument);

	/* For samples with a user stack. Sets *page to the unwind rules around an offset of an
	 * identified handle, or to NULL until they have come. The sample is tried again at each
	 * op_engine_advance(). */
	struct op_error *(*rules)(void *self, struct op_mapped_file *code, uint64_t offset,
				  struct op_mapped_at where, const struct op_rule_page **page);

	/* Optional. A kernel address fits no mapping: the host may call op_engine_map_kernel().
	 * At most once between calls of op_engine_advance(). */
	struct op_error *(*kernel_address_unknown)(void *self);

	/* Both are optional: see cgroups.h. Each gives a path that is on loan until the next call,
	 * or NULL if it cannot tell. The first is told of a thread that was lately in the cgroup.
	 * The second is told what the engine has believed so far, if anything; once ids are known
	 * to work, it answers only for the other hierarchies. */
	const char *(*cgroup_of_id)(void *self, uint64_t id, uint32_t tid);
	const char *(*cgroup_of_thread)(void *self, uint32_t tid, const char *before,
					bool ids_work);
};

struct op_engine_config {
	struct op_engine_host host;
	struct op_uuid uuid;                   /* of the recording */
	uint32_t separate;                     /* enum op_separate */
	uint32_t stack_depth;                  /* 0 ignores call chains */
	const struct op_strings *image_filter; /* borrowed; NULL or empty keeps everything */
	bool files_never_change;               /* each file is asked about once */
	const char *architecture;              /* as uname -m; NULL if it is not known */
	bool in_pid_namespace;                 /* tasks outside it have the idle task's pid, 0 */
	bool logs_samples;                     /* each flush has a log: see sample_log.h */

	/* Unless it is 0, processes that run the same program as this one get no user stacks, if
	 * the image filter does not list it. They are the recorder and its workers. */
	uint32_t own_pid;
};

struct op_engine;

OP_MUST_CHECK struct op_error *op_engine_new(const struct op_engine_config *config,
					     struct op_engine **out);

/* The host must have dropped its references to mapped files. */
void op_engine_free(struct op_engine *engine);
OP_DEFINE_SCOPED(op_engine)

/* Gives the number by which records refer to the event. `number` may be NULL. */
OP_MUST_CHECK struct op_error *op_engine_add_event(struct op_engine *engine,
						   const struct op_event *event, uint32_t *number);

/* On loan until an event is added. */
const struct op_event *op_engine_event(const struct op_engine *engine, uint32_t number);

/* Registers the event WAIT, once, and from then on follows the records for which
 * op_record_is_sched(). Waits of threshold_ns or more are all kept: see waits.h. */
OP_MUST_CHECK struct op_error *op_engine_add_waits(struct op_engine *engine, uint64_t threshold_ns,
						   uint32_t *number);

/* Says that every record up to that time has been consumed, and ends the loan of their stacks.
 * op_engine_cut() counts the waits that have not ended up to the latest such time. */
OP_MUST_CHECK struct op_error *op_engine_caught_up(struct op_engine *engine, uint64_t time_ns);

/* Places the kernel or a module, over whatever was there. The first kernel image, or pseudo-image
 * of kind OP_IMAGE_UNKNOWN, is also the application of kernel threads. Code that records of
 * OP_RECORD_KERNEL_SYMBOL have announced stays on top. */
OP_MUST_CHECK struct op_error *op_engine_map_kernel(struct op_engine *engine,
						    struct op_mapping mapping);
void op_engine_unmap_kernel(struct op_engine *engine);

/* An op_record_fn. The only error is lack of memory; a sample is then in the ledger as lost. */
OP_MUST_CHECK struct op_error *op_engine_consume(void *engine, const struct op_record *record);

/* The same for a sample. Sets *filtered, unless NULL, to true if the image filter leaves it out. */
OP_MUST_CHECK struct op_error *
op_engine_consume_sample(struct op_engine *engine, const struct op_record *record, bool *filtered);

struct op_place {
	uint64_t offset;
	struct op_mapped_file *code;
};

struct op_located_branch {
	struct op_place from, to;
	struct op_place run_end; /* the next taken branch after `to`; no code if it is not known */
	uint64_t count;          /* times that it was seen */
	uint64_t scale;          /* executions that each of those stands for */
	uint32_t flags;          /* enum op_taken_flag */
};

/* A frame's position in the session being counted into, valid while `serial` is that session's. */
struct op_frame_slot {
	uint64_t serial;
	uint32_t id;
};

/* A sample whose addresses have become offsets in mapped files, so that it no longer depends on any
 * process. locate.h makes it, and tally.h counts it. It borrows all that it points to. */
struct op_located {
	uint64_t time_ns;
	struct op_sample_labels labels;
	struct op_mapped_file *application;
	struct op_thread_id thread;
	uint32_t event;
	bool untimed; /* it is counted, but is to be in no entry of the timeline */
	bool has_stack;
	enum op_stack_end stack_end;

	/* The sampled address and then its callers. With no frames there are only branches. */
	struct op_tally tally;
	uint32_t frame_count, branch_count;
	struct op_place *frames;
	struct op_frame_slot *callers; /* optional: saves looking up the same callers again */
	struct op_located_branch *branches;
};

/* A decoder of trace has to find the code itself in order to follow it, so it locates its own
 * samples. These three give it a process's mappings (on loan until the next record) and a sample's
 * labels (whose texts last as long as the engine), and count the result. Those samples have no
 * times, so their flush has no timeline. */
struct op_engine_mappings {
	const struct op_space *kernel;
	const struct op_space *user;    /* NULL if the process is not known */
	struct op_mapped_file *program; /* or else the kernel; or NULL */
};

struct op_engine_mappings op_engine_mappings(const struct op_engine *engine, uint32_t pid);
OP_MUST_CHECK struct op_error *op_engine_labels(struct op_engine *engine, struct op_owner owner,
						struct op_sample_labels *out);
OP_MUST_CHECK struct op_error *op_engine_count(struct op_engine *engine,
					       const struct op_located *sample);

/* Has the host describe a process that was running before recording began. */
OP_MUST_CHECK struct op_error *op_engine_read_process(struct op_engine *engine, uint32_t pid);

/* Forgets every process and BPF program, because no records will come for a while. */
void op_engine_forget_processes(struct op_engine *engine);

/* The host's answer: `image` is NULL if the file could not be read, and needs no path. Samples
 * from before valid_from_ns ran other contents. */
OP_MUST_CHECK struct op_error *op_engine_identified(struct op_mapped_file *code,
						    const struct op_image *image,
						    uint64_t valid_from_ns);

/* Tells the time on the records' clock. Counts the samples that were waiting for an identity, if
 * it has come or is too long overdue, and forgets processes that have ended. */
OP_MUST_CHECK struct op_error *op_engine_advance(struct op_engine *engine, uint64_t now_ns);

/* The timeline is in boot time. This says how far that is now ahead of the records' clock, modulo
 * 2^64; at first, not at all. */
void op_engine_set_boot_offset(struct op_engine *engine, uint64_t offset_ns);
uint64_t op_engine_boot_ns(const struct op_engine *engine, uint64_t record_ns);

/* Notes an instant in the next flush. Copies the text. */
OP_MUST_CHECK struct op_error *op_engine_mark(struct op_engine *engine, uint64_t boot_ns,
					      const char *text);

/* Asks for every sample of a stall to be kept, as OP_INTEREST_UNUSUAL: of a long one, its last
 * seconds. The times are on the records' clock. Once stalls have had their share of the time, it
 * does nothing. */
void op_engine_keep_detail(struct op_engine *engine, uint64_t start_ns, uint64_t end_ns);

/* Leaves the next flush without a timeline, since some of its samples have no true time. */
void op_engine_drop_times(struct op_engine *engine);

/* Whether any sample up to that time is still waiting for an identity or for unwind rules. */
bool op_engine_is_waiting(const struct op_engine *engine, uint64_t up_to_ns);

/* What has been counted since the last cut, without its ledger or the last few counts. On loan. */
const struct op_session *op_engine_counts(const struct op_engine *engine);

/* The ledger since the engine was made, summed over events other than WAIT. Samples that wait
 * for the host are not in it yet. */
struct op_engine_totals {
	uint64_t stored;
	uint64_t lost;
	uint64_t filtered;
	uint64_t unmapped;
	uint64_t in_modules;
	bool has_branches;
};

struct op_engine_totals op_engine_totals(const struct op_engine *engine);

/* Moves all that was counted into `out`, which is empty, as one span of the recording. */
OP_MUST_CHECK struct op_error *op_engine_cut(struct op_engine *engine,
					     const struct op_recording *recording,
					     const struct op_span *span, struct op_session *out);
