/* symbolize [OPTION...] RAN QUESTION [ARGUMENT...]
 *
 * Describes the file RAN as a recorder would, and then asks the finder about that image. It stands
 * in for a recording where this machine cannot run the code: another architecture, or a kernel. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/cli.h"
#include "libop/base/file.h"
#include "libop/elf/identify.h"
#include "libop/elf/mapping.h"
#include "pp/symbols/binary.h"

struct options {
	struct op_search search;
	char *as;      /* perf, nameless, kernel, module, vdso or jit */
	char *path;    /* to record in place of RAN */
	char *mapping; /* OFFSET,START,LENGTH, as perf.data has them */
	char *places;  /* anchors as NAME=OFFSET, and symbols as NAME=OFFSET+SIZE[@ADDRESS] */
};

static void options_release(struct options *options)
{
	op_search_release(&options->search);
	free(options->as);
	free(options->path);
	free(options->mapping);
	free(options->places);
}

static const char *or_unknown(const char *text)
{
	return text ? text : "??";
}

static struct op_error *add_places(const char *list, struct op_image *image)
{
	OP_LOCAL(op_strings) places = { 0 };
	OP_TRY(op_strings_split(&places, list, ','));
	OP_VEC_EACH(place, &places) {
		char *rest = *place;
		const char *name = strsep(&rest, "=");
		const uint64_t offset = rest ? strtoull(rest, &rest, 0) : 0;
		if (!rest || !*rest) {
			OP_TRY(op_image_add_anchor(image, name, offset));
			continue;
		}
		const uint64_t size = strtoull(rest, &rest, 0);
		const uint64_t address = *rest == '@' ? strtoull(rest + 1, NULL, 0) : offset;
		OP_TRY(op_image_add_moved_symbol(image, offset, address, size, name));
	}
	return NULL;
}

static struct op_error *add_mapping(char *numbers, struct op_image *image)
{
	uint64_t values[3];
	for (size_t i = 0; i < OP_COUNT_OF(values); i++)
		values[i] = strtoull(numbers + (*numbers == ','), &numbers, 0);
	return op_elf_keep_mapping(image,
				   (struct op_image_mapping){ values[0], values[1], values[2] });
}

static struct op_error *record(const struct options *options, const char *ran,
			       struct op_image *image)
{
	static const char *const kinds[] = {
		[OP_IMAGE_KERNEL] = "kernel",
		[OP_IMAGE_MODULE] = "module",
		[OP_IMAGE_VDSO] = "vdso",
		[OP_IMAGE_ANON] = "jit",
	};
	const char *as = options->as ? options->as : "";
	OP_AUTO_CLOSE int fd = open(ran, O_RDONLY | O_CLOEXEC);
	OP_AUTO_FREE char *real = realpath(ran, NULL);
	OP_TRY(op_elf_identify(fd, ran, image));
	OP_TRY(op_strings_add(&image->paths, options->path ? options->path : or_unknown(real)));
	OP_TRY(add_places(options->places ? options->places : "", image));

	image->kind = OP_IMAGE_FILE;
	for (size_t kind = 0; kind < OP_COUNT_OF(kinds); kind++)
		if (kinds[kind] && !strcmp(as, kinds[kind]))
			image->kind = (enum op_image_kind)kind;
	if (!*as)
		return NULL;
	if (image->kind == OP_IMAGE_VDSO)
		OP_TRY(op_file_read_fd(fd, ran, SIZE_MAX, &image->contents));
	op_vec_release(&image->segments);
	const struct op_identity full = image->identity;
	image->identity = (struct op_identity){ 0 };
	if (strcmp(as, "nameless") != 0)
		op_identity_set_build_id(&image->identity, full.build_id,
					 strcmp(as, "perf") ? full.build_id_size : 20);
	return options->mapping ? add_mapping(options->mapping, image) : NULL;
}

/* For an offset: the address to show, and the symbol. */
static struct op_error *print_name(struct op_binary *binary, uint64_t offset)
{
	uint64_t vaddr = 0;
	const bool known = op_binary_vaddr(binary, offset, &vaddr);
	const struct op_symbol *symbol = known ? op_binary_symbol_at(binary, vaddr) : NULL;
	printf("%" PRIx64 " %s\n", op_binary_shown_vaddr(binary, vaddr),
	       or_unknown(symbol ? symbol->name : NULL));
	return NULL;
}

static struct op_error *print_line(struct op_binary *binary, uint64_t offset)
{
	uint64_t vaddr = 0;
	struct op_source_position position = { 0 };
	if (op_binary_vaddr(binary, offset, &vaddr))
		op_binary_position(binary, vaddr, &position);
	printf("%s:%" PRIu32 "\n", or_unknown(position.file), position.line);
	return NULL;
}

/* For an address: its frames, the innermost first. The answer is the one given for the start of a
 * run of addresses, so that a wrong end of the run shows too. */
