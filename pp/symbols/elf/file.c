#include "pp/symbols/elf/file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

#include "libop/base/file.h"
#include "libop/elf/headers.h"
#include "pp/symbols/elf/decompress.h"

/* libelf allocates some 200 bytes for each section that a file claims, and a sparse file can claim
 * millions. This is four times as many as e_shnum can count. */
#define MOST_SECTIONS (1 << 18)

/* What a file is called in errors, which follow its path. */
static const char it[] = "it";

void op_elf_file_free(struct op_elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	if (file->memory_fd >= 0)
		close(file->memory_fd);
	op_image_release(&file->image);
	op_vec_release(&file->sections);
	op_ranges_release(&file->unwind_bounds);
	free(file->path);
	free(file->archive_path);
	free(file);
}

const struct op_section *op_elf_file_section(const struct op_elf_file *file, const char *name)
{
	OP_VEC_EACH(section, &file->sections)
		if (!strcmp(section->name, name))
			return section;
	return NULL;
}

const uint8_t *op_elf_file_bytes(const struct op_elf_file *file, const struct op_section *section)
{
	if (!file->bytes || !section || section->header.sh_type == SHT_NOBITS ||
	    section->header.sh_offset > file->size ||
	    section->header.sh_size > file->size - section->header.sh_offset)
		return NULL;
	return file->bytes + section->header.sh_offset;
}

const struct op_section *op_elf_file_code_at(const struct op_elf_file *file, uint64_t vaddr)
{
	OP_VEC_EACH(section, &file->sections)
		if (section->placed && vaddr - section->vaddr < section->header.sh_size)
			return section;
	return NULL;
}

static struct op_error *list_sections(struct op_elf_file *file)
{
	size_t count = 0;
	size_t names = 0;
	if (elf_getshdrnum(file->elf, &count) || elf_getshdrstrndx(file->elf, &names))
		count = 0;
	for (size_t i = 0; i < count; i++) {
		struct op_section section = { .handle = elf_getscn(file->elf, i) };
		if (!gelf_getshdr(section.handle, &section.header))
			return op_error_new("its section headers are damaged");
		const char *name = elf_strptr(file->elf, names, section.header.sh_name);
		section.name = name ? name : "";
		OP_TRY(op_vec_push(&file->sections, section));
	}
	if (count)
		return NULL;

	OP_VEC_EACH(segment, &file->image.segments) {
		const GElf_Shdr header = { .sh_type = SHT_PROGBITS,
					   .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
					   .sh_addr = segment->vaddr,
					   .sh_offset = segment->file_offset,
					   .sh_size = segment->file_size };
		if (segment->flags & PF_X)
			OP_TRY(op_vec_push(&file->sections,
					   (struct op_section){ .name = "", .header = header }));
	}
	return NULL;
}

static void note_contents(struct op_elf_file *file)
{
	OP_VEC_EACH(section, &file->sections) {
		if (!section->header.sh_size || !op_elf_file_bytes(file, section))
			continue;
		if (section->header.sh_type == SHT_SYMTAB)
			file->symtab = section;
		else if (section->header.sh_type == SHT_DYNSYM)
			file->dynsym = section;
		else if (!strcmp(section->name, ".debug_info") ||
			 !strcmp(section->name, ".zdebug_info"))
			file->has_dwarf = true;
	}
	const char *link = dwelf_elf_gnu_debuglink(file->elf, &file->debuglink_crc);
	file->debuglink = link && *link ? op_text_base_name(link) : NULL;
}

static struct op_error *load(struct op_elf_file *file, int fd)
{
	OP_TRY(op_elf_identify_headers(fd, it, &file->image, &file->traits));
	if (file->traits.claimed_sections > MOST_SECTIONS)
		return op_error_new("it claims more than %d sections", MOST_SECTIONS);
	file->arch = op_arch_of_elf(file->image.elf_machine);
	elf_version(EV_CURRENT);
	file->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!file->elf || elf_cntl(file->elf, ELF_C_FDREAD))
		return op_error_new("it is damaged: %s", elf_errmsg(-1));
	file->bytes = (const uint8_t *)elf_rawfile(file->elf, &file->size);
	OP_TRY(list_sections(file));
	note_contents(file);
	return NULL;
}

static struct op_error *load_bytes(struct op_elf_file *file, const uint8_t *bytes, size_t size)
{
	OP_LOCAL(op_buffer) decompressed = { 0 };
	if (op_is_compressed(bytes, size)) {
		OP_TRY(op_decompress(bytes, size, &decompressed));
		bytes = decompressed.bytes;
		size = decompressed.size;
	}
	file->memory_fd = memfd_create("unpacked", MFD_CLOEXEC);
	if (file->memory_fd < 0)
		return op_error_sys(errno, "cannot hold it in memory");
	OP_TRY(op_file_write(file->memory_fd, it, bytes, size));
	return load(file, file->memory_fd);
}

static struct op_error *open_regular(const char *path, struct stat *status, int *out)
{
	if (stat(path, status))
		return op_error_sys(errno, "cannot open it");
	if (!S_ISREG(status->st_mode))
		return op_error_new("it is not a regular file");
	/* Files of /proc claim to be empty, and reading some of them has effects. */
	if (status->st_size < (off_t)sizeof(Elf32_Ehdr))
		return op_error_new("it is not an ELF file");
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, status))
		return op_error_sys(errno, "cannot open it");
	*out = op_move_fd(&fd);
	return NULL;
}

