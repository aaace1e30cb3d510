/* Fitting a binary's odds to its samples.
 *
 * Walks start where samples fell. Each is cut into stretches of many blocks, and a stretch's
 * samples are compared with those that the walks would give it. The odds of the ways into it grow
 * or shrink by that ratio, and the walks are made again. So the samples decide between the parts of
 * a program, and the records decide within them, and wherever they are many.
 *
 * Samples measure time, and an instruction that waits for memory can take a hundred times that of
 * its neighbours. Each instruction's samples count only up to a few times the expected. */
#pragma once

#include "pp/flow/odds.h"

/* Changes the chain's weights, and fills in `counts` by move, on the scale of the evidence. They
 * are multiples of *visit_count. `unnoticed` is as in struct op_execution. */
OP_MUST_CHECK struct op_error *op_odds_fit(struct op_odds *odds, double unnoticed, double *counts,
					   double *visit_count);
