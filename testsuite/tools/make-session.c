/* make-session DIRECTORY < SCRIPT: adds one made-up recording to a session, through the store.
 *
 * A line is a command and its words; %XX in a word is a byte, and "-" is OP_NONE.
 *
 *	recording ID SEPARATE [BOOT]        first; SEPARATE is enum op_separate; ID "-" is a new one
 *	recorder TEXT                       the program that made it, and its version
 *	note TEXT
 *	span START_S END_S [WALL_OFFSET_S]  what follows is in this span
 *	event NAME COUNT SAMPLING [PMU [UNIT_MASK [HZ [UNIT [SKID]]]]]
 *	file ALIAS FILE [PATH]              an ELF file, recorded under PATH
 *	file-1 ALIAS FILE [PATH]            the same, as format 1 identified it
 *	vmlinux ALIAS FILE                  a kernel, with _text at the start of its code
 *	image ALIAS KIND PATH [TGID]        KIND is enum op_image_kind
 *	symbol ALIAS OFFSET SIZE NAME
 *	context ALIAS [TGID TID CPU]        the application of what follows
 *	label KEY [TEXT]                    a name of what follows, until the next context
 *	end N                               enum op_stack_end of what follows
 *	hit SAMPLES[/PERIOD] ALIAS:ADDRESS...   several make a stack, outermost first
 *	branch TAKEN FROM TO [RUN_END]      each is ALIAS:ADDRESS
 *	ledger ITEM VALUE                   a loss or a note
 *	checkpoint                          leave sample files, and not just a journal
 *
 * For the timeline, whose times are milliseconds since boot:
 *
 *	interval START END STEP [THINNING [INTEREST]]   in this span
 *	thread PID TID                      of what follows
 *	at TIME                             the hits that follow are in this step too; "-" ends that
 *	mark TIME TEXT
 *	waits                               the event of what follows is WAIT
 *	waker [ALIAS:ADDRESS...]            this thread and context end the next wait
 *	holder                              they have the CPU that the next wait wants
 *	wait START WOKEN END FLAGS [ALIAS:ADDRESS...]   a long one, of the kind in `label wait` */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>

#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/elf/identify.h"
#include "libop/model/wait_kind.h"
#include "libop/store/store.h"

static struct op_session session;
static struct op_strings aliases; /* by image */
static struct op_context context;
static uint32_t stack_end = OP_STACK_COMPLETE;
static uint64_t kernel_text_vaddr;
static bool checkpoint;

#define NO_PARTY                                       \
	{                                              \
		{ OP_NONE, OP_NONE }, OP_NONE, OP_NONE \
	}
static struct op_thread_id thread = { OP_NONE, OP_NONE };
static uint64_t hit_ns = UINT64_MAX;
static struct op_wait next_wait = { .waker = NO_PARTY, .cpu_holder = NO_PARTY };

static uint64_t number(const char *word)
{
	if (!word)
		return 0;
	return strcmp(word, "-") ? strtoull(word, NULL, 0) : UINT64_MAX;
}

static uint32_t small(const char *word)
{
	return word ? (uint32_t)number(word) : OP_NONE;
}

static uint32_t image_of(const char *alias)
{
	for (uint32_t i = 0; i < aliases.count; i++)
		if (!strcmp(aliases.items[i], alias))
			return i;
	exit(op_cli_finish("make-session", op_error_new("no image is called %s", alias)));
}

static struct op_error *add_recording(char **words)
{
	struct op_recording recording = { .cpu_type = (char *)"arm/armv7-ca9",
					  .cpu_name = (char *)"ARM Cortex-A9",
					  .cpu_khz = 996000,
					  .cpu_count = 2,
					  .separate = small(words[1]) };
	recording.uuid.bytes[0] = (uint8_t)number(words[0]);
	if (!strcmp(words[0], "-") && getrandom(&recording.uuid, sizeof recording.uuid, 0) < 0)
		return op_error_sys(errno, "cannot make a UUID");
	recording.boot_id.bytes[0] = (uint8_t)(1 + number(words[2]));
	uint32_t id;
	return op_session_add_recording(&session, &recording, &id);
}

static struct op_error *set_recorder(char **words)
{
	return op_text_set(&session.recordings.items[0].recorder, words[0]);
}

static struct op_error *add_note(char **words)
{
	return op_strings_add(&session.recordings.items[0].notes, words[0]);
}

static struct op_error *add_span(char **words)
{
	const struct op_span span = { .first_sequence = session.spans.count,
				      .last_sequence = session.spans.count,
				      .start_boot_ns = number(words[0]) * OP_SECOND_NS,
				      .end_boot_ns = number(words[1]) * OP_SECOND_NS,
				      .wall_offset_ns = (int64_t)(number(words[2]) * OP_SECOND_NS),
				      .wall_clock_set = words[2] };
	return op_session_add_span(&session, &span, &context.span);
}

