# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# Debian 11's gcc 10 and glibc 2.31. Debian 12's SH4 compiler drops comparisons, and built its C library too.

build() {
	local root=$out/root tool
	debian_unpack bullseye "$(dpkg --print-architecture)" "$root" \
		{gcc,g++,cpp}-10-sh4-linux-gnu binutils-sh4-linux-gnu \
		{libgcc-10-dev,libgcc-s1,libstdc++-10-dev,libstdc++6,libc6,libc6-dev,linux-libc-dev}-sh4-cross

	# These linker scripts name their libraries by where Debian would have installed them.
	sed -i 's|/usr/sh4-linux-gnu/lib/||g' "$root/usr/sh4-linux-gnu/lib/libc.so"

	mkdir "$out/bin"
	for tool in "$root"/usr/bin/sh4-linux-gnu-*; do
		cat >"$out/bin/$(basename "${tool%-10}")" <<-END
			#!/bin/sh
			LD_LIBRARY_PATH='$root/usr/lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)' exec '$tool' "\$@"
		END
	done
	chmod +x "$out"/bin/*
}
