#include "libop/events/pfm.h"

#ifdef HAVE_PFM

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <strings.h>

#include "libop/base/buffer.h"
#include "libop/base/text.h"

#define FUNCTIONS(X)             \
	X(initialize)            \
	X(get_pmu_info)          \
	X(get_event_next)        \
	X(get_event_info)        \
	X(get_event_attr_info)   \
	X(get_os_event_encoding) \
	X(strerror)

/* Filled in by op_pfm_list(), which is where every event comes from. */
#define DECLARE(name) __typeof__(pfm_##name) *(name);
static struct {
	FUNCTIONS(DECLARE)
} pfm;

#ifdef OP_PFM_SONAME

/* Relocating the shared library's tables takes over 2 MiB and a millisecond, which the recorder
 * and each of its workers would pay even where no event comes from them. */
static struct op_error *load(void)
{
	void *library = dlopen(OP_PFM_SONAME, RTLD_LAZY);
	bool whole = library;
#define FIND(name) whole = whole && (pfm.name = dlsym(library, "pfm_" #name));
	FUNCTIONS(FIND)
	if (whole)
		return NULL;
	return op_error_suggest(op_error_new("cannot load this CPU's events: %s", dlerror()),
				"install libpfm4, or use a generic or raw event");
}

#else

static struct op_error *load(void)
{
#define FIND(name) pfm.name = pfm_##name;
	FUNCTIONS(FIND)
	return NULL;
}

#endif

static struct op_error *list_pmu(const pfm_pmu_info_t *pmu, op_pfm_event_list *events)
{
	for (int index = pmu->first_event; index != -1; index = pfm.get_event_next(index)) {
		pfm_event_info_t info = { .size = sizeof info };
		if (pfm.get_event_info(index, PFM_OS_PERF_EVENT, &info) == PFM_SUCCESS)
			OP_TRY(op_vec_push(events, (struct op_pfm_event){ info.name, info.desc,
									  info.code, index }));
	}
	return NULL;
}

/* The model's own PMU goes first: x86 also has an architectural one, with some of its names. */
struct op_error *op_pfm_list(op_pfm_event_list *events)
{
	OP_TRY(load());
	if (pfm.initialize() != PFM_SUCCESS)
		return NULL;
	for (unsigned pass = 0; pass < 2 && !events->count; pass++) {
		for (unsigned id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
			pfm_pmu_info_t pmu = { .size = sizeof pmu };
			if (pfm.get_pmu_info((pfm_pmu_t)id, &pmu) == PFM_SUCCESS &&
			    pmu.is_present && pmu.type == PFM_PMU_TYPE_CORE &&
			    (pass || id != PFM_PMU_INTEL_X86_ARCH))
				OP_TRY(list_pmu(&pmu, events));
		}
	}
	return NULL;
}

struct op_error *op_pfm_masks(const struct op_pfm_event *event, op_pfm_mask_list *masks)
{
	pfm_event_attr_info_t info = { .size = sizeof info };
	for (int i = 0;
	     pfm.get_event_attr_info(event->index, i, PFM_OS_PERF_EVENT, &info) == PFM_SUCCESS; i++)
		if (info.type == PFM_ATTR_UMASK)
			OP_TRY(op_vec_push(masks, (struct op_pfm_mask){ info.name, info.desc,
									info.code, info.is_dfl }));
	return NULL;
}

/* The masks chosen so far, as libpfm4 wants them written. */
struct choice {
	op_pfm_mask_list masks;
	struct op_buffer text;
	struct op_pfm_encoding encoding;
};

static void choice_release(struct choice *choice)
{
	op_vec_release(&choice->masks);
	op_buffer_release(&choice->text);
}

static void choose(struct choice *choice, const struct op_pfm_mask *mask)
{
	op_buffer_printf(&choice->text, ":%s", mask->name);
	choice->encoding.mask_description = choice->encoding.unit_mask ? "" : mask->description;
	choice->encoding.unit_mask |= mask->value;
}

