#include "testsuite/coresight/encoder.h"

#include "libop/base/vec.h"

static void put(struct etm *etm, uint64_t byte)
{
	op_buffer_u8(&etm->bytes, (uint8_t)byte);
}

/* Bit 0 is the oldest atom, and a set bit is a taken branch. Gives how many it wrote. */
static unsigned put_atoms(struct etm *etm, uint32_t atoms, unsigned count)
{
	static const struct {
		uint8_t count, atoms, header;
	} patterns[] = {
		{ 5, 0x1e, 0xf5 }, { 5, 0x00, 0xd5 }, { 5, 0x0a, 0xd6 }, { 5, 0x15, 0xd7 },
		{ 4, 0x0e, 0xdc }, { 4, 0x00, 0xdd }, { 4, 0x0a, 0xde }, { 4, 0x05, 0xdf }
	};
	const unsigned taken = OP_MIN((unsigned)__builtin_ctz(~atoms), count - 1);
	if (taken >= 3) {
		put(etm, 0xc0 | (atoms >> taken & 1 ? 0 : 0x20) | (taken - 3));
		return taken + 1;
	}
	for (size_t i = 0; i < OP_COUNT_OF(patterns); i++)
		if (count >= patterns[i].count &&
		    atoms % (1U << patterns[i].count) == patterns[i].atoms) {
			put(etm, patterns[i].header);
			return patterns[i].count;
		}
	static const uint8_t headers[] = { 0, 0xf6, 0xd8, 0xf8 };
	count = OP_MIN(count, 3);
	put(etm, headers[count] | atoms % (1U << count));
	return count;
}

static void flush_atoms(struct etm *etm)
{
	while (etm->atom_count) {
		const unsigned written = put_atoms(etm, etm->atoms, etm->atom_count);
		etm->atoms >>= written;
		etm->atom_count -= written;
	}
}

static void commit(struct etm *etm, unsigned kept)
{
	flush_atoms(etm);
	if (etm->speculates && etm->uncommitted > kept) {
		put(etm, 0x2d);
		put(etm, etm->uncommitted - kept);
		etm->uncommitted = kept;
	}
}

void etm_settle(struct etm *etm)
{
	commit(etm, 0);
}

void etm_sync(struct etm *etm)
{
	flush_atoms(etm);
	etm->synced_at = etm->bytes.size;
	op_buffer_append(&etm->bytes, "\0\0\0\0\0\0\0\0\0\0\0\x80\x01", 13);
	put(etm, etm->speculates ? 0x05 : 0x01); /* the sections that follow */
	put(etm, 0);
	if (etm->speculates)
		put(etm, etm->uncommitted);
	etm->history_count = etm->return_count = 0;
}

void etm_trace_on(struct etm *etm)
{
	etm_settle(etm);
	put(etm, 0x04);
	etm->return_count = 0;
}

void etm_overflow(struct etm *etm)
{
	etm_settle(etm);
	put(etm, 0x00);
	put(etm, 0x05);
}

void etm_timestamp(struct etm *etm)
{
	static uint64_t now = 1 << 28;
	if (!etm->has_timestamps)
		return;
	flush_atoms(etm);
	put(etm, 0x02);
	op_buffer_varint(&etm->bytes, now += 100000);
}

/* Now and then it guesses a branch wrongly, or runs down a path that it then cancels. */
static bool speculate(struct etm *etm, bool taken)
{
	if (etm->uncommitted > 6)
		commit(etm, 2);
	etm->uncommitted++;
	if (++etm->turn % 11 == 0) {
		flush_atoms(etm);
		put_atoms(etm, 3, 2);
		etm_address(etm, (struct etm_place){ etm->history[0].address + 64, false });
		put(etm, 0x2e);
		put(etm, 2);
	}
	if (etm->turn % 7)
		return false;
	flush_atoms(etm);
	put_atoms(etm, !taken, 1);
	put(etm, 0x30);
	return true;
}

void etm_atom(struct etm *etm, bool taken)
{
	if (etm->speculates && speculate(etm, taken))
		return;
	etm->atoms |= (uint32_t)taken << etm->atom_count++;
	if (etm->atom_count == 24)
		flush_atoms(etm);
}

static void remember(struct etm *etm, struct etm_place place)
{
	memmove(etm->history + 1, etm->history, 2 * sizeof place);
	etm->history[0] = place;
	etm->history_count = OP_MIN(etm->history_count + 1, 3);
}

static void put_long(struct etm *etm, unsigned header, struct etm_place place, unsigned bytes)
{
	put(etm, header + place.thumb);
	put(etm, place.address >> (place.thumb ? 1 : 2) & 0x7f);
	put(etm, place.thumb ? place.address >> 8 : place.address >> 9 & 0x7f);
	for (unsigned i = 2; i < bytes; i++)
		put(etm, place.address >> 8 * i);
	remember(etm, place);
}

