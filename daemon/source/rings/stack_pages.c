#include "daemon/source/rings/stack_pages.h"

#include <sys/uio.h>

enum {
	LEAST_PAGE_BYTES = 4096,
	MOST_PAGES = OP_MOST_USER_STACK_BYTES / LEAST_PAGE_BYTES + 2
};

struct request {
	struct op_job job;
	struct op_uncopied uncopied;
};

static void read_pages(void *argument, struct op_job *job)
{
	(void)argument;
	const struct op_uncopied uncopied = ((struct request *)job)->uncopied;
	char bytes[MOST_PAGES];
	struct iovec pages[MOST_PAGES];
	size_t count = 0;
	for (uint32_t at = 0; at + 1 < uncopied.size + LEAST_PAGE_BYTES && count < MOST_PAGES;
	     at += LEAST_PAGE_BYTES) {
		const uint64_t address = uncopied.address + OP_MIN(at, uncopied.size - 1);
		if ((uintptr_t)address != address)
			break;
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
		pages[count++] = (struct iovec){ (void *)(uintptr_t)address, 1 };
	}
	(void)!process_vm_readv((pid_t)uncopied.tid, &(struct iovec){ bytes, count }, 1, pages,
				count, 0);
}

static void discard(struct op_job *job)
{
	free(job);
}

void op_stack_pages_map(struct op_stack_pages *pages, struct op_uncopied uncopied)
{
	if (!pages->pool)
		op_error_free(op_thread_pool_new(1, read_pages, NULL, &pages->pool));
	struct op_job *done = pages->is_busy ? op_thread_pool_take(pages->pool) : NULL;
	if (!pages->pool || (pages->is_busy && !done))
		return;
	free(done);
	struct request *request = malloc(sizeof *request);
	pages->is_busy = request;
	if (!request)
		return;
	*request = (struct request){ .uncopied = uncopied };
	op_thread_pool_submit(pages->pool, &request->job);
}

void op_stack_pages_release(struct op_stack_pages *pages)
{
	op_thread_pool_stop(pages->pool, discard);
}
