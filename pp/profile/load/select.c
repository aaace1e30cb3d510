/* Applying a specification to a session. */
#include <limits.h>

#include "pp/profile/load/steps.h"

static const enum op_tag image_tags[] = { OP_TAG_BINARY, OP_TAG_IMAGE, OP_TAG_LIB_IMAGE,
					  OP_TAG_IMAGE_EXCLUDE };

struct selection {
	const struct op_profile *profile;
	const struct op_profile_request *request;
	const uint8_t *image_matches; /* by image: a bit for each of image_tags that names it */
	const bool *context_allowed;
};

static bool is_kernel(const struct op_image *image)
{
	return image->kind == OP_IMAGE_KERNEL || image->kind == OP_IMAGE_MODULE ||
	       (image->kind == OP_IMAGE_UNKNOWN &&
		op_strings_contain(&image->paths, OP_NAME_NO_VMLINUX));
}

uint32_t op_profile_owner(const struct op_profile *profile, uint32_t context, uint32_t image)
{
	const struct op_image *code = &profile->session.images.items[image];
	uint32_t needed = OP_SEPARATE_LIB;
	if (code->kind == OP_IMAGE_ANON)
		needed = OP_SEPARATE_ANON;
	else if (is_kernel(code))
		needed = OP_SEPARATE_KERNEL;
	return profile->context_separations[context] & needed
		       ? op_profile_application(profile, context, image)
		       : image;
}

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

