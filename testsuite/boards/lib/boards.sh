# shellcheck shell=bash disable=SC2034 # describe_board's variables are for its callers
# The emulated boards.

# The slowest come first, so that the last to finish is a short one.
all_boards() {
	echo arm64 arm64-nopmu arm arm-dead arm-noirq arm-nopmu arm64-noirq arm64-miswired s390x sh4 sh4-counters
}

# describe_board BOARD sets:
#   arch      what its kernel and the cases' programs are built for
#   target    what the profiler is built for
#   pmu       working, noirq (counts, and has no interrupt), miswired (its interrupt never comes),
#             dead (opens and stays at 0) or none
#   cpus
#   qemu      the command, less the kernel, disk and device tree
#   command_line
#   disk      QEMU's device for the disk that files leave on; empty if they leave through the console
#
# With -icount a guest's clock follows its instructions, so its profile does not depend on the host's load.
describe_board() {
	arch=${1%%-*} cpus=1 disk=virtio-blk-device command_line=console=ttyAMA0
	case $1 in
	arm64 | arm) pmu=working ;;
	*-noirq | sh4-counters) pmu=noirq ;;
	*-miswired | *-dead) pmu=${1#*-} ;;
	*) pmu=none ;;
	esac

	case $1 in
	arm64-nopmu) cpus=2 qemu=(qemu-system-aarch64 -M virt -cpu 'cortex-a53,pmu=off' -m 512) ;;
	arm64*) cpus=2 qemu=(qemu-system-aarch64 -M virt -cpu cortex-a53 -m 512) ;;
	arm-dead) arch=armhf qemu=(qemu-system-arm -M vexpress-a9 -m 256 -audiodev 'none,id=a' -global pl041.audiodev=a) ;;
	arm*) arch=armhf qemu=(qemu-system-arm -M virt -cpu cortex-a15 -m 256) ;;
	s390x) qemu=(qemu-system-s390x -M s390-ccw-virtio -m 512) disk=virtio-blk-ccw command_line= ;;
	sh4*) qemu=(qemu-system-sh4 -M r2d -serial null) disk='' command_line=console=ttySC1,115200 ;;
	esac
	[ "$1" != sh4-counters ] || command_line+=' stand_in_counters'
	# QEMU counts cycles while a CPU sleeps, and the kernel throttles an event that fires often between two ticks.
	[ "$pmu" != working ] || command_line+=' nohz=off'
	# Debian's kernels spend most of an emulated boot on these.
	[ "$arch" = sh4 ] || command_line+=' cryptomgr.notests kpti=0 initcall_blacklist=load_system_certificate_list,cubictcp_register,bpf_rstat_kfunc_init,init_blk_tracer'
	qemu+=(-smp "$cpus" -icount 'shift=3,sleep=off' -nic none -display none -monitor none -no-reboot)

	target=$arch
	[ "$1" != arm-nopmu ] || target=armhf-musl
}

kernel_recipe() {
	if [ "$1" = sh4 ]; then echo sh4-kernel; else echo "debian-kernel@$1"; fi
}

busybox_recipe() {
	if [ "$1" = sh4 ]; then echo sh4-busybox; else echo "debian-libraries@$1"; fi
}

# write_device_tree BOARD FILE: writes nothing where QEMU's own tree is right.
write_device_tree() {
	case $1 in
	arm-dead) cp "$(cached debian-kernel@armhf)/vexpress-v2p-ca9.dtb" "$2" ;;
	arm64-noirq | arm64-miswired | arm | arm-noirq) "${qemu[@]}" -machine "dumpdtb=$2" ;;
	esac
	# QEMU leaves the node empty for a 32-bit CPU. The interrupt is private number 7, level-high, to CPU 0.
	case $1 in
	arm64-noirq) fdtput -d "$2" /pmu interrupts ;;
	arm64-miswired) fdtput -tx "$2" /pmu interrupts 1 6 304 ;;
	arm | arm-noirq) fdtput -ts "$2" /pmu compatible arm,cortex-a15-pmu ;;&
	arm) fdtput -tx "$2" /pmu interrupts 1 7 104 ;;
	esac
}
