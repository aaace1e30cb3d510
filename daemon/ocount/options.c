#include "daemon/ocount/options.h"

#include <inttypes.h>
#include <limits.h>

#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/events/spec.h"

/* Values as popt leaves them. Those that may be repeated end with NULL. */
struct typed {
	char **events;
	char **processes;
	char **threads;
	char **cpus;
	char *interval;
	int system_wide;
};

static void typed_release(struct typed *typed)
{
	char **const lists[] = { typed->events, typed->processes, typed->threads, typed->cpus };
	for (size_t i = 0; i < OP_COUNT_OF(lists); i++) {
		for (char **value = lists[i]; value && *value; value++)
			free(*value);
		free((void *)lists[i]);
	}
	free(typed->interval);
}

void op_count_options_release(struct op_count_options *options)
{
	op_strings_release(&options->command);
	op_strings_release(&options->events);
	op_vec_release(&options->tasks);
	op_count_request_release(&options->request);
	free(options->subject);
	free(options->output_file);
}

static struct op_error *usage_error(const char *cause)
{
	return op_error_suggest(op_error_new("%s", cause), "see ocount --help");
}

static struct op_error *read_tasks(struct op_count_options *options, char **lists,
				   struct op_buffer *subject)
{
	OP_LOCAL(op_strings) words = { 0 };
	for (char **list = lists; *list; list++)
		OP_TRY(op_strings_split(&words, *list, ','));
	if (!words.count)
		return usage_error("the list of processes or threads is empty");
	op_buffer_printf(subject, "%s ", options->threads_only ? "threads" : "processes");
	OP_VEC_EACH(word, &words) {
		uint64_t id;
		if (!op_text_to_u64(*word + strspn(*word, " "), 10, &id) || !id || id > INT_MAX)
			return op_error_suggest(
				op_error_new("'%s' is not a process or thread", *word),
				"give numbers, joined by commas");
		bool repeated = false;
		OP_VEC_EACH(task, &options->tasks)
			repeated |= *task == (pid_t)id;
		if (repeated)
			continue;
		op_buffer_printf(subject, "%s%" PRIu64, options->tasks.count ? "," : "", id);
		OP_TRY(op_vec_push(&options->tasks, (pid_t)id));
	}
	return NULL;
}

static struct op_error *read_cpus(struct op_count_options *options, char **lists,
				  struct op_buffer *subject)
{
	OP_LOCAL(op_cpus) online = options->request.cpus;
	options->request.cpus = (struct op_cpus){ 0 };
	for (char **list = lists; *list; list++)
		OP_TRY(op_cpus_parse(&options->request.cpus, *list));
	if (!options->request.cpus.count)
		return usage_error("the list of CPUs is empty");
	OP_LOCAL(op_buffer) choices = { 0 };
	op_cpus_print(&online, &choices);
	OP_VEC_EACH(cpu, &options->request.cpus)
		if (!op_cpus_contain(&online, *cpu))
			return op_error_suggest(op_error_new("CPU %" PRIu32 " is not online", *cpu),
						"choose from %s", op_buffer_text(&choices));
	op_buffer_printf(subject, "CPUs ");
	op_cpus_print(&options->request.cpus, subject);
	return NULL;
}

static struct op_error *read_target(struct op_count_options *options, const struct typed *typed)
{
	char **tasks = typed->threads ? typed->threads : typed->processes;
	const int given =
		!!typed->threads + !!typed->processes + !!typed->cpus + typed->system_wide;
	if (given > 1 || (tasks && options->command.count))
		return usage_error("give only one of a command, --process-list, --thread-list, "
				   "--cpu-list and --system-wide");
	if (!given && !options->command.count)
		return usage_error("there is nothing to count: give a command, --process-list, "
				   "--thread-list, --cpu-list or --system-wide");
	if (options->request.separate_thread && !tasks)
		return usage_error("--separate-thread needs --process-list or --thread-list");

