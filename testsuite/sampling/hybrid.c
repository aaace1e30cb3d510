/* Events of a hybrid Intel CPU. libpfm4 lists only the CPU that it runs on, so this file stands in
 * for it, with one name on two kinds of core. */
#include "libop/events/pfm.h"
#include "testsuite/unit/fake_sysfs.h"
#include "testsuite/unit/unit.h"

enum {
	CORE_TYPE = 4,
	ATOM_TYPE = 10
};

struct op_error *op_pfm_list(op_pfm_event_list *events)
{
	OP_TRY(op_vec_push(events, (struct op_pfm_event){ "LOADS", "", 0xd0, CORE_TYPE }));
	return op_vec_push(events, (struct op_pfm_event){ "LOADS", "", 0xe0, ATOM_TYPE });
}

struct op_error *op_pfm_masks(const struct op_pfm_event *event, op_pfm_mask_list *masks)
{
	return NULL;
}

struct op_error *op_pfm_encode(const struct op_pfm_event *event, const char *mask,
			       struct op_pfm_encoding *out)
{
	if (strcmp(mask, "0") != 0 && (event->index != ATOM_TYPE || strcmp(mask, "SMALL") != 0))
		return op_error_new("Invalid unit mask %s", mask);
	*out = (struct op_pfm_encoding){ .type = (uint32_t)event->index,
					 .config = event->code,
					 .mask_description = "" };
	return NULL;
}

static struct op_encoding resolve(const struct op_machine *machine, const char *text, uint32_t cpu)
{
	struct op_spec spec;
	struct op_encoding encoding;
	ck_ok(op_spec_parse(machine, text, &(struct op_spec_rules){ 0 }, &spec));
	ck_ok(op_spec_resolve(machine, &spec, cpu, &encoding));
	return encoding;
}

START_TEST(each_kind_of_core_gets_its_own_encoding)
{
	fake_sysfs_file("proc/cpuinfo", "cpuid level\t: 32\n");
	fake_sysfs_pmu("cpu_core", CORE_TYPE, "0\n");
	fake_sysfs_pmu("cpu_atom", ATOM_TYPE, "1\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_uint_eq(resolve(machine, "LOADS", 0).config, 0xd0);
	ck_assert_uint_eq(resolve(machine, "LOADS", 1).config, 0xe0);
	ck_assert_uint_eq(resolve(machine, "LOADS", 1).type, ATOM_TYPE);
	ck_assert(!resolve(machine, "LOADS.SMALL", 0).available);
	ck_assert(resolve(machine, "LOADS.SMALL", 1).available);
	struct op_spec spec;
	ck_fails(op_spec_parse(machine, "LOADS.NONE", &(struct op_spec_rules){ 0 }, &spec),
		 "Invalid unit mask");
}
END_TEST

UNIT_TESTS(each_kind_of_core_gets_its_own_encoding)
