/* Finds a thread's thread pointer, which no sample holds.
 *
 * glibc gives the kernel the address of each thread's list of robust mutexes, and keeps that list
 * in the thread's descriptor, next to its thread control block. The distance varies with the
 * version, so the block is recognised by its contents.
 *
 * musl, from 1.2.1 on, tells the kernel nothing that leads to it. But its thread descriptors form a
 * ring, each begins with its own address and holds its thread's id, and they lie near the ends of
 * mappings: above a thread's stack, or among the C library's variables. */
#pragma once

#include "daemon/source/bursts/target/scan.h"

/* 0 if it cannot be found, as in Go and in a thread of another width than ours, or if the program
 * has code to replace it. `scan` serves only this. Hold no thread. */
uint64_t op_thread_pointer_find(struct op_code_scan *scan, const struct op_maps *maps, pid_t pid);
