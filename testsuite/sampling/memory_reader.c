/* Reading another process's memory. A FIFO with no writer stands for one that is stuck. */
#include "daemon/task/memory_reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "testsuite/unit/unit.h"

static struct op_memory_reader reader;

/* On a busy machine, any read may be late. */
static bool reads_own_memory(uint32_t pid)
{
	static const char own[] = "some bytes";
	uint8_t copy[sizeof own] = { 0 };
	for (int tries = 0; tries < 200; tries++) {
		if (op_memory_reader_read(&reader, pid, "/proc/self/mem", (uintptr_t)own, copy,
					  sizeof copy) == sizeof copy)
			return !memcmp(own, copy, sizeof own);
		usleep(50000);
	}
	return false;
}

START_TEST(a_stuck_process_holds_up_neither_the_caller_nor_others)
{
	ck_assert_int_eq(chdir(unit_scratch_dir()), 0);
	ck_assert_int_eq(mkfifo("stuck", 0600), 0);
	uint8_t byte;
	for (int i = 0; i < 2 * OP_MEMORY_READER_THREADS; i++)
		ck_assert_uint_eq(op_memory_reader_read(&reader, 1, "stuck", 0, &byte, 1), 0);
	ck_assert_uint_eq(reader.stuck_count, 1);
	ck_assert(reads_own_memory(2));

	OP_AUTO_CLOSE const int writer = open("stuck", O_WRONLY | O_CLOEXEC);
	ck_assert_int_ge(writer, 0);
	ck_assert(reads_own_memory(1));
	op_memory_reader_release(&reader);
}
END_TEST

UNIT_TESTS(a_stuck_process_holds_up_neither_the_caller_nor_others)
