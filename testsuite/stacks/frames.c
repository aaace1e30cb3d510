/* frames MILLISECONDS WAY...: spends that much CPU time in each way. Most are in frames.s. */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

#define KEPT __attribute__((noinline))

enum {
	TURNS = 1000000
};

void indexed(long turns), on_r13(long turns), in_r11(long turns), in_red_zone(long turns);
void by_branch(long turns), work(long turns);

KEPT void work(long turns)
{
	for (volatile long i = 0; i < turns; i++)
		continue;
}

static KEPT void descend(int levels, long turns)
{
	char room[4000];
	memset(room, levels, sizeof room);
	if (levels)
		descend(levels - 1, turns);
	else
		work(turns);
	__asm__ volatile("" : : "r"(room) : "memory");
}

static KEPT void deep(long turns) /* about 44 KB */
{
	descend(10, turns);
	__asm__ volatile("");
}

static KEPT void deeper(long turns) /* than any copy */
{
	descend(30, turns);
	__asm__ volatile("");
}

static KEPT void sparse(long turns) /* the pages between these are never touched */
{
	volatile char room[50000];
	room[0] = room[sizeof room - 1] = 1;
	work(turns);
	room[0] = 0;
}

static KEPT void coroutine(void)
{
	work(TURNS);
	__asm__ volatile("");
}

static KEPT void switched(long turns)
{
	static char stack[1 << 16];
	ucontext_t back, other;
	getcontext(&other);
	other.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
	other.uc_link = &back;
	makecontext(&other, coroutine, 0);
	swapcontext(&back, &other);
}

#define WAY(name)           \
	{                   \
#name, name \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long turns);
	} ways[] = { WAY(indexed), WAY(on_r13), WAY(in_r11), WAY(in_red_zone), WAY(by_branch),
		     WAY(deep),    WAY(deeper), WAY(sparse), WAY(switched) };
	for (int i = 2; i < argc; i++)
		for (size_t way = 0; way < sizeof ways / sizeof *ways; way++)
			for (const clock_t end = clock() + atol(argv[1]) * 1000;
			     !strcmp(argv[i], ways[way].name) && clock() < end;)
				ways[way].run(TURNS);
	return 0;
}
