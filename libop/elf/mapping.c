#include "libop/elf/mapping.h"

#include <elf.h>
#include <endian.h>

#include "libop/arch/arch.h"

enum {
	SMALLEST_PAGE_BYTES = 4 << 10,
	LARGEST_PAGE_BYTES = 64 << 10,
};

struct op_error *op_elf_keep_mapping(struct op_image *image, struct op_image_mapping mapping)
{
	const uint64_t words[] = { htole64(mapping.file_offset), htole64(mapping.length) };
	image->mapping = mapping;
	image->identity.layout = op_digest_of(words, sizeof words);
	image->identity.has_layout = true;
	return NULL;
}

struct pages {
	uint64_t low;
	uint64_t end;
};

static struct pages pages_of(uint64_t low, uint64_t size, uint64_t page_bytes)
{
	return (struct pages){ low & -page_bytes, (low + size + page_bytes - 1) & -page_bytes };
}

/* mprotect() splits a mapping, so a part of a segment fits too. */
static bool is_within(uint64_t low, uint64_t size, struct pages pages)
{
	return low >= pages.low && low < pages.end && size <= pages.end - low;
}

/* patchelf makes room by extending the first segment downwards, so its end is what stays. */
static bool fits_by_address(const struct op_segment *segment, struct op_image_mapping mapping,
			    uint64_t page_bytes)
{
	const struct pages pages = pages_of(segment->vaddr, segment->file_size, page_bytes);
	return is_within(mapping.start, mapping.length, pages) ||
	       mapping.start + mapping.length == pages.end;
}

/* A loader reserves room for the whole file by mapping that much from its first segment. */
static bool fits_by_offset(const struct op_image *file, const struct op_segment *segment,
			   struct op_image_mapping mapping, uint64_t page_bytes)
{
	const struct pages pages = pages_of(segment->file_offset, segment->file_size, page_bytes);
	const struct op_segment *last = &file->segments.items[file->segments.count - 1];
	return is_within(mapping.file_offset, mapping.length, pages) ||
	       (segment == file->segments.items && mapping.file_offset == pages.low &&
		mapping.length >= last->vaddr + last->memory_size - segment->vaddr);
}

bool op_elf_fits_mapping(const struct op_image *file, uint16_t type,
			 struct op_image_mapping mapping, int64_t *offset_shift)
{
	/* perf.data does not say what the page size was. */
	const uint32_t only = op_arch_of_elf(file->elf_machine)->only_page_bytes;
	const uint64_t largest = only ? only : LARGEST_PAGE_BYTES;
	for (uint64_t page_bytes = SMALLEST_PAGE_BYTES; page_bytes <= largest; page_bytes *= 2) {
		if (page_bytes > SMALLEST_PAGE_BYTES &&
		    (mapping.file_offset | mapping.start | mapping.length) % page_bytes)
			break;
		OP_VEC_EACH(segment, &file->segments) {
			if (!(segment->flags & PF_X))
				continue;
			if (type != ET_EXEC && fits_by_offset(file, segment, mapping, page_bytes)) {
				*offset_shift = 0;
				return true;
			}
			if (type == ET_EXEC && fits_by_address(segment, mapping, page_bytes)) {
				*offset_shift =
					(int64_t)(segment->vaddr - mapping.start +
						  mapping.file_offset - segment->file_offset);
				return true;
			}
		}
	}
	return false;
}
