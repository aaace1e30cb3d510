/* LLVM's demangler of C++ names, which has no interface for C of its own. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* The caller frees the result, which is NULL if the name cannot be read. It recurses about once for
 * each character. */
char *op_llvm_demangle(const char *name);

#ifdef __cplusplus
}
#endif
