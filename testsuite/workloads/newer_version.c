/* newer_version FILE: raises the format version of a session's manifest, and mends its checksum. */
#define XXH_INLINE_ALL
#include <stdio.h>
#include <xxhash.h>

#include "libop/store/format/format.h"

int main(int argc, char **argv)
{
	static unsigned char bytes[1 << 20];
	FILE *file = argc == 2 ? fopen(argv[1], "r+b") : NULL;
	const size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
	if (size < OP_FORMAT_HEADER_BYTES + 8)
		return 1;
	bytes[OP_FORMAT_MAGIC_BYTES]++;
	const XXH64_hash_t checksum = XXH3_64bits(bytes, size - 8);
	for (size_t i = 0; i < 8; i++)
		bytes[size - 8 + i] = (unsigned char)(checksum >> 8 * i);
	return fseek(file, 0, SEEK_SET) || fwrite(bytes, 1, size, file) != size || fclose(file);
}
