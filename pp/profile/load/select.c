/* Applies a profile specification: drops the counts, stacks and branches whose event, labels or
 * image it does not choose. Each image and context is matched once, and rows then look that up. */
#include <inttypes.h>
#include <limits.h>

#include "pp/profile/load/steps.h"

struct selection {
	const struct op_profile *profile;
	const struct op_profile_request *request;
	const uint8_t *image_matches; /* by image: a bit for each tag that names it */
	const bool *context_allowed;
	const uint32_t *refused_labels; /* by context: a mask of the keys that do not match */

	/* What was chosen, from which is_in_doubt() judges the folded samples that were not. */
	uint64_t samples;
	bool *programs;         /* by image: those with chosen samples */
	bool any_program_named; /* a program that was not folded has lost no samples */
};

/* The other ways in which the recorder may have spelled a path that the user typed. */
static struct op_error *add_spellings(const char *value, const char *root, struct op_strings *out)
{
	OP_TRY(op_strings_add(out, value));
	char path[PATH_MAX];
	if (value[0] != '/' && value[0] != '*' && getcwd(path, sizeof path))
		OP_TRY(op_strings_addf(out, "%s/%s", strcmp(path, "/") ? path : "",
				       value + (op_text_starts_with(value, "./") ? 2 : 0)));
	if (!realpath(value, path))
		return NULL;
	OP_TRY(op_strings_add(out, path));
	char real_root[PATH_MAX];
	if (root && realpath(root, real_root) && op_text_starts_with(path, real_root) &&
	    path[strlen(real_root)] == '/')
		return op_strings_add(out, path + strlen(real_root));
	return NULL;
}

static bool has_path(const struct op_profile_spec *spellings, enum op_tag tag,
		     const struct op_image *image)
{
	OP_VEC_EACH(path, &image->paths)
		if (op_profile_spec_matches(spellings, tag, *path))
			return true;
	return false;
}

/* A file on the command line chooses the images of the same build, whatever path they ran from.
 * But if one of them ran from the file's own path, the user means only that one. */
static struct op_error *match_file(const struct op_profile *profile, enum op_tag tag,
				   const char *file, uint8_t *matches)
{
	const struct op_session *session = op_profile_session(profile);
	OP_LOCAL(op_profile_spec) spellings = { 0 };
	OP_TRY(add_spellings(file, profile->internal->search.root, &spellings.values[tag]));
	OP_LOCAL_VEC(size_t) copies = { 0 };
	for (size_t id = 0; id < session->images.count; id++) {
		if (!op_finder_file_is(profile->internal->finder, file, &session->images.items[id]))
			continue;
		if (has_path(&spellings, tag, &session->images.items[id]))
			return NULL;
		OP_TRY(op_vec_push(&copies, id));
	}
	OP_VEC_EACH(id, &copies)
		matches[*id] |= (uint8_t)(1U << tag);
	return NULL;
}

static struct op_error *match_images(const struct op_profile *profile,
				     const struct op_profile_spec *spec, uint8_t *matches)
{
	const struct op_session *session = op_profile_session(profile);
	for (enum op_tag tag = OP_TAG_BINARY; tag <= OP_TAG_IMAGE_EXCLUDE; tag++) {
		OP_LOCAL(op_profile_spec) spellings = { 0 };
		OP_VEC_EACH(value, &spec->values[tag]) {
			OP_TRY(add_spellings(*value, profile->internal->search.root,
					     &spellings.values[tag]));
			if (!access(*value, F_OK))
				OP_TRY(match_file(profile, tag, *value, matches));
		}
		const bool matches_all = !spec->values[tag].count && tag != OP_TAG_IMAGE_EXCLUDE;
		for (size_t image = 0; image < session->images.count; image++)
			if (matches_all || has_path(&spellings, tag, &session->images.items[image]))
				matches[image] |= (uint8_t)(1U << tag);
	}
	return NULL;
}

static bool allows_event(const struct op_event *event, const struct op_profile_request *request)
{
	const struct op_profile_spec *spec = request->spec;
	return op_request_allows_event(request, event) &&
	       op_profile_spec_allows_number(spec, OP_TAG_COUNT, true, event->count) &&
	       op_profile_spec_allows_number(spec, OP_TAG_UNIT_MASK, true, event->unit_mask);
}

static bool allows_image(const struct selection *selection, uint32_t context, uint32_t image)
{
	const uint32_t owner = op_profile_owner(selection->profile, context, image);
	const unsigned of_image = selection->image_matches[image];
	const unsigned of_owner = selection->image_matches[owner];
	const unsigned of_either = of_image | of_owner;
	return (of_either & 1U << OP_TAG_BINARY) && (of_owner & 1U << OP_TAG_IMAGE) &&
	       (of_image & 1U << OP_TAG_LIB_IMAGE) && !(of_either & 1U << OP_TAG_IMAGE_EXCLUDE) &&
	       (owner == image || !selection->request->exclude_dependent);
}

