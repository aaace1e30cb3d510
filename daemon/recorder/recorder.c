#include "daemon/recorder/recorder.h"

#include <errno.h>
#include <sys/resource.h>

#include "daemon/recorder/intake.h"
#include "daemon/recorder/origin.h"
#include "daemon/recorder/spawner.h"
#include "daemon/recorder/writer.h"
#include "libop/base/clock.h"
#include "libop/store/fold.h"
#include "libop/store/merge.h"

/* A quiet ring never wakes us. This is short enough to find most processes still alive. */
#define READ_INTERVAL_NS (100 * OP_MILLISECOND_NS)
#define TEND_INTERVAL_NS (500 * OP_MILLISECOND_NS)
#define DEFAULT_FLUSH_INTERVAL_NS (60 * OP_SECOND_NS)
#define SPAWNER_IDLE_NS (3 * OP_SECOND_NS)
#define READER_NICENESS (-10)
#define DEFAULT_MEMORY_BYTES (UINT64_C(6) << 20)

enum {
	POLL_SCOUT,
	POLL_RULEBOOK,
	POLL_WRITER,
	POLL_BURSTS,
	POLL_OWN_COUNT
};

struct op_recorder {
	const struct op_recorder_config *config;
	struct op_intake intake;
	struct op_writer *writer;
	OP_VEC(struct pollfd) polled;

	OP_VEC(struct op_errand *) held; /* until the samples before them are identified */
	size_t errands_out;
	uint64_t packed_bytes; /* in those errands */
	struct op_error *disk_error;
	struct op_session overflow; /* spans that there was no room even to pack, folded to fit */

	uint64_t sequence;
	bool span_open;
	uint64_t span_start_ns, stopped_ns;              /* boot time */
	uint64_t read_due_ns, tend_due_ns, flush_due_ns; /* monotonic */
};

static uint64_t flush_interval_ns(const struct op_recorder_config *config)
{
	return config->flush_interval_ns ? config->flush_interval_ns : DEFAULT_FLUSH_INTERVAL_NS;
}

/* A third each: the span being counted, the one being written, and those that could not be. */
static uint64_t share_of_memory(const struct op_recorder_config *config)
{
	return (config->max_memory_bytes ? config->max_memory_bytes : DEFAULT_MEMORY_BYTES) / 3;
}

struct op_error *op_recorder_open(const struct op_recorder_config *config, struct op_recorder **out)
{
	OP_SCOPED(op_recorder) recorder = calloc(1, sizeof *recorder);
	if (!recorder)
		return op_error_no_memory();
	recorder->config = config;
	OP_TRY(op_intake_open(&recorder->intake, config));
	OP_TRY(op_writer_new(config, share_of_memory(config), &recorder->writer));
	/* On a busy machine the rings must not wait their turn. Linux applies this to the calling
	 * thread alone, and refuses it to an ordinary user. */
	if (getpriority(PRIO_PROCESS, 0) == 0)
		(void)setpriority(PRIO_PROCESS, 0, READER_NICENESS);
	*out = OP_MOVE(recorder);
	return NULL;
}

void op_recorder_free(struct op_recorder *recorder)
{
	if (!recorder)
		return;
	OP_VEC_EACH(errand, &recorder->held)
		op_errand_free(*errand);
	op_vec_release(&recorder->held);
	op_vec_release(&recorder->polled);
	op_writer_close(recorder->writer, recorder->sequence > 0);
	op_intake_release(&recorder->intake);
	op_spawner_retire(0);
	op_error_free(recorder->disk_error);
	op_session_release(&recorder->overflow);
	free(recorder);
}

/* Has the session marked as unfinished, so that a kill before the first flush shows too. */
static struct op_error *announce_samples(struct op_recorder *recorder)
{
	struct op_errand *errand = malloc(sizeof *errand);
	if (!errand)
		return op_error_no_memory();
	*errand = (struct op_errand){ .task = OP_TASK_DUMP, .more_to_come = true };
	recorder->errands_out++;
	op_writer_give(recorder->writer, errand);
	return NULL;
}

struct op_error *op_recorder_start(struct op_recorder *recorder)
{
	if (recorder->intake.sampling)
		return NULL;
	OP_TRY(op_intake_start(&recorder->intake));
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	/* A command that was just launched may be over very soon. */
	recorder->read_due_ns = now_ns + READ_INTERVAL_NS / 4;
	recorder->tend_due_ns = now_ns + TEND_INTERVAL_NS;
	if (!recorder->span_open) {
		recorder->span_open = true;
		recorder->span_start_ns = op_clock_ns(CLOCK_BOOTTIME);
		recorder->flush_due_ns = now_ns + flush_interval_ns(recorder->config);
	}
	return announce_samples(recorder);
}

