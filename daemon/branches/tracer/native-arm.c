/* Both widths: a 64-bit kernel may run threads of either. */
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "daemon/branches/tracer/native.h"
#include "daemon/branches/tracer/status.h"
#include "libop/base/scope.h"

#define GET_THREAD_AREA 22 /* a request of 32-bit Arm's own */

enum {
	FIRST_RESTART_CODE = 512,
	LAST_RESTART_CODE = 516,
	CPSR_THUMB = 0x20,
	NO_CALL = 0xffff,
};

union general {
	struct {
		uint64_t x[32], pc, pstate;
	} wide;
	struct {
		uint32_t r[16], cpsr, first_argument;
	} narrow;
};

/* How many bytes came. */
static size_t read_set(pid_t tid, long set, void *out, size_t size)
{
	struct iovec space = { out, size };
	return ptrace(PTRACE_GETREGSET, tid, set, &space) ? 0 : space.iov_len;
}

static bool read_wide(pid_t tid, const union general *general, struct op_registers *out)
{
	struct {
		uint8_t v[512];
		uint32_t fpsr, fpcr, padding[2];
	} fp = { 0 };
	*out = (struct op_registers){ .isa = OP_SET_AARCH64,
				      .pc = general->wide.pc,
				      .flags = general->wide.pstate };
	if (!read_set(tid, NT_PRFPREG, &fp, sizeof fp) ||
	    !read_set(tid, NT_ARM_TLS, &out->thread_pointer, sizeof out->thread_pointer))
		return false;
	memcpy(out->general, general->wide.x, sizeof out->general);
	memcpy(out->vectors, fp.v, sizeof fp.v);
	out->fp_control = fp.fpcr;
	out->fp_status = fp.fpsr;
	return true;
}

static bool read_narrow(pid_t tid, const union general *general, struct op_registers *out)
{
	struct {
		uint8_t d[256];
		uint32_t fpscr;
	} fp = { 0 }; /* a core may have no VFP, and then no program uses it */
	uint32_t thread_pointer = 0;
	read_set(tid, NT_ARM_VFP, &fp, sizeof fp);
	if (!read_set(tid, NT_ARM_TLS, &thread_pointer, sizeof thread_pointer) &&
	    ptrace(GET_THREAD_AREA, tid, NULL, &thread_pointer))
		return false;
	*out = (struct op_registers){ .isa = OP_SET_ARM,
				      .pc = general->narrow.r[15],
				      .flags = general->narrow.cpsr,
				      .thread_pointer = thread_pointer,
				      .fp_control = fp.fpscr };
	for (size_t i = 0; i < 15; i++)
		out->general[i] = general->narrow.r[i];
	memcpy(out->vectors, fp.d, sizeof fp.d);
	return true;
}

bool op_native_read(pid_t tid, struct op_registers *out)
{
	union general general = { 0 };
	const size_t size = read_set(tid, NT_PRSTATUS, &general, sizeof general);
	if (size == sizeof general.wide)
		return read_wide(tid, &general, out);
	return size == sizeof general.narrow && read_narrow(tid, &general, out);
}

bool op_native_was_interrupted(const struct op_registers *registers)
{
	const uint64_t result = registers->general[0];
	const uint64_t code = registers->isa == OP_SET_ARM ? (uint32_t)-result : -result;
	return code == EINTR || (code >= FIRST_RESTART_CODE && code <= LAST_RESTART_CODE);
}

/* By the time of a signal's stop the kernel has decided against a restart, and the result has taken
 * the place of the call's first argument. So the thread is put back before the call, from a note.
 */
const bool op_native_needs_notes = true;

void op_native_note_call(pid_t pid, pid_t tid, struct op_system_call *out)
{
	struct op_thread_status status;
	if (op_thread_status_read(pid, tid, &status) && op_thread_call_read(pid, tid, out))
		out->sleeps = status.sleeps;
}

