/* Finds the thread pointer in a program that uses musl 1.2.1 or later.
 *
 * musl tells the kernel nothing that leads to it. But its thread descriptors form a ring, each
 * begins with its own address and holds its thread's id, and they lie near the ends of mappings:
 * above a thread's stack, or among the C library's variables. */
#pragma once

#include "daemon/source/bursts/target/maps.h"

/* 0 if it cannot be found. */
uint64_t op_musl_thread_pointer_find(const struct op_maps *maps, pid_t pid);
