/* Replays a board's life into a session directory, and checks that it stays inside its budgets.
 *
 *	month DIRECTORY [DAYS [BUDGET_KIB [FLUSH_SECONDS]]]
 *
 * The budgets and the time between flushes are opcontrol's defaults unless they are given.
 * The board reboots every day with new builds of its programs, its processes come and go, and
 * samples are separated by thread, and have names, call stacks and a timeline. There is a mark at
 * every noon, and a spike of two seconds at 03:12:07 on the day before the last. A last argument
 * `unnamed` leaves out the names and the timeline.
 *
 * With DAYS = 0 it instead stores two minutes of a busy PC: 2.4 million samples on 30,000
 * addresses. With DAYS = names it stores 100,000 threads, each with a name and a cgroup of its
 * own. */
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/heap.h"
#include "libop/control/settings.h"
#include "libop/store/directory/reader.h"
#include "libop/store/store.h"
#include "testsuite/bench/month_timeline.h"

#define DAY_SECONDS 86400
#define IMAGES 24
#define REBUILT_IMAGES 6 /* the first ones, which are also the applications */
#define KERNEL (IMAGES - 1)
#define FUNCTION_BYTES 256
#define PLACES_A_FLUSH 300
#define MANY_NAMES 100000
#define NAMES_A_FLUSH 5000
#define PERIOD_NS 1000000
#define JOB_SECONDS 3 /* for which a short process runs */
#define SPIKE_SECOND (3 * 3600 + 12 * 60 + 7)
#define SPIKE_OFFSET (1 << 20)

struct replay {
	bool unnamed, untimed;
	const char *path;
	uint64_t days, budget_bytes, memory_bytes, flush_seconds;
	unsigned seed, timeline_seed;

	struct op_store *store;
	struct op_session flush;
	uint64_t borrowed_contexts;
	uint64_t samples, checkpoints, peak_disk_bytes;
};

static void replay_release(struct replay *replay)
{
	op_store_free(replay->store);
	op_session_release(&replay->flush);
}

/* Below 2^bits, and each doubling as likely as the last: a few hot values and a long tail. */
static uint32_t skewed(struct replay *replay, unsigned bits)
{
	const unsigned width = 1 + (unsigned)rand_r(&replay->seed) % bits;
	return (uint32_t)rand_r(&replay->seed) % (UINT32_C(1) << width);
}

static struct op_error *begin_flush(struct replay *replay, uint64_t day, uint64_t sequence)
{
	struct op_session *flush = &replay->flush;
	op_session_release(flush);
	uint32_t id = 0;
	const struct op_recording recording = { .uuid.bytes = { (uint8_t)day, (uint8_t)(day >> 8) },
						.cpu_count = MONTH_CPUS,
						.separate = OP_SEPARATE_THREAD };
	OP_TRY(op_session_add_recording(flush, &recording, &id));
	const uint64_t length_ns = replay->flush_seconds * OP_SECOND_NS;
	const struct op_span span = { id,
				      sequence,
				      sequence,
				      sequence * length_ns,
				      (sequence + 1) * length_ns,
				      (int64_t)((20000 + day) * DAY_SECONDS * OP_SECOND_NS),
				      true };
	OP_TRY(op_session_add_span(flush, &span, &id));
	const struct op_event timer = { .name = "TIMER",
					.count = PERIOD_NS,
					.sampling = OP_SAMPLING_TIMER,
					.unit = OP_UNIT_NANOSECONDS };
	OP_TRY(op_session_add_event(flush, &timer, &id));
	for (uint64_t i = 0; i < IMAGES; i++) {
		OP_LOCAL(op_image) image = { .kind = i == KERNEL ? OP_IMAGE_KERNEL
								 : OP_IMAGE_FILE };
		const uint64_t build[] = { i, i < REBUILT_IMAGES ? day : 0 };
		const struct op_digest build_id = op_digest_of(build, sizeof build);
		op_identity_set_build_id(&image.identity, build_id.bytes, sizeof build_id);
		OP_TRY(op_strings_addf(&image.paths, "/usr/lib/binary%" PRIu64, i));
		OP_TRY(op_session_add_image(flush, &image, &id));
	}
	return replay->untimed ? NULL : month_timeline_begin(flush);
}

