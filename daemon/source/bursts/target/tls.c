#include "daemon/source/bursts/target/tls.h"

#include <sys/syscall.h>

#include "daemon/source/bursts/target/tls_musl.h"

enum {
	WORD_BYTES = sizeof(uintptr_t),
	SEARCHED_BYTES = 2048,
	SEARCHED_WORDS = SEARCHED_BYTES / WORD_BYTES,
};

/* As much as the mapping has from `address` on; the rest of `out` is left alone. */
static bool read_words(const struct op_maps *maps, uintptr_t address, uintptr_t *out, size_t count)
{
	const struct op_region *region = op_maps_region(maps, address);
	return region &&
	       op_maps_read_data(maps, address, out,
				 (size_t)OP_MIN(count * WORD_BYTES, region->end - address));
}

#ifdef __x86_64__

#define OWN_SET OP_SET_X86_64

/* The block begins the descriptor, and its first and third words hold its own address. */
static uint64_t search(const struct op_maps *maps, uintptr_t list)
{
	const struct op_region *region = op_maps_region(maps, list);
	if (!region)
		return 0;
	const size_t count = OP_MIN(list - region->start, SEARCHED_BYTES) / WORD_BYTES;
	const uintptr_t start = list - count * WORD_BYTES;
	uintptr_t words[SEARCHED_WORDS] = { 0 };
	if (!read_words(maps, start, words, count))
		return 0;
	for (size_t end = count; end >= 3; end--) {
		const uintptr_t address = start + (end - 3) * WORD_BYTES;
		if (words[end - 3] == address && words[end - 1] == address)
			return address;
	}
	return 0;
}

#else

#define OWN_SET (WORD_BYTES == 8 ? OP_SET_AARCH64 : OP_SET_ARM)

enum {
	BLOCK_BYTES = 2 * WORD_BYTES,
	MOST_ALIGNMENT = 4096,
	MOST_MODULES = 1 << 16,
};

/* The block's first word leads to the dynamic thread vector, whose entries are of two words. Entry
 * -1 is its length, and entry 1 the first module's variables, which follow the block. */
static bool is_control_block(const struct op_maps *maps, uintptr_t address, uintptr_t vector)
{
	uintptr_t words[6] = { 0 };
	if (vector % WORD_BYTES ||
	    !read_words(maps, vector - BLOCK_BYTES, words, OP_COUNT_OF(words)))
		return false;
	const uintptr_t distance = words[4] - address;
	return words[0] && words[0] <= MOST_MODULES && distance >= BLOCK_BYTES &&
	       distance <= MOST_ALIGNMENT && !(distance & (distance - 1));
}

/* The block follows the descriptor. */
static uint64_t search(const struct op_maps *maps, uintptr_t list)
{
	uintptr_t words[SEARCHED_WORDS] = { 0 };
	if (!read_words(maps, list, words, SEARCHED_WORDS))
		return 0;
	for (size_t i = 0; i < SEARCHED_WORDS; i++) {
		const uintptr_t address = list + i * WORD_BYTES;
		if (address % BLOCK_BYTES == 0 && is_control_block(maps, address, words[i]))
			return address;
	}
	return 0;
}

#endif

static bool is_wrfsbase(const uint8_t *at)
{
	return at[-3] == 0xf3 && (at[-2] & 0xfe) == 0x48 && at[-1] == 0x0f &&
	       (at[1] & 0xf8) == 0xd0;
}

/* The numbers of arch_prctl and ARCH_SET_FS, each moved to a 32-bit register. */
static bool is_arch_set_fs(const uint8_t *at)
{
	const uint8_t *near = at - OP_CODE_SCAN_MARGIN / 2;
	return (at[-1] == 0xb8 || at[-1] == 0xbf) && !memcmp(at, "\x9e\0\0\0", 4) &&
	       (memmem(near, OP_CODE_SCAN_MARGIN, "\xbf\x02\x10\0\0", 5) ||
		memmem(near, OP_CODE_SCAN_MARGIN, "\xbe\x02\x10\0\0", 5));
}

/* MSR TPIDR_EL0, Xt */
static bool is_msr_tpidr(const uint8_t *at)
{
	return (uintptr_t)at % 4 == 2 && (at[-2] & 0xe0) == 0x40 && at[-1] == 0xd0 && at[1] == 0xd5;
}

static unsigned count_matches(const uint8_t *piece, size_t size, uint8_t anchor,
			      bool (*matches)(const uint8_t *anchor))
{
	const uint8_t *end = piece + size;
	unsigned count = 0;
	for (const uint8_t *at = piece; (at = memchr(at, anchor, (size_t)(end - at))); at++)
		count += matches(at);
	return count;
}

static unsigned count_writes(const uint8_t *piece, size_t size, const struct op_region *region,
			     enum op_set_id isa)
{
	const bool code = region->access & OP_PAGE_CODE;
	if (isa == OP_SET_AARCH64)
		return code ? count_matches(piece, size, 0x1b, is_msr_tpidr) : 0;
	return (!region->offset && op_code_scan_has_name(piece, size, "arch_prctl")) +
	       (code ? count_matches(piece, size, 0xae, is_wrfsbase) +
				count_matches(piece, size, 0x9e, is_arch_set_fs)
		     : 0);
}

/* A static program has the one write that is its C library's. On 32-bit Arm a write is a system
 * call that has no fixed form. */
static bool may_be_replaced(struct op_code_scan *scan, const struct op_maps *maps)
{
	static const struct op_code_scan_pattern writes = { .count = count_writes };
	const uint64_t allowed = op_code_scan_is_static(maps);
	return OWN_SET != OP_SET_ARM &&
	       op_code_scan_process(scan, &writes, maps, OWN_SET, allowed) > allowed;
}

uint64_t op_thread_pointer_find(struct op_code_scan *scan, const struct op_maps *maps, pid_t pid)
{
	uintptr_t list = 0;
	size_t size = 0;
	const bool has_list = !syscall(SYS_get_robust_list, maps->tid, &list, &size) && list &&
			      !(list % WORD_BYTES);
	uint64_t found = has_list ? search(maps, list) : 0;
	if (!found)
		found = op_musl_thread_pointer_find(maps, pid);
	return found && !may_be_replaced(scan, maps) ? found : 0;
}
