/* widen PROGRAM: adds a read-only segment that is a hole of 3 GiB, in place of a note. The program
 * still runs, and hashing it takes a long time. */
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const off_t size = (off_t)3 << 30;
	const int fd = argc == 2 ? open(argv[1], O_RDWR) : -1;
	ElfW(Ehdr) file;
	if (pread(fd, &file, sizeof file, 0) != sizeof file)
		return 1;
	for (unsigned i = 0; i < file.e_phnum; i++) {
		const off_t at = (off_t)(file.e_phoff + i * sizeof(ElfW(Phdr)));
		ElfW(Phdr) segment;
		if (pread(fd, &segment, sizeof segment, at) != sizeof segment)
			return 1;
		if (segment.p_type != PT_NOTE)
			continue;
		segment = (ElfW(Phdr)){ .p_type = PT_LOAD,
					.p_flags = PF_R,
					.p_offset = 1 << 24,
					.p_vaddr = 1 << 24,
					.p_filesz = size,
					.p_memsz = size,
					.p_align = 1 << 12 };
		return pwrite(fd, &segment, sizeof segment, at) != sizeof segment ||
		       ftruncate(fd, (1 << 24) + size);
	}
	return 1;
}
