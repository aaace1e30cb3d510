# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# BusyBox's applets have their own names, with the shares that perf gives them, and a quiet machine is idle.

boards=(arm64 arm-nopmu sh4)

prepare() {
	"${tools}gcc" -O2 -o record-names "$programs/record-names.c"
	install_program record-names
}

guest() {
	use_one_cpu
	cat >applets <<-'EOF'
		timeout 2 awk 'BEGIN { while (1) i++ }'
		timeout 1 gzip -c /dev/zero >/dev/null
		sleep 1
	EOF
	operf -d session -s -e TIMER /opt/record-names perf.data sh applets
}

# expect_perfs_share KEY NAME: of the samples of both applets, within 2 points.
expect_perfs_share() {
	local ours perfs
	report --by="$1"
	ours=$((1000 * $(samples "$2") / $(samples 'awk|gzip')))
	perf report -i - --stdio -q --fields sample,comm <perf.data >by-perf
	mv by-perf report
	cat report
	perfs=$((1000 * $(samples "$2 *") / $(samples '(awk|gzip) *')))
	note "$1 $2: $ours thousandths, perf $perfs"
	expect_between "$ours" $((perfs - 20)) $((perfs + 20)) "the share of $1 $2 in thousandths"
}

host() {
	report --by=command,mode
	expect_at_least "$(samples 'awk +(user|kernel)')" 40 "the samples of awk"
	expect_at_least "$(samples 'gzip +(user|kernel)')" 40 "the samples of gzip"
	expect_at_least "$(samples 'swapper +idle')" 5 "the samples of the idle task"
	expect_no_match report ' busybox '
	expect_perfs_share command awk
	expect_perfs_share thread gzip
}
