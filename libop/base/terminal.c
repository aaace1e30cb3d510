#include "libop/base/terminal.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "libop/base/text.h"
#include "libop/base/thread.h"

#define QUIET_NS (OP_SECOND_NS / 2)
#define REDRAW_NS (OP_SECOND_NS / 4)

enum {
	LINE_COLUMNS =
		79, /* the last column stays empty, since terminals differ in when they wrap */
	STEP_BYTES = 256,
};

/* A process has one terminal. A thread draws, because the longest steps are single calls into
 * libraries or the kernel. */
static struct {
	pthread_mutex_t lock;
	pthread_cond_t ended;
	pthread_t thread;
	bool on;
	char step[STEP_BYTES];
	char shown[LINE_COLUMNS + 1];
} progress = { .lock = PTHREAD_MUTEX_INITIALIZER };

bool op_terminal_takes_colour(int fd)
{
	const char *refusal = getenv("NO_COLOR");
	const char *type = getenv("TERM");
	return (!refusal || !*refusal) && type && *type && strcmp(type, "dumb") != 0 && isatty(fd);
}

/* Needs no escape sequence, and leaves the cursor at the start of the line. */
static void show(const char *line)
{
	if (!strcmp(line, progress.shown))
		return;
	(void)fprintf(stderr, "\r%-*s\r", (int)strlen(progress.shown), line);
	(void)snprintf(progress.shown, sizeof progress.shown, "%s", line);
}

static void draw(uint64_t elapsed_ns)
{
	const pid_t foreground = tcgetpgrp(STDERR_FILENO);
	if (!*progress.step || (foreground > 0 && foreground != getpgrp()))
		return;
	struct winsize size = { 0 }; /* a serial line reports none */
	(void)ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	char line[LINE_COLUMNS + 1];
	const size_t room = size.ws_col ? OP_MIN(size.ws_col, sizeof line) : sizeof line;
	if (snprintf(line, room, "[%u s] %s", (unsigned)(elapsed_ns / OP_SECOND_NS),
		     progress.step) < 0)
		return;
	for (char *at = line; *at; at++) /* so each byte is a column, and none an escape */
		if (*at < ' ' || *at > '~')
			*at = '?';
	show(line);
}

static void *redraw(void *unused)
{
	const uint64_t began_ns = op_clock_ns(CLOCK_MONOTONIC);
	uint64_t due_ns = began_ns + QUIET_NS;
	pthread_mutex_lock(&progress.lock);
	while (progress.on) {
		if (op_cond_wait_until(&progress.ended, &progress.lock, due_ns) != ETIMEDOUT)
			continue;
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		draw(now_ns - began_ns);
		due_ns = now_ns + REDRAW_NS;
	}
	show("");
	pthread_mutex_unlock(&progress.lock);
	return unused;
}

void op_progress_begin(void)
{
	if (progress.on || !isatty(STDERR_FILENO))
		return;
	op_cond_init(&progress.ended);
	pthread_mutex_lock(&progress.lock);
	*progress.step = '\0';
	progress.on = !op_thread_start(&progress.thread, NULL, redraw, NULL);
	pthread_mutex_unlock(&progress.lock);
}

void op_progress_end(void)
{
	if (!progress.on)
		return;
	pthread_mutex_lock(&progress.lock);
	progress.on = false;
	pthread_cond_signal(&progress.ended);
	pthread_mutex_unlock(&progress.lock);
	pthread_join(progress.thread, NULL);
	pthread_cond_destroy(&progress.ended);
}

void op_progress_step(const char *format, ...)
{
	if (!progress.on)
		return;
	va_list args;
	va_start(args, format);
	pthread_mutex_lock(&progress.lock);
	(void)vsnprintf(progress.step, sizeof progress.step, format, args);
	pthread_mutex_unlock(&progress.lock);
	va_end(args);
}

void op_terminal_put_line(const char *text)
{
	/* Without that thread the lock is left alone, which a child of fork() relies on. */
	const bool shared = progress.on;
	if (shared) {
		pthread_mutex_lock(&progress.lock);
		show("");
	}
	(void)fprintf(stderr, "%s\n", text);
	if (shared)
		pthread_mutex_unlock(&progress.lock);
}
