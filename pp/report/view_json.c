#include "pp/report/report.h"

struct op_error *op_view_json(struct op_report *report)
{
	(void)report;
	return op_error_new("--json is not built yet");
}
