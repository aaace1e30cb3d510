#include "pp/symbols/llvm_demangle.h"

#include <cstring>
#include <llvm/Demangle/Demangle.h>

char *op_llvm_demangle(const char *name)
{
	const std::string text = llvm::demangle(name);
	return text == name ? nullptr : strdup(text.c_str());
}
