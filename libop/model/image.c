#include "libop/model/image.h"

#include <elf.h>

/* A build that is copied to ever new places must not grow without end. */
#define MOST_PATHS 8

void op_image_release(struct op_image *image)
{
	op_strings_release(&image->paths);
	op_vec_release(&image->segments);
	OP_VEC_EACH(anchor, &image->anchors)
		free(anchor->name);
	op_vec_release(&image->anchors);
	OP_VEC_EACH(symbol, &image->symbols)
		free(symbol->name);
	op_vec_release(&image->symbols);
	op_buffer_release(&image->contents);
	*image = (struct op_image){ 0 };
}

struct op_digest op_build_key(const struct op_image *image)
{
	struct {
		uint8_t kind;
		struct op_identity identity;
		struct op_digest path;
	} key = { .kind = (uint8_t)image->kind, .identity = image->identity };
	_Static_assert(sizeof key == 116, "keys are stored: see oprofile-session(5)");
	if (!op_identity_is_known(&image->identity) && image->paths.count)
		key.path = op_digest_of(image->paths.items[0], strlen(image->paths.items[0]));
	return op_digest_of(&key, sizeof key);
}

struct op_digest op_image_key(const struct op_image *image)
{
	if (image->kind != OP_IMAGE_FILE || !image->paths.count)
		return op_build_key(image);
	const struct op_digest parts[] = { op_build_key(image),
					   op_digest_of(image->paths.items[0],
							strlen(image->paths.items[0])) };
	return op_digest_of(parts, sizeof parts);
}

/* How many symbols start at or before the offset. */
static size_t symbols_up_to(const struct op_image *image, uint64_t offset)
{
	return OP_COUNT_LEADING(at, image->symbols.count,
				image->symbols.items[at].offset <= offset);
}

const struct op_saved_symbol *op_image_symbol_at(const struct op_image *image, uint64_t offset)
{
	const size_t before = symbols_up_to(image, offset);
	const struct op_saved_symbol *symbol = before ? &image->symbols.items[before - 1] : NULL;
	return symbol && offset - symbol->offset < symbol->size ? symbol : NULL;
}

uint64_t op_image_address(const struct op_image *image, uint64_t offset)
{
	const struct op_saved_symbol *symbol =
		image->kind == OP_IMAGE_ANON ? op_image_symbol_at(image, offset) : NULL;
	return symbol ? offset - symbol->displacement : offset;
}

struct op_error *op_image_add_symbol(struct op_image *image, uint64_t offset, uint64_t size,
				     const char *name)
{
	return op_image_add_moved_symbol(image, offset, offset, size, name);
}

struct op_error *op_image_add_moved_symbol(struct op_image *image, uint64_t offset,
					   uint64_t address, uint64_t size, const char *name)
{
	const size_t at = symbols_up_to(image, offset);
	if (at && image->symbols.items[at - 1].offset == offset)
		return NULL;
	OP_TRY(op_vec_reserve(&image->symbols, 1));
	struct op_saved_symbol symbol = { .offset = offset,
					  .size = size,
					  .displacement = offset - address };
	OP_TRY(op_text_set(&symbol.name, name));
	op_vec_splice(&image->symbols, at, 0, 1);
	image->symbols.items[at] = symbol;
	return NULL;
}

struct op_error *op_image_add_anchor(struct op_image *image, const char *name, uint64_t offset)
{
	OP_TRY(op_vec_reserve(&image->anchors, 1));
	struct op_anchor anchor = { .offset = offset };
	OP_TRY(op_text_set(&anchor.name, name));
	image->anchors.items[image->anchors.count++] = anchor;
	return NULL;
}

static struct op_error *absorb_layout(struct op_image *into, const struct op_image *from)
{
	if (!into->elf_machine) {
		into->elf_machine = from->elf_machine;
		into->word_bytes = from->word_bytes;
		into->big_endian = from->big_endian;
	}
	if (!into->segments.count)
		OP_VEC_EACH(segment, &from->segments)
			OP_TRY(op_vec_push(&into->segments, *segment));
	if (!into->anchors.count)
		OP_VEC_EACH(anchor, &from->anchors)
			OP_TRY(op_image_add_anchor(into, anchor->name, anchor->offset));
	if (!into->mapping.length)
		into->mapping = from->mapping;
	if (from->end_vaddr) {
		into->tgid = from->tgid;
		if (!into->end_vaddr || from->low_vaddr < into->low_vaddr)
			into->low_vaddr = from->low_vaddr;
		into->end_vaddr = OP_MAX(into->end_vaddr, from->end_vaddr);
	}
	return NULL;
}

struct op_error *op_image_absorb(struct op_image *into, const struct op_image *from)
{
	into->kind = from->kind;
	into->identity = from->identity;
	OP_VEC_EACH(path, &from->paths)
		if (into->paths.count < MOST_PATHS && !op_strings_contain(&into->paths, *path))
			OP_TRY(op_strings_add(&into->paths, *path));
	OP_TRY(absorb_layout(into, from));
	OP_VEC_EACH(symbol, &from->symbols)
		OP_TRY(op_image_add_moved_symbol(into, symbol->offset,
						 symbol->offset - symbol->displacement,
						 symbol->size, symbol->name));
	if (!into->contents.size && from->contents.size)
		op_buffer_append(&into->contents, from->contents.bytes, from->contents.size);
	return op_buffer_check(&into->contents);
}

bool op_image_vaddr(const struct op_image *image, uint64_t file_offset, uint64_t *vaddr)
{
	const struct op_segment *found = NULL;
	OP_VEC_EACH(segment, &image->segments)
		if (file_offset - segment->file_offset < segment->file_size &&
		    (!found || (segment->flags & PF_X)))
			found = segment;
	if (found)
		*vaddr = file_offset - found->file_offset + found->vaddr;
	return found;
}
