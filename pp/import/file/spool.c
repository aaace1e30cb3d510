#include "pp/import/file/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <zstd.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/base/vec.h"

#define NAME "a temporary file for the trace"

enum {
	UNPACKED_BYTES = 16 << 10,
	MOST_UNPACKED_BYTES = 1 << 30 /* more than any AUX area */
};

static const char *directory(void)
{
	const char *chosen = getenv("TMPDIR");
	return chosen && *chosen ? chosen : "/tmp";
}

static struct op_error *with_remedy(struct op_error *err)
{
	return err ? op_error_suggest(err,
				      "set TMPDIR to a place with more room than %s, or record to "
				      "a file, uncompressed",
				      directory())
		   : NULL;
}

/* tmpfile() would do, but glibc's takes no notice of TMPDIR. */
static struct op_error *create(struct op_spool *spool)
{
	OP_AUTO_FREE char *path = op_text_format("%s/opimport.XXXXXX", directory());
	if (!path)
		return op_error_no_memory();
	OP_AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0 || unlink(path) || !(spool->file = fdopen(fd, "r+")))
		return with_remedy(op_error_sys(errno, "cannot create " NAME));
	fd = -1;
	return NULL;
}

/* No trace starts like a zstd frame: it opens with a source's id, or with the zeroes of A-sync. */
struct op_error *op_spool_is_compressed(struct op_input *input, uint64_t size, bool *out)
{
	struct op_cursor ahead;
	OP_TRY(op_input_peek(input, sizeof(uint32_t), false, &ahead));
	*out = size >= sizeof(uint32_t) && op_cursor_u32(&ahead) == ZSTD_MAGICNUMBER;
	return NULL;
}

static struct op_error *append(struct op_spool *spool, const void *bytes, size_t size)
{
	spool->size += size;
	return with_remedy(op_file_write(fileno(spool->file), NAME, bytes, size));
}

struct unpacker {
	ZSTD_DStream *stream;
	uint64_t given;
	bool ended; /* padding may follow the frame */
};

static void unpacker_release(struct unpacker *unpacker)
{
	ZSTD_freeDStream(unpacker->stream);
}

static struct op_error *unpack(struct op_spool *spool, struct unpacker *unpacker,
			       const struct op_input *input, ZSTD_inBuffer from)
{
	for (bool more = true; more && !unpacker->ended;) {
		uint8_t bytes[UNPACKED_BYTES];
		ZSTD_outBuffer to = { bytes, sizeof bytes, 0 };
		const size_t status = ZSTD_decompressStream(unpacker->stream, &to, &from);
		unpacker->given += to.pos;
		if (ZSTD_isError(status) || unpacker->given > MOST_UNPACKED_BYTES)
			return op_input_damaged(input);
		OP_TRY(append(spool, bytes, to.pos));
		unpacker->ended = !status;
		more = from.pos < from.size || to.pos == to.size;
	}
	return NULL;
}

struct op_error *op_spool_add(struct op_spool *spool, struct op_input *input, uint64_t size,
			      bool compressed)
{
	if (!spool->file)
		OP_TRY(create(spool));
	OP_LOCAL(unpacker) unpacker = { .stream = compressed ? ZSTD_createDStream() : NULL };
	if (compressed && !unpacker.stream)
		return op_error_no_memory();
	for (struct op_cursor ahead; size;) {
		OP_TRY(op_input_peek(input, 1, false, &ahead));
		const size_t part = (size_t)OP_MIN(size, ahead.left);
		if (!part)
			break;
		OP_TRY(compressed ? unpack(spool, &unpacker, input,
					   (ZSTD_inBuffer){ ahead.at, part, 0 })
				  : append(spool, ahead.at, part));
		op_input_advance(input, part);
		size -= part;
	}
	return NULL;
}

void op_spool_forget(const struct op_spool *spool, uint64_t position, uint64_t size)
{
	(void)!fallocate(fileno(spool->file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			 (off_t)position, (off_t)size);
}
