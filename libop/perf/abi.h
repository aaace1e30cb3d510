/* The part of perf_event_open(2) that we use. A board's toolchain headers are often older than its
 * kernel, so these are our own; their names never clash with <linux/perf_event.h>. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#include "libop/base/cursor.h"

enum op_perf_type {
	OP_PERF_TYPE_HARDWARE = 0,
	OP_PERF_TYPE_SOFTWARE = 1,
	OP_PERF_TYPE_TRACEPOINT = 2,
	OP_PERF_TYPE_HW_CACHE = 3,
	OP_PERF_TYPE_RAW = 4,
	OP_PERF_TYPE_BREAKPOINT = 5,
	OP_PERF_TYPE_FIRST_DYNAMIC = 6,
};

enum op_perf_hardware_config {
	OP_PERF_HW_CPU_CYCLES = 0,
	OP_PERF_HW_INSTRUCTIONS = 1,
};

enum op_perf_software_config {
	OP_PERF_SW_CPU_CLOCK = 0,
	OP_PERF_SW_TASK_CLOCK = 1,
	OP_PERF_SW_CONTEXT_SWITCHES = 3,
	OP_PERF_SW_CPU_MIGRATIONS = 4,
	OP_PERF_SW_DUMMY = 9,
};

enum op_perf_sample_type {
	OP_PERF_SAMPLE_IP = 1 << 0,
	OP_PERF_SAMPLE_TID = 1 << 1,
	OP_PERF_SAMPLE_TIME = 1 << 2,
	OP_PERF_SAMPLE_ADDR = 1 << 3,
	OP_PERF_SAMPLE_READ = 1 << 4,
	OP_PERF_SAMPLE_CALLCHAIN = 1 << 5,
	OP_PERF_SAMPLE_ID = 1 << 6,
	OP_PERF_SAMPLE_CPU = 1 << 7,
	OP_PERF_SAMPLE_PERIOD = 1 << 8,
	OP_PERF_SAMPLE_STREAM_ID = 1 << 9,
	OP_PERF_SAMPLE_RAW = 1 << 10,
	OP_PERF_SAMPLE_BRANCH_STACK = 1 << 11,
	OP_PERF_SAMPLE_REGS_USER = 1 << 12,
	OP_PERF_SAMPLE_STACK_USER = 1 << 13,
	OP_PERF_SAMPLE_WEIGHT = 1 << 14,
	OP_PERF_SAMPLE_DATA_SRC = 1 << 15,
	OP_PERF_SAMPLE_IDENTIFIER = 1 << 16,
	OP_PERF_SAMPLE_TRANSACTION = 1 << 17,
	OP_PERF_SAMPLE_REGS_INTR = 1 << 18,
	OP_PERF_SAMPLE_PHYS_ADDR = 1 << 19,
	OP_PERF_SAMPLE_CGROUP = 1 << 21,
	OP_PERF_SAMPLE_WEIGHT_STRUCT = 1 << 24,
};

enum op_perf_read_format {
	OP_PERF_FORMAT_TIME_ENABLED = 1 << 0,
	OP_PERF_FORMAT_TIME_RUNNING = 1 << 1,
	OP_PERF_FORMAT_ID = 1 << 2,
	OP_PERF_FORMAT_GROUP = 1 << 3,
	OP_PERF_FORMAT_LOST = 1 << 4,
};

enum op_perf_branch_type {
	OP_PERF_BRANCH_USER = 1 << 0,
	OP_PERF_BRANCH_KERNEL = 1 << 1,
	OP_PERF_BRANCH_ANY = 1 << 3,
	OP_PERF_BRANCH_CALL_STACK = 1 << 11,
	OP_PERF_BRANCH_HW_INDEX = 1 << 17,
	OP_PERF_BRANCH_COUNTERS = 1 << 19,
};

/* The kernel declares the flags as bit-fields, which a big-endian machine counts from the top. */
#define OP_PERF_FLAG(position) (UINT64_C(1) << (OP_HOST_BIG_ENDIAN ? 63 - (position) : (position)))
#define OP_PERF_DISABLED OP_PERF_FLAG(0)
#define OP_PERF_INHERIT OP_PERF_FLAG(1)
#define OP_PERF_PINNED OP_PERF_FLAG(2)
#define OP_PERF_EXCLUDE_USER OP_PERF_FLAG(4)
#define OP_PERF_EXCLUDE_KERNEL OP_PERF_FLAG(5)
#define OP_PERF_EXCLUDE_HV OP_PERF_FLAG(6)
#define OP_PERF_EXCLUDE_IDLE OP_PERF_FLAG(7)
#define OP_PERF_MMAP OP_PERF_FLAG(8)
#define OP_PERF_COMM OP_PERF_FLAG(9)
#define OP_PERF_FREQ OP_PERF_FLAG(10)
#define OP_PERF_ENABLE_ON_EXEC OP_PERF_FLAG(12)
#define OP_PERF_TASK OP_PERF_FLAG(13)
#define OP_PERF_PRECISE_IP(level) ((uint64_t)(level) << (OP_HOST_BIG_ENDIAN ? 47 : 15))
#define OP_PERF_MMAP_DATA OP_PERF_FLAG(17)
#define OP_PERF_SAMPLE_ID_ALL OP_PERF_FLAG(18)
#define OP_PERF_EXCLUDE_HOST OP_PERF_FLAG(19)
#define OP_PERF_EXCLUDE_GUEST OP_PERF_FLAG(20)
#define OP_PERF_EXCLUDE_CHAIN_KERNEL OP_PERF_FLAG(21)
#define OP_PERF_EXCLUDE_CHAIN_USER OP_PERF_FLAG(22)
#define OP_PERF_MMAP2 OP_PERF_FLAG(23)
#define OP_PERF_COMM_EXEC OP_PERF_FLAG(24)
#define OP_PERF_USE_CLOCKID OP_PERF_FLAG(25)
#define OP_PERF_CONTEXT_SWITCH OP_PERF_FLAG(26)
#define OP_PERF_KSYMBOL OP_PERF_FLAG(29)
#define OP_PERF_CGROUP OP_PERF_FLAG(32)
#define OP_PERF_BUILD_ID OP_PERF_FLAG(34)

