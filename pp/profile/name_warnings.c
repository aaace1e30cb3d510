/* The warnings about binaries that could not be found or used. A long session can have thousands
 * of them, so a binary is warned of only if the output lacks something because of it. The few with
 * the most samples are named, and the rest are counted in one line. */
#include <inttypes.h>

#include "pp/profile/internal.h"

struct op_problem_image {
	uint32_t key; /* the image */
	const struct op_binary *binary;
	unsigned uses; /* enum op_binary_use */
	bool hidden;   /* the output has no row of it */
	bool counted;  /* nameless_samples has been worked out */
	uint64_t nameless_samples;
};

static uint64_t nameless_samples(struct op_problem_image *image, const struct op_profile *profile)
{
	if (image->counted)
		return image->nameless_samples;
	image->counted = true;
	OP_VEC_EACH(count, &profile->counts) {
		uint64_t vaddr;
		if (count->key.image == image->key && count->key.offset != OP_OFFSET_OTHER &&
		    !(op_binary_vaddr(image->binary, count->key.offset, &vaddr) &&
		      op_binary_symbol_at(image->binary, vaddr)))
			image->nameless_samples += count->tally.samples;
	}
	return image->nameless_samples;
}

/* After an upgrade the file at the path is in use for the later samples, and names may have been
 * saved for some of the earlier ones, so to say that it "is not used" would mislead. */
static struct op_error *add_warning(const struct op_profile *profile,
				    struct op_problem_image *image, struct op_strings *lines)
{
	static const char cause[] =
		"that build has been replaced; name the directory of a copy with "
		"--image-path";
	size_t symbols = 0;
	op_binary_symbols(image->binary, &symbols);
	const struct op_profile_image *name = &profile->images.items[image->key];
	if (!op_binary_is_replaced(image->binary) || !(name->shared || symbols))
		return op_strings_addf(lines, "warning: %s", op_binary_warning(image->binary));

	const uint64_t nameless = nameless_samples(image, profile);
	if (nameless)
		return op_strings_addf(
			lines,
			"warning: %" PRIu64 " of the %" PRIu64 " samples in %s lack names: %s.",
			nameless, profile->internal->image_samples[image->key], name->full, cause);
	return op_strings_addf(lines, "warning: %s has %s: %s.", name->full,
			       image->uses & OP_USE_NAME ? "callers without names"
							 : "names, but no lines or code",
			       cause);
}

/* A name that may be wrong matters more than one that is missing. */
static bool matters_more(const uint64_t *samples, const struct op_problem_image *a,
			 const struct op_problem_image *b)
{
	const int doubt =
		OP_ORDER(op_binary_is_in_doubt(a->binary), op_binary_is_in_doubt(b->binary));
	return doubt ? doubt > 0 : samples[a->key] > samples[b->key];
}

/* Brings the messages up to date with the problems. */
static struct op_error *update(const struct op_profile *profile)
{
	struct op_profile_internal *internal = profile->internal;
	if (!internal->problems.count)
		return NULL;
	if (!internal->image_samples) {
		internal->image_samples = calloc(profile->images.count + 1, sizeof(uint64_t));
		if (!internal->image_samples)
			return op_error_no_memory();
		OP_VEC_EACH(count, &profile->counts) {
			internal->image_samples[count->key.image] += count->tally.samples;
			internal->all_samples += count->tally.samples;
		}
	}

	/* An insertion sort, whose last slot takes those that are not among the worst. */
	struct op_problem_image *worst[OP_NOTICE_MOST_NAMED + 1] = { 0 };
	size_t count = 0;
	uint64_t samples = 0;
	OP_VEC_EACH(image, &internal->problems) {
		if (image->hidden || !(image->uses || op_binary_is_in_doubt(image->binary)))
			continue;
		size_t at = OP_MIN(count, OP_COUNT_OF(worst) - 1);
		for (; at && matters_more(internal->image_samples, image, worst[at - 1]); at--)
			worst[at] = worst[at - 1];
		worst[at] = image;
		count++;
		samples += internal->image_samples[image->key];
	}

	OP_LOCAL(op_strings) lines = { 0 };
	const size_t named = op_notice_named(count);
	for (size_t i = 0; i < named; i++) {
		OP_TRY(add_warning(profile, worst[i], &lines));
		samples -= internal->image_samples[worst[i]->key];
	}
	char summary[160];
	OP_SET_TEXT(summary,
		    "warning: %zu more binaries, with %.1f%% of the samples, could not be found or "
		    "matched; opreport --explain lists them.",
		    count - named,
		    100.0 * (double)samples / (double)OP_MAX(internal->all_samples, 1));
	return op_notice_set(&internal->notice, lines.items, count, summary, profile->messages);
}

struct op_error *op_profile_note_use(struct op_profile *profile, uint32_t image,
				     enum op_binary_use use)
{
	const struct op_binary *binary = profile->images.items[image].binary;
	if (!binary || !op_binary_warning(binary))
		return NULL;
	struct op_problem_image *problem = op_table_put(&profile->internal->problems, &image);
	if (!problem)
		return op_error_no_memory();
	const bool changes = use ? !(problem->uses & use) : op_binary_is_in_doubt(binary);
	problem->binary = binary;
	problem->uses |= use;
	return changes ? update(profile) : NULL;
}

struct op_error *op_profile_warn_only_of(struct op_profile *profile, const struct op_ids *shown)
{
	OP_VEC_EACH(problem, &profile->internal->problems) {
		problem->hidden = true;
		problem->uses &= OP_USE_FILE;
	}
	OP_VEC_EACH(id, shown) {
		const struct op_function_key *key = &profile->internal->functions.items[*id].key;
		struct op_problem_image *problem =
			op_table_find(&profile->internal->problems, &key->image);
		if (!problem)
			continue;
		problem->hidden = false;
		problem->uses |= key->kind == OP_FUNCTION_UNNAMED ? OP_USE_NAME : 0U;
	}
	return update(profile);
}
