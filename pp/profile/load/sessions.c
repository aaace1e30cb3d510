/* Finds the session directories that session:, archive: and --session-dir name, and reads the time
 * in them that --since and --until ask for. */
#include <errno.h>
#include <glob.h>
#include <sys/stat.h>

#include "libop/base/escape.h"
#include "libop/base/terminal.h"
#include "libop/control/client.h"
#include "libop/store/directory/reader.h"
#include "pp/profile/load/steps.h"

#define SYSTEM_SESSION_DIR "/var/lib/oprofile"
#define LOCAL_SESSION_DIR "oprofile_data"

static const struct op_read_options outline_only = { .ledger_only = true };

static bool is_directory(const char *path)
{
	struct stat status;
	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

/* Adds the directories that prefix + pattern names. Only the pattern is a glob. One that
 * matches nothing is added as it is, so that the error can name it. */
static struct op_error *expand(const char *prefix, const char *pattern, struct op_strings *paths)
{
	OP_AUTO_FREE char *plain = op_text_format("%s%s", prefix, pattern);
	OP_LOCAL(op_buffer) quoted = { 0 };
	op_escape_glob(&quoted, prefix);
	op_buffer_printf(&quoted, "%s", pattern);
	if (!plain || quoted.failed)
		return op_error_no_memory();
	if (!op_profile_spec_is_glob(pattern) || is_directory(plain))
		return op_strings_add(paths, plain);

	__attribute__((cleanup(globfree))) glob_t found = { 0 };
	const size_t before = paths->count;
	if (glob(op_buffer_text(&quoted), 0, NULL, &found) == GLOB_NOSPACE)
		return op_error_no_memory();
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (is_directory(found.gl_pathv[i]))
			OP_TRY(op_strings_add(paths, found.gl_pathv[i]));
	return paths->count > before ? NULL : op_strings_add(paths, plain);
}

static struct op_error *add_sessions(struct op_profile *profile, const struct op_profile_spec *spec,
				     const char *session_dir)
{
	OP_AUTO_FREE char *samples = op_text_format("%s/samples/", session_dir);
	if (!samples)
		return op_error_no_memory();
	if (!profile->session_dir)
		OP_TRY(op_text_set(&profile->session_dir, session_dir));

	OP_LOCAL(op_strings) paths = { 0 };
	if (!spec->values[OP_TAG_SESSION].count)
		OP_TRY(expand(samples, "current", &paths));
	OP_VEC_EACH(name, &spec->values[OP_TAG_SESSION])
		OP_TRY(expand(strchr("/.", **name) ? "" : samples, *name, &paths));
	OP_VEC_EACH(path, &paths)
		if (!op_profile_spec_matches(spec, OP_TAG_SESSION_EXCLUDE, *path) &&
		    !op_profile_spec_matches(spec, OP_TAG_SESSION_EXCLUDE,
					     op_text_base_name(*path)) &&
		    !op_strings_contain(&profile->session_paths, *path))
			OP_TRY(op_strings_add(&profile->session_paths, *path));
	return NULL;
}

static struct op_error *add_archive(struct op_profile *profile,
				    const struct op_profile_request *request, const char *archive)
{
	if (!is_directory(archive))
		return op_error_suggest(op_error_new("there is no archive at %s", archive),
					"name a directory that oparchive -o made");
	const char *given = request->options->session_dir;
	OP_AUTO_FREE char *named = op_text_format("%s/%s", archive, given ? given : "");
	OP_AUTO_FREE char *named_samples =
		op_text_format("%s/%s/samples", archive, given ? given : "");
	OP_AUTO_FREE char *usual = op_text_format("%s" SYSTEM_SESSION_DIR, archive);
	if (!named || !named_samples || !usual)
		return op_error_no_memory();
	return add_sessions(profile, request->spec,
			    given && is_directory(named_samples) ? named : usual);
}

static bool names_only_directories(const struct op_strings *sessions)
{
	OP_VEC_EACH(name, sessions)
		if (!strchr("/.", **name))
			return false;
	return sessions->count;
}

static struct op_error *locate(struct op_profile *profile, const struct op_profile_request *request)
{
	const struct op_profile_spec *spec = request->spec;
	OP_VEC_EACH(pattern, &spec->values[OP_TAG_ARCHIVE])
		OP_TRY(expand("", *pattern, &profile->internal->search.archives));
	OP_VEC_EACH(archive, &profile->internal->search.archives)
		OP_TRY(add_archive(profile, request, *archive));
	if (profile->internal->search.archives.count)
		return NULL;

	const char *given = request->options->session_dir;
	if (given && !*given)
		return op_error_suggest(op_error_new("--session-dir is empty"),
					"name the directory that holds samples/");
	if (given)
		return add_sessions(profile, spec, given);
	OP_AUTO_FREE char *found =
		is_directory(LOCAL_SESSION_DIR) ? realpath(LOCAL_SESSION_DIR, NULL) : NULL;
	if (!found) /* if the settings cannot be read, opcontrol reports that */
		op_error_free(op_control_session_dir(&found));
	const char *chosen = found ? found : SYSTEM_SESSION_DIR;
	if (!names_only_directories(&spec->values[OP_TAG_SESSION]))
		OP_TRY(op_profile_warn(profile, "Using %s/samples/ for samples directory.",
				       chosen));
	return add_sessions(profile, spec, chosen);
}

/* A session that was named and is not there is an error: the others alone would mislead. */
static struct op_error *read_all(const struct op_profile *profile,
				 const struct op_read_options *options, struct op_session *session,
				 struct op_strings *warnings)
{
	const struct op_strings *paths = &profile->session_paths;
	OP_SCOPED(op_error) err = op_session_read_all(session, paths, options, warnings);
	if (!err || (err->errnum != ENOENT && err->errnum != ENOTDIR))
		return OP_MOVE(err);
	OP_VEC_EACH(path, paths) {
		OP_LOCAL(op_session) outline = { 0 };
		OP_SCOPED(op_error) own = op_session_read(&outline, *path, &outline_only, warnings);
		if (own && (own->errnum == ENOENT || own->errnum == ENOTDIR))
			return op_explain_no_session(profile, *path);
	}
	return OP_MOVE(err);
}

/* A part of the window that is less than its span. */
struct edge {
	struct op_uuid recording;
	uint64_t start_ns, end_ns;
};

struct lead_in {
	struct op_uuid key; /* the recording's */
	struct op_span span;
};

/* What the reader's questions are answered from. */
struct choice {
	const struct op_window *window;
	bool all_timeline;

	OP_VEC(struct edge) edges;
	OP_VEC(struct lead_in) lead_ins;
	bool any_undated;
};

static void choice_release(struct choice *choice)
{
	op_vec_release(&choice->edges);
	op_vec_release(&choice->lead_ins);
}

static struct op_window_range range_of(const struct choice *choice, const struct op_span *span,
				       const struct op_recording *recording)
{
	return op_window_range(choice->window, (struct op_clock){ span, recording });
}

static bool takes_span(const struct op_span *span, const struct op_recording *recording,
		       void *choice)
{
	return op_window_overlaps(range_of(choice, span, recording), span->start_boot_ns,
				  span->end_boot_ns);
}

static bool is_edge(const struct op_span *span, const struct op_recording *recording, void *choice)
{
	const struct op_window_range range = range_of(choice, span, recording);
	return range.since_ns > span->start_boot_ns || range.until_ns < span->end_boot_ns;
}

static bool takes_time(const struct op_span *span, const struct op_recording *recording,
		       uint64_t start_ns, uint64_t end_ns, void *argument)
{
	const struct choice *choice = argument;
	OP_VEC_EACH(edge, &choice->edges)
		if (!memcmp(&edge->recording, &recording->uuid, sizeof edge->recording) &&
		    end_ns >= edge->start_ns && start_ns <= edge->end_ns)
			return true;
	return choice->all_timeline &&
	       op_window_overlaps(range_of(choice, span, recording), start_ns, end_ns);
}

/* A mark saves the time before it even if the session was saved or reset meanwhile. No count has
 * those samples, so only a window that starts from a mark reaches them. */
static struct op_error *find_lead_in(const struct op_session *outline, uint32_t id,
				     struct choice *choice)
{
	const struct op_span *first = op_first_span(outline, id);
	const struct op_recording *recording = &outline->recordings.items[id];
	if (!first)
		return NULL;
	struct op_span span = *first;
	span.first_sequence = span.last_sequence = OP_LEAD_IN_SEQUENCE;
	span.end_boot_ns = 0;
	OP_VEC_EACH(in, &outline->timeline.intervals)
		if (outline->spans.items[in->span].recording == id &&
		    in->start_ns < first->start_boot_ns) {
			span.start_boot_ns = OP_MIN(span.start_boot_ns, in->start_ns);
			span.end_boot_ns =
				OP_MIN(first->start_boot_ns, OP_MAX(span.end_boot_ns, in->end_ns));
		}
	if (!span.end_boot_ns || !takes_span(&span, recording, choice))
		return NULL;
	const struct edge edge = { recording->uuid, span.start_boot_ns, span.end_boot_ns };
	OP_TRY(op_vec_push(&choice->edges, edge));
	return op_vec_push(&choice->lead_ins, (struct lead_in){ recording->uuid, span });
}

static struct op_error *add_lead_ins(const struct choice *choice, struct op_session *session)
{
	OP_VEC_EACH(lead_in, &choice->lead_ins) {
		const struct op_recording_id *row =
			op_table_find(&session->recording_ids, &lead_in->key);
		if (!row)
			continue;
		struct op_span span = lead_in->span;
		span.recording = op_table_id(&session->recording_ids, row);
		uint32_t id;
		OP_TRY(op_session_add_span(session, &span, &id));
	}
	return NULL;
}

static struct op_error *anchor_window(const struct op_profile *profile, struct choice *choice)
{
	struct op_window *window = &profile->internal->window;
	const bool needs_marks = choice->all_timeline || window->since.kind == OP_MOMENT_MARK ||
				 window->until.kind == OP_MOMENT_MARK;
	const struct op_read_options options = { .ledger_only = true,
						 .timeline = needs_marks ? OP_TIMELINE_OUTLINE
									 : OP_TIMELINE_NONE };
	OP_LOCAL(op_session) outline = { 0 };
	OP_LOCAL(op_strings) said_later = { 0 };
	OP_TRY(read_all(profile, &options, &outline, &said_later));
	const bool from_mark = window->since.kind == OP_MOMENT_MARK;
	OP_TRY(op_window_anchor(window, &outline));
	for (uint32_t id = 0; from_mark && id < outline.recordings.count; id++)
		OP_TRY(find_lead_in(&outline, id, choice));
	bool any = !outline.spans.count || choice->lead_ins.count;
	OP_VEC_EACH(span, &outline.spans) {
		const struct op_recording *recording = &outline.recordings.items[span->recording];
		const struct op_window_range range = range_of(choice, span, recording);
		choice->any_undated |= range.undated;
		if (!takes_span(span, recording, choice))
			continue;
		any = true;
		const struct edge edge = { recording->uuid,
					   OP_MAX(range.since_ns, span->start_boot_ns),
					   OP_MIN(range.until_ns, span->end_boot_ns) };
		if (is_edge(span, recording, choice))
			OP_TRY(op_vec_push(&choice->edges, edge));
	}
	if (any)
		return NULL;

	OP_LOCAL(op_buffer) covered = { 0 };
	op_describe_session_time(&outline, false, &covered);
	return op_error_suggest(
		op_error_new("No sample found: 0 samples in that time; the session runs %s",
			     op_buffer_text(&covered)),
		choice->any_undated
			? "the clock was not set, or perf record had no -k mono: give a time since "
			  "the start or since boot, as in --since=+2s or boot+90s"
			: "widen --since and --until");
}

static struct op_error *check_thread_ids(const struct op_profile *profile,
					 const struct op_profile_request *request)
{
	if (request->ledger_only || !op_request_has_thread_ids(request))
		return NULL;
	const struct op_read_options options = { .ledger_only = true };
	OP_LOCAL(op_session) outline = { 0 };
	OP_LOCAL(op_strings) said_later = { 0 };
	OP_TRY(read_all(profile, &options, &outline, &said_later));
	OP_VEC_EACH(recording, &outline.recordings)
		if (recording->separate & OP_SEPARATE_THREAD)
			return NULL;
	profile->internal->wants_thread_ids = true;
	return NULL;
}

/* If a daemon is writing to the session, has it dump, or warns that it cannot. */
static struct op_error *refresh(const struct op_profile *profile, const char *session_path)
{
	static const char live[] = "/samples/current";
	OP_AUTO_FREE char *dir = realpath(session_path, NULL);
	if (op_text_ends_with(session_path, live))
		OP_TRY(op_text_set(&dir, session_path));
	if (!dir || !op_text_ends_with(dir, live))
		return NULL;
	dir[strlen(dir) - strlen(live)] = '\0';

	OP_SCOPED(op_error) err = op_control_refresh(*dir ? dir : "/");
	if (!err)
		return NULL;
	return op_profile_warn(profile, "warning: the latest samples may be missing: %s%s%s",
			       err->cause, err->remedy ? "; " : "", err->remedy ? err->remedy : "");
}

struct op_error *op_load_sessions(struct op_profile *profile,
				  const struct op_profile_request *request)
{
	struct op_window *window = &profile->internal->window;
	OP_TRY(op_window_parse(request->options->since, request->options->until, window));
	profile->windowed = window->since.kind || window->until.kind;
	OP_TRY(locate(profile, request));
	if (!profile->session_paths.count)
		return op_error_suggest(op_error_new(OP_TOO_STRICT),
					"session-exclude: leaves no session; add session:'*' to "
					"start from all of them");
	OP_VEC_EACH(path, &profile->session_paths) {
		OP_TRY(refresh(profile, *path));
		if (profile->internal->verbose & OP_VERBOSE_SESSIONS)
			OP_TRY(op_profile_warn(profile, "Reading %s", *path));
	}
	op_progress_step("Reading the session");
	OP_TRY(check_thread_ids(profile, request));
	OP_LOCAL(choice) choice = { .window = window,
				    .all_timeline = request->timeline ||
						    profile->internal->wants_thread_ids };
	if (profile->windowed)
		OP_TRY(anchor_window(profile, &choice));

	const bool timeline = choice.all_timeline || choice.edges.count;
	const bool only_marks = request->ledger_only && !choice.edges.count;
	const struct op_read_options options = {
		.ledger_only = request->ledger_only && request->timeline,
		.stacks = request->stacks,
		.branches = request->branches,
		.by_span = request->by_span,
		.timeline = !timeline    ? OP_TIMELINE_NONE
			    : only_marks ? OP_TIMELINE_OUTLINE
					 : OP_TIMELINE_SAMPLES,
		.waits = timeline && !only_marks,
		.take_span = profile->windowed ? takes_span : NULL,
		.keep_apart = profile->windowed ? is_edge : NULL,
		.take_time = profile->windowed ? takes_time : NULL,
		.argument = &choice,
	};
	OP_LOCAL(op_strings) warnings = { 0 };
	OP_TRY(read_all(profile, &options, op_profile_session(profile), &warnings));
	OP_TRY(add_lead_ins(&choice, op_profile_session(profile)));
	if (!profile->windowed)
		OP_TRY(op_window_anchor(window, op_profile_session(profile)));
	op_profile_update(profile);
	OP_VEC_EACH(warning, &warnings)
		OP_TRY(op_profile_warn(profile, "warning: %s", *warning));
	OP_VEC_EACH(note, &window->notes)
		OP_TRY(op_profile_warn(profile, "%s", *note));
	if (choice.any_undated)
		return op_profile_warn(profile,
				       "warning: samples taken while the clock was not set "
				       "cannot be placed in time, and are left out.");
	return NULL;
}
