/* Turns bytes into instructions, and instructions into objdump's text, on any host. Where control
 * goes comes from the architecture's descriptor, since libopcodes says that for hardly any; the
 * text comes from libopcodes, which stays behind this header. It keeps state in globals, so all
 * decoders are for one thread. listing.h decodes a whole function. */
#pragma once

#include "libop/arch/arch.h"
#include "libop/base/buffer.h"
#include "pp/code/target.h"

struct op_decoder;

/* Fails, with no errnum, for a machine whose instructions we cannot classify, or that libopcodes
 * was built without. */
OP_MUST_CHECK struct op_error *op_decoder_new(struct op_target target, struct op_decoder **out);
void op_decoder_free(struct op_decoder *decoder);
OP_DEFINE_SCOPED(op_decoder)

const struct op_arch *op_decoder_arch(const struct op_decoder *decoder);

/* Borrowed bytes, and the address of the first. */
struct op_code_bytes {
	const uint8_t *bytes;
	size_t size;
	uint64_t vaddr;
};

/* What is at vaddr, which lies inside the code. Its size is never 0 and never reaches past the
 * code. Decode Thumb in order: an IT instruction bears on those after it. */
struct op_instruction op_decoder_decode(struct op_decoder *decoder,
					const struct op_code_bytes *code, uint64_t vaddr,
					enum op_code_kind kind);

/* Appends objdump's text for an instruction of this code, on one line and without tabs. An address
 * is followed by <symbol+offset>, escaped for a terminal, if `names` is given and knows it. */
void op_decoder_print(struct op_decoder *decoder, const struct op_code_bytes *code,
		      const struct op_instruction *instruction, const struct op_code_view *names,
		      struct op_buffer *out);
