/* Compares the unwind rules that we derive from code with those in the code's own DWARF tables.
 *
 *	objdump -d --no-show-raw-insn FILE | compare-rules FILE BARE [-v]
 *
 * BARE is a copy of FILE without tables. Its pages are made one at a time, as the recorder's worker
 * makes them. The listing says where the instructions and the calls are. For each of the two this
 * prints how many the tables cover, how many of those got no rule, and how many got another one.
 * With -v it lists those. */
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>

#include "libop/arch/arch.h"
#include "libop/base/text.h"
#include "libop/unwind/cfi.h"
#include "libop/unwind/tables.h"

struct tally {
	unsigned long covered, missing, wrong;
};

struct bare {
	int fd;
	Elf *elf;
	uint64_t page_offset;
	struct op_rule_page page;
};

static uint64_t offset_of(Elf *elf, uint64_t vaddr)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && vaddr - segment.p_vaddr < segment.p_filesz)
			return vaddr - segment.p_vaddr + segment.p_offset;
	abort();
}

static struct op_rule derived_at(struct bare *bare, uint64_t vaddr)
{
	const uint64_t offset = offset_of(bare->elf, vaddr);
	if (offset - bare->page_offset >= OP_RULE_PAGE_BYTES) {
		bare->page_offset = offset - offset % OP_RULE_PAGE_BYTES;
		op_rule_page_release(&bare->page);
		OP_LOCAL(op_buffer) made = { 0 };
		const struct op_cursor offsets =
			op_cursor_over(&bare->page_offset, sizeof(uint64_t), OP_HOST_BIG_ENDIAN);
		if (op_rule_pages_make(
			    &(struct op_tables_source){ .fd = bare->fd, .debug_path = "" }, offsets,
			    &made))
			abort();
		struct op_cursor in = op_cursor_over(made.bytes, made.size, false);
		if (!op_rule_page_decode(&in, &bare->page))
			abort();
	}
	const struct op_rule *rules = bare->page.rules.items;
	const size_t before = OP_COUNT_LEADING(at, bare->page.rules.count,
					       rules[at].start <= offset % OP_RULE_PAGE_BYTES);
	return before ? rules[before - 1] : (struct op_rule){ .kind = OP_RULE_NONE };
}

/* Between its store and its first change, a register is in both places, and a compiler's table may
 * name either. So it is again between its load and the return. At a call that is no excuse for the
 * return address, which the call overwrites. */
static bool same_slot(int16_t a, int16_t b, bool either_will_do)
{
	return a == b || (either_will_do && (a == OP_RULE_KEPT || b == OP_RULE_KEPT));
}

/* Two rules that hang on different registers can be compared only by their slots. */
static bool agree(const struct op_rule *stated, const struct op_rule *derived, bool call)
{
	return stated->kind == derived->kind &&
	       (stated->base != derived->base || stated->cfa_offset == derived->cfa_offset) &&
	       same_slot(stated->return_at, derived->return_at, !call) &&
	       same_slot(stated->fp_at, derived->fp_at, !call || stated->fp_at == OP_RULE_KEPT) &&
	       same_slot(stated->fp2_at, derived->fp2_at, !call || stated->fp2_at == OP_RULE_KEPT);
}

static bool is_any(const char *word, const char *const *words)
{
	while (*words && strcmp(word, *words) != 0)
		words++;
	return *words;
}

static bool is_padding_or_data(const char *mnemonic, const char *line)
{
	return mnemonic[0] == '.' || strstr(line, "nop") || strstr(line, "xchg   %ax,%ax") ||
	       strstr(line, "%eiz") || strstr(line, "lea    0x0(%esi),%esi") ||
	       is_any(mnemonic, (const char *[]){ "int3", "udf", NULL });
}

static void print_rule(const struct op_rule *rule)
{
	printf("[%u: r%u%+d, %d %d %d] ", rule->kind, rule->base, rule->cfa_offset, rule->return_at,
	       rule->fp_at, rule->fp2_at);
}

int main(int argc, char **argv)
{
	elf_version(EV_CURRENT);
	OP_AUTO_CLOSE int fd = argc > 2 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1;
	OP_AUTO_CLOSE int bare_fd = argc > 2 ? open(argv[2], O_RDONLY | O_CLOEXEC) : -1;
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	struct bare bare = { bare_fd, elf_begin(bare_fd, ELF_C_READ_MMAP, NULL),
			     .page_offset = UINT64_MAX / 2 };
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header) || !bare.elf) {
		fputs("usage: compare-rules FILE BARE [-v] <LISTING, with two ELF files\n", stderr);
		return 2;
	}
	struct op_cfi cfi = op_cfi_open(elf, &op_arch_of_elf(header.e_machine)->frames);

	struct tally tallies[2] = { 0 };
	struct op_rule stated = { 0 };
	uint64_t stated_start = 0, stated_end = 0;
	for (char line[4096], mnemonic[32]; fgets(line, sizeof line, stdin);) {
		char *rest;
		const uint64_t vaddr = strtoull(line, &rest, 16);
		if (!op_text_starts_with(rest, ":\t") || sscanf(rest + 2, "%31s", mnemonic) != 1 ||
		    is_padding_or_data(mnemonic, line))
			continue;
		if (vaddr < stated_start || vaddr >= stated_end) {
			stated_start = vaddr;
			if (!op_cfi_rule(&cfi, vaddr, &stated, &stated_end))
				stated.kind = OP_RULE_NONE;
		}
		if (stated.kind != OP_RULE_FRAME)
			continue;
		const bool call =
			is_any(mnemonic, (const char *[]){ "bl", "blx", "blr", "call", NULL });
		const struct op_rule derived = derived_at(&bare, vaddr);
		const bool missing = derived.kind <= OP_RULE_OUTERMOST; /* no caller comes of it */
		const bool wrong = !missing && !agree(&stated, &derived, call);
		for (unsigned i = 0; i <= call; i++) {
			tallies[i].covered++;
			tallies[i].missing += missing;
			tallies[i].wrong += wrong;
		}
		if (argc > 3 && (missing || wrong)) {
			fputs(wrong ? "wrong " : "missing ", stdout);
			print_rule(&stated);
			print_rule(&derived);
			fputs(line, stdout);
		}
	}
	for (unsigned i = 0; i < 2; i++)
		printf("%s %lu %lu %lu\n", i ? "calls" : "instructions", tallies[i].covered,
		       tallies[i].missing, tallies[i].wrong);
	op_rule_page_release(&bare.page);
	op_cfi_release(&cfi);
	elf_end(bare.elf);
	elf_end(elf);
	return 0;
}
