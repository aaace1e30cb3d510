/* Go's runtime moves to another stack in a few functions of assembly. Their tables do not say so,
 * and lead to whatever an earlier call left on the new stack. So their rules are not used. */
#pragma once

#include <stdbool.h>

/* Whether a symbol of a Go program names one of them. */
bool op_go_switches_stacks(const char *name);
