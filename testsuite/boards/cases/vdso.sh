# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A 32-bit task on a 64-bit kernel has a vDSO of its own, and each is read from the session.

boards=(arm64-nopmu)

prepare() {
	install_workload
	"$(target_tools armhf)gcc" -O2 -static -I"$source_dir" -o workload32 "$programs"/{workload,light}.c
	install_program workload32
}

guest() {
	use_one_cpu
	opcontrol --start --separate=lib
	/opt/workload clock 600
	/opt/workload32 clock 600
	/opt/workload32 split 600
	opcontrol --shutdown
}

host() {
	report -l /opt/workload
	expect_at_least "$(samples __kernel_clock_gettime)" 100 "the number of named samples in the 64-bit vDSO"
	report -l /opt/workload32
	expect_at_least "$(samples '\[vdso.* __vdso_clock_gettime64')" 100 "the number of named samples in the 32-bit vDSO"
	expect_no_match report '__kernel_clock_gettime'
	expect_three_to_one
}
