/* What the name of a function says about a wait that has it on its stack. */
#pragma once

#include "libop/model/wait_kind.h"

struct op_wait_evidence {
	enum op_wait_kind kind;
	/* Many kinds of wait pass through it, so the kind holds only if no caller says otherwise.
	 */
	bool is_weak;
	/* It is part of switching, tracing or entering the kernel, or only waits for its caller. */
	bool is_plumbing;
};

/* For a function of the kernel, as in a call chain or /proc/PID/wchan. */
struct op_wait_evidence op_wait_evidence_of_kernel(const char *function);

/* For a function of the C library, where there are no kernel frames to go by. */
enum op_wait_kind op_wait_kind_of_user(const char *function);
