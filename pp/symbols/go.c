#include "pp/symbols/go.h"

enum {
	MOST_FRAMES = 64
};

struct op_error *op_go_names_open(const struct op_elf_file *file, struct op_go_names *go)
{
	go->file = file;
	return op_go_table_open(file->bytes, file->size, &go->table);
}

void op_go_names_release(struct op_go_names *go)
{
	op_go_table_free(OP_MOVE(go->table));
}

struct op_error *op_go_names_add_symbols(const struct op_go_names *go, struct op_symtab *symtab)
{
	for (size_t i = 0; i < op_go_table_count(go->table); i++) {
		struct op_go_function function;
		if (!op_go_table_function(go->table, i, &function) ||
		    !op_elf_file_code_at(go->file, function.vaddr + go->file->shift))
			continue;
		const struct op_symbol_candidate candidate = {
			.symbol = { .name = function.name,
				    .vaddr = function.vaddr + go->file->shift,
				    .size = function.size,
				    .binding = OP_BINDING_GLOBAL },
			.function = true,
		};
		OP_TRY(op_vec_push(&symtab->candidates, candidate));
	}
	return NULL;
}

static struct op_source_position position_of(const struct op_go_frame *frame)
{
	return (struct op_source_position){ .file = frame->file, .line = frame->line };
}

bool op_go_names_position(const struct op_go_names *go, uint64_t vaddr,
			  struct op_source_position *out)
{
	struct op_go_frame frame;
	uint64_t end = UINT64_MAX;
	if (!op_go_table_frames(go->table, vaddr - go->file->shift, &frame, 1, &end) || !frame.file)
		return false;
	*out = position_of(&frame);
	return true;
}

struct op_error *op_go_names_chain(const struct op_go_names *go, uint64_t vaddr,
				   struct op_inline_chain *chain)
{
	struct op_go_frame frames[MOST_FRAMES];
	uint64_t end = UINT64_MAX;
	size_t count =
		op_go_table_frames(go->table, vaddr - go->file->shift, frames, MOST_FRAMES, &end);
	chain->end_vaddr = end == UINT64_MAX ? end : end + go->file->shift;
	while (count--) {
		const struct op_source_frame frame = { .name = frames[count].name,
						       .plain_name = frames[count].name,
						       .declaration_line =
							       frames[count].declaration_line,
						       .position = position_of(&frames[count]) };
		OP_TRY(op_vec_push(&chain->frames, frame));
	}
	return NULL;
}
