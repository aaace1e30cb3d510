#include "pp/report/report.h"

struct op_error *op_view_xml(struct op_report *report)
{
	(void)report;
	return op_error_new("--xml is not built yet");
}
