#include "pp/symbols/elf/placement.h"

static bool is_code(const struct op_section *section)
{
	const uint64_t flags = SHF_ALLOC | SHF_EXECINSTR;
	return (section->header.sh_flags & flags) == flags;
}

void op_place_shifted(struct op_elf_file *file, uint64_t shift)
{
	file->shift = shift;
	file->unwind_bounds_read = false;
	OP_VEC_EACH(section, &file->sections) {
		section->placed = is_code(section);
		section->vaddr = section->header.sh_addr + shift;
	}
}

static const struct op_segment *next_code(const struct op_image *image, size_t *at)
{
	while (*at < image->segments.count)
		if (image->segments.items[(*at)++].flags & PF_X)
			return &image->segments.items[*at - 1];
	return NULL;
}

/* prelink moves a library as a whole, after its debug file was split off. It and patchelf may also
 * grow a segment downwards, so segments are compared by their ends. */
static bool shift_by_segments(const struct op_image *ran, const struct op_elf_file *file,
			      uint64_t *out)
{
	size_t ran_at = 0;
	size_t own_at = 0;
	for (bool first = true;; first = false) {
		const struct op_segment *theirs = next_code(ran, &ran_at);
		const struct op_segment *own = next_code(&file->image, &own_at);
		if (!theirs || !own)
			return !theirs && !own;
		const uint64_t shift =
			theirs->vaddr + theirs->memory_size - (own->vaddr + own->memory_size);
		if ((shift && theirs->memory_size != own->memory_size) || (!first && shift != *out))
			return false;
		*out = shift;
	}
}

static bool shift_by_text(const struct op_elf_file *code, const struct op_elf_file *file,
			  uint64_t *out)
{
	const struct op_section *theirs = code ? op_elf_file_section(code, ".text") : NULL;
	const struct op_section *own = op_elf_file_section(file, ".text");
	if (!theirs || !own || theirs->header.sh_size != own->header.sh_size)
		return false;
	*out = theirs->vaddr - own->header.sh_addr;
	return true;
}

const char *op_place_program(struct op_elf_file *file, const struct op_image *segments,
			     const struct op_elf_file *code)
{
	uint64_t shift = 0;
	if (segments->segments.count && !shift_by_segments(segments, file, &shift) &&
	    !shift_by_text(code, file, &shift))
		return "another build: its code is laid out differently";
	op_place_shifted(file, shift);
	return NULL;
}

const char *op_place_module(struct op_elf_file *file, const struct op_image *image)
{
	if (file->traits.type != ET_REL)
		return "not a kernel module";
	OP_VEC_EACH(section, &file->sections) {
		/* perf records no sections, and maps a module from its .text. */
		section->placed = !image->anchors.count && !strcmp(section->name, ".text");
		section->vaddr = 0;
		OP_VEC_EACH(anchor, &image->anchors) {
			if (is_code(section) && !strcmp(anchor->name, section->name)) {
				section->placed = true;
				section->vaddr = anchor->offset;
			}
		}
	}
	return NULL;
}

struct op_anchor op_kernel_anchor(const struct op_image *image)
{
	static char usual[] = "_text";
	return image->anchors.count ? image->anchors.items[0] : (struct op_anchor){ .name = usual };
}

bool op_kernel_base(const struct op_elf_file *file, const struct op_image *image, uint64_t *vaddr)
{
	const struct op_anchor anchor = op_kernel_anchor(image);
	const struct op_elf_symbols symbols = op_elf_file_symbols(file, file->symtab);
	for (size_t i = symbols.count; i--;) {
		struct op_elf_symbol symbol;
		if (op_elf_symbols_get(&symbols, i, &symbol) && !strcmp(symbol.name, anchor.name)) {
			*vaddr = symbol.entry.st_value - anchor.offset;
			return true;
		}
	}
	return false;
}
