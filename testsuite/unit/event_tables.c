#include "libop/events/table.h"
#include "testsuite/unit/fake_sysfs.h"
#include "testsuite/unit/unit.h"

#define CYCLES "event 0x11 CPU_CYCLES counter=cycle Cycles\n"

static void write_table(const char *name, const char *text)
{
	OP_AUTO_FREE char *path = op_text_format("tables/%s", name);
	fake_sysfs_file(path, text);
	OP_AUTO_FREE char *dir = op_text_format("%s/tables", unit_scratch_dir());
	ck_assert_int_eq(setenv("OPROFILE_EVENTS_DIR", dir, 1), 0);
}

static void expect_sound(const struct op_event_table *table, const char *file)
{
	OP_VEC_EACH(event, &table->events) {
		OP_LOCAL(op_strings) names = { 0 };
		ck_ok(op_strings_split(&names, event->names, ','));
		OP_VEC_EACH(name, &names)
			if (op_event_table_find(table, *name, NULL) != event)
				ck_abort_msg("%s has %s twice", file, *name);
		const size_t length = strlen(event->description);
		if (!length || length >= sizeof(((struct op_event *)NULL)->description))
			ck_abort_msg("%s: %s needs a short description", file, event->names);
	}
}

START_TEST(every_built_in_table_is_sound_and_has_cpu_cycles)
{
	unsigned count = 0;
	for (const struct op_builtin_table *file = op_builtin_tables; file->name; file++) {
		if (!strcmp(file->name, "arm/common"))
			continue;
		OP_SCOPED(op_event_table) table = NULL;
		ck_ok(op_event_table_load(file->name, &table));
		expect_sound(table, file->name);
		const struct op_table_event *cycles =
			op_event_table_find(table, "CPU_CYCLES", NULL);
		ck_assert_msg(cycles || !strcmp(file->name, "timer"), "%s", file->name);
		ck_assert(!op_text_starts_with(file->name, "arm/") || cycles->cycle_counter);

		/* Matching stops reading at the first event. */
		const char *event = strstr(file->text, "\nevent ");
		ck_assert(!event || !(strstr(event, "\npart ") || strstr(event, "\npmu ") ||
				      strstr(event, "\ncpuinfo ")));
		count++;
	}
	ck_assert_uint_gt(count, 50);
}
END_TEST

START_TEST(a_table_is_read_however_it_was_typed)
{
	const char *const texts[] = {
		"name My core\npart 0x42 0x100\n" CYCLES "event 0xc0 HIT Way #1\n",
		"\xef\xbb\xbfname My core\r\npart 0x42 0x100\r\n\r\n" CYCLES
		"event 0xc0 HIT Way\r\n",
		"name\u00a0My\u00a0core\rpart 0x42\u00a00x100\r" CYCLES "event 0xc0 HIT Way",
		"# Mine\n  NAME\tMy core  # ours\n" CYCLES
		"\tEvent\t0X00C0\tHIT\tWay\t\nPart 0X42  0x0100\n",
	};
	fake_sysfs_arm(0x42, (const unsigned[]){ 0x100 }, 1);
	fake_sysfs_pmu("armv8_pmuv3", 8, "0\n");
	for (size_t i = 0; i < OP_COUNT_OF(texts); i++) {
		write_table("arm/mine", texts[i]);
		OP_SCOPED(op_machine) machine = fake_sysfs_detect();
		ck_assert_str_eq(machine->name, "My core");
		const struct op_table_event *event =
			op_event_table_find(machine->cores.items->table, "hit", NULL);
		ck_assert_uint_eq(event->code, 0xc0);
		ck_assert_str_eq(event->description, "Way");
	}
}
END_TEST

START_TEST(a_users_table_can_add_to_the_one_that_it_replaces)
{
	write_table("arm/armv8-ca53", "include arm/armv8-ca53\nevent 0xf0 SECRET New\n"
				      "event 0x44 L1D_CACHE Moved\n");
	write_table("README", "Notes on these tables.\n");
	write_table("arm/armv8-ca72/events", "event:0x11 counters:1 um:zero name:CPU_CYCLES\n");
	fake_sysfs_big_little();
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	const struct op_event_table *table = machine->cores.items->table;
	ck_assert_uint_eq(op_event_table_find(table, "SECRET", NULL)->code, 0xf0);
	ck_assert_uint_eq(op_event_table_find(table, "L1D_CACHE", NULL)->code, 0x44);
	ck_assert_uint_eq(op_event_table_find(table, "EXT_SNOOP", NULL)->code, 0xc8);
	ck_assert_uint_eq(machine->cores.items->counters, 7);
}
END_TEST

START_TEST(a_faulty_table_is_refused_with_its_line)
{
	const char *const cases[][2] = {
		{ "name X\r\n\r\nevnt 0x1 A B\r\n", "bad, line 3: 'evnt' is not a keyword" },
		{ "event 11 A B\n", "hexadecimal" },
		{ "event 0x11\n", "expected: event" },
		{ "event 0x11 A, B text\n", "commas alone" },
		{ "event 0x11 A minimum=5,000 text\n", "'minimum=5,000' is not an attribute" },
		{ CYCLES "event 0x12 cpu_cycles Again\n",
		  "line 2: event CPU_CYCLES is defined twice" },
		{ "use 0x01\n", "no catalogue above this line has 0x01" },
		{ "catalogue arm/common\nuse 0x10-0x12\n", "all of 0x10-0x12" },
		{ "include arm/nothing\n", "line 1: there is no event table called arm/nothing" },
		{ "include ../bad\n", "as a cpu type is named" },
		{ "include other\n", "without end" },
		{ "counters six\n", "not a number" },
		{ "part 41 d03\n", "implementer" },
		{ "name\n", "needs a value" },
		{ CYCLES, "no name line" },
		{ "name X\n", "lacks its default event" },
	};
	write_table("other", "include bad\n");
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		write_table("bad", cases[i][0]);
		struct op_machine *machine = NULL;
		ck_fails(op_machine_of_type("bad", &machine), cases[i][1]);
	}
}
END_TEST

UNIT_TESTS(every_built_in_table_is_sound_and_has_cpu_cycles, a_table_is_read_however_it_was_typed,
	   a_users_table_can_add_to_the_one_that_it_replaces,
	   a_faulty_table_is_refused_with_its_line)
