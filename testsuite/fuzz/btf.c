/* The debug information of any BPF program. A name that is found lies inside it. */
#include "libop/kernel/bpf_programs.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	for (uint32_t id = 0; id < 8; id++)
		if (strlen(op_btf_name(op_cursor_over(bytes, size, false), id)) > size)
			abort();
	return 0;
}
