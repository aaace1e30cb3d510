/* opimport: adds perf.data recordings and other sessions to a session. See opimport(1). */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/terminal.h"
#include "libop/control/client.h"
#include "libop/control/values.h"
#include "libop/store/import.h"
#include "pp/import/file/container.h"
#include "pp/import/perf_data.h"

#define DEFAULT_SESSION_DIR "oprofile_data"
#define OPROFILE_1_MAGIC "DAE\n"
#define MOST_SAMPLE_FILE_BYTES (1 << 30)

struct options {
	char *session_dir, *separate, *itrace, *waits;
	struct op_search search;
	int list_trace;
	char *abi, *output;
	struct op_strings inputs;
};

static void options_release(struct options *options)
{
	free(options->session_dir);
	free(options->separate);
	free(options->itrace);
	free(options->waits);
	op_search_release(&options->search);
	free(options->abi);
	free(options->output);
	op_strings_release(&options->inputs);
}

struct destination {
	struct op_import *import;
	bool has_any; /* flush or session */
};

static struct op_error *keep_flush(void *argument, const struct op_session *flush)
{
	struct destination *destination = argument;
	destination->has_any = true;
	return op_import_add_flush(destination->import, flush);
}

static bool is_directory(const char *path)
{
	struct stat status;
	return strcmp(path, "-") != 0 && !stat(path, &status) && S_ISDIR(status.st_mode);
}

/* With --kcore or --threads, perf makes a directory and puts its recording in `data`. The caller
 * frees that file's path. NULL for any other source. */
static char *recording_inside(const char *given)
{
	OP_AUTO_FREE char *path = is_directory(given) ? op_text_format("%s/data", given) : NULL;
	char magic[sizeof "PERFILE2"];
	return path && op_file_first_line(path, magic, sizeof magic) && op_perf_is_magic(magic)
		       ? OP_MOVE(path)
		       : NULL;
}

static struct op_error *add_recording(const struct op_perf_import *how, const char *given)
{
	OP_AUTO_FREE char *inside = recording_inside(given);
	const char *path = inside ? inside : given;
	OP_LOCAL(op_strings) warnings = { 0 };
	OP_LOCAL(op_input) input = { .fd = -1 };
	struct op_error *err = op_input_open(&input, path);
	if (!err)
		err = op_perf_data_import(&input, how, &warnings);
	OP_TRY(op_error_within(err, "%s", input.name));
	OP_VEC_EACH(warning, &warnings)
		op_cli_say("warning: %s: %s", input.name, *warning);
	return NULL;
}

/* A session directory, its `samples`, one session in that, or an archive. */
static struct op_error *add_session(struct op_import *import, const char *path)
{
	static const char *const below[] = { "/samples/current", "/current",
					     "/var/lib/oprofile/samples/current", "" };
	OP_SCOPED(op_error) stale = op_control_refresh(path);
	if (stale)
		op_cli_say("warning: %s may lack its latest samples: %s", path, stale->cause);
	op_progress_step("Reading %s", path);
	for (size_t i = 0;; i++) {
		OP_AUTO_FREE char *session = op_text_format("%s%s", path, below[i]);
		if (!session)
			return op_error_no_memory();
		if (*below[i] && !is_directory(session))
			continue;
		OP_AUTO_FREE char *earlier = op_text_format("%s.1", session);
		if (*below[i] && earlier && is_directory(earlier))
			op_cli_say(
				"warning: only %s is imported; name %s, and any like it, for the "
				"earlier recordings",
				session, earlier);
		return op_import_add_session(import, session);
	}
}

static void summarise(const struct op_import_result *result, bool any_recording,
		      const char *session_dir)
{
	if (!result->spans_offered && !any_recording)
		op_cli_say("opimport: nothing new: no samples had been written there");
	else if (!result->spans_added && any_recording)
		op_cli_say(
			"opimport: nothing new: %s already holds this recording, as it was first "
			"imported; for another --separate or --itrace, or with more binaries, "
			"give a new --session-dir",
			session_dir);
	else if (!result->spans_added)
		op_cli_say("opimport: nothing new: %s already holds these samples", session_dir);
	else
		op_cli_say("opimport: %" PRIu64 " samples added, %" PRIu64 " in all; next: "
			   "opreport --session-dir=%s -l",
			   result->samples_after -
				   OP_MIN(result->samples_before, result->samples_after),
			   result->samples_after, session_dir);
}

static struct op_error *list_trace(const struct options *options)
{
	const struct op_perf_import how = { .listing = stdout };
	OP_VEC_EACH(given, &options->inputs)
		OP_TRY(add_recording(&how, *given));
	return NULL;
}

/* It has the limits of the recorders' option. */
static struct op_error *parse_threshold(const char *text, uint64_t *threshold_ns)
{
	const struct op_setting *setting = op_setting_table;
	while (!setting->option || strcmp(setting->option, "waits") != 0)
		setting++;
	uint64_t ms;
	OP_TRY(op_value_duration.parse(setting, text, &ms));
	*threshold_ns = ms * OP_MILLISECOND_NS;
	return NULL;
}

static struct op_error *import_all(const struct options *options)
{
	const char *session_dir = options->session_dir ? options->session_dir : DEFAULT_SESSION_DIR;
	if (!*session_dir)
		return op_error_suggest(op_error_new("--session-dir is empty"),
					"name the directory that is to hold samples/");
	uint64_t separate = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL;
	if (options->separate)
		OP_TRY(op_error_within(
			op_value_separation.parse(NULL, options->separate, &separate),
			"--separate"));
	uint64_t threshold_ns = 0;
	if (options->waits)
		OP_TRY(op_error_within(parse_threshold(options->waits, &threshold_ns), "--waits"));
	struct op_itrace itrace = { 0 };
	if (options->itrace)
		OP_TRY(op_error_within(op_itrace_parse(options->itrace, &itrace), "--itrace"));
	OP_AUTO_FREE char *current = op_text_format("%s/samples/current", session_dir);
	if (!current)
		return op_error_no_memory();

