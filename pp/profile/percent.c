#include "pp/profile/percent.h"

#include "libop/base/text.h"

struct op_percent_text op_format_percent(double percent, bool with_sign)
{
	struct op_percent_text out;
	const double size = percent < 0 ? -percent : percent;
	const int decimals = size < 99.99995 ? 4 : 3;
	if (size < 1e-12)
		OP_SET_TEXT(out.text, "%7d", 0);
	else if (size <= 0.001)
		OP_SET_TEXT(out.text, with_sign ? "%+.1e" : "%.1e", percent);
	else
		OP_SET_TEXT(out.text, with_sign ? "%+7.*f" : "%7.*f", decimals, percent);
	return out;
}
