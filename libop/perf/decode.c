#include "libop/perf/decode.h"

#include <sys/mman.h>

#define WORD sizeof(uint64_t)

/* The one-word fields that end every record but a sample, under sample_id_all. */
#define TRAILER_FIELDS                                                                             \
	(OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_TIME | OP_PERF_SAMPLE_ID | OP_PERF_SAMPLE_STREAM_ID | \
	 OP_PERF_SAMPLE_CPU | OP_PERF_SAMPLE_IDENTIFIER)

#define VARIABLE_FIELDS                                                                       \
	(OP_PERF_SAMPLE_READ | OP_PERF_SAMPLE_CALLCHAIN | OP_PERF_SAMPLE_RAW |                \
	 OP_PERF_SAMPLE_BRANCH_STACK | OP_PERF_SAMPLE_REGS_USER | OP_PERF_SAMPLE_STACK_USER | \
	 OP_PERF_SAMPLE_CGROUP)

struct op_perf_layout op_perf_layout_of(const struct op_perf_attr *attr)
{
	return (struct op_perf_layout){
		.sample_type = attr->sample_type,
		.read_format = attr->read_format,
		.branch_sample_type = attr->branch_sample_type,
		.sample_regs_user = attr->sample_regs_user,
		.sample_regs_intr = attr->sample_regs_intr,
		.period = attr->flags & OP_PERF_FREQ ? 1 : attr->sample_period,
		.sample_id_all = attr->flags & OP_PERF_SAMPLE_ID_ALL,
	};
}

/* The size of one word for each bit. */
static size_t words_for(uint64_t bits)
{
	size_t bytes = 0;
	for (; bits; bits &= bits - 1)
		bytes += WORD;
	return bytes;
}

static inline uint64_t word_if(struct op_cursor *in, uint64_t present)
{
	return present ? op_cursor_u64(in) : 0;
}

/* A count of items that must all lie in what is left. */
static uint32_t take_count(struct op_cursor *in, size_t item_bytes)
{
	const uint64_t count = op_cursor_u64(in);
	if (count <= UINT16_MAX && (size_t)count * item_bytes <= in->left)
		return (uint32_t)count;
	op_cursor_fail(in);
	return 0;
}

static size_t member_bytes(uint64_t read_format)
{
	return WORD + words_for(read_format & (OP_PERF_FORMAT_ID | OP_PERF_FORMAT_LOST));
}

bool op_perf_decode_reading(uint64_t read_format, struct op_cursor bytes, size_t position,
			    struct op_perf_reading *out)
{
	const bool group = read_format & OP_PERF_FORMAT_GROUP;
	const uint64_t first = op_cursor_u64(&bytes);
	struct op_perf_reading reading = { .value = first };
	reading.enabled_ns = word_if(&bytes, read_format & OP_PERF_FORMAT_TIME_ENABLED);
	reading.running_ns = word_if(&bytes, read_format & OP_PERF_FORMAT_TIME_RUNNING);
	if (group) {
		op_cursor_take(&bytes, (uint64_t)position * member_bytes(read_format));
		reading.value = op_cursor_u64(&bytes);
	}
	reading.id = word_if(&bytes, read_format & OP_PERF_FORMAT_ID);
	reading.lost = word_if(&bytes, read_format & OP_PERF_FORMAT_LOST);
	if (bytes.failed || position >= (group ? first : 1))
		return false;
	*out = reading;
	return true;
}

static struct op_cursor take_counters(struct op_cursor *in, uint64_t read_format)
{
	size_t size = words_for(read_format &
				(OP_PERF_FORMAT_TIME_ENABLED | OP_PERF_FORMAT_TIME_RUNNING));
	const size_t member = member_bytes(read_format);
	if (!(read_format & OP_PERF_FORMAT_GROUP))
		return op_cursor_split(in, size + member);

	struct op_cursor ahead = *in;
	size += WORD + take_count(&ahead, member) * member;
	if (ahead.failed)
		op_cursor_fail(in);
	return op_cursor_split(in, size);
}