/* A kernel accepts an attr longer than its own as long as the excess is zero. */
struct op_perf_attr {
	uint32_t type;
	uint32_t size;
	uint64_t config;
	uint64_t sample_period; /* a frequency with OP_PERF_FREQ; 0 only counts */
	uint64_t sample_type;
	uint64_t read_format;
	uint64_t flags;
	uint32_t wakeup_watermark; /* bytes with the flag `watermark`, else samples */
	uint32_t breakpoint_type;
	uint64_t config1;
	uint64_t config2;
	uint64_t branch_sample_type;
	uint64_t sample_regs_user;
	uint32_t sample_stack_user;
	int32_t clockid; /* Linux 3.10's attr ends after this */
	uint64_t sample_regs_intr;
	uint32_t aux_watermark;
	uint16_t sample_max_stack;
	uint16_t reserved;
};
_Static_assert(sizeof(struct op_perf_attr) == 112, "the attr of Linux 4.1");

#define OP_PERF_IOC_ENABLE _IO('$', 0)
#define OP_PERF_IOC_DISABLE _IO('$', 1)
#define OP_PERF_IOC_REFRESH _IO('$', 2)
#define OP_PERF_IOC_SET_OUTPUT _IO('$', 5)
#define OP_PERF_IOC_SET_FILTER _IOW('$', 6, char *)

/* The first page of a ring's mapping. */
struct op_perf_control_page {
	uint8_t self_monitoring[1024];
	uint32_t data_head[2]; /* each is one 64-bit number, of which we use the low word */
	uint32_t data_tail[2];
};
#define OP_PERF_LOW_WORD (OP_HOST_BIG_ENDIAN ? 1 : 0)

struct op_perf_header {
	uint32_t type;
	uint16_t misc;
	uint16_t size; /* with this header */
};

enum op_perf_record_type {
	OP_PERF_RECORD_MMAP = 1,
	OP_PERF_RECORD_LOST = 2,
	OP_PERF_RECORD_COMM = 3,
	OP_PERF_RECORD_EXIT = 4,
	OP_PERF_RECORD_THROTTLE = 5,
	OP_PERF_RECORD_FORK = 7,
	OP_PERF_RECORD_SAMPLE = 9,
	OP_PERF_RECORD_MMAP2 = 10,
	OP_PERF_RECORD_AUX = 11,
	OP_PERF_RECORD_ITRACE_START = 12,
	OP_PERF_RECORD_LOST_SAMPLES = 13,
	OP_PERF_RECORD_SWITCH = 14,
	OP_PERF_RECORD_SWITCH_CPU_WIDE = 15,
	OP_PERF_RECORD_KSYMBOL = 17,
	OP_PERF_RECORD_CGROUP = 19,
	OP_PERF_RECORD_AUX_OUTPUT_HW_ID = 21,
	OP_PERF_RECORD_CALLCHAIN_DEFERRED = 22,
};

enum op_perf_misc {
	OP_PERF_MISC_MODE_MASK = 7,
	OP_PERF_MISC_KERNEL = 1,
	OP_PERF_MISC_USER = 2,
	OP_PERF_MISC_MMAP_DATA = 1 << 13,
	OP_PERF_MISC_COMM_EXEC = 1 << 13,
	OP_PERF_MISC_FORK_EXEC = 1 << 13, /* made up by perf for a process already running */
	OP_PERF_MISC_SWITCH_OUT = 1 << 13,
	OP_PERF_MISC_MMAP_BUILD_ID = 1 << 14,
	OP_PERF_MISC_SWITCH_PREEMPTED = 1 << 14,
};
