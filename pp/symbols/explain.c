/* What users are told about a binary's files: the warning, and the paragraph of --explain. */
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/symbols/binary_private.h"

static const char *name_of(const struct op_lookup *lookup)
{
	return lookup->image.paths.count ? lookup->image.paths.items[0] : OP_NAME_UNKNOWN;
}

/* A debug file alone does not say which address a file offset has. */
static bool lacks_segments(const struct op_lookup *lookup)
{
	return lookup->image.kind == OP_IMAGE_FILE && lookup->files.count &&
	       !op_lookup_layout(lookup)->segments.count;
}

static const struct op_attempt *first_with(const struct op_lookup *lookup,
					   enum op_attempt_result result)
{
	OP_VEC_EACH(attempt, &lookup->attempts)
		if (attempt->result == result)
			return attempt;
	return NULL;
}

struct op_error *op_binary_set_warning(struct op_binary *binary)
{
	OP_LOCAL(op_buffer) text = { 0 };
	const struct op_lookup *lookup = &binary->lookup;
	const bool nameless = !lookup->files.count && !binary->saved_symbols_used;
	const struct op_attempt *unchecked = first_with(lookup, OP_ATTEMPT_UNCHECKED);
	const struct op_attempt *unreadable = first_with(lookup, OP_ATTEMPT_UNREADABLE);
	if (lookup->doubt)
		op_buffer_printf(&text, "%s", lookup->doubt);
	else if (lacks_segments(lookup))
		op_buffer_printf(&text, "%s could not be found, and its debug file is not enough.",
				 name_of(lookup));
	else if (lookup->rejection && !lookup->roles[OP_FILE_SYMBOLS] &&
		 (!lookup->files.count || lookup->rejected_has_symbols))
		op_buffer_printf(&text, "%s", lookup->rejection);
	else if (nameless && unchecked)
		op_buffer_printf(&text, "%s is not used (%s).", unchecked->location,
				 unchecked->reason);
	else if (nameless && unreadable)
		op_buffer_printf(&text, "%s could not be read (%s).", unreadable->location,
				 unreadable->reason);
	else if (nameless &&
		 (lookup->image.kind == OP_IMAGE_FILE || lookup->image.kind == OP_IMAGE_MODULE))
		op_buffer_printf(&text, "%s could not be found.", name_of(lookup));
	else if (nameless && lookup->image.kind == OP_IMAGE_KERNEL)
		op_buffer_printf(&text,
				 "the session has no kernel symbols, and no vmlinux matches.");
	OP_TRY(op_buffer_check(&text));
	return text.size ? op_text_set(&binary->warning, op_buffer_text(&text)) : NULL;
}

OP_PRINTF(3) static void add_line(struct op_buffer *out, const char *label, const char *format, ...)
{
	OP_AUTO_FREE char *text = OP_FORMAT_ARGUMENTS(format);
	op_buffer_printf(out, "  %-10s", label);
	op_escape_text(out, text ? text : "");
	op_buffer_u8(out, '\n');
	out->failed |= !text;
}

static void explain_identity(const struct op_image *image, struct op_buffer *out)
{
	const struct op_identity *identity = &image->identity;
	char hex[2 * OP_BUILD_ID_MAX + 1];
	op_text_hex(identity->build_id, identity->build_id_size, hex);
	add_line(out, "build-id", "%s", *hex ? hex : "none");
	op_text_hex(identity->content.bytes, sizeof identity->content, hex);
	if (identity->has_content)
		add_line(out, "content", "%s", hex);
	for (size_t i = 1; i < image->paths.count; i++)
		add_line(out, "also at", "%s", image->paths.items[i]);
}

/* Go's linker strips with -s, and the result is another build. So is one with another Cargo
 * profile, so both need a new recording. Many programs link some Rust and are not Cargo's. */
static const struct {
	const char *names, *lines;
} fixes[] = {
	[OP_LANGUAGE_OTHER] = { "it is stripped: install its debug package, set DEBUGINFOD_URLS, "
				"or name the directory of the unstripped file with --image-path",
				"for source lines, build with -g, or name the directory of the "
				"debug files with --image-path" },
	[OP_LANGUAGE_GO] = { "it is stripped: name the directory of the unstripped file with "
			     "--image-path, or build it without -ldflags=-s and record again",
			     "for source lines, build without -w and -s in -ldflags and record "
			     "again, or name the directory of the unstripped file with "
			     "--image-path" },
	[OP_LANGUAGE_RUST] = { "it is stripped: install its debug package, name the directory of "
			       "the unstripped file with --image-path, or if Cargo built it, set "
			       "strip = false in its profile and record again",
			       "for source lines, name the directory of the debug files with "
			       "--image-path, or if Cargo built it, set debug = true in its "
			       "profile and record again" },
};

const char *op_binary_fix_for_lines(const struct op_binary *binary)
{
	const enum op_image_kind kind = binary->lookup.image.kind;
	if (kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE || kind == OP_IMAGE_VDSO)
		return "for source lines, install the kernel's debug package, or name the tree "
		       "where it was built with CONFIG_DEBUG_INFO with --image-path";
	if (!binary->lookup.files.count)
		return "for source lines, name the directory of the build that ran with "
		       "--image-path";
	return fixes[op_binary_language(binary)].lines;
}

/* Go's table leaves out what cgo compiled. */
static bool links_c(const struct op_binary *binary)
{
	const struct op_section *text = op_elf_file_section(binary->go.file, ".text");
	struct op_go_function first;
	return text && op_go_table_function(binary->go.table, 0, &first) &&
	       first.vaddr > text->header.sh_addr;
}

