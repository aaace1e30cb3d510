/* What the emulator is told of a stopped thread: its registers, its pages, and how far to run. It
 * is plain data without padding, since it crosses a pipe to the emulator's process. */
#pragma once

#include <elf.h>
#include <stdint.h>

/* What could not be read of a thread. The fields that it covers may hold anything. */
enum op_unknown_state {
	OP_UNKNOWN_VECTORS = 1, /* vectors, x87, fp_control and fp_status */
	OP_UNKNOWN_THREAD_POINTER = 2,
	OP_UNKNOWN_GS_BASE = 4,
	OP_UNKNOWN_CLOCKS = 8, /* it is in another time namespace than the emulator */
	OP_UNKNOWN_FLAGS = 16, /* all but Thumb's bit; it must not be inside an IT block */
};

#define OP_CPSR_THUMB 0x20U /* in the flags of 32-bit Arm */

struct op_registers {
	uint64_t machine; /* EM_* */
	uint64_t unknown; /* enum op_unknown_state */
	uint64_t pc;
	uint64_t general[32]; /* by their numbers in instructions; AArch64's SP is 31 */
	uint64_t flags;       /* RFLAGS, PSTATE or CPSR */
	uint64_t thread_pointer;
	uint64_t gs_base;
	uint64_t fp_control; /* MXCSR, FPCR or FPSCR */
	uint64_t fp_status;  /* FPSR */
	uint8_t vectors[512];
	struct {
		uint64_t control, status, tags;
		uint8_t stack[8][16];
	} x87;
};

/* Memory is copied in these units, whatever the kernel's page size. */
#define OP_PAGE_BYTES 4096U

enum op_page_access {
	OP_PAGE_READ = 1,
	OP_PAGE_WRITE = 2,
	OP_PAGE_CODE = 4,      /* a file's or the vDSO's; constant too */
	OP_PAGE_CONSTANT = 8,  /* the same within a burst, for as long as `constants_key` is */
	OP_PAGE_TOO_LATE = 16, /* the thread has been let go */
	OP_PAGE_ABSENT = 32,   /* not resident, and so not read: its bytes are unknown */
};

struct op_copied_page {
	uint64_t access; /* enum op_page_access; 0 if it cannot be read */
	uint64_t file;   /* of code: tells its file from others, in any process */
	uint64_t base;   /* of code: where that file's first byte is mapped, or 0 */
	uint8_t bytes[OP_PAGE_BYTES];
};

/* How the emulator gets a page of the thread's memory. */
struct op_page_reader {
	void *self;
	void (*fetch)(void *self, uint64_t address, struct op_copied_page *out);
};

/* One run of the emulator, from a stop of the thread. A burst is one run, and one more after each
 * system call that the real thread is followed through. */
struct op_burst_run {
	struct op_registers registers;
	uint64_t code_key;           /* equal for the same files' code at the same addresses */
	uint64_t constants_key;      /* changes whenever a read-only page may have */
	uint64_t thread_cpu_ns;      /* the thread's CPU-time clock, or 0 if it is not known */
	uint64_t process_cpu_ns;     /* likewise */
	uint64_t in_default_fp_mode; /* known to be, though fp_control is unknown */
	uint32_t blocks;             /* how many basic blocks to run */
	uint32_t extra_blocks; /* and at least how many after one that the emulator has not seen */
	uint32_t most_blocks;  /* the limit for both */
	uint32_t after_system_call; /* it goes on after the one at which the last run ended */
};
