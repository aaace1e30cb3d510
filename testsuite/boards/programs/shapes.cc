// A C++ program that spends 3:1 in itself and, built with -DLIBRARY, in a shared library.
#include "testsuite/workloads/spin.h"

#ifndef SCALE
#define SCALE 3
#endif

namespace shapes
{
void measure(double ms);

#ifdef LIBRARY
void measure(double ms)
{
	spin_for(ms);
}
#else
template <typename Unit> struct Mesh {
	__attribute__((noinline)) static void refine(Unit ms)
	{
		spin_for(ms * SCALE);
	}
};
#endif
} // namespace shapes

#ifndef LIBRARY
int main()
{
	shapes::Mesh<int>::refine(150);
	shapes::measure(150);
}
#endif
