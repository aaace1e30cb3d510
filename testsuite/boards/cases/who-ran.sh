# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# BusyBox's applets have their own names, and a quiet machine is idle.

boards=(arm64 arm-nopmu sh4)

guest() {
	use_one_cpu
	operf -d session -s -e TIMER sh -c \
		'timeout 1 awk "BEGIN { while (1) i++ }"; timeout 1 gzip -c /dev/zero >/dev/null; sleep 1; :'
}

host() {
	report --by=command,mode
	expect_at_least "$(samples 'awk +(user|kernel)')" 40 "the samples of awk"
	expect_at_least "$(samples 'gzip +(user|kernel)')" 40 "the samples of gzip"
	expect_at_least "$(samples 'swapper +idle')" 5 "the samples of the idle task"
	expect_no_match report ' busybox '
}
