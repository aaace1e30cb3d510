#include "testsuite/branches/kinds.h"

__attribute__((noinline)) static void fail(uint32_t state)
{
	if (state & 1)
		throw state >> 1;
	throw static_cast<char>(state);
}

uint32_t throw_and_catch(uint32_t state)
{
	try {
		fail(state);
	} catch (char) {
		return 1;
	} catch (uint32_t value) {
		return value;
	}
	return 0;
}
