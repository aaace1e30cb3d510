/* storm MS: works for that much CPU time, or until a file called `stop` appears, under a storm of
 * ignored and caught signals. Its threads make the calls that any stop or stray wake-up would
 * spoil. It fails at the first thing that would not have happened had it been left alone. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

static struct {
	atomic_int stop;
	atomic_uint sent;
} * shared;

static atomic_uint caught;
static volatile unsigned sink;
static int pipe_ends[2];
static pid_t leader;

struct scheduling {
	cpu_set_t cpus;
	int policy, niceness;
};

static struct scheduling at_start;

static struct scheduling scheduling_of(pid_t tid)
{
	struct scheduling now = { .policy = sched_getscheduler(tid),
				  .niceness = getpriority(PRIO_PROCESS, (id_t)tid) };
	sched_getaffinity(tid, sizeof now.cpus, &now.cpus);
	return now;
}

static void check_scheduling(pid_t tid)
{
	const struct scheduling now = scheduling_of(tid);
	if (!CPU_EQUAL(&now.cpus, &at_start.cpus) || now.policy != at_start.policy ||
	    now.niceness != at_start.niceness)
		errx(1, "the scheduling of %d has changed", tid);
}

/* From another thread, so that it can happen in the midst of a hold. */
static void check_leader(void)
{
	char text[4096] = "";
	const int fd = open("/proc/self/status", O_RDONLY);
	if (read(fd, text, sizeof text - 1) <= 0 || close(fd))
		err(1, "reading the status");
	if (!strstr(text, "\nTracerPid:\t0\n") || strchr("tT", strstr(text, "\nState:")[8]))
		errx(1, "the leader is traced or stopped");
	check_scheduling(leader);
	usleep(2000);
}

static void write_more_than_fits(void)
{
	static const char bytes[1 << 17];
	const ssize_t done = write(pipe_ends[1], bytes, sizeof bytes);
	if (done != sizeof bytes)
		errx(1, "a write gave %zd", done);
}

static void wait_in_epoll(void)
{
	struct epoll_event event;
	const int poller = epoll_create1(0);
	if (epoll_wait(poller, &event, 1, 3) || close(poller))
		err(1, "epoll_wait");
}

static void wait_on_socket(void)
{
	const struct timeval limit = { .tv_usec = 5000 };
	int ends[2];
	char byte;
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ||
	    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) ||
	    recv(ends[0], &byte, 1, 0) >= 0 || errno != EAGAIN || close(ends[0]) || close(ends[1]))
		err(1, "recv");
}

static void wait_for_no_signal(void)
{
	sigset_t none;
	sigemptyset(&none);
	if (sigtimedwait(&none, NULL, &(struct timespec){ 0, 2000000 }) >= 0 || errno != EAGAIN)
		err(1, "sigtimedwait");
}

static int check_inheritance(void *unused)
{
	(void)unused;
	check_scheduling(0);
	return 0;
}

/* Not by fork(), which in newer C libraries blocks every signal for a moment. */
static void fork_and_wait(void)
{
	static _Alignas(16) char stack[1 << 16];
	int status = 0;
	const pid_t child = clone(check_inheritance, stack + sizeof stack, SIGCHLD, NULL);
	if (waitpid(child, &status, 0) != child || status)
		errx(1, "a child failed");
}

static void work(void)
{
	for (unsigned i = 0; i < 100000; i++)
		sink += i;
	check_scheduling(0);
}

static void work_and_rest(void)
{
	spin_for(2);
	wait_in_epoll();
}

static void (*const duties[])(void) = { write_more_than_fits, wait_in_epoll, wait_on_socket,
					wait_for_no_signal,   check_leader,  work_and_rest };

enum {
	DUTIES = sizeof duties / sizeof *duties
};

static void *repeat(void *duty)
{
	while (!shared->stop)
		(*(void (*const *)(void))duty)();
	return NULL;
}

static void on_signal(int number)
{
	if (number == SIGTRAP)
		_exit(2);
	caught++;
}

/* Only the leader takes the caught signal, and only while it computes. */
static void let_signal_in(int how)
{
	sigset_t one;
	sigemptyset(&one);
	sigaddset(&one, SIGRTMIN);
	pthread_sigmask(how, &one, NULL);
}

static void send_signals(void)
{
	static const int ignored[] = { SIGWINCH, SIGURG, SIGCHLD, SIGCONT, SIGUSR2 };
	for (unsigned i = 0; !shared->stop && getppid() == leader; i++) {
		kill(leader, ignored[i % (sizeof ignored / sizeof *ignored)]);
		if (i % 4 == 0 && !sigqueue(leader, SIGRTMIN, (union sigval){ 0 }))
			shared->sent++;
		usleep(200);
	}
}

static void read_slowly(void)
{
	static char bytes[1 << 16];
	close(pipe_ends[1]);
	while (read(pipe_ends[0], bytes, sizeof bytes) > 0)
		usleep(1000);
}

static pid_t start_child(void (*run)(void))
{
	const pid_t child = fork();
	if (child < 0)
		err(1, "fork");
	if (!child) {
		run();
		_exit(0);
	}
	return child;
}

static void lead(double end_ms)
{
	static void (*const calls[])(void) = { write_more_than_fits, wait_in_epoll, fork_and_wait };
	for (unsigned round = 0; thread_cpu_ms() < end_ms && access("stop", F_OK); round++) {
		let_signal_in(SIG_UNBLOCK);
		for (const double until_ms = thread_cpu_ms() + 8; thread_cpu_ms() < until_ms;)
			work();
		let_signal_in(SIG_BLOCK);
		calls[round % (sizeof calls / sizeof *calls)]();
	}
}

int main(int argc, char **argv)
{
	leader = getpid();
	at_start = scheduling_of(0);
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (argc != 2 || shared == MAP_FAILED || pipe(pipe_ends))
		errx(2, "usage: storm MS");
	(void)signal(SIGUSR2, SIG_IGN);
	(void)signal(SIGTRAP, on_signal);
	(void)signal(SIGRTMIN, on_signal);
	let_signal_in(SIG_BLOCK);
	start_child(read_slowly);
	pthread_t threads[DUTIES];
	for (size_t i = 0; i < DUTIES; i++)
		if (pthread_create(&threads[i], NULL, repeat, (void *)&duties[i]))
			errx(1, "no thread");
	/* Only now: pthread_create() blocks every signal for a moment, and the kernel does not
	 * discard an ignored signal that the leader blocks. */
	const pid_t sender = start_child(send_signals);

	lead(strtod(argv[1], NULL));

	shared->stop = 1;
	for (size_t i = 0; i < DUTIES; i++)
		pthread_join(threads[i], NULL);
	waitpid(sender, NULL, 0);
	let_signal_in(SIG_UNBLOCK);
	if (caught != shared->sent)
		errx(1, "%u signals were sent, and %u came", shared->sent, caught);
	puts("undisturbed");
	return 0;
}
