/* Finds a thread's thread pointer, which no sample holds.
 *
 * glibc gives the kernel the address of each thread's list of robust mutexes, and keeps that list
 * in the thread's descriptor, next to its thread control block. The distance varies with the
 * version, so the block is recognised by its contents. */
#pragma once

#include "daemon/branches/tracer/maps.h"

/* 0 if it cannot be found, as in Go, in musl, and in a thread of another width than ours. */
uint64_t op_thread_pointer_find(const struct op_maps *maps);
