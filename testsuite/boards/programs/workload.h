/* The two functions whose shares the board tests measure. light() has a file of its own, so that
 * it can be built as a library. */
#pragma once

/* The same loop twice, so that equal rounds take equal time. */
void heavy(unsigned rounds);
void light(unsigned rounds);

static inline __attribute__((always_inline)) void spin(unsigned rounds)
{
	for (unsigned i = 0; i < rounds; i++)
		__asm__ volatile("nop; nop; nop; nop; nop; nop; nop; nop");
}
