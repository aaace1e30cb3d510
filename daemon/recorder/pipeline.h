/* The recorder's side of the kernel: from the rings, in order, into the engine, with this machine
 * as the engine's host. For the ring reader's thread, which it never makes wait for a disk. */
#pragma once

#include "daemon/files/opener.h"
#include "daemon/files/rule_cache.h"
#include "daemon/recorder/branching.h"
#include "daemon/recorder/kernel_map.h"

struct op_pipeline {
	const struct op_recorder_config *config;
	struct op_recording recording;
	struct op_sampler *sampler;
	struct op_order order;
	struct op_engine *engine;
	struct op_file_opener *opener;
	struct op_rule_cache *rule_cache; /* NULL without call stacks */
	struct op_name_file_cache name_files;
	struct op_kernel_map *kernel_map;
	struct op_branching branching;
	struct op_mapped_file *not_sampled; /* the pseudo-image, once it is needed */

	bool sampling;
	size_t event_count;     /* known to the engine */
	size_t note_count;      /* already logged */
	uint64_t in_modules;    /* samples, at the last look at the modules */
	uint64_t clock_skew_ns; /* the records' clock less the monotonic one, modulo 2^64 */
};

/* Opens the events, paused. The intake is all zeroes, does not move afterwards, and is released
 * even after a failure. */
OP_MUST_CHECK struct op_error *op_pipeline_open(struct op_pipeline *pipeline,
						const struct op_recorder_config *config);
void op_pipeline_release(struct op_pipeline *pipeline);

OP_MUST_CHECK struct op_error *op_pipeline_start(struct op_pipeline *pipeline);
OP_MUST_CHECK struct op_error *op_pipeline_stop(struct op_pipeline *pipeline);

/* Gives the engine all that was sampled before the call. */
OP_MUST_CHECK struct op_error *op_pipeline_read(struct op_pipeline *pipeline);

/* While sampling with emulated branches: reads the rings if that is what the next burst is waiting
 * for, takes in a burst that has come, and orders another. */
OP_MUST_CHECK struct op_error *op_intake_tend_bursts(struct op_pipeline *pipeline);

/* Gives the engine the identities and unwind rules that have come. */
OP_MUST_CHECK struct op_error *op_pipeline_collect(struct op_pipeline *pipeline);

/* The slower chores: CPUs, events and modules that come and go, and losses not yet told. */
OP_MUST_CHECK struct op_error *op_intake_tend(struct op_pipeline *pipeline);

/* Brings `recording` up to date, and logs its new notes. */
OP_MUST_CHECK struct op_error *op_pipeline_describe(struct op_pipeline *pipeline);
