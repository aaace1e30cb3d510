#include "daemon/source/bursts/emulator/calls.h"

#include <sys/resource.h>

#include "daemon/source/bursts/emulator/taint.h"
#include "libop/base/clock.h"

enum {
	BLOCK_NS = 2,     /* about what a block takes on a real CPU */
	USAGE_WORDS = 18, /* in the kernel's struct rusage */
};

static const clockid_t shared_clocks[] = {
	CLOCK_REALTIME,         CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME_COARSE,
	CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME,  CLOCK_TAI,
};

void op_clocks_read(struct op_clocks *clocks, const struct op_burst_run *run)
{
	*clocks = (struct op_clocks){ 0 };
	if (!(run->registers.unknown & OP_UNKNOWN_CLOCKS))
		for (size_t i = 0; i < OP_COUNT_OF(shared_clocks); i++)
			clocks->start_ns[shared_clocks[i]] = op_clock_ns(shared_clocks[i]);
	clocks->start_ns[CLOCK_PROCESS_CPUTIME_ID] = run->process_cpu_ns;
	clocks->start_ns[CLOCK_THREAD_CPUTIME_ID] = run->thread_cpu_ns;
}

static uint64_t elapsed_ns(const struct op_clocks *clocks)
{
	return (uint64_t)clocks->blocks * BLOCK_NS;
}

bool op_clocks_counter(const struct op_clocks *clocks, uint64_t *out)
{
	*out = clocks->counter + elapsed_ns(clocks) * clocks->counter_hz / OP_SECOND_NS;
	return clocks->counter;
}

/* 0 if it is unknown. */
static uint64_t now_ns(const struct op_clocks *clocks, uint32_t id)
{
	const bool coarse = id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE;
	return clocks->start_ns[id] + (clocks->start_ns[id] && !coarse ? elapsed_ns(clocks) : 0);
}

/* Seconds, and a fraction in units of `unit_ns`. Every emulated machine is little-endian. */
static bool store_time(struct op_emulated_call *call, uint64_t address, size_t field_bytes,
		       uint64_t ns, uint64_t unit_ns)
{
	const uint64_t seconds = ns / OP_SECOND_NS;
	const uint64_t fraction = ns % OP_SECOND_NS / unit_ns;
	const unsigned taint = ns ? 0 : OP_TAINT_UNKNOWN;
	return op_call_store(call, address, &seconds, field_bytes, taint) &&
	       op_call_store(call, address + field_bytes, &fraction, field_bytes, taint);
}

static bool store_unknown(struct op_emulated_call *call, uint64_t address, size_t size)
{
	static const uint64_t zeroes[USAGE_WORDS];
	return op_call_store(call, address, zeroes, size, OP_TAINT_UNKNOWN);
}

/* Any other clock, such as another process's, may not exist. */
static bool read_clock(struct op_emulated_call *call, const uint64_t *argument, size_t field_bytes)
{
	const uint32_t id = (uint32_t)argument[0];
	const bool exists = id <= CLOCK_BOOTTIME || id == CLOCK_TAI;
	call->result_unknown = !exists;
	return store_time(call, argument[1], field_bytes, exists ? now_ns(call->clocks, id) : 0, 1);
}

static bool do_clock(struct op_emulated_call *call, const uint64_t *argument, uint64_t *result)
{
	*result = 0;
	return read_clock(call, argument, call->word_bytes);
}

static bool do_clock64(struct op_emulated_call *call, const uint64_t *argument, uint64_t *result)
{
	*result = 0;
	return read_clock(call, argument, sizeof(uint64_t));
}

static bool do_time_of_day(struct op_emulated_call *call, const uint64_t *argument,
			   uint64_t *result)
{
	*result = 0;
	return (!argument[0] || store_time(call, argument[0], call->word_bytes,
					   now_ns(call->clocks, CLOCK_REALTIME), 1000)) &&
	       (!argument[1] || store_unknown(call, argument[1], 2 * sizeof(int32_t)));
}

static bool do_seconds(struct op_emulated_call *call, const uint64_t *argument, uint64_t *result)
{
	*result = now_ns(call->clocks, CLOCK_REALTIME_COARSE) / OP_SECOND_NS;
	call->result_unknown = !*result;
	return !argument[0] || op_call_store(call, argument[0], result, call->word_bytes,
					     *result ? 0 : OP_TAINT_UNKNOWN);
}

static bool do_usage(struct op_emulated_call *call, const uint64_t *argument, uint64_t *result)
{
	const int32_t who = (int32_t)argument[0];
	*result = 0;
	call->result_unknown = who < RUSAGE_CHILDREN || who > RUSAGE_THREAD;
	return store_unknown(call, argument[1], USAGE_WORDS * call->word_bytes);
}

static bool do_identity(struct op_emulated_call *call, const uint64_t *argument, uint64_t *result)
{
	(void)argument;
	*result = 0;
	call->result_unknown = true;
	return true;
}

const struct op_emulated_routine op_query_clock = { "clock_gettime", 2, do_clock };
const struct op_emulated_routine op_query_clock64 = { "clock_gettime64", 2, do_clock64 };
const struct op_emulated_routine op_query_time_of_day = { "gettimeofday", 2, do_time_of_day };
const struct op_emulated_routine op_query_seconds = { "time", 1, do_seconds };
const struct op_emulated_routine op_query_usage = { "getrusage", 2, do_usage };
const struct op_emulated_routine op_query_identity = { "getpid", 0, do_identity };
