/* ocount: counts events for a command, some tasks or whole CPUs. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "daemon/ocount/options.h"
#include "daemon/ocount/print.h"
#include "daemon/service/signals.h"
#include "daemon/source/rings/thread_set.h"
#include "daemon/task/child.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"

enum {
	TICK_MS = 200, /* between looks at CPUs, and at tasks that are not our children */
	LEAST_UNCOUNTED_MS = 50,
};

struct run {
	struct op_count_options options;
	struct op_machine *machine;
	struct op_counters counters;
	size_t notes_said;
	struct op_child child;
	int output_fd;
	bool interrupted;
};

static void run_release(struct run *run)
{
	op_counters_release(&run->counters);
	op_child_release(&run->child);
	op_machine_free(run->machine);
	op_count_options_release(&run->options);
}

static struct op_error *add_events(struct run *run)
{
	const struct op_spec_rules rules = { .counting = true };
	OP_VEC_EACH(text, &run->options.events) {
		struct op_spec spec;
		OP_TRY(op_spec_parse(run->machine, *text, &rules, &spec));
		OP_TRY(op_vec_push(&run->options.request.specs, spec));
	}
	return NULL;
}

static struct op_error *say_encodings(const struct run *run)
{
	OP_VEC_EACH(spec, &run->options.request.specs) {
		OP_VEC_EACH(core, &run->machine->cores) {
			struct op_encoding encoding;
			OP_TRY(op_spec_encode(run->machine, spec, core, &encoding));
			if (encoding.available)
				op_cli_say("ocount: %s on %s: type %" PRIu32 ", config 0x%" PRIx64,
					   spec->name, core->name, encoding.type, encoding.config);
		}
	}
	return NULL;
}

static bool is_running(const struct op_count_options *options, pid_t task)
{
	return !(options->threads_only ? op_thread_has_ended(task) : op_process_has_ended(task));
}

static struct op_error *add_targets(struct run *run)
{
	const struct op_count_options *options = &run->options;
	struct op_count_request *request = &run->options.request;
	if (options->command.count)
		OP_TRY(op_child_prepare(&options->command, &run->child));
	if (request->start_on_exec)
		return op_vec_push(&request->threads, run->child.pid);

	OP_LOCAL(op_thread_set) thread_set = { 0 };
	OP_VEC_EACH(task, &options->tasks) {
		if (!is_running(options, *task))
			return op_error_suggest(
				op_error_new("there is no %s %d",
					     options->threads_only ? "thread" : "process",
					     (int)*task),
				"look its number up with `ps -eL`");
		bool grew;
		OP_TRY(options->threads_only
			       ? op_vec_push(&request->threads, *task)
			       : op_thread_set_add_process(&thread_set, "", *task, &grew));
	}
	OP_VEC_EACH(thread, &thread_set.threads)
		OP_TRY(op_vec_push(&request->threads, (pid_t)thread->key));
	if (options->tasks.count && !request->threads.count)
		return op_error_new("%s ended before counting began", options->subject);
	return NULL;
}

static void say_notes(struct run *run)
{
	while (run->notes_said < run->counters.notes.count)
		op_cli_say("ocount: %s", run->counters.notes.items[run->notes_said++]);
}

static struct op_error *print_counts(struct run *run, uint64_t elapsed_ns)
{
	const struct op_count_options *options = &run->options;
	OP_TRY(op_counters_take(&run->counters));
	OP_LOCAL(op_buffer) out = { 0 };
	if (options->interval_ns)
		op_buffer_printf(&out, "%s%" PRIu64 "\n",
				 options->brief ? "t:" : "\nCurrent time (seconds since epoch): ",
				 op_clock_ns(CLOCK_REALTIME) / OP_SECOND_NS);
	else if (!options->brief)
		op_buffer_printf(&out, "\nEvents were actively counted for %.*f seconds.\n",
				 elapsed_ns < OP_SECOND_NS ? 3 : 1, (double)elapsed_ns / 1e9);
	if (options->brief)
		op_count_print_brief(&run->counters, &out);
	else
		op_count_print_table(&run->counters, options->subject, &out);

	if (options->brief && run->counters.scaled)
		OP_TRY(op_strings_add_once(&run->counters.notes,
					   "counts below 100% of the time are scaled estimates"));
	say_notes(run);
	OP_TRY(op_buffer_check(&out));
	return op_file_write(run->output_fd,
			     options->output_file ? options->output_file : "the output", out.bytes,
			     out.size);
}

/* A signal is passed on to the command, which is counted until it ends or a second signal comes. */
static bool wait_and_see_if_over(struct run *run, uint64_t most_ns)
{
	struct pollfd signals = { .fd = op_signals_fd(), .events = POLLIN };
	const uint64_t most_ms = (most_ns + OP_MILLISECOND_NS - 1) / OP_MILLISECOND_NS;
	(void)poll(&signals, 1, (int)OP_MIN(most_ms, TICK_MS));
	bool over = false;
	for (struct op_signal signal; op_signals_next(&signal);) {
		if (signal.number == SIGCHLD)
			continue;
		if (run->child.pid && !signal.from_terminal)
			kill(run->child.pid, signal.number);
		over |= run->interrupted || !run->child.pid;
		run->interrupted = true;
	}
	if (run->child.pid)
		return op_child_has_ended(&run->child) || over;
	OP_VEC_EACH(task, &run->options.tasks)
		if (is_running(&run->options, *task))
			return over;
	return over || run->options.tasks.count;
}

