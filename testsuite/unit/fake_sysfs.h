/* A made-up /proc and /sys, under unit_scratch_dir(). */
#pragma once

#include "libop/events/spec.h"

#define FAKE_PMUS "sys/bus/event_source/devices/"

void fake_sysfs_file(const char *path, const char *text);

/* `cpus` may be NULL, as on old kernels and x86. */
void fake_sysfs_pmu(const char *name, unsigned type, const char *cpus);

/* An online CPU for each part number, as cpuinfo lists Arm's. */
void fake_sysfs_arm(unsigned implementer, const unsigned *parts, unsigned count);

/* Cortex-A53s on CPUs 0-1 with PMU type 8, and Cortex-A72s on CPUs 2-3 with type 9. */
void fake_sysfs_big_little(void);

struct op_machine *fake_sysfs_detect(void);
