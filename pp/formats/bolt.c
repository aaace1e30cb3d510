/* BOLT's .fdata. A place is "1 NAME OFFSET", or "0 [unknown] 0". In branch mode a line is two
 * places, mispredictions and a count; after a "no_lbr" line it is one place and a count. */
#include <ctype.h>
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/escape.h"
#include "libop/base/program.h"
#include "pp/code/graph.h"
#include "pp/formats/format.h"

enum {
	/* The versions to look for on PATH. BOLT joined LLVM in 14. */
	OLDEST_BOLT = 14,
	NEWEST_BOLT = 40,
	MOVES_COMPUTED_GOTOS = 22, /* the first that is known to */
};

/* It has no text if BOLT cannot be told of the symbol, which may be NULL. A name that would break
 * the line cannot be escaped, and BOLT has its own names for the PLT. */
static struct op_linked_name name_of(const struct op_conversion *conversion,
				     const struct op_symbol *symbol)
{
	const struct op_linked_name none = { 0 };
	if (!symbol || symbol->plt)
		return none;
	const struct op_linked_name name =
		op_linkage_name(conversion->linkage, symbol->name, symbol->vaddr);
	size_t length = 1;
	for (const char *at = name.text; at && *at && length; at += length)
		length = op_escape_printable_length(at);
	return length ? name : none;
}

static struct op_error *check_binary(const struct op_conversion *conversion)
{
	const struct op_target target = op_binary_target(conversion->binary);
	if (target.word_bytes != 8 || target.big_endian || target.elf_type == ET_REL ||
	    !op_arch_of_elf(target.elf_machine)->bolt_rewrites)
		return op_error_suggest(
			op_error_new("BOLT rewrites only linked binaries for x86-64, "
				     "and 64-bit little-endian Arm and RISC-V"),
			"use --format=gcc or --format=llvm, and compile it again");
	if (!op_linkage_has_section(conversion->linkage, ".symtab") ||
	    !op_linkage_has_section(conversion->linkage, ".text"))
		return op_error_suggest(
			op_error_new("BOLT needs the symbols and the code in one file"),
			"name the copy from before it was stripped");
	return NULL;
}

static bool is_on_path(const char *program)
{
	OP_AUTO_FREE char *path = op_program_find(program, OP_PATH_ALL);
	return path != NULL;
}

/* Debian and Ubuntu install it only under a name that has its version. Returns the version, or 0 if
 * that is not known. */
static unsigned name_bolt(struct op_conversion *conversion)
{
	const unsigned wanted = conversion->settings->bolt_version;
	const bool plain_will_do = !wanted && is_on_path("llvm-bolt");
	const unsigned oldest = wanted ? wanted : OLDEST_BOLT;
	for (unsigned version = wanted ? wanted : NEWEST_BOLT; !plain_will_do && version >= oldest;
	     version--) {
		char name[sizeof "llvm-bolt-4294967295"];
		(void)snprintf(name, sizeof name, "llvm-bolt-%u", version);
		if (is_on_path(name)) {
			op_buffer_printf(&conversion->next, "%s", name);
			return version;
		}
	}
	op_buffer_printf(&conversion->next, "llvm-bolt");
	return wanted;
}

/* -skip-funcs takes regular expressions, with commas between them. */
static void add_pattern(struct op_linked_name name, struct op_buffer *list)
{
	op_buffer_printf(list, "%s", list->size ? "," : "-skip-funcs=");
	for (const char *at = name.text; *at; at++)
		op_buffer_u8(list, isalnum((unsigned char)*at) || *at == '_' ? (uint8_t)*at : '.');
	if (name.local_number)
		op_buffer_printf(list, "/.*");
}

/* BOLT 19 gives up on the whole binary if a dynamic relocation points into a function that it has
 * moved, as those of a computed goto's table do. */
static struct op_error *skip_computed_gotos(struct op_conversion *conversion)
{
	OP_LOCAL(op_vaddrs) targets = { 0 };
	OP_TRY(op_linkage_pointer_targets(conversion->linkage, &targets));
	OP_LOCAL_TABLE(struct { uint64_t key; }) seen = { 0 };
	OP_LOCAL(op_buffer) list = { 0 };
	OP_VEC_EACH(target, &targets) {
		const struct op_symbol *symbol = op_binary_symbol_at(conversion->binary, *target);
		if (!symbol || symbol->vaddr == *target || op_table_find(&seen, &symbol->vaddr))
			continue;
		if (!op_table_put(&seen, &symbol->vaddr))
			return op_error_no_memory();
		const struct op_linked_name name = name_of(conversion, symbol);
		if (name.text)
			add_pattern(name, &list);
	}
	OP_TRY(op_buffer_check(&list));
	if (!list.size)
		return NULL;
	op_command_word(&conversion->next, " ", op_buffer_text(&list));
	return op_strings_add(
		&conversion->advice,
		"BOLT 19 fails on a computed goto in position-independent code, so "
		"-skip-funcs leaves those functions alone; to optimise them too, build "
		"with -fno-pie -no-pie, or use BOLT 22 and give --bolt-version=22");
}

