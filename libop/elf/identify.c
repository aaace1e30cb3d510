#include "libop/elf/identify.h"

#include <elf.h>

#include "libop/elf/content.h"

enum {
	MOST_LOADS = 256,
	MOST_NOTE_PARTS = 32,
	NOTE_BYTES = 4096, /* of each part; the notes that matter are small and come first */
	NAME_BYTES = 4096,
	NOTE_GO_BUILD_ID = 4,
};

/* What has been read, kept apart from the caller's image until nothing more can fail. */
struct parsed {
	struct op_elf_headers elf;
	struct op_elf_traits traits;
	struct op_image image;
	struct op_digest go_build_id;
};

static void parsed_release(struct parsed *parsed)
{
	op_elf_headers_release(&parsed->elf);
	op_image_release(&parsed->image);
}

static void skip_padding(struct op_cursor *notes, size_t whole_bytes, size_t alignment)
{
	const size_t padding = (alignment - (whole_bytes - notes->left) % alignment) % alignment;
	op_cursor_take(notes, OP_MIN(padding, notes->left));
}

static void parse_notes(struct op_cursor notes, size_t alignment, struct parsed *parsed)
{
	struct op_identity *identity = &parsed->image.identity;
	static const char bolt[] = "BOLT revision";
	const size_t whole_bytes = notes.left;
	while (notes.left) {
		const uint32_t name_size = op_cursor_u32(&notes);
		const uint32_t size = op_cursor_u32(&notes);
		const uint32_t type = op_cursor_u32(&notes);
		const uint8_t *name = op_cursor_take(&notes, name_size);
		skip_padding(&notes, whole_bytes, alignment);
		const uint8_t *value = op_cursor_take(&notes, size);
		skip_padding(&notes, whole_bytes, alignment);
		if (!notes.failed && type == NOTE_GO_BUILD_ID && size &&
		    name_size == sizeof "Go\0" && !memcmp(name, "Go\0", name_size)) {
			parsed->traits.has_go_build_id = true;
			parsed->go_build_id = op_digest_of(value, size);
		}
		if (notes.failed || name_size != sizeof "GNU" ||
		    memcmp(name, "GNU", name_size) != 0)
			continue;
		if (type == NT_GNU_BUILD_ID && !identity->build_id_size)
			op_identity_set_build_id(identity, value, size);
		/* BOLT borrows the type of gold's version note. */
		if (type == NT_GNU_GOLD_VERSION && size >= strlen(bolt) &&
		    !memcmp(value, bolt, strlen(bolt)))
			parsed->traits.bolted = true;
	}
}

bool op_elf_notes_build_id(const void *notes, size_t size, struct op_identity *identity)
{
	struct parsed parsed = { 0 };
	parse_notes(op_cursor_over(notes, size, OP_HOST_BIG_ENDIAN), 4, &parsed);
	const struct op_identity found = parsed.image.identity;
	if (found.build_id_size)
		op_identity_set_build_id(identity, found.build_id, found.build_id_size);
	return found.build_id_size;
}

static struct op_error *read_notes(struct parsed *parsed, const op_elf_parts *parts,
				   uint32_t note_type)
{
	unsigned seen = 0;
	OP_VEC_EACH(part, parts) {
		if (part->type != note_type || ++seen > MOST_NOTE_PARTS)
			continue;
		uint8_t bytes[NOTE_BYTES];
		const size_t size = (size_t)OP_MIN(part->extent.file_size, sizeof bytes);
		struct op_error *err =
			op_elf_read(&parsed->elf.input, part->extent.file_offset, bytes, size);
		if (!err)
			parse_notes(op_cursor_over(bytes, size, parsed->elf.file.big_endian),
				    part->alignment == 8 ? 8 : 4, parsed);
		OP_TRY(op_elf_ignore_damage(err));
	}
	return NULL;
}

/* llvm-strip removes BOLT's note, but not the sections that BOLT renamed. */
static struct op_error *look_for_bolt_sections(struct parsed *parsed)
{
	const op_elf_parts *sections = &parsed->elf.sections;
	static const char prefix[] = ".bolt.org.";
	if (parsed->elf.file.names_section >= sections->count)
		return NULL;
	const struct op_segment *names = &sections->items[parsed->elf.file.names_section].extent;
	char bytes[NAME_BYTES];
	const size_t size = (size_t)OP_MIN(names->file_size, sizeof bytes);
	OP_TRY(op_elf_read(&parsed->elf.input, names->file_offset, bytes, size));
	if (memmem(bytes, size, prefix, strlen(prefix)))
		parsed->traits.bolted = true;
	return NULL;
}

static bool is_debug_only(const op_elf_parts *sections)
{
	bool has_empty_code = false;
	OP_VEC_EACH(section, sections) {
		if (!(section->extent.flags & SHF_EXECINSTR) || !section->extent.memory_size)
			continue;
		if (section->type != SHT_NOBITS)
			return false;
		has_empty_code = true;
	}
	return has_empty_code;
}

