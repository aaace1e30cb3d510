#include "pp/opgprof/gmon.h"

enum {
	FORMAT_VERSION = 1,
	TAG_HISTOGRAM = 0,
	TAG_ARC = 1,
	WIDEST_GAP_BYTES = 256, /* of empty bins, inside one histogram */
};

struct encoder {
	struct op_buffer *out;
	struct op_target target;
};

void op_gmon_release(struct op_gmon *gmon)
{
	op_table_release(&gmon->bins);
	op_table_release(&gmon->arcs);
}

struct op_error *op_gmon_add(op_gmon_counts *counts, struct op_gmon_key key, uint64_t samples)
{
	struct op_gmon_count *count = op_table_put(counts, &key);
	if (!count)
		return op_error_no_memory();
	count->samples += samples;
	return NULL;
}

static void put(const struct encoder *encoder, uint64_t value, unsigned bytes)
{
	for (unsigned i = 0; i < bytes; i++) {
		const unsigned place = encoder->target.big_endian ? bytes - 1 - i : i;
		op_buffer_u8(encoder->out, (uint8_t)(value >> 8 * place));
	}
}

static void put_histogram_head(const struct encoder *encoder, uint64_t low_vaddr,
			       uint64_t last_vaddr)
{
	static const char dimension[15] = "samples";
	put(encoder, TAG_HISTOGRAM, 1);
	put(encoder, low_vaddr, encoder->target.word_bytes);
	put(encoder, last_vaddr + OP_GMON_BIN_BYTES, encoder->target.word_bytes);
	put(encoder, (last_vaddr - low_vaddr) / OP_GMON_BIN_BYTES + 1, 4);
	put(encoder, 1, 4); /* counts to one of the dimension */
	op_buffer_append(encoder->out, dimension, sizeof dimension);
	put(encoder, '1', 1); /* its abbreviation */
}

/* gprof adds up histograms of one range, so a bin too full for 16 bits is written again. */
static void put_bins(const struct encoder *encoder, const struct op_gmon_count *first,
		     const struct op_gmon_count *last)
{
	uint64_t left = first->samples;
	for (; left > UINT16_MAX && !encoder->out->failed; left -= UINT16_MAX) {
		put_histogram_head(encoder, first->key.vaddr, first->key.vaddr);
		put(encoder, UINT16_MAX, 2);
	}
	put_histogram_head(encoder, first->key.vaddr, last->key.vaddr);
	put(encoder, left, 2);
	for (const struct op_gmon_count *bin = first + 1; bin <= last; bin++) {
		for (uint64_t gap = (bin->key.vaddr - bin[-1].key.vaddr) / OP_GMON_BIN_BYTES;
		     gap > 1; gap--)
			put(encoder, 0, 2);
		put(encoder, bin->samples, 2);
	}
}

static bool share_a_histogram(const struct op_gmon_count *bin, const struct op_gmon_count *next)
{
	return next->key.vaddr - bin->key.vaddr <= WIDEST_GAP_BYTES && bin->samples <= UINT16_MAX &&
	       next->samples <= UINT16_MAX;
}

static void put_arc(const struct encoder *encoder, const struct op_gmon_count *arc)
{
	for (uint64_t left = arc->samples; left && !encoder->out->failed;) {
		const uint64_t part = OP_MIN(left, INT32_MAX);
		put(encoder, TAG_ARC, 1);
		put(encoder, arc->key.vaddr, encoder->target.word_bytes);
		put(encoder, arc->key.callee_vaddr, encoder->target.word_bytes);
		put(encoder, part, 4);
		left -= part;
	}
}

static int compare_bins(const void *a, const void *b)
{
	return OP_ORDER(((const struct op_gmon_key *)a)->vaddr,
			((const struct op_gmon_key *)b)->vaddr);
}

void op_gmon_encode(struct op_gmon *gmon, struct op_target target, struct op_buffer *out)
{
	static const uint8_t spare[12];
	const struct encoder encoder = { out, target };
	op_buffer_append(out, "gmon", 4);
	put(&encoder, FORMAT_VERSION, 4);
	op_buffer_append(out, spare, sizeof spare);

	op_vec_sort(&gmon->bins, compare_bins);
	op_table_reindex(&gmon->bins);
	const struct op_gmon_count *bins = gmon->bins.items;
	for (size_t first = 0, at = 0; at < gmon->bins.count; at++) {
		if (at + 1 < gmon->bins.count && share_a_histogram(&bins[at], &bins[at + 1]))
			continue;
		put_bins(&encoder, &bins[first], &bins[at]);
		first = at + 1;
	}
	OP_VEC_EACH(arc, &gmon->arcs)
		put_arc(&encoder, arc);
}
