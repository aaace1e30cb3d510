/* Parsing other users' files without privileges. Each job has a new process from the spawner, so
 * that the parser starts with no samples in memory and no descriptor but that file's.
 * Each call waits for its worker, whose answer is checked before it is believed. */
#pragma once

#include "libop/model/image.h"
#include "libop/names/jit.h"
#include "libop/unwind/rule.h"

/* The first call in the main() of a program that records. In a worker it does not return. */
void op_worker_serve_if_called(int argc, const char **argv);

/* As op_elf_identify() and op_elf_identify_bytes(). False if there is no believable answer. */
bool op_worker_identify_file(int fd, struct op_image *image);
bool op_worker_identify_bytes(const struct op_buffer *bytes, struct op_image *image);

enum op_worker_job {
	OP_WORKER_IDENTIFY_FILE,
	OP_WORKER_IDENTIFY_BYTES,
	OP_WORKER_PERF_MAP,
	OP_WORKER_JITDUMP,
	OP_WORKER_ELF,
	OP_WORKER_RULES,
};

/* Answers what it can of sorted queries, from a file of that kind. Only a perf map has a history.
 */
void op_worker_name(enum op_worker_job job, int fd, const struct op_map_history *history,
		    struct op_queries *queries);

/* As op_rule_pages_make(), from the file, or if fd is -1 from the image's contents.
 * False if that is no longer the image. */
bool op_worker_make_rules(int fd, const struct op_image *image, const uint64_t *offsets,
			  size_t count, struct op_rule_page *pages);