	OP_SCOPED(op_import) import = NULL;
	OP_TRY(op_import_begin(current, &(struct op_store_options){ 0 }, &import));
	struct destination destination = { .import = import };
	const struct op_perf_import how = { .separate = (uint32_t)separate,
					    .keep = keep_flush,
					    .argument = &destination,
					    .itrace = itrace,
					    .wait_threshold_ns = threshold_ns,
					    .search = &options->search,
					    .may_be_empty = options->inputs.count > 1 };
	bool any_recording = false;
	OP_VEC_EACH(given, &options->inputs) {
		OP_AUTO_FREE char *inside = recording_inside(*given);
		const bool session = !inside && is_directory(*given);
		any_recording |= !session;
		destination.has_any |= session;
		OP_TRY(session ? add_session(import, *given) : add_recording(&how, *given));
	}
	if (!destination.has_any)
		return op_error_suggest(op_error_new("the recordings hold 0 samples"),
					"record for longer, or at a higher frequency");

	struct op_import_result result;
	OP_LOCAL(op_strings) warnings = { 0 };
	op_progress_step("Writing the session");
	OP_TRY(op_import_commit(import, &result, &warnings));
	OP_VEC_EACH(warning, &warnings)
		op_cli_say("warning: %s", *warning);
	summarise(&result, any_recording, session_dir);
	return NULL;
}

/* OProfile's opimport converted one sample file to the host's ABI, and scripts run it on each file
 * of a tree. Our files are the same on every machine, so for them it is a copy. */
static struct op_error *import_by_file(const char *abi, const char *from, const char *to)
{
	if (access(abi, R_OK))
		return op_error_suggest(op_error_sys(errno, "cannot read %s", abi),
					"copy the file abi from the board's session directory");
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_file_read(AT_FDCWD, from, MOST_SAMPLE_FILE_BYTES, &bytes));
	if (op_text_starts_with(op_buffer_text(&bytes), OPROFILE_1_MAGIC))
		return op_error_suggest(op_error_new("%s is in OProfile's old binary format", from),
					"read it with the OProfile that wrote it, or record again");

	OP_LOCAL(op_buffer) there = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, to, MOST_SAMPLE_FILE_BYTES, &there);
	if (err && err->errnum != ENOENT)
		return OP_MOVE(err);
	if (!there.size)
		return op_file_replace(to, to, 0640, &bytes);
	if (there.size == bytes.size && !memcmp(there.bytes, bytes.bytes, bytes.size))
		return NULL;
	return op_error_suggest(
		op_error_new("%s holds other samples, and was left as it is", to),
		"add whole sessions instead: opimport --session-dir=DIR SESSION...");
}

static struct op_error *run(const struct options *options)
{
	const bool by_file = options->abi || options->output;
	if (by_file && (!options->abi || !options->output || options->inputs.count != 1 ||
			options->session_dir))
		return op_error_suggest(
			op_error_new("--abi and --output go together, with one file"),
			"to make a session, run opimport --session-dir=DIR FILE...");
	if (by_file)
		return import_by_file(options->abi, options->inputs.items[0], options->output);
	if (!options->inputs.count)
		return op_error_suggest(
			op_error_new("nothing to import"),
			"name a perf.data file, a session directory, or - for a pipe");
	return options->list_trace ? list_trace(options) : import_all(options);
}

int main(int argc, const char **argv)
{
	op_progress_begin();
	OP_LOCAL(options) options = { 0 };
	const struct poptOption table[] = {
		{ "session-dir", '\0', POPT_ARG_STRING, &options.session_dir, 0,
		  "add to the current session there (default ./" DEFAULT_SESSION_DIR ")", "DIR" },
		{ "separate", '\0', POPT_ARG_STRING, &options.separate, 0,
		  "keep apart, in a perf.data: none, lib, kernel (default), thread, cpu, all",
		  "LIST" },
		{ "waits", '\0', POPT_ARG_STRING, &options.waits, 0,
		  "keep every wait of this length, and sample the rest (default 10ms)", "TIME" },
		{ "itrace", '\0', POPT_ARG_STRING, &options.itrace, 0,
		  "sample CoreSight trace, as perf does, instead of counting all of it", "iNil" },
		OP_SEARCH_OPTIONS(&options.search),
		{ "list-trace", '\0', POPT_ARG_NONE, &options.list_trace, 0,
		  "print the trace units and their packets, and import nothing", NULL },
		{ "abi", 'a', POPT_ARG_STRING, &options.abi, 0, "old form: the board's abi file",
		  "FILE" },
		{ "output", 'o', POPT_ARG_STRING, &options.output, 0,
		  "old form: copy one sample file to FILE", "FILE" },
		{ "force", 'f', POPT_ARG_NONE, NULL, 0, "accepted and ignored", NULL },
		{ "verbose", 'V', POPT_ARG_NONE, NULL, 0, "accepted and ignored", NULL },
		POPT_TABLEEND
	};
	const struct op_cli cli = { .program = "opimport",
				    .arguments = "[OPTION...] PERF.DATA|SESSION|-...",
				    .table = table };
	bool answered = false;
	struct op_error *err = op_cli_parse(&cli, argc, argv, &options.inputs, &answered);
	return op_cli_finish(cli.program, err || answered ? err : run(&options));
}
