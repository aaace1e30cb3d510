#include "testsuite/unit/unit.h"

#include <ftw.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

static char scratch_root[PATH_MAX / 2];

const char *unit_scratch_dir(void)
{
	static char path[PATH_MAX];
	if (!path[0]) {
		(void)snprintf(path, sizeof path, "%s/XXXXXX", scratch_root);
		ck_assert_ptr_nonnull(mkdtemp(path));
	}
	return path;
}

void unit_expect(struct op_error *err, const char *words, const char *file, int line)
{
	if (!err && words)
		ck_abort_msg("%s:%d: succeeded, but should have failed with '%s'", file, line,
			     words);
	if (!err)
		return;
	if (!words || !(strstr(err->cause, words) || (err->remedy && strstr(err->remedy, words))))
		ck_abort_msg("%s:%d: failed with: %s", file, line, err->cause);
	op_error_free(err);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

/* Check's own TAP has no way to skip. Returns how many failed. */
static int print_tap(SRunner *runner, const TTest *const *tests)
{
	OP_AUTO_FREE TestResult **results = srunner_results(runner);
	const int count = srunner_ntests_run(runner);
	int failed = 0;
	for (int i = 0; i < count; i++) {
		TestResult *result = results[i];
		const char *message = tr_msg(result);
		if (tr_rtype(result) == CK_PASS) {
			printf("ok %d - %s\n", i + 1, tests[i]->name);
		} else if (!strncmp(message, UNIT_SKIP_MARK, strlen(UNIT_SKIP_MARK))) {
			printf("ok %d - %s %s\n", i + 1, tests[i]->name, message);
		} else {
			printf("not ok %d - %s: line %d: %s\n", i + 1, tests[i]->name,
			       tr_lno(result), message);
			failed++;
		}
	}
	printf("1..%d\n", count);
	return failed;
}

int unit_run(const TTest *const *tests, size_t count)
{
	const char *temporary = getenv("TMPDIR");
	(void)snprintf(scratch_root, sizeof scratch_root, "%s/op-unit.XXXXXX",
		       temporary ? temporary : "/tmp");
	if (!mkdtemp(scratch_root)) {
		perror(scratch_root);
		return EXIT_FAILURE;
	}

	TCase *tcase = tcase_create("unit");
	tcase_set_timeout(tcase, 300); /* for hangs only: the machine may be busy or emulated */
	for (size_t i = 0; i < count; i++)
		tcase_add_test(tcase, tests[i]);
	Suite *suite = suite_create("unit");
	suite_add_tcase(suite, tcase);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_SILENT);
	const int failed = print_tap(runner, tests);
	srunner_free(runner);

	nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

size_t unit_heap_bytes(void)
{
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
	const struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
#else
	return 0;
#endif
}
