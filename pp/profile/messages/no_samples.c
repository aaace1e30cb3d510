/* The errors for a command line that finds no samples. Each guesses the likeliest mistake, and says
 * what to write instead. */
#include <dirent.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "libop/store/directory/directory.h"
#include "libop/store/store.h"
#include "pp/profile/internal.h"
#include "pp/profile/messages/warnings.h"

enum {
	MOST_CHOICES = 12
};

static bool holds(const char *directory, const char *name)
{
	OP_AUTO_FREE char *path = op_text_format("%s/%s", directory, name);
	return path && !access(path, F_OK);
}

static struct op_error *suggest_one_of(struct op_error *err, const char *tag,
				       const struct op_strings *values)
{
	OP_LOCAL(op_buffer) list = { 0 };
	for (size_t i = 0; i < OP_MIN(values->count, MOST_CHOICES); i++)
		op_buffer_printf(&list, "%s%s%s", i ? ", " : "", tag, values->items[i]);
	return op_error_suggest(err, "choose from %s%s", op_buffer_text(&list),
				values->count > MOST_CHOICES ? " and more" : "");
}

/* Adds the names of the sessions in a directory, as far as they can be had. */
static void list_sessions(const char *samples, struct op_strings *names)
{
	struct dirent **entries = NULL;
	const int count = scandir(samples, &entries, NULL, alphasort);
	for (int i = 0; i < count; i++) {
		OP_AUTO_FREE struct dirent *entry = entries[i];
		OP_AUTO_FREE char *path = op_text_format("%s/%s", samples, entry->d_name);
		if (path && *entry->d_name != '.' && holds(path, OP_MANIFEST_NAME))
			op_error_free(op_strings_add(names, entry->d_name));
	}
	free(entries);
}

struct op_error *op_explain_no_session(const struct op_profile *profile, const char *path)
{
	struct op_error *err = op_error_new("No sample found: there is no session at %s", path);
	const char *given = profile->session_dir;
	const char *lead = strchr("/.", *given) ? "" : "./";
	OP_AUTO_FREE char *samples = op_text_format("%s/samples/", given);
	if (samples && op_text_starts_with(path, samples)) {
		struct stat status;
		if (!stat(given, &status) && S_ISREG(status.st_mode))
			return op_error_suggest(err,
						"%s is a file: unpack it if it is an archive, or "
						"give a perf.data to opimport",
						given);
		if (holds(given, OP_MANIFEST_NAME))
			return op_error_suggest(err,
						"%s is one session: write session:%s%s instead "
						"of --session-dir",
						given, lead, given);
		if (holds(given, "current/" OP_MANIFEST_NAME))
			return op_error_suggest(err,
						"write session:%s%s/current instead of "
						"--session-dir",
						lead, given);
		OP_LOCAL(op_strings) names = { 0 };
		list_sessions(samples, &names);
		if (names.count)
			return suggest_one_of(err, "session:", &names);
	}
	return op_error_suggest(err,
				"record one with opcontrol --start or operf, or say where it is "
				"with --session-dir=DIR or session:NAME");
}

struct op_error *op_explain_empty_session(const struct op_profile *profile)
{
	const char *path = profile->session_paths.items[0];
	OP_VEC_EACH(recording, &profile->recordings)
		OP_VEC_EACH(note, &recording->notes)
			OP_TRY(op_profile_warn(profile, "Note: %s", *note));

	const struct op_ledger_entry *worst = NULL;
	OP_VEC_EACH(entry, &profile->ledger)
		if ((op_ledger_is_loss(entry->item) || op_ledger_is_filter(entry->item)) &&
		    entry->value > (worst ? worst->value : 0))
			worst = entry;
	struct op_error *err = NULL;
	if (worst)
		err = op_error_suggest(
			op_error_new("%" PRIu64 " were %s: %s", worst->value,
				     op_ledger_is_loss(worst->item) ? "lost" : "left out",
				     worst->label),
			"opreport --stats accounts for every sample");
	else if (profile->windowed && profile->spans.count)
		err = op_error_suggest(op_error_new("nothing was sampled in those %.3f s",
						    op_profile_seconds(profile)),
				       "widen --since and --until");
	else if (profile->spans.count)
		err = op_error_suggest(
			op_error_new("no event reached its count in the %.3f s that were recorded",
				     op_profile_seconds(profile)),
			"record for longer, or sample more often with a lower count");
	else if (op_store_is_unfinished(path))
		err = op_error_suggest(
			op_error_new("its recorder was cut off before it had written any"),
			"record again; a shorter --flush-interval loses less to a kill");
	else
		err = op_error_suggest(
			op_error_new("nothing has been recorded since it was made or reset"),
			"run opcontrol --start, and then the workload");
	return op_error_within(err, "No sample found: %s has 0 samples", path);
}