/* The calls that the kernel does not restart, and that have done nothing when they fail. One that
 * brings a signal mask of its own must fail: a handler could run under that mask before the
 * restart.
 */
static bool can_restart(const struct op_system_call *call, bool wide)
{
	static const struct {
		uint16_t wide, narrow;
		bool has_mask;
	} calls[] = {
		{ 22, 346, true },       /* epoll_pwait */
		{ 441, 441, true },      /* epoll_pwait2 */
		{ NO_CALL, 252, false }, /* epoll_wait */
		{ 137, 177, false },     /* rt_sigtimedwait */
		{ NO_CALL, 421, false }, /* the same with 64-bit time */
		{ 4, 245, false },       /* io_getevents */
		{ 193, 298, false },     /* semop */
		{ 192, 312, false },     /* semtimedop */
		{ NO_CALL, 420, false }, /* the same with 64-bit time */
	};
	for (size_t i = 0; i < OP_COUNT_OF(calls); i++)
		if (call->number == (wide ? calls[i].wide : calls[i].narrow))
			return !calls[i].has_mask || !call->arguments[4];
	return false;
}

static bool rewind_wide(union general *general, const struct op_system_call *call, uint64_t sleeps)
{
	uint64_t *x = general->wide.x;
	if ((call->sleeps && sleeps != call->sleeps + 1) || general->wide.pc != call->pc ||
	    x[31] != call->sp || x[8] != call->number ||
	    memcmp(x + 1, call->arguments + 1, 5 * sizeof *x) != 0)
		return false;
	x[0] = call->arguments[0];
	general->wide.pc -= 4;
	return true;
}

/* Here the kernel shows the first argument of the latest call, so an old note can be checked. */
static bool rewind_narrow(union general *general, const struct op_system_call *call)
{
	uint32_t *r = general->narrow.r;
	if (r[15] != call->pc || r[13] != call->sp || r[7] != call->number ||
	    general->narrow.first_argument != call->arguments[0] ||
	    general->narrow.first_argument == UINT32_MAX) /* after an interrupt */
		return false;
	r[0] = general->narrow.first_argument;
	r[15] -= general->narrow.cpsr & CPSR_THUMB ? 2 : 4;
	return true;
}

/* write, writev, sendto or sendmsg. The kernel has forgotten the call by now, so this goes by the
 * register that named it, and may be wrong. */
static bool has_written(const union general *general, bool wide)
{
	static const uint16_t calls[2][4] = { { 4, 146, 290, 296 }, { 64, 66, 206, 211 } };
	const uint64_t number = wide ? general->wide.x[8] : general->narrow.r[7];
	const int64_t result = wide ? (int64_t)general->wide.x[0] : (int32_t)general->narrow.r[0];
	for (size_t i = 0; i < OP_COUNT_OF(*calls); i++)
		if (number == calls[wide][i])
			return result > 0;
	return false;
}

enum op_interruption op_native_undo_interruption(pid_t pid, pid_t tid,
						 const struct op_system_call *noted)
{
	union general general = { 0 };
	struct iovec space = { &general, read_set(tid, NT_PRSTATUS, &general, sizeof general) };
	const bool wide = space.iov_len == sizeof general.wide;
	if (has_written(&general, wide))
		return OP_INTERRUPTION_STANDS;
	struct op_thread_status status;
	if ((wide ? -general.wide.x[0] : -general.narrow.r[0]) != EINTR ||
	    !op_thread_status_read(pid, tid, &status) ||
	    (status.pending & status.caught & ~status.blocked)) /* it would fail anyway */
		return OP_INTERRUPTION_NONE;
	if (!noted->known || !can_restart(noted, wide) ||
	    !(wide ? rewind_wide(&general, noted, status.sleeps)
		   : rewind_narrow(&general, noted)) ||
	    ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &space))
		return OP_INTERRUPTION_STANDS;
	return OP_INTERRUPTION_UNDONE;
}