static struct op_error *count(struct run *run)
{
	const struct op_count_options *options = &run->options;
	const uint64_t start_ns = op_clock_ns(CLOCK_MONOTONIC);
	op_counters_start(&run->counters);
	if (run->child.pid)
		OP_TRY(op_child_run(&run->child));
	/* Only now, so that a failed start leaves an earlier file as it was. A pipe gives EINVAL.
	 */
	if (options->output_file && ftruncate(run->output_fd, 0) && errno != EINVAL)
		return op_error_sys(errno, "cannot empty %s", options->output_file);
	if (!run->child.pid)
		op_cli_say("ocount: Press Ctl-c or 'kill -SIGINT %d' to stop counting",
			   (int)getpid());

	uint64_t printed = 0;
	uint64_t elapsed_ns = 0;
	uint64_t looked_ns = 0;
	uint64_t due_ns = options->interval_ns ? options->interval_ns : INT64_MAX;
	while (!wait_and_see_if_over(run, due_ns - elapsed_ns)) {
		OP_TRY(op_counters_poll(&run->counters));
		elapsed_ns = op_clock_ns(CLOCK_MONOTONIC) - start_ns;
		if (elapsed_ns - looked_ns >= TICK_MS / 2 * OP_MILLISECOND_NS) {
			OP_TRY(op_counters_follow_hotplug(&run->counters));
			looked_ns = op_clock_ns(CLOCK_MONOTONIC) - start_ns;
		}
		if (!options->interval_ns || elapsed_ns < due_ns)
			continue;
		if (++printed == options->intervals)
			break;
		OP_TRY(print_counts(run, elapsed_ns));
		due_ns = (elapsed_ns / options->interval_ns + 1) * options->interval_ns;
	}
	op_counters_stop(&run->counters);
	return print_counts(run, op_clock_ns(CLOCK_MONOTONIC) - start_ns);
}

static uint64_t timeval_ms(struct timeval time)
{
	return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

/* The kernel drops a task's counters at a set-uid exec, and says nothing. It also stops them before
 * a process frees its memory, which can be a fifth of a shell script's time. */
static void warn_of_uncounted_time(const struct run *run)
{
	struct rusage usage;
	if (!run->options.request.threads.count || getrusage(RUSAGE_CHILDREN, &usage))
		return;
	const uint64_t used_ms = timeval_ms(usage.ru_utime) + timeval_ms(usage.ru_stime);
	uint64_t counted_ms = 0;
	OP_VEC_EACH(counter, &run->counters.all)
		counted_ms = OP_MAX(counted_ms, counter->last.enabled_ns / OP_MILLISECOND_NS);
	if (used_ms > counted_ms + counted_ms / 3 + LEAST_UNCOUNTED_MS)
		op_cli_say("ocount: the counts cover %" PRIu64 "%% of the command's CPU time. The "
			   "kernel does not count set-uid programs, or processes that are ending; "
			   "--system-wide does.",
			   100 * counted_ms / used_ms);
}

static void wait_for_command(struct run *run)
{
	struct op_child *child = &run->child;
	while (!child->ended && !run->interrupted)
		(void)wait_and_see_if_over(run, INT64_MAX);
	if (!op_child_has_ended(child)) {
		op_cli_say("ocount: %s is still running, as process %d", child->name,
			   (int)child->pid);
		child->pid = 0;
	} else if (WIFSIGNALED(child->wait_status)) {
		op_cli_say("ocount: %s was killed by signal %d", child->name,
			   WTERMSIG(child->wait_status));
	} else if (op_child_exit_status(child)) {
		op_cli_say("ocount: %s exited with status %d", child->name,
			   op_child_exit_status(child));
	}
}

static struct op_error *run_ocount(int argc, const char **argv)
{
	OP_LOCAL(run) run = { .output_fd = STDOUT_FILENO };
	bool answered = false;
	OP_TRY(op_count_options_parse(argc, argv, &run.options, &answered));
	if (answered)
		return NULL;
	OP_TRY(op_machine_detect("", &run.machine));
	OP_TRY(add_events(&run));
	OP_TRY(add_targets(&run));
	op_perf_raise_file_limit();
	run.counters = (struct op_counters){ &op_perf_real_kernel, run.machine,
					     .request = &run.options.request };
	OP_TRY(op_counters_open(&run.counters));
	say_notes(&run);
	if (run.options.verbose)
		OP_TRY(say_encodings(&run));

	const char *path = run.options.output_file;
	OP_AUTO_CLOSE int file = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : -1;
	if (path && file < 0)
		return op_error_suggest(op_error_sys(errno, "cannot create %s", path),
					"give --output-file a path that you can write to");
	if (path)
		run.output_fd = file;
	OP_TRY(op_signals_catch((const int[]){ SIGINT, SIGTERM, SIGCHLD, 0 }));
	struct op_error *err = count(&run);
	const bool counted_to_its_end = run.child.ended;
	if (run.child.pid && !run.child.held && !err)
		wait_for_command(&run);
	if (counted_to_its_end && !err)
		warn_of_uncounted_time(&run);
	return err;
}

int main(int argc, const char **argv)
{
	return op_cli_finish("ocount", run_ocount(argc, argv));
}
