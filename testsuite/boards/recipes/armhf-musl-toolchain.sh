# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# Debian's Arm compiler, pointed at Debian's musl. Its time_t has 64 bits, unlike that of the other 32-bit targets.

build() {
	local gnu=arm-linux-gnueabihf musl=arm-linux-musleabihf tool
	debian_unpack bookworm armhf "$out/root" musl musl-dev
	sed -E "s#/usr/(include|lib)/$musl#$out/root&#g" "$out/root/usr/lib/$musl/musl-gcc.specs" >"$out/specs"
	cp -R "/usr/$gnu/include/"{linux,asm,asm-generic} "$out/root/usr/include/$musl"

	mkdir "$out/bin"
	cat >"$out/bin/$musl-gcc" <<-END
		#!/bin/sh
		exec $gnu-gcc -specs '$out/specs' -fno-pie -no-pie "\$@"
	END
	chmod +x "$out/bin/$musl-gcc"
	for tool in ar nm ranlib strip; do
		ln -s "$(command -v "$gnu-$tool")" "$out/bin/$musl-$tool"
	done
}
