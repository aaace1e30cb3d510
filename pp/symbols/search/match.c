#include "pp/symbols/search/match.h"

#include <zlib.h>

#include "pp/symbols/elf/unwind_bounds.h"

enum {
	PERF_BUILD_ID_BYTES = 20,
	FUNCTIONS_PER_MISMATCH = 200, /* assembly may have unwind entries of any shape */
};

/* perf's build-ids are always 20 bytes. Our recorder stores the true length, and a digest too. */
static bool may_be_from_perf(const struct op_identity *recorded)
{
	return recorded->build_id_size == PERF_BUILD_ID_BYTES && !recorded->has_content;
}

bool op_match_build_id(const struct op_identity *recorded, const struct op_identity *file)
{
	if (recorded->build_id_size != file->build_id_size &&
	    !(may_be_from_perf(recorded) && file->build_id_size))
		return false;
	return !memcmp(recorded->build_id, file->build_id, recorded->build_id_size);
}

size_t op_match_build_id_lengths(const struct op_identity *recorded,
				 uint8_t lengths[OP_BUILD_ID_LENGTHS])
{
	static const uint8_t shorter[] = { 16, 8 }; /* MD5 or a UUID; lld's "fast" */
	static const uint8_t zeroes[PERF_BUILD_ID_BYTES];
	size_t count = 0;
	if (recorded->build_id_size)
		lengths[count++] = recorded->build_id_size;
	for (size_t i = 0; may_be_from_perf(recorded) && i < sizeof shorter; i++)
		if (!memcmp(recorded->build_id + shorter[i], zeroes, sizeof zeroes - shorter[i]))
			lengths[count++] = shorter[i];
	return count;
}

struct op_file_stem op_match_stem(const struct op_image *image)
{
	const char *text = image->paths.count ? op_text_base_name(image->paths.items[0]) : "";
	if (image->kind == OP_IMAGE_KERNEL)
		text = "vmlinux";
	if (image->kind == OP_IMAGE_MODULE && *text == '[')
		text++;
	const size_t length = strcspn(text, image->kind == OP_IMAGE_MODULE ? ".]" : "");
	return (struct op_file_stem){ .text = text, .length = length, .kind = image->kind };
}

bool op_match_name(const struct op_file_stem *stem, const char *base_name)
{
	for (size_t i = 0; i < stem->length; i++) {
		/* The kernel calls snd-pcm.ko snd_pcm. */
		const bool both_dashes = stem->kind == OP_IMAGE_MODULE && base_name[i] &&
					 strchr("-_", base_name[i]) && strchr("-_", stem->text[i]);
		if (base_name[i] != stem->text[i] && !both_dashes)
			return false;
	}
	const char *rest = base_name + stem->length;
	if (stem->kind == OP_IMAGE_MODULE)
		return !strcmp(rest, ".ko") || op_text_starts_with(rest, ".ko.");
	if (stem->kind == OP_IMAGE_KERNEL && *rest == '-')
		return true;
	return !*rest || !strcmp(rest, ".debug");
}

static enum op_match say(struct op_buffer *reason, enum op_match match, const char *phrase)
{
	op_buffer_printf(reason, "%s", phrase);
	return match;
}

enum op_match op_match_debuglink(const struct op_elf_file *code, const struct op_elf_file *file,
				 struct op_buffer *reason)
{
	if (!code || !code->debuglink)
		return say(reason, OP_MATCH_NO_LINK,
			   "a debug file that only the binary's debuglink could vouch for");
	if (code->debuglink_crc != crc32_z(0, file->bytes, file->size))
		return say(reason, OP_MATCH_DIFFERENT,
			   "another build: its checksum is not the one in the debuglink");
	return OP_MATCH_SAME;
}

static bool has_whole_digest(const struct op_elf_file *file, const struct op_digest *content)
{
	struct op_digest whole;
	OP_SCOPED(op_error) err = op_elf_digest_whole(file->bytes, file->size, &whole);
	return !err && !memcmp(&whole, content, sizeof whole);
}

