#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "daemon/branches/tracer/native.h"

enum {
	USER_CODE_SEGMENT_64 = 0x33,
	RESTART_UNLESS_HANDLED = 514, /* the kernel's ERESTARTNOHAND */
	FIRST_RESTART_CODE = 512,
	LAST_RESTART_CODE = 516,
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
		.isa = OP_SET_X86_64,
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

bool op_native_was_interrupted(const struct op_registers *registers)
{
	const uint64_t code = -registers->general[0];
	return code == EINTR || (code >= FIRST_RESTART_CODE && code <= LAST_RESTART_CODE);
}

const bool op_native_needs_notes = false;

void op_native_note_call(pid_t pid, pid_t tid, struct op_system_call *out)
{
	(void)pid, (void)tid, (void)out;
}

static bool is_write(unsigned long long call)
{
	return call == SYS_write || call == SYS_writev || call == SYS_sendto || call == SYS_sendmsg;
}

enum op_interruption op_native_undo_interruption(pid_t pid, pid_t tid,
						 const struct op_system_call *noted)
{
	(void)pid, (void)noted;
	struct user_regs_struct r;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &r) || r.cs != USER_CODE_SEGMENT_64)
		return OP_INTERRUPTION_NONE;
	if (is_write(r.orig_rax) && (long long)r.rax > 0)
		return OP_INTERRUPTION_STANDS;
	if ((long long)r.orig_rax < 0 || r.orig_rax == SYS_close || (long long)r.rax != -EINTR)
		return OP_INTERRUPTION_NONE;
	r.rax = (unsigned long long)-RESTART_UNLESS_HANDLED;
	return ptrace(PTRACE_SETREGS, tid, NULL, &r) ? OP_INTERRUPTION_STANDS
						     : OP_INTERRUPTION_UNDONE;
}
