# shellcheck shell=bash disable=SC2034,SC2154 # doc/boards.md lists a case's variables
# Two named events each get a column of their own, and more than the PMU has counters for are refused.

boards=(arm64 arm64-noirq sh4-counters)

prepare() {
	install_workload
}

guest() {
	opcontrol --start --event=CPU_CYCLES:1000003 --event=INST_RETIRED:1000003
	/opt/workload split 1000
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
	expect_status crowded 1
	expect_match crowded 'counters'
}
