#include "libop/unwind/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <zlib.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

enum {
	MOST_BUILD_ID_BYTES = 64
};

struct wanted {
	const void *build_id;
	ssize_t build_id_size;
	const char *link;
	GElf_Word checksum;
};

Elf_Scn *op_section_called(Elf *elf, const char *wanted, GElf_Shdr *header)
{
	size_t names;
	for (Elf_Scn *section = NULL;
	     !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, header)
					   ? elf_strptr(elf, names, header->sh_name)
					   : NULL;
		if (name && !strcmp(name, wanted))
			return section;
	}
	return NULL;
}

static bool matches(Elf *elf, const struct wanted *wanted)
{
	if (wanted->build_id_size > 0) {
		const void *build_id;
		return dwelf_elf_gnu_build_id(elf, &build_id) == wanted->build_id_size &&
		       !memcmp(build_id, wanted->build_id, (size_t)wanted->build_id_size);
	}
	size_t size = 0;
	const char *bytes = elf_rawfile(elf, &size);
	return bytes && crc32_z(0, (const uint8_t *)bytes, size) == wanted->checksum;
}

/* Opens only a regular file, so it neither waits on a FIFO nor wakes a device. */
static Elf *try_file(const char *path, const struct wanted *wanted)
{
	struct stat status;
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return NULL;
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	GElf_Shdr header;
	if (elf && op_section_called(elf, ".debug_frame", &header) &&
	    (!wanted || matches(elf, wanted)) && !elf_cntl(elf, ELF_C_FDREAD))
		return elf;
	elf_end(elf);
	return NULL;
}

static Elf *try_build_id(const struct wanted *wanted)
{
	if (wanted->build_id_size < 2 || wanted->build_id_size > MOST_BUILD_ID_BYTES)
		return NULL;
	char hex[2 * MOST_BUILD_ID_BYTES + 1];
	for (ssize_t i = 0; i < wanted->build_id_size; i++)
		(void)snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)wanted->build_id)[i]);
	char path[PATH_MAX];
	OP_SET_TEXT(path, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", hex, hex + 2);
	return try_file(path, wanted);
}

Elf *op_debug_frame_file_open(Elf *binary, const char *path, const char *known)
{
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { DEBUG_DIRECTORY, "" } };
	if (known)
		return try_file(known, NULL);
	struct wanted wanted = { 0 };
	wanted.build_id_size = dwelf_elf_gnu_build_id(binary, &wanted.build_id);
	wanted.link = dwelf_elf_gnu_debuglink(binary, &wanted.checksum);
	Elf *elf = try_build_id(&wanted);
	if (!path || !wanted.link || strchr(wanted.link, '/'))
		return elf;
	for (size_t i = 0; !elf && i < OP_COUNT_OF(places); i++) {
		char candidate[PATH_MAX];
		OP_SET_TEXT(candidate, "%s%.*s%s%s", places[i][0],
			    (int)(op_text_base_name(path) - path), path, places[i][1], wanted.link);
		elf = try_file(candidate, &wanted);
	}
	return elf;
}
