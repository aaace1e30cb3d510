/* The reading end of a perf ring buffer, for use by a single thread. All zeroes is an unmapped
 * ring. Read from `tail` up to op_ring_head() with op_ring_read(), and then give the space back
 * with op_ring_release_to().
 *
 * Positions count bytes modulo 2^32, as a 32-bit kernel does: compare them only for equality. */
#pragma once

#include "libop/perf/decode.h"
#include "libop/perf/kernel.h"

struct op_ring {
	struct op_perf_control_page *control;
	const uint8_t *data;
	uint32_t size; /* of the data: a power of two */
	uint32_t tail; /* the oldest byte that the kernel must keep */
};

/* Where a record that straddles the end of a ring is put together. */
struct op_ring_spill {
	uint64_t words[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

uint32_t op_ring_page_bytes(void);

/* False, with errno, on failure. */
bool op_ring_map(struct op_ring *ring, const struct op_perf_kernel *kernel, int fd, uint32_t size);
void op_ring_unmap(struct op_ring *ring, const struct op_perf_kernel *kernel);

/* Where the records written so far end. */
static inline uint32_t op_ring_head(const struct op_ring *ring)
{
	return __atomic_load_n(&ring->control->data_head[OP_PERF_LOW_WORD], __ATOMIC_ACQUIRE);
}

/* Records are multiples of 8 bytes, so a header never straddles the end. */
static inline uint32_t op_ring_offset(const struct op_ring *ring, uint32_t position)
{
	return position & (ring->size - 1) & ~7U;
}

/* Gives the header at a position that is not `head`. False if there is no sane record there. */
static inline bool op_ring_peek(const struct op_ring *ring, uint32_t position, uint32_t head,
				struct op_perf_header *header)
{
	/* Each header says where the next is, so without this each is a cache miss of its own. */
	op_prefetch(ring->data + op_ring_offset(ring, position + 1024));
	memcpy(header, ring->data + op_ring_offset(ring, position), sizeof *header);
	return header->size && header->size % 8 == 0 && header->size <= head - position &&
	       header->size <= ring->size;
}

/* Gives the whole record at *position, and steps over it. False if there is no sane record there;
 * then *position is `head`. */
static inline bool op_ring_read(const struct op_ring *ring, uint32_t *position, uint32_t head,
				struct op_ring_spill *spill, struct op_perf_header *header,
				struct op_cursor *body)
{
	if (!op_ring_peek(ring, *position, head, header)) {
		*position = head;
		return false;
	}
	const uint32_t at = op_ring_offset(ring, *position);
	const uint8_t *bytes = ring->data + at;
	const uint32_t before_end = ring->size - at;
	if (header->size > before_end) {
		memcpy(spill, bytes, before_end);
		memcpy((uint8_t *)spill + before_end, ring->data, header->size - before_end);
		bytes = (const uint8_t *)spill;
	}
	*position += header->size;
	*body = (struct op_cursor){ .at = bytes + sizeof *header,
				    .left = header->size - sizeof *header };
	return true;
}

/* Gives the kernel back everything before `position`. Returns the least room that it can have had
 * since the last time. */
uint32_t op_ring_release_to(struct op_ring *ring, uint32_t position);