uint32_t op_perf_take_chain(struct op_cursor *in, struct op_perf_scratch *scratch)
{
	const uint32_t length = take_count(in, WORD);
	for (uint32_t i = 0; i < length; i++)
		scratch->chain[i] = op_cursor_u64(in);
	return length;
}

static void take_branches(struct op_cursor *in, uint64_t branch_type,
			  struct op_perf_scratch *scratch, struct op_sample_record *sample)
{
	/* The flags are bit-fields, which a big-endian writer counts from the top. */
	const bool from_top = in->swap != OP_HOST_BIG_ENDIAN;
	const uint64_t mispredicted = UINT64_C(1) << (from_top ? 63 : 0);
	const uint64_t predicted = UINT64_C(1) << (from_top ? 62 : 1);

	sample->branch_count = take_count(in, 3 * WORD);
	sample->branches = scratch->branches;
	word_if(in, branch_type & OP_PERF_BRANCH_HW_INDEX);
	for (uint32_t i = 0; i < sample->branch_count; i++) {
		struct op_taken_branch *branch = &scratch->branches[i];
		branch->from = op_cursor_u64(in);
		branch->to = op_cursor_u64(in);
		const uint64_t flags = op_cursor_u64(in);
		if (!branch->from && !branch->to)
			branch->flags = 0;
		else if (flags & mispredicted)
			branch->flags = OP_TAKEN_MISPREDICTED;
		else
			branch->flags = flags & predicted ? OP_TAKEN_PREDICTED : 0;
	}
	if (branch_type & OP_PERF_BRANCH_COUNTERS)
		op_cursor_take(in, sample->branch_count * (uint64_t)WORD);
}

static struct op_cursor take_user_stack(struct op_cursor *in)
{
	const uint64_t room = op_cursor_u64(in);
	struct op_cursor stack = op_cursor_split(in, room);
	const uint64_t copied = word_if(in, room);
	if (copied > stack.left)
		op_cursor_fail(in);
	else
		stack.left = (size_t)copied;
	return stack;
}

/* The cgroup is all that we use of what follows the user stack. */
static uint64_t take_cgroup(struct op_cursor *in, const struct op_perf_layout *layout)
{
	const uint64_t type = layout->sample_type;
	word_if(in, type & (OP_PERF_SAMPLE_WEIGHT | OP_PERF_SAMPLE_WEIGHT_STRUCT));
	word_if(in, type & OP_PERF_SAMPLE_DATA_SRC);
	word_if(in, type & OP_PERF_SAMPLE_TRANSACTION);
	if (word_if(in, type & OP_PERF_SAMPLE_REGS_INTR))
		op_cursor_take(in, words_for(layout->sample_regs_intr));
	word_if(in, type & OP_PERF_SAMPLE_PHYS_ADDR);
	return op_cursor_u64(in);
}

/* Out of line, so that the plain sample's cursor stays in registers. */
static __attribute__((noinline)) bool decode_variable_fields(const struct op_perf_layout *layout,
							     struct op_cursor in,
							     struct op_perf_scratch *scratch,
							     struct op_perf_decoded *out)
{
	const uint64_t type = layout->sample_type;
	if (type & OP_PERF_SAMPLE_READ)
		out->counters = take_counters(&in, layout->read_format);
	if (type & OP_PERF_SAMPLE_CALLCHAIN) {
		out->record.sample.chain_length = op_perf_take_chain(&in, scratch);
		out->record.sample.chain = scratch->chain;
	}
	if (type & OP_PERF_SAMPLE_RAW)
		out->raw = op_cursor_split(&in, op_cursor_u32(&in));
	if (type & OP_PERF_SAMPLE_BRANCH_STACK)
		take_branches(&in, layout->branch_sample_type, scratch, &out->record.sample);
	if (type & OP_PERF_SAMPLE_REGS_USER) {
		out->user_regs_abi = (uint32_t)op_cursor_u64(&in);
		if (out->user_regs_abi)
			out->user_regs = op_cursor_split(&in, words_for(layout->sample_regs_user));
	}
	if (type & OP_PERF_SAMPLE_STACK_USER)
		out->user_stack = take_user_stack(&in);
	if (type & OP_PERF_SAMPLE_CGROUP)
		out->record.sample.cgroup = take_cgroup(&in, layout);
	return !in.failed;
}

