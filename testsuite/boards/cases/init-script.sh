# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# The init script, under busybox and with the bare environment that init gives it.

boards=(arm sh4)

prepare() {
	install_workload
	install -D "$source_dir/packaging/oprofile.init" "$root/etc/init.d/S20oprofile"
}

guest_service() {
	attempt "$1" env -i PATH=/sbin:/bin /etc/init.d/S20oprofile "$2"
}

guest() {
	opcontrol --frequency=997
	guest_service started start
	guest_service again start
	/opt/workload split 1500
	guest_service restarted restart
	guest_service running status
	/opt/workload split 1500
	guest_service stopped stop
	guest_service absent status
	guest_service idle stop
	echo FREQUENCY=often >/root/.oprofile/daemonrc
	guest_service refused start
	guest_service misused begin
}

host() {
	local step
	for step in started again restarted running stopped idle; do
		expect_status "$step" 0
	done
	expect_line started 'Starting oprofiled: OK'
	expect_match running '^Daemon running: pid'
	expect_text stopped <<<'Stopping oprofiled: OK'
	expect_status absent 3
	expect_status refused 1
	expect_line refused 'Starting oprofiled: FAIL'
	expect_match refused often
	expect_status misused 2

	report -l
	expect_three_to_one
	expect_at_least "$(samples 'heavy|light')" 2250 "the samples of both runs"
}
