/* Which stops lead to bursts, and how much those count. */
#include "daemon/opbranches/coverage.h"
#include "testsuite/unit/unit.h"

enum {
	STOPS = 200000
};

static struct op_burst_coverage coverage;

/* A process with the one file's code at `base`. */
static const struct op_maps *loaded_at(uint64_t base)
{
	static struct op_maps_entry mapping;
	static struct op_maps maps;
	mapping = (struct op_maps_entry){ .start = base, .end = base + 0x10000, .file = 7 };
	maps.mappings.items = &mapping;
	maps.mappings.count = 1;
	return &maps;
}

/* From 0x100 to 0x300, and on at 0x800. */
static void take_burst(uint64_t base)
{
	const struct op_taken_branch jump = { base + 0x300, base + 0x800, 0 };
	op_burst_coverage_add_burst(&coverage, loaded_at(base), base + 0x100, &jump, 1);
}

static unsigned bursts_from(uint64_t base, uint64_t offset)
{
	unsigned bursts = 0;
	uint64_t counted = 0;
	for (int stop = 0; stop < STOPS; stop++) {
		const uint32_t weight =
			op_burst_coverage_draw(&coverage, loaded_at(base), base + offset);
		bursts += weight > 0;
		counted += weight;
	}
	ck_assert_double_eq_tol((double)counted / STOPS, 1, 0.06);
	return bursts;
}

START_TEST(known_code_gets_fewer_bursts_in_any_process_and_counts_as_much)
{
	unsigned before = bursts_from(0x50000, 0x200);
	ck_assert_uint_eq(before, STOPS);
	for (int round = 0; round < 2; round++) {
		take_burst(0x400000);
		const unsigned now = bursts_from(0x50000, 0x200);
		ck_assert_uint_lt(now, before / 2);
		before = now;
	}
	ck_assert_uint_lt(bursts_from(0x50000, 0x800), STOPS / 12);
	ck_assert_uint_eq(bursts_from(0x50000, 0x500), STOPS); /* it was jumped over */
}
END_TEST

START_TEST(a_thread_that_is_often_lost_still_gets_bursts)
{
	for (int round = 0; round < 3; round++)
		take_burst(0x400000);
	for (int loss = 0; loss < 20; loss++)
		op_burst_coverage_shorten_odds(&coverage);
	ck_assert_uint_eq(bursts_from(0x400000, 0x200), STOPS);
	take_burst(0x400000);
	ck_assert_uint_lt(bursts_from(0x400000, 0x200), STOPS);
}
END_TEST

UNIT_TESTS(known_code_gets_fewer_bursts_in_any_process_and_counts_as_much,
	   a_thread_that_is_often_lost_still_gets_bursts)
