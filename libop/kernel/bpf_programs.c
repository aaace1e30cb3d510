/* The structures are those of the kernel's bpf.h and btf.h, which old toolchains lack. */
#include "libop/kernel/bpf_programs.h"

#include <sys/syscall.h>

#include "libop/base/buffer.h"
#include "libop/base/text.h"

enum {
	PROG_GET_NEXT_ID = 11,
	PROG_GET_FD_BY_ID = 13,
	OBJ_GET_INFO_BY_FD = 15,
	BTF_GET_FD_BY_ID = 19,

	MOST_FUNCTIONS = 256, /* the kernel's limit */
	TAG_BYTES = 8,
	MOST_BTF_BYTES = 16 << 20,
};

struct program_info {
	uint32_t type, id;
	uint8_t tag[TAG_BYTES]; /* of the whole, after which its first function is named */
	uint8_t unused_1[48];
	char name[16];
	uint8_t unused_2[24];
	uint32_t address_count, length_count;
	uint64_t addresses, lengths;
	uint32_t btf_id, function_bytes;
	uint64_t functions;
	uint32_t function_count;
	uint8_t unused_3[32];
	uint32_t tag_count;
	uint64_t tags;
};
_Static_assert(sizeof(struct program_info) == 192, "the bpf_prog_info of Linux 5.0");

struct program {
	uint64_t addresses[MOST_FUNCTIONS];
	uint32_t lengths[MOST_FUNCTIONS];
	uint8_t tags[MOST_FUNCTIONS][TAG_BYTES];
	struct {
		uint32_t instruction, type_id;
	} functions[MOST_FUNCTIONS];
};

static int bpf(int command, void *attr, size_t size)
{
#ifdef SYS_bpf
	return (int)syscall(SYS_bpf, command, attr, size);
#else
	(void)command, (void)attr, (void)size;
	return -1;
#endif
}

static int open_by_id(int command, uint32_t id)
{
	return bpf(command, &id, sizeof id);
}

static bool get_info(int fd, void *info, uint32_t size)
{
	struct {
		uint32_t fd, size;
		uint64_t info;
	} attr = { (uint32_t)fd, size, (uintptr_t)info };
	return fd >= 0 && !bpf(OBJ_GET_INFO_BY_FD, &attr, sizeof attr);
}

static void read_btf(uint32_t id, struct op_buffer *out)
{
	OP_AUTO_CLOSE const int fd = open_by_id(BTF_GET_FD_BY_ID, id);
	struct {
		uint64_t bytes;
		uint32_t size, id;
	} info = { 0 };
	if (!get_info(fd, &info, sizeof info) || info.size > MOST_BTF_BYTES)
		return;
	info.bytes = (uintptr_t)op_buffer_extend(out, info.size);
	if (!info.bytes || !get_info(fd, &info, sizeof info))
		op_buffer_release(out);
}

const char *op_btf_name(struct op_cursor btf, uint32_t type_id)
{
	/* By kind, the words that follow a type: once, and for each of its members. */
	static const uint8_t words[20][2] = {
		[1] = { 1, 0 },  [3] = { 3, 0 },  [4] = { 0, 3 },  [5] = { 0, 3 },  [6] = { 0, 2 },
		[13] = { 0, 2 }, [14] = { 1, 0 }, [15] = { 0, 3 }, [17] = { 1, 0 }, [19] = { 0, 3 },
	};
	struct op_cursor header = btf;
	op_cursor_u32(&header);
	op_cursor_take(&btf, op_cursor_u32(&header));
	struct op_cursor types = btf;
	op_cursor_take(&types, op_cursor_u32(&header));
	op_cursor_u32(&header);
	op_cursor_take(&btf, op_cursor_u32(&header));
	for (uint32_t id = 1; id < type_id && types.left; id++) {
		op_cursor_u32(&types);
		const uint32_t info = op_cursor_u32(&types);
		const uint32_t kind = info >> 24 & 0x7f;
		if (kind >= OP_COUNT_OF(words))
			return "";
		op_cursor_take(&types, sizeof(uint32_t) * (1 + words[kind][0] +
							   words[kind][1] * (info & 0xffff)));
	}
	op_cursor_take(&btf, op_cursor_u32(&types));
	return types.failed || !type_id ? "" : op_cursor_string(&btf);
}

static struct op_error *list_functions(uint32_t id, struct program *program, op_record_fn *emit,
				       void *argument)
{
	struct program_info info = {
		.address_count = MOST_FUNCTIONS,
		.length_count = MOST_FUNCTIONS,
		.addresses = (uintptr_t)program->addresses,
		.lengths = (uintptr_t)program->lengths,
		.function_bytes = sizeof *program->functions,
		.functions = (uintptr_t)program->functions,
		.function_count = MOST_FUNCTIONS,
		.tag_count = MOST_FUNCTIONS,
		.tags = (uintptr_t)program->tags,
	};
	OP_AUTO_CLOSE const int fd = open_by_id(PROG_GET_FD_BY_ID, id);
	/* The kernel clears a pointer if it hides what was asked for. */
	if (!get_info(fd, &info, sizeof info) || !info.addresses || !info.lengths)
		return NULL;
	OP_LOCAL(op_buffer) btf = { 0 };
	if (info.btf_id)
		read_btf(info.btf_id, &btf);
	for (size_t i = 0; i < OP_MIN(info.address_count, MOST_FUNCTIONS); i++) {
		const char *own = info.address_count > 1 ? "F" : info.name;
		if (btf.size && i < info.function_count)
			own = op_btf_name(op_cursor_over(btf.bytes, btf.size, OP_HOST_BIG_ENDIAN),
					  program->functions[i].type_id);
		char tag[2 * TAG_BYTES + 1];
		char name[512];
		op_text_hex(i ? program->tags[i] : info.tag, TAG_BYTES, tag);
		OP_SET_TEXT(name, "bpf_prog_%s%s%s", tag, *own ? "_" : "", own);
		const struct op_record record = { .kind = OP_RECORD_KERNEL_SYMBOL,
						  .kernel_symbol = { program->addresses[i],
								     program->lengths[i], name } };
		if (program->lengths[i]) /* else it is interpreted */
			OP_TRY(emit(argument, &record));
	}
	return NULL;
}

struct op_error *op_bpf_programs_list(uint32_t *last_id, op_record_fn *emit, void *argument)
{
	OP_AUTO_FREE struct program *program = NULL;
	for (uint32_t ids[2] = { *last_id }; !bpf(PROG_GET_NEXT_ID, ids, sizeof ids);) {
		if (!program && !(program = calloc(1, sizeof *program)))
			return op_error_no_memory();
		*last_id = ids[0] = ids[1];
		OP_TRY(list_functions(*last_id, program, emit, argument));
	}
	return NULL;
}