static struct op_error *add_samples(struct replay *replay, const struct op_count *count)
{
	struct op_session *flush = &replay->flush;
	replay->samples += count->tally.samples;
	for (uint32_t item = OP_LEDGER_RECEIVED; item <= OP_LEDGER_STORED; item++)
		OP_TRY(op_session_add_to_ledger(
			flush, &(struct op_ledger_row){ { 0, 0, item }, count->tally.samples }));
	if (count->key.image == KERNEL)
		OP_TRY(op_image_add_symbol(
			&flush->images.items[KERNEL],
			count->key.offset / FUNCTION_BYTES * FUNCTION_BYTES, FUNCTION_BYTES,
			count->key.offset == SPIKE_OFFSET ? MONTH_SPIKE_FUNCTION
							  : "a_kernel_function"));
	return op_session_add_count(flush, count);
}

static struct op_error *set_names(struct replay *replay, struct op_context *context,
				  const char *command, const char *thread, const char *cgroup,
				  const char *mode)
{
	const struct op_label labels[] = { { OP_LABEL_COMMAND, 0, command },
					   { OP_LABEL_THREAD, 0, thread },
					   { OP_LABEL_CGROUP, 0, cgroup },
					   { OP_LABEL_MODE, 0, mode } };
	for (size_t i = 0; i < OP_COUNT_OF(labels); i++)
		OP_TRY(op_labels_add(&replay->flush.labels, &context->labels, labels[i]));
	return NULL;
}

/* Three services, each with a few steady threads and a pool whose threads are replaced every hour.
 * Then a shell that runs 32 scripts from cron, a tool in a new scope for each login, and a job in a
 * new container at every flush. */
static struct op_error *add_names(struct replay *replay, uint64_t sequence, uint32_t image,
				  struct op_context *context)
{
	static const char *const commands[REBUILT_IMAGES] = { "media-server", "sensor-gateway",
							      "mosquitto",    "sh",
							      "rsync",        "python3" };
	static const char *const threads[] = { NULL, "videoenc0:src", "queue1:src", "gdbus" };
	const uint32_t application = context->application;
	const uint64_t hour = sequence * replay->flush_seconds / 3600;
	char command[32], thread[64], cgroup[128];
	OP_SET_TEXT(command, "%s", commands[application]);
	OP_SET_TEXT(cgroup, "/system.slice/%s.service", application == 3 ? "cron" : command);
	if (application == 3) {
		OP_SET_TEXT(command, "check-%" PRIu32 ".sh", skewed(replay, 5));
	} else if (application == 4) {
		OP_SET_TEXT(cgroup, "/user.slice/user-1000.slice/session-%" PRIu64 ".scope",
			    sequence / 10);
	} else if (application == 5) {
		const uint64_t id = op_checksum_of(&sequence, sizeof sequence);
		OP_SET_TEXT(cgroup,
			    "/system.slice/docker-%016" PRIx64 "%016" PRIx64 "%016" PRIx64
			    "%016" PRIx64 ".scope",
			    id, id * 3, id * 5, id * 7);
	}
	const uint32_t number = application < 3 ? skewed(replay, 3) : 0;
	OP_SET_TEXT(thread, "%s", command);
	if (number >= OP_COUNT_OF(threads))
		OP_SET_TEXT(thread, "pool-%" PRIu64 "-thread-%" PRIu32, hour, number);
	else if (number)
		OP_SET_TEXT(thread, "%s", threads[number]);
	const char *mode = OP_MODE_NAME_USER;
	if (image == KERNEL)
		mode = skewed(replay, 3) < 6 ? OP_MODE_NAME_KERNEL : OP_MODE_NAME_SOFTIRQ;
	return set_names(replay, context, command, thread, cgroup, mode);
}

