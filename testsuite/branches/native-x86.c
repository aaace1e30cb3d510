#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "testsuite/branches/native.h"

enum {
	USER_CODE_SEGMENT_64 = 0x33,
	TAG_EMPTY = 3,
};

bool op_native_read(pid_t tid, struct op_registers *out)
{
	struct user_regs_struct r;
	struct user_fpregs_struct fp;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &r) || r.cs != USER_CODE_SEGMENT_64 ||
	    ptrace(PTRACE_GETFPREGS, tid, NULL, &fp))
		return false;
	*out = (struct op_registers){
		.machine = EM_X86_64,
		.pc = r.rip,
		.general = { r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9,
			     r.r10, r.r11, r.r12, r.r13, r.r14, r.r15 },
		.flags = r.eflags,
		.thread_pointer = r.fs_base,
		.gs_base = r.gs_base,
		.fp_control = fp.mxcsr,
		.x87 = { .control = fp.cwd, .status = fp.swd },
	};
	for (unsigned i = 0; i < 8; i++)
		if (!(fp.ftw & (1U << i)))
			out->x87.tags |= (uint64_t)TAG_EMPTY << (2 * i);
	memcpy(out->vectors, fp.xmm_space, sizeof fp.xmm_space);
	memcpy(out->x87.stack, fp.st_space, sizeof fp.st_space);
	return true;
}
