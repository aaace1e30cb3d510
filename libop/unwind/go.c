#include "libop/unwind/go.h"

#include <string.h>

#include "libop/base/text.h"

bool op_go_switches_stacks(const char *name)
{
	static const char prefix[] = "runtime.";
	static const char *const functions[] = {
		"asmcgocall",          "callCgoMmap", "callCgoMunmap", "callCgoSigaction",
		"cgocallback",         "clone",       "gogo",          "mcall",
		"morestack",           "nanotime1",   "rt0_go",        "sigfwd",
		"switchToCrashStack0", "systemstack", "vgetrandom1",   "walltime",
		"walltime1",
	};
	if (op_text_starts_with(name, "time.now"))
		return !name[8] || !strcmp(name + 8, ".abi0");
	if (!op_text_starts_with(name, prefix))
		return !strcmp(name, "gogo");
	name += strlen(prefix);
	const size_t length = strlen(name) - (op_text_ends_with(name, ".abi0") ? 5 : 0);
	for (size_t i = 0; i < OP_COUNT_OF(functions); i++)
		if (strlen(functions[i]) == length && !strncmp(name, functions[i], length))
			return true;
	return false;
}
