#include "libop/arch/x86_frame.h"

#include <string.h>

static bool skip(struct op_cursor *code, const char *bytes)
{
	const size_t size = strlen(bytes);
	const bool matches = code->left >= size && !memcmp(code->at, bytes, size);
	if (matches)
		op_cursor_take(code, size);
	return matches;
}

/* Of rbx, or r12 to r15. */
static bool skip_push(struct op_cursor *code)
{
	return skip(code, "\x53") || skip(code, "\x41\x54") || skip(code, "\x41\x55") ||
	       skip(code, "\x41\x56") || skip(code, "\x41\x57");
}

void op_x86_frame_advance(struct op_x86_frame *frame, struct op_cursor code)
{
	code.swap = OP_HOST_BIG_ENDIAN;
	if (skip(&code, "\xc9\xc3") || skip(&code, "\x5d\xc3") || skip(&code, "\x5d\xe9"))
		frame->size = 0; /* leave or pop, and ret or jmp: another function may follow */
	else if (skip(&code, "\x55\x48\x89\xe5")) { /* push %rbp; mov %rsp, %rbp */
		uint32_t size = 0;
		while (size < 64 && skip_push(&code))
			size += 8;
		if (skip(&code, "\x48\x83\xec")) /* sub $n, %rsp */
			size += op_cursor_u8(&code);
		else if (skip(&code, "\x48\x81\xec"))
			size += op_cursor_u32(&code);
		frame->size = (int32_t)(size & 0xfffff);
	}
}
