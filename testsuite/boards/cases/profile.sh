# shellcheck shell=bash disable=SC2034,SC2154 # doc/boards.md lists a case's variables
# A bare `opcontrol --start` gives the best profile that the board allows, and the host's report says how it was taken.

boards=(all)

prepare() {
	install_workload
}

guest() {
	opcontrol --start >started
	[ "$pmu" != dead ] || sleep 2 # the time that the daemon has to notice
	/opt/workload split 1500
	dd if=/dev/zero of=/dev/null bs=1M count=20
	opcontrol --status >state
	opcontrol --shutdown
}

expect_method() {
	case $pmu in
	working)
		expect_text report '^Counted CPU_CYCLES events'
		expect_no_text report '[Tt]imer'
		;;
	noirq)
		expect_text report '^Counted CPU_CYCLES events'
		expect_text report '[Ee]stimate[^d]|[Ee]stimated[^)]'
		;;
	*)
		expect_text report '^Profiling through timer interrupt'
		expect_no_text report '^Counted CPU_CYCLES events'
		;;
	esac
}

# A Thumb function's symbol has its lowest bit set, but its first instruction is at the even address.
expect_thumb_address() {
	local value
	value=0x$(readelf -sW "$root/opt/workload" | awk '$NF == "heavy" { print $2; exit }')
	((value & 1)) || fail "the workload is not Thumb code"
	report -l -w
	expect_text report "^0*$(printf %x $((value - 1))) .* heavy$"
}

host() {
	expect_text started '^Profiler running'
	expect_text state '^Daemon running'
	report -l
	expect_three_to_one
	expect_method
	expect_text report 'liblight.so .* light$'
	expect_no_text report ' \$[adtx](\..*)?$'
	expect_no_text warnings 'WARNING'
	expect_between "the number of samples in the kernel's clearing of memory" "$(samples '.*clear_user.*')" 5
	[ "$arch" != armhf ] || expect_thumb_address
}
