#include "daemon/files/text_copy.h"

#include <fcntl.h>

#include "libop/kernel/procfs.h"

enum {
	PIECES = 16,
	PIECE_BYTES = 1024,
	CHANGED_ONE_IN = 16, /* breakpoints and relocations change a few bytes of a true copy */
};

enum op_text_copy op_text_compare(struct op_mapped_at where, int fd, uint64_t file_offset)
{
	OP_AUTO_CLOSE const int memory = op_procfs_open(where.tid, "mem", O_RDONLY);
	const uint64_t size = where.end - where.start;
	size_t compared = 0, changed = 0;
	for (uint64_t at = 0; at < size; at += OP_MAX(size / PIECES, PIECE_BYTES)) {
		uint8_t ran[PIECE_BYTES];
		uint8_t stored[PIECE_BYTES] = { 0 };
		const ssize_t got = pread(memory, ran, (size_t)OP_MIN(size - at, sizeof ran),
					  (off_t)(where.start + at));
		if (got <= 0 || pread(fd, stored, (size_t)got, (off_t)(file_offset + at)) < 0)
			return OP_TEXT_UNREADABLE;
		for (ssize_t i = 0; i < got; i++) {
			compared += ran[i] != 0; /* a copy may leave out what is not code */
			changed += ran[i] && ran[i] != stored[i];
		}
	}
	return compared && changed <= compared / CHANGED_ONE_IN ? OP_TEXT_IS_COPY : OP_TEXT_DIFFERS;
}
