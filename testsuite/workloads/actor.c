/* Does what its arguments say, in order, to give a profiler something to follow. Built with
 * -DSPIN=name, its busy function has that name; built -shared, it is a library for `open`.
 *
 *	spin MS		spend CPU time in SPIN
 *	name TEXT	rename the thread
 *	touch FILE	make the file
 *	await FILE	wait until it exists
 *	fork N MS	N children spin, two at a time
 *	exec PROGRAM...	run it, with the rest of the arguments
 *	open LIBRARY MS	load, print the address, spin there, unload
 *	relay LIBRARY N	N times: load on one CPU, and spin there at once on another
 *	retire		go on in a second thread, and end the first
 *	clock MS	read the clock, which is in the vDSO
 *	syscalls MS	spend CPU time in the kernel
 *	generated MS	spin in anonymous memory
 *	moved MS	spin in memory that was moved with no word from the kernel */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

#ifndef SPIN
#define SPIN spin
#endif

typedef void spin_fn(double ms);

static __attribute__((noinline)) void SPIN(double ms)
{
	spin_for(ms);
}

spin_fn *const library_spin = SPIN;

static void check(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static void fork_children(double count, double ms)
{
	for (int i = 0; i < count; i++) {
		if (!fork()) {
			SPIN(ms);
			_exit(0);
		}
		if (i)
			wait(NULL);
	}
	wait(NULL);
}

static spin_fn *load(const char *path, void **library)
{
	*library = dlopen(path, RTLD_NOW);
	check(*library != NULL, path);
	return *(spin_fn **)dlsym(*library, "library_spin");
}

static void spin_in_library(const char *path, double ms)
{
	void *library;
	spin_fn *function = load(path, &library);
	printf("%p\n", (void *)function);
	function(ms);
	dlclose(library);
}

/* Moves the thread to the first or the last CPU that it may use. */
static void pin(const cpu_set_t *allowed, int last)
{
	cpu_set_t one;
	for (int i = 0; i < CPU_SETSIZE; i++) {
		const int cpu = last ? i : CPU_SETSIZE - 1 - i;
		if (CPU_ISSET(cpu, allowed)) {
			CPU_ZERO(&one);
			CPU_SET(cpu, &one);
		}
	}
	sched_setaffinity(0, sizeof one, &one);
}

static struct {
	cpu_set_t allowed;
	sem_t loaded, spun;
	spin_fn *function;
} relay;

/* The spinner takes the first CPU, whose ring is read before the loader's. */
static void *spin_when_loaded(void *unused)
{
	pin(&relay.allowed, 0);
	while (!sem_wait(&relay.loaded)) {
		relay.function(4);
		sem_post(&relay.spun);
	}
	return unused;
}

static void load_for_another_cpu(const char *path, double rounds)
{
	pthread_t spinner;
	sched_getaffinity(0, sizeof relay.allowed, &relay.allowed);
	sem_init(&relay.loaded, 0, 0);
	sem_init(&relay.spun, 0, 0);
	pthread_create(&spinner, NULL, spin_when_loaded, NULL);
	pin(&relay.allowed, 1);
	for (int i = 0; i < rounds; i++) {
		void *library;
		relay.function = load(path, &library);
		sem_post(&relay.loaded);
		sem_wait(&relay.spun);
		dlclose(library);
		/* Takes the address, so that the next round gets a new one. */
		void *page =
			(char *)relay.function - ((size_t)relay.function & (getpagesize() - 1));
		check(mmap(page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
			      page,
		      "mmap");
	}
}

static void read_clock(double ms)
{
	struct timespec now;
	for (const double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

static void read_zeroes(double ms)
{
	static char zeroes[1 << 20];
	const int fd = open("/dev/zero", O_RDONLY);
	for (const double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)
		check(read(fd, zeroes, sizeof zeroes) > 0, "read");
}

/* Calls nothing and has no data, so it runs wherever it is copied. */
static __attribute__((noinline, aligned(64))) void count_down(unsigned left)
{
	while (left--)
		__asm__ volatile("" : "+r"(left));
}

static void spin_in_a_copy(double ms, int move)
{
	const size_t page = getpagesize();
	char *spare = mmap(NULL, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *code = mmap(NULL, page, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(code != MAP_FAILED, "mmap");
	memcpy(code, (const void *)count_down, 64);
	if (move)
		code = mremap(code, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, spare);
	__builtin___clear_cache(code, code + 64);
	for (const double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)
		((void (*)(unsigned))code)(200000);
}

static void *act(void *script);

static pthread_t first_thread;

static void *act_alone(void *script)
{
	pthread_join(first_thread, NULL);
	return act(script);
}

static void *act(void *script)
{
	for (char **word = script; *word; word += 2) {
		const char *verb = word[0];
		if (!strcmp(verb, "retire")) {
			pthread_t second;
			first_thread = pthread_self();
			pthread_create(&second, NULL, act_alone, word + 1);
			pthread_exit(NULL);
		}
		const double number = strtod(word[1], NULL);
		if (!strcmp(verb, "spin"))
			SPIN(number);
		else if (!strcmp(verb, "name"))
			check(!prctl(PR_SET_NAME, word[1]), "prctl");
		else if (!strcmp(verb, "touch"))
			close(creat(word[1], 0644));
		else if (!strcmp(verb, "await"))
			while (access(word[1], F_OK))
				usleep(5000);
		else if (!strcmp(verb, "exec"))
			check(!execv(word[1], word + 1), word[1]);
		else if (!strcmp(verb, "clock"))
			read_clock(number);
		else if (!strcmp(verb, "syscalls"))
			read_zeroes(number);
		else if (!strcmp(verb, "generated") || !strcmp(verb, "moved"))
			spin_in_a_copy(number, verb[0] == 'm');
		else {
			const double second = strtod(word[2], NULL);
			if (!strcmp(verb, "fork"))
				fork_children(number, second);
			else if (!strcmp(verb, "open"))
				spin_in_library(word[1], second);
			else
				load_for_another_cpu(word[1], second);
			word++;
		}
	}
	exit(0);
}

int main(int argc, char **argv)
{
	return argc < 2 || act(argv + 1);
}
