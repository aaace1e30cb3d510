/* Decodes the kernel's perf records, from a ring or from a perf.data file of either byte order,
 * into struct op_record. Split the bytes with op_perf_next_record(), and give each record to
 * op_perf_decode() with the layout of the event that wrote it.
 *
 * Any bytes are safe to pass, but op_perf_decode_usual() needs them aligned. Nothing here
 * allocates or makes a system call. */
#pragma once

#include <string.h>

#include "libop/perf/abi.h"
#include "libop/perf/record.h"

/* What an event's attr says about its records. */
struct op_perf_layout {
	uint64_t sample_type;
	uint64_t read_format;
	uint64_t branch_sample_type;
	uint64_t sample_regs_user;
	uint64_t sample_regs_intr;
	uint64_t period; /* for samples that do not carry one */
	bool sample_id_all;

	/* Whether to believe a mapping that claims to hold a build-id. A live kernel can set that
	 * bit because another profiler asked for them, so only a file's reader sets this. */
	bool build_ids;
};

/* The attr is in this machine's byte order. */
struct op_perf_layout op_perf_layout_of(const struct op_perf_attr *attr);

/* Room for the longest chain and branch stack that a record can hold. Too large for the stack;
 * only what is used is touched. */
struct op_perf_scratch {
	uint64_t chain[UINT16_MAX / sizeof(uint64_t)];
	struct op_taken_branch branches[UINT16_MAX / sizeof(struct op_taken_branch)];
};

/* It borrows from the record's bytes and the scratch. */
struct op_perf_decoded {
	/* `event` is 0 and `samples` is 1. What the layout lacks is 0, but for the pid and
	 * tid, which are UINT32_MAX. */
	struct op_record record;
	uint64_t id; /* of the event that wrote it, or 0 */

	/* Of other records than samples. */
	bool synthesized;    /* its trailer is blank, as in those that perf makes up from /proc */
	uint32_t cpu;        /* from the trailer; UINT32_MAX if that does not say */
	uint32_t protection; /* of a mapping; PROT_EXEC if the record does not say */

	/* Of samples alone; each is empty if absent. */
	struct op_cursor raw;        /* a tracepoint's fields, or a BPF program's output */
	struct op_cursor counters;   /* for op_perf_decode_reading() */
	struct op_cursor user_regs;  /* a 64-bit word for each bit of sample_regs_user */
	struct op_cursor user_stack; /* the bytes that were really copied */
	uint32_t user_regs_abi;      /* 0 for none, 1 for a 32-bit task, 2 for a 64-bit one */
};

enum op_perf_outcome {
	OP_PERF_DECODED,
	OP_PERF_IGNORED, /* a data mapping, or a type that tells the engine nothing */
	OP_PERF_MALFORMED,
};

/* Takes the next record off `stream`, and gives what follows its header. False, with `stream`
 * failed, if it is cut short or its size is impossible. */
static inline bool op_perf_next_record(struct op_cursor *stream, struct op_perf_header *header,
				       struct op_cursor *body)
{
	header->type = op_cursor_u32(stream);
	header->misc = op_cursor_u16(stream);
	header->size = op_cursor_u16(stream);
	if (header->size < sizeof *header || header->size - sizeof *header > stream->left) {
		op_cursor_fail(stream);
		return false;
	}
	const size_t size = header->size - sizeof *header;
	*body = (struct op_cursor){ .at = stream->at, .left = size, .swap = stream->swap };
	op_cursor_take(stream, size);
	return true;
}

/* The id of the event that wrote a record, or 0. Events that share a stream agree on where it is,
 * so the layout of any of them will do. */
uint64_t op_perf_record_id(const struct op_perf_layout *layout, const struct op_perf_header *header,
			   struct op_cursor body);

static inline enum op_cpu_mode op_perf_mode_of(uint16_t misc)
{
	const unsigned mode = misc & OP_PERF_MISC_MODE_MASK;
	if (mode == OP_PERF_MISC_USER)
		return OP_MODE_USER;
	return mode == OP_PERF_MISC_KERNEL ? OP_MODE_KERNEL : OP_MODE_OTHER;
}

static inline bool op_perf_is_guest(uint16_t misc)
{
	return (misc & 6) == 4; /* 4 is a guest's kernel, and 5 its user mode */
}

/* op_perf_decode() for the samples that the recorder mostly asks for, in this machine's byte order
 * and aligned as in a ring. A chain is borrowed from `body`. False for any other sample. */
static inline bool op_perf_decode_usual(const struct op_perf_layout *layout, uint16_t misc,
					const uint8_t *body, size_t size, struct op_record *out)
{
	const struct __attribute__((may_alias)) {
		uint64_t ip;
		uint32_t pid, tid;
		uint64_t time_ns, id, chain_length, chain[];
	} *in = (const void *)body;
	const bool chained = layout->sample_type & OP_PERF_SAMPLE_CALLCHAIN;
	const bool has_cgroup = layout->sample_type & OP_PERF_SAMPLE_CGROUP;
	const size_t words = 4 + (size_t)chained + has_cgroup; /* without the chain's frames */
	if ((layout->sample_type & ~(uint64_t)(OP_PERF_SAMPLE_CALLCHAIN | OP_PERF_SAMPLE_CGROUP)) !=
		    (OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_TIME |
		     OP_PERF_SAMPLE_ID) ||
	    size / sizeof(uint64_t) < words ||
	    (chained ? in->chain_length : 0) != size / sizeof(uint64_t) - words)
		return false;
	uint64_t cgroup = 0;
	if (has_cgroup) /* the last word */
		memcpy(&cgroup, body + (size / sizeof cgroup - 1) * sizeof cgroup, sizeof cgroup);
	out->kind = OP_RECORD_SAMPLE;
	out->pid = in->pid;
	out->tid = in->tid;
	out->time_ns = in->time_ns;
	out->sample =
		(struct op_sample_record){ .mode = op_perf_mode_of(misc),
					   .in_guest = op_perf_is_guest(misc),
					   .samples = 1,
					   .ip = in->ip,
					   .period = layout->period,
					   .cgroup = cgroup,
					   .chain_length = chained ? (uint32_t)in->chain_length : 0,
					   .chain = chained ? in->chain : NULL };
	return true;
}

/* LOST becomes OP_LEDGER_LOST_RING with tracking_broken, since it counts records of every kind.
 * The mode of a mapping, and FORK's made-up bit, are for the caller to read in header->misc. */
enum op_perf_outcome op_perf_decode(const struct op_perf_layout *layout,
				    const struct op_perf_header *header,
				    const struct op_cursor *body, struct op_perf_scratch *scratch,
				    struct op_perf_decoded *out);

/* For a kind of record that op_perf_decode() ignores: takes the task, time and id off the end of
 * its body. False if it is too short. */
bool op_perf_decode_trailer(const struct op_perf_layout *layout, struct op_cursor *in,
			    struct op_perf_decoded *out);

/* Takes a count and that many addresses into the scratch. Returns the count: 0, with `in` failed,
 * if they are not all there. */
uint32_t op_perf_take_chain(struct op_cursor *in, struct op_perf_scratch *scratch);

/* One counter, as read(2) or a sample gives it. What the format lacks is 0. */
struct op_perf_reading {
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t id;
	uint64_t lost;
};

/* The member at `position` of a group; a lone event is at 0. False if there is none. */
bool op_perf_decode_reading(uint64_t read_format, struct op_cursor bytes, size_t position,
			    struct op_perf_reading *out);
