#include "daemon/source/rings/ring.h"

uint32_t op_ring_page_bytes(void)
{
	return (uint32_t)sysconf(_SC_PAGESIZE);
}

bool op_ring_map(struct op_ring *ring, const struct op_perf_kernel *kernel, int fd, uint32_t size)
{
	void *map = kernel->map(fd, (size_t)op_ring_page_bytes() + size);
	if (!map)
		return false;
	*ring = (struct op_ring){
		.control = map,
		.data = (const uint8_t *)map + op_ring_page_bytes(),
		.size = size,
	};
	ring->tail = ring->control->data_tail[OP_PERF_LOW_WORD];
	return true;
}

void op_ring_unmap(struct op_ring *ring, const struct op_perf_kernel *kernel)
{
	if (ring->control)
		kernel->unmap(ring->control, (size_t)op_ring_page_bytes() + ring->size);
	*ring = (struct op_ring){ 0 };
}

uint32_t op_ring_release_to(struct op_ring *ring, uint32_t position)
{
	const uint32_t old_tail = ring->tail;
	ring->tail = position;
	__atomic_store_n(&ring->control->data_tail[OP_PERF_LOW_WORD], position, __ATOMIC_RELEASE);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	const uint32_t used = op_ring_head(ring) - old_tail;
	return used < ring->size ? ring->size - used : 0;
}
