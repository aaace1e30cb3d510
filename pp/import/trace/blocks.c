#include "pp/import/trace/blocks.h"

struct op_error *op_blocks_begin(struct op_blocks *blocks, struct op_replay *replay)
{
	static const struct op_search usual_places;
	const struct op_search *search = replay->options->search;
	blocks->replay = replay;
	OP_TRY(op_finder_new(search ? search : &usual_places, &blocks->finder));
	OP_SCOPED(op_mapped_file) unknown = op_mapped_file_new(OP_IMAGE_UNKNOWN, OP_NAME_UNKNOWN);
	uint32_t file;
	if (!unknown || !op_table_put(&blocks->table, &(struct op_traced_block_key){ 0 }))
		return op_error_no_memory();
	return op_blocks_file(blocks, unknown, 0, &file);
}

void op_blocks_release(struct op_blocks *blocks)
{
	OP_VEC_EACH(file, &blocks->files) {
		op_block_decoder_free(file->block_decoder);
		op_binary_free(file->binary);
		op_mapped_file_free(file->code);
	}
	op_table_release(&blocks->files);
	op_table_release(&blocks->table);
	op_finder_free(blocks->finder);
}

struct op_error *op_blocks_file(struct op_blocks *blocks, struct op_mapped_file *code,
				uint64_t start, uint32_t *file)
{
	*file = 0;
	if (!code)
		return NULL;
	if (code->state == OP_MAPPED_UNASKED)
		OP_TRY(op_replay_identify(blocks->replay, code,
					  (struct op_mapped_at){ .start = start }));
	const uint64_t key = (uintptr_t)code;
	struct op_traced_file *row = op_table_put(&blocks->files, &key);
	if (!row)
		return op_error_no_memory();
	if (!row->code)
		row->code = op_mapped_file_hold(code);
	*file = op_table_id(&blocks->files, row);
	return NULL;
}

static const struct op_arch *arch_of(const struct op_traced_file *file)
{
	return op_arch_of_elf(op_binary_target(file->binary).elf_machine);
}

/* A module's file is not relocated, so its branches do not lead where those that ran did. */
static struct op_error *open_file(struct op_blocks *blocks, struct op_traced_file *file)
{
	const enum op_image_kind kind = file->code->image.kind;
	if (file->binary || kind == OP_IMAGE_UNKNOWN || kind == OP_IMAGE_MODULE)
		return NULL;
	OP_TRY(op_binary_open(blocks->finder, &file->code->image, &file->binary));
	if (!op_binary_path(file->binary, OP_FILE_CODE))
		return NULL;
	return arch_of(file) == &op_arch_aarch64 || arch_of(file) == &op_arch_arm
		       ? op_block_decoder_new(file->binary, &file->block_decoder)
		       : NULL;
}

uint32_t op_blocks_instruction_size(const struct op_blocks *blocks,
				    const struct op_traced_block *block, uint64_t offset)
{
	if (block->key.isa != OP_ARM_THUMB)
		return 4;
	struct op_binary *binary = blocks->files.items[block->key.file].binary;
	uint64_t vaddr;
	size_t size = 0;
	const uint8_t *code =
		op_binary_vaddr(binary,
				offset - blocks->files.items[block->key.file].code->member.offset,
				&vaddr)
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
	struct op_traced_file *file = &blocks->files.items[key.file];
	OP_TRY(open_file(blocks, file));
	struct op_traced_block *row = op_table_put(&blocks->table, &key);
	if (!row)
		return op_error_no_memory();
	*block = op_table_id(&blocks->table, row);

	uint64_t vaddr;
	if (key.limit)
		row->shape = cut_shape(blocks, row);
	else if (file->block_decoder &&
		 op_binary_vaddr(file->binary, key.offset - file->code->member.offset, &vaddr) &&
		 (arch_of(file) == &op_arch_aarch64) == (key.isa == OP_ARM_A64))
		row->shape = op_block_decode(file->block_decoder, vaddr, (enum op_arm_isa)key.isa);
	return NULL;
}
