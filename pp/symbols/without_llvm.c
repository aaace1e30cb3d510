/* Stands in for llvm_demangle.cc in a build without LLVM. */
#include <stddef.h>

#include "pp/symbols/llvm_demangle.h"

char *op_llvm_demangle(const char *name)
{
	(void)name;
	return NULL;
}
