/* Lists the kernel's loaded modules from /proc/modules, and reads from /sys the identity of a
 * module or of the kernel itself. */
#pragma once

#include "libop/model/image.h"

struct op_module {
	char name[64];
	uint64_t base;
	uint64_t size;
};

struct op_modules {
	struct op_module *items;
	size_t count;
	size_t capacity;
};

/* Appends them in address order; none if the kernel hides addresses. From Linux 6.4 a size includes
 * data that lies elsewhere, so a module may seem to reach into the next. */
OP_MUST_CHECK struct op_error *op_modules_read(struct op_modules *modules);

/* Fills an empty image: name, build-id and code sections. */
OP_MUST_CHECK struct op_error *op_module_describe(const struct op_module *module,
						  struct op_image *image);

/* Reads a build-id from a notes file of sysfs, if there is one. */
void op_kernel_notes_read(const char *path, struct op_identity *identity);

/* Makes the layout digest of the kernel or a module, from its anchors. */
OP_MUST_CHECK struct op_error *op_kernel_digest_anchors(struct op_image *image);
