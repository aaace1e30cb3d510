/* kinds KIND [SNAPSHOTS]: runs one kind of code for ever. Every branch depends on all that was
 * computed before it, so an emulator that gets one bit wrong soon goes another way. */
#include <fenv.h>
#include <math.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "testsuite/branches/kinds.h"

static volatile uint32_t sink;

static inline __attribute__((always_inline)) uint32_t decide(uint32_t state, uint32_t result)
{
	state = (state ^ result) * 2654435761U + 1;
	state ^= state >> 15;
	if (state & 64)
		sink = state;
	return state;
}

static int compare(const void *a, const void *b)
{
	return *(const uint8_t *)a - *(const uint8_t *)b;
}

static uint32_t integers(uint32_t state)
{
	uint8_t bytes[6];
	for (size_t i = 0; i < sizeof bytes; i++) {
		const uint64_t wide = (uint64_t)state * 0x9e3779b97f4a7c15U;
		switch (state % 7) {
		case 0:
			state = decide(state, (uint32_t)__builtin_clz(state | 1));
			break;
		case 1:
			state = decide(state, (uint32_t)__builtin_ctzll(wide | 1U << 31));
			break;
		case 2:
			state = decide(state, (uint32_t)(wide / (state | 1)));
			break;
		case 3:
			state = decide(state, __builtin_bswap32(state));
			break;
		case 4:
			state = decide(state, (uint32_t)__builtin_popcountll(wide));
			break;
		default:
			state = decide(state, (int32_t)state < -5 ? state << 3 : state >> 2);
		}
		bytes[i] = (uint8_t)state;
	}
	qsort(bytes, sizeof bytes, 1, compare);
	return decide(state, bytes[2]);
}

static uint32_t low_bits(double value)
{
	uint64_t bits;
	memcpy(&bits, &value, sizeof bits);
	return (uint32_t)bits;
}

/* Values stay in registers across the loop, and the rounding is not the default. */
static uint32_t floats(uint32_t state)
{
	static int rounding_set;
	if (!rounding_set)
		rounding_set = !fesetround(FE_UPWARD);
	double x = state;
	float y = 1.5F;
	long double z = 3;
	for (int i = 0; i < 200; i++) {
		x = sqrt(x + state) / 3;
		y = y / 7 + (float)x;
		z = z / 3 + x;
		state = decide(state, low_bits(x) ^ low_bits(y * x) ^ low_bits((double)z));
	}
	return state;
}

typedef uint32_t words __attribute__((vector_size(16)));
typedef uint8_t octets __attribute__((vector_size(16)));

static uint32_t vectors(uint32_t state)
{
	words a = { state, 2, 3, 4 };
	words b = { 5, 6, state, 8 };
	for (int i = 0; i < 200; i++) {
		a = a * b + (words)((octets)a > (octets)b) + state;
		b ^= (a >> 3) + (words)((octets)a - (octets)b);
		state = decide(state, a[1] ^ b[3]);
	}
	return state;
}

struct record {
	uint32_t words[16];
};

static __attribute__((noipa)) void copy_record(struct record *to, const struct record *from)
{
	*to = *from;
}

/* Each round makes its vectors and floats anew, so a burst that starts without them can go on. */
static uint32_t mixed(uint32_t state)
{
	struct record a, b;
	for (size_t i = 0; i < 16; i++)
		a.words[i] = state * (uint32_t)i + (state >> 7);
	copy_record(&b, &a);
	for (size_t i = 0; i < 12; i++)
		state = decide(state, b.words[(state >> 9) % 16]);
	const double x = (state % 1000) / 7.0 + 0.01;
	if (x * x + sqrt(x) > 4000.3)
		state = decide(state, (uint32_t)((float)x * 0.37F));
	return integers(state);
}

static uint32_t rounding(uint32_t state)
{
	static int rounding_set;
	if (!rounding_set)
		rounding_set = !fesetround(FE_UPWARD);
	state = integers(state);
	return decide(state, low_bits(state / 7.0));
}

/* Only what is true of any reading decides a branch. */
static uint32_t clocks(uint32_t state)
{
	struct timespec first, second, spent;
	struct timeval day;
	state = integers(state);
	state = decide(state, (uint32_t)clock_gettime(CLOCK_MONOTONIC, &first));
	clock_gettime(CLOCK_MONOTONIC, &second);
	state = decide(state, (second.tv_sec > first.tv_sec) | (second.tv_nsec >= first.tv_nsec));
	gettimeofday(&day, NULL);
	state = decide(state, day.tv_usec < 1000000 && labs(time(NULL) - day.tv_sec) < 100);
	if (state % 4)
		return state;
	state = decide(state, (uint32_t)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent));
	sink = (uint32_t)spent.tv_nsec + (uint32_t)getppid();
	return state;
}