struct op_error *op_recorder_stop(struct op_recorder *recorder)
{
	if (!recorder->intake.sampling)
		return NULL;
	recorder->stopped_ns = op_clock_ns(CLOCK_BOOTTIME);
	return op_intake_stop(&recorder->intake);
}

static struct op_error *cut_span(struct op_recorder *recorder, struct op_session *flush)
{
	struct op_intake *intake = &recorder->intake;
	recorder->flush_due_ns = op_clock_ns(CLOCK_MONOTONIC) + flush_interval_ns(recorder->config);
	if (!recorder->span_open)
		return NULL;
	const uint64_t end_ns =
		intake->sampling ? op_clock_ns(CLOCK_BOOTTIME) : recorder->stopped_ns;
	const struct op_span span =
		op_origin_span(recorder->sequence, recorder->span_start_ns, end_ns);
	OP_TRY(op_intake_describe(intake));
	OP_TRY(op_engine_cut(intake->engine, &intake->recording, &span, flush));
	recorder->sequence++;
	recorder->span_start_ns = end_ns;
	recorder->span_open = intake->sampling || op_engine_is_waiting(intake->engine, UINT64_MAX);
	return NULL;
}

/* One that cannot be packed waits as it is. */
static void pack_flush(struct op_recorder *recorder, struct op_errand *errand)
{
	OP_SCOPED(op_error) err = op_store_pack(&errand->flush, &errand->packed);
	if (err)
		op_buffer_release(&errand->packed);
	else
		op_session_release(&errand->flush);
	errand->packed_bytes = err ? op_session_bytes(&errand->flush) : errand->packed.size;
	recorder->packed_bytes += errand->packed_bytes;
}

static struct op_error *send_errands(struct op_recorder *recorder)
{
	while (recorder->held.count) {
		struct op_errand *errand = recorder->held.items[0];
		if (op_engine_is_waiting(recorder->intake.engine, errand->asked_ns))
			break;
		OP_TRY(op_kernel_map_places(recorder->intake.kernel_map, &errand->places));
		OP_TRY(cut_span(recorder, &errand->flush));
		if (recorder->overflow.spans.count) {
			OP_TRY(op_session_add(&recorder->overflow, &errand->flush));
			op_session_release(&errand->flush);
			errand->flush = recorder->overflow;
			recorder->overflow = (struct op_session){ 0 };
		}
		OP_TRY(op_keeper_lend(&recorder->intake.keeper, &errand->flush, &errand->sources));
		if (op_sampler_has_monotonic_time(recorder->intake.sampler))
			errand->cut_ns = op_clock_ns(CLOCK_MONOTONIC);
		errand->more_to_come = recorder->span_open;
		if (recorder->errands_out && errand->flush.spans.count)
			pack_flush(recorder, errand);
		op_vec_splice(&recorder->held, 0, 1, 0);
		recorder->errands_out++;
		op_writer_give(recorder->writer, errand);
	}
	return NULL;
}

static struct op_error *hold_errand(struct op_recorder *recorder, struct op_errand wanted,
				    const char *name)
{
	OP_TRY(op_vec_reserve(&recorder->held, 1));
	OP_SCOPED(op_errand) errand = malloc(sizeof *errand);
	if (!errand)
		return op_error_no_memory();
	*errand = wanted;
	OP_TRY(op_text_set(&errand->name, name));
	recorder->held.items[recorder->held.count++] = OP_MOVE(errand);
	return send_errands(recorder);
}

struct op_error *op_recorder_ask(struct op_recorder *recorder, enum op_recorder_task task,
				 const char *name, op_task_done_fn *done, void *argument)
{
	struct op_intake *intake = &recorder->intake;
	if (intake->sampling) {
		/* If sampling cannot go on, the next turn says so; what was sampled is still
		 * wanted. */
		op_error_free(op_intake_tend(intake));
		OP_TRY(op_intake_read(intake));
	}
	const struct op_errand errand = { .task = task,
					  .asked_ns = intake->order.latest_ns,
					  .done = done,
					  .argument = argument };
	return hold_errand(recorder, errand, name);
}

static struct op_error *copy_disk_error(const struct op_recorder *recorder)
{
	const struct op_error *from = recorder->disk_error;
	if (!from)
		return NULL;
	struct op_error *err = op_error_new("%s", from->cause);
	if (err != op_error_no_memory())
		err->errnum = from->errnum;
	return from->remedy ? op_error_suggest(err, "%s", from->remedy) : err;
}

