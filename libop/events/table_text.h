/* Reads the text of an event table, line by line and word by word, for table.c and match.c. A
 * table is either compiled in or a file under $OPROFILE_EVENTS_DIR. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/text.h"

struct op_builtin_table {
	const char *name;
	const char *text;
};

/* Made from events/ by embed.sh. Sorted by name; ends with a NULL name. */
extern const struct op_builtin_table op_builtin_tables[];

/* One table's text, which reading cuts into words in place. */
struct op_table_text {
	char *label; /* for messages: the file's path, or the built-in table's name */
	struct op_buffer text;
	bool builtin;
	size_t next;   /* where the next line starts */
	unsigned line; /* the number of the last one returned */
};

/* The user's table of that name, unless builtin_only; else ours. ENOENT if there is neither. */
OP_MUST_CHECK struct op_error *op_table_text_open(const char *name, bool builtin_only,
						  struct op_table_text *out);
void op_table_text_release(struct op_table_text *file);

/* The next line that is not blank, without its comment or outer spaces; NULL at the end. */
char *op_table_text_line(struct op_table_text *file);

/* Cuts the first word from *line, and leaves *line at the next. NULL if there is none. */
char *op_table_text_word(char **line);

/* Adds the names of the files under $OPROFILE_EVENTS_DIR, sorted. */
OP_MUST_CHECK struct op_error *op_table_text_user_names(struct op_strings *names);
