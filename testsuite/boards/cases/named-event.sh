# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# An event that the user names is never swapped for the timer.

boards=(arm64-nopmu arm-dead sh4)

guest() {
	attempt named opcontrol --start --event=CPU_CYCLES:100000
	opcontrol --status >state
}

host() {
	expect_status named 1
	case $pmu in
	dead) expect_match named 'does not count' && expect_match named 'next: .*--event=TIMER' ;;
	*) expect_match named 'no hardware counters' && expect_match named 'next: .*--event=default' ;;
	esac
	expect_match state '^Daemon not running'
}
