/* Errors are values. A function that can fail returns NULL for success, or an error that the
 * caller owns. Making an error never fails: without memory it becomes op_error_no_memory(). */
#pragma once

#include "libop/base/scope.h"

struct op_error {
	int errnum;   /* 0 unless a system call failed */
	char *cause;  /* what went wrong, in the user's terms, with the system's reason */
	char *remedy; /* what to try next; NULL rather than a guess */
};

OP_PRINTF(1)
__attribute__((returns_nonnull)) struct op_error *op_error_new(const char *format, ...);

/* The cause ends with ": " and the text of errnum. */
OP_PRINTF(2)
__attribute__((returns_nonnull)) struct op_error *op_error_sys(int errnum, const char *format, ...);

__attribute__((returns_nonnull)) struct op_error *op_error_no_memory(void);

/* Sets the remedy, and returns err. */
OP_PRINTF(2)
__attribute__((returns_nonnull)) struct op_error *op_error_suggest(struct op_error *err,
								   const char *format, ...);

/* Puts "context: " before the cause, and returns err. NULL stays NULL. */
OP_PRINTF(2) struct op_error *op_error_within(struct op_error *err, const char *format, ...);

/* NULL stays NULL. */
struct op_error *op_error_copy(const struct op_error *err);

void op_error_free(struct op_error *err);
OP_DEFINE_SCOPED(op_error)

/* Returns the call's error, if any, from the enclosing function. */
#define OP_TRY(call)                                \
	do {                                        \
		struct op_error *failure_ = (call); \
		if (failure_)                       \
			return failure_;            \
	} while (0)
