# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# With no option but the victim's name, --why finds a lock held by a computing thread, and a CPU
# hog. SH4's kernel has no tracepoints and no user stacks, and says so.

boards=(arm64 arm sh4)

prepare() {
	"${tools}gcc" -O2 -g -funwind-tables -pthread -o blocker "$source_dir/testsuite/workloads/blocker.c"
	install_program blocker
}

guest() {
	use_one_cpu
	opcontrol --doctor >doctor
	operf -d session -g --waits /opt/blocker lock 700 hog 400 >measured
}

# expect_length STEP PATTERN: the wait on the first such line is as long as the program measured.
expect_length() {
	local ours theirs
	ours=$(grep -Em1 "$2" report | grep -Eo '[0-9]+ ms' | head -n 1)
	theirs=$(awk -v step="$1" '$1 == step { print int($2) }' measured)
	note "$1: $ours, and $theirs ms by the program's clock"
	expect_between "${ours% ms}" $((theirs - 20)) $((theirs + 20)) "the length of the wait"
}

host() {
	report --why thread:victim
	expect_length lock 'victim.*lock'
	if [ "$board" = sh4 ]; then
		expect_match doctor '^limited +Waits'
		expect_match report 'lll_lock_wait|pthread_mutex_lock'
		expect_match warnings 'Waits do not say who ended them.*CONFIG_EVENT_TRACING'
	else
		expect_match doctor '^ok +Waits'
		expect_no_match warnings 'switched too often' # the recorder's helpers do, as it starts
		expect_match report take_lock
		expect_match report holder
		expect_match report compute
	fi
	report --why thread:starved
	expect_length hog 'starved.*CPU'
	expect_match report '\<hog\>'
}
