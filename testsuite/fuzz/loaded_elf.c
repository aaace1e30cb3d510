/* A vDSO or a library as a process has it in memory, searched for clocks and string routines. */
#include "daemon/source/bursts/emulator/library.h"
#include "daemon/source/bursts/isa/table.h"

#define BASE UINT64_C(0x10000000)

struct image {
	const uint8_t *bytes;
	size_t size;
};

static void fetch(void *self, uint64_t address, struct op_copied_page *out)
{
	const struct image *image = self;
	const uint64_t offset = address - BASE;
	*out = (struct op_copied_page){ 0 };
	if (offset >= image->size)
		return;
	out->access = OP_PAGE_READ | OP_PAGE_CODE;
	memcpy(out->bytes, image->bytes + offset,
	       (size_t)OP_MIN(image->size - offset, OP_PAGE_BYTES));
}

static void search_library(struct op_memory *memory, const struct op_isa *isa,
			   struct op_intercepts *out)
{
	struct op_libraries libraries = { 0 };
	OP_LOCAL(op_disassembler) disassembler = { 0 };
	if (op_libraries_find(&libraries, isa, memory, &disassembler,
			      (struct op_code_page){ BASE, 1, BASE }, out))
		abort();
	op_table_release(&libraries.entries);
	op_vec_release(&out->bases);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static uc_engine *engine;
	if (!engine && uc_open(UC_ARCH_X86, UC_MODE_64, &engine))
		abort();
	struct image image = { bytes, size };
	struct op_memory memory = { .engine = engine, .reader = { &image, fetch } };
	op_memory_begin_run(&memory, &(struct op_burst_run){ 0 });

	struct op_intercepts found = { 0 };
	if (op_vdso_find(&memory, BASE + (size > OP_PAGE_BYTES ? OP_PAGE_BYTES : 0), &found))
		abort();
	search_library(&memory, &op_isa_x86_64, &found);
	search_library(&memory, &op_isa_aarch64, &found);
	op_table_release(&found.table);

	uc_mem_region *regions = NULL;
	uint32_t count = 0;
	if (uc_mem_regions(engine, &regions, &count))
		abort();
	for (uint32_t i = 0; i < count; i++)
		uc_mem_unmap(engine, regions[i].begin,
			     (size_t)(regions[i].end - regions[i].begin + 1));
	uc_free(regions);
	op_memory_release(&memory);
	return 0;
}
