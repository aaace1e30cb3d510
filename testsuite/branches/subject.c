/* subject HABIT MS: a program with one habit that tries running ahead, for that much CPU time. */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

#define APART __attribute__((noipa))

static double end_ms;
static volatile unsigned sink;

static inline __attribute__((always_inline)) void count_to(unsigned limit)
{
	for (unsigned i = 0; i < limit; i++)
		sink += i;
}

/* These fail with EINTR at any signal or stop, whatever SA_RESTART says. */
static void waits(void)
{
	const int poller = epoll_create1(0);
	sigset_t none;
	sigemptyset(&none);
	for (unsigned round = 0; thread_cpu_ms() < end_ms; round++) {
		count_to(round % 2 ? 100 : 100000);
		struct epoll_event event;
		if (round % 64 ? sigtimedwait(&none, NULL, &(struct timespec){ 0, 1000 }) &&
					 errno != EAGAIN
			       : epoll_wait(poller, &event, 1, 1))
			err(1, "waiting");
	}
}

/* The kernel throws such a signal away, unless the thread is traced. */
static void have_sent(int number)
{
	const pid_t self = getpid();
	if (fork())
		return;
	while (getppid() == self && !kill(self, number))
		usleep(2000);
	_exit(0);
}

static void pestered(void)
{
	have_sent(SIGWINCH);
	waits();
}

static void sleep_in_epoll(int poller, int ms)
{
	struct epoll_event event;
	if (epoll_wait(poller, &event, 1, ms) < 0)
		err(1, "waiting");
}

static volatile unsigned coin;

static void *toss(void *unused)
{
	for (;; usleep(50))
		coin++;
	return unused;
}

/* Its next call is often not the one that the emulator came to. */
static void wavers(void)
{
	const int poller = epoll_create1(0);
	pthread_t thread;
	if (pthread_create(&thread, NULL, toss, NULL))
		errx(1, "no thread");
	while (thread_cpu_ms() < end_ms)
		for (unsigned seen = coin, round = 0; round < 2000; round++) {
			count_to(300);
			if (coin - seen < 4) {
				close(-1);
			} else {
				sleep_in_epoll(poller, 1);
				seen = coin;
			}
		}
}

static volatile sig_atomic_t urgent, queued;
static int acknowledgements[2];

static void on_signal(int number)
{
	urgent += number == SIGURG;
	queued += number != SIGURG;
	if (number == SIGURG && write(acknowledgements[1], "", 1) != 1)
		_exit(1);
}

/* Each SIGURG is awaited, so that none can merge with the next. */
static void signals(void)
{
	const int rounds = (int)end_ms;
	char byte;
	if (pipe(acknowledgements) || signal(SIGURG, on_signal) || signal(SIGRTMIN, on_signal))
		err(1, "preparing");
	if (!fork()) {
		close(acknowledgements[1]);
		for (int i = 0; i < rounds; i++)
			if (usleep(300) || kill(getppid(), SIGRTMIN) || kill(getppid(), SIGURG) ||
			    read(acknowledgements[0], &byte, 1) != 1)
				_exit(1);
		_exit(0);
	}
	while (!waitpid(-1, NULL, WNOHANG) || thread_cpu_ms() < end_ms)
		count_to(100000);
	printf("%d urgent, %d queued\n", urgent, queued);
}

static void jobs(void)
{
	int status;
	const pid_t job = fork();
	if (!job) {
		spin_until(end_ms);
		_exit(3);
	}
	do {
		usleep(3000);
		if (kill(job, SIGSTOP) || waitpid(job, &status, WUNTRACED) != job)
			err(1, "stopping");
		if (WIFSTOPPED(status) &&
		    (kill(job, SIGCONT) || waitpid(job, &status, WCONTINUED) != job ||
		     WIFSTOPPED(status)))
			errx(1, "the job did not continue");
	} while (WIFCONTINUED(status));
	printf("the job ended with %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -1);
}

APART static void *in_thread(void *unused)
{
	spin_for(end_ms / 3);
	return unused;
}

APART static void in_child(void)
{
	spin_for(end_ms / 3);
}

static void family(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL))
		errx(1, "no thread");
	if (!fork()) {
		in_child();
		_exit(0);
	}
	wait(NULL);
	void *library = dlopen("./libsplit.so", RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
	((void (*)(double))dlsym(library, "in_library"))(end_ms / 3);
}

APART static void before_call(void)
{
	count_to(150);
}

APART static void after_call(void)
{
	count_to(150);
}

static void calls(void)
{
	while (thread_cpu_ms() < end_ms)
		for (int i = 0; i < 1000; i++) {
			before_call();
			sink += (unsigned)close(-1); /* only the kernel knows the answer */
			after_call();
		}
}