	options->threads_only = typed->threads;
	options->whole_cpus = typed->cpus || typed->system_wide;
	options->request.any_cpu = typed->system_wide;
	options->request.inherit = !options->whole_cpus && !options->threads_only;
	options->request.start_on_exec = options->command.count && !options->whole_cpus;
	OP_TRY(op_cpus_online("", &options->request.cpus));
	OP_LOCAL(op_buffer) subject = { 0 };
	if (tasks)
		OP_TRY(read_tasks(options, tasks, &subject));
	else if (typed->cpus)
		OP_TRY(read_cpus(options, typed->cpus, &subject));
	else
		op_buffer_printf(&subject, "%s",
				 typed->system_wide ? "the whole system"
						    : options->command.items[0]);
	return op_text_set(&options->subject, op_buffer_text(&subject));
}

static struct op_error *read_interval(struct op_count_options *options, char *text)
{
	char *colon = strchr(text, ':');
	if (colon)
		*colon = '\0';
	uint64_t ms;
	if (!op_text_to_u64(text, 10, &ms) || !ms || ms > INT_MAX ||
	    (colon && (!op_text_to_u64(colon + 1, 10, &options->intervals) || !options->intervals)))
		return usage_error(
			"--time-interval takes milliseconds and, after a colon, how many "
			"intervals; both above 0");
	options->interval_ns = ms * OP_MILLISECOND_NS;
	return NULL;
}

struct op_error *op_count_options_parse(int argc, const char **argv,
					struct op_count_options *options, bool *answered)
{
	OP_LOCAL(typed) typed = { 0 };
	const struct poptOption table[] = {
		{ "events", 'e', POPT_ARG_ARGV, (void *)&typed.events, 0,
		  "count these: name[:unitmask[:kernel[:user]]]", "EVENT,..." },
		{ "process-list", 'p', POPT_ARG_ARGV, (void *)&typed.processes, 0,
		  "count running processes", "PID,..." },
		{ "thread-list", 'r', POPT_ARG_ARGV, (void *)&typed.threads, 0,
		  "count running threads", "TID,..." },
		{ "system-wide", 's', POPT_ARG_NONE, &typed.system_wide, 0, "count on every CPU",
		  NULL },
		{ "cpu-list", 'C', POPT_ARG_ARGV, (void *)&typed.cpus, 0, "count on these CPUs",
		  "CPU,..." },
		{ "separate-cpu", 'c', POPT_ARG_NONE, &options->request.separate_cpu, 0,
		  "print a row for each CPU", NULL },
		{ "separate-thread", 't', POPT_ARG_NONE, &options->request.separate_thread, 0,
		  "print a row for each thread", NULL },
		{ "time-interval", 'i', POPT_ARG_STRING, (void *)&typed.interval, 0,
		  "print the counts of each interval", "MS[:TIMES]" },
		{ "brief-format", 'b', POPT_ARG_NONE, &options->brief, 0,
		  "print comma-separated rows", NULL },
		{ "output-file", 'f', POPT_ARG_STRING, (void *)&options->output_file, 0,
		  "write the counts to a file", "FILE" },
		{ "verbose", 'V', POPT_ARG_NONE, &options->verbose, 0,
		  "say how each event is encoded", NULL },
		POPT_TABLEEND
	};
	const struct op_cli cli = { "ocount", "[OPTION...] [COMMAND [ARGUMENT...]]", table,
				    POPT_CONTEXT_POSIXMEHARDER };
	OP_TRY(op_cli_parse_abbreviated(&cli, argc, argv, &options->command, answered));
	if (*answered)
		return NULL;
	for (char **list = typed.events; list && *list; list++)
		OP_TRY(op_spec_split(&options->events, *list));
	if (typed.events && !options->events.count)
		return usage_error("the list of events is empty");
	if (!typed.events)
		OP_TRY(op_strings_add(&options->events, "default"));
	if (typed.interval)
		OP_TRY(read_interval(options, typed.interval));
	return read_target(options, &typed);
}
