/* The actions that change nothing. */
#include <inttypes.h>

#include "daemon/doctor/doctor.h"
#include "daemon/opcontrol/actions.h"
#include "daemon/source/rings/sampler.h"
#include "libop/base/clock.h"
#include "libop/base/escape.h"
#include "libop/base/terminal.h"
#include "libop/control/client.h"
#include "libop/events/list.h"
#include "libop/store/store.h"

static void show(const char *label, const char *value)
{
	OP_LOCAL(op_buffer) text = { 0 };
	op_escape_text(&text, value);
	printf("%s: %s\n", label, op_buffer_text(&text));
}

static void show_classic_settings(const struct op_settings *settings)
{
	for (size_t i = 0; i < settings->events.count; i++) {
		char label[32];
		OP_SET_TEXT(label, "Event %zu", i);
		show(label, settings->events.items[i]);
	}
	printf("Separate options:%s%s%s%s%s\n", settings->separate ? "" : " none",
	       settings->separate & OP_SEPARATE_LIB ? " library" : "",
	       settings->separate & OP_SEPARATE_KERNEL ? " kernel" : "",
	       settings->separate & OP_SEPARATE_THREAD ? " thread" : "",
	       settings->separate & OP_SEPARATE_CPU ? " cpu" : "");
	show("vmlinux file", settings->vmlinux ? settings->vmlinux : "none");
	OP_LOCAL(op_buffer) images = { 0 };
	OP_VEC_EACH(image, &settings->images)
		op_buffer_printf(&images, "%s%s", images.size ? "," : "", *image);
	show("Image filter", images.size ? op_buffer_text(&images) : "none");
	printf("Call-graph depth: %" PRIu64 "\n", settings->stack_depth);
}

static void show_other_settings(const struct op_settings *settings)
{
	for (size_t i = 0; i < op_setting_count; i++) {
		const struct op_setting *setting = &op_setting_table[i];
		if (!setting->label)
			continue;
		OP_LOCAL(op_buffer) value = { 0 };
		op_settings_print(settings, setting, &value);
		if (value.size && strcmp(op_buffer_text(&value), "0"))
			show(setting->label, op_buffer_text(&value));
	}
	if (!settings->vmlinux)
		show("Kernel symbols", OP_NAME_KALLSYMS);
}

static void show_progress(const struct op_reply *reply)
{
	const uint64_t seconds = reply->uptime_ns / OP_SECOND_NS;
	printf("%sUptime: %" PRIu64 ":%02" PRIu64 ":%02" PRIu64 "\n", reply->remarks,
	       seconds / 3600, seconds / 60 % 60, seconds % 60);
	printf("Samples: %" PRIu64 "\nLost samples: %" PRIu64 "\n", reply->received, reply->lost);
	if (reply->filtered)
		printf("Filtered samples: %" PRIu64 "\n", reply->filtered);
}

struct op_error *op_action_status(struct op_command *command)
{
	struct op_answer answer;
	OP_SCOPED(op_error) trouble =
		op_control_ask(command->session_dir, OP_VERB_STATUS, NULL, &answer);
	pid_t pid = answer.pid;
	if (answer.answered || op_control_is_live(command->session_dir, &pid))
		printf("Daemon %s: pid %d\n",
		       answer.answered && !answer.reply.was_sampling ? "paused" : "running", pid);
	else
		puts("Daemon not running");
	show("Session-dir", command->session_dir);
	show_classic_settings(&command->stored);
	show_other_settings(&command->stored);

	if (answer.answered)
		show_progress(&answer.reply);
	OP_AUTO_FREE char *current = op_text_format("%s/samples/current", command->session_dir);
	if (!current)
		return op_error_no_memory();
	printf("Size on disk: %" PRIu64 " bytes\n", op_store_device_bytes(current));
	if (trouble)
		show("Problem", trouble->cause);
	if (trouble && trouble->remedy)
		show("  next", trouble->remedy);
	return NULL;
}

/* There is no driver to load, but scripts ask in this way whether profiling is possible. */
struct op_error *op_action_init(struct op_command *command)
{
	(void)command;
	const struct op_live_request request = { 0 };
	OP_SCOPED(op_sampler) sampler = NULL;
	return op_error_within(op_sampler_open(&request, &sampler),
			       "Kernel doesn't support oprofile");
}

struct op_error *op_action_list_events(struct op_command *command)
{
	(void)command;
	OP_SCOPED(op_machine) machine = NULL;
	OP_TRY(op_machine_detect("", &machine));
	OP_LOCAL(op_buffer) text = { 0 };
	OP_TRY(op_events_list(machine, &text));
	(void)fputs(op_buffer_text(&text), stdout);
	return NULL;
}

struct op_error *op_action_doctor(struct op_command *command)
{
	(void)command;
	op_progress_begin();
	return op_doctor_examine(&op_perf_real_kernel, stdout);
}