static struct op_error *add_event(char **words)
{
	struct op_event event = { .count = number(words[1]),
				  .sampling = small(words[2]),
				  .unit_mask = number(words[4]),
				  .skid = (enum op_skid)number(words[7]),
				  .frequency_hz = (uint32_t)number(words[5]),
				  .unit = (enum op_unit)number(words[6]),
				  .kernel = true,
				  .user = true,
				  .description = "made up" };
	(void)snprintf(event.name, sizeof event.name, "%s", words[0]);
	(void)snprintf(event.pmu, sizeof event.pmu, "%s", words[3] ? words[3] : "cpu");
	return op_session_add_event(&session, &event, &context.event);
}

static struct op_error *name_image(const char *alias, struct op_image *image, const char *path)
{
	uint32_t id;
	OP_TRY(op_strings_add(&image->paths, path));
	OP_TRY(op_session_add_image(&session, image, &id));
	return id == aliases.count ? op_strings_add(&aliases, alias)
				   : op_error_new("%s is an earlier image again", alias);
}

static struct op_error *add_file(char **words)
{
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_FILE };
	OP_AUTO_CLOSE int fd = open(words[1], O_RDONLY | O_CLOEXEC);
	OP_TRY(op_elf_identify(fd, words[1], &image));
	if (!strcmp(words[-1], "file-1")) {
		image.identity.has_content = false;
		image.identity.content = (struct op_digest){ 0 };
	}
	OP_AUTO_FREE char *path = realpath(words[1], NULL);
	return name_image(words[0], &image, words[2] ? words[2] : path);
}

static struct op_error *add_vmlinux(char **words)
{
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_KERNEL };
	OP_AUTO_CLOSE int fd = open(words[1], O_RDONLY | O_CLOEXEC);
	OP_TRY(op_elf_identify(fd, words[1], &image));
	OP_VEC_EACH(segment, &image.segments)
		if (segment->flags & PF_X)
			kernel_text_vaddr = segment->vaddr;
	image.segments.count = 0;
	image.identity.has_layout = false;
	image.identity.layout = (struct op_digest){ 0 };
	OP_TRY(op_image_add_anchor(&image, "_text", 0));
	return name_image(words[0], &image, OP_NAME_KALLSYMS);
}

static struct op_error *add_image(char **words)
{
	OP_LOCAL(op_image) image = { .kind = small(words[1]) };
	if (image.kind == OP_IMAGE_KERNEL)
		OP_TRY(op_image_add_anchor(&image, "_text", 0));
	if (words[3]) {
		image.tgid = small(words[3]);
		image.low_vaddr = 0x7000;
		image.end_vaddr = 0x9000;
	}
	return name_image(words[0], &image, words[2]);
}

static struct op_error *add_symbol(char **words)
{
	return op_image_add_symbol(&session.images.items[image_of(words[0])], number(words[1]),
				   number(words[2]), words[3]);
}

static struct op_error *set_context(char **words)
{
	context.application = strcmp(words[0], "-") ? image_of(words[0]) : OP_NONE;
	context.labels = OP_NO_LABELS;
	for (uint32_t key = OP_LABEL_TGID; key <= OP_LABEL_CPU; key++)
		if (small(words[1 + key]) != OP_NONE)
			OP_TRY(op_labels_add(
				&session.labels, &context.labels,
				(struct op_label){ key, small(words[1 + key]), NULL }));
	return NULL;
}

static struct op_error *set_label(char **words)
{
	const char *text = words[1] ? words[1] : "";
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if (op_label_types[key].is_text && !strcmp(op_label_types[key].name, words[0]))
			return op_labels_add(&session.labels, &context.labels,
					     (struct op_label){ key, 0, text });
	return op_error_new("no label is called %s", words[0]);
}

static struct op_error *set_end(char **words)
{
	stack_end = small(words[0]);
	return NULL;
}

static struct op_error *ask_for_checkpoint(char **words)
{
	(void)words;
	checkpoint = true;
	return NULL;
}

static struct op_error *account(uint32_t item, uint64_t value)
{
	struct op_ledger_row row = { { context.span, context.event, item }, value };
	OP_TRY(op_session_add_to_ledger(&session, &row));
	if (item != OP_LEDGER_STORED && !op_ledger_is_loss(item) && !op_ledger_is_filter(item))
		return NULL;
	row.key.item = OP_LEDGER_RECEIVED;
	return op_session_add_to_ledger(&session, &row);
}

