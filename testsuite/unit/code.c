/* Our reading of control flow, held against libopcodes' text for the same bytes. */
#include <elf.h>
#include <inttypes.h>
#include <regex.h>
#include <stdio.h>

#include "pp/code/graph.h"
#include "testsuite/unit/unit.h"

#define BASE 0x40000000
#define ARM_CONDITION "(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"

struct isa {
	struct op_target target;
	enum op_code_kind kind;
	const char *calls;       /* the text of every call, */
	const char *branches;    /* of every other branch, */
	const char *conditional; /* and of those among them that may go on */
	uint32_t (*word)(uint32_t turn, uint32_t random);
};

static uint32_t any_word(uint32_t turn, uint32_t random)
{
	return random;
}

static uint32_t every_first_half(uint32_t turn, uint32_t random)
{
	return random << 16 | turn;
}

static bool matches(const regex_t *pattern, const char *text)
{
	return !regexec(pattern, text, 0, NULL, 0);
}

static void compare_with_text(struct isa isa)
{
	regex_t calls, branches, conditional, undefined;
	ck_assert(!regcomp(&calls, isa.calls, REG_EXTENDED | REG_NOSUB));
	ck_assert(!regcomp(&branches, isa.branches, REG_EXTENDED | REG_NOSUB));
	ck_assert(!regcomp(&conditional, isa.conditional, REG_EXTENDED | REG_NOSUB));
	ck_assert(!regcomp(&undefined, "undefined|unpredictable|illegal|bad|^\\.",
			   REG_EXTENDED | REG_NOSUB | REG_ICASE));
	OP_SCOPED(op_decoder) decoder = NULL;
	ck_ok(op_decoder_new(isa.target, &decoder));
	OP_LOCAL(op_buffer) line = { 0 };
	unsigned seed = 1, direct = 0;
	for (uint32_t turn = 0; turn < 65536; turn++) {
		const uint32_t word = isa.word(turn, (uint32_t)rand_r(&seed) << 16 ^ rand_r(&seed));
		const uint8_t bytes[16] = {
			word, word >> 8, word >> 16, word >> 24, turn, turn >> 8
		};
		const struct op_code_bytes code = { bytes, sizeof bytes, BASE + 32 * turn };
		const struct op_instruction got =
			op_decoder_decode(decoder, &code, code.vaddr, isa.kind);
		op_buffer_truncate(&line, 0);
		op_decoder_print(decoder, &code, &got, NULL, &line);
		const char *text = op_buffer_text(&line);
		if (matches(&undefined, text))
			continue;
		char target[32];
		(void)snprintf(target, sizeof target, " %" PRIx64, got.target);
		const bool is_call = matches(&calls, text);
		const bool is_branch = is_call || matches(&branches, text);
		if (is_call != (got.flow == OP_FLOW_CALL) ||
		    is_branch != op_instruction_branches(&got) ||
		    got.conditional != (is_branch && matches(&conditional, text)) ||
		    (got.direct && !strstr(text, target)))
			ck_abort_msg("%08x \"%s\": flow %d, conditional %d, target%s", word, text,
				     got.flow, got.conditional, target);
		direct += got.direct;
	}
	ck_assert_uint_gt(direct, 1000);
	regfree(&calls), regfree(&branches), regfree(&conditional), regfree(&undefined);
}

START_TEST(x86_flow_agrees_with_the_text)
{
	compare_with_text(
		(struct isa){ .target = { .elf_machine = EM_X86_64 },
			      .calls = "(^| )l?call[wq]? ",
			      .branches = "(^| )(l?j[a-z]+|loop[a-z]*|[li]?ret[wlq]?)([ ,]|$)",
			      .conditional = "(^| )(j[^m]|loop)",
			      .word = every_first_half });
}
END_TEST

START_TEST(aarch64_flow_agrees_with_the_text)
{
	compare_with_text((struct isa){ .target = { .elf_machine = EM_AARCH64 },
					.calls = "^(bl|blr[a-z]*) ",
					.branches = "^(b |bc?\\.|[ct]bn?z |br |bra|e?ret)",
					.conditional = "^([ct]b|bc?\\.([^an]|ne))",
					.word = any_word });
}
END_TEST

START_TEST(arm_flow_agrees_with_the_text)
{
	compare_with_text((struct isa){
		.target = { .elf_machine = EM_ARM },
		.calls = "^blx?" ARM_CONDITION "? ",
		.branches =
			"^bx?" ARM_CONDITION "? |^(pop|ldm).*pc}|^(ldrt?|(and|eor|sub|rsb|add|adc|"
			"sbc|rsc|orr|mov|bic|mvn|lsl|lsr|asr|ror|rrx)s?)" ARM_CONDITION "? pc,",
		.conditional = "^(b|bl|bl?x|pop|ldm(..)?|ldrt|[a-z]{3}s?)" ARM_CONDITION " ",
		.word = any_word });
}
END_TEST

START_TEST(thumb_flow_agrees_with_the_text)
{
	compare_with_text((struct isa){
		.target = { .elf_machine = EM_ARM },
		.kind = OP_CODE_THUMB,
		.calls = "^(bl|blx|blxns) ",
		.branches = "^b" ARM_CONDITION "?\\.[nw] |^(bx|bxns|cbn?z|tb[bh]) |^(pop|ldm).*pc}|"
			    "^(mov|add|ldr.w|ldrt) pc,",
		.conditional = "^(cb|b" ARM_CONDITION ")",
		.word = every_first_half });
}
END_TEST

