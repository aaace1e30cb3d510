#include "daemon/names/map_watcher.h"

#include "daemon/worker/thread_pool.h"
#include "libop/base/thread.h"

/* Samples this close to the reuse of their address get no name. */
#define INTERVAL_NS (25 * OP_MILLISECOND_NS)
#define INTERVAL_WITH_NO_MAP_NS (250 * OP_MILLISECOND_NS)

struct op_map_watcher {
	struct op_job job; /* the pool's only job, which runs until `stopping` */
	struct op_thread_pool *pool;

	pthread_mutex_t lock; /* over what follows; never held during a poll */
	pthread_cond_t changed;
	OP_VEC(struct op_live_map *) maps; /* only the thread removes any */
	bool stopping;
	bool has_new_map; /* the file of a map just added exists already */
};

/* Called with the lock. Gives whether any map exists. */
static bool poll_all(struct op_map_watcher *watcher, bool only_present)
{
	bool any = false;
	for (size_t i = watcher->maps.count; i-- && !watcher->stopping;) {
		struct op_live_map *map = watcher->maps.items[i];
		if (only_present && !map->first_inode)
			continue;
		pthread_mutex_unlock(&watcher->lock);
		const bool stays = map->references > 1 && op_live_map_poll(map);
		if (!stays)
			op_live_map_free(map);
		pthread_mutex_lock(&watcher->lock);
		if (!stays)
			watcher->maps.items[i] = watcher->maps.items[--watcher->maps.count];
		else
			any |= map->first_inode != 0;
	}
	return any;
}

static void watch(void *argument, struct op_job *job)
{
	(void)job;
	struct op_map_watcher *watcher = argument;
	uint64_t all_due_ns = 0;
	op_thread_take_readers_priority(); /* a late poll leaves samples without names */
	pthread_mutex_lock(&watcher->lock);
	while (!watcher->stopping) {
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		const bool all = now_ns >= all_due_ns;
		if (all)
			all_due_ns = now_ns + INTERVAL_WITH_NO_MAP_NS;
		watcher->has_new_map = false;
		const bool any = poll_all(watcher, !all) || watcher->has_new_map;
		const uint64_t due_ns =
			any ? op_clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS : all_due_ns;
		if (watcher->stopping)
			break;
		if (watcher->maps.count)
			op_cond_wait_until(&watcher->changed, &watcher->lock, due_ns);
		else
			pthread_cond_wait(&watcher->changed, &watcher->lock);
	}
	pthread_mutex_unlock(&watcher->lock);
}

/* NULL if it cannot be started. */
static struct op_map_watcher *new_watcher(void)
{
	struct op_map_watcher *watcher = calloc(1, sizeof *watcher);
	if (!watcher)
		return NULL;
	pthread_mutex_init(&watcher->lock, NULL);
	op_cond_init(&watcher->changed);
	OP_SCOPED(op_error) err = op_thread_pool_new(1, watch, watcher, &watcher->pool);
	if (err) {
		op_map_watcher_free(watcher);
		return NULL;
	}
	op_thread_pool_submit(watcher->pool, &watcher->job);
	return watcher;
}

void op_map_watcher_add(struct op_map_watcher **watcher, struct op_live_map *map)
{
	if (!*watcher && !(*watcher = new_watcher()))
		return;
	struct op_map_watcher *self = *watcher;
	pthread_mutex_lock(&self->lock);
	if (!op_vec_push(&self->maps, map)) {
		map->references++;
		self->has_new_map |= map->first_inode != 0;
		if (self->has_new_map || self->maps.count == 1)
			pthread_cond_signal(&self->changed);
	}
	pthread_mutex_unlock(&self->lock);
}

void op_map_watcher_free(struct op_map_watcher *watcher)
{
	if (!watcher)
		return;
	pthread_mutex_lock(&watcher->lock);
	watcher->stopping = true;
	pthread_cond_signal(&watcher->changed);
	pthread_mutex_unlock(&watcher->lock);
	if (!op_thread_pool_stop(watcher->pool, NULL)) /* a stuck thread still uses all this */
		return;
	OP_VEC_EACH(map, &watcher->maps)
		op_live_map_free(*map);
	op_vec_release(&watcher->maps);
	pthread_cond_destroy(&watcher->changed);
	pthread_mutex_destroy(&watcher->lock);
	free(watcher);
}
