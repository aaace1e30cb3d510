#include "libop/control/daemonrc.h"
#include "libop/model/session.h"
#include "testsuite/unit/unit.h"

static struct op_settings settings;
static struct op_strings warnings;

static struct op_error *parse_bytes(const char *bytes, size_t size)
{
	op_settings_release(&settings);
	op_strings_release(&warnings);
	OP_TRY(op_settings_init(&settings));
	OP_LOCAL(op_buffer) text = { 0 };
	op_buffer_append(&text, bytes, size);
	return op_daemonrc_parse(&text, "daemonrc", &settings, &warnings);
}

static struct op_error *parse(const char *text)
{
	return parse_bytes(text, strlen(text));
}

static void expect_the_classic_settings(const char *text)
{
	ck_ok(parse(text));
	ck_assert_uint_eq(warnings.count, 0);
	ck_assert_str_eq(settings.session_dir, "/data/prof");
	ck_assert_uint_eq(settings.events.count, 2);
	ck_assert_str_eq(settings.events.items[0], "CPU_CYCLES:100000:0:1:1");
	ck_assert_str_eq(settings.events.items[1], "L1D_CACHE:5000:0:0:1");
	ck_assert_uint_eq(settings.separate, OP_SEPARATE_LIB | OP_SEPARATE_THREAD);
	ck_assert_str_eq(settings.vmlinux, "/boot/vmlinux");
	ck_assert_uint_eq(settings.images.count, 0);
	ck_assert_uint_eq(settings.stack_depth, 16);
	ck_assert_uint_eq(settings.kernel_range.start, 0xc0008000);
	ck_assert_uint_eq(settings.kernel_range.end, 0xc04f1000);
}

START_TEST(a_file_from_oprofile_loads)
{
	expect_the_classic_settings(
		"SESSION_DIR=/data/prof\n"
		"CHOSEN_EVENTS_0=CPU_CYCLES:100000:0:1:1\n"
		"CHOSEN_EVENTS_1=L1D_CACHE:5000:0:0:1\n"
		"NR_CHOSEN=2\nSEPARATE_LIB=1\nSEPARATE_KERNEL=0\n"
		"SEPARATE_THREAD=1\nSEPARATE_CPU=0\nVMLINUX=/boot/vmlinux\n"
		"IMAGE_FILTER=\nBUF_SIZE=65536\nBUF_WATERSHED=0\nCPU_BUF_SIZE=0\n"
		"CALLGRAPH=16\nKERNEL_RANGE=c0008000,c04f1000\nXENIMAGE=none\n"
		"XEN_RANGE=\nNOTE_SIZE=0\nS390_HW_SAMPLER_BUFSIZE=0\n");
}
END_TEST

START_TEST(so_does_one_edited_by_hand)
{
	expect_the_classic_settings("\xef\xbb\xbf# my board\r\n\r\n"
				    "  SESSION_DIR = \"/data/prof\"  \r\n"
				    "CHOSEN_EVENTS[1]='L1D_CACHE:5000:0:0:1' # it's slow\r\n"
				    "CHOSEN_EVENTS_0\t=\tCPU_CYCLES:100000:0:1:1\r"
				    "export  SEPARATE_LIB=1\nseparate_thread=1\n"
				    "VMLINUX=none\nVMLINUX=/boot/vmlinux\n"
				    "IMAGE_FILTER= # all of them\nCALLGRAPH=0x10\n"
				    "KERNEL_RANGE=0xc0008000,0xC04F1000");
}
END_TEST

START_TEST(what_is_ignored_is_named)
{
	ck_ok(parse("CALGRAPH=5\nCHOSEN_EVENTS_0=A\nCHOSEN_EVENTS_1=B\nNR_CHOSEN=1\n"));
	ck_assert_uint_eq(settings.events.count, 1);
	ck_assert_uint_eq(warnings.count, 2);
	ck_assert_str_eq(warnings.items[0], "daemonrc:1: ignoring the unknown key CALGRAPH");
	ck_assert_ptr_nonnull(strstr(warnings.items[1], "CHOSEN_EVENTS_1"));
}
END_TEST

START_TEST(a_fault_is_refused_with_its_line)
{
	ck_fails(parse("\r\n\r\nCALLGRAPH=deep\r\n"), "daemonrc:3: CALLGRAPH");
	ck_fails(parse("CALLGRAPH 5"), "expected KEY=value");
	ck_fails(parse("CALLGRAPH=-1"), "from 0 to 65535");
	ck_fails(parse("MAX_DISK=1K"), "from 64K to 1024G, or 0");
	ck_fails(parse("MAX_DISK=17179869185G"), "not a valid value");
	ck_fails(parse("SEPARATE_CPU=yes"), "0 or 1");
	ck_fails(parse("KERNEL_RANGE=2,1"), "not a range");
	ck_fails(parse("VMLINUX=\"/boot"), "closing \"");
	ck_fails(parse("CHOSEN_EVENTS_64=A"), "numbered");
	ck_fails(parse_bytes("C\0A\0", 4), "UTF-8");
}
END_TEST

START_TEST(nothing_is_expanded)
{
	ck_fails(parse("SESSION_DIR=$HOME/prof"), "never run");
	ck_fails(parse("SESSION_DIR=\"`pwd`\""), "never run");
	ck_fails(parse("SESSION_DIR=~/prof"), "never run");
	ck_ok(parse("SESSION_DIR='/$HOME'"));
	ck_assert_str_eq(settings.session_dir, "/$HOME");
}
END_TEST

START_TEST(sizes_and_times_take_units)
{
	ck_ok(parse("MAX_DISK=3MiB\nMAX_MEMORY=512k\nFLUSH_INTERVAL=90"));
	ck_assert_uint_eq(settings.max_disk_bytes, 3 << 20);
	ck_assert_uint_eq(settings.max_memory_bytes, 512 << 10);
	ck_assert_uint_eq(settings.flush_interval_ms, 90000);
	ck_ok(parse("FLUSH_INTERVAL=250ms"));
	ck_assert_uint_eq(settings.flush_interval_ms, 250);
	ck_ok(parse("FLUSH_INTERVAL=2m"));
	ck_assert_uint_eq(settings.flush_interval_ms, 120000);
}
END_TEST

START_TEST(any_path_comes_back_as_it_was_written)
{
	const char *const path = "/a b/it's \"$x\" #1 \\ \xff ";
	ck_ok(parse(""));
	ck_ok(op_text_set(&settings.session_dir, path));
	OP_LOCAL(op_buffer) text = { 0 };
	ck_ok(op_daemonrc_format(&settings, &text));
	ck_ok(parse(op_buffer_text(&text)));
	ck_assert_str_eq(settings.session_dir, path);
}
END_TEST

UNIT_TESTS(a_file_from_oprofile_loads, so_does_one_edited_by_hand, what_is_ignored_is_named,
	   a_fault_is_refused_with_its_line, nothing_is_expanded, sizes_and_times_take_units,
	   any_path_comes_back_as_it_was_written)
