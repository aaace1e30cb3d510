/* Any file that a process maps. A member that is found lies inside it, and holds the offset. */
#include <sys/mman.h>

#include "libop/base/file.h"
#include "libop/elf/zip.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	OP_AUTO_CLOSE int fd = memfd_create("archive", 0);
	if (op_file_write(fd, "archive", bytes, size))
		abort();
	struct op_zip_member member;
	for (size_t offset = 0; offset < size; offset += 1 + size / 8)
		if (op_zip_member_at(fd, offset, &member) &&
		    (member.extent.offset > offset ||
		     member.extent.size > size - member.extent.offset))
			abort();
	op_zip_member_named(fd, "lib/a.so", &member);
	return 0;
}