struct op_error *op_bolt_prepare(struct op_conversion *conversion, const char *flags)
{
	OP_TRY(check_binary(conversion));
	OP_VEC_EACH(routine, &conversion->execution->routines) {
		if (routine->evidence > 0 && name_of(conversion, routine->symbol).text) {
			conversion->functions++;
			conversion->evidence += routine->evidence;
		}
	}
	if (!conversion->functions)
		return op_error_suggest(
			op_error_new("nothing was recorded in its functions"),
			"record for longer, or name the copy from before it was stripped");
	conversion->lack = "has no symbol in this file; name the copy from before it was stripped";

	const bool relocations = op_linkage_has_section(conversion->linkage, ".rela.text");
	if (!relocations)
		OP_TRY(op_strings_add(&conversion->advice,
				      "it was linked without -Wl,--emit-relocs, so BOLT cannot "
				      "reorder its functions, which is much of the gain"));
	struct op_buffer *next = &conversion->next;
	const unsigned version = name_bolt(conversion);
	op_command_word(next, " ", conversion->path);
	op_command_word(next, " -o ", conversion->path);
	/* BOLT's result must not land on the profile, which may have any name. */
	const bool clashes = op_text_ends_with(conversion->output_path, ".bolt");
	op_buffer_printf(next, "%s%s", clashes ? ".optimised" : ".bolt", flags);
	op_command_word(next, " -data ", conversion->output_path);
	op_buffer_printf(next,
			 " -reorder-blocks=ext-tsp%s -split-functions -split-all-cold -split-eh "
			 "-dyno-stats",
			 relocations ? " -reorder-functions=hfsort" : "");
	return version < MOVES_COMPUTED_GOTOS ? skip_computed_gotos(conversion) : NULL;
}

struct place {
	struct op_linked_name name;
	uint64_t offset;
};

static struct place place_of(const struct op_conversion *conversion, uint64_t vaddr)
{
	const struct op_symbol *symbol = op_binary_symbol_at(conversion->binary, vaddr);
	return (struct place){ name_of(conversion, symbol), symbol ? vaddr - symbol->vaddr : 0 };
}

/* Every local symbol is NAME/N, even one whose name is unique. */
static void put_place(struct place place, struct op_buffer *out)
{
	if (!place.name.text) {
		op_buffer_printf(out, "0 [unknown] 0 ");
		return;
	}
	op_buffer_append(out, "1 ", 2);
	for (const char *at = place.name.text; *at; at++) {
		if (*at == ' ' || *at == '\\')
			op_buffer_u8(out, '\\');
		op_buffer_u8(out, (uint8_t)*at);
	}
	if (place.name.local_number)
		op_buffer_printf(out, "/%" PRIu32, place.name.local_number);
	op_buffer_printf(out, " %" PRIx64 " ", place.offset);
}

/* With "cycles" in the header, BOLT divides a block's sum by its length, and so gets the count
 * back wherever it draws the blocks' bounds. */
static void put_addresses(const struct op_conversion *conversion, struct op_buffer *out)
{
	op_buffer_printf(out, "no_lbr cycles:\n");
	OP_VEC_EACH(routine, &conversion->execution->routines) {
		const struct op_linked_name name = name_of(conversion, routine->symbol);
		for (size_t at = 0; name.text && at < routine->listing.instructions.count; at++) {
			if (!routine->counts[at])
				continue;
			const uint64_t vaddr = routine->listing.instructions.items[at].vaddr;
			put_place((struct place){ name, vaddr - routine->key }, out);
			op_buffer_printf(out, "%" PRIu64 "\n", routine->counts[at]);
		}
	}
}

/* What was recorded at an address, other than by running through it. */
struct point {
	uint64_t key;
	uint64_t runs_ended;
	uint64_t returns; /* to here */
	bool jumped_to;   /* from inside its routine: it starts a block */
};

struct edges {
	const struct op_conversion *conversion;
	OP_TABLE(struct point) points;
	struct op_buffer *out;
};

static void edges_release(struct edges *edges)
{
	op_table_release(&edges->points);
}

static struct op_error *note(struct edges *edges, struct point more)
{
	struct point *point = op_table_put(&edges->points, &more.key);
	if (!point)
		return op_error_no_memory();
	point->runs_ended += more.runs_ended;
	point->returns += more.returns;
	point->jumped_to |= more.jumped_to;
	return NULL;
}

