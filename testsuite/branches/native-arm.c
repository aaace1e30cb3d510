/* Both widths: a 64-bit kernel may run threads of either. */
#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "testsuite/branches/native.h"

#define GET_THREAD_AREA 22 /* a request of 32-bit Arm's own */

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
	*out = (struct op_registers){ .machine = EM_AARCH64,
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
	*out = (struct op_registers){ .machine = EM_ARM,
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