static struct op_error *digest_layout(struct op_image *image)
{
	OP_SCOPED(op_hasher) hasher = op_hasher_new();
	if (!hasher)
		return op_error_no_memory();
	OP_VEC_EACH(segment, &image->segments) {
		if (!(segment->flags & PF_X))
			continue;
		op_hasher_add_u64(hasher, segment->file_offset);
		op_hasher_add_u64(hasher, segment->vaddr);
		op_hasher_add_u64(hasher, segment->file_size);
		image->identity.has_layout = true;
	}
	if (image->identity.has_layout)
		image->identity.layout = op_hasher_digest(hasher);
	return NULL;
}

static struct op_error *read_headers(struct parsed *parsed)
{
	const struct op_elf_headers *elf = &parsed->elf;
	OP_TRY(op_elf_read_headers(&parsed->elf));

	OP_VEC_EACH(segment, &elf->segments)
		if (segment->type == PT_LOAD)
			OP_TRY(op_vec_push(&parsed->image.segments, segment->extent));
	if (parsed->image.segments.count > MOST_LOADS)
		return op_error_new("%s has more than %d segments", elf->input.name, MOST_LOADS);

	/* Sections first: BOLT's note and a module's are in no segment, and the segments of a debug
	 * file may point at nothing. */
	OP_TRY(read_notes(parsed, &elf->sections, SHT_NOTE));
	if (!parsed->image.identity.build_id_size)
		OP_TRY(read_notes(parsed, &elf->segments, PT_NOTE));
	OP_TRY(op_elf_ignore_damage(look_for_bolt_sections(parsed)));

	parsed->traits.type = parsed->elf.file.type;
	parsed->traits.flags = parsed->elf.file.flags;
	parsed->traits.debug_only = is_debug_only(&elf->sections);
	parsed->traits.claimed_sections = elf->claimed_sections;
	return digest_layout(&parsed->image);
}

static struct op_error *digest(struct parsed *parsed)
{
	struct op_identity *identity = &parsed->image.identity;
	const bool by_go_build_id = !identity->build_id_size && parsed->traits.has_go_build_id;
	const bool whole = parsed->traits.bolted || (!identity->build_id_size && !by_go_build_id);
	struct op_error *err = op_elf_digest(&parsed->elf, whole ? OP_ELF_READ_ONLY : OP_ELF_CODE,
					     &identity->content);
	identity->has_content = !err;
	if (!whole && by_go_build_id) {
		const struct op_digest parts[] = { parsed->go_build_id, identity->content };
		identity->content = op_digest_of(parts, sizeof parts);
	}
	/* Without a build-id the digest is all the identity there is, so it must not be missing. */
	return whole || by_go_build_id ? err : op_elf_ignore_damage(err);
}

/* A caller that asks for the traits gets no content hash. */
static struct op_error *identify(struct op_elf_input input, struct op_image *image,
				 struct op_elf_traits *traits)
{
	OP_LOCAL(parsed) parsed = { .elf.input = input };
	OP_TRY(read_headers(&parsed));
	if (traits)
		*traits = parsed.traits;
	else if (parsed.image.identity.has_layout && !parsed.traits.debug_only)
		OP_TRY(digest(&parsed));
	image->identity = parsed.image.identity;
	image->elf_machine = parsed.elf.file.machine;
	image->word_bytes = parsed.elf.file.word_bytes;
	image->big_endian = parsed.elf.file.big_endian;
	OP_SWAP(image->segments, parsed.image.segments);
	return NULL;
}

struct op_error *op_elf_identify(int fd, const char *name, struct op_image *image)
{
	return identify((struct op_elf_input){ .name = name, .fd = fd }, image, NULL);
}

struct op_error *op_elf_identify_mapped(int fd, const char *name, uint64_t offset,
					struct op_image *image, struct op_zip_member *member)
{
	if (!offset || !op_zip_member_at(fd, offset, member))
		*member = (struct op_zip_member){ .name = "" };
	return identify(
		(struct op_elf_input){ .name = name, .fd = fd, .base = member->extent.offset },
		image, NULL);
}

struct op_error *op_elf_identify_bytes(const void *bytes, size_t size, const char *name,
				       struct op_image *image)
{
	return identify((struct op_elf_input){ name, -1, bytes, size, 0 }, image, NULL);
}

struct op_error *op_elf_identify_headers(int fd, const char *name, struct op_image *image,
					 struct op_elf_traits *traits)
{
	return identify((struct op_elf_input){ .name = name, .fd = fd }, image, traits);
}

struct op_error *op_elf_check_unchanged(int fd, uint64_t base, const char *name,
					const struct op_identity *identity)
{
	OP_LOCAL(parsed) parsed = { .elf.input = { .name = name, .fd = fd, .base = base } };
	OP_TRY(read_headers(&parsed));
	struct op_identity *now = &parsed.image.identity;
	now->has_content = identity->has_content;
	now->content = identity->content;
	return memcmp(now, identity, sizeof *now) ? op_error_new("%s has changed", name) : NULL;
}

struct op_error *op_elf_digest_whole(const void *bytes, size_t size, struct op_digest *out)
{
	OP_LOCAL(parsed) parsed = { .elf.input = { "it", -1, bytes, size, 0 } };
	OP_TRY(read_headers(&parsed));
	return op_elf_digest(&parsed.elf, OP_ELF_READ_ONLY, out);
}