/* A path that leads nowhere may be that of a library inside a zip archive. */
static struct op_error *load_member(struct op_elf_file *file, const char *separator)
{
	file->archive_path = strndup(file->path, (size_t)(separator - file->path));
	OP_AUTO_CLOSE int fd = -1;
	OP_TRY(file->archive_path ? open_regular(file->archive_path, &file->status, &fd)
				  : op_error_no_memory());
	struct op_zip_member member;
	if (!op_zip_member_named(fd, separator + strlen(OP_ZIP_SEPARATOR), &member) ||
	    member.extent.size > INT_MAX)
		return op_error_sys(ENOENT, "cannot find it, uncompressed, in its archive");
	OP_AUTO_FREE uint8_t *bytes = malloc((size_t)member.extent.size);
	OP_TRY(bytes ? op_file_pread(fd, it, member.extent.offset, bytes,
				     (size_t)member.extent.size)
		     : op_error_no_memory());
	return load_bytes(file, bytes, (size_t)member.extent.size);
}

static struct op_error *load_path(struct op_elf_file *file)
{
	const char *separator = strstr(file->path, OP_ZIP_SEPARATOR);
	if (separator && access(file->path, F_OK))
		return load_member(file, separator);
	OP_AUTO_CLOSE int fd = -1;
	OP_TRY(open_regular(file->path, &file->status, &fd));
	uint8_t magic[OP_COMPRESSION_MAGIC_BYTES];
	OP_TRY(op_file_pread(fd, it, 0, magic, sizeof magic));
	if (!op_is_compressed(magic, sizeof magic))
		return load(file, fd);
	OP_LOCAL(op_buffer) compressed = { 0 };
	OP_TRY(op_file_read_fd(fd, it, INT_MAX, &compressed));
	return load_bytes(file, compressed.bytes, compressed.size);
}

struct op_error *op_elf_file_open(const char *path, const uint8_t *bytes, size_t size,
				  struct op_elf_file **out)
{
	OP_SCOPED(op_elf_file) file = calloc(1, sizeof *file);
	if (!file)
		return op_error_no_memory();
	file->memory_fd = -1;
	OP_TRY(op_text_set(&file->path, path));
	OP_TRY(bytes ? load_bytes(file, bytes, size) : load_path(file));
	*out = OP_MOVE(file);
	return NULL;
}

bool op_elf_file_has_too_many_sections(const char *path)
{
	OP_LOCAL(op_elf_headers) elf = { .input.name = it };
	OP_AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	elf.input.fd = fd;
	op_error_free(op_elf_read_headers(&elf));
	return elf.claimed_sections > MOST_SECTIONS;
}

int op_elf_file_reopen(const struct op_elf_file *file)
{
	if (file->memory_fd >= 0)
		return fcntl(file->memory_fd, F_DUPFD_CLOEXEC, 0);
	struct stat now = { 0 };
	OP_AUTO_CLOSE int fd = -1;
	op_error_free(open_regular(file->path, &now, &fd));
	return op_elf_file_is(file, &now) &&
			       !memcmp(&now.st_mtim, &file->status.st_mtim, sizeof now.st_mtim)
		       ? op_move_fd(&fd)
		       : -1;
}

void op_elf_file_hash(struct op_elf_file *file)
{
	if (!file->image.identity.has_content)
		op_error_free(op_elf_identify_bytes(file->bytes, file->size, it, &file->image));
}

struct op_elf_symbols op_elf_file_symbols(const struct op_elf_file *file,
					  const struct op_section *table)
{
	struct op_elf_symbols symbols = { 0 };
	if (!table || table->header.sh_link >= file->sections.count)
		return symbols;
	const struct op_section *names = &file->sections.items[table->header.sh_link];
	symbols.names = (const char *)op_elf_file_bytes(file, names);
	symbols.name_bytes = names->header.sh_size;
	symbols.entries = elf_getdata(table->handle, NULL);
	if (!symbols.entries || !symbols.names || !symbols.name_bytes ||
	    symbols.names[symbols.name_bytes - 1])
		return symbols;

	OP_VEC_EACH(section, &file->sections)
		if (section->header.sh_type == SHT_SYMTAB_SHNDX &&
		    section->header.sh_link == (size_t)(table - file->sections.items))
			symbols.big_indices = elf_getdata(section->handle, NULL);
	symbols.count = symbols.entries->d_size / gelf_fsize(file->elf, ELF_T_SYM, 1, EV_CURRENT);
	return symbols;
}

bool op_elf_symbols_get(const struct op_elf_symbols *symbols, size_t position,
			struct op_elf_symbol *out)
{
	if (position >= symbols->count ||
	    !gelf_getsymshndx(symbols->entries, symbols->big_indices, (int)position, &out->entry,
			      &out->section) ||
	    out->entry.st_name >= symbols->name_bytes)
		return false;
	if (out->entry.st_shndx != SHN_XINDEX)
		out->section =
			out->entry.st_shndx < SHN_LORESERVE ? out->entry.st_shndx : SHN_UNDEF;
	out->name = symbols->names + out->entry.st_name;
	return true;
}

struct op_error *op_elf_file_functions(const struct op_elf_file *file, struct op_ranges *out)
{
	const struct op_elf_symbols symbols = op_elf_file_symbols(file, file->symtab);
	for (uint32_t i = 1; i < symbols.count; i++) {
		struct op_elf_symbol symbol;
		if (!op_elf_symbols_get(&symbols, i, &symbol) || !symbol.entry.st_size ||
		    GELF_ST_TYPE(symbol.entry.st_info) != STT_FUNC)
			continue;
		const uint64_t low = op_arch_code_address(file->arch, symbol.entry.st_value);
		OP_TRY(op_vec_push(out, (struct op_range){ .low = low,
							   .end = low + symbol.entry.st_size,
							   .item = i }));
	}
	return NULL;
}
