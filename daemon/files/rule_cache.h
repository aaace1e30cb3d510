/* The recorder's cache of unwind rules, by image and page of code.
 *
 * A look-up that misses notes the page, and the sample waits in the engine. op_rule_cache_send()
 * has workers make the noted pages, from the threads of a pool, and op_rule_cache_collect() stores
 * them. All calls are from the thread that reads the rings. */
#pragma once

#include "libop/engine/engine.h"

struct op_rule_cache;

OP_MUST_CHECK struct op_error *op_rule_cache_new(struct op_rule_cache **out);

/* Also drops its references to mapped files. Accepts NULL. */
void op_rule_cache_free(struct op_rule_cache *cache);
OP_DEFINE_SCOPED(op_rule_cache)

/* Does the work of op_engine_host.rules. The page is on loan until the next sending or
 * collecting. */
OP_MUST_CHECK struct op_error *op_rule_cache_look_up(struct op_rule_cache *cache,
						     struct op_mapped_file *mapped, uint64_t offset,
						     struct op_mapped_at where,
						     const struct op_rule_page **page);

/* Starts making the pages that look-ups have missed since the last call, and packs those that
 * have been idle. */
void op_rule_cache_send(struct op_rule_cache *cache);

/* Readable when there are new pages for op_rule_cache_collect() to take in. */
int op_rule_cache_fd(const struct op_rule_cache *cache);
void op_rule_cache_collect(struct op_rule_cache *cache);
