/* GCC's .afdo: version 1 for GCC 10 and 11, 2 for 12 to 15, and 3 for 16. A header, in version 3 a
 * summary, a table of names, the functions, and an empty list of modules. GCC ignores the lengths
 * of the sections, and takes the byte order from the magic number. */
#include <ctype.h>

#include "pp/formats/format.h"
#include "pp/formats/source_tree.h"

enum {
	OLDEST_GCC = 10,
	FIRST_WITH_UNPADDED_NAMES = 12,
	FIRST_WITH_DISCRIMINATORS = 13,
	FIRST_WITH_SUMMARY = 16,
	NEWEST_GCC = 16,
	INDIRECT_CALL_HISTOGRAM = 7,
};

#define MAGIC UINT32_C(0x67636461)
#define TAG_SUMMARY UINT32_C(0xa8000000)
#define TAG_NAMES UINT32_C(0xaa000000)
#define TAG_FUNCTIONS UINT32_C(0xac000000)
#define TAG_MODULES UINT32_C(0xae000000)
#define UNKNOWN_FILE UINT32_MAX

/* The 12 of "GNU C17 12.2.0 -O2", or 0. */
static unsigned major_version(const char *producer)
{
	if (!op_text_starts_with(producer, "GNU "))
		return 0;
	for (const char *at = producer; (at = strchr(at, ' ')); at++)
		if (isdigit((unsigned char)at[1]))
			return (unsigned)strtoul(at, NULL, 10);
	return 0;
}

static struct op_discriminator decode(uint32_t stored, const char *producer)
{
	const unsigned major = stored ? major_version(producer) : 0;
	if (major < FIRST_WITH_DISCRIMINATORS)
		return (struct op_discriminator){ .factor = 1 };
	if (major < FIRST_WITH_SUMMARY)
		return (struct op_discriminator){ .base = stored & 0xffff, .factor = 1 };
	return (struct op_discriminator){ .base = stored & 0xff,
					  .factor = OP_MAX(stored >> 8 & 0x7f, 1),
					  .copy = stored >> 15 };
}

/* The older readers keep only the last record of a line, and lose a call that has one. */
static struct op_discriminator decode_without_base(uint32_t stored, const char *producer)
{
	struct op_discriminator parts = decode(stored, producer);
	parts.base = 0;
	return parts;
}

static int descending(const void *a, const void *b)
{
	return OP_ORDER(*(const uint64_t *)b, *(const uint64_t *)a);
}

/* For each share of the sum, in millionths: the least count among the largest ones that make it up,
 * and how many those are. */
static void put_cutoffs(const uint64_t *counts, size_t count, uint64_t sum, struct op_buffer *out)
{
	static const uint32_t shares[] = { 10000,  100000, 200000, 300000, 400000, 500000,
					   600000, 700000, 800000, 900000, 950000, 990000,
					   999000, 999900, 999990, 999999 };
	op_buffer_le64(out, OP_COUNT_OF(shares));
	size_t taken = 0;
	uint64_t reached = 0;
	for (size_t i = 0; i < OP_COUNT_OF(shares); i++) {
		while (taken < count && (double)reached < (double)sum * shares[i] / 1e6)
			reached += counts[taken++];
		op_buffer_le32(out, shares[i]);
		op_buffer_le64(out, taken ? counts[taken - 1] : 0);
		op_buffer_le64(out, taken);
	}
}

static struct op_error *put_summary(const struct op_source_tree *tree, struct op_buffer *out)
{
	OP_LOCAL_VEC(uint64_t) counts = { 0 };
	uint64_t sum = 0;
	uint64_t most_entries = 0;
	for (const struct op_source_node *node = NULL; (node = op_source_tree_next(tree, node));) {
		if (!node->depth)
			most_entries = OP_MAX(most_entries, node->count);
		if (node->key.kind != OP_NODE_POSITION)
			continue;
		OP_TRY(op_vec_push(&counts, node->count));
		sum += node->count;
	}
	op_vec_sort(&counts, descending);
	op_buffer_le32(out, TAG_SUMMARY);
	op_buffer_le64(out, sum);
	op_buffer_le64(out, counts.count ? counts.items[0] : 0);
	op_buffer_le64(out, most_entries);
	op_buffer_le64(out, counts.count);
	op_buffer_le64(out, tree->functions);
	put_cutoffs(counts.items, counts.count, sum, out);
	return NULL;
}

