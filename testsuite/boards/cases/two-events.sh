# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# Two named events each get a column of their own, and more than the PMU has counters for are refused.

boards=(arm64 arm64-noirq sh4-counters)

prepare() {
	install_workload
}

guest() {
	use_one_cpu
	opcontrol --start --event=CPU_CYCLES:100003 --event=INST_RETIRED:100003
	/opt/workload split 1200
	keep_session both

	set --
	for event in $(ophelp | awk -F : '/: \(counter/ && !/^TIMER/ && ++found <= 9 { print $1 }'); do
		set -- "$@" "--event=$event:100000"
	done
	attempt crowded opcontrol --start "$@"
}

host() {
	session=both report -l
	expect_match report '^Counted CPU_CYCLES'
	expect_match report '^Counted INST_'
	expect_three_to_one 1
	# QEMU delivers the overflow of an instruction counter late, and loses most of them.
	[ "$pmu" = working ] || expect_three_to_one 2
	expect_at_least "$(samples heavy 2)" $((2 * $(samples light 2) + 1)) "heavy's samples of instructions"
	expect_status crowded 1
	expect_match crowded 'counters'
}
