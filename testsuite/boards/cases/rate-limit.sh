# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A rate above the kernel's maximum is lowered to it, and the report names the setting that lifts it.

boards=(arm64-nopmu)

prepare() {
	install_workload
}

guest() {
	use_one_cpu
	set_sample_rate 1000
	opcontrol --start --frequency=5000
	/opt/workload split 1000
	opcontrol --shutdown
}

host() {
	report -l
	expect_three_to_one
	expect_between "$(samples 'heavy|light')" 700 1100 "the number of samples in a second"
	cat report warnings >all
	expect_match all perf_event_max_sample_rate
}