static void put_names(const struct op_source_tree *tree, unsigned gcc, struct op_buffer *out)
{
	op_buffer_le32(out, TAG_NAMES);
	op_buffer_le32(out, 0);
	if (gcc >= FIRST_WITH_SUMMARY)
		op_buffer_le32(out, 0); /* names of files */
	op_buffer_le32(out, (uint32_t)tree->names.count);
	OP_VEC_EACH(name, &tree->names) {
		const size_t size = strlen(name->text) + 1;
		const size_t unit = gcc < FIRST_WITH_UNPADDED_NAMES ? 4 : 1;
		const size_t units = (size + unit - 1) / unit;
		op_buffer_le32(out, (uint32_t)units);
		op_buffer_append(out, name->text, size);
		op_buffer_append(out, "\0\0\0", units * unit - size);
		if (gcc >= FIRST_WITH_SUMMARY)
			op_buffer_le32(out, UNKNOWN_FILE);
	}
}

static void put_node(const struct op_source_node *node, unsigned gcc, struct op_buffer *out)
{
	if (node->key.kind == OP_NODE_TARGET) {
		op_buffer_le32(out, INDIRECT_CALL_HISTOGRAM);
		op_buffer_le64(out, node->key.name);
		op_buffer_le64(out, node->count);
		return;
	}
	if (node->depth) {
		op_buffer_le32(out, node->key.line << 16 | node->key.discriminator);
	} else {
		op_buffer_le64(out, node->count);
		if (gcc >= FIRST_WITH_SUMMARY)
			op_buffer_le64(out, 0); /* when it first ran */
	}
	if (node->key.kind == OP_NODE_POSITION) {
		op_buffer_le32(out, node->children[OP_NODE_TARGET]);
		op_buffer_le64(out, node->count);
	} else {
		op_buffer_le32(out, node->key.name);
		op_buffer_le32(out, node->children[OP_NODE_POSITION]);
		op_buffer_le32(out, node->children[OP_NODE_FUNCTION]);
	}
}

static struct op_error *put_file(const struct op_source_tree *tree, unsigned gcc,
				 struct op_buffer *out)
{
	op_buffer_le32(out, MAGIC);
	op_buffer_le32(out, 1U + (gcc >= FIRST_WITH_UNPADDED_NAMES) + (gcc >= FIRST_WITH_SUMMARY));
	op_buffer_le32(out, 0);
	if (gcc >= FIRST_WITH_SUMMARY)
		OP_TRY(put_summary(tree, out));
	put_names(tree, gcc, out);
	op_buffer_le32(out, TAG_FUNCTIONS);
	op_buffer_le32(out, 0);
	op_buffer_le32(out, tree->functions);
	for (const struct op_source_node *node = NULL; (node = op_source_tree_next(tree, node));)
		put_node(node, gcc, out);
	op_buffer_le32(out, TAG_MODULES);
	op_buffer_le64(out, 0);
	return NULL;
}

struct op_error *op_format_gcc(struct op_conversion *conversion, struct op_buffer *out)
{
	const char *producer = NULL;
	OP_TRY(op_execution_producer(conversion->execution, &producer));
	const unsigned builder = major_version(producer);
	const unsigned asked = conversion->settings->gcc_version;
	const unsigned gcc = asked ? asked : builder;

	const struct op_dialect dialect = {
		.decode = gcc < FIRST_WITH_DISCRIMINATORS ? decode_without_base : decode,
		.cut_names = true,
		/* Before 16, GCC works out the branches' probabilities, and then scales a
		   function's counts to its entry count. Without one, it keeps the probabilities and
		   does not grow the code. */
		.no_entries = gcc < FIRST_WITH_SUMMARY && !conversion->settings->entry_counts,
		.scales_to_entries = gcc < FIRST_WITH_SUMMARY,
		.hoists_lines = true,
	};
	OP_LOCAL(op_source_tree) tree = { 0 };
	OP_TRY(op_source_tree_build(conversion, &dialect, &tree));
	if (gcc < OLDEST_GCC || gcc > NEWEST_GCC)
		return op_error_suggest(
			gcc ? op_error_new("the profiles of GCC %u are not known", gcc)
			    : op_error_new("it was built by \"%.40s\", not by GCC", producer),
			"say which GCC will read the profile: --gcc-version=%d to %d", OLDEST_GCC,
			NEWEST_GCC);
	OP_TRY(put_file(&tree, gcc, out));

	conversion->kind = "GCC AutoFDO profile";
	op_command_word(&conversion->next, "gcc -O2 -g -fauto-profile=", conversion->output_path);
	op_buffer_printf(&conversion->next, " ...  # with GCC %u", gcc);
	if (gcc != builder && gcc >= FIRST_WITH_DISCRIMINATORS)
		return op_strings_addf(&conversion->advice,
				       "GCC %u will match only some lines of another compiler's "
				       "binary; build with it and record again",
				       gcc);
	return NULL;
}
