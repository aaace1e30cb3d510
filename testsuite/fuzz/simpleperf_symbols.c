/* Both forms of the symbols in a recording by simpleperf, and the images that they are put in. */
#include "pp/import/file/simpleperf_symbols.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	for (int newer = 0; newer < 2; newer++) {
		OP_LOCAL(op_simpleperf_symbols) symbols = { 0 };
		OP_LOCAL(op_image) image = { 0 };
		struct op_cursor in = op_cursor_over(bytes, size, false);
		struct op_mapping_record mapping = { .start = 1,
						     .length = 1,
						     .path = "jit_app_cache" };
		if (op_simpleperf_symbols_read(&symbols,
					       newer ? OP_FEATURE_FILE_2 : OP_FEATURE_FILE, &in))
			abort();
		op_simpleperf_symbols_map_method(&symbols, &mapping);
		if (op_simpleperf_symbols_attach(&symbols, mapping.path, 0, &image) ||
		    op_simpleperf_symbols_attach(&symbols, "a", 4096, &image))
			abort();
	}
	return 0;
}
