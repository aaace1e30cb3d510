/* perf leaves out build-ids when it compresses or writes to a pipe. If the recording was made on
 * this machine, in this boot, the files that ran may still be here to be identified. */
#pragma once

#include "libop/engine/code.h"
#include "pp/import/catalogue.h"

uint64_t op_local_boot_wall_ns(void);

/* Whether the hostname, the kernel and the times all fit. record_ns is any record's time. */
bool op_local_is_this_boot(const struct op_catalogue *catalogue, uint64_t record_ns);

/* Fills in an image from the file at the handle's path, if that has the recorded device, inode and
 * generation, and has not changed since record_ns. */
bool op_local_identify(const struct op_catalogue *catalogue, const struct op_code *code,
		       uint64_t record_ns, struct op_image *image);
