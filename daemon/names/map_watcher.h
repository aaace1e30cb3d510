/* A thread that looks at perf maps while their processes run. It sleeps when it has none. */
#pragma once

#include "daemon/names/live_map.h"

struct op_map_watcher;

/* Starts the watcher if *watcher is NULL. It holds the map until the process ends or nobody else
 * does. If that cannot be done, the map is looked at only at each flush. */
void op_map_watcher_add(struct op_map_watcher **watcher, struct op_live_map *map);

/* Accepts NULL. */
void op_map_watcher_free(struct op_map_watcher *watcher);
