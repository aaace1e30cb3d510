/* The source of records for --waits: context switches, the stacks at which threads stop, and who
 * wakes them. It has rings of its own, so it never crowds out samples. doc/waits.md says how it
 * keeps to its budget, and state.h how it is built. */
#pragma once

#include "daemon/source/live.h"

/* It is opened after the rings, whose set of target processes it shares. */
extern const struct op_live_type op_waits_source;
