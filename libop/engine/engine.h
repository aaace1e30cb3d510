/* Turns records, in time order, into the counts of a session. Live recording and import share it.
 *
 * It makes no system calls: what it cannot learn from records it asks of its host. For use by a
 * single thread. A sample at an address already seen allocates nothing. */
#pragma once

#include "libop/engine/address_space.h"
#include "libop/engine/located.h"
#include "libop/engine/order.h"
#include "libop/model/session.h"
#include "libop/unwind/rule.h"

/* Where a handle was first sampled, which is where its file can be found. */
struct op_mapped_at {
	uint32_t pid;
	uint32_t tid;
	uint64_t start; /* of the mapping; both 0 for a process's program */
	uint64_t end;
};

#define OP_NAME_GUEST "[guest]" /* of kind UNKNOWN: code that ran in a virtual machine */

/* Until a flush, an offset in generated code may have a date above its address. A date is a time in
 * steps of 4 ms, which goes round in 275 s; 0 is no date. Each date makes rows of its own, so for a
 * perf map, whose times are rough anyway, only every 16th is used. */
#define OP_JIT_ADDRESS_BITS 48
#define OP_JIT_DATES ((UINT64_C(1) << (64 - OP_JIT_ADDRESS_BITS)) - 2)
#define OP_JIT_DUMP_STEP_NS (UINT64_C(1) << 22)
#define OP_JIT_MAP_STEP_NS (16 * OP_JIT_DUMP_STEP_NS)

/* A sample that took longer than this to reach the engine has this in place of a date. Any other
 * is less than twice that much older than its span. */
#define OP_JIT_LATE_NS UINT64_C(12000000000)
#define OP_JIT_DATE_LATE (OP_JIT_DATES + 1)

/* Dates can be told apart if a flush's first span began no longer ago than this. */
#define OP_JIT_DATES_SPAN_NS (OP_JIT_DATES * OP_JIT_DUMP_STEP_NS / 4 * 3)

static inline uint64_t op_jit_date(uint64_t time_ns)
{
	return 1 + time_ns / OP_JIT_DUMP_STEP_NS % OP_JIT_DATES;
}

/* The first moment of the latest step with that date, up to now. */
static inline uint64_t op_jit_date_start_ns(uint64_t date, uint64_t now_ns)
{
	const uint64_t steps_ago = (op_jit_date(now_ns) + OP_JIT_DATES - date) % OP_JIT_DATES;
	return (now_ns / OP_JIT_DUMP_STEP_NS - steps_ago) * OP_JIT_DUMP_STEP_NS;
}

struct op_engine_host {
	void *self;

	/* Asks for the identity of a file or the vDSO. The host answers once with
	 * op_engine_identified(), from here or later, and holds the handle until then. */
	struct op_error *(*identify)(void *self, struct op_mapped_file *code,
				     struct op_mapped_at where);

	/* Optional. A process has its first sample in anonymous memory, which `code` stands for. To
	 * have the samples wait, the host sets the state to OP_MAPPED_ASKED, and later back; if it
	 * finds a perf map, it sets the handle's file to that. Offsets carry dates meanwhile, and
	 * for good with a perf map or a jitdump. The host must replace them before they are stored.
	 */
	struct op_error *(*generated_code)(void *self, struct op_mapped_file *code,
					   const struct op_mapped_file *jitdump,
					   struct op_mapped_at where);

	/* Optional. Describes a running process: a FORK for each thread, then its mappings, the
	 * program's first. Says nothing if the process is gone. */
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
};

struct op_engine_config {
	struct op_engine_host host;
	struct op_uuid uuid;                   /* of the recording */
	uint32_t separate;                     /* enum op_separate */
	uint32_t stack_depth;                  /* 0 ignores call chains */
	const struct op_strings *image_filter; /* borrowed; NULL or empty keeps everything */
	bool files_never_change;               /* each file is asked about once */
	const char *architecture;              /* as uname -m; NULL if it is not known */
};

struct op_engine;

OP_MUST_CHECK struct op_error *op_engine_new(const struct op_engine_config *config,
					     struct op_engine **out);

/* The host has let go of its handles by now. */
void op_engine_free(struct op_engine *engine);
OP_DEFINE_SCOPED(op_engine)

/* Records refer to events by the order of these calls. */
OP_MUST_CHECK struct op_error *op_engine_add_event(struct op_engine *engine,
						   const struct op_event *event);

/* Places the kernel or a module, over whatever was there. The first kernel image, or pseudo-image
 * of kind OP_IMAGE_UNKNOWN, is also the application of kernel threads. */
OP_MUST_CHECK struct op_error *op_engine_map_kernel(struct op_engine *engine,
						    struct op_mapping mapping);
void op_engine_unmap_kernel(struct op_engine *engine);

/* An op_record_fn. The only error is lack of memory; a sample is then in the ledger as lost. */
OP_MUST_CHECK struct op_error *op_engine_consume(void *engine, const struct op_record *record);

/* For a source that must find the code itself, as a decoder of trace does. On loan until the next
 * record. */
struct op_engine_mappings {
	const struct op_space *kernel;
	const struct op_space *user; /* NULL if the process is not known */
	struct op_mapped_file
		*program; /* the kernel, for one that has none; NULL if not even that */
	size_t threads;
};

struct op_engine_mappings op_engine_mappings(const struct op_engine *engine, uint32_t pid);

/* Counts what such a source has located, with each of its branches taken `times` times. */
OP_MUST_CHECK struct op_error *op_engine_count(struct op_engine *engine,
					       const struct op_located *sample, uint64_t times);

/* Has the host describe a process that was running before recording began. */
OP_MUST_CHECK struct op_error *op_engine_read_process(struct op_engine *engine, uint32_t pid);

/* Forgets every process, before a time with no records. */
void op_engine_forget_processes(struct op_engine *engine);

/* The host's answer: `image` is NULL if the file could not be read, and needs no path. Samples
 * from before valid_from_ns ran other contents. */
OP_MUST_CHECK struct op_error *op_engine_identified(struct op_mapped_file *code,
						    const struct op_image *image,
						    uint64_t valid_from_ns);

/* Tells the time on the records' clock. Counts the samples that were waiting for an identity, if
 * it has come or is too long overdue, and forgets processes that have ended. */
OP_MUST_CHECK struct op_error *op_engine_advance(struct op_engine *engine, uint64_t now_ns);

/* Whether any sample up to that time is still waiting for an identity or for unwind rules. */
bool op_engine_is_waiting(const struct op_engine *engine, uint64_t up_to_ns);

/* What has been counted since the last cut, without its ledger or the last few counts. On loan. */
const struct op_session *op_engine_counts(const struct op_engine *engine);

/* The ledger since the engine was made, summed over events. Waiting samples are not in it yet. */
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
