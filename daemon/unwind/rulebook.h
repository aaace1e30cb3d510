/* The unwind rules that the recorder has met with, by image and page. New pages are made by
 * workers, on behalf of other threads. Called from the ring reader's. */
#pragma once

#include "libop/engine/engine.h"

struct op_rulebook;

OP_MUST_CHECK struct op_error *op_rulebook_new(struct op_rulebook **out);

/* Lets go of every handle that it was asked about. Accepts NULL. */
void op_rulebook_free(struct op_rulebook *book);

/* Does the work of op_engine_host.rules. The page is on loan until the next call here. */
OP_MUST_CHECK struct op_error *op_rulebook_look_up(struct op_rulebook *book, struct op_code *code,
						   uint64_t offset, struct op_sighting where,
						   const struct op_rule_page **page);

/* Has the pages made that look-ups have missed since the last call. */
void op_rulebook_send(struct op_rulebook *book);

/* Readable when there are new pages for op_rulebook_collect() to take in. */
int op_rulebook_fd(const struct op_rulebook *book);
void op_rulebook_collect(struct op_rulebook *book);
