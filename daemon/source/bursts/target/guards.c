#include "daemon/source/bursts/target/guards.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "daemon/source/bursts/protocol.h"
#include "libop/base/clock.h"
#include "libop/perf/kernel.h"

#define NO_CPU UINT32_MAX

enum {
	STACK_BYTES = 256 << 10
};

struct guard {
	struct op_guards *all;
	uint32_t cpu;
	pthread_t thread;
	pid_t tid; /* 0 if it could not become real-time on its CPU */
	int event; /* a descriptor, or -1 */
};

struct op_guards {
	sem_t started;
	atomic_bool ending;
	_Atomic uint64_t deadline_ns;
	_Atomic uint32_t kept_cpu; /* the latest that the thread came to */
	pid_t assigned;
	size_t count;
	struct guard items[];
};

static sigset_t wake_signal(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGIO);
	return set;
}

static bool become_real_time(uint32_t cpu)
{
	const struct sched_param priority = { .sched_priority = OP_BRANCHES_PRIORITY - 1 };
	cpu_set_t only;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	return !sched_setaffinity(0, sizeof only, &only) &&
	       !syscall(SYS_sched_setscheduler, 0, SCHED_FIFO, &priority);
}

static void *run_guard(void *self)
{
	struct guard *guard = self;
	struct op_guards *all = guard->all;
	const sigset_t wake = wake_signal();
	guard->tid = become_real_time(guard->cpu) ? (pid_t)syscall(SYS_gettid) : 0;
	sem_post(&all->started);
	while (!all->ending) {
		if (sigwaitinfo(&wake, NULL) < 0)
			continue;
		all->kept_cpu = guard->cpu;
		while (all->kept_cpu == guard->cpu &&
		       op_clock_ns(CLOCK_MONOTONIC) < all->deadline_ns)
			sched_yield(); /* only to the emulator, should that be here */
		op_guards_relieve(all, guard->cpu);
	}
	return NULL;
}

static void add_guard(struct op_guards *guards, uint32_t cpu)
{
	struct guard *guard = &guards->items[guards->count];
	*guard = (struct guard){ .all = guards, .cpu = cpu, .event = -1 };
	pthread_attr_t attributes;
	if (pthread_attr_init(&attributes))
		return;
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	if (!pthread_create(&guard->thread, &attributes, run_guard, guard)) {
		while (sem_wait(&guards->started))
			;
		guards->count++;
	}
	pthread_attr_destroy(&attributes);
}

struct op_guards *op_guards_new(void)
{
	/* We may have been started on fewer CPUs than we are allowed. */
	cpu_set_t cpus;
	memset(&cpus, 0xff, sizeof cpus);
	sched_setaffinity(0, sizeof cpus, &cpus);
	if (sched_getaffinity(0, sizeof cpus, &cpus) || CPU_COUNT(&cpus) < 2)
		return NULL;
	struct op_guards *guards =
		calloc(1, sizeof *guards + (size_t)CPU_COUNT(&cpus) * sizeof *guards->items);
	if (!guards)
		return NULL;
	sem_init(&guards->started, 0, 0);
	guards->kept_cpu = NO_CPU;
	const sigset_t wake = wake_signal();
	pthread_sigmask(SIG_BLOCK, &wake, NULL);
	for (uint32_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus))
			add_guard(guards, cpu);
	return guards;
}

void op_guards_free(struct op_guards *guards)
{
	if (!guards)
		return;
	op_guards_assign(guards, 0);
	guards->deadline_ns = 0;
	guards->ending = true;
	for (size_t i = 0; i < guards->count; i++) {
		pthread_kill(guards->items[i].thread, SIGIO);
		pthread_join(guards->items[i].thread, NULL);
	}
	sem_destroy(&guards->started);
	free(guards);
}

/* The event fires when the thread first runs on the guard's CPU after a migration. Its signal goes
 * to the guard, never to the thread. */
static int open_event(const struct guard *guard, pid_t tid)
{
	const struct op_perf_attr attr = { .type = OP_PERF_TYPE_SOFTWARE,
					   .config = OP_PERF_SW_CPU_MIGRATIONS,
					   .sample_period = 1 };
	const struct f_owner_ex owner = { F_OWNER_TID, guard->tid };
	OP_AUTO_CLOSE int fd = op_perf_real_kernel.open(&attr, tid, (int)guard->cpu, -1);
	return fd < 0 || fcntl(fd, F_SETOWN_EX, &owner) || fcntl(fd, F_SETFL, O_ASYNC)
		       ? -1
		       : op_move_fd(&fd);
}

void op_guards_assign(struct op_guards *guards, pid_t tid)
{
	if (!guards || guards->assigned == tid)
		return;
	guards->assigned = tid;
	cpu_set_t cpus;
	const bool roams = tid && !sched_getaffinity(tid, sizeof cpus, &cpus);
	for (size_t i = 0; i < guards->count; i++) {
		struct guard *guard = &guards->items[i];
		if (guard->event >= 0)
			close(op_move_fd(&guard->event));
		if (roams && guard->tid && CPU_ISSET(guard->cpu, &cpus))
			guard->event = open_event(guard, tid);
	}
}

void op_guards_set_deadline(struct op_guards *guards, uint64_t deadline_ns)
{
	if (guards)
		guards->deadline_ns = deadline_ns;
}

bool op_guards_keep(const struct op_guards *guards, uint32_t cpu)
{
	return guards && guards->kept_cpu == cpu;
}

void op_guards_relieve(struct op_guards *guards, uint32_t cpu)
{
	if (guards)
		atomic_compare_exchange_strong(&guards->kept_cpu, &cpu, NO_CPU);
}
