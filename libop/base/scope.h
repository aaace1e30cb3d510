/* Macros that free a variable's memory, descriptor or object when it goes out of scope, so that
 * every failure can be a plain `return`. Initialise such a variable where it is declared, and keep
 * goto out of its function. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

#define OP_MUST_CHECK __attribute__((warn_unused_result))
#define OP_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define OP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* GCC drops every call of a function that does nothing but __builtin_prefetch(). */
static inline void op_prefetch(const void *address)
{
	__builtin_prefetch(address);
	__asm__ volatile("");
}

/* OP_SCOPED(op_ring) ring = ...; is a pointer that op_ring_free() gets on leaving the scope.
 * The type's header enables it with OP_DEFINE_SCOPED(op_ring). */
#define OP_SCOPED(type) __attribute__((cleanup(type##_free_scoped))) struct type *
#define OP_DEFINE_SCOPED(type)                                     \
	static inline void type##_free_scoped(struct type **owner) \
	{                                                          \
		type##_free(*owner);                               \
	}

/* OP_LOCAL(op_buffer) text = { 0 }; is a value that op_buffer_release() gets on leaving. */
#define OP_LOCAL(type) __attribute__((cleanup(type##_release))) struct type

/* Memory from malloc(), and a file descriptor (or -1). */
#define OP_AUTO_FREE __attribute__((cleanup(op_free_scoped)))
#define OP_AUTO_CLOSE __attribute__((cleanup(op_close_scoped)))

/* Takes a pointer or descriptor away from its guard. */
#define OP_MOVE(owner)                              \
	__extension__({                             \
		__typeof__(owner) moved_ = (owner); \
		(owner) = NULL;                     \
		moved_;                             \
	})

static inline int op_move_fd(int *owner)
{
	int fd = *owner;
	*owner = -1;
	return fd;
}

static inline void op_free_scoped(void *owner)
{
	free(*(void **)owner);
}

static inline void op_close_scoped(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}
