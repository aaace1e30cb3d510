/* The identity of whatever file a process maps: the same bytes give the same one, from memory and
 * from a descriptor. */
#include <sys/mman.h>

#include "libop/base/file.h"
#include "libop/elf/identify.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	OP_AUTO_CLOSE int fd = memfd_create("binary", 0);
	if (op_file_write(fd, "binary", bytes, size))
		abort();
	OP_LOCAL(op_image) in_memory = { 0 };
	OP_LOCAL(op_image) in_file = { 0 };
	OP_SCOPED(op_error) one = op_elf_identify_bytes(bytes, size, "binary", &in_memory);
	OP_SCOPED(op_error) other = op_elf_identify(fd, "binary", &in_file);
	if (!one != !other ||
	    memcmp(&in_memory.identity, &in_file.identity, sizeof in_file.identity) != 0)
		abort();
	op_elf_notes_build_id(bytes, size, &in_file.identity);
	return 0;
}
