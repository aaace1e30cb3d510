/* The ledger as reports show it: each item's total over a session, with a name for scripts and a
 * label for people. The loader makes the list, and tools read it as profile->ledger. */
#pragma once

#include "libop/model/session.h"

struct op_ledger_entry {
	uint32_t item;      /* enum op_ledger_item, or a later version's */
	const char *name;   /* for scripts; NULL for an item that this version does not know */
	const char *label;  /* for people */
	const char *remedy; /* NULL if there is none */
	uint64_t value;
};

struct op_ledger_entries {
	struct op_ledger_entry *items;
	size_t count;
	size_t capacity;
};

/* The session's total of every known item and of the others that it holds, in order of item. */
OP_MUST_CHECK struct op_error *op_ledger_entries(const struct op_session *session,
						 struct op_ledger_entries *entries);
