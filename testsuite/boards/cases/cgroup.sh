# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# operf --cgroup sees a process that enters a cgroup below the target, and not one outside it: in version 2, after the
# cgroup is made again, in version 1, and where the hierarchy lacks the perf_event controller.

boards=(arm64)

prepare() {
	install_workload
}

guest() {
	use_one_cpu
	cat >play <<-'EOF'
		mkdir -p "$1/app/worker"
		/opt/workload light 600 &
		sh -c 'echo $$ >"$0/app/worker/cgroup.procs"; exec /opt/workload heavy 600' "$1"
		wait
	EOF
	attempt unmounted operf --cgroup=/app true

	top=/sys/fs/cgroup
	mount -t tmpfs none $top
	mkdir $top/unified $top/perf_event
	mount -t cgroup2 none $top/unified
	echo +pids >$top/unified/cgroup.subtree_control # until some controller is turned on, perf_event is not either
	mkdir $top/unified/app
	attempt version2.log operf -d version2 -e TIMER --cgroup=/app sh play $top/unified
	cp $top/unified/app/cpu.stat version2.stat
	attempt restarted.log operf -d restarted --cgroup=$top/unified/app sh -ec \
		"cd $top/unified; rmdir app/worker app; mkdir app; sleep 1.2; sh $PWD/play ."

	mount -t cgroup -o perf_event none $top/perf_event
	mkdir $top/perf_event/app
	attempt version1.log operf -d version1 --cgroup=app sh play $top/perf_event
	attempt listed.log operf -d listed --cgroup=0::/app sh play $top/unified

	rmdir $top/*/app/worker $top/*/app
	umount $top/unified $top/perf_event $top
}

host() {
	local session used_ms
	expect_status unmounted 1
	expect_match unmounted 'no cgroup file system is mounted'
	for session in restarted version1 listed version2; do
		expect_status $session.log 0
		report -l
		expect_at_least "$(samples heavy)" 100 "the samples inside the cgroup"
		expect_no_match report ' light$'
		report -n --by=cgroup
		expect_at_least "$(samples /app/worker)" 100 "the samples with the label of the cgroup"
		report -l
		[ $session = listed ] || expect_no_match $session.log 'were listed'
	done
	expect_match restarted.log 'removed and made again'
	expect_match listed.log 'were listed'

	used_ms=$(awk '$1 == "usage_usec" { print int($2 / 1000) }' version2.stat)
	note "$(samples '.*') samples in $used_ms ms"
	expect_share "$(samples '.*')" "$used_ms" 100 15 "the samples for each millisecond that the cgroup used"
}
