/* list-session SESSION BASE: prints a session's rows, with BASE added to the offsets in files.
 *
 *	I IMAGE ADDRESS SAMPLES		E IMAGE FROM TO TAKEN
 *	P IMAGE ADDRESS PERIOD		T IMAGE FROM TO RUN_END TAKEN
 *
 * An end that is not known is "-", and has no E line. Equal rows are not added up. */
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/cli.h"
#include "libop/store/directory/reader.h"

static uint64_t base;

static const char *name_of(const struct op_image *image)
{
	return image->kind == OP_IMAGE_KERNEL ? "vmlinux"
					      : op_text_base_name(image->paths.items[0]);
}

static void print_address(const struct op_image *image, uint64_t offset)
{
	if (!image || image->kind == OP_IMAGE_UNKNOWN)
		printf(" -");
	else
		printf(" %" PRIx64, offset + (image->kind == OP_IMAGE_FILE ? base : 0));
}

static void print_count(char kind, const struct op_image *image, uint64_t offset, uint64_t value)
{
	printf("%c %s", kind, name_of(image));
	print_address(image, offset);
	printf(" %" PRIu64 "\n", value);
}

static void print_branch(char kind, const struct op_image *images, const struct op_branch *branch)
{
	const struct op_image *from = &images[branch->key.from_image];
	const struct op_image *to = &images[branch->key.to_image];
	if (kind == 'E' && (from->kind == OP_IMAGE_UNKNOWN || to->kind == OP_IMAGE_UNKNOWN))
		return;
	printf("%c %s", kind, name_of(from->kind == OP_IMAGE_UNKNOWN ? to : from));
	print_address(from, branch->key.from);
	print_address(to, branch->key.to);
	if (kind == 'T')
		print_address(branch->key.flags & OP_BRANCH_HAS_RUN ? to : NULL,
			      branch->key.run_end);
	printf(" %" PRIu64 "\n", branch->taken);
}

static struct op_error *run(const char *path)
{
	OP_LOCAL(op_session) session = { 0 };
	OP_TRY(op_session_read(&session, path, &(struct op_read_options){ .branches = true },
			       NULL));
	OP_VEC_EACH(count, &session.counts) {
		const struct op_image *image = &session.images.items[count->key.image];
		print_count('I', image, count->key.offset, count->tally.samples);
		print_count('P', image, count->key.offset, count->tally.period);
	}
	OP_VEC_EACH(branch, &session.branches) {
		print_branch('E', session.images.items, branch);
		print_branch('T', session.images.items, branch);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	return op_cli_finish("list-session",
			     argc == 3 && op_text_to_u64(argv[2], 0, &base)
				     ? run(argv[1])
				     : op_error_new("usage: list-session SESSION BASE"));
}