const char *op_binary_fix_for_names(const struct op_binary *binary)
{
	const struct op_lookup *lookup = &binary->lookup;
	const enum op_image_kind kind = lookup->image.kind;
	if (lacks_segments(lookup))
		return "name the directory of the binary itself, stripped or not, with "
		       "--image-path";
	if (kind == OP_IMAGE_VDSO && !lookup->roles[OP_FILE_SYMBOLS])
		return "it is part of the kernel: for its static functions and lines, install the "
		       "kernel's debug package, or give --image-path the kernel's build "
		       "tree, which has it as vdso*.so.dbg";
	if (lookup->roles[OP_FILE_SYMBOLS] || (binary->go.table && !links_c(binary)) ||
	    (kind != OP_IMAGE_FILE && binary->symtab.symbols.count))
		return NULL;
	if (kind == OP_IMAGE_ANON)
		return "have the runtime write /tmp/perf-PID.map or a jitdump file while "
		       "recording, as with node --perf-basic-prof, java "
		       "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit or python -X perf";
	if (!op_identity_is_known(&lookup->image.identity))
		return "if you have the very file that ran, give it to --image-path";
	if (kind == OP_IMAGE_KERNEL)
		return "name the directory of this kernel's vmlinux with --image-path, or "
		       "record as root with kernel.kptr_restrict below 2";
	if (kind == OP_IMAGE_MODULE)
		return "name the directory of this build of the module with --image-path";
	if (lookup->files.count)
		return fixes[op_binary_language(binary)].names;
	if (lookup->rejection)
		return "name the directory of the build that ran with --image-path, or record "
		       "again";
	return "name the target's file system with --root, or the build tree with --image-path";
}

/* Returns the fix, if one is needed. */
static const char *explain_source(struct op_binary *binary, struct op_buffer *out)
{
	if (!op_binary_has_source(binary)) {
		add_line(out, "lines", "none");
		return op_binary_fix_for_lines(binary);
	}
	if (!binary->debug_info) {
		add_line(out, "lines", "from Go's table in %s", binary->go.file->path);
		return NULL;
	}
	add_line(out, "lines", "from %s", binary->lookup.roles[OP_FILE_DEBUG]->path);
	OP_LOCAL(op_companions) companions = { 0 };
	op_error_free(op_binary_companions(binary, &companions));
	const char *fix = NULL;
	for (size_t i = 0; i < companions.names.count; i++) {
		if (*companions.paths.items[i])
			continue;
		add_line(out, "absent", "%s: split DWARF", companions.names.items[i]);
		fix = "for inlined functions, put the .dwo files beside the debug file, or "
		      "their package beside the binary as NAME.dwp";
	}
	return fix;
}

static void explain_symbols(const struct op_binary *binary, struct op_buffer *out)
{
	const size_t count = binary->symtab.symbols.count;
	if (!count)
		add_line(out, "symbols", "none");
	else if (binary->lookup.image.kind == OP_IMAGE_ANON)
		add_line(out, "symbols",
			 "%zu, from the runtime's perf map or jitdump; only what "
			 "it had written when the samples were stored",
			 count);
	else if (binary->saved_symbols_used)
		add_line(out, "symbols", "%zu, with those saved while recording", count);
	else if (binary->lookup.roles[OP_FILE_SYMBOLS] || binary->mini_debug_info)
		add_line(out, "symbols", "%zu", count);
	else if (binary->go.table)
		add_line(out, "symbols", "%zu, from Go's table", count);
	else
		add_line(out, "symbols", "%zu, only the exported ones", count);
}

void op_binary_explain(struct op_binary *binary, struct op_buffer *out)
{
	static const char *const results[] = {
		[OP_ATTEMPT_USED] = "used",         [OP_ATTEMPT_SPARE] = "spare",
		[OP_ATTEMPT_ABSENT] = "absent",     [OP_ATTEMPT_UNREADABLE] = "unusable",
		[OP_ATTEMPT_MISMATCH] = "rejected", [OP_ATTEMPT_UNCHECKED] = "unchecked",
	};
	const struct op_lookup *lookup = &binary->lookup;
	op_escape_text(out, name_of(lookup));
	op_buffer_u8(out, '\n');
	if (lookup->image.kind == OP_IMAGE_UNKNOWN) {
		add_line(out, "symbols", "none: these samples have no address in any binary");
		return;
	}

	const bool generated = lookup->image.kind == OP_IMAGE_ANON;
	op_binary_has_source(binary); /* so that its locations are listed too */
	if (generated)
		add_line(out, "code",
			 "generated by process %" PRIu32 ", at 0x%" PRIx64 "-0x%" PRIx64
			 ", and in no file",
			 lookup->image.tgid, lookup->image.low_vaddr, lookup->image.end_vaddr);
	else
		explain_identity(&lookup->image, out);
	OP_VEC_EACH(attempt, &lookup->attempts)
		add_line(out, results[attempt->result], "%s: %s", attempt->location,
			 attempt->reason);
	if (lookup->doubt)
		add_line(out, "warning", "%s", lookup->doubt);
	explain_symbols(binary, out);
	const char *for_lines = generated ? NULL : explain_source(binary, out);
	const char *fix = op_binary_fix_for_names(binary);
	if (fix || for_lines)
		add_line(out, "fix", "%s", fix ? fix : for_lines);
}
