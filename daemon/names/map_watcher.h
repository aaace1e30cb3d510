/* A thread that polls perf maps while their processes run (see live_map.h). It starts with the
 * first map, and sleeps when it has none. */
#pragma once

#include "daemon/names/live_map.h"

struct op_map_watcher;

/* Starts the watcher if *watcher is NULL. It keeps a reference to the map until the process ends or
 * no other reference is left. If that fails, the map is polled only at each flush. */
void op_map_watcher_add(struct op_map_watcher **watcher, struct op_live_map *map);

/* Accepts NULL. */
void op_map_watcher_free(struct op_map_watcher *watcher);
