/* Takes the place of packets.c and block_decoder.c at link time. Nothing is decoded in such a
 * build, and warnings.c says so. */
#include "pp/import/trace/block_decoder.h"
#include "pp/import/trace/packets/packets.h"

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static struct op_error *refuse(void)
{
	return op_error_new("this opimport was built without OpenCSD");
}

struct op_error *op_packets_new(const struct op_packets_config *config, struct op_packets **out)
{
	return refuse();
}

void op_packets_free(struct op_packets *packets)
{
}

struct op_error *op_packets_read(struct op_packets *packets, const struct op_aux_chunk *chunk,
				 const uint8_t *bytes, size_t size)
{
	return refuse();
}

struct op_error *op_block_decoder_new(struct op_binary *binary, struct op_block_decoder **out)
{
	return refuse();
}

void op_block_decoder_free(struct op_block_decoder *block_decoder)
{
}

struct op_block_shape op_block_decode(struct op_block_decoder *block_decoder, uint64_t vaddr,
				      enum op_arm_isa isa)
{
	return (struct op_block_shape){ 0 };
}

const bool op_packets_can_decode = false;
/* NOLINTEND(misc-unused-parameters) */
