# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A bare `opcontrol --start` gives the best profile that the board allows, and the host's report says how it was taken.

boards=(all)

prepare() {
	install_workload
}

guest() {
	use_one_cpu
	# The kernel limits samples between two ticks, and the other CPU, being idle, may have no tick for seconds.
	[ "$cpus" = 1 ] || set_sample_rate 10000000
	opcontrol --start >started
	/opt/workload split 1500
	megabytes=20
	[ "$board" != s390x ] || megabytes=400 # it clears a page in one instruction
	dd if=/dev/zero of=/dev/null bs=1M "count=$megabytes"
	opcontrol --status >state
	opcontrol --shutdown
}

expect_method() {
	case $pmu in
	working)
		expect_match report '^Counted CPU_CYCLES events'
		expect_no_match report 'estimate:|timer interrupt$'
		;;
	noirq | miswired)
		expect_match report '^Counted CPU_CYCLES events'
		expect_match report '^Note: CPU_CYCLES is an estimate'
		;;
	*)
		expect_match report '^Profiling through timer interrupt'
		expect_no_match report '^Counted CPU_CYCLES events'
		;;
	esac
	case $pmu in
	noirq) expect_match report '^Note: .*no interrupt' ;;
	miswired) expect_match report '^Note: .*counts but never interrupts' ;;
	dead) expect_match report '^Note: .*opens but does not count' ;;
	esac
}

# A Thumb function's symbol has its lowest bit set, but its first instruction is at the even address.
expect_thumb_address() {
	local value
	value=0x$(readelf -sW "$root/opt/workload" | awk '$NF == "heavy" { value = $2 } END { print value }')
	((value & 1)) || fail "the workload is not Thumb code"
	report -l -w
	expect_match report "^0*$(printf %x $((value - 1))) .* heavy$"
}

host() {
	expect_match started '^Profiler running'
	expect_match state '^Daemon running'
	report -l
	expect_three_to_one
	expect_method
	expect_match report 'liblight.so .* light$'
	expect_no_match report ' \$[adtx](\..*)?$'
	expect_no_match warnings 'WARNING'
	expect_at_least "$(samples '.*clear_user.*')" 5 "the number of samples in the kernel's clearing of memory"
	[ "$arch" != armhf ] || expect_thumb_address
}
