#include "daemon/task/memory_reader.h"

#include <fcntl.h>
#include <poll.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

/* Enough to get a CPU on a busy machine, and little enough that the rings do not fill. */
#define PATIENCE_NS (200 * OP_MILLISECOND_NS)

struct reading {
	struct op_job job;
	uint32_t pid;
	char path[64];
	uint64_t address, cpu_ns;
	uint32_t size; /* that is wanted, and then that was read */
	uint8_t bytes[];
};

static void do_reading(void *argument, struct op_job *job)
{
	(void)argument;
	struct reading *reading = (struct reading *)job;
	const uint64_t began_cpu_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	OP_AUTO_CLOSE const int fd = open(reading->path, O_RDONLY | O_CLOEXEC);
	const ssize_t got =
		fd < 0 ? 0 : pread(fd, reading->bytes, reading->size, (off_t)reading->address);
	reading->size = (uint32_t)OP_MAX(got, 0);
	reading->cpu_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;
}

static void discard_reading(struct op_job *job)
{
	free(job);
}

static uint32_t *find_stuck(struct op_memory_reader *reader, uint32_t pid)
{
	for (unsigned i = 0; i < reader->stuck_count; i++)
		if (reader->stuck_pids[i] == pid)
			return &reader->stuck_pids[i];
	return NULL;
}

/* Drops the late readings that have ended. True once `awaited` has ended too. */
static bool collect(struct op_memory_reader *reader, const struct reading *awaited)
{
	for (struct op_job *job; (job = op_thread_pool_take(reader->pool));) {
		struct reading *reading = (struct reading *)job;
		reader->cpu_ns += reading->cpu_ns;
		if (reading == awaited)
			return true;
		uint32_t *stuck = find_stuck(reader, reading->pid);
		if (stuck)
			*stuck = reader->stuck_pids[--reader->stuck_count];
		free(reading);
	}
	return false;
}

static bool await(struct op_memory_reader *reader, const struct reading *reading)
{
	const uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	while (!collect(reader, reading)) {
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		if (now_ns >= deadline_ns)
			return false;
		struct pollfd done = { op_thread_pool_fd(reader->pool), POLLIN, 0 };
		(void)poll(&done, 1, (int)((deadline_ns - now_ns) / OP_MILLISECOND_NS) + 1);
	}
	return true;
}

uint32_t op_memory_reader_read(struct op_memory_reader *reader, uint32_t pid, const char *path,
			       uint64_t address, uint8_t *out, uint32_t capacity)
{
	if (!reader->pool)
		op_error_free(op_thread_pool_new(OP_MEMORY_READER_THREADS, do_reading, NULL,
						 &reader->pool));
	if (!reader->pool)
		return 0;
	collect(reader, NULL);
	if (reader->stuck_count == OP_MEMORY_READER_THREADS || find_stuck(reader, pid))
		return 0;
	struct reading *reading = malloc(sizeof *reading + capacity);
	if (!reading)
		return 0;
	*reading = (struct reading){ .pid = pid, .address = address, .size = capacity };
	OP_SET_TEXT(reading->path, "%s", path);
	op_thread_pool_submit(reader->pool, &reading->job);
	if (!await(reader, reading)) {
		reader->stuck_pids[reader->stuck_count++] = pid;
		return 0;
	}
	const uint32_t size = reading->size;
	memcpy(out, reading->bytes, size);
	free(reading);
	return size;
}

void op_memory_reader_release(struct op_memory_reader *reader)
{
	op_thread_pool_stop(reader->pool, discard_reading);
	*reader = (struct op_memory_reader){ 0 };
}