static struct op_error *add_to_ledger(char **words)
{
	return account(small(words[0]), number(words[1]));
}

static void read_place(char *word, struct op_frame_key *frame)
{
	frame->image = image_of(strsep(&word, ":"));
	const uint64_t address = frame->offset = number(word);
	if (session.images.items[frame->image].kind == OP_IMAGE_KERNEL)
		frame->offset -= kernel_text_vaddr;
	OP_VEC_EACH(segment, &session.images.items[frame->image].segments)
		if (address - segment->vaddr < segment->file_size)
			frame->offset = address - segment->vaddr + segment->file_offset;
}

static struct op_error *read_frames(char **words, uint32_t *leaf)
{
	for (*leaf = OP_NONE; *words; words++) {
		struct op_frame_key frame = { .parent = *leaf };
		read_place(*words, &frame);
		OP_TRY(op_session_add_frame(&session, &frame, leaf));
	}
	return NULL;
}

static struct op_error *count_at(uint32_t leaf, struct op_tally tally, uint32_t *context_id)
{
	OP_TRY(op_session_add_context(&session, &context, context_id));
	const struct op_frame_key frame = session.frames.items[leaf].key;
	if (frame.parent != OP_NONE)
		OP_TRY(op_session_add_stack(
			&session,
			&(struct op_stack){ { leaf, *context_id, stack_end, 0 }, tally }));
	const struct op_count count = { { frame.offset, frame.image, *context_id }, tally };
	return op_session_add_count(&session, &count);
}

static struct op_error *add_hit(char **words)
{
	const char *period = strchr(words[0], '/');
	struct op_timed entry = { .thread = thread,
				  .stack_end = (uint16_t)stack_end,
				  .has_stack = words[2] != NULL,
				  .tally = { number(words[0]), period ? number(period + 1) : 0 } };
	OP_TRY(read_frames(words + 1, &entry.leaf));
	OP_TRY(count_at(entry.leaf, entry.tally, &entry.context));
	OP_TRY(account(OP_LEDGER_STORED, entry.tally.samples));
	if (hit_ns == UINT64_MAX)
		return NULL;
	entry.interval = (uint32_t)session.timeline.intervals.count - 1;
	const struct op_interval *interval = &session.timeline.intervals.items[entry.interval];
	entry.step =
		(uint32_t)(hit_ns / interval->step_ns - interval->start_ns / interval->step_ns);
	entry.kept = interval->thinning == OP_THINNING_NONE ? (uint32_t)entry.tally.samples : 1;
	if (interval->thinning == OP_THINNING_NAMES) {
		entry.leaf = OP_NONE;
		entry.thread = (struct op_thread_id){ OP_NONE, OP_NONE };
		entry.kept = entry.has_stack = entry.stack_end = 0;
	}
	return op_vec_push(&session.timeline.entries, entry);
}

static uint64_t time_ns(const char *word)
{
	return strcmp(word, "-") ? (uint64_t)(strtod(word, NULL) * 1e6 + 0.5) : UINT64_MAX;
}

static struct op_error *add_interval(char **words)
{
	return op_vec_push(&session.timeline.intervals,
			   (struct op_interval){ context.span, (enum op_thinning)number(words[3]),
						 (enum op_interest)number(words[4]),
						 time_ns(words[0]), time_ns(words[1]),
						 time_ns(words[2]) });
}

static struct op_error *set_thread(char **words)
{
	thread = (struct op_thread_id){ small(words[0]), small(words[1]) };
	return NULL;
}

static struct op_error *set_time(char **words)
{
	hit_ns = time_ns(words[0]);
	return NULL;
}

static struct op_error *add_mark(char **words)
{
	OP_TRY(op_vec_push(&session.timeline.marks,
			   (struct op_mark){ context.span, time_ns(words[0]), NULL }));
	return op_text_set(&session.timeline.marks.items[session.timeline.marks.count - 1].text,
			   words[1]);
}

static struct op_error *use_waits(char **words)
{
	(void)words;
	const struct op_event event = op_wait_event(OP_DEFAULT_WAIT_THRESHOLD_NS);
	return op_session_add_event(&session, &event, &context.event);
}

static struct op_error *set_party(char **words)
{
	struct op_party *party =
		strcmp(words[-1], "waker") ? &next_wait.cpu_holder : &next_wait.waker;
	party->thread = thread;
	OP_TRY(read_frames(words, &party->leaf));
	return op_session_add_context(&session, &context, &party->context);
}