/* As a switch does whose first case follows its jump. */
APART static void jumps_to_next(void)
{
#ifdef __x86_64__
	__asm__ volatile("lea 1f(%%rip), %%rax; jmp *%%rax; 1:" ::: "rax");
#elif defined __aarch64__
	__asm__ volatile("adr x9, 1f; br x9; 1:" ::: "x9");
#endif
}

static void hops(void)
{
	while (thread_cpu_ms() < end_ms)
		for (int i = 0; i < 100000; i++)
			jumps_to_next();
}

/* The one mapping of a driver's that any machine has. */
static void device(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof attr,
					.exclude_kernel = 1 };
	const int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	const volatile unsigned *page =
		mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		err(1, "mapping");
	while (thread_cpu_ms() < end_ms)
		for (int i = 0; i < 100000; i++)
			sink += *page;
}

static void *raise_flag(void *clock)
{
	struct timespec used = { 0 };
	while (!clock_gettime(*(clockid_t *)clock, &used) &&
	       (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6 < end_ms)
		usleep(10000);
	sink = 1;
	return NULL;
}

static void spins(void)
{
	clockid_t clock;
	pthread_t thread;
	if (pthread_getcpuclockid(pthread_self(), &clock) ||
	    pthread_create(&thread, NULL, raise_flag, &clock))
		errx(1, "no thread");
	while (!sink)
		;
	pthread_join(thread, NULL);
}

static void blocks(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	spin_until(end_ms);
	sigpending(&all);
	printf("%s pending\n", sigisemptyset(&all) ? "none" : "some");
}

/* Every signal is blocked, except within the call that waits. */
static void work_between_waits(void (*wait_for)(const sigset_t *all))
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	while (thread_cpu_ms() < end_ms) {
		spin_for(1);
		wait_for(&all);
	}
}

static void take_any_signal(const sigset_t *all)
{
	urgent += sigtimedwait(all, NULL, &(struct timespec){ 0, 5000000 }) > 0;
}

static void accepts(void)
{
	work_between_waits(take_any_signal);
	printf("%d\n", urgent);
}

static void poll_unmasked(const sigset_t *all)
{
	(void)all;
	const int poller = epoll_create1(0);
	struct epoll_event event;
	sigset_t none;
	sigemptyset(&none);
	if (epoll_pwait(poller, &event, 1, 2, &none) || close(poller))
		err(1, "waiting");
}

static void unmasks(void)
{
	work_between_waits(poll_unmasked);
}

/* The reader sends an ignored signal in the midst of each write. */
static void writes(void)
{
	static char bytes[1 << 17];
	int ends[2];
	unsigned cut_short = 0;
	if (pipe(ends))
		err(1, "preparing");
	if (!fork()) {
		close(ends[1]);
		while (read(ends[0], bytes, sizeof bytes / 4) > 0 && !kill(getppid(), SIGWINCH))
			usleep(100);
		_exit(0);
	}
	while (thread_cpu_ms() < end_ms) {
		count_to(100000);
		cut_short += write(ends[1], bytes, sizeof bytes) != sizeof bytes;
	}
	printf("%u\n", cut_short);
}

static void *run_next_round(void *unused)
{
	char rounds[16];
	(void)snprintf(rounds, sizeof rounds, "%.0f", end_ms - 1);
	spin_for(2);
	execl("/proc/self/exe", "subject", "execs", rounds, NULL);
	err(1, "starting again");
	return unused;
}

/* Each exec kills the first thread, wherever it is. MS counts the rounds. */
static void execs(void)
{
	pthread_t thread;
	if (end_ms > 0 && pthread_create(&thread, NULL, run_next_round, NULL))
		errx(1, "no thread");
	while (end_ms > 0)
		count_to(1000);
}

/* Only a copy that is out of date, or wrong, gets here. */
APART static void never(void)
{
	sink = 0;
}

APART static void expect_same(unsigned a, unsigned b)
{
	if (a != b)
		never();
}

