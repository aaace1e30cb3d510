/* Stands where the recorder does: drives a sampler, and adds up all that it says. */
#pragma once

#include "daemon/source/rings/sampler.h"

enum {
	COLLECTOR_EVENTS = 8,
	COLLECTOR_ITEMS = 80
};

/* Set the request; the rest starts as zeroes. */
struct collector {
	struct op_live_request request;
	struct op_sampler *sampler;
	struct op_order order;
	struct op_recording recording;

	OP_VEC(struct op_record) records; /* what they point to is gone */
	char last_path[256];
	struct op_taken_branch last_branch;
	uint64_t ledger[COLLECTOR_EVENTS + 1][COLLECTOR_ITEMS]; /* the last row is for no event */
	unsigned tracking_breaks;
	uint64_t unsampled;
};

void collector_release(struct collector *collector);

/* `events` are separated by spaces; "" is the default event. */
OP_MUST_CHECK struct op_error *collector_start(struct collector *collector, const char *events);
OP_MUST_CHECK struct op_error *collector_monitor(struct collector *collector);

/* Which samples to add up. Events are numbered from 1, and 0 matches anything. */
struct sample_filter {
	uint32_t event;
	uint32_t cpu_mask;
	uint32_t pid;
	uint32_t tid;
	uint64_t ip;
	bool kernel_only;
};
struct op_tally collector_tally(const struct collector *collector, struct sample_filter filter);
#define SAMPLES(collector, ...) \
	collector_tally((collector), (struct sample_filter){ __VA_ARGS__ }).samples

size_t collector_count(const struct collector *collector, enum op_record_kind kind);
uint64_t collector_ledger(const struct collector *collector, enum op_ledger_item item);
const struct op_event *collector_newest_event(const struct collector *collector);
bool collector_noted(const struct collector *collector, const char *words);
