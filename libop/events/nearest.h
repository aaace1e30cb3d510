/* What the user may have meant to type. */
#pragma once

#include "libop/base/text.h"

/* The candidate that is a few slips from `typed`, or failing that the shortest that contains it;
 * NULL if none is close. Letter case is ignored, and - is taken for _. */
const char *op_nearest_name(const char *typed, const struct op_strings *candidates);
