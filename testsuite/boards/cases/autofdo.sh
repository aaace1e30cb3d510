# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A 32-bit board's samples of addresses become counts that its cross compiler reads.

boards=(arm sh4)

prepare() {
	"${tools}gcc" -O2 -g -o unstripped "$source_dir"/testsuite/workloads/branchy{,_other}.c
	"${tools}strip" -o branchy unstripped
	install_program branchy
}

guest() {
	opcontrol --start
	/opt/branchy 4000000 # about nine samples at each instruction of the cold call
}

compile_with_profile() {
	opexport --format=gcc --entry-counts -o afdo --session-dir="$PWD/session" "$files/unstripped" 2>summary
	expect_match summary 'enough data'
	"${tools}gcc" -O2 -fauto-profile=afdo -fdump-ipa-afdo-details-blocks=dump -c "$source_dir/testsuite/workloads/branchy.c"
}

host() {
	local counts
	compile_with_profile
	expect_match dump 'count [1-9][0-9]+ \(auto FDO\)'

	# The blocks that call rare() and step(), which run 1 and 15 times in 16 turns.
	read -ra counts < <(awk '/^[a-z].*\)$/ { inside = /(^| )work \(/ }
		/^;; *basic block/ { count = /auto FDO/ ? $0 : ""; sub(/.* count /, "", count) }
		inside && /= rare \(/ { rare = count + 0 } inside && /= step \(/ { step = count + 0 }
		END { printf "%.0f %.0f\n", rare, step }' dump)
	expect_at_least "${counts[1]}" 1 "the count of the hot call"
	note "the cold call has ${counts[0]} to the hot one's ${counts[1]}"
	expect_between $((1000 * counts[0] / (counts[0] + counts[1]))) 20 150 "the cold call's share in thousandths"
}