static bool is_chosen(const struct selection *selection, uint32_t context, uint32_t image)
{
	return selection->context_allowed[context] && allows_image(selection, context, image);
}

static bool chooses_row(const void *argument, uint32_t context, uint32_t image)
{
	const struct selection *selection = argument;
	return image == OP_NONE ? selection->context_allowed[context]
				: is_chosen(selection, context, image);
}

/* Whether a count might have been chosen, had folding not taken its image or labels. */
static bool is_in_doubt(const struct selection *selection, const struct op_count *count)
{
	const struct op_profile *profile = selection->profile;
	const struct op_profile_spec *spec = selection->request->spec;
	const struct op_profile_context *context = &profile->contexts.items[count->key.context];
	if (!allows_event(context->event, selection->request))
		return false;
	const bool lost_program = op_profile_is_other(profile, context->application);
	if (selection->context_allowed[count->key.context])
		return !selection->any_program_named &&
		       (lost_program || op_profile_is_other(profile, count->key.image));
	if (!op_profile_lost_labels(profile, count->key.context) ||
	    (selection->refused_labels[count->key.context] &
	     ~op_label_keys_separated_by(UINT32_MAX)))
		return false;
	/* A chosen thread's other samples show which program it belongs to, and only that program's
	 * folded samples can be its own. A CPU runs any program, so it gives no such hint. */
	if (!selection->samples || spec->values[OP_TAG_OF_LABEL(OP_LABEL_CPU)].count)
		return lost_program ||
		       allows_image(selection, count->key.context, count->key.image);
	return lost_program ||
	       (context->application != OP_NONE && selection->programs[context->application]);
}

static struct op_error *warn_of_doubts(struct selection *selection)
{
	const struct op_session *session = op_profile_session(selection->profile);
	if (!op_session_ledger_total(session, OP_LEDGER_FOLDED) &&
	    !op_session_ledger_total(session, OP_LEDGER_FOLDED_THREADS))
		return NULL;
	OP_AUTO_FREE bool *programs = calloc(session->images.count + 1, sizeof *programs);
	if (!programs)
		return op_error_no_memory();
	selection->programs = programs;
	OP_VEC_EACH(count, &session->counts) {
		if (!is_chosen(selection, count->key.context, count->key.image))
			continue;
		const uint32_t program = op_profile_application(
			selection->profile, count->key.context, count->key.image);
		selection->samples += count->tally.samples;
		programs[program] = true;
		selection->any_program_named |= program == count->key.image &&
						!op_profile_is_kernel(selection->profile, program);
	}
	uint64_t in_doubt = 0;
	OP_VEC_EACH(count, &session->counts)
		if (!is_chosen(selection, count->key.context, count->key.image) &&
		    is_in_doubt(selection, count))
			in_doubt += count->tally.samples;
	if (!in_doubt || in_doubt < selection->samples / 100)
		return NULL;
	return op_profile_warn(selection->profile,
			       "warning: up to %" PRIu64
			       " more samples may belong here: they lost their binary, thread or "
			       "CPU " OP_FOR_THE_BUDGET ".",
			       in_doubt);
}

/* The keys among `names` for want of which a row was left out, if nothing else is against it. */
static uint32_t lacked_names(const struct selection *selection, uint32_t names, uint32_t context,
			     uint32_t image)
{
	const struct op_profile *profile = selection->profile;
	const uint32_t refused = selection->refused_labels[context];
	if (!(refused & names) || op_profile_unknown_labels(profile, context, refused) != refused ||
	    !allows_image(selection, context, image) ||
	    !allows_event(profile->contexts.items[context].event, selection->request))
		return 0;
	return refused & names;
}

