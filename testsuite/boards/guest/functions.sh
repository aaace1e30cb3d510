# shellcheck shell=dash disable=SC2154 # /etc/board sets $cpus
# What a case's guest() can use beside busybox and the profiler.

# attempt NAME COMMAND...: for a command that may fail. Leaves its output in NAME, and its status in NAME.status.
attempt() {
	local name=$1 status=0
	shift
	"$@" >"$name" 2>&1 || status=$?
	echo "$status" >"$name.status"
	sed -n 1,20p "$name"
}

# keep_session NAME: ends the daemon and sets its session aside, for a case that records more than one.
keep_session() {
	opcontrol --shutdown
	mv /var/lib/oprofile "$1"
	rm -rf /root/.oprofile
}

as_user() {
	su user -c "PATH=$PATH; $*"
}

set_kernel() {
	echo "$2" >"/proc/sys/kernel/$1"
}

# The kernel's maximum, held there. Left alone it falls to almost nothing, because emulated CPUs take turns, and an
# interrupt that spans another CPU's turn seems to take milliseconds.
set_sample_rate() {
	set_kernel perf_cpu_time_max_percent 25
	set_kernel perf_event_max_sample_rate "$1"
	set_kernel perf_cpu_time_max_percent 0
}

# set_cpu NUMBER 0|1
set_cpu() {
	echo "$2" >"/sys/devices/system/cpu/cpu$1/online"
}

# Emulated CPUs take turns on one clock, so a program seems to stall wherever it is while another CPU works. This keeps
# the case and all that it starts on the last CPU.
use_one_cpu() {
	[ "$cpus" = 1 ] || taskset -p $((1 << (cpus - 1))) $$
}

# find_disk SERIAL: prints its name, such as vda.
find_disk() (
	for disk in /sys/block/vd?; do
		[ -e "$disk" ] && [ "$(cat "$disk/serial")" = "$1" ] && echo "${disk##*/}" && exit
	done
	exit 1
)

# Gives /out to the host, and syncs no other disk. Only a case that ends the machine itself needs to call it.
hand_over() (
	cd /out || exit
	if disk=$(find_disk out); then
		tar -cf - . | dd "of=/dev/$disk" bs=64k conv=fsync 2>/dev/null
		exit
	fi
	dmesg -n 1
	echo 'begin out'
	tar -cf - . | base64
	echo 'end out'
	sleep 1 # the console is still sending
)
