#include "daemon/branches/tracer/fp-mode.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/digest.h"
#include "libop/base/file.h"

enum {
	MOST_VERDICTS = 8192,
	MOST_REGION_BYTES = 256 << 20,
	PIECE_BYTES = 64 << 10,
	OVERLAP_BYTES = 16, /* more than any pattern has */
};

void op_fp_modes_release(struct op_fp_modes *modes)
{
	op_table_release(&modes->verdicts);
}

/* LDMXCSR is 0F AE /2 with a memory operand, and VLDMXCSR has a VEX prefix in place of the 0F. */
static bool is_ldmxcsr(const uint8_t *at)
{
	return (at[1] & 0x38) == 0x10 && at[1] < 0xc0 &&
	       (at[-1] == 0x0f || ((at[-1] & 0x7f) == 0x78 && (at[-2] == 0xc5 || at[-3] == 0xc4)));
}

/* MSR FPCR, Xt */
static bool is_msr_fpcr(const uint8_t *at)
{
	return at[-1] == 0x44 && at[1] == 0xd5 && at[-2] < 0x20;
}

/* VMSR FPSCR, Rt is the halfwords EEE1 and tA10, in either order. */
static bool is_vmsr_fpscr(const uint8_t *at)
{
	return at[1] == 0xee &&
	       ((at[-2] == 0x10 && (at[-1] & 15) == 10) || (at[2] == 0x10 && (at[3] & 15) == 10));
}

/* Bytes that only look like it count too. Needs three bytes on each side of a match. */
static bool has_instruction(const uint8_t *bytes, size_t size, enum op_set_id isa)
{
	static const struct {
		uint8_t anchor;
		bool (*matches)(const uint8_t *anchor);
	} patterns[OP_SET_COUNT] = { [OP_SET_X86_64] = { 0xae, is_ldmxcsr },
				     [OP_SET_AARCH64] = { 0x1b, is_msr_fpcr },
				     [OP_SET_ARM] = { 0xe1, is_vmsr_fpscr } };
	const uint8_t *end = bytes + size;
	for (const uint8_t *at = bytes; (at = memchr(at, patterns[isa].anchor, (size_t)(end - at)));
	     at++)
		if (patterns[isa].matches(at))
			return true;
	return false;
}

/* With libffi, a script can call any function. */
static bool has_name(const uint8_t *bytes, size_t size)
{
	static const char *const names[] = { "fesetround", "fesetenv", "fesetmode", "feupdateenv",
					     "ffi_call" };
	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		if (memmem(bytes, size, names[i], strlen(names[i])))
			return true;
	return false;
}

static bool leaves_mode_alone(int fd, const struct op_region *region, enum op_set_id isa)
{
	enum {
		MARGIN = 4
	};
	OP_AUTO_FREE uint8_t *buffer = calloc(1, PIECE_BYTES + 2 * MARGIN);
	const uint64_t size = region->end - region->start;
	if (!buffer || size > MOST_REGION_BYTES)
		return false;
	uint8_t *piece = buffer + MARGIN;
	for (uint64_t at = 0; at < size; at += PIECE_BYTES - OVERLAP_BYTES) {
		const ssize_t got = pread(fd, piece, (size_t)OP_MIN(size - at, PIECE_BYTES),
					  (off_t)(region->offset + at));
		if (got < 0 || has_name(piece, (size_t)got) ||
		    ((region->access & OP_PAGE_CODE) && has_instruction(piece, (size_t)got, isa)))
			return false;
	}
	return true;
}

/* The file is read, not the process's memory, which would make all its pages resident. Only root
 * may use map_files. A file that has been replaced has "(deleted)" in its path, and is not found.
 */
static int open_file(const struct op_maps *maps, const struct op_region *region,
		     struct stat *status)
{
	char path[PATH_MAX + 64];
	OP_SET_TEXT(path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, maps->tid, region->start,
		    region->end);
	OP_AUTO_CLOSE int found = open(path, O_PATH | O_CLOEXEC);
	if (found < 0) {
		OP_SET_TEXT(path, "/proc/%d/root%s", maps->tid, region->path);
		found = open(path, O_PATH | O_CLOEXEC | O_NOFOLLOW);
	}
	if (found < 0 || fstat(found, status) || !S_ISREG(status->st_mode))
		return -1;
	OP_SET_TEXT(path, "/proc/self/fd/%d", found);
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool remember(struct op_fp_modes *modes, uint64_t key, bool is_default)
{
	if (modes->verdicts.count >= MOST_VERDICTS)
		op_table_release(&modes->verdicts);
	struct op_fp_mode_verdict *verdict = op_table_put(&modes->verdicts, &key);
	if (verdict)
		verdict->is_default = is_default;
	return is_default;
}

static bool judge_region(struct op_fp_modes *modes, const struct op_maps *maps,
			 const struct op_region *region, enum op_set_id isa)
{
	struct stat status;
	OP_AUTO_CLOSE int fd = open_file(maps, region, &status);
	if (fd < 0)
		return false;
	const uint64_t version[] = {
		region->file,   (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec,
		region->offset, region->end - region->start,     region->access
	};
	const uint64_t key = op_checksum_of(version, sizeof version);
	const struct op_fp_mode_verdict *known = op_table_find(&modes->verdicts, &key);
	return known ? known->is_default : remember(modes, key, leaves_mode_alone(fd, region, isa));
}

static bool is_runtime(const char *path)
{
	static const char *const prefixes[] = { "libc.so.",     "libc-2.",     "libm.so.",
						"libm-2.",      "libmvec.so.", "libstdc++.so.",
						"libgcc_s.so.", "ld-linux",    "ld-2.",
						"ld-musl-" };
	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++)
		if (op_text_starts_with(op_text_base_name(path), prefixes[i]))
			return true;
	return false;
}

static bool is_program_file(const struct op_maps *maps, uint64_t file)
{
	OP_VEC_EACH(region, &maps->regions)
		if (region->file == file && (region->access & OP_PAGE_CODE))
			return true;
	return false;
}

static uint64_t process_key(const struct op_maps *maps)
{
	const uint64_t keys[] = { maps->code_key, maps->constants_key };
	return op_checksum_of(keys, sizeof keys);
}

void op_fp_modes_learn(struct op_fp_modes *modes, const struct op_maps *maps, enum op_set_id isa)
{
	const uint64_t key = process_key(maps);
	if (op_table_find(&modes->verdicts, &key))
		return;
	bool is_default = true;
	OP_VEC_EACH(region, &maps->regions)
		if (is_default && region->file &&
		    (region->access & (OP_PAGE_CODE | OP_PAGE_CONSTANT)) &&
		    !is_runtime(region->path) && is_program_file(maps, region->file))
			is_default = judge_region(modes, maps, region, isa);
	remember(modes, key, is_default);
}

bool op_fp_modes_is_default(const struct op_fp_modes *modes, const struct op_maps *maps)
{
	const uint64_t key = process_key(maps);
	const struct op_fp_mode_verdict *verdict = op_table_find(&modes->verdicts, &key);
	return verdict && verdict->is_default;
}
