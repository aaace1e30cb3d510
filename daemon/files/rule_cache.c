#include "daemon/files/rule_cache.h"

#include "daemon/files/packed_page.h"
#include "daemon/task/mapped_open.h"
#include "daemon/worker/thread_pool.h"
#include "daemon/worker/worker.h"
#include "libop/base/clock.h"

/* A page of rules is about 1 KiB. Past MOST_READY_BYTES, those that were not used lately are
 * packed; and past MOST_BYTES in all, those that were not used since the last trim are dropped.
 * Starting a worker costs as much as making dozens of pages, so one job makes all that are wanted
 * of an image. */
enum {
	THREADS = 2,
	MOST_READY_BYTES = 512 << 10,
	MOST_BYTES = 3 << 20,
	PAGES_PER_JOB = 128
};

/* A file that could not be opened is tried again, since another process may lead to it. */
#define RETRY_NS (5 * OP_SECOND_NS)

struct entry {
	struct page_key {
		struct op_digest image;
		uint64_t offset;
	} key;
	struct op_rule_page *ready; /* NULL while it is packed, or not yet made */
	struct op_buffer packed;    /* empty until it is first packed */
	bool made;
	bool used;          /* since the last trim */
	bool used_lately;   /* since the packing last came by */
	uint64_t failed_ns; /* when the file could not be reached, and the page is empty; else 0 */
};

struct request {
	struct op_job job;
	struct op_mapped_file *mapped; /* identified, so its image and file no longer change */
	struct op_mapped_at where;
	size_t count;
	uint64_t offsets[PAGES_PER_JOB];
	struct op_rule_page pages[PAGES_PER_JOB];
	bool reached;
};

struct op_rule_cache {
	struct op_thread_pool *pool;
	OP_TABLE(struct entry) entries;
	OP_VEC(struct request *) unsent;
	size_t bytes, trim_at_bytes;
	size_t ready_bytes; /* of `bytes` */
	size_t next_to_pack;
};

static size_t bytes_of(const struct op_rule_page *page)
{
	return sizeof *page + page->rules.capacity * sizeof(struct op_rule) + page->marks.capacity +
	       page->details.capacity;
}

/* Takes the page's contents, unless there is no memory. */
static struct op_error *make_ready(struct op_rule_cache *cache, struct entry *entry,
				   struct op_rule_page *page)
{
	if (!(entry->ready = calloc(1, sizeof *entry->ready)))
		return op_error_no_memory();
	OP_SWAP(*entry->ready, *page);
	cache->bytes += bytes_of(entry->ready);
	cache->ready_bytes += bytes_of(entry->ready);
	return NULL;
}

static void drop_ready(struct op_rule_cache *cache, struct entry *entry)
{
	if (!entry->ready)
		return;
	cache->bytes -= bytes_of(entry->ready);
	cache->ready_bytes -= bytes_of(entry->ready);
	op_rule_page_release(entry->ready);
	free(OP_MOVE(entry->ready));
}

static void clear_entry(struct op_rule_cache *cache, struct entry *entry)
{
	drop_ready(cache, entry);
	if (entry->made)
		cache->bytes -= sizeof *entry + entry->packed.size;
	op_buffer_release(&entry->packed);
	*entry = (struct entry){ .key = entry->key };
}

static void release_pages(struct request *request)
{
	for (size_t i = 0; i < request->count; i++)
		op_rule_page_release(&request->pages[i]);
}

static void discard_request(struct op_job *job)
{
	struct request *request = (struct request *)job;
	op_mapped_file_free(request->mapped);
	release_pages(request);
	free(request);
}

static void make_pages(void *argument, struct op_job *job)
{
	(void)argument;
	op_thread_take_readers_priority();
	struct request *request = (struct request *)job;
	struct op_mapped_file *mapped = request->mapped;
	struct stat status;
	OP_AUTO_CLOSE int fd = mapped->image.kind == OP_IMAGE_FILE
				       ? op_mapped_open(op_mapped_file_disk_path(mapped),
							&mapped->file, request->where, &status)
				       : -1;
	const struct op_worker_call call = { .job = OP_WORKER_RULES,
					     .fd = fd,
					     .member = mapped->member,
					     .image = &mapped->image,
					     .path = op_mapped_file_disk_path(mapped),
					     .page_offsets = request->offsets,
					     .pages = request->pages,
					     .page_count = request->count };
	request->reached = (fd >= 0 || mapped->image.contents.size) && op_worker_run(&call);
	if (!request->reached)
		release_pages(request);
}

struct op_error *op_rule_cache_new(struct op_rule_cache **out)
{
	OP_SCOPED(op_rule_cache) cache = calloc(1, sizeof *cache);
	if (!cache)
		return op_error_no_memory();
	cache->trim_at_bytes = MOST_BYTES;
	OP_TRY(op_thread_pool_new(THREADS, make_pages, NULL, &cache->pool));
	*out = OP_MOVE(cache);
	return NULL;
}

