# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# Two programs at the same address take turns with the same hundred pids, and neither gets the other's samples.

boards=(arm64-nopmu)

prepare() {
	local name
	for name in first second; do
		"${tools}gcc" -O2 -static -I"$source_dir" -o "$name" "$programs"/{workload,light}.c \
			"-Wl,--build-id=0x$(sha1sum <<<"$name" | cut -c 1-40)"
	done
	install_program first second
}

guest() {
	set_kernel pid_max 400
	echo 300 >/proc/sys/kernel/ns_last_pid
	opcontrol --start
	set +x
	turn=0
	while [ $((turn += 1)) -le 80 ]; do
		taskset 1 /opt/first heavy 4 &
		echo $! >>first.pids
		taskset 2 /opt/second light 4 &
		echo $! >>second.pids
		wait
		# So that a pid does not always come back to the same program, however many the daemon has.
		[ $((turn % (turn > 40 ? 2 : 3))) != 0 ] || /bin/true
	done
	opcontrol --shutdown
}

host() {
	expect_at_least "$(grep -cxFf first.pids second.pids)" 10 "the number of pids that both programs had"
	report -l /opt/first
	expect_at_least "$(samples heavy)" 80 "the first program's own samples"
	expect_no_match report ' light$'
	report -l /opt/second
	expect_at_least "$(samples light)" 80 "the second program's own samples"
	expect_no_match report ' heavy$'
}
