#include "daemon/operf/target.h"

#include <errno.h>
#include <signal.h>
#include <sys/time.h>

#include "daemon/service/options.h"
#include "daemon/service/signals.h"
#include "daemon/task/cgroup.h"
#include "libop/base/clock.h"
#include "libop/kernel/procfs.h"

#define PID_CHECK_INTERVAL_NS (100 * OP_MILLISECOND_NS)
#define LONGEST_DURATION_NS (OP_SECOND_NS * 86400 * 3650) /* fits a time_t of 32 bits */

/* Choosing. */

static struct op_error *not_a_pid(const char *text)
{
	return op_error_suggest(op_error_new("--pid: \"%s\" is not a process id", text),
				"give its number, as pidof or ps shows it");
}

/* White space also separates them, as in the output of pidof and pgrep. */
static struct op_error *add_pids(char *list, struct op_operf_target *target)
{
	const size_t before = target->pids.count;
	for (const char *word; (word = strsep(&list, ", \t\n"));) {
		uint64_t pid = 0;
		if (!*word)
			continue;
		if (!op_text_to_u64(word, 10, &pid) || !pid || pid > INT32_MAX)
			return not_a_pid(word);
		OP_TRY(op_vec_push(&target->pids, (pid_t)pid));
	}
	return target->pids.count > before ? NULL : op_options_lacks_value("pid");
}

static struct op_error *read_duration(const char *text, uint64_t *out_ns)
{
	if (!*text)
		return op_options_lacks_value("duration");
	const bool has_unit = text[strspn(text, "0123456789.")];
	OP_AUTO_FREE char *with_unit = op_text_format("%s%s", text, has_unit ? "" : "s");
	if (!with_unit)
		return op_error_no_memory();
	int64_t ns = 0;
	if (!op_text_to_duration_ns(with_unit, &ns) || (uint64_t)ns < OP_MILLISECOND_NS ||
	    (uint64_t)ns > LONGEST_DURATION_NS)
		return op_error_suggest(
			op_error_new("--duration: \"%s\" is not a time from 1ms to 3650d", text),
			"give seconds, or a time such as 500ms, 2.5s, 10m or 1h30m");
	*out_ns = (uint64_t)ns;
	return NULL;
}

static struct op_error *find_cgroup(char *const *names, char **directory)
{
	if (!*names[0])
		return op_options_lacks_value("cgroup");
	if (names[1])
		return op_error_suggest(op_error_new("more than one cgroup to profile"),
					"give one that holds them all");
	return op_cgroup_find(names[0], directory);
}

struct op_error *op_operf_target_choose(const struct op_target_options *options,
					const struct op_strings *command,
					struct op_operf_target *target)
{
	/* perf needs its -a beside a cgroup, so --system-wide is allowed there. */
	const bool on_all_cpus = options->system_wide || options->cgroups;
	if (options->pids && on_all_cpus)
		return op_error_suggest(op_error_new("more than one thing to profile"),
					"give one of --pid, --cgroup and --system-wide");
	target->records_command = !options->pids && !on_all_cpus;
	if (target->records_command && !command->count)
		return op_error_suggest(op_error_new("nothing to profile"),
					"give a command, --pid, --cgroup or --system-wide");

	for (char **list = options->pids; list && *list; list++)
		OP_TRY(add_pids(*list, target));
	uint64_t number;
	if (options->pids && command->count && op_text_to_u64(command->items[0], 10, &number))
		return op_error_suggest(
			op_error_new("%s would be taken for a command", command->items[0]),
			"put commas between process ids, or quotes around them all");
	if (options->duration)
		OP_TRY(read_duration(options->duration, &target->duration_ns));
	return options->cgroups ? find_cgroup(options->cgroups, &target->cgroup) : NULL;
}

void op_operf_target_release(struct op_operf_target *target)
{
	op_vec_release(&target->pids);
	op_vec_release(&target->running);
	free(target->cgroup);
}

void op_operf_target_request(const struct op_operf_target *target, struct op_live_request *request)
{
	request->cgroup = target->cgroup;
	if (target->records_command) {
		request->pid = target->child.pid;
		request->start_on_exec = true;
	} else if (target->pids.count) {
		request->pid = target->pids.items[0];
		request->more_pids = target->pids.items + 1;
		request->more_pid_count = target->pids.count - 1;
	}
}

/* Following. */

static bool is_ignored(int number)
{
	struct sigaction action;
	return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

struct op_error *op_operf_target_catch_signals(struct op_operf_target *target)
{
	target->ignores_interrupt = is_ignored(SIGINT);
	int numbers[6] = { SIGINT, SIGTERM, SIGCHLD };
	size_t count = 3;
	if (!is_ignored(SIGHUP)) /* nohup */
		numbers[count++] = SIGHUP;
	if (target->duration_ns)
		numbers[count] = SIGALRM;
	return op_signals_catch(numbers);
}

static bool has_ended(struct op_operf_target *target)
{
	if (target->child.pid)
		return op_child_has_exited(&target->child);
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (!target->pids.count || now_ns < target->next_check_ns)
		return false;
	target->next_check_ns = now_ns + PID_CHECK_INTERVAL_NS;
	/* All are checked each time, since another process may later take a pid. */
	for (size_t i = target->running.count; i-- > 0;)
		if (op_process_has_ended(target->running.items[i]))
			target->running.items[i] = target->running.items[--target->running.count];
	return !target->running.count;
}

/* A command gets the signals meant for operf, and the recording goes on until it has dealt with
 * them. */
static void take_signals(struct op_operf_target *target, struct op_service *service)
{
	for (struct op_signal caught; op_signals_next(&caught);) {
		if (caught.number == SIGCHLD)
			continue;
		if (caught.number == SIGALRM)
			target->time_is_up = service->ending = true;
		else if (!target->child.pid)
			service->ending = true;
		else if (caught.number == SIGINT && target->ignores_interrupt &&
			 !caught.from_terminal)
			kill(target->child.pid, SIGTERM);
		else if (!caught.from_terminal || caught.number == SIGHUP)
			kill(target->child.pid, caught.number);
	}
}

static struct op_error *set_alarm(uint64_t after_ns)
{
	const struct timespec after = op_timespec_of(after_ns);
	const struct itimerval timer = { .it_value = { after.tv_sec, after.tv_nsec / 1000 } };
	return setitimer(ITIMER_REAL, &timer, NULL) ? op_error_sys(errno, "cannot set a timer")
						    : NULL;
}

struct op_error *op_operf_target_follow(struct op_operf_target *target, struct op_service *service)
{
	OP_VEC_EACH(pid, &target->pids)
		OP_TRY(op_vec_push(&target->running, *pid));
	if (target->duration_ns)
		OP_TRY(set_alarm(target->duration_ns));
	while (!service->ending && !has_ended(target)) {
		OP_TRY(op_service_turn(service));
		take_signals(target, service);
	}
	return NULL;
}
