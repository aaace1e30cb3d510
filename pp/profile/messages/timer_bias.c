/* A timer cannot interrupt code that runs with interrupts off. The sample is taken when they are
 * enabled again, so the function that enables them looks hot, and is not. This note says so. */
#include "pp/profile/messages/warnings.h"

enum {
	LEAST_SAMPLES = 10,
	LEAST_PERCENT = 2,
};

static bool enables_interrupts(const char *name)
{
	static const char *const parts[] = { "_unlock_irq",      "local_irq_restore",
					     "local_irq_enable", "__do_softirq",
					     "handle_softirqs",  "finish_task_switch" };
	for (size_t i = 0; i < OP_COUNT_OF(parts); i++)
		if (strstr(name, parts[i]))
			return true;
	return false;
}

struct op_error *op_warn_of_timer_bias(const struct op_profile *profile)
{
	const struct op_saved_symbol *last = NULL;
	bool last_enables = false;
	const char *example = NULL;
	uint64_t hottest = 0;
	uint64_t piled = 0;
	uint64_t timed = 0;
	OP_VEC_EACH(count, &profile->counts) {
		const enum op_sampling sampling =
			profile->contexts.items[count->key.context].event->sampling;
		if (sampling != OP_SAMPLING_TIMER && sampling != OP_SAMPLING_TIMER_LED)
			continue;
		timed += count->tally.samples;
		const struct op_image *image = op_profile_image(profile, count->key.image);
		if (image->kind != OP_IMAGE_KERNEL)
			continue;
		const struct op_saved_symbol *symbol = op_image_symbol_at(image, count->key.offset);
		if (!symbol)
			continue;
		if (symbol != last)
			last_enables = enables_interrupts(symbol->name);
		last = symbol;
		piled += last_enables ? count->tally.samples : 0;
		if (last_enables && count->tally.samples > hottest) {
			hottest = count->tally.samples;
			example = symbol->name;
		}
	}
	if (piled < LEAST_SAMPLES || (double)piled * 100 < (double)timed * LEAST_PERCENT)
		return NULL;
	return op_profile_warn(
		profile,
		"Note: %.1f%% of the timer's samples fell where the kernel enables "
		"interrupts again, as in %s. A timer cannot fire while they are off, "
		"so that time was spent in the code before; a call graph shows which.",
		100.0 * (double)piled / (double)timed, example);
}
