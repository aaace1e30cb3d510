/* LLVM's text sample profile, with one more space at each level of inlining:
 *
 *	FUNCTION:WEIGHT:ENTRIES
 *	 LINE[.DISCRIMINATOR]: COUNT [TARGET:COUNT]...
 *	 LINE[.DISCRIMINATOR]: INLINED:WEIGHT
 */
#include <ctype.h>
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/formats/format.h"
#include "pp/formats/source_tree.h"

/* When a profile shows that a loop has few turns, clang 19 vectorises it with masks, at a loss. */
#define SPARE_SHORT_LOOPS " -mllvm -vectorizer-min-trip-count=0"

static bool is_clang(const char *producer)
{
	return strstr(producer, "clang");
}

/* The reader splits at spaces, and gives these first characters other meanings. */
static bool can_write(const char *name)
{
	if (isdigit((unsigned char)*name) || strchr("#![", *name))
		return false;
	for (size_t length = 0; *name; name += length) {
		length = op_escape_printable_length(name);
		if (!length || *name == ' ')
			return false;
	}
	return true;
}

/* A field is one set bit for 0, or 7 bits, or with 0x40 among those, 14. */
static uint32_t take_field(uint32_t *stored)
{
	const uint32_t bits = *stored;
	if (bits & 1) {
		*stored >>= 1;
		return 0;
	}
	*stored >>= bits & 0x40 ? 14 : 7;
	return (bits >> 1 & 0x1f) | (bits & 0x40 ? bits >> 2 & 0xfe0 : 0);
}

/* Another compiler's discriminators would mean nothing to clang. */
static struct op_discriminator decode_packed(uint32_t stored, const char *producer)
{
	if (!is_clang(producer))
		stored = 0;
	const uint32_t base = take_field(&stored);
	const uint32_t factor = take_field(&stored);
	return (struct op_discriminator){ .base = base, .factor = OP_MAX(factor, 1) };
}

static struct op_discriminator decode_flow_sensitive(uint32_t stored, const char *producer)
{
	return (struct op_discriminator){ .base = is_clang(producer) ? stored : 0, .factor = 1 };
}

static void put_node(const struct op_source_tree *tree, const struct op_source_node *node,
		     struct op_buffer *out)
{
	const char *name = tree->names.items[node->key.name].text;
	if (node->key.kind == OP_NODE_TARGET) {
		op_buffer_printf(out, " %s:%" PRIu64, name, node->count);
		return;
	}
	if (out->size)
		op_buffer_u8(out, '\n');
	if (!node->depth) {
		op_buffer_printf(out, "%s:%" PRIu64 ":%" PRIu64, name, node->weight, node->count);
		return;
	}
	op_buffer_printf(out, "%*s%" PRIu32, (int)node->depth, "", node->key.line);
	if (node->key.discriminator)
		op_buffer_printf(out, ".%" PRIu32, node->key.discriminator);
	if (node->key.kind == OP_NODE_POSITION)
		op_buffer_printf(out, ": %" PRIu64, node->count);
	else
		op_buffer_printf(out, ": %s:%" PRIu64, name, node->weight);
}

static struct op_error *advise(struct op_conversion *conversion, const struct op_source_tree *tree)
{
	const char *producer = NULL;
	OP_TRY(op_execution_producer(conversion->execution, &producer));
	if (!is_clang(producer))
		return op_strings_add(
			&conversion->advice,
			"it was not built by clang, so the blocks of a line cannot be "
			"told apart; for GCC, use --format=gcc");
	if (!tree->has_discriminators)
		return op_strings_add(&conversion->advice,
				      "it has no discriminators, so the blocks of a line cannot be "
				      "told apart; build it with -fdebug-info-for-profiling");
	return NULL;
}

/* The file that was named may be stripped, and its symbols have been found in another. */
static struct op_error *is_flow_sensitive(const struct op_conversion *conversion, bool *answer)
{
	const char *path = op_binary_path(conversion->binary, OP_FILE_SYMBOLS);
	OP_SCOPED(op_linkage) other = NULL;
	if (path && strcmp(path, conversion->path) != 0)
		OP_TRY(op_linkage_open(path, &other));
	*answer = op_linkage_has_symbol(other ? other : conversion->linkage,
					"__llvm_fs_discriminator__");
	return NULL;
}

/* A build without the same flag would match none of the static functions, and not say so. */
static bool has_unique_names(const struct op_source_tree *tree)
{
	OP_VEC_EACH(name, &tree->names)
		if (strstr(name->text, ".__uniq."))
			return true;
	return false;
}

struct op_error *op_format_llvm(struct op_conversion *conversion, struct op_buffer *out)
{
	if (op_linkage_has_section(conversion->linkage, ".pseudo_probe"))
		return op_error_suggest(op_error_new("its discriminators hold pseudo-probes"),
					"build it with -fdebug-info-for-profiling in place of "
					"-fpseudo-probe-for-profiling, and record again");
	bool flow_sensitive = false;
	OP_TRY(is_flow_sensitive(conversion, &flow_sensitive));
	const struct op_dialect dialect = {
		.decode = flow_sensitive ? decode_flow_sensitive : decode_packed,
		.can_write = can_write,
		.direct_calls = true,
	};
	OP_LOCAL(op_source_tree) tree = { 0 };
	OP_TRY(op_source_tree_build(conversion, &dialect, &tree));
	for (const struct op_source_node *node = NULL; (node = op_source_tree_next(&tree, node));)
		put_node(&tree, node, out);
	op_buffer_u8(out, '\n');

	conversion->kind = "LLVM sample profile";
	op_buffer_printf(&conversion->next, "clang -O2 -g -fdebug-info-for-profiling%s%s",
			 has_unique_names(&tree) ? " -funique-internal-linkage-names" : "",
			 flow_sensitive ? " -mllvm -enable-fs-discriminator -mllvm -profile-isfs"
					: "");
	op_command_word(&conversion->next, " -fprofile-sample-use=", conversion->output_path);
	op_buffer_printf(&conversion->next, "%s" SPARE_SHORT_LOOPS " ...",
			 conversion->unseen_is_cold ? " -fprofile-sample-accurate" : "");
	return advise(conversion, &tree);
}
