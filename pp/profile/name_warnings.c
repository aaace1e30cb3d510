#include "pp/profile/name_warnings.h"

#include <inttypes.h>

void op_name_warnings_release(struct op_name_warnings *warnings)
{
	op_table_release(&warnings->images);
	free(warnings->samples);
	op_notice_release(&warnings->notice);
}

static struct op_error *add_up(struct op_name_warnings *warnings, const struct op_profile *profile)
{
	warnings->samples = calloc(profile->images.count + 1, sizeof *warnings->samples);
	if (!warnings->samples)
		return op_error_no_memory();
	OP_VEC_EACH(count, &profile->counts) {
		warnings->samples[count->key.image] += count->tally.samples;
		warnings->all_samples += count->tally.samples;
	}
	return NULL;
}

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
static struct op_error *add_warning(const struct op_name_warnings *warnings,
				    const struct op_profile *profile,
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
		return op_strings_addf(lines,
				       "warning: %" PRIu64 " of the %" PRIu64
				       " samples in %s lack names: %s.",
				       nameless, warnings->samples[image->key], name->full, cause);
	return op_strings_addf(lines, "warning: %s has %s: %s.", name->full,
			       image->lacks_names ? "callers without names"
						  : "names, but no lines or code",
			       cause);
}

static bool affects_output(const struct op_problem_image *image)
{
	return !image->hidden &&
	       (image->lacks_names || image->needs_file || op_binary_is_in_doubt(image->binary));
}

/* A name that may be wrong matters more than one that is missing. */
static bool matters_more(const struct op_name_warnings *warnings, const struct op_problem_image *a,
			 const struct op_problem_image *b)
{
	const int doubt =
		OP_ORDER(op_binary_is_in_doubt(a->binary), op_binary_is_in_doubt(b->binary));
	return doubt ? doubt > 0 : warnings->samples[a->key] > warnings->samples[b->key];
}

struct op_error *op_name_warnings_update(struct op_name_warnings *warnings,
					 const struct op_profile *profile)
{
	if (!warnings->images.count)
		return NULL;
	if (!warnings->samples)
		OP_TRY(add_up(warnings, profile));

	/* An insertion sort, whose last slot takes those that are not among the worst. */
	struct op_problem_image *worst[OP_NOTICE_MOST_NAMED + 1] = { 0 };
	size_t count = 0;
	uint64_t samples = 0;
	OP_VEC_EACH(image, &warnings->images) {
		if (!affects_output(image))
			continue;
		size_t at = OP_MIN(count, OP_COUNT_OF(worst) - 1);
		for (; at && matters_more(warnings, image, worst[at - 1]); at--)
			worst[at] = worst[at - 1];
		worst[at] = image;
		count++;
		samples += warnings->samples[image->key];
	}

	OP_LOCAL(op_strings) lines = { 0 };
	const size_t named = op_notice_named(count);
	for (size_t i = 0; i < named; i++) {
		OP_TRY(add_warning(warnings, profile, worst[i], &lines));
		samples -= warnings->samples[worst[i]->key];
	}
	if (count > named)
		OP_TRY(op_strings_addf(
			&lines,
			"warning: %zu more binaries, with %.1f%% of the samples, could "
			"not be found or matched; opreport --explain lists them.",
			count - named,
			100.0 * (double)samples / (double)OP_MAX(warnings->all_samples, 1)));
	return op_notice_set(&warnings->notice, &lines, profile->messages);
}
