/* opcontrol: one action, and the settings that go with it. */
#include <sys/stat.h>

#include "daemon/opcontrol/actions.h"
#include "daemon/opcontrol/moved_session.h"
#include "daemon/service/service.h"
#include "libop/control/client.h"
#include "libop/control/setup.h"

enum {
	FOR_ANYONE = 1,
	WITHOUT_SESSION = 2, /* reads no settings */
	TAKES_SETTINGS = 4,
	LAUNCHES = 8,
	OVERRIDES = 16, /* the rest of the line is skipped */
};

static const struct action {
	const char *option;
	char letter;
	unsigned flags;
	op_action_fn *run;
	const char *help;
	const char *argument;
} actions[] = {
	{ "setup", '\0', TAKES_SETTINGS, op_action_setup,
	  "store the settings that follow; may be left out", NULL },
	{ "start", 's', TAKES_SETTINGS | LAUNCHES, op_action_start,
	  "start the daemon if need be, and sample", NULL },
	{ "start-daemon", '\0', TAKES_SETTINGS | LAUNCHES, op_action_start_daemon,
	  "start the daemon, paused", NULL },
	{ "dump", 'd', FOR_ANYONE, op_action_dump, "write all samples so far", NULL },
	{ "stop", 't', 0, op_action_stop, "write, and pause", NULL },
	{ "shutdown", 'h', 0, op_action_shutdown, "write, and end the daemon", NULL },
	{ "reset", '\0', 0, op_action_reset, "discard the current session", NULL },
	{ "save", '\0', 0, op_action_save, "rename the current session, and begin a new one",
	  "NAME" },
	{ "mark", '\0', 0, op_action_mark, "note this instant, and save every sample around it",
	  "TEXT" },
	{ "status", '\0', OVERRIDES, op_action_status, "show the state and the settings", NULL },
	{ "list-events", 'l', FOR_ANYONE | WITHOUT_SESSION, op_action_list_events,
	  "list this machine's events", NULL },
	{ "doctor", '\0', FOR_ANYONE | WITHOUT_SESSION, op_action_doctor,
	  "say what works here, and how to mend the rest", NULL },
	{ "init", '\0', WITHOUT_SESSION, op_action_init, "succeed if this kernel can be profiled",
	  NULL },
	{ "deinit", '\0', 0, op_action_deinit, "end the daemon, if there is one", NULL },
};

#define SETUP (&actions[0])

/* popt's codes: an action's position plus one, or one of these. */
enum {
	ASK_HELP = OP_COUNT_OF(actions) + 1,
	ASK_USAGE,
	ASK_VERSION,
	ASK_VERBOSE
};

struct line {
	const struct action *action;
	const struct action *second; /* a second action */
	bool has_setup;
};

static struct op_error *see_help(struct op_error *err)
{
	return op_error_suggest(err, "see opcontrol --help");
}

static struct op_error *not_valid_with(const char *option, const struct action *action)
{
	return op_error_suggest(
		op_error_new("Option \"--%s\" not valid with \"--%s\".", option, action->option),
		"give each to an opcontrol of its own");
}

static void take_action(struct line *line, const struct action *action)
{
	if (action == SETUP)
		line->has_setup = true;
	else if (!line->action || action->flags & OVERRIDES)
		line->action = action;
	else if (action != line->action)
		line->second = action;
}

/* Sets *answered if it has printed the help or the version. */
static struct op_error *read_options(poptContext context, struct line *line,
				     struct op_command *command, bool *answered)
{
	int code;
	while ((code = poptGetNextOpt(context)) > 0) {
		OP_AUTO_FREE char *value = poptGetOptArg(context);
		*answered = code == ASK_HELP || code == ASK_USAGE || code == ASK_VERSION;
		if (code == ASK_HELP)
			poptPrintHelp(context, stderr, 0);
		else if (code == ASK_USAGE)
			poptPrintUsage(context, stdout, 0);
		else if (code == ASK_VERSION)
			op_cli_print_version("opcontrol");
		else if (code == ASK_VERBOSE)
			command->verbose = true;
		else
			take_action(line, &actions[code - 1]);
		if (*answered)
			return NULL;
		if (code == ASK_VERBOSE)
			OP_TRY(op_options_check_verbose(value));
		else if (actions[code - 1].argument)
			OP_TRY(op_text_set(&command->value, value ? value : ""));
	}
	const char *word =
		code < -1 ? poptBadOption(context, POPT_BADOPTION_NOALIAS) : poptGetArg(context);
	if (code < -1 && code != POPT_ERROR_BADOPT)
		return see_help(op_error_new("Option \"%s\": %s.", word, poptStrerror(code)));
	return word ? see_help(op_error_new("Unknown option \"%.*s\".", (int)strcspn(word, "="),
					    word))
		    : NULL;
}

