#include "pp/symbols/elf/decompress.h"

#include <limits.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
	STEP_BYTES = 256 * 1024,
	GZIP_WINDOW = 16 + MAX_WBITS, /* zlib's way to ask for a gzip header */
};

#define MOST_BYTES ((size_t)INT_MAX)

/* Room for the next piece of output, or NULL. */
static uint8_t *next_step(struct op_buffer *out)
{
	return out->size < MOST_BYTES - STEP_BYTES ? op_buffer_extend(out, STEP_BYTES) : NULL;
}

static bool decompress_gzip(const uint8_t *bytes, size_t size, struct op_buffer *out)
{
	z_stream stream = { .next_in = bytes, .avail_in = (uInt)size };
	int status = inflateInit2(&stream, GZIP_WINDOW);
	while (status == Z_OK && (stream.next_out = next_step(out))) {
		stream.avail_out = STEP_BYTES;
		status = inflate(&stream, Z_NO_FLUSH);
		op_buffer_truncate(out, out->size - stream.avail_out);
	}
	inflateEnd(&stream);
	return status == Z_STREAM_END;
}

static bool decompress_xz(const uint8_t *bytes, size_t size, struct op_buffer *out)
{
	lzma_stream stream = { .next_in = bytes, .avail_in = size };
	lzma_ret status = lzma_stream_decoder(&stream, MOST_BYTES, 0);
	while (status == LZMA_OK && (stream.next_out = next_step(out))) {
		stream.avail_out = STEP_BYTES;
		status = lzma_code(&stream, LZMA_FINISH);
		op_buffer_truncate(out, out->size - stream.avail_out);
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END;
}

static bool decompress_zstd(const uint8_t *bytes, size_t size, struct op_buffer *out)
{
	ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer input = { .src = bytes, .size = size };
	bool finished = false;
	for (uint8_t *room = NULL; stream && !finished && (room = next_step(out));) {
		ZSTD_outBuffer output = { .dst = room, .size = STEP_BYTES };
		const size_t wanted = ZSTD_decompressStream(stream, &output, &input);
		op_buffer_truncate(out, out->size - (STEP_BYTES - output.pos));
		finished = !wanted && input.pos == size;
		if (ZSTD_isError(wanted) || (input.pos == size && !output.pos))
			break;
	}
	ZSTD_freeDStream(stream);
	return finished;
}

static const struct format {
	const char *name;
	const char *magic;
	bool (*decompress)(const uint8_t *bytes, size_t size, struct op_buffer *out);
} formats[] = {
	{ "gzip", "\037\213", decompress_gzip },
	{ "xz", "\3757zXZ", decompress_xz },
	{ "zstd", "\050\265\057\375", decompress_zstd },
};

static const struct format *format_of(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; size >= OP_COMPRESSION_MAGIC_BYTES && i < OP_COUNT_OF(formats); i++)
		if (!memcmp(bytes, formats[i].magic, strlen(formats[i].magic)))
			return &formats[i];
	return NULL;
}

bool op_is_compressed(const uint8_t *bytes, size_t size)
{
	return format_of(bytes, size);
}

struct op_error *op_decompress(const uint8_t *bytes, size_t size, struct op_buffer *out)
{
	const struct format *format = format_of(bytes, size);
	if (!format)
		return op_error_new("compressed in an unknown way");
	if (size <= MOST_BYTES && format->decompress(bytes, size, out))
		return NULL;
	OP_TRY(op_buffer_check(out));
	return op_error_new("its %s data is damaged or too large", format->name);
}
