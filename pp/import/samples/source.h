/* The source that reads a perf.data file. It decodes the kernel's records, makes up for the ways in
 * which perf and simpleperf differ from live recording, and pushes the results to the replay. It
 * offers the records that it has no use for to the other sources. */
#pragma once

#include "pp/import/replay/replay.h"

extern const struct op_import_source op_perf_data_source;