static struct op_error *warn_of_unknown_names(const struct selection *selection)
{
	const struct op_profile *profile = selection->profile;
	uint32_t names = 0;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if (op_label_types[key].is_text &&
		    selection->request->spec->values[OP_TAG_OF_LABEL(key)].count)
			names |= OP_LABEL_BIT(key) & profile->recorded_labels;
	if (!names)
		return NULL;
	uint64_t chosen = 0;
	uint64_t in_counts = 0;
	uint64_t in_stacks = 0; /* which are folded apart from their counts */
	uint32_t unknown = 0;
	OP_VEC_EACH(count, &profile->counts) {
		const uint32_t lacked =
			lacked_names(selection, names, count->key.context, count->key.image);
		in_counts += lacked ? count->tally.samples : 0;
		unknown |= lacked;
		if (is_chosen(selection, count->key.context, count->key.image))
			chosen += count->tally.samples;
	}
	OP_VEC_EACH(stack, &profile->stacks) {
		const uint32_t lacked =
			lacked_names(selection, names, stack->key.context,
				     profile->frames.items[stack->key.leaf].key.image);
		in_stacks += lacked ? stack->tally.samples : 0;
		unknown |= lacked;
	}
	const uint64_t in_doubt = OP_MAX(in_counts, in_stacks);
	if (!in_doubt || in_doubt < chosen / 100)
		return NULL;
	OP_LOCAL(op_buffer) keys = { 0 };
	op_list_label_keys(unknown, &keys);
	return op_profile_warn(profile,
			       "warning: up to %" PRIu64 " more samples may belong here: their %s "
			       "was not recorded, or was %s.",
			       in_doubt, op_buffer_text(&keys),
			       profile->internal->cut_spans.count
				       ? "too rare in its second for the timeline to keep"
				       : "folded " OP_FOR_THE_BUDGET);
}

static void drop_unchosen(const struct selection *selection, struct op_session *session)
{
	OP_TABLE_KEEP(&session->counts, count,
		      (count->tally.samples || count->tally.period) &&
			      is_chosen(selection, count->key.context, count->key.image));
	OP_TABLE_KEEP(&session->stacks, stack,
		      is_chosen(selection, stack->key.context,
				session->frames.items[stack->key.leaf].key.image));
	OP_TABLE_KEEP(&session->branches, branch,
		      selection->request->branches &&
			      (is_chosen(selection, branch->key.context, branch->key.from_image) ||
			       is_chosen(selection, branch->key.context, branch->key.to_image)));
}

static struct op_error *list_contexts(struct op_profile *profile,
				      const struct op_profile_request *request)
{
	const struct op_session *session = op_profile_session(profile);
	OP_VEC_EACH(row, &session->contexts) {
		const uint32_t recording = session->spans.items[row->key.span].recording;
		uint32_t separate = request->regroup
					    ? request->separate
					    : session->recordings.items[recording].separate;
		separate |=
			OP_SEPARATE_ANON | (separate & OP_SEPARATE_KERNEL ? OP_SEPARATE_LIB : 0);
		const struct op_profile_context context = {
			.event = &session->events.items[row->key.event],
			.span = row->key.span,
			.recording = recording,
			.application = row->key.application,
			.labels = row->key.labels,
			.column = OP_NONE,
			.separate = separate,
		};
		OP_TRY(op_vec_push(&profile->contexts, context));
		if (!op_event_is_wait(context.event) ||
		    op_request_allows_event(request, context.event))
			profile->recorded_labels |= op_labels_keys(profile->labels, context.labels);
	}
	OP_VEC_EACH(recording, &session->recordings)
		profile->recorded_labels |= op_label_keys_separated_by(recording->separate);
	return NULL;
}

struct op_error *op_load_select(struct op_profile *profile,
				const struct op_profile_request *request)
{
	struct op_session *session = op_profile_session(profile);
	OP_TRY(list_contexts(profile, request));
	OP_AUTO_FREE uint8_t *matches = calloc(session->images.count + 1, sizeof *matches);
	OP_AUTO_FREE bool *allowed = calloc(profile->contexts.count + 1, sizeof *allowed);
	OP_AUTO_FREE uint32_t *refused = calloc(profile->contexts.count + 1, sizeof *refused);
	if (!matches || !allowed || !refused)
		return op_error_no_memory();

	OP_TRY(match_images(profile, request->spec, matches));
	for (size_t id = 0; id < profile->contexts.count; id++) {
		const struct op_profile_context *context = &profile->contexts.items[id];
		refused[id] = op_profile_spec_refused_labels(request->spec, profile->labels,
							     context->labels);
		allowed[id] = !refused[id] && allows_event(context->event, request);
	}
	struct selection selection = { profile, request, matches, .context_allowed = allowed,
				       .refused_labels = refused };
	OP_TRY(warn_of_doubts(&selection));
	OP_TRY(warn_of_unknown_names(&selection));
	drop_unchosen(&selection, session);
	OP_TRY(op_load_choose_timeline(profile, request->unchosen, chooses_row, &selection));
	op_profile_update(profile);
	OP_TRY(op_judge_edges(profile, chooses_row, &selection));

	/* Merging comes after choosing, so that an application still brings its libraries. */
	if (request->merge & OP_MERGE_LIB)
		OP_VEC_EACH(context, &profile->contexts)
			context->separate = 0;
	if (profile->counts.count || profile->branches.count || request->allow_empty)
		return NULL;
	return op_explain_empty_choice(profile, request->spec);
}