/* Whether the specification chooses by a label that needs this separation, and nothing has one. */
static bool lacks_separation(const struct op_profile *profile, const struct op_profile_spec *spec,
			     enum op_separate separate)
{
	const uint32_t keys = op_label_keys_separated_by(separate);
	OP_VEC_EACH(context, &profile->contexts)
		if (op_labels_keys(profile->labels, context->labels) & keys)
			return false;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if ((keys & OP_LABEL_BIT(key)) && spec->values[OP_TAG_OF_LABEL(key)].count)
			return true;
	return false;
}

/* The first key of a name by which the specification chooses, and that matches no context; or
 * OP_NONE. */
static uint32_t find_unmatched_name(const struct op_profile *profile,
				    const struct op_profile_spec *spec)
{
	uint32_t refused = OP_ALL_LABELS;
	OP_VEC_EACH(context, &profile->contexts)
		refused &= op_profile_spec_refused_labels(spec, profile->labels, context->labels);
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if ((refused & OP_LABEL_BIT(key)) && op_label_types[key].is_text)
			return key;
	return OP_NONE;
}

/* Writes the term for a command or thread whose name is the last part of one of these paths. A
 * script, for one, is no image. */
static bool write_name_meant(const struct op_profile *profile, const struct op_strings *paths,
			     struct op_buffer *term)
{
	static const uint32_t keys[] = { OP_LABEL_COMMAND, OP_LABEL_THREAD };
	OP_VEC_EACH(path, paths)
		for (size_t i = 0; i < OP_COUNT_OF(keys); i++)
			OP_VEC_EACH(context, &profile->contexts) {
				struct op_label name;
				if (op_labels_find(profile->labels, context->labels, keys[i],
						   &name) &&
				    !strcmp(name.text, op_text_base_name(*path))) {
					op_profile_spec_write_term(&name, term);
					return true;
				}
			}
	return false;
}

static bool has_image_named(const struct op_profile *profile, const struct op_strings *paths)
{
	OP_VEC_EACH(path, paths)
		OP_VEC_EACH(image, &profile->images)
			if (!strcmp(op_text_base_name(image->full), op_text_base_name(*path)))
				return true;
	return false;
}

struct op_error *op_explain_empty_choice(const struct op_profile *profile,
					 const struct op_profile_spec *spec)
{
	struct op_error *err = op_error_new(OP_TOO_STRICT);
	if (lacks_separation(profile, spec, OP_SEPARATE_CPU))
		return op_error_suggest(err, "cpu: needs a recording made with --separate=cpu");
	if (lacks_separation(profile, spec, OP_SEPARATE_THREAD))
		return op_error_suggest(
			err, "tgid: and tid: need a recording made with --separate=thread");
	const uint32_t key = find_unmatched_name(profile, spec);
	OP_LOCAL(op_buffer) term = { 0 };
	if (key != OP_NONE) {
		const char *name = op_label_types[key].name;
		if ((key == OP_LABEL_COMMAND || key == OP_LABEL_THREAD) &&
		    write_name_meant(profile, &spec->values[OP_TAG_OF_LABEL(key)], &term))
			return op_error_suggest(err, "no %s matches, but there is %s", name,
						op_buffer_text(&term));
		if (profile->recorded_labels & OP_LABEL_BIT(key))
			return op_error_suggest(err, "no %s matches; opreport --by=%s lists them",
						name, name);
		return op_error_suggest(err, "the session has no %s for its samples: %s", name,
					op_label_recording_advice(key));
	}
	OP_LOCAL(op_strings) events = { 0 };
	bool has_event = !spec->values[OP_TAG_EVENT].count;
	OP_VEC_EACH(event, &op_profile_session(profile)->events) {
		has_event |= op_profile_spec_matches(spec, OP_TAG_EVENT, event->name);
		op_error_free(op_strings_add_once(&events, event->name));
	}
	if (!has_event)
		return suggest_one_of(err, "event:", &events);
	OP_VEC_EACH(value, &spec->values[OP_TAG_BINARY])
		if (holds(*value, "samples"))
			return op_error_suggest(err,
						"to read the samples in %s, write --session-dir=%s",
						*value, *value);
	if (!has_image_named(profile, &spec->values[OP_TAG_BINARY]) &&
	    write_name_meant(profile, &spec->values[OP_TAG_BINARY], &term))
		return op_error_suggest(err, "no binary matches, but there is %s",
					op_buffer_text(&term));
	for (enum op_tag tag = OP_TAG_BINARY; tag <= OP_TAG_LIB_IMAGE; tag++)
		OP_VEC_EACH(value, &spec->values[tag])
			if (!strpbrk(*value, "/*") && (access(*value, F_OK) || holds(*value, ".")))
				return op_error_suggest(err,
							"a file name is not searched for: give its "
							"path, or the glob '*/%s'",
							*value);
	return op_error_suggest(err, "opreport -f without a specification lists what was sampled");
}
