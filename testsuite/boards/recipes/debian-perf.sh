# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# Debian's perf for the architecture $variant, with its libraries but for those of the C library.

build() {
	debian_unpack bookworm "$variant" root linux-perf libaudit1 libbabeltrace1 libblkid1 libbz2-1.0 \
		libcap-ng0 libcap2 libcrypt1 libffi8 libmount1 libselinux1 \
		libdw1 libelf1 libexpat1 libglib2.0-0 liblzma5 libnuma1 libopencsd1 libpcre2-8-0 \
		libperl5.36 libpython3.11 libslang2 libunwind8 libuuid1 libzstd1 zlib1g

	mkdir -p "$out/bin" "$out/lib"
	cp root/usr/bin/perf "$out/bin"
	cp -P root/{,usr/}lib/"$(target_triplet "$variant")"/*.so* "$out/lib"
}
