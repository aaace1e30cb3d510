# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# An ordinary user at each level of perf_event_paranoid gets what it allows, or the command that lifts it.

boards=(arm64)

prepare() {
	install_workload
}

guest() {
	use_one_cpu
	chown user .
	for level in 2 3; do
		set_kernel perf_event_paranoid "$level"
		as_user mkdir "program.$level"
		attempt "operf.$level" as_user operf -d "program.$level" /opt/workload split 500
		attempt "system.$level" as_user timeout 5 operf --system-wide
		attempt "ocount.$level" as_user ocount /opt/workload heavy 10
		attempt "doctor.$level" as_user opcontrol --doctor
	done
	attempt start as_user opcontrol --start
}

host() {
	local refused
	expect_status operf.2 0
	session=program.2 report -l
	expect_three_to_one
	expect_match report '^Note: .*user code only'
	expect_status ocount.2 0
	expect_match doctor.2 '^limited +One program'

	for refused in system.2 {operf,system,ocount,doctor}.3; do
		expect_status "$refused" 1
		expect_match "$refused" 'sysctl.* kernel.perf_event_paranoid='
	done
	expect_status start 1
	expect_match start root
}