void op_rule_cache_free(struct op_rule_cache *cache)
{
	if (!cache)
		return;
	op_thread_pool_stop(cache->pool, discard_request);
	OP_VEC_EACH(request, &cache->unsent)
		discard_request(&(*request)->job);
	op_vec_release(&cache->unsent);
	OP_VEC_EACH(entry, &cache->entries)
		clear_entry(cache, entry);
	op_table_release(&cache->entries);
	free(cache);
}

/* NULL without memory. */
static struct request *request_with_room(struct op_rule_cache *cache, struct op_mapped_file *mapped,
					 struct op_mapped_at where)
{
	OP_VEC_EACH(request, &cache->unsent)
		if (!memcmp(&(*request)->mapped->image_key, &mapped->image_key,
			    sizeof mapped->image_key) &&
		    (*request)->count < PAGES_PER_JOB)
			return *request;
	struct request *request =
		op_vec_reserve(&cache->unsent, 1) ? NULL : calloc(1, sizeof *request);
	if (request) {
		request->mapped = op_mapped_file_hold(mapped);
		request->where = where;
		cache->unsent.items[cache->unsent.count++] = request;
	}
	return request;
}

static struct op_error *unpack(struct op_rule_cache *cache, struct entry *entry)
{
	OP_LOCAL(op_rule_page) page = { 0 };
	OP_TRY(op_rule_page_unpack(&entry->packed, &page));
	return make_ready(cache, entry, &page);
}

struct op_error *op_rule_cache_look_up(struct op_rule_cache *cache, struct op_mapped_file *mapped,
				       uint64_t offset, struct op_mapped_at where,
				       const struct op_rule_page **page)
{
	const struct page_key key = { mapped->image_key, offset - offset % OP_RULE_PAGE_BYTES };
	struct entry *entry = op_table_find(&cache->entries, &key);
	*page = NULL;
	if (entry &&
	    (!entry->failed_ns || op_clock_ns(CLOCK_MONOTONIC) < entry->failed_ns + RETRY_NS)) {
		entry->used = entry->used_lately = true;
		if (entry->made && !entry->ready)
			OP_TRY(unpack(cache, entry));
		*page = entry->ready;
		return NULL;
	}

	struct request *request = request_with_room(cache, mapped, where);
	if (!request || !(entry = op_table_put(&cache->entries, &key)))
		return op_error_no_memory();
	clear_entry(cache, entry);
	request->offsets[request->count++] = key.offset;
	return NULL;
}

/* Goes round the entries, and spares once each that has been used. */
static struct op_error *pack_idle_pages(struct op_rule_cache *cache)
{
	while (cache->ready_bytes > MOST_READY_BYTES) {
		cache->next_to_pack = (cache->next_to_pack + 1) % cache->entries.count;
		struct entry *entry = &cache->entries.items[cache->next_to_pack];
		if (entry->ready && !entry->used_lately) {
			if (!entry->packed.size) {
				OP_TRY(op_rule_page_pack(entry->ready, &entry->packed));
				cache->bytes += entry->packed.size;
			}
			drop_ready(cache, entry);
		}
		entry->used_lately = false;
	}
	return NULL;
}

void op_rule_cache_send(struct op_rule_cache *cache)
{
	OP_VEC_EACH(request, &cache->unsent)
		op_thread_pool_submit(cache->pool, &(*request)->job);
	cache->unsent.count = 0;
	op_error_free(pack_idle_pages(cache));
}

int op_rule_cache_fd(const struct op_rule_cache *cache)
{
	return op_thread_pool_fd(cache->pool);
}

static void trim(struct op_rule_cache *cache)
{
	for (size_t i = cache->entries.count; i--;) {
		struct entry *entry = &cache->entries.items[i];
		const struct page_key key = entry->key;
		const bool stays =
			!entry->made || (entry->used && cache->bytes < MOST_BYTES / 2 * 3);
		entry->used = false;
		if (stays)
			continue;
		clear_entry(cache, entry);
		op_table_remove(&cache->entries, &key);
	}
	cache->trim_at_bytes = OP_MAX(cache->bytes + MOST_BYTES / 4, MOST_BYTES);
}

void op_rule_cache_collect(struct op_rule_cache *cache)
{
	if (cache->bytes > cache->trim_at_bytes)
		trim(cache);
	for (struct op_job *job; (job = op_thread_pool_take(cache->pool));) {
		struct request *request = (struct request *)job;
		for (size_t i = 0; i < request->count; i++) {
			const struct page_key key = { request->mapped->image_key,
						      request->offsets[i] };
			struct entry *entry = op_table_find(&cache->entries, &key);
			request->pages[i].unread = !request->reached;
			OP_SCOPED(op_error) err = make_ready(cache, entry, &request->pages[i]);
			if (err) { /* the next look-up asks again */
				op_table_remove(&cache->entries, &key);
				continue;
			}
			entry->made = entry->used = entry->used_lately = true;
			entry->failed_ns = request->reached ? 0 : op_clock_ns(CLOCK_MONOTONIC);
			cache->bytes += sizeof *entry;
		}
		discard_request(job);
	}
}