void etm_address(struct etm *etm, struct etm_place place)
{
	flush_atoms(etm);
	for (unsigned i = 0; i < etm->history_count; i++)
		if (etm->history[i].address == place.address &&
		    etm->history[i].thumb == place.thumb) {
			put(etm, 0x90 | i);
			remember(etm, place);
			return;
		}
	const unsigned shift = place.thumb ? 1 : 2;
	const uint64_t changed = place.address ^ etm->history[0].address;
	if (changed >> 32) {
		put_long(etm, 0x9d, place, 8);
	} else if (changed >> (15 + shift)) {
		put_long(etm, 0x9a, place, 4);
	} else {
		const bool more = changed >> (7 + shift);
		put(etm, 0x95U + place.thumb);
		put(etm, (place.address >> shift & 0x7f) | (more ? 0x80 : 0));
		if (more)
			put(etm, place.address >> (7 + shift));
		remember(etm, place);
	}
}

void etm_address_and_context(struct etm *etm, struct etm_place place, struct etm_context context)
{
	flush_atoms(etm);
	put_long(etm, context.wide ? 0x85 : 0x82, place, context.wide ? 8 : 4);
	put(etm, context.level | (context.wide ? 0x10 : 0) | 0x20 | (etm->has_vmid ? 0x40 : 0) |
			 (etm->has_cid ? 0x80 : 0));
	if (etm->has_vmid || etm->has_cid)
		op_buffer_le32(&etm->bytes, context.tid);
}

void etm_source(struct etm *etm, struct etm_place place)
{
	flush_atoms(etm);
	put_long(etm, 0xb8, place, 8);
	etm->uncommitted++;
}

void etm_exception(struct etm *etm, enum etm_exception type, struct etm_place place, bool is_target)
{
	flush_atoms(etm);
	put(etm, 0x06);
	put(etm, (unsigned)type << 1 | (is_target ? 0x40 : 0x01));
	etm_address(etm, place);
	etm->uncommitted++;
}

void etm_push_return(struct etm *etm, uint64_t address)
{
	memmove(etm->returns + 1, etm->returns, sizeof etm->returns - sizeof address);
	etm->returns[0] = address;
	etm->return_count = OP_MIN(etm->return_count + 1, (unsigned)OP_COUNT_OF(etm->returns));
}

bool etm_pop_return(struct etm *etm, uint64_t address)
{
	if (!etm->return_count || etm->returns[0] != address)
		return false;
	memmove(etm->returns, etm->returns + 1, sizeof etm->returns - sizeof address);
	etm->return_count--;
	return true;
}

struct formatter {
	struct op_buffer *out;
	uint8_t frame[16];
	unsigned filled;
	int id;
};

/* An even place holds an id, or data whose lowest bit is in the frame's last byte. */
static void place_byte(struct formatter *formatter, uint8_t byte, bool flag)
{
	if (formatter->filled % 2 == 0 && flag)
		formatter->frame[15] |= (uint8_t)(1 << formatter->filled / 2);
	formatter->frame[formatter->filled++] = byte;
	if (formatter->filled < 15)
		return;
	op_buffer_append(formatter->out, formatter->frame, 16);
	formatter->filled = formatter->frame[15] = 0;
}

static void format_byte(struct formatter *formatter, uint8_t id, uint8_t byte)
{
	if (id != formatter->id && formatter->filled % 2) {
		/* The id goes before the last byte of the old source, and is marked as late. */
		const unsigned at = --formatter->filled;
		const uint8_t last = formatter->frame[at] | (formatter->frame[15] >> at / 2 & 1);
		place_byte(formatter, (uint8_t)(id << 1 | 1), true);
		place_byte(formatter, last, false);
	} else if (id != formatter->id) {
		place_byte(formatter, (uint8_t)(id << 1 | 1), false);
	}
	formatter->id = id;
	place_byte(formatter, formatter->filled % 2 ? byte : byte & 0xfe, byte & 1);
}

void etm_format(struct etm *units, const uint8_t *ids, size_t count, struct op_buffer *out)
{
	enum {
		TURN_BYTES = 37
	};
	struct formatter formatter = { .out = out, .id = -1 };
	size_t longest = 0;
	for (size_t i = 0; i < count; i++)
		longest = OP_MAX(longest, units[i].bytes.size);
	for (size_t turn = 0; turn < longest; turn += TURN_BYTES)
		for (size_t i = 0; i < count; i++)
			for (size_t at = turn; at < OP_MIN(turn + TURN_BYTES, units[i].bytes.size);
			     at++)
				format_byte(&formatter, ids[i], units[i].bytes.bytes[at]);
	while (formatter.filled)
		format_byte(&formatter, 0, 0);
	for (size_t i = 0; i < count; i++)
		op_buffer_truncate(&units[i].bytes, 0);
}