static void note_disk_state(struct op_recorder *recorder, struct op_error *now)
{
	const struct op_recorder_config *config = recorder->config;
	if (config->log && !now != !recorder->disk_error) {
		OP_AUTO_FREE char *line =
			now ? op_text_format("Keeping samples in memory: %s", now->cause)
			    : strdup("The session can be written again.");
		if (line)
			config->log(config->log_argument, line);
	}
	op_error_free(recorder->disk_error);
	recorder->disk_error = now;
}

static void finish_errands(struct op_recorder *recorder)
{
	for (struct op_errand *errand; (errand = op_writer_take(recorder->writer));) {
		recorder->errands_out--;
		recorder->packed_bytes -= errand->packed_bytes;
		note_disk_state(recorder, OP_MOVE(errand->disk_error));
		if (errand->done)
			errand->done(errand->argument, errand->task_error
							       ? OP_MOVE(errand->task_error)
							       : copy_disk_error(recorder));
		op_errand_free(errand);
		if (!recorder->overflow.spans.count)
			op_keeper_sweep(&recorder->intake.keeper,
					op_engine_counts(recorder->intake.engine));
	}
}

static bool is_busy(const struct op_recorder *recorder)
{
	return recorder->held.count || recorder->errands_out;
}

static const struct op_bursts *running_bursts(const struct op_recorder *recorder)
{
	return recorder->intake.sampling ? recorder->intake.branching.bursts : NULL;
}

/* When the turn must end by itself, on the monotonic clock; UINT64_MAX for never. */
static uint64_t wake_due_ns(const struct op_recorder *recorder)
{
	const struct op_bursts *bursts = running_bursts(recorder);
	if (bursts)
		return OP_MIN(recorder->read_due_ns, op_bursts_due_ns(bursts));
	if (recorder->intake.sampling || recorder->held.count)
		return recorder->read_due_ns;
	const bool unwritten = recorder->span_open || recorder->disk_error;
	return unwritten && !is_busy(recorder) ? recorder->flush_due_ns : UINT64_MAX;
}

static int timeout_ms(const struct op_recorder *recorder)
{
	const uint64_t due_ns = wake_due_ns(recorder);
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (due_ns == UINT64_MAX)
		return -1;
	return due_ns <= now_ns ? 0
				: (int)OP_MIN((due_ns - now_ns) / OP_MILLISECOND_NS + 1, INT32_MAX);
}

/* Gives what the rings' descriptors reported, all together. */
static struct op_error *sleep_until_needed(struct op_recorder *recorder, struct pollfd *fds,
					   size_t fd_count, int *ring_events)
{
	const struct op_intake *intake = &recorder->intake;
	const struct pollfd *rings = NULL;
	const size_t ring_count =
		intake->sampling ? op_sampler_poll_set(intake->sampler, &rings) : 0;
	const size_t first_ring = POLL_OWN_COUNT + fd_count;
	OP_TRY(op_vec_reserve(&recorder->polled, first_ring + ring_count));
	struct pollfd *all = recorder->polled.items;
	all[POLL_SCOUT] = (struct pollfd){ .fd = op_scout_fd(intake->scout), .events = POLLIN };
	all[POLL_RULEBOOK] =
		(struct pollfd){ .fd = intake->rulebook ? op_rulebook_fd(intake->rulebook) : -1,
				 .events = POLLIN };
	all[POLL_WRITER] =
		(struct pollfd){ .fd = op_writer_fd(recorder->writer), .events = POLLIN };
	const struct op_bursts *bursts = running_bursts(recorder);
	all[POLL_BURSTS] =
		(struct pollfd){ .fd = bursts ? op_bursts_fd(bursts) : -1, .events = POLLIN };
	for (size_t i = 0; i < fd_count + ring_count; i++) {
		all[POLL_OWN_COUNT + i] = i < fd_count ? fds[i] : rings[i - fd_count];
		all[POLL_OWN_COUNT + i].revents = 0;
	}

	if (poll(all, first_ring + ring_count, timeout_ms(recorder)) < 0 && errno != EINTR)
		return op_error_sys(errno, "cannot wait for samples");
	for (size_t i = 0; i < fd_count; i++)
		fds[i].revents = all[POLL_OWN_COUNT + i].revents;
	for (size_t i = 0; i < ring_count; i++)
		*ring_events |= all[first_ring + i].revents;
	return NULL;
}

