/* Reads the PMUs in /sys/bus/event_source/devices, and the events that they describe. `root` is
 * "" on a real machine, and a made-up tree in tests. */
#pragma once

#include "libop/base/text.h"
#include "libop/events/cpus.h"

/* Adds the names in that directory, or in `pmu`'s events/ if pmu is not NULL, sorted.
 * False if the directory cannot be read. */
bool op_sysfs_list(const char *root, const char *pmu, struct op_strings *names);

bool op_sysfs_type(const char *root, const char *pmu, uint32_t *out);

/* Adds the CPUs in one of the PMU's files. False if it has no such list. */
bool op_sysfs_cpus(const char *root, const char *pmu, const char *file, struct op_cpus *cpus);

/* Sets config, config1 and config2 from terms as perf takes them: "tsc", "event=0x3c,edge". */
OP_MUST_CHECK struct op_error *op_sysfs_encode(const char *root, const char *pmu, const char *terms,
					       uint64_t configs[3]);

/* The greatest value of the PMU's `event` term; UINT64_MAX if it does not say. */
uint64_t op_sysfs_greatest_code(const char *root, const char *pmu);

/* The highest precise_ip that may mean something to a core's PMU. Most drivers accept any level
 * and ignore it, so this is 0 unless sysfs says otherwise. */
unsigned op_sysfs_most_precise(const char *root, const char *pmu);
