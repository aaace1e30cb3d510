#include "pp/views/live/screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "libop/base/vec.h"

/* About what a cursor movement costs: a shorter stretch that is unchanged is sent again. */
enum {
	MOVE_BYTES = 8
};

static struct termios original; /* for the signal handler */

static void restore(void)
{
	static const char to_bottom[] = "\033[999;1H\r\n";
	(void)!write(STDOUT_FILENO, to_bottom, sizeof to_bottom - 1);
	(void)tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

static void on_signal(int number)
{
	if (number == SIGWINCH) /* it has only to interrupt poll() */
		return;
	restore();
	(void)signal(number, SIG_DFL);
	(void)raise(number);
}

struct op_error *op_screen_open(struct op_screen *screen)
{
	if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &original))
		return op_error_suggest(op_error_new("--live needs a terminal"),
					"use ssh -t, or opreport -l --since=1m in a script");
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH };
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	for (size_t i = 0; i < OP_COUNT_OF(caught); i++)
		(void)sigaction(caught[i], &action, NULL);

	struct termios keys = original;
	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VTIME] = 0;
	keys.c_cc[VSUSP] = _POSIX_VDISABLE; /* a stopped job would leave the terminal like this */
	if (tcsetattr(STDIN_FILENO, TCSANOW, &keys))
		return op_error_sys(errno, "cannot set up the terminal");
	screen->open = true;
	return NULL;
}

void op_screen_release(struct op_screen *screen)
{
	if (screen->open)
		restore();
	screen->open = false;
	op_buffer_release(&screen->pending);
}

void op_screen_begin(struct op_screen *screen, bool afresh)
{
	/* A serial line reports no size. The last column stays empty, since terminals differ in
	 * when they wrap. */
	struct winsize size = { 0 };
	(void)ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	const unsigned rows = OP_MIN(size.ws_row ? size.ws_row : 24, OP_SCREEN_MAX_ROWS);
	const unsigned columns = OP_MIN(size.ws_col ? size.ws_col - 1 : 79, OP_SCREEN_MAX_COLUMNS);
	if (!afresh && rows == screen->rows && columns == screen->columns)
		return;
	screen->rows = rows;
	screen->columns = columns;
	memset(screen->shown, ' ', sizeof screen->shown);
	op_buffer_printf(&screen->pending, "\033[H\033[J");
}

void op_screen_line(struct op_screen *screen, unsigned row, const char *text)
{
	if (row >= screen->rows)
		return;
	char wanted[OP_SCREEN_MAX_COLUMNS + sizeof "\\xNN"];
	size_t length = 0;
	for (const uint8_t *at = (const uint8_t *)text; *at && length < screen->columns; at++) {
		if (*at >= ' ' && *at <= '~')
			wanted[length++] = (char)*at;
		else
			length += (size_t)snprintf(wanted + length, sizeof "\\xNN", "\\x%02x", *at);
	}
	memset(wanted + length, ' ', sizeof wanted - length);

	char *shown = screen->shown[row];
	for (size_t start = 0; start < screen->columns; start++) {
		if (wanted[start] == shown[start])
			continue;
		op_buffer_printf(&screen->pending, "\033[%u;%zuH", row + 1, start + 1);
		if (start >= length) {
			op_buffer_printf(&screen->pending, "\033[K");
			break;
		}
		size_t last = start;
		for (size_t at = start;
		     at < OP_MIN(length, screen->columns) && at - last < MOVE_BYTES; at++)
			if (wanted[at] != shown[at])
				last = at;
		op_buffer_append(&screen->pending, wanted + start, last + 1 - start);
		start = last;
	}
	memcpy(shown, wanted, screen->columns);
}

struct op_error *op_screen_end(struct op_screen *screen)
{
	const size_t size = screen->pending.size;
	OP_TRY(op_buffer_check(&screen->pending));
	if (fwrite(op_buffer_text(&screen->pending), 1, size, stdout) != size || fflush(stdout))
		return op_error_sys(errno, "cannot write to the terminal");
	op_buffer_truncate(&screen->pending, 0);
	return NULL;
}

int op_screen_key(int timeout_ms)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	if (poll(&input, 1, timeout_ms) <= 0)
		return OP_KEY_NONE;
	uint8_t key = 0;
	return read(STDIN_FILENO, &key, 1) == 1 ? key : OP_KEY_HANG_UP;
}
