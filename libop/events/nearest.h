/* Finds the name that a user most likely meant, to suggest it when an event or CPU type is
 * unknown. */
#pragma once

#include "libop/base/text.h"

/* The candidate that is a few typing mistakes from `typed`, or failing that the shortest that
 * contains it; NULL if none is close. Letter case is ignored, and - is taken for _. */
const char *op_nearest_name(const char *typed, const struct op_strings *candidates);
