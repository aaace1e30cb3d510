#include "pp/import/images/identify.h"

#include <link.h>
#include <sys/auxv.h>

#include "libop/elf/identify.h"
#include "pp/import/images/local.h"

/* Without the generation, which perf cannot learn for a process that was already running. */
static struct op_digest key_of(const char *path, const struct op_file_id *file)
{
	static const char deleted[] = " (deleted)";
	const size_t length =
		strlen(path) - (op_text_ends_with(path, deleted) ? strlen(deleted) : 0);
	struct {
		struct op_file_id file;
		struct op_digest path;
	} name = { *file, op_digest_of(path, length) };
	name.file.inode_generation = 0;
	return op_digest_of(&name, sizeof name);
}

/* perf inject --jit writes a file for each piece of generated code, after the recording, and
 * makes up its mapping. */
static bool is_jitted(const char *path)
{
	return op_text_starts_with(op_text_base_name(path), "jitted-");
}

/* simpleperf shifts the mappings of libraries inside an APK. */
static bool shows_layout(const char *path)
{
	return path[0] == '/' && path[1] != '/' && !strstr(path, "!/") && !is_jitted(path);
}

struct op_error *op_identifier_note(struct op_identifier *identifier,
				    const struct op_mapping_record *mapping)
{
	if (!shows_layout(mapping->path))
		return NULL;
	const struct op_digest key = key_of(mapping->path, &mapping->file);
	struct op_file_mapping *row = op_table_put(&identifier->files, &key);
	if (!row)
		return op_error_no_memory();
	if (!row->is_in_use && mapping->length > row->widest.length)
		row->widest = (struct op_image_mapping){ .file_offset = mapping->file_offset,
							 .start = mapping->start,
							 .length = mapping->length };
	return NULL;
}

/* Older recordings pad a short build-id to 20 bytes, and all cut a long one. */
static bool same_build_id(const struct op_identity *recorded, const struct op_identity *file)
{
	return file->build_id_size &&
	       !memcmp(recorded->build_id, file->build_id, recorded->build_id_size);
}

static struct op_error *identify_vdso(const struct op_metadata *metadata, bool is_narrow,
				      uint64_t now_ns, struct op_image *image)
{
	const char *architecture = metadata->recording.architecture;
	const bool is_compat = is_narrow && architecture && strstr(architecture, "64");
	struct op_identity recorded = { 0 };
	if (is_narrow)
		recorded = op_metadata_identity(metadata, "[vdso32]");
	if (!recorded.build_id_size && !is_compat)
		recorded = op_metadata_identity(metadata, "[vdso]");

	const bool may_be_ours =
		is_narrow == (sizeof(void *) == 4) &&
		(recorded.build_id_size || op_local_is_this_boot(metadata, now_ns));
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it */
	const ElfW(Ehdr) *ours = (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);
	if (may_be_ours && ours) {
		/* The section headers come last. */
		const size_t size = ours->e_shoff + (size_t)ours->e_shnum * ours->e_shentsize;
		OP_SCOPED(op_error) err = op_elf_identify_bytes(ours, size, "[vdso]", image);
		op_buffer_append(&image->contents, ours, size);
		if (!err && same_build_id(&recorded, &image->identity))
			return op_buffer_check(&image->contents);
	}
	op_image_release(image);
	*image = (struct op_image){ .identity = recorded };
	return NULL;
}

static struct op_error *identify_file(struct op_identifier *identifier,
				      const struct op_metadata *metadata,
				      struct op_mapped_file *code, uint64_t now_ns,
				      struct op_image *image)
{
	struct op_identity recorded = op_metadata_identity(metadata, op_mapped_file_path(code));
	if (code->file.build_id_size) {
		recorded = (struct op_identity){ 0 };
		op_identity_set_build_id(&recorded, code->file.build_id, code->file.build_id_size);
	}
	const uint64_t ran_ns = is_jitted(op_mapped_file_path(code)) ? 0 : now_ns;
	struct op_zip_member member = { .name = "" };
	const enum op_local_file local = op_local_identify(metadata, code, ran_ns, image, &member);
	if (local == OP_LOCAL_RAN &&
	    (!recorded.build_id_size || same_build_id(&recorded, &image->identity)))
		return member.extent.size ? op_mapped_file_set_member(code, &member) : NULL;

	/* perf reads build-ids when the recording ends, from whatever is at each path by then. */
	if (local == OP_LOCAL_REPLACED && same_build_id(&recorded, &image->identity))
		recorded = (struct op_identity){ 0 };
	op_image_release(image);
	*image = (struct op_image){ .kind = OP_IMAGE_FILE, .identity = recorded };

	const struct op_digest key = key_of(op_mapped_file_path(code), &code->file);
	struct op_file_mapping *row = op_table_find(&identifier->files, &key);
	if (!row || !recorded.build_id_size)
		return NULL;
	row->is_in_use = true;
	return op_elf_keep_mapping(image, row->widest);
}

/* The memory is gone, so there is nothing to compare. A binary in a memfd would have a build-id. */
static bool is_generated(const struct op_metadata *metadata, const struct op_mapped_file *code)
{
	const char *path = op_mapped_file_path(code);
	if (code->doubt != OP_DOUBT_UNLINKED)
		return code->doubt == OP_DOUBT_OVER_LIBRARY;
	return op_text_starts_with(path, "/memfd:") && !code->file.build_id_size &&
	       !op_metadata_identity(metadata, path).build_id_size;
}

struct op_error *op_identifier_answer(struct op_identifier *identifier,
				      const struct op_metadata *metadata,
				      struct op_mapped_file *code, struct op_mapped_at where,
				      uint64_t now_ns)
{
	code->is_generated = is_generated(metadata, code);
	if (code->is_generated)
		return op_engine_identified(code, NULL, 0);
	OP_LOCAL(op_image) image = { 0 };
	OP_TRY(code->image.kind == OP_IMAGE_VDSO
		       ? identify_vdso(metadata, !(where.start >> 32), now_ns, &image)
		       : identify_file(identifier, metadata, code, now_ns, &image));
	const struct op_digest key = key_of(op_mapped_file_path(code), &code->file);
	const struct op_file_mapping *row = op_table_find(&identifier->files, &key);
	OP_TRY(op_simpleperf_symbols_attach(&metadata->simpleperf.symbols,
					    op_mapped_file_path(code),
					    row ? row->widest.file_offset : 0, &image));
	return op_engine_identified(code, &image, 0);
}