static struct op_error *add_place(struct replay *replay, uint64_t sequence)
{
	struct op_session *flush = &replay->flush;
	struct op_context context = { .application = skewed(replay, 3) % REBUILT_IMAGES };
	const bool short_lived = context.application > 2;
	const uint32_t pid = context.application + (short_lived ? 8 * (uint32_t)sequence : 0);
	for (uint32_t key = OP_LABEL_TGID; key <= OP_LABEL_TID; key++)
		OP_TRY(op_labels_add(&flush->labels, &context.labels,
				     (struct op_label){ key, pid, NULL }));
	const uint32_t library = skewed(replay, 5) % (IMAGES - REBUILT_IMAGES + 1);
	const uint64_t place = skewed(replay, 14);
	const uint64_t samples = 1 + 200 / (1 + place);
	struct op_count count = { .key = { 4 * place,
					   library ? IMAGES - library : context.application },
				  .tally = { samples, samples * PERIOD_NS } };
	if (!replay->unnamed)
		OP_TRY(add_names(replay, sequence, count.key.image, &context));
	OP_TRY(op_session_add_context(flush, &context, &count.key.context));
	OP_TRY(add_samples(replay, &count));

	struct op_stack stack = { { OP_NONE, count.key.context, OP_STACK_COMPLETE, 0 },
				  count.tally };
	for (int depth = 0; depth < 3; depth++) {
		const struct op_frame_key caller = { skewed(replay, 2), context.application,
						     stack.key.leaf };
		OP_TRY(op_session_add_frame(flush, &caller, &stack.key.leaf));
	}
	const struct op_frame_key leaf = { count.key.offset, count.key.image, stack.key.leaf };
	OP_TRY(op_session_add_frame(flush, &leaf, &stack.key.leaf));
	OP_TRY(op_session_add_stack(flush, &stack));
	if (replay->untimed)
		return NULL;

	/* The services are steady, and each short process has a time of its own. */
	const uint32_t all = (uint32_t)replay->flush_seconds;
	const uint32_t seconds = short_lived ? OP_MIN(JOB_SECONDS, all) : all;
	struct op_label command;
	op_labels_find(&flush->labels, context.labels, OP_LABEL_COMMAND, &command);
	const uint64_t start = op_checksum_of(command.text, strlen(command.text)) + pid;
	return month_timeline_add(flush, &stack, pid, (uint32_t)(start % (all - seconds + 1)),
				  seconds, &replay->timeline_seed);
}

/* Samples with no caller, in a context that lacks only its id. */
static struct op_error *add_timed_count(struct replay *replay, const struct op_context *context,
					struct op_count count, uint32_t first, uint32_t seconds)
{
	struct op_session *flush = &replay->flush;
	OP_TRY(op_session_add_context(flush, context, &count.key.context));
	OP_TRY(add_samples(replay, &count));
	if (replay->untimed)
		return NULL;
	struct op_stack stack = { { OP_NONE, count.key.context, OP_STACK_UNCHECKED, 0 },
				  count.tally };
	OP_TRY(op_session_add_frame(
		flush, &(struct op_frame_key){ count.key.offset, count.key.image, OP_NONE },
		&stack.key.leaf));
	return month_timeline_add(flush, &stack, count.key.context, first, seconds,
				  &replay->timeline_seed);
}

/* Adds those that fall in this flush. */
static struct op_error *add_spike_and_mark(struct replay *replay, uint64_t day, uint64_t sequence)
{
	char noon[] = "noon";
	if (sequence == DAY_SECONDS / 2 / replay->flush_seconds)
		OP_TRY(op_timeline_add_mark(
			&replay->flush.timeline,
			(struct op_mark){ 0, DAY_SECONDS / 2 * OP_SECOND_NS, noon }));
	for (uint64_t second = SPIKE_SECOND; second < SPIKE_SECOND + MONTH_SPIKE_SECONDS;
	     second++) {
		if (day + 2 != replay->days || sequence != second / replay->flush_seconds)
			continue;
		struct op_context context = { .application = 2 };
		OP_TRY(set_names(replay, &context, "mosquitto", "mosquitto",
				 "/system.slice/mosquitto.service", OP_MODE_NAME_KERNEL));
		const struct op_count count = { { SPIKE_OFFSET, KERNEL, 0 },
						{ OP_SECOND_NS / PERIOD_NS, OP_SECOND_NS } };
		OP_TRY(add_timed_count(replay, &context, count,
				       (uint32_t)(second % replay->flush_seconds), 1));
	}
	return NULL;
}

static struct op_error *end_flush(struct replay *replay)
{
	OP_TRY(replay->untimed ? NULL
			       : month_timeline_thin(&replay->flush, &replay->borrowed_contexts));
	return op_store_append(replay->store, &replay->flush);
}

