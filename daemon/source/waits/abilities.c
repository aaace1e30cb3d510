#include "daemon/source/waits/abilities.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "daemon/task/thread_wait.h"
#include "libop/arch/arch.h"
#include "libop/base/buffer.h"
#include "libop/events/tracepoint.h"
#include "libop/kernel/procfs.h"

static bool opens(const struct op_perf_kernel *kernel, struct op_perf_attr attr)
{
	attr.flags |= OP_PERF_DISABLED;
	const int fd = kernel->open(&attr, 0, -1, -1);
	if (fd >= 0)
		kernel->close(fd);
	return fd >= 0;
}

/* It is not opened on trial, since closing a tracepoint takes the kernel up to a tenth of a second.
 */
static struct op_sched_tracepoint find_tracepoint(const char *root, const char *name,
						  const char *other_tid, const char *state)
{
	struct op_sched_tracepoint found = { 0 };
	OP_LOCAL(op_buffer) format = { 0 };
	OP_SCOPED(op_error) err = op_tracepoint_format(root, name, &format);
	const char *text = op_buffer_text(&format);
	found.exists = !err && op_trace_format_id(text, &found.id) &&
		       op_trace_format_field(text, "common_type", &found.type) &&
		       op_trace_format_field(text, "common_flags", &found.flags) &&
		       op_trace_format_field(text, "common_pid", &found.own_tid) &&
		       op_trace_format_field(text, other_tid, &found.other_tid) &&
		       (!state || op_trace_format_field(text, state, &found.state));
	return found;
}

/* No attr asks for the flag, so only the version tells. Where it was backported we do without. */
static bool has_preempt_flag(void)
{
	struct utsname system;
	if (uname(&system))
		return false;
	char *end;
	const unsigned long major = strtoul(system.release, &end, 10);
	return major > 4 || (major == 4 && *end == '.' && strtoul(end + 1, NULL, 10) >= 17);
}

/* A tracepoint's fields need more privilege than its counts do. */
static bool may_read_tracepoints(const struct op_perf_kernel *kernel)
{
	enum {
		SYS_ADMIN = 21,
		PERFMON = 38
	};
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2] = { 0 };
	(void)syscall(SYS_capget, &header, sets);
	return (sets[0].effective >> SYS_ADMIN & 1) || (sets[1].effective >> (PERFMON - 32) & 1) ||
	       op_perf_sysctl(kernel, "perf_event_paranoid", 2) < 0;
}

struct op_wait_abilities op_wait_abilities_probe(const struct op_perf_kernel *kernel,
						 const struct op_features *features)
{
	struct op_wait_abilities can = {
		.whole_cpus = features->whole_cpus,
		.switch_records =
			opens(kernel, (struct op_perf_attr){ .type = OP_PERF_TYPE_SOFTWARE,
							     .config = OP_PERF_SW_DUMMY,
							     .flags = OP_PERF_CONTEXT_SWITCH |
								      OP_PERF_EXCLUDE_KERNEL }),
		.preempt_flag = has_preempt_flag(),
		/* SuperH's chain would hold only the scheduler. */
		.switch_samples =
			features->kernel_mode && !op_arch_of_this_kernel()->lacks_user_stacks,
		.schedstat = op_thread_has_schedstat(),
	};
	if (!can.whole_cpus || !may_read_tracepoints(kernel))
		return can;
	can.sched_switch =
		find_tracepoint(kernel->root, "sched:sched_switch", "next_pid", "prev_state");
	can.filters =
		can.sched_switch.exists && !op_procfs_in_namespace(kernel->root, OP_NAMESPACE_PID);
	if (can.sched_switch.exists)
		can.sched_waking = find_tracepoint(kernel->root, "sched:sched_waking", "pid", NULL);
	return can;
}

static const char *why_no_wakers(const struct op_wait_abilities *can)
{
	if (can->sched_switch.exists)
		return "That needs the tracepoint sched_waking of Linux 4.3.";
	if (geteuid())
		return "For that, run as root.";
	return "That needs a kernel with CONFIG_EVENT_TRACING=y, and before Linux 5.2 `mount -t "
	       "tracefs none /sys/kernel/tracing`.";
}

struct op_error *op_wait_abilities_explain(const struct op_wait_abilities *can,
					   const struct op_features *features,
					   struct op_strings *notes)
{
	if (!op_wait_abilities_trace(can))
		return op_strings_add(
			notes, "Waits are polled in /proc, so those under a fifth of a second are "
			       "only totals, and no wait has a waker. For more, use Linux 4.3, or "
			       "as root a kernel with CONFIG_EVENT_TRACING=y.");
	if (!can->sched_waking.exists)
		OP_TRY(op_strings_addf(notes, "Waits do not say who ended them%s. %s",
				       can->whole_cpus ? ""
						       : ", or which other program had the CPU",
				       why_no_wakers(can)));
	if (!can->filters && !can->preempt_flag)
		OP_TRY(op_strings_add(notes, "Waits for a CPU are told from others only by their "
					     "stacks, before Linux 4.17."));
	if (can->switch_samples)
		return NULL;
	return op_strings_addf(
		notes, "Waits say where the thread stopped only if they are found in /proc%s",
		features->kernel_mode ? ", since this kernel gives no stack at a switch."
				      : ". For the others, run as root, or run `sysctl "
					"kernel.perf_event_paranoid=1`.");
}
