/* Repeatable random numbers for sampling (SplitMix64). Any number will do as a first state. */
#pragma once

#include <stdint.h>

/* Scrambles a number, so that seeds which are alike give unrelated states. */
static inline uint64_t op_random_mix(uint64_t value)
{
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

/* At least 0, and less than 1. */
static inline double op_random_fraction(uint64_t *state)
{
	*state += UINT64_C(0x9e3779b97f4a7c15);
	return (double)(uint32_t)(op_random_mix(*state) >> 32) * 0x1p-32;
}