static void put_edge(struct edges *edges, const struct op_branch_count *edge)
{
	if (!edge->count)
		return;
	const struct place from = place_of(edges->conversion, edge->key.from);
	const struct place to = place_of(edges->conversion, edge->key.to);
	if (!from.name.text && !to.name.text)
		return;
	put_place(from, edges->out);
	put_place(to, edges->out);
	op_buffer_printf(edges->out, "%" PRIu64 " %" PRIu64 "\n", edge->mispredicted, edge->count);
}

static struct op_error *note_branch(struct edges *edges, const struct op_branch_count *taken)
{
	const struct op_execution *execution = edges->conversion->execution;
	const struct op_branch_count_key *key = &taken->key;
	const struct op_instruction *branch = op_execution_instruction(execution, key->from);
	const bool jumps = branch && branch->flow == OP_FLOW_JUMP;
	const bool within = op_execution_routine(execution, key->from) ==
			    op_execution_routine(execution, key->to);
	const bool returns = !branch || branch->flow == OP_FLOW_RETURN;
	OP_TRY(note(edges, (struct point){ .key = key->to,
					   .returns = returns ? taken->count : 0,
					   .jumped_to = jumps && within }));
	return note(edges, (struct point){ .key = key->run_end, .runs_ended = taken->count });
}

/* The counts are sorted, so those of one branch are together. */
static struct op_error *put_taken_branches(struct edges *edges)
{
	struct op_branch_count edge = { 0 };
	OP_VEC_EACH(taken, &edges->conversion->execution->branches) {
		OP_TRY(note_branch(edges, taken));
		if (taken->key.from != edge.key.from || taken->key.to != edge.key.to) {
			put_edge(edges, &edge);
			edge = (struct op_branch_count){ .key = taken->key };
		}
		edge.count += taken->count;
		edge.mispredicted += taken->mispredicted;
	}
	put_edge(edges, &edge);
	return NULL;
}

/* BOLT starts a block at each target, whether or not a jump was seen to go there. */
static struct op_error *note_targets(struct edges *edges, const struct op_listing *listing)
{
	OP_LOCAL(op_cases) cases = { 0 };
	OP_VEC_EACH(jump, &listing->instructions) {
		if (jump->flow != OP_FLOW_JUMP)
			continue;
		if (jump->direct) {
			if (op_listing_at(listing, jump->target))
				OP_TRY(note(edges,
					    (struct point){ jump->target, .jumped_to = true }));
			continue;
		}
		OP_TRY(op_switch_cases(listing, op_listing_position(listing, jump), &cases));
		OP_VEC_EACH(at, &cases)
			OP_TRY(note(edges,
				    (struct point){ .key = listing->instructions.items[*at].vaddr,
						    .jumped_to = true }));
	}
	return NULL;
}

static struct point point_at(const struct edges *edges, uint64_t vaddr)
{
	const struct point *point = op_table_find(&edges->points, &vaddr);
	return point ? *point : (struct point){ 0 };
}

/* The format has no runs, so each way of running on from one block into the next is a line. */
static void put_fall_throughs(struct edges *edges, const struct op_routine *routine)
{
	for (size_t at = 0; at + 1 < routine->listing.instructions.count; at++) {
		const struct op_instruction *last = &routine->listing.instructions.items[at];
		const struct point next = point_at(edges, op_instruction_end(last));
		if (routine->estimated[at] || !op_instruction_goes_on(last) ||
		    !(last->conditional || next.jumped_to))
			continue;
		struct op_branch_count edge = { .key = { last->vaddr, op_instruction_end(last),
							 0 } };
		edge.count = routine->counts[at] - point_at(edges, last->vaddr).runs_ended;
		if (last->flow == OP_FLOW_CALL)
			edge.count += next.returns;
		put_edge(edges, &edge);
	}
}

struct op_error *op_format_bolt(struct op_conversion *conversion, struct op_buffer *out)
{
	const struct op_execution *execution = conversion->execution;
	OP_TRY(op_bolt_prepare(conversion, ""));
	if (!execution->from_branches) {
		conversion->kind = "BOLT profile (no_lbr)";
		put_addresses(conversion, out);
		return NULL;
	}
	if (!execution->decoder)
		return op_error_suggest(op_error_new("its branches cannot be decoded"),
					"use --format=bolt-preagg");
	conversion->kind = "BOLT profile (branch mode)";
	OP_LOCAL(edges) edges = { .conversion = conversion, .out = out };
	OP_TRY(put_taken_branches(&edges));
	OP_VEC_EACH(routine, &execution->routines) {
		if (!name_of(conversion, routine->symbol).text)
			continue;
		OP_TRY(note_targets(&edges, &routine->listing));
		put_fall_throughs(&edges, routine);
	}
	OP_VEC_EACH(estimated, &execution->edges) {
		struct op_branch_count edge = *estimated;
		if (edge.key.run_end != OP_OUTSIDE) /* a fall-through */
			edge.key = (struct op_branch_count_key){ edge.key.to, edge.key.run_end, 0 };
		put_edge(&edges, &edge);
	}
	return NULL;
}
