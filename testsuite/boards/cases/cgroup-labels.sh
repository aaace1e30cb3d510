# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# Samples follow a process from one cgroup to another: on a new mount of v2, whose ids are all the root's; once they
# work; and in a hierarchy of v1 that has none, even if that is mounted during the recording. With ids, a cgroup that is
# gone again still has its path.

boards=(arm64)
kernel_options=cgroup_disable=memory # for a boot of its own, in which nothing has been mounted

prepare() {
	install_workload
}

guest() {
	use_one_cpu
	cat >play <<-'EOF'
		cd /tmp/top
		sh -c 'echo $$ >older/cgroup.procs; exec /opt/workload heavy 1800' &
		sleep 0.6
		mkdir newer brief
		echo $! >newer/cgroup.procs
		wait
		sh -c 'echo $$ >brief/cgroup.procs; exec /opt/workload light 30'
		rmdir brief newer
	EOF
	mkdir /tmp/top
	mount -t cgroup2 none /tmp/top
	mkdir /tmp/top/older
	operf -d unused -e TIMER sh play
	echo +pids >/tmp/top/cgroup.subtree_control
	operf -d version2 -e TIMER sh play
	umount /tmp/top

	mkdir /tmp/unified
	mount -t cgroup2 none /tmp/unified
	rmdir /tmp/unified/older
	operf -d late -e TIMER sh -c 'mount -t cgroup -o none,name=systemd none /tmp/top && mkdir /tmp/top/older && sh play'
	umount /tmp/unified
	operf -d version1 -e TIMER sh play
}

host() {
	local session
	for session in unused late version1 version2; do
		report --by=cgroup command:workload
		expect_at_least "$(samples /older)" 100 "the samples before the move"
		expect_at_least "$(samples /newer)" 100 "the samples after it"
	done
	expect_at_least "$(samples /brief)" 10 "the samples in the cgroup that is gone"
	expect_equal "$(samples /)" 0 "the samples outside these cgroups"
}
