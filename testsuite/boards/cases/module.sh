# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A module that is loaded after the start has its samples named, from what the board saved and with no .ko at hand.

boards=(arm64-nopmu arm-nopmu)

prepare() {
	install_modules raid6_pq
}

guest() {
	opcontrol --start
	# It times each of its algorithms as it loads.
	insmod /lib/modules/raid6_pq.ko
	opcontrol --shutdown
}

host() {
	root=$PWD/nothing
	mkdir -p "$root"
	report -l
	expect_at_least "$(samples 'raid6_pq.* raid6_.*_syndrome.*')" 200 "the number of samples in its algorithms"
}