static struct op_error *print_chain(struct op_binary *binary, uint64_t vaddr)
{
	OP_LOCAL(op_inline_chain) chain = { 0 };
	const struct op_symbol *symbol = op_binary_symbol_at(binary, vaddr);
	for (chain.end_vaddr = symbol ? symbol->vaddr : vaddr; chain.end_vaddr <= vaddr;)
		OP_TRY(op_binary_inline_chain(binary, chain.end_vaddr, &chain));
	for (size_t i = chain.frames.count; i--;) {
		const struct op_source_frame *frame = &chain.frames.items[i];
		printf("%s %" PRIu32 " %s:%" PRIu32 ":%" PRIu32 ".%" PRIu32 " ",
		       or_unknown(frame->name), frame->declaration_line,
		       or_unknown(frame->position.file), frame->position.line,
		       frame->position.column, frame->position.discriminator);
	}
	putchar('\n');
	return NULL;
}

static struct op_error *print_code(struct op_binary *binary, uint64_t vaddr)
{
	static const char *const kinds[] = { "native", "thumb", "data" };
	size_t size = 0;
	uint64_t end_vaddr = 0;
	const uint8_t *bytes = op_binary_code(binary, vaddr, &size);
	char hex[2 * 4 + 1];
	op_text_hex(bytes, OP_MIN(size, 4), hex);
	printf("%s %s\n", kinds[op_binary_code_view(binary).kind(binary, vaddr, &end_vaddr)], hex);
	return NULL;
}

static struct op_error *print_symbols(struct op_binary *binary, uint64_t unused)
{
	(void)unused;
	size_t count = 0;
	const struct op_symbol *symbols = op_binary_symbols(binary, &count);
	for (size_t i = 0; i < count; i++)
		printf("%" PRIx64 " %" PRIu64 " %s%s\n", symbols[i].vaddr, symbols[i].size,
		       symbols[i].name, symbols[i].thumb ? " thumb" : "");
	return NULL;
}

static struct op_error *print_explanation(struct op_binary *binary, uint64_t unused)
{
	(void)unused;
	OP_LOCAL(op_buffer) text = { 0 };
	op_binary_explain(binary, &text);
	printf("%s", op_buffer_text(&text));
	return op_buffer_check(&text);
}

static struct op_error *answer(struct op_binary *binary, const struct op_strings *words)
{
	static const struct {
		const char *name;
		struct op_error *(*print)(struct op_binary *binary, uint64_t number);
	} questions[] = {
		{ "name", print_name },       { "line", print_line },
		{ "chain", print_chain },     { "code", print_code },
		{ "symbols", print_symbols }, { "explain", print_explanation },
	};
	for (size_t i = 0; i < OP_COUNT_OF(questions); i++) {
		if (strcmp(words->items[1], questions[i].name) != 0)
			continue;
		for (size_t word = 2; word < words->count; word++)
			OP_TRY(questions[i].print(binary, strtoull(words->items[word], NULL, 0)));
		return words->count == 2 ? questions[i].print(binary, 0) : NULL;
	}
	return op_error_new("no such question");
}

static struct op_error *print_identity(const struct op_identity *identity)
{
	char hex[2 * sizeof *identity + 1];
	op_text_hex((const uint8_t *)identity, sizeof *identity, hex);
	puts(hex);
	return NULL;
}

static struct op_error *run(int argc, const char **argv)
{
	OP_LOCAL(options) options = { 0 };
	const struct poptOption table[] = {
		OP_SEARCH_OPTIONS(&options.search),
		{ "as", 0, POPT_ARG_STRING, &options.as, 0, NULL, NULL },
		{ "path", 0, POPT_ARG_STRING, &options.path, 0, NULL, NULL },
		{ "mapping", 0, POPT_ARG_STRING, &options.mapping, 0, NULL, NULL },
		{ "places", 0, POPT_ARG_STRING, &options.places, 0, NULL, NULL },
		POPT_TABLEEND,
	};
	const struct op_cli cli = { .program = "symbolize", .arguments = "", .table = table };
	OP_LOCAL(op_strings) words = { 0 };
	bool answered = false;
	OP_TRY(op_cli_parse(&cli, argc, argv, &words, &answered));
	if (words.count < 2)
		return op_error_new("give a file and a question");

	OP_LOCAL(op_image) image = { 0 };
	OP_TRY(record(&options, words.items[0], &image));
	if (!strcmp(words.items[1], "identity"))
		return print_identity(&image.identity);
	OP_SCOPED(op_finder) finder = NULL;
	OP_SCOPED(op_binary) binary = NULL;
	OP_TRY(op_finder_new(&options.search, &finder));
	OP_TRY(op_binary_open(finder, &image, &binary));
	if (op_binary_warning(binary))
		op_cli_say("warning: %s", op_binary_warning(binary));
	return answer(binary, &words);
}

int main(int argc, const char **argv)
{
	return op_cli_finish("symbolize", run(argc, argv));
}