static inline void take_task(struct op_cursor *in, uint64_t present, struct op_record *record)
{
	record->pid = present ? op_cursor_u32(in) : UINT32_MAX;
	record->tid = present ? op_cursor_u32(in) : UINT32_MAX;
}

static inline enum op_perf_outcome decode_sample(const struct op_perf_layout *layout, uint16_t misc,
						 struct op_cursor in,
						 struct op_perf_scratch *scratch,
						 struct op_perf_decoded *out)
{
	const uint64_t type = layout->sample_type;
	struct op_record *record = &out->record;
	record->kind = OP_RECORD_SAMPLE;
	record->sample = (struct op_sample_record){ .mode = op_perf_mode_of(misc),
						    .in_guest = op_perf_is_guest(misc),
						    .samples = 1 };
	out->raw = out->counters = out->user_regs = out->user_stack = (struct op_cursor){ 0 };
	out->user_regs_abi = 0;

	out->id = word_if(&in, type & OP_PERF_SAMPLE_IDENTIFIER);
	record->sample.ip = word_if(&in, type & OP_PERF_SAMPLE_IP);
	take_task(&in, type & OP_PERF_SAMPLE_TID, record);
	record->time_ns = word_if(&in, type & OP_PERF_SAMPLE_TIME);
	word_if(&in, type & OP_PERF_SAMPLE_ADDR);
	const uint64_t id = word_if(&in, type & OP_PERF_SAMPLE_ID);
	if (!(type & OP_PERF_SAMPLE_IDENTIFIER))
		out->id = id;
	word_if(&in, type & OP_PERF_SAMPLE_STREAM_ID);
	if (type & OP_PERF_SAMPLE_CPU) {
		record->sample.cpu = op_cursor_u32(&in);
		op_cursor_u32(&in);
	}
	record->sample.period = type & OP_PERF_SAMPLE_PERIOD ? op_cursor_u64(&in) : layout->period;

	if (in.failed ||
	    ((type & VARIABLE_FIELDS) && !decode_variable_fields(layout, in, scratch, out)))
		return OP_PERF_MALFORMED;
	return OP_PERF_DECODED;
}

bool op_perf_decode_trailer(const struct op_perf_layout *layout, struct op_cursor *in,
			    struct op_perf_decoded *out)
{
	memset(out, 0, sizeof *out);
	const uint64_t type = layout->sample_id_all ? layout->sample_type & TRAILER_FIELDS : 0;
	const size_t size = words_for(type);
	if (size > in->left) {
		op_cursor_fail(in);
		return false;
	}
	struct op_cursor trailer = *in;
	in->left -= size;
	op_cursor_take(&trailer, in->left);

	take_task(&trailer, type & OP_PERF_SAMPLE_TID, &out->record);
	out->record.time_ns = word_if(&trailer, type & OP_PERF_SAMPLE_TIME);
	out->synthesized = type & OP_PERF_SAMPLE_TIME ? !out->record.time_ns : !out->record.tid;
	out->id = word_if(&trailer, type & OP_PERF_SAMPLE_ID);
	word_if(&trailer, type & OP_PERF_SAMPLE_STREAM_ID);
	struct op_cursor cpu = op_cursor_split(&trailer, words_for(type & OP_PERF_SAMPLE_CPU));
	out->cpu = cpu.left ? op_cursor_u32(&cpu) : UINT32_MAX;
	if (type & OP_PERF_SAMPLE_IDENTIFIER)
		out->id = op_cursor_u64(&trailer);
	return !in->failed;
}

