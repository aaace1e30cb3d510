#include "libop/elf/content.h"

#include <elf.h>

#include "libop/arch/arch.h"

enum {
	CHUNK_BYTES = 64 << 10,
	MOST_CODE_CHUNKS = 512, /* a board reads these from its flash while samples wait */
	DYNAMIC_BYTES = 4096,   /* of the dynamic section: 256 entries or more */
	HEADER_PAGE_BYTES = 4096,
};

/* A sparse file can claim terabytes, and hashing them would stall every later binary. */
#define MOST_HASHED_BYTES (UINT64_C(4) << 30)

/* Zeroes the part of a chunk that lies in the given range of the file. */
static void blank(uint8_t *chunk, uint64_t chunk_offset, size_t chunk_size, uint64_t offset,
		  uint64_t size)
{
	const uint64_t start = OP_MAX(offset, chunk_offset);
	const uint64_t end = OP_MIN(offset + size, chunk_offset + chunk_size);
	if (start < end)
		memset(chunk + (start - chunk_offset), 0, (size_t)(end - start));
}

/* lld fills the gaps between sections of code with traps, and GNU strip writes zeroes there. The
 * section headers may be gone, so every run of traps that ends on a word boundary is a gap. */
static void blank_traps(uint8_t *chunk, uint64_t vaddr, size_t size, uint8_t trap)
{
	uint8_t *const end = chunk + size;
	for (uint8_t *run = chunk; (run = memchr(run, trap, (size_t)(end - run)));) {
		size_t length = 1;
		while (run + length < end && run[length] == trap)
			length++;
		const size_t past_boundary = (size_t)((vaddr + (size_t)(run - chunk) + length) % 4);
		memset(run, 0, length - OP_MIN(length, past_boundary));
		run += length;
	}
}

/* The dynamic section's tags for the address and the size of each table of relocations. */
static const uint64_t relocation_tags[][2] = {
	{ DT_REL, DT_RELSZ },
	{ DT_RELA, DT_RELASZ },
	{ DT_JMPREL, DT_PLTRELSZ },
};

/* Sets the address at which each of those tables ends. */
static struct op_error *find_relocations(const struct op_elf_headers *elf, uint64_t *ends)
{
	const struct op_segment *dynamic = NULL;
	OP_VEC_EACH(part, &elf->segments)
		if (part->type == PT_DYNAMIC)
			dynamic = &part->extent;
	if (!dynamic)
		return NULL;
	uint8_t bytes[DYNAMIC_BYTES];
	const size_t size = (size_t)OP_MIN(dynamic->file_size, sizeof bytes);
	OP_TRY(op_elf_read(&elf->input, dynamic->file_offset, bytes, size));
	struct op_cursor entries = op_cursor_over(bytes, size, elf->file.big_endian);
	for (uint64_t tag; (tag = op_elf_take_word(&entries, elf->file.word_bytes)) != DT_NULL;) {
		const uint64_t value = op_elf_take_word(&entries, elf->file.word_bytes);
		for (size_t i = 0; i < OP_COUNT_OF(relocation_tags); i++)
			if (tag == relocation_tags[i][0] || tag == relocation_tags[i][1])
				ends[i] += value;
	}
	return NULL;
}

/* Unless code has a segment to itself, it follows the notes and the dynamic linker's tables, of
 * which the relocations come last. Go's section headers, which strip moves, precede its notes. */
static uint64_t bytes_before_code(const struct op_elf_headers *elf,
				  const struct op_segment *segment, const uint64_t *ends)
{
	uint64_t skipped = 0;
	for (size_t i = 0; i < OP_COUNT_OF(relocation_tags); i++)
		if (ends[i] - segment->vaddr < segment->file_size)
			skipped = OP_MAX(skipped, ends[i] - segment->vaddr);
	OP_VEC_EACH(part, &elf->segments) {
		const uint64_t end = part->extent.file_offset + part->extent.file_size;
		if ((part->type == PT_NOTE || part->type == PT_INTERP) &&
		    end <= HEADER_PAGE_BYTES && end - segment->file_offset < segment->file_size)
			skipped = OP_MAX(skipped, end - segment->file_offset);
	}
	return skipped;
}

static struct op_error *hash_segment(const struct op_elf_headers *elf, enum op_elf_digest_kind kind,
				     const struct op_segment *segment, uint64_t skipped,
				     struct op_hasher *hasher)
{
	OP_AUTO_FREE uint8_t *chunk = malloc(CHUNK_BYTES);
	if (!chunk)
		return op_error_no_memory();
	const struct op_elf_table *table = &elf->file.segments;
	const uint8_t trap = op_arch_of_elf(elf->file.machine)->gap_byte;
	const uint64_t chunks = (segment->file_size - skipped) / CHUNK_BYTES;
	const uint64_t stride = kind == OP_ELF_CODE ? 1 + chunks / MOST_CODE_CHUNKS : 1;
	for (uint64_t done = skipped; done < segment->file_size; done += stride * CHUNK_BYTES) {
		const uint64_t offset = segment->file_offset + done;
		const size_t size = (size_t)OP_MIN(segment->file_size - done, CHUNK_BYTES);
		OP_TRY(op_elf_read(&elf->input, offset, chunk, size));
		blank(chunk, offset, size, 0, elf->file.own_bytes);
		blank(chunk, offset, size, table->offset,
		      (uint64_t)table->count * table->entry_bytes);
		if (trap && (segment->flags & PF_X))
			blank_traps(chunk, segment->vaddr + done, size, trap);
		/* Every binary's code is hashed, and beside a build-id a fast checksum will do. */
		if (kind == OP_ELF_CODE)
			op_hasher_add_u64(hasher, op_short_checksum_of(chunk, size));
		else
			op_hasher_add(hasher, chunk, size);
	}
	return NULL;
}

struct op_error *op_elf_digest(const struct op_elf_headers *elf, enum op_elf_digest_kind kind,
			       struct op_digest *out)
{
	OP_SCOPED(op_hasher) hasher = op_hasher_new();
	if (!hasher)
		return op_error_no_memory();
	const bool code_only = kind == OP_ELF_CODE;
	uint64_t ends[OP_COUNT_OF(relocation_tags)] = { 0 };
	if (code_only)
		OP_TRY(find_relocations(elf, ends));
	uint64_t allowance = MOST_HASHED_BYTES;
	OP_VEC_EACH(part, &elf->segments) {
		const struct op_segment *segment = &part->extent;
		const bool wanted =
			(segment->flags & PF_X) || !(code_only || (segment->flags & PF_W));
		if (part->type != PT_LOAD || !wanted)
			continue;
		if (segment->file_size > allowance)
			return op_error_new("%s is too large to identify without a build-id",
					    elf->input.name);
		allowance -= segment->file_size;
		if (!code_only)
			op_hasher_add_u64(hasher, segment->vaddr);
		const uint64_t skipped = code_only ? bytes_before_code(elf, segment, ends) : 0;
		OP_TRY(hash_segment(elf, kind, segment, skipped, hasher));
	}
	*out = op_hasher_digest(hasher);
	return NULL;
}
