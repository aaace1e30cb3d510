# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# Waits come back in full after a storm, lose no samples with their switches, follow a cgroup and a CPU that comes online, and give an
# ordinary user what each level of perf_event_paranoid allows.

boards=(arm64)

prepare() {
	"${tools}gcc" -O2 -g -pthread -o blocker "$source_dir/testsuite/workloads/blocker.c"
	install_program blocker
}

guest() {
	use_one_cpu
	operf -d storm -g --waits /opt/blocker storm sleep 2000 calm sleep 45000 lock 200 >storm.measured

	# shellcheck disable=SC2016 # for the inner shell
	operf -d overflow --waits sh -c 'kill -STOP $PPID; /opt/blocker storm sleep 1000 calm; kill -CONT $PPID'

	mkdir cgroups
	mount -t cgroup2 none cgroups
	mkdir cgroups/inside
	# shellcheck disable=SC2016 # for the inner shell
	operf -d cgroup --waits --cgroup="$PWD/cgroups/inside" sh -c '/opt/blocker naps 1 300000
		echo $$ >cgroups/inside/cgroup.procs; sleep 0.2; exec /opt/blocker lock 200' >cgroup.measured
	rmdir cgroups/inside
	umount cgroups

	operf -d hotplug -s --waits sh -c 'echo 1 >/sys/devices/system/cpu/cpu1/online; sleep 1
		taskset 2 /opt/blocker lock 200' >hotplug.measured
	use_one_cpu

	chown user .
	for level in 2 1 0; do
		set_kernel perf_event_paranoid "$level"
		attempt "user.$level" as_user operf -d "level.$level" --waits /opt/blocker lock 200
	done
}

# expect_lock SESSION [OUTPUT]: as long as the program measured, which is over 200 ms if the holder had to wait for the CPU.
expect_lock() {
	local theirs
	theirs=$(awk '$1 == "lock" { print int($2) }' "${2:-$1.measured}")
	session=$1 report --by=thread,wait event:WAIT
	expect_between "$(samples 'victim +lock')" $((theirs - 20)) $((theirs + 20)) "the wait for the lock in $1"
}

host() {
	session=storm report --why thread:victim
	expect_match warnings 'polled in /proc'
	expect_match report holder
	expect_lock storm

	session=overflow report --stats
	expect_match report 'gaps in the record of waits'
	expect_match report '^ *0 +0 lost: the kernel.s buffer was full'

	expect_lock hotplug
	expect_lock cgroup
	expect_no_match report napper

	for level in 2 1 0; do
		expect_status "user.$level" 0
		expect_match "user.$level" 'Waits do not say who ended them.*run as root'
		expect_lock "level.$level" "user.$level"
	done
	expect_match user.2 'only if they are found in /proc.*perf_event_paranoid=1'
	expect_no_match user.1 'only if they are found in /proc'
	expect_match user.1 'which other program had the CPU'
	expect_no_match user.0 'which other program had the CPU'
}
