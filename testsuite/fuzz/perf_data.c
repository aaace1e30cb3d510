/* The perf.data importer, from the container to the engine. */
#include <sys/mman.h>

#include "libop/base/file.h"
#include "pp/import/perf_data.h"

/* Takes the place of op_kernel_notes_read(). An input with this machine's kernel would have
 * /proc/kallsyms read, which takes a thousand times as long as the rest. */
void no_notes(const char *path, struct op_identity *id) __asm__("__wrap_op_kernel_notes_read");
void no_notes(const char *path, struct op_identity *id)
{
	(void)path, (void)id;
}

/* Whatever the input, every stored sample is in a count. */
static struct op_error *check_flush(void *argument, const struct op_session *flush)
{
	(void)argument;
	uint64_t samples = 0;
	OP_VEC_EACH(count, &flush->counts)
		samples += count->tally.samples;
	if (samples != op_session_ledger_total(flush, OP_LEDGER_STORED))
		abort();
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	OP_AUTO_CLOSE int fd = memfd_create("perf.data", 0);
	OP_AUTO_FREE char *path = op_text_format("/proc/self/fd/%d", fd);
	OP_LOCAL(op_input) input = { .fd = -1 };
	OP_LOCAL(op_strings) warnings = { 0 };
	if (op_file_write(fd, path, bytes, size) || op_input_open(&input, path))
		abort();

	/* The program that the seeds with CoreSight trace ran. */
	OP_AUTO_FREE char *traced =
		op_text_format("%.*sseeds/elf/aarch64-traced",
			       (int)(op_text_base_name(__FILE__) - __FILE__), __FILE__);
	if (access(traced, R_OK))
		abort();
	const struct op_search search = { .image_paths = (const char *[]){ traced, NULL } };
	const struct op_itrace itrace =
		size % 3 ? (struct op_itrace){ 0 } : (struct op_itrace){ 5, 3 };
	const struct op_perf_import how = { .keep = check_flush,
					    .itrace = itrace,
					    .search = &search };
	op_error_free(op_perf_data_import(&input, &how, &warnings));
	return 0;
}