/* The peak is taken to be all the old files and all the new, which is at least the true one. */
static struct op_error *checkpoint(struct replay *replay)
{
	const uint64_t before = op_store_disk_bytes(replay->path);
	OP_TRY(op_store_checkpoint(replay->store));
	const uint64_t peak = before + op_store_disk_bytes(replay->path);
	replay->peak_disk_bytes = OP_MAX(replay->peak_disk_bytes, peak);
	replay->checkpoints++;
	return NULL;
}

static struct op_error *reboot(struct replay *replay)
{
	op_store_free(OP_MOVE(replay->store));
	replay->borrowed_contexts = 0;
	return op_store_open(replay->path,
			     &(struct op_store_options){ .max_disk_bytes = replay->budget_bytes },
			     &replay->store);
}

static struct op_error *live_a_day(struct replay *replay, uint64_t day)
{
	OP_TRY(reboot(replay));
	for (uint64_t sequence = 0; sequence < DAY_SECONDS / replay->flush_seconds; sequence++) {
		OP_TRY(begin_flush(replay, day, sequence));
		for (int i = 0; i < PLACES_A_FLUSH; i++)
			OP_TRY(add_place(replay, sequence));
		OP_TRY(replay->untimed ? NULL : add_spike_and_mark(replay, day, sequence));
		OP_TRY(end_flush(replay));
		if (op_store_wants_checkpoint(replay->store))
			OP_TRY(checkpoint(replay));
	}
	return checkpoint(replay);
}

static struct op_error *live_two_busy_minutes(struct replay *replay)
{
	OP_TRY(reboot(replay));
	for (uint64_t sequence = 0; sequence < 2; sequence++) {
		OP_TRY(begin_flush(replay, 0, sequence));
		struct op_count count = { 0 };
		OP_TRY(op_session_add_context(&replay->flush, &(struct op_context){ 0 },
					      &count.key.context));
		for (uint32_t place = 0; place < 30000; place++) {
			const uint64_t samples = place % 100 ? 1 + place % 7 : 3604;
			count.key.image = place % IMAGES;
			count.key.offset = (uint64_t)place * 3;
			count.tally = (struct op_tally){ samples, samples * PERIOD_NS };
			OP_TRY(add_samples(replay, &count));
		}
		OP_TRY(op_store_append(replay->store, &replay->flush));
	}
	return checkpoint(replay);
}

/* As many to a flush as fill a recorder's share of memory. */
static struct op_error *live_with_many_names(struct replay *replay)
{
	OP_TRY(reboot(replay));
	for (uint32_t first = 0; first < MANY_NAMES; first += NAMES_A_FLUSH) {
		OP_TRY(begin_flush(replay, 0, first / NAMES_A_FLUSH));
		for (uint32_t i = first; i < first + NAMES_A_FLUSH; i++) {
			char thread[32], cgroup[64];
			OP_SET_TEXT(thread, "job-%" PRIu32, i);
			OP_SET_TEXT(cgroup, "/system.slice/run-u%" PRIu32 ".service", i);
			struct op_context context = { 0 };
			struct op_count count = { .key.offset = skewed(replay, 10),
						  .tally = { 1, PERIOD_NS } };
			OP_TRY(set_names(replay, &context, "runner", thread, cgroup,
					 OP_MODE_NAME_USER));
			OP_TRY(add_timed_count(replay, &context, count,
					       (uint32_t)(i % replay->flush_seconds), 1));
		}
		OP_TRY(end_flush(replay));
		if (op_store_wants_checkpoint(replay->store))
			OP_TRY(checkpoint(replay));
	}
	return checkpoint(replay);
}

static uint64_t own_figure(const char *file, const char *label)
{
	OP_AUTO_FCLOSE FILE *stream = fopen(file, "re");
	for (char line[256]; stream && fgets(line, sizeof line, stream);)
		if (op_text_starts_with(line, label))
			return strtoull(line + strlen(label), NULL, 10);
	return 0;
}

