# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# ophelp knows the core, ocount counts what there is to count, and the doctor describes this board.

boards=(all)

prepare() {
	install_workload
}

guest() {
	ophelp --get-cpu-type >core
	ophelp --get-default-event >default
	ophelp >events
	attempt program ocount --brief-format /opt/workload heavy 200
	attempt system ocount --brief-format --system-wide /opt/workload heavy 200
	opcontrol --doctor >doctor
}

expect_core() {
	case $pmu/$board in
	none/*) expect_match default '^TIMER:' && return ;;
	*/arm64*) expect_line core 'ARM Cortex-A53' && expect_match events '^EXT_MEM_REQ:' ;;
	*/arm-dead) expect_line core 'ARM Cortex-A9' && expect_match events '^JAVA_' ;;
	*/arm*) expect_line core 'ARM Cortex-A15' && expect_match events '^L2D_CACHE_REFILL:' ;;
	*/sh4*) expect_line core SH7750 && expect_match events '^OPERAND_READ:' ;;
	esac
	expect_match default '^CPU_CYCLES:'
}

# expect_count FILE EVENT COUNT: starting the program adds a little.
expect_count() {
	expect_between "$(sed -n "s/^$2,\([0-9]*\),100\.00$/\1/p" "$1")" $(($3 * 9 / 10)) $(($3 * 15 / 10)) "$2 in $1"
}

# An emulated Arm core has a cycle each nanosecond, idle or not, and the SH4's stand-in has one in four.
expect_counts() {
	case $pmu/$arch in
	none/*) expect_count program TIMER 200000000 ;;
	dead/*) expect_match program 'CPU_CYCLES never moved' ;;
	*/sh4)
		expect_match program 'restarts the counter'
		expect_count system CPU_CYCLES 50000000
		;;
	*)
		expect_count program CPU_CYCLES 200000000
		expect_count system CPU_CYCLES $((cpus * 200000000))
		;;
	esac
}

expect_diagnosis() {
	case $pmu in
	working) expect_match doctor "^ok +Counters +those of CPU 0(-1)? count and interrupt" ;;
	noirq) expect_match doctor '^limited +Counters .* have no interrupt' ;;
	miswired) expect_match doctor '^limited +Counters .* the interrupt never' ;;
	dead) expect_match doctor '^missing +Counters .* stay at 0' ;;
	none) expect_match doctor '^missing +PMU' ;;
	esac
	expect_match doctor '^ok +Timer'
	expect_match doctor '^ok +Kernel symbols'
	[ "$arch" != sh4 ] || expect_match doctor '^missing +Call stacks'
	expect_between "$(wc -l <doctor)" 5 24 "the doctor's number of lines"
}

host() {
	expect_core
	expect_counts
	expect_diagnosis
}
