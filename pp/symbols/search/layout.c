/* Recovers the segments of an image that was recorded without them, as those from perf.data are.
 * They are taken from the first file that fits the mapping that was recorded. lookup.c calls this
 * for each file that it accepts. */
#include "libop/elf/mapping.h"
#include "pp/symbols/elf/placement.h"
#include "pp/symbols/search/lookup.h"
#include "pp/symbols/search/match.h"

/* objcopy gives a debug file new offsets; eu-strip keeps those of the binary. */
static bool has_true_offsets(const struct op_elf_file *file)
{
	OP_VEC_EACH(segment, &file->image.segments)
		if (file->traits.debug_only && (segment->flags & PF_X) &&
		    segment->file_size != segment->memory_size)
			return false;
	return true;
}

static bool would_give_layout(const struct op_lookup *lookup, const struct op_elf_file *file)
{
	const enum op_image_kind kind = lookup->image.kind;
	return (kind == OP_IMAGE_FILE || kind == OP_IMAGE_VDSO) && !lookup->frozen &&
	       !op_lookup_layout(lookup)->segments.count && has_true_offsets(file);
}

static bool fits(const struct op_lookup *lookup, const struct op_elf_file *file,
		 int64_t *offset_shift)
{
	const struct op_image_mapping mapping = lookup->image.mapping;
	*offset_shift = 0;
	return !mapping.length ||
	       op_elf_fits_mapping(&file->image, file->traits.type, mapping, offset_shift);
}

bool op_lookup_fits_mapping(const struct op_lookup *lookup, const struct op_elf_file *file)
{
	int64_t offset_shift;
	return !would_give_layout(lookup, file) || fits(lookup, file, &offset_shift);
}

static struct op_error *take_segments(struct op_lookup *lookup, const struct op_elf_file *file)
{
	int64_t shift;
	fits(lookup, file, &shift);
	OP_VEC_EACH(own, &file->image.segments) {
		/* What would come before the start of the file that ran was not in it. */
		const uint64_t earlier = shift < 0 ? -(uint64_t)shift : 0;
		const uint64_t cut = earlier - OP_MIN(earlier, own->file_offset);
		if (cut && cut >= own->file_size)
			continue;
		struct op_segment segment = *own;
		segment.file_offset += cut + (uint64_t)shift;
		segment.vaddr += cut;
		segment.file_size -= cut;
		segment.memory_size -= cut;
		OP_TRY(op_vec_push(&lookup->from_files.segments, segment));
	}
	return NULL;
}

/* The file at the path where the image ran, if it is not `file` but could be the image as well. */
static struct op_elf_file *open_at_recorded_path(const struct op_lookup *lookup,
						 const struct op_elf_file *file)
{
	const struct op_image *image = &lookup->image;
	if (image->kind != OP_IMAGE_FILE || !image->identity.build_id_size || !image->paths.count)
		return NULL;
	OP_AUTO_FREE char *path =
		op_text_format("%s%s", lookup->finder->root, image->paths.items[0]);
	OP_SCOPED(op_elf_file) shipped = NULL;
	if (path)
		op_error_free(op_elf_file_open(path, NULL, 0, &shipped));
	int64_t shift;
	if (!shipped || shipped->traits.debug_only || op_elf_file_is(shipped, &file->status) ||
	    !op_match_build_id(&image->identity, &shipped->image.identity) ||
	    !fits(lookup, shipped, &shift))
		return NULL;
	return OP_MOVE(shipped);
}

static bool have_same_code(struct op_elf_file *one, struct op_elf_file *other)
{
	op_elf_file_hash(one);
	op_elf_file_hash(other);
	return !memcmp(&one->image.identity.content, &other->image.identity.content,
		       sizeof(struct op_digest));
}

struct op_error *op_lookup_learn_layout(struct op_lookup *lookup, struct op_elf_file *file)
{
	if (!would_give_layout(lookup, file))
		return NULL;

	/* If the shipped copy was edited, as by patchelf, it has the offsets that ran and `file`
	 * has not. */
	OP_SCOPED(op_elf_file) shipped = open_at_recorded_path(lookup, file);
	const bool same_code =
		shipped && (file->traits.debug_only || have_same_code(file, shipped));
	OP_TRY(take_segments(lookup, same_code ? shipped : file));
	if (shipped && !same_code && !lookup->doubt) {
		lookup->doubt =
			op_text_format("%s is used, but may not be what was profiled (%s has "
				       "the same build-id, and other code).",
				       file->path, shipped->path);
		if (!lookup->doubt)
			return op_error_no_memory();
	}

	/* Place again this file and the debug files before it, now that there are segments. */
	for (size_t i = lookup->files.count + 1; i--;) {
		struct op_elf_file *each = i < lookup->files.count ? lookup->files.items[i] : file;
		if (op_place_program(each, &lookup->from_files, each == file ? NULL : file))
			OP_VEC_EACH(section, &each->sections)
				section->placed = false;
	}
	return NULL;
}