START_TEST(sh4_flow_agrees_with_the_text)
{
	compare_with_text((struct isa){ .target = { .elf_machine = EM_SH },
					.calls = "^(bsrf?|jsr) ",
					.branches = "^(b[tf]([./]s)?|braf?|jmp|rt[se])( |$)",
					.conditional = "^b[tf]",
					.word = every_first_half });
}
END_TEST

static void expect_text(struct op_target target, enum op_code_kind kind, const char *bytes,
			size_t size, const char *wanted)
{
	OP_SCOPED(op_decoder) decoder = NULL;
	ck_ok(op_decoder_new(target, &decoder));
	OP_LOCAL(op_buffer) text = { 0 };
	const struct op_code_bytes code = { (const uint8_t *)bytes, size, BASE };
	for (uint64_t vaddr = BASE; vaddr < BASE + size;) {
		const struct op_instruction got = op_decoder_decode(decoder, &code, vaddr, kind);
		op_decoder_print(decoder, &code, &got, NULL, &text);
		op_buffer_printf(&text, got.conditional ? "?;" : ";");
		vaddr += got.size;
	}
	ck_assert_str_eq(op_buffer_text(&text), wanted);
}

START_TEST(an_it_block_makes_a_return_conditional)
{
	expect_text((struct op_target){ .elf_machine = EM_ARM }, OP_CODE_THUMB,
		    "\x04\xbf\x00\x20\x70\x47\x70\x47", 8, "itt eq;moveq r0, #0;bxeq lr?;bx lr;");
}
END_TEST

START_TEST(big_endian_code_is_read_in_the_order_that_it_is_stored)
{
	struct op_target arm = { .elf_machine = EM_ARM, .big_endian = true };
	expect_text(arm, OP_CODE_NATIVE, "\x01\x2f\xff\x1e", 4, "bxeq lr?;");
	arm.elf_flags = EF_ARM_BE8;
	expect_text(arm, OP_CODE_NATIVE, "\x1e\xff\x2f\x01", 4, "bxeq lr?;");
	expect_text(arm, OP_CODE_DATA, "\x01\x02\x03\x04", 4, ".word 0x01020304;");
	expect_text((struct op_target){ .elf_machine = EM_SH, .big_endian = true }, OP_CODE_NATIVE,
		    "\x89\x01", 2, "bt 40000006?;");
}
END_TEST

START_TEST(a_cut_instruction_is_data)
{
	expect_text((struct op_target){ .elf_machine = EM_AARCH64 }, OP_CODE_NATIVE, "\x1f\x20\x03",
		    3, ".short 0x201f;.byte 0x03;");
	expect_text((struct op_target){ .elf_machine = EM_ARM }, OP_CODE_THUMB, "\x00\xf0", 2,
		    ".short 0xf000;");
	expect_text((struct op_target){ .elf_machine = EM_386 }, OP_CODE_NATIVE, "\xc3\xe8", 2,
		    "ret;.byte 0xe8;");
	struct op_decoder *decoder = NULL;
	ck_fails(op_decoder_new((struct op_target){ .elf_machine = EM_VAX }, &decoder),
		 "cannot decode");
}
END_TEST

static const uint8_t *loop_bytes(void *binary, uint64_t vaddr, size_t *size)
{
	/* xor %eax, %eax; 1: inc %eax; dec %edi; jne 1b; ret; nop */
	static const uint8_t code[] = {
		0x31, 0xc0, 0xff, 0xc0, 0xff, 0xcf, 0x75, 0xfa, 0xc3, 0x90
	};
	*size = sizeof code;
	return code;
}

START_TEST(a_loop_is_a_block_with_an_edge_to_itself)
{
	OP_SCOPED(op_decoder) decoder = NULL;
	ck_ok(op_decoder_new((struct op_target){ .elf_machine = EM_X86_64 }, &decoder));
	OP_LOCAL(op_listing) listing = { 0 };
	ck_ok(op_listing_decode(decoder, (struct op_code_view){ .bytes = loop_bytes }, BASE, 10,
				&listing));
	OP_LOCAL(op_graph) graph = { 0 };
	ck_ok(op_graph_build(&listing, &graph));
	ck_assert_uint_eq(graph.blocks.count,
			  OP_GRAPH_FIRST_BLOCK + 3); /* the padding is in none */
	const uint32_t loop = OP_GRAPH_FIRST_BLOCK + 1;
	ck_assert(graph.blocks.items[loop].first == 1 && graph.blocks.items[loop].end == 4);
	ck_assert_uint_eq(graph.edges.count, 5);
	unsigned back = 0;
	OP_VEC_EACH(edge, &graph.edges)
		back += edge->from == loop && edge->to == loop && edge->taken;
	ck_assert_uint_eq(back, 1);
}
END_TEST

UNIT_TESTS(x86_flow_agrees_with_the_text, aarch64_flow_agrees_with_the_text,
	   arm_flow_agrees_with_the_text, thumb_flow_agrees_with_the_text,
	   sh4_flow_agrees_with_the_text, an_it_block_makes_a_return_conditional,
	   big_endian_code_is_read_in_the_order_that_it_is_stored, a_cut_instruction_is_data,
	   a_loop_is_a_block_with_an_edge_to_itself)
