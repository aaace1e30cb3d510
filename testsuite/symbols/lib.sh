# shellcheck shell=sh
# What the tests of symbol finding share. Expected answers come from binutils and LLVM.

unset DEBUGINFOD_URLS
export PERF_BUILDID_DIR=/nonexistent

# build OUTPUT [ARGUMENT...]: a program whose hot() lies between two neighbours, on line 4.
build() {
	cat >hot.c <<-'END'
		int puts(const char *);
		#define KEEP __attribute__((noinline, used))
		KEEP int before(int n) { return n * 3 + puts("before"); }
		KEEP static int hot(int n) { while (--n) __asm__ volatile(""); return STEP; }
		KEEP int after(int n) { return n * 5 + puts("after"); }
		int main(int argc, char **argv) { return before(argc) + hot(argc) + after(!argv); }
	END
	built=$1
	shift
	compile "$built" hot.c -DSTEP="${STEP:-1}" -fno-toplevel-reorder "$@"
}

# Lets a cross compiler find lld, when given -Blinkers.
link_lld() {
	needs_program ld.lld
	mkdir -p linkers
	ln -sf "$(command -v ld.lld)" linkers/ld.lld
}

label_of() { # FILE SYMBOL: "ADDRESS OFFSET", as objdump has them
	objdump -dF "$1" | sed -n "s/^0*\([0-9a-f]*\) <$2> (File Offset: \(0x[0-9a-f]*\)):\$/\1 \2/p" |
		grep . || fail "objdump finds no $2 in $1"
}

address_of() {
	label_of "$@" | cut -d' ' -f1
}

offset_of() {
	label_of "$@" | cut -d' ' -f2
}

build_id_of() {
	readelf -n "$1" | sed -n 's/.*Build ID: //p'
}

# put FILE PATH: a copy, with the directories that it needs.
put() {
	mkdir -p "$(dirname "$2")"
	cp "$1" "$2"
}

build_id_path() { # FILE
	build_id_of "$1" | sed 's,^..,.build-id/&/,'
}

# split_off FILE: makes FILE.debug and FILE.stripped, which has a debuglink.
split_off() {
	objcopy --only-keep-debug "$1" "$1.debug"
	objcopy --strip-all --add-gnu-debuglink="$1.debug" "$1" "$1.stripped"
}

# expect_hot FULL ARGUMENT...: symbolize names the first byte of FULL's hot(), and does not complain.
expect_hot() {
	full=$1
	shift
	expect_exit 0 symbolize "$@" name "$(offset_of "$full" hot)"
	expect_line out "$(address_of "$full" hot) hot"
	expect_empty err
}

expect_hot_line() { # FULL ARGUMENT...
	expect_hot "$@"
	shift
	expect_exit 0 symbolize "$@" line "$(offset_of "$full" hot)"
	expect_line out "$SCRATCH/hot.c:4"
}

expect_nameless() { # FULL ARGUMENT...
	full=$1
	shift
	expect_exit 0 symbolize "$@" name "$(offset_of "$full" hot)"
	expect_match out ' \?\?$'
}

# build_spin OUTPUT [ARGUMENT...]: a program that spends 150 ms in hot(), between two neighbours.
build_spin() {
	cat >spin.c <<-'END'
		#include "testsuite/workloads/spin.h"
		#define KEEP __attribute__((noinline, used))
		KEEP void before(void) { spin_for(1); }
		#ifdef FAR
		__attribute__((section(".far")))
		#endif
		KEEP static void hot(void) { spin_until(150); }
		KEEP void after(void) { spin_for(2); }
		int main(void) { hot(); return 0; }
	END
	built=$1
	shift
	compile "$built" spin.c -fno-toplevel-reorder "$@"
}

# Makes stay.c. A program that is built with it does not end before the recorder has looked at it,
# since a dump waits for that.
write_stay() {
	cat >stay.c <<-'END'
		#include <stdlib.h>
		__attribute__((destructor)) static void stay(void) { if (system("opcontrol --dump")) abort(); }
	END
}

record() { # COMMAND...: as $SESSION's current session
	needs_root
	expect_exit 0 operf --session-dir="$SESSION" "$@"
}
