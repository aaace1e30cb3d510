/* An event of a perf.data file as a session holds it, under the name that perf gives it. */
#pragma once

#include "pp/import/catalogue.h"

/* `is_read` is for a counter that is read when its group's leader samples. */
struct op_event op_perf_event_describe(const struct op_catalogue *catalogue,
				       const struct op_perf_event *from, bool is_read);
