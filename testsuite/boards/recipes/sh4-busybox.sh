# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# A static busybox with what the guests' scripts use.

needs=(sh4-toolchain)
inputs=(sh4/busybox.options)

build() {
	local make option
	debian_source busybox
	cd busybox || return
	make=(make -s "-j$(nproc)" ARCH=sh "CROSS_COMPILE=$(target_tools sh4)")
	"${make[@]}" allnoconfig
	for option in $(<"$boards_dir/sh4/busybox.options"); do
		sed -i "s/^# CONFIG_$option is not set/CONFIG_$option=y/" .config
	done
	"${make[@]}" oldconfig < <(yes '')
	"${make[@]}" busybox
	mkdir "$out/bin"
	cp busybox "$out/bin"
}
