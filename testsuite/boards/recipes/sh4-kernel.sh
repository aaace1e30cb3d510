# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# A small Linux 6.1 for QEMU's r2d board, with no sockets, disks or modules.
# One file is kept preprocessed, so that a case can compile it with a profile.

needs=(sh4-toolchain)
inputs=(sh4/kernel.config sh4/stand-in-counters.patch)

build() {
	local unused=() part make
	# Kconfig reads every directory, but the code in these is never compiled.
	for part in Documentation sound tools/{perf,testing} arch/{arm,arm64,mips,powerpc,x86} \
		drivers/{gpu,net,media,staging,scsi,infiniband,iio,usb,pinctrl,misc,crypto}; do
		unused+=("--exclude=linux-source-6.1/$part/*."{c,h,S,dts,dtsi,rst,yaml,txt,json})
	done
	xz -T0 -dc /usr/src/linux-source-6.1.tar.xz | tar -x --strip-components=1 "${unused[@]}"

	# Some 6.1 releases call a helper that only later kernels have. Nothing here exchanges single bytes.
	if [ ! -e include/linux/cmpxchg-emu.h ]; then
		sed -i -z -e 's|#include <linux/cmpxchg-emu.h>\n||' -e 's|\tcase 1:\n[^\n]*cmpxchg_emu_u8[^\n]*\n||' \
			arch/sh/include/asm/cmpxchg.h
	fi
	patch -p1 <"$boards_dir/sh4/stand-in-counters.patch"

	# Lines and functions are all that a profile needs, and cost far less than CONFIG_DEBUG_INFO.
	make=(make -s "-j$(nproc)" ARCH=sh "CROSS_COMPILE=$(target_tools sh4)" 'KCFLAGS=-w -g1')
	"${make[@]}" "KCONFIG_ALLCONFIG=$boards_dir/sh4/kernel.config" allnoconfig
	"${make[@]}" zImage
	"${make[@]}" fs/read_write.i
	cp arch/sh/boot/zImage "$out/kernel"
	cp vmlinux System.map .config fs/read_write.i "$out"
}