/* A file stands for its build wherever that ran, unless it ran from this very path. */
static struct op_error *match_file(const struct op_profile *profile, enum op_tag tag,
				   const char *file, uint8_t *matches)
{
	const struct op_session *session = &profile->session;
	OP_LOCAL(op_profile_spec) spellings = { 0 };
	OP_TRY(add_spellings(file, profile->search.root, &spellings.values[tag]));
	OP_LOCAL_VEC(size_t) copies = { 0 };
	for (size_t id = 0; id < session->images.count; id++) {
		if (!op_finder_file_is(profile->finder, file, &session->images.items[id]))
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
	for (size_t i = 0; i < OP_COUNT_OF(image_tags); i++) {
		const enum op_tag tag = image_tags[i];
		OP_LOCAL(op_profile_spec) spellings = { 0 };
		OP_VEC_EACH(value, &spec->values[tag]) {
			OP_TRY(add_spellings(*value, profile->search.root, &spellings.values[tag]));
			if (!access(*value, F_OK))
				OP_TRY(match_file(profile, tag, *value, matches));
		}
		const bool open = !spec->values[tag].count && tag != OP_TAG_IMAGE_EXCLUDE;
		for (size_t image = 0; image < profile->session.images.count; image++)
			if (open ||
			    has_path(&spellings, tag, &profile->session.images.items[image]))
				matches[image] |= (uint8_t)(1U << tag);
	}
	return NULL;
}

static bool allows_event(const struct op_event *event, const struct op_profile_spec *spec)
{
	return (!spec->values[OP_TAG_EVENT].count ||
		op_profile_spec_matches(spec, OP_TAG_EVENT, event->name)) &&
	       op_profile_spec_allows_number(spec, OP_TAG_COUNT, true, event->count) &&
	       op_profile_spec_allows_number(spec, OP_TAG_UNIT_MASK, true, event->unit_mask);
}

static bool allows_context(const struct op_session *session, const struct op_profile_spec *spec,
			   const struct op_context *context)
{
	const uint32_t tgid = (uint32_t)op_labels_number(&session->labels, context->labels,
							 OP_LABEL_TGID, OP_NONE);
	const uint32_t tid = (uint32_t)op_labels_number(&session->labels, context->labels,
							OP_LABEL_TID, OP_NONE);
	const uint32_t cpu = (uint32_t)op_labels_number(&session->labels, context->labels,
							OP_LABEL_CPU, OP_NONE);
	return allows_event(&session->events.items[context->event], spec) &&
	       op_profile_spec_allows_number(spec, OP_TAG_TGID, tgid != OP_NONE, tgid) &&
	       op_profile_spec_allows_number(spec, OP_TAG_TID, tid != OP_NONE, tid) &&
	       op_profile_spec_allows_number(spec, OP_TAG_CPU, cpu != OP_NONE, cpu);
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

/* What the chosen samples tell of the others. */
struct chosen {
	uint64_t samples;
	bool *programs;         /* by image: those with chosen samples */
	bool any_program_named; /* one that still has its name has all of its samples */
};

/* Whether folding has taken from a count what the specification could have chosen it by. */
static bool is_in_doubt(const struct selection *selection, const struct op_count *count,
			const struct chosen *chosen)
{
	const struct op_session *session = &selection->profile->session;
	const struct op_profile_spec *spec = selection->request->spec;
	const struct op_context *context = &session->contexts.items[count->key.context].key;
	if (!allows_event(&session->events.items[context->event], spec))
		return false;
	const bool lost_program = op_load_is_other(session, context->application);
	if (selection->context_allowed[count->key.context])
		return !chosen->any_program_named &&
		       (lost_program || op_load_is_other(session, count->key.image));
	if (!op_load_lost_thread(session, count->key.context))
		return false;
	/* Samples that were found show which program a thread is of. A CPU runs any. */
	if (!chosen->samples || spec->values[OP_TAG_CPU].count)
		return lost_program ||
		       allows_image(selection, count->key.context, count->key.image);
	return lost_program ||
	       (context->application != OP_NONE && chosen->programs[context->application]);
}

static struct op_error *warn_of_doubts(const struct selection *selection)
{
	const struct op_session *session = &selection->profile->session;
	if (!op_session_ledger_total(session, OP_LEDGER_FOLDED) &&
	    !op_session_ledger_total(session, OP_LEDGER_FOLDED_THREADS))
		return NULL;
	OP_AUTO_FREE bool *programs = calloc(session->images.count + 1, sizeof *programs);
	if (!programs)
		return op_error_no_memory();
	struct chosen chosen = { .programs = programs };
	OP_VEC_EACH(count, &session->counts) {
		if (!is_chosen(selection, count->key.context, count->key.image))
			continue;
		const uint32_t program = op_profile_application(
			selection->profile, count->key.context, count->key.image);
		chosen.samples += count->tally.samples;
		programs[program] = true;
		chosen.any_program_named |=
			program == count->key.image && !is_kernel(&session->images.items[program]);
	}
	uint64_t in_doubt = 0;
	OP_VEC_EACH(count, &session->counts)
		if (!is_chosen(selection, count->key.context, count->key.image) &&
		    is_in_doubt(selection, count, &chosen))
			in_doubt += count->tally.samples;
	return op_load_warn_of_folded_choices(selection->profile, chosen.samples, in_doubt);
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

static uint32_t separation_of(const struct op_session *session,
			      const struct op_profile_request *request,
			      const struct op_context *context)
{
	const uint32_t recording = session->spans.items[context->span].recording;
	const uint32_t separate = request->regroup ? request->separate
						   : session->recordings.items[recording].separate;
	return separate | OP_SEPARATE_ANON | (separate & OP_SEPARATE_KERNEL ? OP_SEPARATE_LIB : 0);
}

struct op_error *op_load_select(struct op_profile *profile,
				const struct op_profile_request *request)
{
	struct op_session *session = &profile->session;
	const size_t contexts = session->contexts.count;
	OP_AUTO_FREE uint8_t *matches = calloc(session->images.count + 1, sizeof *matches);
	OP_AUTO_FREE bool *allowed = calloc(contexts + 1, sizeof *allowed);
	profile->context_separations = calloc(contexts + 1, sizeof *profile->context_separations);
	if (!matches || !allowed || !profile->context_separations)
		return op_error_no_memory();

	OP_TRY(match_images(profile, request->spec, matches));
	for (size_t i = 0; i < contexts; i++) {
		const struct op_context *context = &session->contexts.items[i].key;
		allowed[i] = allows_context(session, request->spec, context);
		profile->context_separations[i] = separation_of(session, request, context);
	}
	const struct selection selection = { profile, request, matches, allowed };
	OP_TRY(warn_of_doubts(&selection));
	drop_unchosen(&selection, session);

	/* Merging comes after choosing, so that an application still brings its libraries. */
	if (request->merge & OP_MERGE_LIB)
		memset(profile->context_separations, 0, contexts * sizeof(uint32_t));
	if (session->counts.count || session->branches.count || request->allow_empty)
		return NULL;
	return op_load_too_strict(session, request->spec);
}
