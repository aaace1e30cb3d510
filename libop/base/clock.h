/* Reads clocks as 64-bit nanoseconds, and converts to and from struct timespec. */
#pragma once

#include <stdint.h>
#include <time.h>

#define OP_MILLISECOND_NS UINT64_C(1000000)
#define OP_SECOND_NS UINT64_C(1000000000)

static inline uint64_t op_timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * OP_SECOND_NS + (uint64_t)time.tv_nsec;
}

static inline struct timespec op_timespec_of(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / OP_SECOND_NS),
				  .tv_nsec = (long)(ns % OP_SECOND_NS) };
}

static inline uint64_t op_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };
	clock_gettime(clock, &now);
	return op_timespec_ns(now);
}