/* Without the code, which can be paged out. A sanitizer's own memory would swamp the figure. */
static uint64_t peak_memory_kib(void)
{
#ifdef __SANITIZE_ADDRESS__
	return 0;
#else
	return own_figure("/proc/self/status", "VmHWM:") -
	       own_figure("/proc/self/status", "RssFile:");
#endif
}

static struct op_error *report(const struct replay *replay)
{
	const uint64_t days = OP_MAX(replay->days, 1);
	printf("samples: %" PRIu64 "\ncheckpoints: %" PRIu64 "\n", replay->samples,
	       replay->checkpoints);
	printf("bytes at the end: %" PRIu64 "\n", op_store_disk_bytes(replay->path));
	printf("bytes at the peak: %" PRIu64 "\n", replay->peak_disk_bytes);
	printf("bytes written a day: %" PRIu64 "\n", own_figure("/proc/self/io", "wchar:") / days);
	printf("bytes written a day, in whole pages: %" PRIu64 "\n",
	       own_figure("/proc/self/io", "write_bytes:") / days);
	const uint64_t memory_kib = peak_memory_kib();
	printf("peak memory in KiB: %" PRIu64 "\n", memory_kib);
	const uint64_t written_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	printf("CPU ms a day: %" PRIu64 "\n", written_ns / days / OP_MILLISECOND_NS);

	OP_LOCAL(op_session) session = { 0 };
	OP_TRY(op_session_read(&session, replay->path, &(struct op_read_options){ 0 }, NULL));
	printf("CPU microseconds to read: %" PRIu64 "\n",
	       (op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - written_ns) / 1000);
	printf("recordings: %zu\nspans: %zu\n", session.recordings.count, session.spans.count);
	printf("samples folded: %" PRIu64 "\n",
	       op_session_ledger_total(&session, OP_LEDGER_FOLDED));
	printf("samples that lost a name: %" PRIu64 "\n",
	       op_session_ledger_total(&session, OP_LEDGER_FOLDED_NAMES));
	uint64_t counted = 0;
	OP_VEC_EACH(row, &session.counts)
		counted += row->tally.samples;
	if (counted != replay->samples ||
	    op_session_ledger_total(&session, OP_LEDGER_STORED) != counted)
		return op_error_new("the session has %" PRIu64 " samples", counted);
	if (replay->budget_bytes && replay->peak_disk_bytes > replay->budget_bytes)
		return op_error_new("the session outgrew its budget");
	if (memory_kib * 1024 > replay->memory_bytes)
		return op_error_new("the store outgrew its memory");
	return month_timeline_report(replay->path);
}

static struct op_error *run(int argc, const char **argv)
{
	OP_LOCAL(op_settings) defaults = { 0 };
	OP_TRY(op_settings_init(&defaults));
	uint64_t numbers[] = { 30, defaults.max_disk_bytes / 1024,
			       defaults.flush_interval_ms / 1000 };
	const bool unnamed = argc > 2 && !strcmp(argv[argc - 1], "unnamed");
	argc -= unnamed;
	bool usable = argc >= 2 && argc <= 5 && access(argv[1], F_OK);
	const bool many_names = argc > 2 && !strcmp(argv[2], "names");
	for (int i = many_names ? 3 : 2; usable && i < argc; i++)
		usable = op_text_to_u64(argv[i], 10, &numbers[i - 2]);
	if (!usable || !numbers[2])
		return op_error_new("usage: month NEW_DIRECTORY [DAYS|names [BUDGET_KIB "
				    "[FLUSH_SECONDS]]] [unnamed]");
	OP_LOCAL(replay)
	replay = { .path = argv[1],
		   .unnamed = unnamed,
		   .untimed = unnamed || (!many_names && !numbers[0]),
		   .days = many_names ? 0 : numbers[0],
		   .budget_bytes = numbers[1] * 1024,
		   .memory_bytes = defaults.max_memory_bytes,
		   .flush_seconds = numbers[2],
		   .seed = 1 };
	if (!replay.days)
		OP_TRY(many_names ? live_with_many_names(&replay) : live_two_busy_minutes(&replay));
	for (uint64_t day = 0; day < replay.days; day++)
		OP_TRY(live_a_day(&replay, day));
	return report(&replay);
}

int main(int argc, const char **argv)
{
	op_heap_keep_small();
	return op_cli_finish("month", run(argc, argv));
}
