/* What every unit test program shares. It ends with UNIT_TESTS(first_test, second_test, ...). */
#pragma once

#include <check.h>

#include "libop/base/error.h"

#define UNIT_TESTS(...)                                                       \
	int main(void)                                                        \
	{                                                                     \
		const TTest *const tests[] = { __VA_ARGS__ };                 \
		return unit_run(tests, sizeof tests / sizeof(const TTest *)); \
	}

/* Runs each test in a process of its own, and prints TAP. */
int unit_run(const TTest *const *tests, size_t count);

/* The call succeeds; or it fails, with these words in its cause or remedy. */
#define ck_ok(call) unit_expect((call), NULL, __FILE__, __LINE__)
#define ck_fails(call, words) unit_expect((call), (words), __FILE__, __LINE__)
void unit_expect(struct op_error *err, const char *words, const char *file, int line);

/* An empty directory, which is removed when the test ends. */
const char *unit_scratch_dir(void);

/* What malloc() has given out; 0 where the allocator does not say, as under a sanitizer. */
size_t unit_heap_bytes(void);

/* Ends the test, which is reported as skipped. */
#define UNIT_SKIP_MARK "# SKIP "
#define unit_skip(reason) ck_abort_msg(UNIT_SKIP_MARK "%s", (reason))
