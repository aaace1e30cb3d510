#include "daemon/service/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "libop/base/file.h"

static struct op_pipe ends = { -1, -1 };

static void note_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	const int saved = errno;
	const unsigned char message[] = { (unsigned char)number, info->si_code == SI_KERNEL };
	(void)!write(ends.write_end, message,
		     sizeof message); /* a full pipe wakes the reader all the same */
	errno = saved;
}

struct op_error *op_signals_catch(const int *numbers)
{
	OP_TRY(op_pipe_make(&ends, O_NONBLOCK));
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN);
	const struct sigaction action = { .sa_sigaction = note_signal,
					  .sa_flags = SA_SIGINFO | SA_RESTART };
	sigset_t caught;
	sigemptyset(&caught);
	for (; *numbers; numbers++) {
		sigaction(*numbers, &action, NULL);
		sigaddset(&caught, *numbers);
	}
	pthread_sigmask(SIG_UNBLOCK, &caught, NULL);
	return NULL;
}

int op_signals_fd(void)
{
	return ends.read_end;
}

bool op_signals_next(struct op_signal *out)
{
	unsigned char message[2];
	if (read(ends.read_end, message, sizeof message) != sizeof message)
		return false;
	*out = (struct op_signal){ .number = message[0], .from_terminal = message[1] };
	return true;
}
