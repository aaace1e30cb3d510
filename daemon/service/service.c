#include "daemon/service/service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "daemon/service/signals.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/escape.h"
#include "libop/base/file.h"
#include "libop/base/heap.h"

#define MOST_LOG_BYTES 65536
#define MOST_LINE_BYTES 2047

/* A request that has not been answered yet. */
struct op_pending {
	struct op_service *service;
	enum op_verb verb;
	int reply_fd; /* -1 if nobody waits */
	bool is_own;  /* it comes from within the daemon */
	struct op_reply reply;
	struct op_pending *next;
};

static const char *const verb_names[] = {
	[OP_VERB_STATUS] = "status",     [OP_VERB_START] = "start", [OP_VERB_STOP] = "stop",
	[OP_VERB_DUMP] = "dump",         [OP_VERB_RESET] = "reset", [OP_VERB_SAVE] = "save",
	[OP_VERB_SHUTDOWN] = "shutdown", [OP_VERB_MARK] = "mark",
};

/* The log is samples/PROGRAM.log, and moves to PROGRAM.log.old when it is full. It is opened anew
 * for each line, so it can be rotated or deleted at any time, and its directory moved. */
static void append_to_log(const struct op_recorder_config *config, const struct op_buffer *line)
{
	const int dir_fd = config->directory->fd;
	char path[64], old_path[64];
	OP_SET_TEXT(path, "samples/%s.log", config->program);
	OP_SET_TEXT(old_path, "samples/%s.log.old", config->program);
	struct stat status;
	if (!fstatat(dir_fd, path, &status, 0) &&
	    (uint64_t)status.st_size + line->size > MOST_LOG_BYTES &&
	    renameat(dir_fd, path, dir_fd, old_path))
		return;
	OP_AUTO_CLOSE int fd =
		openat(dir_fd, path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
	if (fd >= 0)
		op_error_free(op_file_write(fd, path, line->bytes, line->size));
}

/* From any thread. A line that the disk refuses is dropped. */
OP_PRINTF(2) static void log_line(struct op_service *service, const char *format, ...)
{
	OP_AUTO_FREE char *whole = OP_FORMAT_ARGUMENTS(format);
	if (!whole)
		return;
	whole[strnlen(whole, MOST_LINE_BYTES)] = '\0';
	OP_LOCAL(op_buffer) line = { 0 };
	op_escape_text(&line, whole);
	op_buffer_u8(&line, '\n');
	pthread_mutex_lock(&service->log_lock);
	append_to_log(&service->config, &line);
	pthread_mutex_unlock(&service->log_lock);
}

static void log_at_time(struct op_service *service, const char *what)
{
	const time_t now = time(NULL);
	struct tm parts = { 0 };
	char when[40] = "";
	if (gmtime_r(&now, &parts))
		(void)strftime(when, sizeof when, "%Y-%m-%d %H:%M:%S UTC", &parts);
	log_line(service, "%s %s at %s", service->config.program, what, when);
}

static void log_for_recorder(void *argument, const char *line)
{
	struct op_service *service = argument;
	log_line(service, "%s", line);
	if (service->echo)
		op_cli_say("%s: %s", service->config.program, line);
}

struct op_spec_text op_service_event(const struct op_service *service, size_t position)
{
	const struct op_event *event =
		op_sampler_event(op_recorder_status(service->recorder).sampler, position);
	struct op_spec spec = { .count = event->count,
				.kernel = event->kernel,
				.user = event->user };
	OP_SET_TEXT(spec.name, "%s", event->name);
	OP_SET_TEXT(spec.unit_mask, "%#" PRIx64, event->unit_mask);
	return op_spec_print(&spec);
}

/* A count outranks --frequency, which is easy to miss when the count was stored long ago. */
static void check_frequency_is_used(struct op_service *service)
{
	const struct op_live_request *request = &service->config.request;
	if (!request->frequency_hz)
		return;
	OP_VEC_EACH(text, &request->events) {
		OP_AUTO_FREE char *line = op_text_format(
			"%s has a count, so --frequency does not apply to it", *text);
		const char *count = strchr(*text, ':');
		if (line && count && count[1] != '0')
			log_for_recorder(service, line);
	}
}

struct op_error *op_service_open(struct op_service *service)
{
	service->start_ns = op_clock_ns(CLOCK_BOOTTIME);
	pthread_mutex_init(&service->log_lock, NULL);
	service->config.log = log_for_recorder;
	service->config.log_argument = service;

	OP_TRY(op_server_open(service->config.directory, service->ends_if_deleted,
			      &service->server));
	log_at_time(service, "started");
	check_frequency_is_used(service);
	struct op_error *err = op_recorder_open(&service->config, &service->recorder);
	if (err)
		log_line(service, "cannot start: %s", err->cause);
	return err;
}

static void answer(struct op_pending *pending, const struct op_error *err)
{
	const struct op_recorder_status status = op_recorder_status(pending->service->recorder);
	pending->reply.received = status.received;
	pending->reply.lost = status.totals.lost;
	pending->reply.filtered = status.totals.filtered;
	if (pending->reply_fd >= 0)
		op_server_reply(pending->reply_fd, &pending->reply, err);
	free(pending);
}

static void request_done(void *argument, struct op_error *err)
{
	struct op_pending *pending = argument;
	if (err && pending->verb != OP_VERB_DUMP) /* any user can ask for those */
		log_line(pending->service, "%s failed: %s", verb_names[pending->verb], err->cause);
	answer(pending, err);
	op_error_free(err);
}

/* To end now would drop what the disk has refused, so the service stays for another try. */
static void end_if_written(void *argument, struct op_error *err)
{
	struct op_pending *pending = argument;
	struct op_service *service = pending->service;
	if (err) {
		op_error_within(err, "%s stays, paused, with the samples that it cannot write",
				service->config.program);
		request_done(pending,
			     op_error_suggest(err,
					      "mend that and ask again; or give them up, with "
					      "opcontrol --reset or kill %d",
					      (int)getpid()));
		return;
	}
	if (!pending->is_own && op_recorder_status(service->recorder).sampling) {
		request_done(
			pending,
			op_error_suggest(
				op_error_new("profiling was started again while %s was writing",
					     service->config.program),
				"ask again to end it"));
		return;
	}
	service->ending = true;
	pending->next = service->shutdowns;
	service->shutdowns = pending;
}

static void answer_status(struct op_pending *pending)
{
	const struct op_service *service = pending->service;
	const struct op_sampler *sampler = op_recorder_status(service->recorder).sampler;
	OP_LOCAL(op_buffer) remarks = { 0 };
	for (size_t i = 0; i < op_sampler_event_count(sampler); i++) {
		const struct op_event *event = op_sampler_event(sampler, i);
		op_buffer_printf(&remarks, "Sampling on: %s", op_service_event(service, i).text);
		if (event->frequency_hz)
			op_buffer_printf(&remarks, " at %" PRIu32 " Hz", event->frequency_hz);
		op_buffer_u8(&remarks, '\n');
	}
	OP_LOCAL(op_recording) recording = { 0 };
	op_error_free(op_sampler_describe(sampler, &recording));
	OP_VEC_EACH(note, &recording.notes)
		op_buffer_printf(&remarks, "Note: %s\n", *note);
	OP_SET_TEXT(pending->reply.remarks, "%s", op_buffer_text(&remarks));

	pending->reply.uptime_ns = op_clock_ns(CLOCK_BOOTTIME) - service->start_ns;
	answer(pending, op_recorder_status(service->recorder).disk_error);
}

/* Unless it fails, it sees that the request is answered. */
static struct op_error *begin_request(struct op_pending *pending, const char *name)
{
	struct op_service *service = pending->service;
	struct op_recorder *recorder = service->recorder;
	switch (pending->verb) {
	case OP_VERB_STATUS:
		answer_status(pending);
		return NULL;
	case OP_VERB_START:
		OP_TRY(op_recorder_start(recorder));
		answer(pending, NULL);
		return NULL;
	case OP_VERB_STOP:
		OP_TRY(op_recorder_stop(recorder));
		return op_recorder_ask(recorder, OP_TASK_CHECKPOINT, NULL, request_done, pending);
	case OP_VERB_DUMP:
		return op_recorder_ask(recorder, OP_TASK_DUMP, NULL, request_done, pending);
	case OP_VERB_RESET:
		return op_recorder_ask(recorder, OP_TASK_RESET, NULL, request_done, pending);
	case OP_VERB_SAVE:
		OP_TRY(op_session_dir_check_name(name));
		return op_recorder_ask(recorder, OP_TASK_SAVE, name, request_done, pending);
	case OP_VERB_MARK:
		OP_TRY(op_recorder_mark(recorder, name));
		answer(pending, NULL);
		return NULL;
	case OP_VERB_SHUTDOWN:
		if (pending->is_own) { /* the directory is gone, so nobody could ask again */
			end_if_written(pending, NULL);
			return NULL;
		}
		/* If the last records fail, those before them are still worth writing. */
		struct op_error *err = op_recorder_stop(recorder);
		if (err)
			log_line(service, "stop failed: %s", err->cause);
		op_error_free(err);
		return op_recorder_ask(recorder, OP_TASK_CHECKPOINT, NULL, end_if_written, pending);
	}
	return NULL;
}

static void serve(struct op_service *service, const struct op_request *request, int reply_fd)
{
	struct op_pending *pending =
		request->verb < OP_COUNT_OF(verb_names) ? malloc(sizeof *pending) : NULL;
	if (!pending) {
		if (reply_fd >= 0)
			op_server_reply(reply_fd, &(struct op_reply){ 0 }, op_error_no_memory());
		return;
	}
	*pending = (struct op_pending){ .service = service,
					.verb = (enum op_verb)request->verb,
					.reply_fd = reply_fd,
					.is_own = !request->reply_to.pid,
					.reply.was_sampling =
						op_recorder_status(service->recorder).sampling };
	if (service->verbose)
		log_line(service, "request: %s", verb_names[pending->verb]);
	struct op_error *err = begin_request(pending, request->name);
	if (err)
		request_done(pending, err);
}

void op_service_do(struct op_service *service, enum op_verb verb)
{
	serve(service, &(struct op_request){ .verb = verb }, -1);
}

struct op_error *op_service_turn(struct op_service *service)
{
	struct pollfd fds[] = { { .fd = op_server_fd(service->server), .events = POLLIN },
				{ .fd = op_signals_fd(), .events = POLLIN } };
	OP_TRY(op_recorder_turn(service->recorder, fds, OP_COUNT_OF(fds)));
	struct op_request request;
	for (int reply_fd; fds[0].revents && !service->ending &&
			   op_server_next(service->server, &request, &reply_fd);)
		serve(service, &request, reply_fd);
	return NULL;
}

struct op_error *op_service_finish(struct op_service *service, struct op_error *err)
{
	if (err)
		log_line(service, "cannot go on: %s", err->cause);
	struct op_error *unwritten = op_error_within(op_recorder_finish(service->recorder),
						     "the last samples may not be stored");
	if (unwritten)
		log_line(service, "%s", unwritten->cause);
	if (err)
		op_error_free(unwritten);
	else
		err = unwritten;

	const struct op_recorder_status status = op_recorder_status(service->recorder);
	log_line(service, "Nr. samples received: %" PRIu64, status.received);
	log_line(service, "Nr. samples stored: %" PRIu64, status.totals.stored);
	log_line(service, "Nr. samples lost: %" PRIu64, status.totals.lost);
	log_line(service, "Nr. samples filtered out: %" PRIu64, status.totals.filtered);
	log_line(service, "Nr. samples with no mapping: %" PRIu64, status.totals.unmapped);
	log_at_time(service, "stopped");
	while (service->shutdowns) {
		struct op_pending *pending = service->shutdowns;
		service->shutdowns = pending->next;
		answer(pending, err);
	}
	return err;
}

void op_service_release(struct op_service *service)
{
	op_recorder_free(OP_MOVE(service->recorder));
	op_server_free(OP_MOVE(service->server));
}

void op_service_prepare_process(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			(void)open("/dev/null", O_RDWR);
	(void)signal(SIGCHLD, SIG_DFL);
	op_heap_keep_small();
}
