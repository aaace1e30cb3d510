/* For a static program under qemu-user, which has no ptrace. */
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/time.h>
#include <unistd.h>

#include "testsuite/branches/kinds.h"

static struct snapshot snapshot;
static int snapshots_left;

/* Returns the stack pointer. */
static uint64_t copy_registers(const ucontext_t *context, struct op_registers *out)
{
#if defined __aarch64__
	const struct fpsimd_context *fp = (const void *)context->uc_mcontext.__reserved;
	out->machine = EM_AARCH64;
	out->pc = context->uc_mcontext.pc;
	out->flags = context->uc_mcontext.pstate;
	out->thread_pointer = (uintptr_t)__builtin_thread_pointer();
	out->fp_control = fp->fpcr;
	out->fp_status = fp->fpsr;
	memcpy(out->general, context->uc_mcontext.regs, sizeof context->uc_mcontext.regs);
	memcpy(out->vectors, fp->vregs, sizeof fp->vregs);
	return out->general[31] = context->uc_mcontext.sp;
#elif defined __arm__
	const unsigned long *vfp = context->uc_regspace + 2; /* after its magic and size */
	unsigned long general[15];
	memcpy(general, &context->uc_mcontext.arm_r0, sizeof general);
	for (int i = 0; i < 15; i++)
		out->general[i] = general[i];
	out->machine = EM_ARM;
	out->pc = context->uc_mcontext.arm_pc;
	out->flags = context->uc_mcontext.arm_cpsr;
	out->thread_pointer = (uintptr_t)__builtin_thread_pointer();
	out->fp_control = vfp[64];
	memcpy(out->vectors, vfp, 256);
	return general[13];
#else
	(void)context, (void)out;
	_exit(2);
#endif
}

static void put(uint64_t start, uint64_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	if (write(STDOUT_FILENO, (const void *)(uintptr_t)start, size) != (ssize_t)size)
		_exit(1);
}

/* A kernel clears the exclusive monitor at every interrupt, and qemu-user does not. */
__attribute__((noipa)) static void ring_soon(void)
{
#if defined __aarch64__ || defined __arm__
	__asm__ volatile("clrex");
#endif
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 2000 }, NULL);
}

/* Marks the end of the handler in a trace. Before it, the handler may pass the very code that it
 * interrupted, as when both make a system call. */
__attribute__((noipa)) static void leave_handler(void)
{
	__asm__ volatile("");
}

static void on_timer(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	if (!snapshots_left--)
		_exit(0);
	snapshot.areas[1].end = (uintptr_t)sbrk(0);
	snapshot.areas[2].start = copy_registers(context, &snapshot.registers) - OP_PAGE_BYTES * 2;
	put((uintptr_t)&snapshot, sizeof snapshot);
	for (int i = 0; i < 3; i++)
		put(snapshot.areas[i].start, snapshot.areas[i].end - snapshot.areas[i].start);
	ring_soon();
	leave_handler();
}

void take_snapshots(int count)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR);
	for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
		if (segments[i].p_type == PT_LOAD) {
			const int area = segments[i].p_flags & PF_X ? 0 : 1;
			snapshot.areas[area].start = segments[i].p_vaddr;
			snapshot.areas[area].end = segments[i].p_vaddr + segments[i].p_memsz;
		}
	snapshot.areas[2].end = (uintptr_t)environ;
	snapshot.handler = (uintptr_t)on_timer & ~(uintptr_t)1;
	snapshot.last_call = (uintptr_t)leave_handler & ~(uintptr_t)1;
	snapshots_left = count;
	sigaction(SIGPROF, &(struct sigaction){ .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO },
		  NULL);
	ring_soon();
}
