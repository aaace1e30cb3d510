/* The unwind rules that the recorder has met with, by image and page. New pages are made by
 * workers, on behalf of other threads. Called from the ring reader's. */
#pragma once

#include "libop/engine/engine.h"

struct op_rule_cache;

OP_MUST_CHECK struct op_error *op_rule_cache_new(struct op_rule_cache **out);

/* Lets go of every handle that it was asked about. Accepts NULL. */
void op_rule_cache_free(struct op_rule_cache *cache);

/* Does the work of op_engine_host.rules. The page is on loan until the next call here. */
OP_MUST_CHECK struct op_error *op_rule_cache_look_up(struct op_rule_cache *cache,
						     struct op_mapped_file *code, uint64_t offset,
						     struct op_mapped_at where,
						     const struct op_rule_page **page);

/* Has the pages made that look-ups have missed since the last call. */
void op_rule_cache_send(struct op_rule_cache *cache);

/* Readable when there are new pages for op_rule_cache_collect() to take in. */
int op_rule_cache_fd(const struct op_rule_cache *cache);
void op_rule_cache_collect(struct op_rule_cache *cache);
