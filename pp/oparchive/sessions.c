#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/cli.h"
#include "libop/base/escape.h"
#include "libop/base/file.h"
#include "libop/base/terminal.h"
#include "libop/model/flush_ranges.h"
#include "libop/store/directory/reader.h"
#include "libop/store/store.h"
#include "pp/oparchive/pack.h"
#include "pp/output/confine.h"

#define SAMPLES OP_ARCHIVE_SESSION_DIR "/samples"

struct op_error *op_pack_list(const char *path)
{
	OP_LOCAL(op_buffer) line = { 0 };
	op_escape_text(&line, path);
	op_progress_end();
	puts(op_buffer_text(&line));
	return op_buffer_check(&line);
}

/* Whether the newer session has every flush of the older, with none of them damaged or folded
 * since. False if either cannot be read, so that the older is kept. */
static bool supersedes(const char *newer_path, const char *older_path)
{
	OP_LOCAL(op_session) older = { 0 };
	OP_LOCAL(op_session) newer = { 0 };
	OP_LOCAL(op_flush_ranges) held = { 0 };
	OP_SCOPED(op_error) err = op_session_read(
		&older, older_path, &(struct op_read_options){ .ledger_only = true }, NULL);
	if (err && err->errnum == ENOENT)
		return true;
	if (!err)
		err = op_session_read(&newer, newer_path,
				      &(struct op_read_options){ .stacks = true }, NULL);
	for (size_t i = 0; !err && i < newer.spans.count; i++)
		err = op_flush_ranges_add(&held, op_flush_range_of(&newer, &newer.spans.items[i]),
					  0);
	if (err)
		return false;
	op_flush_ranges_sort(&held);
	OP_VEC_EACH(span, &older.spans) {
		const struct op_flush_range range = op_flush_range_of(&older, span);
		if (!op_flush_ranges_cover(&held, &range))
			return false;
	}
	static const enum op_ledger_item degradations[] = { OP_LEDGER_LOST_DAMAGE, OP_LEDGER_FOLDED,
							    OP_LEDGER_FOLDED_THREADS,
							    OP_LEDGER_FOLDED_STACKS,
							    OP_LEDGER_FOLDED_NAMES };
	for (size_t i = 0; i < OP_COUNT_OF(degradations); i++)
		if (op_session_ledger_total(&newer, degradations[i]) >
		    op_session_ledger_total(&older, degradations[i]))
			return false;
	return true;
}

/* Frees the name of a session, by giving it the first free one of NAME.1, NAME.2 and so on. */
static struct op_error *set_aside(const char *copy)
{
	for (unsigned number = 1;; number++) {
		OP_AUTO_FREE char *aside = op_text_format("%s.%u", copy, number);
		struct stat status;
		if (!aside)
			return op_error_no_memory();
		if (!lstat(aside, &status))
			continue;
		OP_TRY(op_store_move(copy, aside));
		op_cli_say("oparchive: the archive's earlier session:%s is now session:%s",
			   op_text_base_name(copy), op_text_base_name(aside));
		return NULL;
	}
}

/* An earlier copy gives up its name only once the new one is whole, and is discarded only if the
 * new one holds all of it. */
static struct op_error *add_session(const char *path, const char *copy)
{
	const char *name = op_text_base_name(copy);
	OP_AUTO_FREE char *draft =
		op_text_format("%.*s.oparchive-%ld", (int)(name - copy), copy, (long)getpid());
	struct stat status;
	if (!draft)
		return op_error_no_memory();
	if (lstat(copy, &status))
		return op_store_copy(path, copy);
	if (!S_ISDIR(status.st_mode) || !lstat(draft, &status))
		return op_error_suggest(op_error_new("%s is in the way of the session", copy),
					"give --output-directory a new directory");

	OP_TRY(op_store_copy(path, draft));
	struct op_error *err = supersedes(draft, copy) ? op_store_discard(copy) : set_aside(copy);
	if (err)
		op_error_free(op_store_discard(draft));
	return err ? err : op_store_move(draft, copy);
}

static struct op_error *copy_session(const struct op_profile *profile, const char *path,
				     const char *archive, struct op_strings *copies)
{
	OP_AUTO_FREE char *real = realpath(path, NULL);
	if (!real)
		return op_error_sys(errno, "cannot read %s", path);
	OP_AUTO_FREE char *copy = op_text_format("%s%s/" SAMPLES "/%s", *archive == '/' ? "" : "./",
						 archive, op_text_base_name(real));
	if (!copy)
		return op_error_no_memory();
	if (op_strings_contain(copies, copy))
		return op_error_suggest(
			op_error_new("two of the sessions are called %s", op_text_base_name(real)),
			"archive them one at a time, to different directories");
	struct stat status;
	const bool exists = !stat(copy, &status);
	OP_VEC_EACH(original, &profile->session_paths)
		if (exists && op_file_is_at(*original, &status))
			return op_error_suggest(
				op_error_new("%s would be archived onto itself", copy),
				"give --output-directory another directory");
	OP_TRY(add_session(path, copy));
	return op_strings_add(copies, copy);
}

static struct op_error *copy_extra(const struct op_profile *profile,
				   const struct op_archive *output, const char *name)
{
	OP_AUTO_FREE char *path = op_text_format("%s/%s", profile->session_dir, name);
	OP_AUTO_FREE char *target = op_text_format(OP_ARCHIVE_SESSION_DIR "/%s", name);
	struct stat status;
	if (!path || !target)
		return op_error_no_memory();
	/* Not through a link: in a session from elsewhere it could name any of the user's files. */
	if (lstat(path, &status) || !S_ISREG(status.st_mode) || access(path, R_OK))
		return NULL;
	return output ? op_archive_replace(output, path, target) : op_pack_list(path);
}

struct op_error *op_pack_sessions(const struct op_profile *profile, const struct op_archive *output,
				  struct op_strings *copies)
{
	OP_AUTO_CLOSE int fd = -1;
	if (output)
		OP_TRY(op_confine_open_directory(output->fd, output->path, SAMPLES, strlen(SAMPLES),
						 &fd));
	OP_VEC_EACH(path, &profile->session_paths)
		OP_TRY(output ? copy_session(profile, *path, output->path, copies)
			      : op_pack_list(*path));
	OP_TRY(copy_extra(profile, output, "abi"));
	return copy_extra(profile, output, "samples/oprofiled.log");
}