/* 0 is the default; then a mask with that value; then one-bit masks that add up to it. */
static bool choose_by_value(struct choice *choice, uint64_t value)
{
	bool has_default = false;
	OP_VEC_EACH(mask, &choice->masks) {
		if (!value && mask->is_default) {
			choose(choice, mask);
			has_default = true;
		}
	}
	if (has_default || !choice->masks.count)
		return !value;
	OP_VEC_EACH(mask, &choice->masks) {
		if (mask->value == value) {
			choose(choice, mask);
			return true;
		}
	}
	OP_VEC_EACH(mask, &choice->masks)
		if (__builtin_popcountll(mask->value) == 1 &&
		    (mask->value & value & ~choice->encoding.unit_mask))
			choose(choice, mask);
	return value && choice->encoding.unit_mask == value;
}

static bool choose_by_names(struct choice *choice, const char *names)
{
	for (const char *at = names; *at; at += *at == '+') {
		const size_t length = strcspn(at, "+");
		const struct op_pfm_mask *found = NULL;
		OP_VEC_EACH(mask, &choice->masks)
			if (strlen(mask->name) == length && !strncasecmp(mask->name, at, length))
				found = mask;
		if (!found)
			return false;
		choose(choice, found);
		at += length;
	}
	return true;
}

static struct op_error *suggest_masks(struct op_error *err, const op_pfm_mask_list *masks)
{
	if (!masks->count)
		return op_error_suggest(err, "it has no unit masks: write 0");
	OP_LOCAL(op_buffer) names = { 0 };
	OP_VEC_EACH(mask, masks)
		op_buffer_printf(&names, " %s", mask->name);
	return op_error_suggest(err, "choose from:%s", op_buffer_text(&names));
}

struct op_error *op_pfm_encode(const struct op_pfm_event *event, const char *mask,
			       struct op_pfm_encoding *out)
{
	OP_LOCAL(choice) choice = { .encoding.mask_description = "" };
	OP_TRY(op_pfm_masks(event, &choice.masks));
	pfm_event_info_t info = { .size = sizeof info };
	pfm_pmu_info_t pmu = { .size = sizeof pmu };
	if (pfm.get_event_info(event->index, PFM_OS_PERF_EVENT, &info) == PFM_SUCCESS &&
	    pfm.get_pmu_info(info.pmu, &pmu) == PFM_SUCCESS)
		op_buffer_printf(&choice.text, "%s::", pmu.name);
	op_buffer_printf(&choice.text, "%s", event->name);

	uint64_t value = 1;
	if (op_text_to_u64(mask, 0, &value) ? !choose_by_value(&choice, value)
					    : !choose_by_names(&choice, mask))
		return suggest_masks(
			value ? op_error_new("Invalid unit mask %s for event %s", mask, event->name)
			      : op_error_new("event %s needs a unit mask", event->name),
			&choice.masks);
	OP_TRY(op_buffer_check(&choice.text));

	struct perf_event_attr attr = { .size = sizeof attr };
	pfm_perf_encode_arg_t argument = { .attr = &attr, .size = sizeof argument };
	const int status = pfm.get_os_event_encoding(
		op_buffer_text(&choice.text), PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &argument);
	if (status != PFM_SUCCESS)
		return suggest_masks(op_error_new("libpfm4 cannot encode %s: %s",
						  op_buffer_text(&choice.text),
						  pfm.strerror(status)),
				     &choice.masks);
	*out = choice.encoding;
	out->type = attr.type;
	out->config = attr.config;
	out->config1 = attr.config1;
	return NULL;
}

#else

struct op_error *op_pfm_list(op_pfm_event_list *events)
{
	(void)events;
	return NULL;
}

struct op_error *op_pfm_masks(const struct op_pfm_event *event, op_pfm_mask_list *masks)
{
	(void)event, (void)masks;
	return NULL;
}

struct op_error *op_pfm_encode(const struct op_pfm_event *event, const char *mask,
			       struct op_pfm_encoding *out)
{
	(void)mask, (void)out;
	return op_error_new("cannot encode %s: built without libpfm4", event->name);
}

#endif
