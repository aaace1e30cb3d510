# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# With kptr_restrict at 2 not even root sees kernel addresses. The samples are kept, with no names and a reason.

boards=(arm64-nopmu)

prepare() {
	install_workload
}

guest() {
	set_kernel kptr_restrict 2
	opcontrol --start
	dd if=/dev/zero of=/dev/null bs=1M count=100
	/opt/workload heavy 200
	opcontrol --shutdown
	attempt doctor opcontrol --doctor
}

host() {
	report -l
	expect_at_least "$(samples heavy)" 150 "the number of the program's samples"
	expect_at_least "$(samples '/?no-vmlinux')" 50 "the number of unnamed kernel samples"
	awk '/^[0-9]/ && /vmlinux|kallsyms/ && $NF !~ /no-vmlinux$/' report >named
	expect_empty named
	cat report warnings >all
	expect_match all kptr_restrict
	expect_match doctor kptr_restrict
}
