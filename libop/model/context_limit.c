#include "libop/model/context_limit.h"

#define ABSENT UINT64_MAX

/* Contexts that are joined if there is no room for each. */
struct family {
	struct family_key {
		uint64_t mode, wait, cpu;
		uint64_t command;
		uint32_t application; /* OP_NONE if the command has had no room */
		uint32_t alone;       /* a context that stays as it is; or OP_NONE */
	} key;
	uint64_t weight;
	uint32_t position; /* of its heaviest member */
	uint32_t members;  /* that have not been given room of their own */
	bool has_room;

	bool is_joined;
	uint32_t context;   /* of the first member that was joined, and at last of them all */
	uint32_t differing; /* a mask of label keys */
};

struct families {
	OP_TABLE(struct family) table;
	OP_VEC(struct family_key) keys; /* by position in the list */
};

static void families_release(struct families *families)
{
	op_table_release(&families->table);
	op_vec_release(&families->keys);
}

/* A text counts as its position among the session's. */
static void list_values(const struct op_session *session, uint32_t context,
			uint64_t values[OP_MOST_LABELS])
{
	struct op_label list[OP_MOST_LABELS];
	for (size_t key = 0; key < OP_MOST_LABELS; key++)
		values[key] = ABSENT;
	const uint32_t set = session->contexts.items[context].key.labels;
	for (size_t i = op_labels_list(&session->labels, set, list); i--;)
		values[list[i].key] = list[i].number;
}

static uint32_t differing_keys(const struct op_session *session, uint32_t a, uint32_t b)
{
	uint64_t left[OP_MOST_LABELS], right[OP_MOST_LABELS];
	list_values(session, a, left);
	list_values(session, b, right);
	uint32_t keys = 0;
	for (uint32_t key = 0; key < OP_MOST_LABELS; key++)
		keys |= left[key] != right[key] ? OP_LABEL_BIT(key) : 0;
	return keys;
}

static int compare_heaviest_first(const void *left, const void *right)
{
	const struct family *a = left;
	const struct family *b = right;
	return a->weight != b->weight ? OP_ORDER(b->weight, a->weight)
				      : OP_ORDER(a->position, b->position);
}

static struct op_error *find_families(struct families *families, const struct op_session *session,
				      const struct op_weighed_context *list, size_t count,
				      size_t most)
{
	uint64_t total = 0;
	for (size_t i = 0; i < count; i++)
		total += list[i].weight;
	for (uint32_t i = 0; i < count; i++) {
		uint64_t values[OP_MOST_LABELS];
		list_values(session, list[i].context, values);
		const struct family_key key = {
			values[OP_LABEL_MODE],
			values[OP_LABEL_WAIT],
			values[OP_LABEL_CPU],
			values[OP_LABEL_COMMAND],
			session->contexts.items[list[i].context].key.application,
			list[i].weight > total / most ? list[i].context : OP_NONE,
		};
		OP_TRY(op_vec_push(&families->keys, key));
		struct family *family = op_table_put(&families->table, &key);
		if (!family)
			return op_error_no_memory();
		if (!family->members++)
			family->position = i;
		family->weight += list[i].weight;
	}
	op_vec_sort(&families->table, compare_heaviest_first);
	op_table_reindex(&families->table);
	for (size_t i = 0; i < OP_MIN(most, families->table.count); i++)
		families->table.items[i].has_room = true;
	return NULL;
}

/* Replaces the family's context with the one that stands for all that were joined. */
static struct op_error *add_joined_context(struct op_session *session, struct family *family)
{
	static const enum op_label_key names[] = { OP_LABEL_COMMAND, OP_LABEL_THREAD,
						   OP_LABEL_CGROUP };
	struct op_context context = session->contexts.items[family->context].key;
	if (!family->has_room) {
		char name[] = OP_NAME_OTHER;
		const struct op_image image = { .kind = OP_IMAGE_UNKNOWN,
						.paths = { &(char *){ name }, 1, 1 } };
		OP_TRY(op_session_add_image(session, &image, &context.application));
		family->differing = ~(OP_LABEL_BIT(OP_LABEL_MODE) | OP_LABEL_BIT(OP_LABEL_WAIT) |
				      OP_LABEL_BIT(OP_LABEL_CPU));
	}
	OP_TRY(op_labels_copy(&session->labels, &session->labels, ~family->differing,
			      &context.labels));
	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		if (family->differing & OP_LABEL_BIT(names[i]))
			OP_TRY(op_labels_add(&session->labels, &context.labels,
					     (struct op_label){ names[i], 0, OP_NAME_OTHER }));
	return op_session_add_context(session, &context, &family->context);
}

struct op_error *op_contexts_limit(struct op_session *session, struct op_weighed_context *list,
				   size_t count, size_t most)
{
	if (count <= most)
		return NULL;
	OP_LOCAL(families) families = { 0 };
	OP_TRY(find_families(&families, session, list, count, most));

	size_t room = most - OP_MIN(most, families.table.count);
	for (size_t i = 0; i < count; i++) {
		struct family_key *key = &families.keys.items[i];
		struct family *family = op_table_find(&families.table, key);
		if (!family->has_room) {
			*key = (struct family_key){ key->mode, key->wait, key->cpu,
						    ABSENT,    OP_NONE,   OP_NONE };
		} else if (room && family->members > 1) {
			room--;
			family->members--;
			key->alone = list[i].context;
		}
		if (key->alone != OP_NONE)
			continue;
		if (!(family = op_table_put(&families.table, key)))
			return op_error_no_memory();
		if (!family->is_joined)
			family->context = list[i].context;
		else if (family->has_room)
			family->differing |=
				differing_keys(session, family->context, list[i].context);
		family->is_joined = true;
	}

	OP_VEC_EACH(family, &families.table)
		if (family->is_joined && (family->differing || !family->has_room))
			OP_TRY(add_joined_context(session, family));
	for (size_t i = 0; i < count; i++) {
		const struct family_key *key = &families.keys.items[i];
		const struct family *family = op_table_find(&families.table, key);
		if (key->alone == OP_NONE)
			list[i].context = family->context;
	}
	return NULL;
}
