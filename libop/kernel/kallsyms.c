#include "libop/kernel/kallsyms.h"

#include <ctype.h>

#include "libop/base/file.h"

/* A sampled address, and the nearest symbols seen so far on each side of it. A first flush can have
 * tens of thousands, and they set the recorder's peak of memory. */
struct wanted {
	uint64_t address;
	uint64_t below; /* the last symbol after the previous wanted address, and up to this one */
	uint64_t above; /* the first symbol after this address, and up to the next */
	char *name;     /* of the one below; NULL if that is not code of this image */
	uint32_t image; /* in the flush */
	char type;
	bool code_above; /* the one above is code of this image */
};

bool op_kallsyms_parse(char *line, struct op_kallsym *out)
{
	char *rest;
	const uint64_t address = strtoull(line, &rest, 16);
	if (rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return false;
	*out = (struct op_kallsym){ .address = address, .type = rest[1], .name = rest + 3 };
	char *end = rest + 3 + strcspn(rest + 3, "\t\n");
	if (end[0] == '\t' && end[1] == '[') {
		*strchrnul(end + 2, ']') = '\0';
		out->module = end + 2;
	}
	*end = '\0';
	return true;
}

bool op_kallsyms_next(FILE *kallsyms, char **line, size_t *capacity, struct op_kallsym *out)
{
	while (getline(line, capacity, kallsyms) > 0)
		if (op_kallsyms_parse(*line, out))
			return true;
	return false;
}

bool op_symbol_marks_an_end(const char *name)
{
	const char *bare = name + strspn(name, "_");
	return !strcmp(bare, "etext") || !strcmp(bare, "einittext") || !strcmp(bare, "eexittext") ||
	       (op_text_starts_with(name, "__") && op_text_ends_with(name, "text_end"));
}

bool op_kallsym_is_code(const struct op_kallsym *symbol)
{
	const int type = tolower((unsigned char)symbol->type);
	return (type == 't' || type == 'w') && !op_symbol_marks_an_end(symbol->name);
}

bool op_kallsym_is_usable(const struct op_kallsym *symbol)
{
	return symbol->address && symbol->name[0] && symbol->name[0] != '$';
}

static int by_address(const void *a, const void *b)
{
	return OP_ORDER(((const struct wanted *)a)->address, ((const struct wanted *)b)->address);
}

/* The work on one flush. */
struct search {
	struct op_session *cache;
	struct op_session *flush;
	struct image_state {
		const struct op_kernel_place *place; /* NULL if it is not the kernel's */
		uint32_t cached_as;
	} * images; /* one for each of the flush's */
	OP_VEC(struct wanted) wanted;
};

static void search_release(struct search *search)
{
	OP_VEC_EACH(wanted, &search->wanted)
		free(wanted->name);
	op_vec_release(&search->wanted);
	free(search->images);
}

static struct op_error *copy_symbol(struct op_image *image, const struct op_saved_symbol *symbol)
{
	return op_image_add_symbol(image, symbol->offset, symbol->size, symbol->name);
}

static struct op_error *look_up(struct search *search, uint32_t image, uint64_t offset)
{
	const struct op_kernel_place *place = search->images[image].place;
	if (!place)
		return NULL;
	const uint32_t cached = search->images[image].cached_as;
	const struct op_saved_symbol *symbol =
		op_image_symbol_at(&search->cache->images.items[cached], offset);
	if (symbol)
		return copy_symbol(&search->flush->images.items[image], symbol);
	if (offset >= place->size)
		return NULL;
	return op_vec_push(&search->wanted, (struct wanted){ .address = place->base + offset,
							     .image = image,
							     .above = UINT64_MAX });
}

static struct op_error *look_up_all(struct search *search)
{
	const struct op_session *flush = search->flush;
	OP_VEC_EACH(count, &flush->counts)
		OP_TRY(look_up(search, count->key.image, count->key.offset));
	OP_VEC_EACH(frame, &flush->frames)
		OP_TRY(look_up(search, frame->key.image, frame->key.offset));
	OP_VEC_EACH(branch, &flush->branches) {
		OP_TRY(look_up(search, branch->key.from_image, branch->key.from));
		OP_TRY(look_up(search, branch->key.to_image, branch->key.to));
	}
	return NULL;
}

/* Of several names for one address: a function's before a section's bounds, then a global one. A
 * system call without arguments is also __ia32_sys_NAME and __x64_sys_NAME, each for one ABI. */
static int rank_of(const char *name, char type)
{
	if (op_text_starts_with(name, "__do_sys_"))
		return 5;
	if (op_text_starts_with(name, "__ia32_"))
		return 2;
	const bool bounds = op_text_ends_with(name, "text") ||
			    op_text_ends_with(name, "text_start") ||
			    op_text_ends_with(name, "_end");
	return (bounds ? 1 : 3) + (isupper((unsigned char)type) != 0);
}

static bool is_code_of(const struct op_kallsym *symbol, const struct op_image *image)
{
	if (!op_kallsym_is_code(symbol))
		return false;
	if (image->kind != OP_IMAGE_MODULE)
		return !symbol->module;
	OP_VEC_EACH(path, &image->paths)
		if (symbol->module && !strcmp(symbol->module, op_text_base_name(*path)))
			return true;
	return false;
}

static void note_above(const struct search *search, struct wanted *wanted,
		       const struct op_kallsym *symbol)
{
	if (symbol->address > wanted->above)
		return;
	wanted->code_above = (symbol->address == wanted->above && wanted->code_above) ||
			     is_code_of(symbol, &search->flush->images.items[wanted->image]);
	wanted->above = symbol->address;
}

/* Modules' symbols come in no order, so each one narrows the gap that it falls in. */
static struct op_error *consider(const struct search *search, const struct op_kallsym *symbol)
{
	const size_t at = OP_COUNT_LEADING(i, search->wanted.count,
					   search->wanted.items[i].address < symbol->address);
	if (at)
		note_above(search, &search->wanted.items[at - 1], symbol);
	if (at == search->wanted.count || symbol->address < search->wanted.items[at].below)
		return NULL;

	struct wanted *wanted = &search->wanted.items[at];
	const bool is_code = is_code_of(symbol, &search->flush->images.items[wanted->image]);
	if (symbol->address == wanted->below && wanted->name &&
	    (!is_code ||
	     rank_of(symbol->name, symbol->type) <= rank_of(wanted->name, wanted->type)))
		return NULL;
	wanted->below = symbol->address;
	wanted->type = symbol->type;
	return op_text_set(&wanted->name, is_code ? symbol->name : NULL);
}

/* kallsyms gives no sizes. Nothing marks the end of a module's last function, and the pages after
 * it may hold a BPF program or a trampoline, so only the page where it starts is surely its own. */
static uint64_t end_of(const struct search *search, const struct wanted *first,
		       const struct wanted *last)
{
	const struct op_kernel_place *place = search->images[first->image].place;
	const uint64_t end = OP_MIN(last->above, place->base + place->size);
	if (last->code_above || search->flush->images.items[first->image].kind != OP_IMAGE_MODULE)
		return end;
	const uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
	return OP_MIN(end, (first->below | (page_bytes - 1)) + 1);
}

/* Wanted addresses with no symbol between them are in one function: the first knows its name, and
 * the last its end. */
static struct op_error *save_findings(const struct search *search)
{
	for (size_t first = 0, last; first < search->wanted.count; first = last + 1) {
		for (last = first;
		     last + 1 < search->wanted.count && !search->wanted.items[last + 1].below &&
		     search->wanted.items[last + 1].image == search->wanted.items[first].image;)
			last++;
		const struct wanted *wanted = &search->wanted.items[first];
		const struct op_kernel_place *place = search->images[wanted->image].place;
		if (!wanted->name || wanted->below < place->base)
			continue;
		const uint64_t end = end_of(search, wanted, &search->wanted.items[last]);
		const struct op_saved_symbol symbol = { .offset = wanted->below - place->base,
							.size = end - wanted->below,
							.name = wanted->name };
		const uint32_t cached = search->images[wanted->image].cached_as;
		OP_TRY(copy_symbol(&search->cache->images.items[cached], &symbol));
		OP_TRY(copy_symbol(&search->flush->images.items[wanted->image], &symbol));
	}
	return NULL;
}

static struct op_error *read_wanted(struct search *search, const char *path)
{
	op_vec_sort(&search->wanted, by_address);
	char buffer[8192]; /* stdio's choice for /proc is a quarter of what one read can give */
	OP_AUTO_FCLOSE FILE *kallsyms = fopen(path, "re");
	if (kallsyms)
		(void)setvbuf(kallsyms, buffer, _IOFBF, sizeof buffer);
	OP_AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct op_kallsym symbol;
	while (kallsyms && op_kallsyms_next(kallsyms, &line, &capacity, &symbol))
		if (op_kallsym_is_usable(&symbol))
			OP_TRY(consider(search, &symbol));
	return save_findings(search);
}

struct op_error *op_kallsyms_attach(const char *path, const struct op_kernel_places *places,
				    struct op_session *cache, struct op_session *flush)
{
	OP_LOCAL(search) search = {
		cache, flush, .images = calloc(flush->images.count + 1, sizeof *search.images)
	};
	if (!search.images)
		return op_error_no_memory();
	OP_VEC_EACH(place, places) {
		const struct op_image_id *row = op_table_find(&flush->image_ids, &place->image_key);
		if (!row)
			continue;
		const uint32_t image = op_table_id(&flush->image_ids, row);
		search.images[image].place = place;
		OP_TRY(op_session_add_image(cache, &flush->images.items[image],
					    &search.images[image].cached_as));
	}

	OP_TRY(look_up_all(&search));
	return search.wanted.count && path ? read_wanted(&search, path) : NULL;
}
