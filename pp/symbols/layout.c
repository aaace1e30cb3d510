#include "pp/symbols/layout.h"

#include "libop/elf/mapping.h"
#include "pp/symbols/match.h"
#include "pp/symbols/placement.h"

/* objcopy gives a debug file new offsets; eu-strip keeps those of the binary. */
static bool has_true_offsets(const struct op_elf_file *file)
{
	OP_VEC_EACH(segment, &file->image.segments)
		if (file->traits.debug_only && (segment->flags & PF_X) &&
		    segment->file_size != segment->memory_size)
			return false;
	return true;
}

static bool would_give_layout(const struct op_hunt *hunt, const struct op_elf_file *file)
{
	const enum op_image_kind kind = hunt->image.kind;
	return (kind == OP_IMAGE_FILE || kind == OP_IMAGE_VDSO) && !hunt->settled &&
	       !op_hunt_layout(hunt)->segments.count && has_true_offsets(file);
}

static bool fits(const struct op_hunt *hunt, const struct op_elf_file *file, int64_t *offset_shift)
{
	struct op_elf_mapping mapping;
	*offset_shift = 0;
	return !op_elf_kept_mapping(&hunt->image, &mapping) ||
	       op_elf_fits_mapping(&file->image, file->traits.type, mapping, offset_shift);
}

bool op_hunt_fits_mapping(const struct op_hunt *hunt, const struct op_elf_file *file,
			  struct op_buffer *reason)
{
	int64_t offset_shift;
	if (!would_give_layout(hunt, file) || fits(hunt, file, &offset_shift))
		return true;
	op_buffer_printf(reason, "its code is laid out differently from what was mapped");
	return false;
}

static struct op_error *take_segments(struct op_hunt *hunt, const struct op_elf_file *file)
{
	int64_t shift;
	fits(hunt, file, &shift);
	OP_VEC_EACH(own, &file->image.segments) {
		/* What would come before the start of the file that ran was not in it. */
		const uint64_t earlier = shift < 0 ? -(uint64_t)shift : 0;
		const uint64_t cut = earlier - OP_MIN(earlier, own->file_offset);
		if (cut && cut >= own->file_size)
			continue;
		OP_TRY(op_vec_push(&hunt->learnt.segments,
				   (struct op_segment){ .file_offset = own->file_offset + cut +
								       (uint64_t)shift,
							.file_size = own->file_size - cut,
							.vaddr = own->vaddr + cut,
							.memory_size = own->memory_size - cut,
							.flags = own->flags }));
	}
	return NULL;
}

/* The file at the path where the image ran, if it is not `file` but could be the image as well. */
static struct op_elf_file *open_rival(const struct op_hunt *hunt, const struct op_elf_file *file)
{
	const struct op_image *image = &hunt->image;
	if (image->kind != OP_IMAGE_FILE || !image->identity.build_id_size || !image->paths.count)
		return NULL;
	OP_AUTO_FREE char *path = op_text_format("%s%s", hunt->finder->root, image->paths.items[0]);
	OP_SCOPED(op_elf_file) rival = NULL;
	if (path)
		op_error_free(op_elf_file_open(path, &rival));
	int64_t shift;
	if (!rival || rival->traits.debug_only ||
	    (rival->status.st_dev == file->status.st_dev &&
	     rival->status.st_ino == file->status.st_ino) ||
	    !op_match_build_id(&image->identity, &rival->image.identity) ||
	    !fits(hunt, rival, &shift))
		return NULL;
	return OP_MOVE(rival);
}

static bool have_same_code(struct op_elf_file *one, struct op_elf_file *other)
{
	op_elf_file_hash(one);
	op_elf_file_hash(other);
	return !memcmp(&one->image.identity.content, &other->image.identity.content,
		       sizeof(struct op_digest));
}

struct op_error *op_hunt_learn_layout(struct op_hunt *hunt, struct op_elf_file *file)
{
	if (!would_give_layout(hunt, file))
		return NULL;

	/* A copy that was edited for shipping has the offsets that ran, and its original has not.
	 */
	OP_SCOPED(op_elf_file) rival = open_rival(hunt, file);
	const bool twins = rival && (file->traits.debug_only || have_same_code(file, rival));
	OP_TRY(take_segments(hunt, twins ? rival : file));
	if (rival && !twins && !hunt->doubt) {
		hunt->doubt = op_text_format("%s is used, but may not be what was profiled (%s has "
					     "the same build-id, and other code).",
					     file->path, rival->path);
		if (!hunt->doubt)
			return op_error_no_memory();
	}

	/* This file, and the debug files that came before it, were placed blind. */
	OP_LOCAL(op_buffer) ignored = { 0 };
	for (size_t i = hunt->files.count + 1; i--;) {
		struct op_elf_file *blind = i < hunt->files.count ? hunt->files.items[i] : file;
		if (!op_place_program(blind, &hunt->learnt, blind == file ? NULL : file, &ignored))
			OP_VEC_EACH(section, &blind->sections)
				section->placed = false;
	}
	return NULL;
}
