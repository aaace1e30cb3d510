#include "testsuite/unit/fake_sysfs.h"

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "testsuite/unit/unit.h"

void fake_sysfs_file(const char *path, const char *text)
{
	OP_AUTO_FREE char *whole = op_text_format("%s/%s", unit_scratch_dir(), path);
	char *slash = strrchr(whole, '/');
	*slash = '\0';
	ck_ok(op_file_make_dirs(whole, 0700));
	*slash = '/';
	FILE *file = fopen(whole, "w");
	ck_assert(file && fputs(text, file) >= 0 && !fclose(file));
}

void fake_sysfs_pmu(const char *name, unsigned type, const char *cpus)
{
	OP_AUTO_FREE char *type_path = op_text_format(FAKE_PMUS "%s/type", name);
	OP_AUTO_FREE char *number = op_text_format("%u\n", type);
	fake_sysfs_file(type_path, number);
	OP_AUTO_FREE char *cpus_path = op_text_format(FAKE_PMUS "%s/cpus", name);
	if (cpus)
		fake_sysfs_file(cpus_path, cpus);
}

void fake_sysfs_arm(unsigned implementer, const unsigned *parts, unsigned count)
{
	OP_LOCAL(op_buffer) text = { 0 };
	for (unsigned cpu = 0; cpu < count; cpu++)
		op_buffer_printf(
			&text, "processor\t: %u\nCPU implementer\t: 0x%02x\nCPU part\t: 0x%03x\n\n",
			cpu, implementer, parts[cpu]);
	fake_sysfs_file("proc/cpuinfo", op_buffer_text(&text));
	OP_AUTO_FREE char *online = op_text_format("0-%u\n", count - 1);
	fake_sysfs_file("sys/devices/system/cpu/online", online);
	fake_sysfs_pmu("software", 1, NULL);
}

void fake_sysfs_big_little(void)
{
	fake_sysfs_arm(0x41, (const unsigned[]){ 0xd03, 0xd03, 0xd08, 0xd08 }, 4);
	fake_sysfs_pmu("armv8_cortex_a53", 8, "0-1\n");
	fake_sysfs_pmu("armv8_cortex_a72", 9, "2-3\n");
}

struct op_machine *fake_sysfs_detect(void)
{
	struct op_machine *machine = NULL;
	ck_ok(op_machine_detect(unit_scratch_dir(), &machine));
	return machine;
}
