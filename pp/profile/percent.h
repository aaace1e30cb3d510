/* Formats a percentage as OProfile's reports do: "12.3456", "100.000", "4.2e-04". */
#pragma once

#include <stdbool.h>

struct op_percent_text {
	char text[32];
};

/* Seven characters, unless a sign or a change of over 100% needs more. */
struct op_percent_text op_format_percent(double percent, bool with_sign);