uint64_t op_perf_record_id(const struct op_perf_layout *layout, const struct op_perf_header *header,
			   struct op_cursor body)
{
	const uint64_t type = layout->sample_type;
	if (header->type != OP_PERF_RECORD_SAMPLE) {
		struct op_perf_decoded decoded;
		return op_perf_decode_trailer(layout, &body, &decoded) ? decoded.id : 0;
	}
	if (type & OP_PERF_SAMPLE_IDENTIFIER)
		return op_cursor_u64(&body);
	op_cursor_take(&body, words_for(type & (OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID |
						OP_PERF_SAMPLE_TIME | OP_PERF_SAMPLE_ADDR)));
	return word_if(&body, type & OP_PERF_SAMPLE_ID);
}

/* The kernel can set the build-id flag because another profiler asked for it, while the field
 * still holds a device and an inode. Those never have a build-id's length byte and zero padding. */
static bool take_build_id(struct op_cursor *in, struct op_file_id *file)
{
	static const uint8_t zeroes[sizeof file->build_id];
	struct op_cursor ahead = *in;
	const uint8_t size = op_cursor_u8(&ahead);
	const uint8_t *reserved = op_cursor_take(&ahead, 3);
	const uint8_t *id = op_cursor_take(&ahead, sizeof zeroes);
	if (!id || !size || size > sizeof zeroes || memcmp(reserved, zeroes, 3) != 0 ||
	    memcmp(id + size, zeroes, sizeof zeroes - size) != 0)
		return false;
	file->build_id_size = size;
	memcpy(file->build_id, id, sizeof zeroes);
	*in = ahead;
	return true;
}

/* The first form of MMAP2, which some vendors' Linux 3.10 has, goes straight on to the path. No
 * protection starts like a path, not even the file's mode that perf inject --jit puts there. */
static uint32_t take_protection(struct op_cursor *in)
{
	if (in->left && (*in->at == '/' || *in->at == '['))
		return PROT_EXEC;
	const uint32_t protection = op_cursor_u32(in);
	op_cursor_u32(in); /* the flags */
	return protection;
}

static void decode_mapping(const struct op_perf_layout *layout, const struct op_perf_header *header,
			   struct op_cursor *in, struct op_perf_decoded *out)
{
	struct op_record *record = &out->record;
	struct op_mapping_record *mapping = &record->mapping;
	record->kind = OP_RECORD_MAPPING;
	take_task(in, true, record);
	mapping->start = op_cursor_u64(in);
	mapping->length = op_cursor_u64(in);
	mapping->file_offset = op_cursor_u64(in);
	out->protection = PROT_EXEC;
	if (header->type == OP_PERF_RECORD_MMAP2) {
		if (!layout->build_ids || !(header->misc & OP_PERF_MISC_MMAP_BUILD_ID) ||
		    !take_build_id(in, &mapping->file)) {
			mapping->file.device_major = op_cursor_u32(in);
			mapping->file.device_minor = op_cursor_u32(in);
			mapping->file.inode = op_cursor_u64(in);
			mapping->file.inode_generation = op_cursor_u64(in);
		}
		out->protection = take_protection(in);
	}
	mapping->path = op_cursor_string(in);
	if (header->misc & OP_PERF_MISC_MMAP_DATA)
		out->protection &= ~(uint32_t)PROT_EXEC;
}

static void decode_fork_or_exit(uint32_t type, struct op_cursor *in, struct op_record *record)
{
	record->kind = type == OP_PERF_RECORD_FORK ? OP_RECORD_FORK : OP_RECORD_EXIT;
	record->pid = op_cursor_u32(in);
	record->parent_pid = op_cursor_u32(in);
	record->tid = op_cursor_u32(in);
	record->parent_tid = op_cursor_u32(in);
	const uint64_t time_ns = op_cursor_u64(in);
	if (!record->time_ns)
		record->time_ns = time_ns;
}