static struct op_error *parse(int argc, const char **argv, struct line *line,
			      struct op_command *command, bool *answered)
{
	struct poptOption action_table[OP_COUNT_OF(actions) + 1] = { 0 };
	for (size_t i = 0; i < OP_COUNT_OF(actions); i++)
		action_table[i] =
			(struct poptOption){ actions[i].option,
					     actions[i].letter,
					     actions[i].argument ? POPT_ARG_STRING : POPT_ARG_NONE,
					     NULL,
					     (int)i + 1,
					     actions[i].help,
					     actions[i].argument };
	struct poptOption other_table[] = {
		{ "verbose", 'V', POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, ASK_VERBOSE,
		  "with a start: log every request", "LIST" },
		{ "version", 'v', POPT_ARG_NONE, NULL, ASK_VERSION, "show the version", NULL },
		{ "help", '?', POPT_ARG_NONE, NULL, ASK_HELP, "show this help", NULL },
		{ "usage", '\0', POPT_ARG_NONE, NULL, ASK_USAGE, "list the options briefly", NULL },
		POPT_TABLEEND
	};
	const struct poptOption table[] = {
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, action_table, 0, "Actions:", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, command->changes.table, 0,
		  "Settings, which are stored:", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, other_table, 0, "Other options:", NULL },
		POPT_TABLEEND
	};
	const char *just_help[] = { "opcontrol", "--help", NULL };
	poptContext context = argc > 1 ? poptGetContext("opcontrol", argc, argv, table, 0)
				       : poptGetContext("opcontrol", 2, just_help, table, 0);
	if (!context)
		return op_error_no_memory();
	poptSetOtherOptionHelp(context, "[ACTION] [SETTING...]");
	struct op_error *err = read_options(context, line, command, answered);
	poptFreeContext(context);
	return err;
}

static struct op_error *check_line(const struct line *line, const struct op_command *command)
{
	const struct action *action = line->action;
	if (!(action->flags & OVERRIDES)) {
		if (line->second)
			return not_valid_with(line->second->option, action);
		if (command->verbose && !(action->flags & LAUNCHES))
			return op_error_suggest(
				op_error_new("Option \"--verbose\" not valid with \"--%s\".",
					     action->option),
				"give it to --start or --start-daemon");
		if (line->has_setup && !(action->flags & TAKES_SETTINGS))
			return not_valid_with(SETUP->option, action);
		OP_VEC_EACH(change, &command->changes)
			if (!(action->flags & TAKES_SETTINGS) &&
			    strcmp(change->setting->option, "session-dir"))
				return not_valid_with(change->setting->option, action);
	}
	if (geteuid() && !(action->flags & FOR_ANYONE))
		return op_error_suggest(
			op_error_new(
				"Normal users are limited to --dump, --list-events and --doctor."),
			"run this as root, or profile a command of your own with operf");
	return NULL;
}

static void remove_stale_lock(const char *session_dir)
{
	OP_AUTO_FREE char *lock = op_text_format("%s/" OP_LOCK_FILE, session_dir);
	pid_t pid;
	if (!lock || access(lock, F_OK) || op_control_is_live(session_dir, &pid))
		return;
	OP_SCOPED(op_session_dir) directory = NULL;
	OP_SCOPED(op_error) err = op_session_dir_claim(session_dir, &directory);
	if (!err && op_session_dir_unpublish(directory))
		op_cli_say("Detected stale lock file. Removing.");
}

static struct op_error *find_session(struct op_command *command)
{
	OP_LOCAL(op_strings) warnings = { 0 };
	OP_TRY(op_setup_load(OP_SETUP_LIVE, &command->stored, &warnings));
	const char *given = op_changes_find(&command->changes, "session-dir");
	OP_AUTO_FREE char *moved = op_moved_session_find(command->stored.session_dir);
	if (moved && !given)
		op_cli_say("The daemon's session directory has moved to %s.", moved);
	if (moved)
		OP_TRY(op_text_set(&command->stored.session_dir, moved));
	pid_t pid;
	if (!geteuid() && !op_control_is_live(command->stored.session_dir, &pid)) {
		remove_stale_lock(command->stored.session_dir);
		op_error_free(op_setup_promote()); /* if this fails, it is read where it is */
		op_settings_release(&command->stored);
		op_strings_release(&warnings);
		OP_TRY(op_setup_load(OP_SETUP_NEXT, &command->stored, &warnings));
	}
	OP_VEC_EACH(warning, &warnings)
		op_cli_say("warning: %s", *warning);

	if (given && !*given)
		return op_options_lacks_value("session-dir");
	command->session_dir = given ? given : command->stored.session_dir;
	if (!geteuid())
		remove_stale_lock(command->session_dir);
	return NULL;
}

static struct op_error *run(int argc, const char **argv, struct op_command *command)
{
	OP_TRY(op_changes_init(&command->changes, false));
	struct line line = { 0 };
	bool answered = false;
	OP_TRY(parse(argc, argv, &line, command, &answered));
	if (answered)
		return NULL;
	OP_TRY(OP_MOVE(command->changes.refusal));
	if (!line.action)
		line.action = SETUP;
	OP_TRY(check_line(&line, command));

	OP_AUTO_CLOSE int setup_lock = line.action->flags & TAKES_SETTINGS ? op_setup_lock() : -1;
	if (!(line.action->flags & WITHOUT_SESSION))
		OP_TRY(find_session(command));
	return line.action->run(command);
}

int main(int argc, const char **argv)
{
	op_service_prepare_process();
	umask(022);
	struct op_command command = { 0 };
	const int status = op_cli_finish(NULL, run(argc, argv, &command));
	op_changes_release(&command.changes);
	op_settings_release(&command.stored);
	free(command.value);
	return command.failed ? EXIT_FAILURE : status;
}
