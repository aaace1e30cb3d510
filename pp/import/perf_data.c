#include "pp/import/perf_data.h"

#include "pp/import/samples/source.h"
#include "pp/import/trace/auxtrace.h"

/* The source of samples comes last, since it complains if none of them had anything to give. */
static const struct op_import_source *const sources[] = {
	&op_trace_source,
	&op_perf_data_source,
};

struct op_error *op_perf_data_import(struct op_input *input, const struct op_perf_import *import,
				     struct op_strings *warnings)
{
	OP_LOCAL(op_replay) replay = { .options = import, .input = input, .warnings = warnings };
	return op_replay_run(&replay, sources, OP_COUNT_OF(sources));
}
