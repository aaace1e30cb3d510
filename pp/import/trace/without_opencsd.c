/* Takes the place of packets.c and probe.c at link time. Nothing is decoded in such a build,
 * and verdict.c says so. */
#include "pp/import/trace/packets.h"
#include "pp/import/trace/probe.h"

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

struct op_error *op_packets_read(struct op_packets *packets, const struct op_stretch *stretch,
				 const uint8_t *bytes, size_t size)
{
	return refuse();
}

struct op_error *op_packets_end(struct op_packets *packets)
{
	return refuse();
}

struct op_packets_faults op_packets_faults(const struct op_packets *packets)
{
	return (struct op_packets_faults){ 0 };
}

struct op_error *op_probe_new(struct op_binary *binary, struct op_probe **out)
{
	return refuse();
}

void op_probe_free(struct op_probe *probe)
{
}

struct op_block_shape op_probe_block(struct op_probe *probe, uint64_t vaddr, enum op_arm_isa isa)
{
	return (struct op_block_shape){ 0 };
}

const bool op_packets_can_decode = false;
/* NOLINTEND(misc-unused-parameters) */
