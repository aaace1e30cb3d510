#include "libop/events/table_text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/file.h"

enum {
	MOST_TABLE_BYTES = 1 << 20,
	MOST_USER_ENTRIES = 2000, /* also ends a loop of links */
};

static const char blanks[] = " \t\f\v";

static const char *user_dir(void)
{
	const char *dir = getenv("OPROFILE_EVENTS_DIR");
	return dir && *dir ? dir : NULL;
}

/* Text pasted from a manual or a web page has no-break spaces. */
static void make_spaces_plain(struct op_buffer *text)
{
	size_t kept = 0;
	for (size_t at = 0; at < text->size; at++) {
		const bool no_break = text->bytes[at] == 0xc2 && text->bytes[at + 1] == 0xa0;
		text->bytes[kept++] = no_break ? ' ' : text->bytes[at];
		at += no_break;
	}
	op_buffer_truncate(text, kept);
}

static struct op_error *open_user_table(const char *name, struct op_table_text *file)
{
	file->label = op_text_format("%s/%s", user_dir(), name);
	if (!file->label)
		return op_error_no_memory();

	/* OProfile 1.x kept a directory for each cpu type, which is no table of ours. */
	struct stat status;
	if (stat(file->label, &status) ? errno == ENOENT || errno == ENOTDIR
				       : S_ISDIR(status.st_mode))
		return op_error_sys(ENOENT, "%s", file->label);
	OP_TRY(op_file_read(AT_FDCWD, file->label, MOST_TABLE_BYTES, &file->text));
	if (strlen(op_buffer_text(&file->text)) != file->text.size)
		return op_error_suggest(op_error_new("%s is not plain text", file->label),
					"save it as UTF-8, not UTF-16");
	make_spaces_plain(&file->text);
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	if (op_text_starts_with(op_buffer_text(&file->text), byte_order_mark))
		file->next = strlen(byte_order_mark);
	return NULL;
}

struct op_error *op_table_text_open(const char *name, bool builtin_only, struct op_table_text *out)
{
	if (user_dir() && !builtin_only) {
		struct op_error *err = open_user_table(name, out);
		if (!err || err->errnum != ENOENT)
			return err;
		op_error_free(err);
	}
	for (const struct op_builtin_table *table = op_builtin_tables; table->name; table++) {
		if (strcmp(table->name, name) != 0)
			continue;
		out->builtin = true;
		op_buffer_append(&out->text, table->text, strlen(table->text));
		OP_TRY(op_buffer_check(&out->text));
		return op_text_set(&out->label, name);
	}
	struct op_error *err = op_error_new("there is no event table called %s", name);
	if (!err->errnum)
		err->errnum = ENOENT;
	return err;
}

void op_table_text_release(struct op_table_text *file)
{
	free(file->label);
	op_buffer_release(&file->text);
}

/* A comment starts at a # that begins a word. */
static char *without_comment_or_blanks(char *line)
{
	line += strspn(line, blanks);
	char *end = line;
	while (*(end += strcspn(end, "#")) && end > line && !strchr(blanks, end[-1]))
		end++;
	while (end > line && strchr(blanks, end[-1]))
		end--;
	*end = '\0';
	return line;
}

char *op_table_text_line(struct op_table_text *file)
{
	while (file->next < file->text.size) {
		char *line = (char *)file->text.bytes + file->next;
		const size_t length = strcspn(line, "\r\n");
		file->next += length + (line[length] == '\r' && line[length + 1] == '\n' ? 2 : 1);
		file->line++;
		line[length] = '\0';
		line = without_comment_or_blanks(line);
		if (*line)
			return line;
	}
	return NULL;
}

char *op_table_text_word(char **line)
{
	char *word = *line;
	char *end = word + strcspn(word, blanks);
	*line = end + strspn(end, blanks);
	if (end == word)
		return NULL;
	*end = '\0';
	return word;
}

static bool is_hidden_or_backup(const char *name)
{
	return name[0] == '.' || name[0] == '#' || op_text_ends_with(name, "~") ||
	       op_text_ends_with(name, ".bak") || op_text_ends_with(name, ".orig");
}

/* `prefix` is empty or ends with a slash, as do the names added to `dirs`. */
static struct op_error *list_dir(const char *prefix, struct op_strings *dirs,
				 struct op_strings *names)
{
	OP_AUTO_FREE char *path = op_text_format("%s/%s", user_dir(), prefix);
	DIR *dir = path ? opendir(path) : NULL;
	if (!dir)
		return op_error_suggest(op_error_sys(errno, "cannot read the event tables in %s/%s",
						     user_dir(), prefix),
					"correct or unset OPROFILE_EVENTS_DIR");
	struct op_error *err = NULL;
	for (const struct dirent *entry; !err && (entry = readdir(dir));) {
		struct stat status;
		if (is_hidden_or_backup(entry->d_name) ||
		    fstatat(dirfd(dir), entry->d_name, &status, 0))
			continue;
		if (S_ISDIR(status.st_mode))
			err = op_strings_addf(dirs, "%s%s/", prefix, entry->d_name);
		else if (S_ISREG(status.st_mode))
			err = op_strings_addf(names, "%s%s", prefix, entry->d_name);
	}
	closedir(dir);
	return err;
}

struct op_error *op_table_text_user_names(struct op_strings *names)
{
	if (!user_dir())
		return NULL;
	OP_LOCAL(op_strings) dirs = { 0 };
	OP_TRY(op_strings_add(&dirs, ""));
	for (size_t i = 0; i < dirs.count; i++) {
		OP_TRY(list_dir(dirs.items[i], &dirs, names));
		if (dirs.count + names->count > MOST_USER_ENTRIES)
			return op_error_suggest(op_error_new("%s holds too many files", user_dir()),
						"point OPROFILE_EVENTS_DIR at event tables alone");
	}
	op_strings_sort_from(names, 0);
	return NULL;
}
