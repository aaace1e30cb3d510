# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# On a PMU whose speed nothing tells, the default rate is about 1 kHz, and an event that the kernel begins to throttle
# keeps its totals.

boards=(arm64)

prepare() {
	install_workload
}

guest() {
	use_one_cpu
	operf -d default /opt/workload split 600
	# The limit falls once sampling has begun, as when the kernel lowers it. The first run is throttled until operf looks.
	mkfifo started lowered
	operf -d named -e CPU_CYCLES:200000 sh -c '
		echo >started
		read -r _ <lowered
		/opt/workload heavy 1000
		/opt/workload split 600' &
	read -r _ <started
	set_sample_rate 1500
	echo >lowered
	wait $!
}

host() {
	session=default report -l
	expect_match report '^Counted CPU_CYCLES events'
	expect_three_to_one
	expect_between "$(samples 'heavy|light')" 490 710 "the number of samples in 0.6 s"

	session=named report -l
	expect_match report 'count 200000$'
	expect_match report '^Note: CPU_CYCLES was sampled less often'
	expect_between "$(samples light)" 700 800 "light's samples, at 5000 a second"
}
