# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# The whole loop on AArch64: record a stripped program, give BOLT on the host the profile, and run its output on the board.

boards=(arm64)
boots=2

prepare() {
	"${tools}gcc" -O2 -g -Wl,--emit-relocs -o unstripped "$source_dir"/testsuite/workloads/branchy{,_other}.c
	"${tools}strip" -o branchy unstripped
	install_program branchy
}

guest() {
	if [ "$boot" = 1 ]; then
		opcontrol --start
		/opt/branchy 500000 >before
		opcontrol --shutdown
	else
		/opt/branchy.bolt 500000 >after
	fi
}

between_boots() {
	opexport --format=bolt -o fdata --session-dir="$PWD/session" "$files/unstripped" 2>summary
	"${LLVM:-/usr/lib/llvm-19/bin}/llvm-bolt" "$files/unstripped" -data fdata -o "$files/branchy.bolt" -reorder-blocks=ext-tsp \
		-reorder-functions=hfsort -split-functions -split-all-cold -split-eh -dyno-stats >bolted 2>&1
	install_program "$files/branchy.bolt"
}

host() {
	expect_match summary 'BOLT profile \(no_lbr\)'
	expect_match bolted ' [5-9] out of [0-9]+ functions .* have non-empty execution profile'
	expect_match bolted 'basic block reordering modified layout of [1-9]'
	expect_no_match bolted 'stale|invalid'
	expect_match before '^[0-9]+$'
	cmp before after
}