static void seals(void)
{
	const size_t size = (size_t)getpagesize();
	volatile unsigned *sealed =
		mmap(NULL, size, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
	for (unsigned round = 0; thread_cpu_ms() < end_ms; round++) {
		if (mprotect((void *)sealed, size, PROT_READ | PROT_WRITE))
			err(1, "unsealing");
		*sealed = round;
		mprotect((void *)sealed, size, PROT_READ);
		for (int i = 0; i < 3000000; i++)
			expect_same(*sealed, round);
	}
}

/* A page that is copied after the thread has gone on holds a later round than the registers. */
static void sweeps(void)
{
	static volatile unsigned pages[2000][1024];
	for (unsigned round = 0; round % 64 || thread_cpu_ms() < end_ms; round++)
		for (size_t i = 0; i < sizeof pages / sizeof *pages; i++) {
			count_to(10);
			expect_same(pages[i][0], round);
			pages[i][0] = round + 1;
		}
}

/* A child keeps sending the thread to another CPU, as idle CPUs would take it on a quiet machine.
 */
static void wanders(void)
{
	const pid_t self = getpid();
	cpu_set_t all;
	if (sched_getaffinity(0, sizeof all, &all))
		err(1, "reading the affinity");
	if (fork()) {
		sweeps();
		return;
	}
	/* Above the helper, which may hold this CPU. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 3 });
	for (size_t cpu = 0; getppid() == self; cpu = (cpu + 1) % CPU_SETSIZE) {
		cpu_set_t one;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		if (CPU_ISSET(cpu, &all) && !sched_setaffinity(self, sizeof one, &one) &&
		    !sched_setaffinity(self, sizeof all, &all))
			usleep(1500);
	}
	_exit(0);
}

static int faults;
static volatile unsigned foreign_faults;

static void *serve_faults(void *unused)
{
	for (struct uffd_msg fault; read(faults, &fault, sizeof fault) == sizeof fault;) {
		foreign_faults += fault.arg.pagefault.feat.ptid != (unsigned)getpid();
		static _Alignas(1 << 16) unsigned ones[1 << 14] = { 1 };
		struct uffdio_copy copy = { .dst = fault.arg.pagefault.address,
					    .src = (uintptr_t)ones,
					    .len = (unsigned)getpagesize() };
		ioctl(faults, UFFDIO_COPY, &copy);
	}
	return unused;
}

/* It supplies a page itself at each first touch, and so learns who touched it. */
static void pages_itself(void)
{
	const size_t size = (size_t)getpagesize();
	volatile unsigned *page =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_THREAD_ID };
	struct uffdio_register range = { .range = { (uintptr_t)page, size },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	pthread_t thread;
	faults = (int)syscall(SYS_userfaultfd, 0);
	if (ioctl(faults, UFFDIO_API, &api) || ioctl(faults, UFFDIO_REGISTER, &range) ||
	    pthread_create(&thread, NULL, serve_faults, NULL)) {
		puts("no userfaultfd");
		return;
	}
	while (thread_cpu_ms() < end_ms) {
		madvise((void *)page, size, MADV_DONTNEED);
		for (unsigned i = 0; i < 3000; i++)
			expect_same(i, i);
		expect_same(*page, 1);
	}
	printf("%u\n", foreign_faults);
}

/* Each version has the last one's inode, size and address. */
static void reloads(void)
{
	for (unsigned round = 0; thread_cpu_ms() < end_ms; round++) {
		const int from = open(round % 2 ? "version1.so" : "version0.so", O_RDONLY);
		const int to = open("plugin.so", O_WRONLY | O_CREAT | O_TRUNC, 0755);
		if (sendfile(to, from, NULL, 1 << 20) <= 0 || close(from) || close(to))
			err(1, "copying");
		void *library = dlopen("./plugin.so", RTLD_NOW);
		if (!library)
			errx(1, "%s", dlerror());
		unsigned (*version)(void) = dlsym(library, "version");
		for (int i = 0; i < 10000000; i++)
			expect_same(version(), round % 2);
		dlclose(library);
	}
}

/* As a ring buffer is mapped twice, so that it never wraps. */
static void mirrors(void)
{
	const int fd = memfd_create("ring", 0);
	const size_t size = (size_t)getpagesize();
	volatile unsigned *one = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	const volatile unsigned *other = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (ftruncate(fd, (off_t)size))
		err(1, "sizing");
	while (thread_cpu_ms() < end_ms)
		for (unsigned i = 0; i < 100000; i++) {
			count_to(20);
			*one = i;
			expect_same(*other, i);
		}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} habits[] = {
		{ "pestered", pestered }, { "waits", waits },     { "signals", signals },
		{ "jobs", jobs },         { "family", family },   { "calls", calls },
		{ "device", device },     { "spins", spins },     { "blocks", blocks },
		{ "sweeps", sweeps },     { "wanders", wanders }, { "hops", hops },
		{ "writes", writes },     { "execs", execs },     { "accepts", accepts },
		{ "unmasks", unmasks },   { "seals", seals },     { "reloads", reloads },
		{ "mirrors", mirrors },   { "wavers", wavers },   { "pages", pages_itself }
	};
	for (size_t i = 0; argc == 3 && i < sizeof habits / sizeof *habits; i++)
		if (!strcmp(argv[1], habits[i].name)) {
			end_ms = strtod(argv[2], NULL);
			habits[i].run();
			return 7;
		}
	return 2;
}
