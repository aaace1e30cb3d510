#include "pp/import/trace/blocks.h"

#include <elf.h>

static struct op_error *add_text(struct op_blocks *blocks, struct op_mapped_file *code,
				 uint32_t *text)
{
	const uint64_t key = (uintptr_t)code;
	struct op_traced_file *row = op_table_put(&blocks->texts, &key);
	if (!row)
		return op_error_no_memory();
	if (!row->code)
		row->code = op_mapped_file_hold(code);
	*text = op_table_id(&blocks->texts, row);
	return NULL;
}

struct op_error *op_blocks_begin(struct op_blocks *blocks)
{
	OP_SCOPED(op_mapped_file) unknown = op_mapped_file_new(OP_IMAGE_UNKNOWN, OP_NAME_UNKNOWN);
	uint32_t text;
	if (!unknown || !op_table_put(&blocks->table, &(struct op_traced_block_key){ 0 }))
		return op_error_no_memory();
	return add_text(blocks, unknown, &text);
}

void op_blocks_release(struct op_blocks *blocks)
{
	OP_VEC_EACH(text, &blocks->texts) {
		op_block_decoder_free(text->block_decoder);
		op_binary_free(text->binary);
		op_mapped_file_free(text->code);
	}
	op_table_release(&blocks->texts);
	op_table_release(&blocks->table);
}

struct op_error *op_blocks_file(struct op_blocks *blocks, struct op_mapped_file *code,
				uint64_t start, uint32_t *text)
{
	*text = 0;
	if (!code)
		return NULL;
	if (code->state == OP_MAPPED_UNASKED)
		OP_TRY(blocks->host.identify(blocks->host.self, code,
					     (struct op_mapped_at){ .start = start }));
	return add_text(blocks, code, text);
}

/* A module's file is not relocated, so its branches do not lead where those that ran did. */
static struct op_error *open_text(struct op_blocks *blocks, struct op_traced_file *text)
{
	const enum op_image_kind kind = text->code->image.kind;
	if (text->binary || kind == OP_IMAGE_UNKNOWN || kind == OP_IMAGE_MODULE)
		return NULL;
	OP_TRY(op_binary_open(blocks->finder, &text->code->image, &text->binary));
	if (!op_binary_path(text->binary, OP_FILE_CODE))
		return NULL;
	const uint16_t machine = op_binary_target(text->binary).elf_machine;
	return machine == EM_AARCH64 || machine == EM_ARM
		       ? op_block_decoder_new(text->binary, &text->block_decoder)
		       : NULL;
}

uint32_t op_blocks_instruction_size(const struct op_blocks *blocks,
				    const struct op_traced_block *block, uint64_t offset)
{
	if (block->key.isa != OP_ARM_THUMB)
		return 4;
	struct op_binary *binary = blocks->texts.items[block->key.text].binary;
	uint64_t vaddr;
	size_t size = 0;
	const uint8_t *code = op_binary_vaddr(binary, offset, &vaddr)
				      ? op_binary_code(binary, vaddr, &size)
				      : NULL;
	return code && size >= 2 && code[1] >= 0xe8 ? 4 : 2;
}

static struct op_block_shape cut_shape(const struct op_blocks *blocks,
				       const struct op_traced_block *block)
{
	struct op_block_shape shape = { 0 };
	for (; shape.size < block->key.limit; shape.instructions++) {
		shape.last = shape.size;
		shape.size +=
			op_blocks_instruction_size(blocks, block, block->key.offset + shape.size);
	}
	return shape;
}

struct op_error *op_blocks_add(struct op_blocks *blocks, struct op_traced_block_key key,
			       uint32_t *block)
{
	struct op_traced_file *text = &blocks->texts.items[key.text];
	OP_TRY(open_text(blocks, text));
	struct op_traced_block *row = op_table_put(&blocks->table, &key);
	if (!row)
		return op_error_no_memory();
	*block = op_table_id(&blocks->table, row);

	uint64_t vaddr;
	if (key.limit)
		row->shape = cut_shape(blocks, row);
	else if (text->block_decoder && op_binary_vaddr(text->binary, key.offset, &vaddr) &&
		 (op_binary_target(text->binary).elf_machine == EM_AARCH64) ==
			 (key.isa == OP_ARM_A64))
		row->shape = op_block_decode(text->block_decoder, vaddr, (enum op_arm_isa)key.isa);
	return NULL;
}
