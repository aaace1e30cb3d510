#include "libop/control/settings.h"

#include "libop/control/values.h"
#include "libop/model/session.h"

#define VALUE(of_type, member) \
	.type = &op_value_##of_type, .offset = offsetof(struct op_settings, member)
#define SEPARATION(name)                                                            \
	.key = "SEPARATE_" #name, VALUE(flag, separate), .bit = OP_SEPARATE_##name, \
	.initial = "0", .classic = true
#define OBSOLETE_NUMBER(member) \
	.argument = "N", VALUE(number, member), .most = UINT32_MAX, .initial = "0"

#define KIB UINT64_C(1024)
#define TIB (KIB * KIB * KIB * KIB)

const struct op_setting op_setting_table[] = {
	{ .option = "session-dir",
	  .argument = "DIR",
	  .help = "where samples are kept",
	  .key = "SESSION_DIR",
	  VALUE(text, session_dir),
	  .initial = OP_DEFAULT_SESSION_DIR,
	  .classic = true },
	{ .option = "event",
	  .letter = 'e',
	  .argument = "SPEC",
	  .help = "sample on name:count:unitmask:kernel:user, or \"default\"; may be repeated",
	  VALUE(events, events) },
	{ .option = "frequency",
	  .argument = "HZ",
	  .help = "samples a second on each CPU, for events without a count; 0 unsets it",
	  .key = "FREQUENCY",
	  .in_operf = true,
	  .label = "Frequency",
	  VALUE(number, frequency_hz),
	  .most = 100000,
	  .initial = "0" },
	{ .option = "separate",
	  .letter = 'p',
	  .argument = "LIST",
	  .help = "keep apart: none, lib, kernel, thread, cpu or all",
	  VALUE(separation, separate) },
	{ SEPARATION(LIB) },
	{ SEPARATION(KERNEL) },
	{ SEPARATION(THREAD) },
	{ SEPARATION(CPU) },
	{ .option = "callgraph",
	  .letter = 'c',
	  .argument = "DEPTH",
	  .help = "record call stacks of this many frames; 0 for none",
	  .key = "CALLGRAPH",
	  VALUE(number, stack_depth),
	  .most = UINT16_MAX,
	  .initial = "0",
	  .classic = true },
	{ .option = "unwind",
	  .argument = "auto|tables|fp",
	  .help = "find callers by unwind tables, or by frame pointers",
	  .key = "UNWIND",
	  .in_operf = true,
	  VALUE(choice, unwind),
	  .initial = "auto" },
	{ .option = "stack-size",
	  .argument = "SIZE",
	  .help = "bytes of stack to copy with each sample; 0 fits it to the program",
	  .key = "STACK_SIZE",
	  .in_operf = true,
	  .label = "Stack size",
	  VALUE(size, stack_bytes),
	  .least = 512,
	  .most = 64 * KIB,
	  .zero_allowed = true,
	  .initial = "0" },
	{ .option = "branches",
	  .argument = "none|auto|hardware|emulated",
	  .help = "record taken branches, for opexport",
	  .key = "BRANCHES",
	  .in_operf = true,
	  .label = "Branches",
	  VALUE(choice, branches),
	  .initial = "none",
	  .implied = "auto" },
	{ .option = "branch-overhead",
	  .argument = "PERCENT",
	  .help = "CPU budget for emulated branches",
	  .key = "BRANCH_OVERHEAD",
	  .in_operf = true,
	  .label = "Branch overhead",
	  VALUE(number, branch_overhead_percent),
	  .least = 1,
	  .most = 100,
	  .initial = "5" },
	{ .option = "waits",
	  .argument = "TIME",
	  .help = "record why threads wait, and each wait of this long (10ms); or \"none\"",
	  .key = "WAITS",
	  .in_operf = true,
	  .label = "Waits",
	  VALUE(duration_or_none, wait_threshold_ms),
	  .least = 1,
	  .most = 3600000,
	  .initial = "none",
	  .implied = "10ms" },
	{ .option = "wait-overhead",
	  .argument = "PERCENT",
	  .help = "budget for --waits, as a share of one CPU",
	  .key = "WAIT_OVERHEAD",
	  .in_operf = true,
	  .label = "Wait overhead",
	  VALUE(number, wait_overhead_percent),
	  .least = 1,
	  .most = 100,
	  .initial = "1" },
	{ .option = "image",
	  .letter = 'i',
	  .argument = "FILES",
	  .help = "keep only these binaries' samples, or \"all\"",
	  .key = "IMAGE_FILTER",
	  VALUE(paths, images),
	  .classic = true },
	{ .option = "vmlinux",
	  .argument = "FILE",
	  .help = "take kernel symbols from this image",
	  .key = "VMLINUX",
	  VALUE(text, vmlinux) },
	{ .option = "no-vmlinux",
	  .help = "count the kernel as one row",
	  VALUE(text, vmlinux),
	  .implied = OP_VMLINUX_NONE },
	{ .option = "kallsyms",
	  .help = "take kernel symbols from /proc/kallsyms (the default)",
	  VALUE(text, vmlinux),
	  .implied = "" },
	{ .option = "kernel-range",
	  .argument = "START,END",
	  .help = "bounds of the kernel's code, in hexadecimal",
	  .key = "KERNEL_RANGE",
	  .label = "Kernel range",
	  VALUE(range, kernel_range) },
	{ .option = "max-disk",
	  .argument = "SIZE",
	  .help = "budget for the current session; 0 for none",
	  .key = "MAX_DISK",
	  .in_operf = true,
	  .label = "Disk budget",
	  VALUE(size, max_disk_bytes),
	  .least = 64 * KIB,
	  .most = TIB,
	  .zero_allowed = true,
	  .initial = "32M" },
	{ .option = "max-memory",
	  .argument = "SIZE",
	  .help = "budget for counts in memory",
	  .key = "MAX_MEMORY",
	  .in_operf = true,
	  .label = "Memory budget",
	  VALUE(size, max_memory_bytes),
	  .least = 256 * KIB,
	  .most = TIB,
	  .initial = "8M" },
	{ .option = "flush-interval",
	  .argument = "TIME",
	  .help = "time between writes: 500ms, 10s, 5m",
	  .key = "FLUSH_INTERVAL",
	  .in_operf = true,
	  .label = "Flush interval",
	  VALUE(duration, flush_interval_ms),
	  .least = 10,
	  .most = 24 * 3600000,
	  .initial = "1m" },

	/* These tuned a kernel driver that is gone. */
	{ .option = "buffer-size",
	  .key = "BUF_SIZE",
	  .label = "Buffer size",
	  OBSOLETE_NUMBER(buffer_size) },
	{ .option = "buffer-watershed",
	  .key = "BUF_WATERSHED",
	  .label = "Buffer watershed",
	  OBSOLETE_NUMBER(buffer_watershed) },
	{ .option = "cpu-buffer-size",
	  .key = "CPU_BUF_SIZE",
	  .label = "CPU buffer size",
	  OBSOLETE_NUMBER(cpu_buffer_size) },
	{ .option = "note-table-size", .argument = "N", .key = "NOTE_SIZE" },
	{ .option = "s390hwsampbufsize", .argument = "N", .key = "S390_HW_SAMPLER_BUFSIZE" },
	{ .option = "active-domains", .argument = "LIST", .key = "ACTIVE_DOMAINS" },
	{ .option = "xen", .argument = "FILE", .key = "XENIMAGE" },
	{ .key = "XEN_RANGE" },
};

const size_t op_setting_count = OP_COUNT_OF(op_setting_table);

struct op_error *op_settings_init(struct op_settings *settings)
{
	*settings = (struct op_settings){ 0 };
	for (size_t i = 0; i < op_setting_count; i++)
		if (op_setting_table[i].initial)
			OP_TRY(op_settings_set(settings, &op_setting_table[i], ""));
	return NULL;
}

void op_settings_release(struct op_settings *settings)
{
	free(settings->session_dir);
	free(settings->vmlinux);
	op_strings_release(&settings->events);
	op_strings_release(&settings->images);
	*settings = (struct op_settings){ 0 };
}

struct op_error *op_settings_set(struct op_settings *settings, const struct op_setting *setting,
				 const char *text)
{
	if (!setting->type)
		return NULL;
	if (strpbrk(text, "\r\n"))
		return op_error_new("a value cannot hold a line break");
	if (!*text && setting->initial)
		text = setting->initial;
	return setting->type->parse(setting, text, (char *)settings + setting->offset);
}

void op_settings_print(const struct op_settings *settings, const struct op_setting *setting,
		       struct op_buffer *out)
{
	setting->type->print(setting, (const char *)settings + setting->offset, out);
}
