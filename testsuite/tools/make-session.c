/* make-session DIRECTORY BINARY [EVENT]: adds a recording of BINARY to a session directory, such as
 * samples/current, from lines on standard input. Addresses are the binary's link-time ones, in hex,
 * and "-" is one elsewhere, or no run.
 *
 *	S ADDRESS COUNT			samples
 *	T FROM TO RUN_END COUNT		a taken branch and the run after it
 *
 * EVENT is TIMER, CPU_CYCLES, or any other name for an event that does not follow time. A BINARY
 * called vmlinux is recorded as a kernel, with _text at the start of its code. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>

#include "libop/base/cli.h"
#include "libop/base/file.h"
#include "libop/elf/identify.h"
#include "libop/store/store.h"

struct maker {
	struct op_session session;
	uint32_t binary;
	uint32_t unknown;
	uint32_t context;
	uint64_t samples;
	uint64_t kernel_text; /* 0 for a file */
};

static void maker_release(struct maker *maker)
{
	op_session_release(&maker->session);
}

static struct op_error *make_kernel(struct maker *maker, struct op_image *image)
{
	OP_VEC_EACH(segment, &image->segments)
		if (segment->flags & PF_X)
			maker->kernel_text = segment->vaddr;
	image->kind = OP_IMAGE_KERNEL;
	image->segments.count = 0;
	image->identity.has_layout = false;
	image->identity.layout = (struct op_digest){ 0 };
	return op_image_add_anchor(image, "_text", 0);
}

static struct op_error *add_images(struct maker *maker, const char *path)
{
	OP_AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
	OP_AUTO_FREE char *real = realpath(path, NULL);
	if (fd < 0 || !real)
		return op_error_sys(errno, "cannot open %s", path);
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_FILE };
	OP_TRY(op_elf_identify(fd, path, &image));
	if (!strcmp(op_text_base_name(path), "vmlinux"))
		OP_TRY(make_kernel(maker, &image));
	OP_TRY(op_strings_add(&image.paths, maker->kernel_text ? OP_NAME_KALLSYMS : real));
	OP_TRY(op_session_add_image(&maker->session, &image, &maker->binary));
	OP_LOCAL(op_image) unknown = { .kind = OP_IMAGE_UNKNOWN };
	OP_TRY(op_strings_add(&unknown.paths, OP_NAME_UNKNOWN));
	return op_session_add_image(&maker->session, &unknown, &maker->unknown);
}

static struct op_error *add_context(struct maker *maker, const char *event_name)
{
	struct op_recording recording = { .cpu_count = 1 };
	if (getrandom(&recording.uuid, sizeof recording.uuid, 0) < 0)
		return op_error_sys(errno, "cannot make a UUID");
	struct op_span span = { .end_boot_ns = 1 };
	OP_TRY(op_session_add_recording(&maker->session, &recording, &span.recording));

	struct op_event event = { .count = 100000, .user = true, .sampling = OP_SAMPLING_OVERFLOW };
	(void)snprintf(event.name, sizeof event.name, "%s", event_name);
	if (!strcmp(event_name, "TIMER")) {
		event.sampling = OP_SAMPLING_TIMER;
		event.unit = OP_UNIT_NANOSECONDS;
	} else if (!strcmp(event_name, "CPU_CYCLES")) {
		event.unit = OP_UNIT_CYCLES;
	}
	struct op_context context = {
		.application = maker->binary, .tgid = OP_NONE, .tid = OP_NONE, .cpu = OP_NONE
	};
	OP_TRY(op_session_add_span(&maker->session, &span, &context.span));
	OP_TRY(op_session_add_event(&maker->session, &event, &context.event));
	return op_session_add_context(&maker->session, &context, &maker->context);
}

/* Returns the image. */
static uint32_t place(const struct maker *maker, const char *word, uint64_t *offset)
{
	uint64_t vaddr = 0;
	*offset = 0;
	if (!op_text_to_u64(word, 16, &vaddr))
		return maker->unknown;
	if (maker->kernel_text) {
		*offset = vaddr - maker->kernel_text;
		return maker->binary;
	}
	OP_VEC_EACH(segment, &maker->session.images.items[maker->binary].segments) {
		if (vaddr - segment->vaddr < segment->file_size) {
			*offset = vaddr - segment->vaddr + segment->file_offset;
			return maker->binary;
		}
	}
	return maker->unknown;
}

static struct op_error *add_line(struct maker *maker, const char *line)
{
	OP_LOCAL(op_strings) words = { 0 };
	OP_TRY(op_strings_split(&words, line, ' '));
	uint64_t count = 0;
	if (words.count != (*line == 'S' ? 3U : 5U) ||
	    !op_text_to_u64(words.items[words.count - 1], 10, &count))
		return op_error_new("bad line: %s", line);
	if (*line == 'S') {
		struct op_count row = { .key.context = maker->context,
					.tally = { count, count * 100000 } };
		row.key.image = place(maker, words.items[1], &row.key.offset);
		maker->samples += count;
		return op_session_add_count(&maker->session, &row);
	}
	struct op_branch row = { .key.context = maker->context, .taken = count };
	row.key.from_image = place(maker, words.items[1], &row.key.from);
	row.key.to_image = place(maker, words.items[2], &row.key.to);
	if (place(maker, words.items[3], &row.key.run_end) == maker->binary)
		row.key.flags = OP_BRANCH_HAS_RUN;
	return op_session_add_branch(&maker->session, &row);
}

static struct op_error *run(const char *directory, const char *binary, const char *event)
{
	OP_LOCAL(maker) maker = { 0 };
	OP_TRY(add_images(&maker, binary));
	OP_TRY(add_context(&maker, event));
	char line[128];
	while (fgets(line, sizeof line, stdin)) {
		line[strcspn(line, "\n")] = '\0';
		OP_TRY(add_line(&maker, line));
	}
	for (uint32_t item = OP_LEDGER_RECEIVED; item <= OP_LEDGER_STORED; item++) {
		const struct op_ledger_row row = { .key.item = item, .value = maker.samples };
		OP_TRY(op_session_add_to_ledger(&maker.session, &row));
	}
	OP_SCOPED(op_store) store = NULL;
	OP_TRY(op_file_make_dirs(directory, 0777));
	OP_TRY(op_store_open(directory, &(struct op_store_options){ 0 }, &store));
	OP_TRY(op_store_append(store, &maker.session));
	return op_store_checkpoint(store);
}

int main(int argc, char **argv)
{
	return op_cli_finish(
		"make-session",
		argc == 3 || argc == 4
			? run(argv[1], argv[2], argc == 4 ? argv[3] : "TIMER")
			: op_error_new("usage: make-session DIRECTORY BINARY [EVENT]"));
}
