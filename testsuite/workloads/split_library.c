/* libsplit.so: see split.c. */
#include "testsuite/workloads/spin.h"

void in_library(double end_ms);

void in_library(double end_ms)
{
	spin_until(end_ms);
}