static enum op_match match_content(const struct op_digest *content, const struct op_elf_file *code,
				   struct op_elf_file *file, struct op_buffer *reason)
{
	const struct op_identity *own = &file->image.identity;
	if (file->traits.debug_only)
		return own->build_id_size && !file->traits.bolted
			       ? OP_MATCH_SAME
			       : op_match_debuglink(code, file, reason);
	op_elf_file_hash(file);
	if (own->has_content && !memcmp(&own->content, content, sizeof *content))
		return OP_MATCH_SAME;
	if (!own->build_id_size && file->traits.has_go_build_id && has_whole_digest(file, content))
		return OP_MATCH_SAME;
	if (!own->build_id_size)
		return say(reason, OP_MATCH_DIFFERENT, "another build: its code differs");
	return say(reason, OP_MATCH_OTHER_CODE,
		   file->traits.bolted ? "another output of BOLT: the same build-id, but other code"
				       : "another build: the same build-id, but other code");
}

enum op_match op_match_file(const struct op_image *image, const struct op_elf_file *code,
			    struct op_elf_file *file, struct op_buffer *reason)
{
	const struct op_identity *own = &file->image.identity;
	if (image->elf_machine && image->elf_machine != file->image.elf_machine)
		return say(reason, OP_MATCH_DIFFERENT, "built for another architecture");
	if (!op_identity_is_known(&image->identity))
		return say(reason, OP_MATCH_NO_IDENTITY, "no identity was recorded to check it by");

	if (!op_match_build_id(&image->identity, own)) {
		if (!own->build_id_size)
			return say(reason, OP_MATCH_DIFFERENT, "another build: it has no build-id");
		char hex[2 * OP_BUILD_ID_MAX + 1];
		op_text_hex(own->build_id, own->build_id_size, hex);
		op_buffer_printf(reason, "another build: its build-id is %s", hex);
		return OP_MATCH_DIFFERENT;
	}
	/* The kernel patches its own code, and the vDSO's, for the CPU that it finds. */
	if (image->kind != OP_IMAGE_FILE && own->build_id_size)
		return OP_MATCH_SAME;
	if (image->identity.has_content)
		return match_content(&image->identity.content, code, file, reason);
	/* If only a build-id was recorded, the files that are used must at least have the same
	 * code. */
	if (code && code->image.identity.has_content && !file->traits.debug_only)
		return match_content(&code->image.identity.content, code, file, reason);
	if (file->traits.bolted)
		return say(reason, OP_MATCH_ANY_BOLT,
			   "only a build-id was recorded, which all outputs of BOLT share");
	return OP_MATCH_SAME;
}

/* Packagers compress, index and share DWARF after the debuglink's checksum has been taken. */
static bool may_be_rewritten(const struct op_elf_file *debug)
{
	OP_VEC_EACH(section, &debug->sections)
		if ((section->header.sh_flags & SHF_COMPRESSED) ||
		    op_text_starts_with(section->name, ".zdebug") ||
		    !strcmp(section->name, ".gnu_debugaltlink") ||
		    !strcmp(section->name, ".gdb_index"))
			return true;
	return false;
}

/* The sizes of lld's fast hash, of MD5 or a UUID, of SHA-1 and of SHA-256. */
static bool may_be_a_hash(const struct op_identity *identity)
{
	const uint8_t size = identity->build_id_size;
	return size == 8 || size == 16 || size == 20 || size == 32;
}

/* In one build, a function's symbol and an unwind entry never overlap in part. */
static bool straddles_an_entry(const struct op_ranges *entries, uint64_t low, uint64_t end)
{
	const struct op_range *first = op_ranges_find(entries, low, NULL);
	const struct op_range *last = op_ranges_find(entries, end - 1, NULL);
	return (first && first->low < low && first->end < end) ||
	       (last && last->low > low && last->end > end);
}

static bool contradicts_unwind_tables(struct op_elf_file *code, const struct op_elf_file *debug)
{
	const struct op_ranges *bounds = op_unwind_bounds(code);
	OP_LOCAL(op_ranges) functions = { 0 };
	OP_SCOPED(op_error) err = bounds->count ? op_elf_file_functions(debug, &functions) : NULL;
	size_t mismatches = 0;
	OP_VEC_EACH(function, &functions)
		mismatches += straddles_an_entry(bounds, function->low + debug->shift,
						 function->end + debug->shift);
	return err || mismatches > bounds->count / FUNCTIONS_PER_MISMATCH;
}

bool op_debug_file_is_suspect(struct op_elf_file *code, const struct op_elf_file *debug)
{
	if (code->traits.bolted && !debug->traits.bolted)
		return true;
	if (code->debuglink && !may_be_a_hash(&code->image.identity))
		return true;
	if (code->debuglink && !strcmp(code->debuglink, op_text_base_name(debug->path)) &&
	    !may_be_rewritten(debug))
		return true;
	return contradicts_unwind_tables(code, debug);
}
