/* Shorthand for tests that drive a sampler on the scripted kernel. */
#pragma once

#include "testsuite/unit/collector.h"
#include "testsuite/unit/fake_kernel.h"
#include "testsuite/unit/unit.h"

#define A53(pmu) fake_board(0x41, 0xd03, FAKE_PMU_##pmu)
#define A9(pmu) fake_board(0x41, 0xc09, FAKE_PMU_##pmu)
#define ON(board, ...) OP_LOCAL(collector) c = { .request = { .kernel = (board), __VA_ARGS__ } }
#define RUN(...) fake_run((struct fake_work){ __VA_ARGS__ })
#define ck_near(value, expected, slack)                                                   \
	ck_assert_msg((value) + (slack) >= (expected) && (value) <= (expected) + (slack), \
		      #value " is %llu", (unsigned long long)(value))
