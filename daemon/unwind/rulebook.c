#include "daemon/unwind/rulebook.h"

#include "daemon/recorder/crew.h"
#include "daemon/recorder/mapped.h"
#include "daemon/recorder/worker.h"
#include "libop/base/clock.h"

/* A page is some 10 KiB. Past the limit, those that were not used since last time go. */
enum {
	THREADS = 2,
	MOST_BYTES = 8 << 20
};

/* Another process may lead to a file that one did not. */
#define RETRY_NS (5 * OP_SECOND_NS)

struct entry {
	struct page_key {
		struct op_digest image;
		uint64_t offset;
	} key;
	struct op_rule_page *page; /* NULL while it is being made */
	bool used;
	uint64_t failed_ns; /* when the file could not be reached, and the page is empty; else 0 */
};

struct op_rulebook {
	struct op_crew *crew;
	OP_TABLE(struct entry) entries;
	size_t bytes, trim_at_bytes;
};

struct request {
	struct op_job job;
	struct page_key key;
	struct op_code *code; /* identified, so its image and file no longer change */
	struct op_sighting where;
	struct op_rule_page *page;
	bool reached;
};

static size_t bytes_of(const struct op_rule_page *page)
{
	return sizeof(struct entry) + sizeof *page + page->rules.capacity * sizeof(struct op_rule) +
	       page->marks.capacity;
}

static void free_page(struct op_rule_page *page)
{
	if (page)
		op_rule_page_release(page);
	free(page);
}

static void discard_request(struct op_job *job)
{
	struct request *request = (struct request *)job;
	op_code_free(request->code);
	free_page(request->page);
	free(request);
}

static void make_page(void *argument, struct op_job *job)
{
	(void)argument;
	struct request *request = (struct request *)job;
	const struct op_code *code = request->code;
	struct stat status;
	OP_AUTO_CLOSE int fd =
		code->image.kind == OP_IMAGE_FILE
			? op_mapped_open(op_code_path(code), &code->file, request->where, &status)
			: -1;
	request->reached =
		(fd >= 0 || code->image.contents.size) &&
		op_worker_make_rules(fd, &code->image, request->key.offset, request->page);
	if (!request->reached)
		op_rule_page_release(request->page);
}

struct op_error *op_rulebook_new(struct op_rulebook **out)
{
	struct op_rulebook *book = calloc(1, sizeof *book);
	if (!book)
		return op_error_no_memory();
	book->trim_at_bytes = MOST_BYTES;
	struct op_error *err = op_crew_new(THREADS, make_page, NULL, &book->crew);
	if (err)
		op_rulebook_free(book);
	else
		*out = book;
	return err;
}

void op_rulebook_free(struct op_rulebook *book)
{
	if (!book)
		return;
	op_crew_dismiss(book->crew, discard_request);
	OP_VEC_EACH(entry, &book->entries)
		free_page(entry->page);
	op_table_release(&book->entries);
	free(book);
}

static struct op_error *ask(struct op_rulebook *book, const struct page_key *key,
			    struct op_code *code, struct op_sighting where)
{
	OP_AUTO_FREE struct request *request = malloc(sizeof *request);
	OP_AUTO_FREE struct op_rule_page *page = calloc(1, sizeof *page);
	struct entry *entry = request && page ? op_table_put(&book->entries, key) : NULL;
	if (!entry)
		return op_error_no_memory();
	if (entry->page)
		book->bytes -= bytes_of(entry->page);
	free_page(OP_MOVE(entry->page));
	entry->failed_ns = 0;
	*request = (struct request){ .job = { NULL },
				     .key = *key,
				     .code = op_code_hold(code),
				     .where = where,
				     .page = OP_MOVE(page) };
	op_crew_give(book->crew, &OP_MOVE(request)->job);
	return NULL;
}

struct op_error *op_rulebook_look_up(struct op_rulebook *book, struct op_code *code,
				     uint64_t offset, struct op_sighting where,
				     const struct op_rule_page **page)
{
	const struct page_key key = { code->image_key, offset - offset % OP_RULE_PAGE_BYTES };
	struct entry *entry = op_table_find(&book->entries, &key);
	*page = NULL;
	if (!entry ||
	    (entry->failed_ns && op_clock_ns(CLOCK_MONOTONIC) > entry->failed_ns + RETRY_NS))
		return ask(book, &key, code, where);
	entry->used = true;
	*page = entry->page;
	return NULL;
}

int op_rulebook_fd(const struct op_rulebook *book)
{
	return op_crew_fd(book->crew);
}

static void trim(struct op_rulebook *book)
{
	for (size_t i = book->entries.count; i--;) {
		const struct entry entry = book->entries.items[i];
		book->entries.items[i].used = false;
		if (!entry.page || (entry.used && book->bytes < 2 * (size_t)MOST_BYTES))
			continue;
		book->bytes -= bytes_of(entry.page);
		free_page(entry.page);
		op_table_remove(&book->entries, &entry.key);
	}
	book->trim_at_bytes = OP_MAX(book->bytes + MOST_BYTES / 4, MOST_BYTES);
}

void op_rulebook_collect(struct op_rulebook *book)
{
	if (book->bytes > book->trim_at_bytes)
		trim(book);
	for (struct op_job *job; (job = op_crew_take(book->crew));) {
		struct request *request = (struct request *)job;
		struct entry *entry = op_table_find(&book->entries, &request->key);
		book->bytes += bytes_of(request->page);
		entry->page = OP_MOVE(request->page);
		entry->used = true;
		entry->failed_ns = request->reached ? 0 : op_clock_ns(CLOCK_MONOTONIC);
		discard_request(job);
	}
}
