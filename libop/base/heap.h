/* Tunes malloc() for a program that records, which calls this once at its start. */
#pragma once

#include <malloc.h>

/* Left alone, glibc's threshold for mapping a block rises to the size of the first span that is
 * freed. Later ones then grow inside the heap, and their holes double the recorder's memory. */
static inline void op_heap_keep_small(void)
{
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, 64 << 10);
#endif
}