static void decode_kernel_symbol(struct op_cursor *in, struct op_record *record)
{
	const uint16_t unregistered = 1;
	record->kind = OP_RECORD_KERNEL_SYMBOL;
	record->kernel_symbol.start = op_cursor_u64(in);
	record->kernel_symbol.length = op_cursor_u32(in);
	op_cursor_u16(in); /* whether it is BPF */
	record->kernel_symbol.name = op_cursor_u16(in) & unregistered ? "" : op_cursor_string(in);
}

static void decode_ledger(uint32_t type, struct op_cursor *in, struct op_perf_decoded *out)
{
	struct op_ledger_record *ledger = &out->record.ledger;
	out->record.kind = OP_RECORD_LEDGER;
	if (type == OP_PERF_RECORD_THROTTLE) {
		out->record.time_ns = op_cursor_u64(in);
		out->id = op_cursor_u64(in);
		*ledger = (struct op_ledger_record){ .item = OP_LEDGER_THROTTLES, .value = 1 };
	} else if (type == OP_PERF_RECORD_LOST) {
		out->id = op_cursor_u64(in);
		*ledger = (struct op_ledger_record){ .item = OP_LEDGER_LOST_RING,
						     .value = op_cursor_u64(in),
						     .tracking_broken = true };
	} else {
		*ledger = (struct op_ledger_record){ .item = OP_LEDGER_LOST_HARDWARE,
						     .value = op_cursor_u64(in) };
	}
}

static __attribute__((noinline)) enum op_perf_outcome
decode_other(const struct op_perf_layout *layout, const struct op_perf_header *header,
	     struct op_cursor in, struct op_perf_decoded *out)
{
	op_perf_decode_trailer(layout, &in, out);
	bool useful = true;
	switch (header->type) {
	case OP_PERF_RECORD_MMAP:
	case OP_PERF_RECORD_MMAP2:
		decode_mapping(layout, header, &in, out);
		useful = !(header->misc & OP_PERF_MISC_MMAP_DATA);
		break;
	case OP_PERF_RECORD_COMM:
		out->record.kind =
			header->misc & OP_PERF_MISC_COMM_EXEC ? OP_RECORD_EXEC : OP_RECORD_RENAME;
		take_task(&in, true, &out->record);
		out->record.name = op_cursor_string(&in);
		break;
	case OP_PERF_RECORD_CGROUP:
		out->record.kind = OP_RECORD_CGROUP;
		out->record.pid = out->record.tid = UINT32_MAX;
		out->record.cgroup.id = op_cursor_u64(&in);
		out->record.cgroup.path = op_cursor_string(&in);
		break;
	case OP_PERF_RECORD_KSYMBOL:
		decode_kernel_symbol(&in, &out->record);
		break;
	case OP_PERF_RECORD_FORK:
	case OP_PERF_RECORD_EXIT:
		decode_fork_or_exit(header->type, &in, &out->record);
		break;
	case OP_PERF_RECORD_LOST:
	case OP_PERF_RECORD_LOST_SAMPLES:
	case OP_PERF_RECORD_THROTTLE:
		decode_ledger(header->type, &in, out);
		break;
	default:
		return OP_PERF_IGNORED;
	}
	if (in.failed)
		return OP_PERF_MALFORMED;
	return useful ? OP_PERF_DECODED : OP_PERF_IGNORED;
}

enum op_perf_outcome op_perf_decode(const struct op_perf_layout *layout,
				    const struct op_perf_header *header,
				    const struct op_cursor *body, struct op_perf_scratch *scratch,
				    struct op_perf_decoded *out)
{
	if (body->left > UINT16_MAX)
		return OP_PERF_MALFORMED;
	if (header->type == OP_PERF_RECORD_SAMPLE)
		return decode_sample(layout, header->misc, *body, scratch, out);
	return decode_other(layout, header, *body, out);
}