static struct op_error *add_wait(char **words)
{
	struct op_wait wait = next_wait;
	next_wait = (struct op_wait){ .waker = NO_PARTY, .cpu_holder = NO_PARTY };
	wait.start_ns = time_ns(words[0]);
	wait.woken_ns = time_ns(words[1]);
	wait.end_ns = time_ns(words[2]);
	wait.flags = (uint16_t)number(words[3]);
	wait.stack_end = (uint16_t)stack_end;
	wait.waiter.thread = thread;
	OP_TRY(read_frames(words + 4, &wait.waiter.leaf));
	OP_TRY(op_session_add_context(&session, &context, &wait.waiter.context));
	OP_TRY(op_vec_push(&session.timeline.waits, wait));

	/* As the engine counts it: in two parts, with one stack. */
	const uint64_t runnable_ns = wait.woken_ns ? wait.woken_ns : wait.end_ns;
	const uint32_t labels = context.labels;
	uint32_t id;
	if (runnable_ns > wait.start_ns)
		OP_TRY(count_at(wait.waiter.leaf,
				(struct op_tally){ 1, runnable_ns - wait.start_ns }, &id));
	OP_TRY(op_labels_add(
		&session.labels, &context.labels,
		(struct op_label){ OP_LABEL_WAIT, 0, op_wait_kind_names[OP_WAIT_KIND_CPU] }));
	if (wait.end_ns > runnable_ns)
		OP_TRY(count_at(wait.waiter.leaf, (struct op_tally){ 1, wait.end_ns - runnable_ns },
				&id));
	context.labels = labels;
	return NULL;
}

static struct op_error *add_branch(char **words)
{
	struct op_frame_key places[3] = { 0 };
	for (size_t i = 0; i < OP_COUNT_OF(places) && words[i + 1]; i++)
		read_place(words[i + 1], &places[i]);
	struct op_branch branch = { .key = { .from = places[0].offset,
					     .to = places[1].offset,
					     .run_end = places[2].offset,
					     .from_image = places[0].image,
					     .to_image = places[1].image,
					     .flags = words[3] ? OP_BRANCH_HAS_RUN : 0 },
				    .count = number(words[0]),
				    .taken = number(words[0]) };
	OP_TRY(op_session_add_context(&session, &context, &branch.key.context));
	return op_session_add_branch(&session, &branch);
}

static char *decode(char *word)
{
	char *to = word;
	for (const char *from = word; *from; from++) {
		if (from[0] == '%' && from[1] && from[2]) {
			*to++ = (char)strtoul((char[]){ from[1], from[2], '\0' }, NULL, 16);
			from += 2;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return word;
}

static struct op_error *obey(char *line)
{
	static const struct {
		const char *name;
		struct op_error *(*run)(char **words);
	} commands[] = {
		{ "recording", add_recording },
		{ "recorder", set_recorder },
		{ "note", add_note },
		{ "span", add_span },
		{ "event", add_event },
		{ "file", add_file },
		{ "file-1", add_file },
		{ "vmlinux", add_vmlinux },
		{ "image", add_image },
		{ "symbol", add_symbol },
		{ "context", set_context },
		{ "label", set_label },
		{ "end", set_end },
		{ "hit", add_hit },
		{ "branch", add_branch },
		{ "ledger", add_to_ledger },
		{ "checkpoint", ask_for_checkpoint },
		{ "interval", add_interval },
		{ "thread", set_thread },
		{ "at", set_time },
		{ "mark", add_mark },
		{ "waits", use_waits },
		{ "waker", set_party },
		{ "holder", set_party },
		{ "wait", add_wait },
	};
	char *words[64] = { 0 };
	size_t count = 0;
	for (char *word; count + 1 < OP_COUNT_OF(words) && (word = strsep(&line, " \t\n"));)
		if (*word)
			words[count++] = decode(word);
	for (size_t i = 0; count && i < OP_COUNT_OF(commands); i++)
		if (!strcmp(words[0], commands[i].name))
			return commands[i].run(words + 1);
	return count ? op_error_new("no such command: %s", words[0]) : NULL;
}

static struct op_error *run(const char *path)
{
	char line[4096];
	while (fgets(line, sizeof line, stdin))
		OP_TRY(obey(line));
	OP_SCOPED(op_store) store = NULL;
	OP_TRY(op_store_open(path, &(struct op_store_options){ 0 }, &store));
	OP_TRY(op_store_append(store, &session));
	return checkpoint ? op_store_checkpoint(store) : NULL;
}

int main(int argc, char **argv)
{
	struct op_error *err = argc == 2 ? run(argv[1]) : op_error_new("give one directory");
	op_session_release(&session);
	op_strings_release(&aliases);
	return op_cli_finish("make-session", err);
}
