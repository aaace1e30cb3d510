/* A typed, growing array. All zeroes is an empty one; growing moves the items.
 *
 *	OP_VEC(int) numbers = { 0 };
 *	OP_TRY(op_vec_push(&numbers, 7));
 *	op_vec_release(&numbers);
 *
 * The macros may evaluate the vector more than once. */
#pragma once

#include <stddef.h>
#include <string.h>

#include "libop/base/error.h"

#define OP_VEC(type)             \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

/* A vector that is released on leaving the scope. */
#define OP_LOCAL_VEC(type) __attribute__((cleanup(op_free_scoped))) OP_VEC(type)

#define OP_VEC_EACH(item, vec)                                                              \
	for (__typeof__(*(vec)->items) *item = (vec)->items; /* NOLINT(bugprone-macro-*) */ \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* Makes room for `more` items after the present ones. */
#define op_vec_reserve(vec, more)                                                     \
	((vec)->capacity - (vec)->count >= (more) && (vec)->items                     \
		 ? NULL                                                               \
		 : op_vec_grow(&(vec)->items, &(vec)->capacity, (vec)->count, (more), \
			       sizeof(__typeof__(*(vec)->items))))

#define op_vec_push(vec, ...)                                       \
	__extension__({                                             \
		struct op_error *full_ = op_vec_reserve((vec), 1);  \
		if (!full_) {                                       \
			(vec)->items[(vec)->count] = (__VA_ARGS__); \
			(vec)->count++;                             \
		}                                                   \
		full_;                                              \
	})

/* Replaces `removed` items at `at` with `added` unset ones. Reserve the room first. */
#define op_vec_splice(vec, at, removed, added)                                             \
	op_vec_shift((vec)->items, &(vec)->count, sizeof(__typeof__(*(vec)->items)), (at), \
		     (removed), (added))

#define op_vec_sort(vec, compare)                                                                  \
	((vec)->count > 1                                                                          \
		 ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), (compare)) \
		 : (void)0)

/* A binary search: how many of the positions below `count` meet the condition, given that those
 * which do come first. The condition speaks of the position as `at`. */
#define OP_COUNT_LEADING(at, count, condition)                       \
	__extension__({                                              \
		size_t low_ = 0;                                     \
		for (size_t high_ = (count); low_ < high_;) {        \
			const size_t at = low_ + (high_ - low_) / 2; \
			if (condition)                               \
				low_ = (at) + 1;                     \
			else                                         \
				high_ = (at);                        \
		}                                                    \
		low_;                                                \
	})

#define op_vec_release(vec) (free((vec)->items), (void)memset((vec), 0, sizeof *(vec)))

/* -1, 0 or 1, for comparison functions. */
#define OP_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define OP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OP_MAX(a, b) ((a) > (b) ? (a) : (b))

#define OP_SWAP(a, b)                      \
	do {                               \
		__typeof__(a) kept_ = (a); \
		(a) = (b);                 \
		(b) = kept_;               \
	} while (0)

/* The untyped halves of the macros above. */
OP_MUST_CHECK struct op_error *op_vec_grow(void *items_pointer, size_t *capacity, size_t count,
					   size_t more, size_t item_bytes);
void op_vec_shift(void *items, size_t *count, size_t item_bytes, size_t at, size_t removed,
		  size_t added);