static struct op_error *read_if_due(struct op_recorder *recorder, int ring_events, uint64_t now_ns)
{
	struct op_intake *intake = &recorder->intake;
	if (!ring_events && now_ns < recorder->read_due_ns)
		return NULL;
	recorder->read_due_ns = now_ns + READ_INTERVAL_NS;
	if (intake->sampling && (now_ns >= recorder->tend_due_ns || (ring_events & ~POLLIN))) {
		recorder->tend_due_ns = now_ns + TEND_INTERVAL_NS;
		OP_TRY(op_intake_tend(intake));
	}
	return op_intake_read(intake);
}

static struct op_error *set_aside(struct op_recorder *recorder)
{
	OP_LOCAL(op_session) flush = { 0 };
	OP_TRY(cut_span(recorder, &flush));
	OP_TRY(op_session_add(&recorder->overflow, &flush));
	op_session_release(&flush);
	return op_session_fold(&recorder->overflow, share_of_memory(recorder->config) / 2);
}

/* Behind a slow disk, samples go on adding up in the engine until they fill its share or a usual
 * span is over. Then they wait packed, which loses nothing. They are folded only when the packed
 * ones fill their share too. */
static struct op_error *flush_if_due(struct op_recorder *recorder, uint64_t now_ns)
{
	const uint64_t budget = share_of_memory(recorder->config);
	const uint64_t bytes = op_session_bytes(op_engine_counts(recorder->intake.engine));
	if (recorder->held.count || recorder->packed_bytes >= budget)
		return bytes > (recorder->packed_bytes ? 1 : 2) * budget ? set_aside(recorder)
									 : NULL;
	const bool span_is_long =
		recorder->span_open &&
		op_clock_ns(CLOCK_BOOTTIME) - recorder->span_start_ns > DEFAULT_FLUSH_INTERVAL_NS;
	const bool dates_run_out = recorder->intake.keeper.jitdumps && span_is_long;
	const bool time_is_up =
		now_ns >= recorder->flush_due_ns &&
		(is_busy(recorder) ? span_is_long : recorder->span_open || recorder->disk_error);
	if (bytes <= budget && !dates_run_out && !time_is_up)
		return NULL;
	return hold_errand(recorder, (struct op_errand){ .task = OP_TASK_DUMP }, NULL);
}

struct op_error *op_recorder_turn(struct op_recorder *recorder, struct pollfd *fds, size_t fd_count)
{
	int ring_events = 0;
	if (recorder->intake.rulebook)
		op_rulebook_send(recorder->intake.rulebook);
	OP_TRY(sleep_until_needed(recorder, fds, fd_count, &ring_events));
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (recorder->polled.items[POLL_SCOUT].revents ||
	    recorder->polled.items[POLL_RULEBOOK].revents)
		OP_TRY(op_intake_collect(&recorder->intake));
	OP_TRY(read_if_due(recorder, ring_events, now_ns));
	if (running_bursts(recorder))
		OP_TRY(op_intake_tend_bursts(&recorder->intake));
	OP_TRY(send_errands(recorder));
	finish_errands(recorder);
	if (!is_busy(recorder)) /* a paused recorder has no later turn */
		op_spawner_retire(recorder->intake.sampling ? SPAWNER_IDLE_NS : 0);
	return flush_if_due(recorder, now_ns);
}

struct op_error *op_recorder_finish(struct op_recorder *recorder)
{
	/* Whatever goes wrong with the last records, those before them are worth writing. */
	OP_SCOPED(op_error) stop_error = op_recorder_stop(recorder);
	OP_TRY(op_recorder_ask(recorder, OP_TASK_CHECKPOINT, NULL, NULL, NULL));
	while (is_busy(recorder))
		OP_TRY(op_recorder_turn(recorder, NULL, 0));
	return recorder->disk_error ? copy_disk_error(recorder) : OP_MOVE(stop_error);
}

struct op_recorder_status op_recorder_status(const struct op_recorder *recorder)
{
	const struct op_engine_totals totals = op_engine_totals(recorder->intake.engine);
	return (struct op_recorder_status){ .sampling = recorder->intake.sampling,
					    .received =
						    totals.stored + totals.lost + totals.filtered,
					    .stored = totals.stored,
					    .lost = totals.lost,
					    .filtered = totals.filtered,
					    .unmapped = totals.unmapped,
					    .has_branches = totals.has_branches,
					    .disk_error = recorder->disk_error };
}

const struct op_sampler *op_recorder_sampler(const struct op_recorder *recorder)
{
	return recorder->intake.sampler;
}
