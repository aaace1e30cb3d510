// What C++ adds to branchy.c: mangled names, templates, virtual calls, destructors and exceptions.
#include <cstdio>

namespace branchy
{
volatile unsigned sink;

struct Shape {
	virtual unsigned turn(unsigned state) const = 0;
};

template <unsigned Factor> struct Scaled : Shape {
	unsigned turn(unsigned state) const override
	{
		if (state & Factor << 8)
			sink = state;
		return state * Factor + 1;
	}
};

struct Guard {
	~Guard()
	{
		sink = sink + 1;
	}
};

static __attribute__((noinline)) void check(unsigned turn)
{
	if (turn % 100 == 99)
		throw turn;
}

__attribute__((noinline)) unsigned work(const Shape *const volatile *shapes, unsigned turns)
{
	unsigned state = 1;
	for (unsigned i = 0; i < turns; i++) {
		try {
			const Guard guard;
			check(i);
			state = shapes[i % 4 == 0]->turn(state);
		} catch (unsigned thrown) {
			state += thrown;
		}
	}
	return state;
}
} // namespace branchy

int main(int argc, char **)
{
	const branchy::Scaled<5> often;
	const branchy::Scaled<33> seldom;
	const branchy::Shape *const volatile shapes[] = { &often, &seldom };
	std::printf("%u\n", branchy::work(shapes, 200 * static_cast<unsigned>(argc)));
}