/* The branch goes by an answer that the emulator does not have. */
static uint32_t secrets(uint32_t state)
{
	struct record a = { { (uint32_t)getpid() } }, b;
	static volatile size_t size = sizeof b;
	for (int i = 0; i < 12; i++)
		state = decide(state, 0);
	memcpy(&b, &a, size);
	return decide(state, b.words[0]);
}

static uint32_t tls(uint32_t state)
{
	static __thread volatile uint32_t own[8];
	own[state % 8] += state;
	return decide(state, own[(state >> 8) % 8]);
}

static uint32_t atomics(uint32_t state)
{
	static _Atomic uint32_t word;
	static _Atomic uint64_t pair;
	uint32_t guess = state & 3;
	state = decide(state, atomic_compare_exchange_strong(&word, &guess, state >> 30));
	state = decide(state, (uint32_t)atomic_fetch_add(&pair, state));
	return decide(state, atomic_exchange(&word, state & 3));
}

static uint32_t place(const void *found, const char *text)
{
	return found ? (uint32_t)((const char *)found - text) : 999;
}

static uint32_t strings(uint32_t state)
{
	static char a[256], b[256];
	const size_t size = state % 60 + 1;
	const int letter = 'a' + (int)(state >> 8) % 20;
	for (size_t i = 0; i < 12; i++)
		a[(state = decide(state, 0)) % 64] = (char)('a' + state % 19);
	a[size] = 0;
	const uint32_t results[] = {
		place(memset(b, letter, size + 9), b),
		(uint32_t)strlen(a) + (uint32_t)strnlen(b, size),
		(uint32_t)(memcmp(a, b, size) < 0),
		place(memchr(a, letter, size), a) + place(memrchr(a, letter, size), a),
		place(strchr(a, letter), a) + place(strchrnul(a, letter), a),
		place(strrchr(a, letter), a) + place(rawmemchr(a, 0), a),
		place(stpcpy(b, a), b) + place(stpncpy(b + 3, a, size / 2), b),
		(uint32_t)(strcmp(a, b) > 0) + (uint32_t)(strncmp(a, b, size / 8) == 0),
		place(mempcpy(b, a, size / 3), b) + place(memmove(b + 1, b, size), b),
		/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.strcpy): they are what is
		   tested */
		(uint32_t)strlen(strcat(strcpy(b + 100, a), a)),
		(uint32_t)strncpy(b, a + 1, size)[size / 2] + (uint32_t)b[size],
	};
	for (size_t i = 0; i < sizeof results / sizeof *results; i++)
		state = decide(state, results[i]);
	return state;
}

static uint32_t text(uint32_t state)
{
	static char a[64], b[256];
	static wchar_t wide[16];
	const size_t size = state % 9 + 1;
	for (size_t i = 0; i < 10; i++) {
		state = decide(state, 0);
		a[i] = "aAbB"[state % 4];
		b[i] = (char)(state % 61 > 8 ? a[i] ^ 0x20 : 0xe9);
		wide[i] = (wchar_t)(state % 7);
	}
	b[10] = 0;
	const wchar_t *found = wcschr(wide, 3);
	const wchar_t *within = wmemchr(wide, 2, size);
	state = decide(state, (uint32_t)strcasecmp(a, b));
	state = decide(state, (uint32_t)strncasecmp(b, a, size));
	state = decide(state, place(strstr(a, a + size), a));
	state = decide(state, (uint32_t)strlen(strncat(b, a, size)));
	state = decide(state, (uint32_t)(wcslen(wide) + 16 * wcsnlen(wide + 1, size)));
	return decide(state,
		      (uint32_t)((found ? found - wide : 99) + (within ? within - wide : 77)));
}

static uint32_t exceptions(uint32_t state)
{
	return decide(state, throw_and_catch(state));
}

static const struct {
	const char *name;
	uint32_t (*step)(uint32_t state);
} kinds[] = {
	{ "mixed", mixed },     { "rounding", rounding }, { "clocks", clocks },
	{ "secrets", secrets }, { "text", text },         { "integers", integers },
	{ "floats", floats },   { "vectors", vectors },   { "tls", tls },
	{ "atomics", atomics }, { "strings", strings },   { "exceptions", exceptions },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 1 && i < sizeof kinds / sizeof *kinds; i++) {
		if (strcmp(argv[1], kinds[i].name) != 0)
			continue;
		uint32_t state = kinds[i].step(1);
		if (argc > 2)
			take_snapshots((int)strtol(argv[2], NULL, 10));
		else
			close(STDOUT_FILENO); /* to say that it is under way */
		for (;;)
			state = kinds[i].step(state);
	}
	return 2;
}
