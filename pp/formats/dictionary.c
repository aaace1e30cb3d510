#include "pp/formats/dictionary.h"

#include "libop/base/escape.h"

void op_dictionary_release(struct op_dictionary *dictionary)
{
	OP_VEC_EACH(entry, &dictionary->entries)
		op_buffer_release(&entry->text);
	op_table_release(&dictionary->entries);
}

uint32_t op_dictionary_number(struct op_dictionary *dictionary, const char *name)
{
	name = name ? name : "";
	const struct op_digest key = op_digest_of(name, strlen(name));
	struct op_dictionary_entry *entry = op_table_put(&dictionary->entries, &key);
	if (entry && !entry->text.size)
		op_escape_text(&entry->text, name);
	dictionary->failed |= !entry || entry->text.failed;
	return entry ? op_table_id(&dictionary->entries, entry) : 0;
}
